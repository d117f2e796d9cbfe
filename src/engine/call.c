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
    if (call->refusal != RESPITE_REFUSAL_NONE)
        rsp_count(call->shard, RSP_TOTAL_REFUSALS + call->refusal, 1);
    if (rsp_call_announces(call, RESPITE_EVENT_END))
        rsp_call_announce(call, (respite_event){.kind = RESPITE_EVENT_END,
                                                .attempt = call->attempts,
                                                .duration = now - call->begun,
                                                .outcome = outcome,
                                                .reason = reason,
                                                .refusal = call->refusal});
    return step_until(RESPITE_ACTION_STOP, now);
}

static respite_step give_up(rsp_call *call, respite_reason reason, respite_time now)
{
    return stop_as(call, is_in_doubt(call) ? RESPITE_UNKNOWN : RESPITE_FAILED, reason, now);
}

/* ---- Starting an attempt ---- */

/* Our caller is retrying already. If every layer did so too, their attempts would multiply. */
static bool leaves_retries_to_caller(const rsp_call *call)
{
    return (call->flags & RESPITE_WITHIN_RETRY) && !call->policy->retry.nested;
}

static respite_time draw_backoff(rsp_call *call, unsigned sleep, respite_time previous)
{
    rsp_dependency_lock(call->dependency);
    respite_time draw =
        rsp_backoff_draw(&call->policy->backoff, sleep, previous, &call->dependency->random);
    rsp_dependency_unlock(call->dependency);
    return draw;
}

