/*
 * The call's state machine: every decision to attempt, wait, retry, hedge or stop is made here.
 *
 *   NEW ──► (QUEUED) ──► RUNNING ──► STOPPED     and any state can stop
 *              ▲            │
 *              └─ SLEEPING ◄┘
 */
#include "engine/call.h"

#include "policy/backoff.h"

#define LASTING_FACTS (RESPITE_FACT_PERHAPS | RESPITE_FACT_SPENT | RESPITE_FACT_TOLD_NOT_TO)

static respite_step step_until(respite_action action, respite_time until)
{
    return (respite_step){.action = action, .until = until};
}

/* ---- Stopping ---- */

static bool is_in_doubt(const rsp_call *call)
{
    return (call->facts & RESPITE_FACT_PERHAPS) && !(call->flags & RESPITE_READ_ONLY);
}

static bool may_not_repeat(const rsp_call *call)
{
    return (call->facts & RESPITE_FACT_SPENT) ||
           ((call->facts & RESPITE_FACT_PERHAPS) && !(call->flags & RESPITE_REPEATABLE));
}

static respite_step stop_as(rsp_call *call, respite_outcome outcome, respite_reason reason,
                            respite_time now)
{
    call->state = RSP_CALL_STOPPED;
    call->outcome = outcome;
    call->reason = reason;
    rsp_count(call->shard, rsp_total_of_calls(outcome, reason), 1);
    rsp_count_duration(call->shard, now - call->begun);
    return step_until(RESPITE_ACTION_STOP, now);
}

static respite_step give_up(rsp_call *call, respite_reason reason, respite_time now)
{
    return stop_as(call, is_in_doubt(call) ? RESPITE_UNKNOWN : RESPITE_FAILED, reason, now);
}

/* ---- Starting an attempt ---- */

static bool breaker_would_admit(rsp_call *call, respite_time when)
{
    const rsp_breaker *breaker = &call->dependency->breaker;
    if (rsp_era_state(rsp_breaker_era(breaker)) == RESPITE_BREAKER_CLOSED)
        return true;
    rsp_dependency_lock(call->dependency);
    bool admits = rsp_breaker_would_admit(breaker, when);
    rsp_dependency_unlock(call->dependency);
    return admits;
}

static respite_time hedge_due(rsp_call *call, respite_time now)
{
    rsp_hedge after = call->policy->hedge.after;
    if (!(call->flags & RESPITE_HEDGEABLE) || !(call->flags & RESPITE_REPEATABLE) ||
        call->attempts >= call->policy->retry.attempts)
        return RESPITE_NEVER;
    if (after.percentile == 0)
        return after.delay > 0 ? now + after.delay : RESPITE_NEVER;
    rsp_dependency_lock(call->dependency);
    respite_time delay = rsp_latency_percentile(&call->dependency->latency, after.percentile);
    rsp_dependency_unlock(call->dependency);
    return rsp_add(now, delay);
}

static respite_step attempt_in(const rsp_call *call, unsigned lane, respite_time now)
{
    return (respite_step){RESPITE_ACTION_ATTEMPT, lane, rsp_attempt_deadline(call, now)};
}

static respite_step start_in_slot(rsp_call *call, respite_time now)
{
    if (!rsp_attempt_open(call, 0, now))
        return give_up(call, RESPITE_REASON_BREAKER, now);
    call->state = RSP_CALL_RUNNING;
    call->wake_at = hedge_due(call, now);
    return attempt_in(call, 0, now);
}

static respite_step poll_queued(rsp_call *call, respite_time now)
{
    bool time_is_up = now >= call->wake_at;
    bool has_slot = rsp_limit_collect(&call->dependency->limit, &call->waiter, time_is_up);
    respite_time latest = rsp_latest_start(call);
    if (has_slot && now <= latest)
        return start_in_slot(call, now);
    if (has_slot)
        rsp_call_return_slot(call);
    if (has_slot || (time_is_up && call->wake_at == latest))
        return give_up(call, RESPITE_REASON_DEADLINE, now);
    if (time_is_up)
        return give_up(call, RESPITE_REASON_OVERLOAD, now);
    return step_until(RESPITE_ACTION_QUEUE, call->wake_at);
}

static respite_step start(rsp_call *call, respite_time now)
{
    respite_time latest = rsp_latest_start(call);
    if (now > latest)
        return give_up(call, RESPITE_REASON_DEADLINE, now);
    call->forks = call->dependency->forks;
    if (rsp_limit_try(&call->dependency->limit))
        return start_in_slot(call, now);
    if (!breaker_would_admit(call, now))
        return give_up(call, RESPITE_REASON_BREAKER, now);
    if (!rsp_limit_join(&call->dependency->limit, &call->waiter))
        return give_up(call, RESPITE_REASON_OVERLOAD, now);
    call->state = RSP_CALL_QUEUED;
    call->wake_at = rsp_min(now + call->policy->timeout.queue, latest);
    return poll_queued(call, now);
}

