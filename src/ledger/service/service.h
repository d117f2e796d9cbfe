/*
 * The ledger as the event loops see it: they hand over claims and settlements, and get each result
 * back on their own loop. Behind it, other threads commit in groups, reconcile and purge.
 *
 * For a POST or PATCH under `enforce`:
 *   1. At its head, rsp_rule_on_key(). PASS is an ordinary request; but for CLAIM, the rest are
 *      answered from rsp_reply_of(), as is TOO_LARGE once rsp_body_fits_ledger() fails.
 *   2. With the whole body, begin the call, so that the lease outlasts it;
 * rsp_ledger_service_admit().
 *   3. Given no claim, answer with admission->reply. Given one, send the request.
 *   4. Pass every claim to rsp_ledger_service_settle(), used or not; answer the caller from its
 * callback.
 */
#ifndef RSP_LEDGER_SERVICE_SERVICE_H
#define RSP_LEDGER_SERVICE_SERVICE_H

#include "idempotency/store.h"

#include <uv.h>

struct json_t;

/* ---- The keeper: one for the process ---- */

typedef struct rsp_ledger_service rsp_ledger_service;

/* Takes one line, without a newline. It runs on any thread. */
typedef void (*rsp_ledger_service_log)(void *context, const char *line);

/* Opens the ledger, creating it if need be, and starts the threads. NULL on failure. */
rsp_ledger_service *rsp_ledger_service_open(const char *location, rsp_ledger_service_log log,
                                            void *context, respite_error *error);

/* A policy in force. List each dependency's own, with no prefix, and that of each route. */
typedef struct rsp_ledger_service_route {
    respite_dependency *dependency;
    const char *prefix;
    const respite_policy *policy;
} rsp_ledger_service_route;

/*
 * Says whose records to reconcile and count: at start, and at each reload. Prefixes and policies
 * are copied; the dependencies are borrowed until the next success, or until closing. It does not
 * wait for the ledger. A failure keeps the old set.
 */
respite_code rsp_ledger_service_configure(rsp_ledger_service *keeper,
                                          const rsp_ledger_service_route *routes, size_t count,
                                          respite_error *error);

/*
 * For /status, from any thread, without waiting for the ledger. A new reference, or NULL:
 *   {"name", "reachable", "error", "unwritten", "unknown",
 *    "oldest_unknown": [{"dependency", "scope", "key", "age_ms", "queries"}]}
 */
struct json_t *rsp_ledger_service_status(rsp_ledger_service *keeper);

/*
 * After every desk has closed: tries for a few seconds at most to write what is still owed, logs
 * what it could not, and frees the keeper. Accepts NULL.
 */
void rsp_ledger_service_close(rsp_ledger_service *keeper);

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