static respite_time hedge_due(rsp_call *call, respite_time now)
{
    rsp_hedge after = call->policy->hedge.after;
    if (!(call->flags & RESPITE_HEDGEABLE) || !(call->flags & RESPITE_REPEATABLE) ||
        call->attempts >= call->policy->retry.attempts || leaves_retries_to_caller(call))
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

/* Calls that one hint held must not all return together. */
static respite_step sleep_through_hold(rsp_call *call, respite_time until)
{
    call->state = RSP_CALL_SLEEPING;
    call->wake_at = until + rsp_min(draw_backoff(call, 0, 0), (rsp_latest_start(call) - until) / 2);
    return step_until(RESPITE_ACTION_SLEEP, call->wake_at);
}

static inline respite_step follow(rsp_call *call, rsp_admit_step admission, respite_time now)
{
    switch (admission.action) {
    case RESPITE_ACTION_ATTEMPT:
        call->state = RSP_CALL_RUNNING;
        call->wake_at = hedge_due(call, now);
        return attempt_in(call, 0, now);
    case RESPITE_ACTION_QUEUE:
        call->state = RSP_CALL_QUEUED;
        return step_until(RESPITE_ACTION_QUEUE, admission.until);
    case RESPITE_ACTION_SLEEP:
        return sleep_through_hold(call, admission.until);
    default:
        return give_up(call, admission.reason, now);
    }
}

static respite_step start(rsp_call *call, respite_time now)
{
    return follow(call, rsp_admit_begin(call, now), now);
}

static respite_step start_first(rsp_call *call, respite_time now)
{
    rsp_dependency_tick(call->dependency, now);
    rsp_count(call->shard, RSP_TOTAL_BEGUN, 1);
    if (rsp_call_announces(call, RESPITE_EVENT_LIMIT))
        rsp_call_note_relief(call, now);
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
    if (may_not_repeat(call) || now > rsp_latest_start(call) ||
        rsp_call_is_from_before_fork(call) || !rsp_breaker_is_closed(call->breaker))
        return false;
    if (rsp_limits_try(call->limits, &call->slots, RSP_PRIORITY_LOW, now) &&
        take_from_budget(call, now) && rsp_attempt_open(call, 1, now))
        return true;
    rsp_call_return_slots(call, now);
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

/* A stream that HTTP/2 refused was sent, and yet never reached the service. */
static bool arrived(const respite_ending *ending)
{
    return ending->failure == RESPITE_FAILURE_STATUS || (ending->facts & RESPITE_FACT_PERHAPS);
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
    if ((call->facts & RESPITE_FACT_TOLD_NOT_TO) ||
        (leaves_retries_to_caller(call) && arrived(ending)))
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
    call->last_draw = draw_backoff(call, call->sleeps++, call->last_draw);
    return rsp_retry_time(call, rsp_max(now, call->not_before) + call->last_draw, now);
}

/* The budget comes last, because asking it is being charged. */
static respite_reason schedule_retry(rsp_call *call, const respite_ending *ending, respite_time now)
{
    call->wake_at = draw_wake_time(call, now);
    if (call->wake_at > rsp_latest_start(call))
        return RESPITE_REASON_DEADLINE;
    if (!rsp_call_breaker_would_admit(call, call->wake_at)) {
        call->refusal = RESPITE_REFUSAL_BREAKER;
        return RESPITE_REASON_BREAKER;
    }
    if (!(ending->facts & RESPITE_FACT_CONFLICT) && !take_from_budget(call, now))
        return RESPITE_REASON_BUDGET;
    call->state = RSP_CALL_SLEEPING;
    return RESPITE_REASON_OK;
}

static void retry_or_stop(rsp_call *call, unsigned lane, const respite_ending *ending,
                          respite_time now)
{
    respite_reason reason = objection_to_retry(call, ending, now);
    if (reason == RESPITE_REASON_OK)
        reason = schedule_retry(call, ending, now);
    if (reason != RESPITE_REASON_OK)
        give_up(call, reason, now);
    else if (rsp_call_announces(call, RESPITE_EVENT_SLEEP))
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
    self->breaker = &dependency->breaker;
    self->limits = &dependency->limits;
    self->canceller = NULL;
    self->begun = now;
    self->callers_deadline = RESPITE_NEVER;
    self->wake_at = self->not_before = self->last_draw = self->slowest = 0;
    self->tried = (rsp_tried){0};
    self->erred_at = 0;
    self->flags = flags;
    self->facts = flags & RESPITE_IN_DOUBT ? RESPITE_FACT_PERHAPS : 0;
    self->attempts = self->sleeps = self->forks = 0;
    self->state = RSP_CALL_NEW;
    self->outcome = RESPITE_FAILED;
    self->reason = RESPITE_REASON_OK;
    self->refusal = RESPITE_REFUSAL_NONE;
    self->slots = (rsp_held_slots){0};
    self->is_at_backup = self->distrusts_pool = false;
    self->lanes[0] = self->lanes[1] = (rsp_attempt){0};
    self->waiter = (rsp_waiter){0};
    rsp_call_fix_deadline(self);
}

void rsp_call_replace_policy(respite_call *call, const respite_policy *policy)
{
    rsp_call_of(call)->policy = policy;
    rsp_call_fix_deadline(rsp_call_of(call));
}

void respite_set_policy(respite_call *call, const respite_policy *policy)
{
    rsp_call *self = rsp_call_of(call);
    if (self->state == RSP_CALL_NEW)
        rsp_dependency_select(self->dependency, policy, &self->breaker, &self->limits);
    rsp_call_replace_policy(call, policy);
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
        return follow(self, rsp_admit_resume(self, now), now);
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
    if (self->state == RSP_CALL_QUEUED)
        rsp_admit_cancel(self, now);
    for (unsigned lane = 0; lane < RSP_LANES; lane++) {
        if (self->lanes[lane].is_open) {
            self->facts |= RESPITE_FACT_PERHAPS;
            rsp_attempt_close(self, lane, &abandoned, now);
        }
    }
    give_up(self, RESPITE_REASON_CANCELLED, now);
}

void rsp_call_clear_doubt(respite_call *call)
{
    if (rsp_call_of(call)->state == RSP_CALL_NEW)
        rsp_call_of(call)->facts &= ~(unsigned)RESPITE_FACT_PERHAPS;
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
