/*
 * What a respite_call holds. call.c moves it from state to state, admit.c takes it through the
 * limits, attempt.c records how each attempt went, choice.c says where it goes, and deadline.c
 * answers questions of time.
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
    rsp_permit permit;
    unsigned number;
    uint32_t sample; /* if its latency is sampled, how many were in flight with it; else 0 */
    uint8_t slots;   /* a bit for each limit */
    bool is_open;
    bool answered;
    bool has_backup; /* it went to `url`, and might have gone to a backup */
} rsp_attempt;

typedef struct rsp_call {
    respite_dependency *dependency;
    const respite_policy *policy;
    rsp_shard *shard;
    rsp_breaker *breaker; /* its route's, or else its dependency's */
    rsp_limits *limits;
    respite_canceller *canceller;
    respite_time begun;
    respite_time callers_deadline; /* as given, without the margin */
    respite_time deadline;
    respite_time wake_at;    /* the end of the sleep or of the queueing, or when a hedge is due */
    respite_time not_before; /* from the dependency's hints */
    respite_time last_draw;
    respite_time slowest; /* of its attempts that failed */
    rsp_tried tried;
    uint64_t erred_at; /* the endpoints that have answered it with a 5xx */
    unsigned flags;
    unsigned facts; /* those that outlast their attempt: PERHAPS, SPENT and TOLD_NOT_TO */
    unsigned attempts, sleeps;
    uint32_t forks; /* the dependency's, when the call last asked for a slot */
    rsp_call_state state;
    respite_outcome outcome;
    respite_reason reason;
    respite_refusal refusal;
    rsp_held_slots slots; /* those that it has for the attempt to come */
    bool is_at_backup, distrusts_pool;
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

static inline bool rsp_call_is_from_before_fork(const rsp_call *call)
{
    return call->forks != call->dependency->forks;
}

static inline bool rsp_call_announces(const rsp_call *call, respite_event_kind kind)
{
    return call->dependency->event_kinds >> kind & 1;
}

/* ---- deadline.c ---- */

/* Works out `deadline` anew from the policy and the caller's. */
void rsp_call_fix_deadline(rsp_call *call);

bool rsp_callers_deadline_binds(const rsp_call *call);

/* The last moment at which the call's next attempt may start. */
respite_time rsp_latest_start(const rsp_call *call);

/* When to retry, for a sleep that would end at `drawn`. It may be too late. */
respite_time rsp_retry_time(const rsp_call *call, respite_time drawn, respite_time now);

static inline respite_time rsp_attempt_deadline(const rsp_call *call, respite_time started)
{
    return rsp_min(started + call->policy->timeout.attempt, call->deadline);
}

/* Whether it was the caller's deadline, rather than a timeout of ours, that ended an attempt. */
bool rsp_cut_by_caller(const rsp_call *call, const respite_ending *ending, respite_time now);

/* ---- admit.c ---- */

/* An attempt is open in lane 0; or queue or sleep until `until`; or stop for `reason`. */
typedef struct rsp_admit_step {
    respite_action action;
    respite_reason reason;
    respite_time until;
} rsp_admit_step;

/* Asks for an attempt. The other two are for a call that was told to queue. */
rsp_admit_step rsp_admit_begin(rsp_call *call, respite_time now);
rsp_admit_step rsp_admit_resume(rsp_call *call, respite_time now);
void rsp_admit_cancel(rsp_call *call, respite_time now);

bool rsp_call_breaker_would_admit(const rsp_call *call, respite_time when);

/* Gives back those that it has for the attempt to come. */
void rsp_call_return_slots(rsp_call *call, respite_time now);

/* Tells the listener if a spell of refusals is over. */
void rsp_call_note_relief(const rsp_call *call, respite_time now);

/* ---- choice.c ---- */

/* Charges the attempt's endpoint, if it has one, with how it ended. */
void rsp_attempt_leave_endpoint(rsp_call *call, rsp_attempt *attempt, rsp_health health,
                                respite_time now);

/* Whether a backup makes up for this failure, so that the breaker must not count it. */
bool rsp_attempt_is_backed_up(const rsp_call *call, const rsp_attempt *attempt,
                              const respite_ending *ending, respite_time now);

/* Notes whether a failed attempt's retries need new connections. */
void rsp_attempt_judge_connection(rsp_call *call, const rsp_attempt *attempt,
                                  const respite_ending *ending);

/* ---- attempt.c ---- */

/* Opens an attempt, which takes over the slots that the call holds, unless the breaker refuses. */
bool rsp_attempt_open(rsp_call *call, unsigned lane, respite_time now);

/* A healthy answer has begun: passes a probe, and calls off the other lane. */
void rsp_attempt_answered(rsp_call *call, unsigned lane, respite_time now);

/* Tells counters, breaker, limits, endpoint and listener how it ended, and returns its slots. */
void rsp_attempt_close(rsp_call *call, unsigned lane, const respite_ending *ending,
                       respite_time now);

/* Completes the event, and gives it to the dependency's listener. */
void rsp_call_announce(const rsp_call *call, respite_event event);

#endif
