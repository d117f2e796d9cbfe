/* A call's way to its next attempt: hints that hold it, the limits, their queues, the breaker. */
#include "engine/call.h"

void rsp_call_return_slots(rsp_call *call, respite_time now)
{
    if (!rsp_call_is_from_before_fork(call))
        rsp_limits_release(call->limits, call->slots.held, now);
    call->slots = (rsp_held_slots){0};
}

static void announce_limit(const rsp_call *call, const rsp_limits *limits, respite_refusal refusal)
{
    if (rsp_call_announces(call, RESPITE_EVENT_LIMIT))
        rsp_call_announce(call, (respite_event){.kind = RESPITE_EVENT_LIMIT,
                                                .route = limits->route,
                                                .refusal = refusal});
}

void rsp_call_note_relief(const rsp_call *call, respite_time now)
{
    for (rsp_limits *limits = call->limits; limits; limits = limits->ceiling) {
        if (limits->refusal != RESPITE_REFUSAL_NONE && rsp_limits_relent(limits, now))
            announce_limit(call, limits, RESPITE_REFUSAL_NONE);
    }
}

static rsp_admit_step refuse(rsp_call *call, respite_refusal refusal, respite_reason reason,
                             respite_time now)
{
    rsp_limits *limits =
        call->slots.step == RSP_STEP_CEILING ? call->limits->ceiling : call->limits;
    rsp_call_return_slots(call, now);
    call->refusal = refusal;
    bool by_limit = refusal != RESPITE_REFUSAL_NONE && refusal != RESPITE_REFUSAL_BREAKER;
    if (by_limit && rsp_limits_refuse(limits, refusal, now))
        announce_limit(call, limits, refusal);
    return (rsp_admit_step){.action = RESPITE_ACTION_STOP, .reason = reason};
}

bool rsp_call_breaker_would_admit(const rsp_call *call, respite_time when)
{
    if (rsp_breaker_is_closed(call->breaker))
        return true;
    rsp_dependency_lock(call->dependency);
    bool admits = rsp_breaker_would_admit(call->breaker, when);
    rsp_dependency_unlock(call->dependency);
    return admits;
}

static rsp_admit_step open_attempt(rsp_call *call, respite_time now)
{
    if (!rsp_attempt_open(call, 0, now))
        return refuse(call, RESPITE_REFUSAL_BREAKER, RESPITE_REASON_BREAKER, now);
    return (rsp_admit_step){.action = RESPITE_ACTION_ATTEMPT};
}

/* A hint is waited out asleep, for as long as the deadline allows, and not in a queue. */
static rsp_admit_step wait_out_hold(rsp_call *call, respite_time until, respite_time now)
{
    call->not_before = rsp_max(call->not_before, until);
    if (until > rsp_latest_start(call))
        return refuse(call, RESPITE_REFUSAL_RETRY_AFTER, RESPITE_REASON_RETRY_AFTER, now);
    rsp_call_return_slots(call, now);
    return (rsp_admit_step){.action = RESPITE_ACTION_SLEEP, .until = until};
}

static rsp_admit_step leave_queue(rsp_call *call, rsp_wait wait, respite_time now)
{
    respite_time hold = rsp_limits_hold(call->limits);
    if (hold > now)
        return wait_out_hold(call, hold, now);
    respite_refusal refusal = wait.lacks_turn ? RESPITE_REFUSAL_RATE : RESPITE_REFUSAL_CONCURRENCY;
    if (call->slots.step == RSP_STEP_ADAPTIVE)
        refusal = RESPITE_REFUSAL_ADAPTIVE;
    bool is_late = now >= rsp_latest_start(call);
    return refuse(call, refusal, is_late ? RESPITE_REASON_DEADLINE : RESPITE_REASON_OVERLOAD, now);
}

static rsp_limit *limit_ahead(const rsp_call *call)
{
    return rsp_limit_at(call->limits, call->slots.step);
}

rsp_admit_step rsp_admit_resume(rsp_call *call, respite_time now)
{
    for (;;) {
        rsp_wait wait = rsp_limit_collect(limit_ahead(call), &call->waiter, call->wake_at, now);
        if (wait.state == RSP_WAITER_QUEUED)
            return (rsp_admit_step){.action = RESPITE_ACTION_QUEUE, .until = wait.poll_at};
        if (wait.state == RSP_WAITER_IDLE)
            return leave_queue(call, wait, now);
        rsp_held_slots_advance(&call->slots);
        if (now > rsp_latest_start(call))
            return refuse(call, RESPITE_REFUSAL_NONE, RESPITE_REASON_DEADLINE, now);
        if (rsp_limits_try(call->limits, &call->slots, call->waiter.priority, now))
            return open_attempt(call, now);
        rsp_limit_join(limit_ahead(call), &call->waiter, now);
    }
}

rsp_admit_step rsp_admit_begin(rsp_call *call, respite_time now)
{
    respite_time latest = rsp_latest_start(call);
    if (now > latest)
        return refuse(call, RESPITE_REFUSAL_NONE, RESPITE_REASON_DEADLINE, now);
    /* Before the limits, so that a call which is bound to be refused uses up no turn. */
    if (!rsp_call_breaker_would_admit(call, now))
        return refuse(call, RESPITE_REFUSAL_BREAKER, RESPITE_REASON_BREAKER, now);
    call->forks = call->dependency->forks;
    if (rsp_limits_try(call->limits, &call->slots, call->policy->limit.priority, now))
        return open_attempt(call, now);
    respite_time hold = rsp_limits_hold(call->limits);
    if (hold > now)
        return wait_out_hold(call, hold, now);
    call->wake_at = rsp_min(now + call->policy->timeout.queue, latest);
    call->waiter.priority = call->policy->limit.priority;
    rsp_limit_join(limit_ahead(call), &call->waiter, now);
    return rsp_admit_resume(call, now);
}

void rsp_admit_cancel(rsp_call *call, respite_time now)
{
    /* With no time given it takes no turn, which it would only waste. */
    rsp_wait wait =
        rsp_limit_collect(limit_ahead(call), &call->waiter, RSP_TIME_UNKNOWN, RSP_TIME_UNKNOWN);
    if (wait.state == RSP_WAITER_SERVED)
        rsp_held_slots_advance(&call->slots);
    rsp_call_return_slots(call, now);
}

respite_refusal respite_call_refusal(const respite_call *call)
{
    return rsp_call_read(call)->refusal;
}

respite_time rsp_call_retry_after(const respite_call *call, respite_time now)
{
    const rsp_call *self = rsp_call_read(call);
    if (self->reason == RESPITE_REASON_RETRY_AFTER)
        return rsp_max(0, self->not_before - now);
    if (self->reason != RESPITE_REASON_BREAKER)
        return 0;
    rsp_dependency_lock(self->dependency);
    respite_time open_for = rsp_breaker_open_for(self->breaker, now);
    rsp_dependency_unlock(self->dependency);
    return open_for;
}
