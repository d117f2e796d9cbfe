/*
 * What a respite_call holds. call.c moves it from state to state, attempt.c keeps the books on each
 * attempt, and deadline.c answers questions of time.
 */
#ifndef RSP_ENGINE_CALL_H
#define RSP_ENGINE_CALL_H

#include "base/units.h"
#include "engine/dependency.h"

typedef enum rsp_call_state {
    RSP_CALL_NEW,
    RSP_CALL_QUEUED,
    RSP_CALL_RUNNING,
    RSP_CALL_SLEEPING,
    RSP_CALL_STOPPED
} rsp_call_state;

typedef struct rsp_attempt {
    respite_time started;
    rsp_endpoint *endpoint;
    rsp_pass pass;
    unsigned number;
    bool is_open;
    bool answered;
} rsp_attempt;

typedef struct rsp_call {
    respite_dependency *dependency;
    const respite_policy *policy;
    rsp_shard *shard;
    respite_time begun;
    respite_time callers_deadline; /* as given, without the margin */
    respite_time deadline;
    respite_time wake_at;    /* the end of the sleep or of the queueing, or when a hedge is due */
    respite_time not_before; /* from the dependency's hints */
    respite_time last_draw;
    rsp_tried tried;
    unsigned flags;
    unsigned facts; /* those that outlast their attempt: PERHAPS, SPENT and TOLD_NOT_TO */
    unsigned attempts, sleeps;
    uint32_t forks; /* the dependency's, when the call last asked for a slot */
    rsp_call_state state;
    respite_outcome outcome;
    respite_reason reason;
    rsp_attempt lanes[RSP_LANES];
    rsp_waiter waiter;
} rsp_call;

_Static_assert(sizeof(rsp_call) <= sizeof(respite_call), "a call must fit in its public storage");

static inline rsp_call *rsp_call_of(respite_call *call)
{
    return (rsp_call *)call;
}

static inline const rsp_call *rsp_call_read(const respite_call *call)
{
    return (const rsp_call *)call;
}

/* ---- deadline.c ---- */

/* Works out `deadline` anew from the policy and the caller's. */
void rsp_call_fix_deadline(rsp_call *call);

bool rsp_callers_deadline_binds(const rsp_call *call);

/* The last moment at which the call's next attempt may start. */
respite_time rsp_latest_start(const rsp_call *call);

static inline respite_time rsp_attempt_deadline(const rsp_call *call, respite_time started)
{
    return rsp_min(started + call->policy->timeout.attempt, call->deadline);
}

/* Whether it was the caller's deadline, rather than a timeout of ours, that ended an attempt. */
bool rsp_cut_by_caller(const rsp_call *call, const respite_ending *ending, respite_time now);

/* ---- attempt.c ---- */

/* Opens an attempt in a slot that the call holds, or returns the slot if the breaker refuses. */
bool rsp_attempt_open(rsp_call *call, unsigned lane, respite_time now);

/* A healthy answer has begun: passes a probe, and calls off the other lane. */
void rsp_attempt_answered(rsp_call *call, unsigned lane, respite_time now);

/* Tells counters, breaker, endpoint and listener how it ended, and returns its slot. */
void rsp_attempt_close(rsp_call *call, unsigned lane, const respite_ending *ending,
                       respite_time now);

void rsp_call_return_slot(rsp_call *call);

/* Completes the event, and gives it to the dependency's listener. */
void rsp_call_announce(const rsp_call *call, respite_event event);

#endif
