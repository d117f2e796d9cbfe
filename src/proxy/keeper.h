/*
 * The ledger as the event loops see it: they hand over claims and settlements, and get each result
 * back on their own loop. Behind it, other threads commit in groups, reconcile and purge.
 *
 * For a POST or PATCH under `enforce`:
 *   1. At its head, rsp_rule_on_key(). PASS is an ordinary request; but for CLAIM, the rest are
 *      answered from rsp_reply_of(), as is TOO_LARGE once rsp_body_fits_ledger() fails.
 *   2. With the whole body, begin the call, so that the lease outlasts it; proxy_keeper_admit().
 *   3. Given no claim, answer with admission->reply. Given one, send the request.
 *   4. Pass every claim to proxy_keeper_settle(), used or not; answer the caller from its callback.
 */
#ifndef PROXY_KEEPER_H
#define PROXY_KEEPER_H

#include "ledger/store.h"

#include <uv.h>

struct json_t;

/* ---- The keeper: one for the process ---- */

typedef struct proxy_keeper proxy_keeper;

/* Takes one line, without a newline. It runs on any thread. */
typedef void (*proxy_keeper_log)(void *context, const char *line);

/* Opens the ledger, creating it if need be, and starts the threads. NULL on failure. */
proxy_keeper *proxy_keeper_open(const char *location, proxy_keeper_log log, void *context,
                                respite_error *error);

/* A policy in force. List each dependency's own, with no prefix, and that of each route. */
typedef struct proxy_keeper_route {
    respite_dependency *dependency;
    const char *prefix;
    const respite_policy *policy;
} proxy_keeper_route;

/*
 * Says whose records to reconcile and count: at start, and at each reload. Prefixes and policies
 * are copied; the dependencies are borrowed until the next success, or until closing. It does not
 * wait for the ledger. A failure keeps the old set.
 */
respite_code proxy_keeper_configure(proxy_keeper *keeper, const proxy_keeper_route *routes,
                                    size_t count, respite_error *error);

/*
 * For /status, from any thread, without waiting for the ledger. A new reference, or NULL:
 *   {"name", "reachable", "error", "unwritten", "unknown",
 *    "oldest_unknown": [{"dependency", "scope", "key", "age_ms", "queries"}]}
 */
struct json_t *proxy_keeper_status(proxy_keeper *keeper);

/*
 * After every desk has closed: tries for a few seconds at most to write what is still owed, logs
 * what it could not, and frees the keeper. Accepts NULL.
 */
void proxy_keeper_close(proxy_keeper *keeper);

/* ---- Desks: one for each loop, and used on that loop's thread alone ---- */

typedef struct proxy_desk proxy_desk;

/* NULL on failure. A desk keeps its loop running only while a callback is due. */
proxy_desk *proxy_desk_open(proxy_keeper *keeper, uv_loop_t *loop, respite_error *error);

/*
 * Makes the callbacks that are still due, without waiting for the ledger, and claims no more keys.
 * The loop must run again to make those of requests whose large bodies are being hashed. Accepts
 * NULL.
 */
void proxy_desk_hurry(proxy_desk *desk);

/* The same, and the loop then frees it. */
void proxy_desk_close(proxy_desk *desk);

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
 * False if memory ran out: no callback comes, and the ruling is UNREACHABLE.
 */
RESPITE_MUST_USE bool proxy_keeper_admit(proxy_desk *desk, const rsp_applicant *applicant,
                                         proxy_admitted admitted, void *context);

/* With `committed` false the keeper goes on trying, and the caller still gets its answer. */
typedef void (*proxy_settled)(void *context, bool committed);

/*
 * Commits what `ending` implies, and frees the claim. Nothing is borrowed. Returns whether
 * `settled` will run: once, never from inside this call, and within timeout.ledger. It will not if
 * it is NULL or memory ran out; the ending is written all the same.
 */
bool proxy_keeper_settle(proxy_desk *desk, rsp_claim *claim, const rsp_claim_ending *ending,
                         proxy_settled settled, void *context);

#endif
