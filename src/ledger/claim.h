/* One keyed request's work at the ledger, from its first lookup to its last write. */
#ifndef RSP_LEDGER_CLAIM_H
#define RSP_LEDGER_CLAIM_H

#include "idempotency/store.h"
#include "ledger/replays.h"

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
    rsp_decision fallback; /* what it gets if time runs out: more is known once a record is seen */
    rsp_found found;
    rsp_replay_budget budget;
    rsp_answer_hold *reservation; /* for the long answer that the next lookup is to read */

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

/* After this moment, a lookup or a claim is of no use to its caller. */
static inline respite_time rsp_claim_last_moment(const rsp_claim *claim)
{
    return claim->step_ends < claim->give_up_at ? claim->step_ends : claim->give_up_at;
}

#define RSP_QUERIES_PER_TASK 2

/* Writes the queries of its task, and returns how many. */
size_t rsp_claim_queries(rsp_claim *claim, rsp_query queries[RSP_QUERIES_PER_TASK]);

/* How many bytes of answer those queries carry, if that is many. */
size_t rsp_claim_weight(const rsp_claim *claim);

/* When those queries must be done, if they start now. */
respite_time rsp_claim_deadline(const rsp_claim *claim, respite_time now);

#endif