static respite_step start_first(rsp_call *call, respite_time now)
{
    rsp_dependency_tick(call->dependency, now);
    rsp_count(call->shard, RSP_TOTAL_BEGUN, 1);
    return may_not_repeat(call) ? give_up(call, RESPITE_REASON_UNSAFE, now) : start(call, now);
}

/* ---- Retrying and hedging ---- */

static bool take_from_budget(rsp_call *call, respite_time now)
{
    respite_dependency *dependency = call->dependency;
    rsp_dependency_tick(dependency, now);
    rsp_dependency_lock(dependency);
    bool granted = rsp_budget_take(&dependency->budget, &dependency->counters);
    rsp_dependency_unlock(dependency);
    return granted;
}

/* A hedge is only worth having at once, so it never queues, and it is never a probe. */
static bool start_hedge(rsp_call *call, respite_time now)
{
    respite_dependency *dependency = call->dependency;
    if (may_not_repeat(call) || now > rsp_latest_start(call) || call->forks != dependency->forks ||
        rsp_era_state(rsp_breaker_era(&dependency->breaker)) != RESPITE_BREAKER_CLOSED ||
        !rsp_limit_try(&dependency->limit))
        return false;
    if (take_from_budget(call, now))
        return rsp_attempt_open(call, 1, now);
    rsp_call_return_slot(call);
    return false;
}

static respite_step poll_running(rsp_call *call, respite_time now)
{
    if (now >= call->wake_at) {
        call->wake_at = RESPITE_NEVER;
        if (start_hedge(call, now)) {
            rsp_count(call->shard, RSP_TOTAL_HEDGES, 1);
            return attempt_in(call, 1, now);
        }
    }
    return step_until(RESPITE_ACTION_WAIT, call->wake_at);
}

/* What the call's own history has against a retry, or RESPITE_REASON_OK. */
static respite_reason objection_to_retry(const rsp_call *call, const respite_ending *ending,
                                         respite_time now)
{
    if (rsp_cut_by_caller(call, ending, now))
        return RESPITE_REASON_DEADLINE;
    if (!(ending->facts & RESPITE_FACT_TRANSIENT))
        return RESPITE_REASON_NOT_RETRYABLE;
    if (may_not_repeat(call))
        return RESPITE_REASON_UNSAFE;
    if (call->facts & RESPITE_FACT_TOLD_NOT_TO)
        return RESPITE_REASON_TOLD_NOT_TO;
    if (call->attempts >= call->policy->retry.attempts)
        return RESPITE_REASON_ATTEMPTS;
    if (call->not_before > now && call->not_before > rsp_latest_start(call))
        return RESPITE_REASON_RETRY_AFTER;
    return RESPITE_REASON_OK;
}

/* The draw goes on top of a hint, so that those who were all told "1s" do not return together. */
static respite_time draw_wake_time(rsp_call *call, respite_time now)
{
    rsp_dependency_lock(call->dependency);
    call->last_draw = rsp_backoff_draw(&call->policy->backoff, call->sleeps++, call->last_draw,
                                       &call->dependency->random);
    rsp_dependency_unlock(call->dependency);
    return rsp_max(now, call->not_before) + call->last_draw;
}

/* The budget comes last, because asking it is being charged. */
static respite_reason schedule_retry(rsp_call *call, respite_time now)
{
    call->wake_at = draw_wake_time(call, now);
    if (call->wake_at > rsp_latest_start(call))
        return RESPITE_REASON_DEADLINE;
    if (!breaker_would_admit(call, call->wake_at))
        return RESPITE_REASON_BREAKER;
    if (!take_from_budget(call, now))
        return RESPITE_REASON_BUDGET;
    call->state = RSP_CALL_SLEEPING;
    return RESPITE_REASON_OK;
}

static void retry_or_stop(rsp_call *call, unsigned lane, const respite_ending *ending,
                          respite_time now)
{
    respite_reason reason = objection_to_retry(call, ending, now);
    if (reason == RESPITE_REASON_OK)
        reason = schedule_retry(call, now);
    if (reason != RESPITE_REASON_OK)
        give_up(call, reason, now);
    else if (call->dependency->listener)
        rsp_call_announce(call, (respite_event){.kind = RESPITE_EVENT_SLEEP,
                                                .attempt = call->lanes[lane].number,
                                                .ending = ending,
                                                .duration = call->wake_at - now});
}

/* ---- What drivers call ---- */

