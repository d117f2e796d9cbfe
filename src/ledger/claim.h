/* One keyed request's business with the ledger, from its first lookup to its last write. */
#ifndef RSP_LEDGER_CLAIM_H
#define RSP_LEDGER_CLAIM_H

#include "idempotency/store.h"
#include "ledger/sql/rows.h"

/* What the claim needs next. */
typedef enum rsp_task {
    RSP_TASK_FIND,
    RSP_TASK_CLAIM,
    RSP_TASK_SETTLE,
    RSP_TASK_WITHDRAW /* release a claim whose commit is in doubt */
} rsp_task;

struct rsp_claim {
    rsp_task task;
    rsp_claim_row row;
    const respite_policy *policy; /* borrowed until its ending is known */
    respite_time timeout;         /* timeout.ledger */

    respite_time wait_until; /* the end of idempotency.wait */
    respite_time give_up_at; /* when its request stops waiting, for a decision or for a commit */
    respite_time step_ends;  /* when the present lookup and claim must be done */
    bool seen_in_flight;
    rsp_found found;

    rsp_settlement settlement;
    rsp_buffer answer; /* what the settlement points into */

    /* The batcher's. */
    struct rsp_claim *next;
    struct rsp_ticket *ticket; /* NULL if nobody is waiting */
    respite_time not_before, pause;
    bool in_doubt; /* a commit that included it may have taken effect */

    char names[]; /* of dependency and route */
};

/*
 * Hashes the request, which takes time in proportion to its body. NULL if the decision needs no
 * database: it is then in `admission`.
 */
rsp_claim *rsp_claim_new(const rsp_claim_request *request, rsp_admission *admission);

/* Accepts NULL. */
void rsp_claim_free(rsp_claim *claim);

/* Starts the time for a lookup, and for the claim that may follow it. */
void rsp_claim_begin_step(rsp_claim *claim, respite_time now);

/* Makes its task the settlement that `ending` implies. Without memory, no answer is kept. */
void rsp_claim_end(rsp_claim *claim, const rsp_claim_ending *ending);

/* Whether its task must be done even though nobody waits for it. */
static inline bool rsp_claim_is_owed(const rsp_claim *claim)
{
    return claim->task == RSP_TASK_SETTLE || claim->task == RSP_TASK_WITHDRAW;
}

#define RSP_QUERIES_PER_TASK 2

/* Writes the queries of its task, and returns how many. */
size_t rsp_claim_queries(rsp_claim *claim, rsp_query queries[RSP_QUERIES_PER_TASK]);

/* When those queries must be done, if they start now. */
respite_time rsp_claim_deadline(const rsp_claim *claim, respite_time now);

#endif
