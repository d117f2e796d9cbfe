/*
 * The ledger as a caller under `keys: enforce` uses it. It is a table of functions, so that
 * librespite-curl links no database:
 *
 *   respite_begin(&call, ...);             first, so that the lease outlasts timeout.total
 *   store->admit(ledger, &applicant, &admission);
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

#include <stdlib.h>

struct respite_ledger;

/* The right to send one request. It belongs to the process that got it. */
typedef struct rsp_claim rsp_claim;

typedef struct rsp_claim_request {
    const char *dependency;
    const char *route; /* the prefix of the route that gave `policy`, or NULL */
    const respite_policy *policy;
    /* Credentials that travel outside its headers must be listed among them, to be bound. */
    rsp_keyed_request request;
    respite_time deadline; /* cuts timeout.ledger and idempotency.wait: rsp_call_deadline() */
} rsp_claim_request;

typedef struct rsp_admission {
    rsp_reply reply;
    rsp_claim *claim; /* set if, and only if, the decision is CLAIM; it must be settled */
    char *memory;     /* what `reply.stored` points into */
    respite_error
        error; /* why the decision is UNREACHABLE; for the operator, not a remote caller */
} rsp_admission;

/* Frees a replay's bytes. It leaves the claim alone. */
static inline void rsp_admission_free(rsp_admission *admission)
{
    free(admission->memory);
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
     * the decision is IN_FLIGHT or UNREACHABLE.
     */
    void (*admit)(struct respite_ledger *ledger, const rsp_claim_request *applicant,
                  const rsp_interruption *interruption, rsp_admission *admission);

    /*
     * Commits what the ending implies, and frees the claim. The applicant's policy must still be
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
