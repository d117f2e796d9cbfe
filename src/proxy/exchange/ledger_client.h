/*
 * The ledger service as one loop uses it: results come back on that loop, and on time.
 *
 *   1. At a request's head, rsp_rule_on_key(). PASS is an ordinary request; but for CLAIM, the rest
 *      are answered from rsp_reply_of(), as is TOO_LARGE once rsp_body_fits_ledger() fails.
 *   2. With the whole body, begin the call, so that the lease outlasts it; proxy_ledger_admit().
 *   3. Given a claim, or PASS, send the request. Otherwise answer with admission->reply.
 *   4. Pass every claim to proxy_ledger_settle(), used or not; answer the caller from its callback.
 */
#ifndef PROXY_EXCHANGE_LEDGER_CLIENT_H
#define PROXY_EXCHANGE_LEDGER_CLIENT_H

#include "io/loop.h"
#include "ledger/service/service.h"

/* Start from zero, and set the first two. It needs no closing, but no callback may be due. */
typedef struct proxy_ledger_client {
    rsp_ledger_service *service;
    proxy_loop *loop;
    LIST_HEAD(, proxy_ledger_operation) open;
    bool hurried;
} proxy_ledger_client;

/*
 * `admission` lives until the callback returns. To keep a replay's bytes for longer, take
 * `admission->memory`, leave NULL there, and rsp_answer_hold_drop() it later. Large ones are
 * already counted against max_buffered, and shared between replays.
 */
typedef void (*proxy_admitted)(void *context, rsp_admission *admission);

/*
 * Rules on a request, and claims its key if that is free. `admitted` runs exactly once, never from
 * inside this call, and by the request's deadline or within idempotency.wait + timeout.ledger.
 * What the request points to is borrowed until then; its policy, until the claim is settled.
 * There is no cancelling: if the caller has left meanwhile, settle the claim as not sent.
 *
 * False if memory ran out: no callback comes, and the decision is UNREACHABLE.
 */
RESPITE_MUST_USE bool proxy_ledger_admit(proxy_ledger_client *client,
                                         const rsp_claim_request *request, proxy_admitted admitted,
                                         void *context);

/* With `committed` false the service goes on trying, and the caller still gets its answer. */
typedef void (*proxy_settled)(void *context, bool committed);

/*
 * Commits what `ending` implies, and frees the claim. Nothing is borrowed. Returns whether
 * `settled` will run: once, never from inside this call, and within timeout.ledger. It will not if
 * it is NULL, memory ran out or the client is hurried; the ending is written all the same.
 */
bool proxy_ledger_settle(proxy_ledger_client *client, rsp_claim *claim,
                         const rsp_claim_ending *ending, proxy_settled settled, void *context);

/*
 * Makes the callbacks that are due, without waiting for the ledger, and claims no more keys. The
 * loop must run again to make those of requests whose large bodies are being hashed.
 */
void proxy_ledger_hurry(proxy_ledger_client *client);

#endif
