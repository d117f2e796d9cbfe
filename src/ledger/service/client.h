/* The ledger service as one libuv loop uses it. */
#ifndef RSP_LEDGER_SERVICE_CLIENT_H
#define RSP_LEDGER_SERVICE_CLIENT_H

#include "ledger/service/service.h"

#include <uv.h>

/* ---- Desks: one for each loop, and used on that loop's thread alone ---- */

typedef struct rsp_ledger_client rsp_ledger_client;

/* NULL on failure. A desk keeps its loop running only while a callback is due. */
rsp_ledger_client *rsp_ledger_client_open(rsp_ledger_service *keeper, uv_loop_t *loop,
                                          respite_error *error);

/*
 * Makes the callbacks that are still due, without waiting for the ledger, and claims no more keys.
 * The loop must run again to make those of requests whose large bodies are being hashed. Accepts
 * NULL.
 */
void rsp_ledger_client_hurry(rsp_ledger_client *desk);

/* The same, and the loop then frees it. */
void rsp_ledger_client_close(rsp_ledger_client *desk);

/*
 * `admission` lives until the callback returns. To keep a replay's bytes for longer, take
 * `admission->memory`, leave NULL there, and free() it later.
 */
typedef void (*proxy_admitted)(void *context, rsp_admission *admission);

/*
 * Rules on a request, and claims its key if that is free. `admitted` runs exactly once, never from
 * inside this call, and by the applicant's deadline or within idempotency.wait + timeout.ledger.
 * What the applicant points to is borrowed until then; its policy, until the claim is settled.
 * There is no cancelling: if the caller has left meanwhile, settle the claim as not sent.
 *
 * False if memory ran out: no callback comes, and the decision is UNREACHABLE.
 */
RESPITE_MUST_USE bool rsp_ledger_service_admit(rsp_ledger_client *desk,
                                               const rsp_claim_request *applicant,
                                               proxy_admitted admitted, void *context);

/* With `committed` false the keeper goes on trying, and the caller still gets its answer. */
typedef void (*proxy_settled)(void *context, bool committed);

/*
 * Commits what `ending` implies, and frees the claim. Nothing is borrowed. Returns whether
 * `settled` will run: once, never from inside this call, and within timeout.ledger. It will not if
 * it is NULL or memory ran out; the ending is written all the same.
 */
bool rsp_ledger_service_settle(rsp_ledger_client *desk, rsp_claim *claim,
                               const rsp_claim_ending *ending, proxy_settled settled,
                               void *context);

#endif
