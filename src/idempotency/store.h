/*
 * The ledger as a caller under `keys: enforce` uses it. It is a table of functions, so that
 * librespite-curl links no database:
 *
 *   respite_begin(&call, ...);             first, so that the lease outlasts timeout.total
 *   store->admit(ledger, &request, &admission);
 *   if (admission.claim) { send it; store->settle(ledger, admission.claim, &ending, &error); }
 *   else if (admission.reply.decision != RSP_DECISION_PASS) answer with admission.reply;
 *   rsp_admission_free(&admission);
 *
 * Both functions block for a bounded time, from any thread and on either side of a fork. Commits
 * are shared between threads, and a lost connection is made again.
 */
#ifndef RSP_IDEMPOTENCY_STORE_H
#define RSP_IDEMPOTENCY_STORE_H

#include "idempotency/record.h"

#include <stdatomic.h>
#include <stdlib.h>

struct respite_ledger;

/* The right to send one request. It belongs to the process that got it. */
typedef struct rsp_claim rsp_claim;

/* Memory that replays share with others. Both must outlive the ledger. */
typedef struct rsp_replay_budget {
    _Atomic int64_t *used, *limit;
} rsp_replay_budget;

/* How a caller of admit() makes a status query. */
typedef struct rsp_status_fetcher {
    /*
     * GETs `url` once, following no redirect, and with reconcile.headers if `with_headers`. False
     * if no whole answer came. `answer` must last until admit() returns; its `body.data` is NULL if
     * the body was over idempotency.max_body.
     */
    bool (*fetch)(const char *url, bool with_headers, rsp_whole_answer *answer, void *context);
    void *context;
} rsp_status_fetcher;

typedef struct rsp_claim_request {
    const char *dependency;
    const char *route; /* the prefix of the route that gave `policy`, or NULL */
    const respite_policy *policy;
    /* Credentials that travel outside its headers must be listed among them, to be bound. */
    rsp_keyed_request request;
    respite_time deadline;      /* cuts timeout.ledger and idempotency.wait: rsp_call_deadline() */
    rsp_status_fetcher fetcher; /* optional, for admit() */
    rsp_replay_budget budget;   /* optional: large stored answers count against it while held */
} rsp_claim_request;

/* The bytes of a stored answer, which several replays may share. */
typedef struct rsp_answer_hold {
    void (*drop)(struct rsp_answer_hold *hold); /* from any thread */
} rsp_answer_hold;

/* It may be copied, if only one of the copies is freed. */
typedef struct rsp_admission {
    rsp_reply reply;
    rsp_claim *claim;           /* set if, and only if, the decision is CLAIM; it must be settled */
    rsp_answer_hold *memory;    /* what `reply.stored` points into, or NULL */
    char key[RESPITE_KEY_SIZE]; /* or "" if the request has none that can be used */
    bool ledger_failed;         /* and not the request's own deadline, or our memory */
    respite_error error; /* why it is UNREACHABLE or BUSY; for the operator, not a remote caller */
} rsp_admission;

/* Lets go of a replay's bytes. Accepts NULL. */
static inline void rsp_answer_hold_drop(rsp_answer_hold *hold)
{
    if (hold)
        hold->drop(hold);
}

/* The same for an admission's. It leaves the claim alone. */
static inline void rsp_admission_free(rsp_admission *admission)
{
    rsp_answer_hold_drop(admission->memory);
    admission->memory = NULL;
}

/* Asked every few milliseconds while admit() waits. */
typedef struct rsp_interruption {
    bool (*requested)(void *context);
    void *context;
} rsp_interruption;

typedef struct rsp_store {
    /*
     * Rules on a request, from its key headers on, and commits a claim if the key is free. Waits
     * up to idempotency.wait for a key in flight. A claim that may have been committed but is not
     * returned is released in the background. `interruption` may be NULL; if it ends the wait,
     * the decision is IN_FLIGHT or UNREACHABLE. With a fetcher, an unknown record that has a status
     * URL is asked about once, and the decision follows from what that settles.
     */
    void (*admit)(struct respite_ledger *ledger, const rsp_claim_request *request,
                  const rsp_interruption *interruption, rsp_admission *admission);

    /*
     * Commits what the ending implies, and frees the claim. The request's policy must still be
     * alive. After an error the caller still gets its answer: the ledger keeps trying to write it
     * until it is closed.
     */
    respite_code (*settle)(struct respite_ledger *ledger, rsp_claim *claim,
                           const rsp_claim_ending *ending, respite_error *error);
} rsp_store;

/* A ledger's first member points to its table. */
static inline const rsp_store *rsp_store_of(struct respite_ledger *ledger)
{
    return *(const rsp_store **)ledger;
}

#endif