void respite_begin_at(respite_call *call, respite_dependency *dependency, unsigned flags,
                      respite_time now)
{
    rsp_call *self = rsp_call_of(call);
    /* Member by member: compilers clear a struct this size with `rep stos`, a quarter of a call. */
    self->dependency = dependency;
    self->policy = dependency->policy;
    self->shard = rsp_counters_nearest(&dependency->counters);
    self->begun = now;
    self->callers_deadline = RESPITE_NEVER;
    self->wake_at = self->not_before = self->last_draw = 0;
    self->tried = (rsp_tried){0};
    self->flags = flags;
    self->facts = flags & RESPITE_IN_DOUBT ? RESPITE_FACT_PERHAPS : 0;
    self->attempts = self->sleeps = self->forks = 0;
    self->state = RSP_CALL_NEW;
    self->outcome = RESPITE_FAILED;
    self->reason = RESPITE_REASON_OK;
    self->lanes[0] = self->lanes[1] = (rsp_attempt){0};
    self->waiter = (rsp_waiter){0};
    rsp_call_fix_deadline(self);
}

void respite_set_policy(respite_call *call, const respite_policy *policy)
{
    rsp_call_of(call)->policy = policy;
    rsp_call_fix_deadline(rsp_call_of(call));
}

void respite_set_context(respite_call *call, respite_waker waker, void *context)
{
    rsp_call_of(call)->waiter.wake = waker;
    rsp_call_of(call)->waiter.context = context;
}

respite_step respite_poll(respite_call *call, respite_time now)
{
    rsp_call *self = rsp_call_of(call);
    switch (self->state) {
    case RSP_CALL_NEW:
        return start_first(self, now);
    case RSP_CALL_QUEUED:
        return poll_queued(self, now);
    case RSP_CALL_RUNNING:
        return poll_running(self, now);
    case RSP_CALL_SLEEPING:
        return now < self->wake_at ? step_until(RESPITE_ACTION_SLEEP, self->wake_at)
                                   : start(self, now);
    default:
        return step_until(RESPITE_ACTION_STOP, now);
    }
}

void respite_answered(respite_call *call, unsigned lane, respite_time now)
{
    if (rsp_lane_is_open(call, lane))
        rsp_attempt_answered(rsp_call_of(call), lane, now);
}

void respite_hand_on(respite_call *call)
{
    rsp_call *self = rsp_call_of(call);
    self->facts |= RESPITE_FACT_SPENT;
    if (self->state == RSP_CALL_RUNNING && (self->flags & RESPITE_DEADLINE_ENDS_AT_ANSWER))
        respite_set_deadline(call, RESPITE_NEVER);
}

void respite_finish(respite_call *call, unsigned lane, const respite_ending *ending,
                    respite_time now)
{
    rsp_call *self = rsp_call_of(call);
    if (!rsp_lane_is_open(call, lane))
        return;
    bool succeeded = ending->failure == RESPITE_FAILURE_NONE;
    if (succeeded || (ending->facts & RESPITE_FACT_WELL))
        rsp_attempt_answered(self, lane, now);
    rsp_attempt_close(self, lane, ending, now);
    if (succeeded) {
        stop_as(self, RESPITE_SUCCEEDED, RESPITE_REASON_OK, now);
        return;
    }

    self->facts |= ending->facts & LASTING_FACTS;
    if (ending->retry_after > 0)
        self->not_before = rsp_max(self->not_before, rsp_add(now, ending->retry_after));
    if (ending->facts & RESPITE_FACT_ABANDONED)
        respite_cancel(call, now);
    else if (!self->lanes[!lane].is_open)
        retry_or_stop(self, lane, ending, now);
}

void respite_cancel(respite_call *call, respite_time now)
{
    static const respite_ending abandoned = {
        .failure = RESPITE_FAILURE_HEADERS, .facts = RESPITE_FACT_PERHAPS | RESPITE_FACT_ABANDONED};
    rsp_call *self = rsp_call_of(call);
    if (self->state == RSP_CALL_STOPPED)
        return;
    if (self->state == RSP_CALL_QUEUED &&
        rsp_limit_collect(&self->dependency->limit, &self->waiter, true))
        rsp_call_return_slot(self);
    for (unsigned lane = 0; lane < RSP_LANES; lane++) {
        if (self->lanes[lane].is_open) {
            self->facts |= RESPITE_FACT_PERHAPS;
            rsp_attempt_close(self, lane, &abandoned, now);
        }
    }
    give_up(self, RESPITE_REASON_CANCELLED, now);
}

void rsp_call_stop_at_ledger(respite_call *call, respite_outcome outcome, respite_time now)
{
    if (rsp_call_of(call)->state == RSP_CALL_NEW)
        stop_as(rsp_call_of(call), outcome, RESPITE_REASON_LEDGER, now);
}

respite_reason respite_call_reason(const respite_call *call)
{
    return rsp_call_read(call)->reason;
}

unsigned respite_call_attempts(const respite_call *call)
{
    return rsp_call_read(call)->attempts;
}

const respite_policy *rsp_call_policy(const respite_call *call)
{
    return rsp_call_read(call)->policy;
}

bool rsp_call_in_doubt(const respite_call *call)
{
    return is_in_doubt(rsp_call_read(call));
}

bool rsp_call_repeat_is_unsafe(const respite_call *call)
{
    const rsp_call *self = rsp_call_read(call);
    return is_in_doubt(self) && may_not_repeat(self);
}
