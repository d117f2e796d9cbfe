/* One attempt's effect on what is shared: breaker, limits, endpoints and counters. */
#include "engine/call.h"

#define SHORTEST_PATIENCE (200 * RESPITE_MILLISECOND)

void rsp_call_announce(const rsp_call *call, respite_event event)
{
    const respite_dependency *dependency = call->dependency;
    event.dependency = dependency->name;
    event.call_context = call->waiter.context;
    dependency->listener(&event, dependency->listener_context);
}

static rsp_epoch lock_breaker(rsp_call *call)
{
    rsp_dependency_lock(call->dependency);
    return rsp_breaker_epoch(call->breaker);
}

/* Announces any change of state since lock_breaker(), once the lock is free. */
static void unlock_breaker(rsp_call *call, rsp_epoch before)
{
    rsp_epoch epoch = rsp_breaker_epoch(call->breaker);
    rsp_dependency_unlock(call->dependency);
    if (epoch != before && rsp_call_announces(call, RESPITE_EVENT_BREAKER))
        rsp_call_announce(call, (respite_event){.kind = RESPITE_EVENT_BREAKER,
                                                .breaker = rsp_epoch_state(epoch),
                                                .route = call->breaker->route});
}

/* A probe is judged at its headers, so it is overdue when they are. */
static respite_time probe_due(const rsp_call *call, respite_time now)
{
    const respite_policy *policy = call->policy;
    respite_time to_connect = policy->timeout.dns + policy->timeout.connect + policy->timeout.tls;
    return rsp_min(now + to_connect + policy->timeout.headers, rsp_attempt_deadline(call, now));
}

static bool pass_breaker(rsp_call *call, rsp_permit *permit, respite_time now)
{
    rsp_breaker *breaker = call->breaker;
    *permit = (rsp_permit){.epoch = rsp_breaker_epoch(breaker)};
    if (rsp_epoch_state(permit->epoch) == RESPITE_BREAKER_CLOSED)
        return true;
    rsp_epoch before = lock_breaker(call);
    bool admitted = rsp_breaker_admit(breaker, now, probe_due(call, now), permit);
    unlock_breaker(call, before);
    return admitted;
}

bool rsp_attempt_open(rsp_call *call, unsigned lane, respite_time now)
{
    rsp_permit permit;
    if (!pass_breaker(call, &permit, now))
        return false;
    call->lanes[lane] = (rsp_attempt){.started = now,
                                      .permit = permit,
                                      .number = ++call->attempts,
                                      .slots = (uint8_t)call->slots.held,
                                      .is_open = true};
    call->slots = (rsp_held_slots){0};
    if (rsp_overload_wants_sample(&call->limits->adaptive.overload, now))
        call->lanes[lane].sample = (uint32_t)call->limits->fixed.in_flight;
    if (rsp_call_announces(call, RESPITE_EVENT_START))
        rsp_call_announce(call, (respite_event){.kind = RESPITE_EVENT_START,
                                                .attempt = call->attempts,
                                                .duration = now - call->begun,
                                                .lane = lane});
    return true;
}

static void tell_breaker(rsp_call *call, rsp_attempt *attempt, rsp_health health, respite_time now)
{
    rsp_breaker_report report = {.permit = attempt->permit,
                                 .health = health,
                                 .started = attempt->started,
                                 .broke_off = attempt->answered};
    rsp_epoch before = lock_breaker(call);
    rsp_breaker_judge(call->breaker, &report, now, &call->dependency->random);
    unlock_breaker(call, before);
    attempt->permit.probe = 0;
}

static void tell_rate_limit(rsp_call *call, const rsp_attempt *attempt,
                            const respite_ending *ending, respite_time now)
{
    rsp_limits *limits = call->limits;
    if (!rsp_rate_heeds(&limits->rate, &limits->fixed, ending))
        return;
    rsp_dependency_lock(call->dependency);
    rsp_rate_learn(&limits->rate, &limits->fixed, ending, attempt->started, now);
    rsp_dependency_unlock(call->dependency);
}

static bool was_limited(const rsp_attempt *attempt)
{
    return attempt->slots >> RSP_STEP_ADAPTIVE & 1;
}

static void tell_adaptive_limit(rsp_call *call, const rsp_attempt *attempt, bool timed_out,
                                respite_time now)
{
    /* A very short deadline runs out from jitter alone, so it is no evidence of overload. */
    respite_time longest = rsp_min(call->policy->timeout.headers, call->policy->timeout.attempt);
    respite_time shortest = rsp_min(longest / 8, SHORTEST_PATIENCE);
    if (timed_out && now - attempt->started < shortest)
        return;
    respite_time patience = rsp_min(longest, call->deadline - attempt->started);
    rsp_observation seen = {.started = attempt->started,
                            .ended = now,
                            .patience = rsp_max(patience, shortest),
                            .ahead = attempt->sample,
                            .in_flight = call->limits->fixed.in_flight,
                            .timed_out = timed_out,
                            .was_limited = was_limited(attempt)};
    rsp_adaptive_observe(&call->limits->adaptive, &seen);
}

/* Whether someone gave up waiting for its answer: we, our caller, or a gateway on the way. */
static bool ran_out_of_time(const rsp_attempt *attempt, const respite_ending *ending)
{
    enum { GATEWAY_TIMEOUT = 504 };
    unsigned late = RESPITE_FACT_TIMED_OUT | RESPITE_FACT_ABANDONED | RSP_FACT_DEADLINE_PASSED_ON;
    return !attempt->answered && !(ending->facts & RSP_FACT_EXCUSED) &&
           ending->failure != RESPITE_FAILURE_DNS &&
           ((ending->facts & late) || ending->status == GATEWAY_TIMEOUT);
}

static void sample_latency(rsp_call *call, const rsp_attempt *attempt, respite_time now)
{
    if (call->policy->hedge.after.percentile == 0 || !(call->flags & RESPITE_HEDGEABLE))
        return;
    rsp_dependency_lock(call->dependency);
    rsp_latency_add(&call->dependency->latency, now - attempt->started);
    rsp_dependency_unlock(call->dependency);
}

static inline void close_as(rsp_call *call, rsp_attempt *attempt, const respite_ending *ending,
                            rsp_health health, respite_time now)
{
    attempt->is_open = false;
    rsp_dependency_tick(call->dependency, now);
    unsigned result =
        ending->facts & RESPITE_FACT_ABANDONED ? RSP_RESULT_CANCELLED : ending->failure;
    rsp_count(call->shard, rsp_total_of_attempts(attempt->number, result), 1);
    if (health == RSP_HEALTH_WELL)
        rsp_breaker_count_healthy(call->breaker, call->shard, attempt->permit);
    if (rsp_call_announces(call, RESPITE_EVENT_ATTEMPT))
        rsp_call_announce(call, (respite_event){.kind = RESPITE_EVENT_ATTEMPT,
                                                .attempt = attempt->number,
                                                .ending = ending,
                                                .duration = now - attempt->started,
                                                .lane = (unsigned)(attempt - call->lanes)});
    if (health == RSP_HEALTH_ILL && rsp_attempt_is_backed_up(call, attempt, ending, now))
        tell_breaker(call, attempt, RSP_HEALTH_UNTOLD, now);
    else if (attempt->permit.probe > 0 || health == RSP_HEALTH_ILL)
        tell_breaker(call, attempt, health, now);
    tell_rate_limit(call, attempt, ending, now);
    if (attempt->endpoint)
        rsp_attempt_leave_endpoint(call, attempt, health, now);
    if (!rsp_call_is_from_before_fork(call))
        rsp_limits_release(call->limits, attempt->slots, now);
}

/*
 * An impatient caller must not open the breaker for everyone, yet a stalled dependency must, even
 * if all its callers are impatient. Leaving an answer that was arriving says nothing at all.
 */
static rsp_health health_when_cut_short(const rsp_call *call, const rsp_attempt *attempt,
                                        respite_time now)
{
    bool waited_long = now - attempt->started >= call->policy->timeout.headers / 2;
    return waited_long && !attempt->answered ? RSP_HEALTH_ILL : RSP_HEALTH_UNTOLD;
}

static rsp_health health_of(const rsp_call *call, const rsp_attempt *attempt,
                            const respite_ending *ending, respite_time now)
{
    if (ending->facts & RESPITE_FACT_WELL)
        return RSP_HEALTH_WELL;
    if (ending->facts & RSP_FACT_EXCUSED)
        return RSP_HEALTH_UNTOLD;
    if ((ending->facts & RESPITE_FACT_ABANDONED) ||
        ((ending->facts & RSP_FACT_DEADLINE_PASSED_ON) && rsp_callers_deadline_binds(call)) ||
        ((ending->facts & RESPITE_FACT_ILL) && rsp_cut_by_caller(call, ending, now)))
        return health_when_cut_short(call, attempt, now);
    return ending->facts & RESPITE_FACT_ILL ? RSP_HEALTH_ILL : RSP_HEALTH_UNTOLD;
}

void rsp_attempt_close(rsp_call *call, unsigned lane, const respite_ending *ending,
                       respite_time now)
{
    rsp_attempt *attempt = &call->lanes[lane];
    if (ending->failure != RESPITE_FAILURE_NONE) {
        call->slowest = rsp_max(call->slowest, now - attempt->started);
        rsp_attempt_judge_connection(call, attempt, ending);
    }
    rsp_health health = health_of(call, attempt, ending, now);
    if (ending->failure != RESPITE_FAILURE_NONE && ran_out_of_time(attempt, ending)) {
        tell_adaptive_limit(call, attempt, true, now);
        /* It was lost to an overload that is now in hand, and does not show a dead dependency. */
        if (rsp_adaptive_is_engaged(&call->limits->adaptive) && !was_limited(attempt))
            health = RSP_HEALTH_UNTOLD;
    }
    close_as(call, attempt, ending, health, now);
}

static void call_off_loser(rsp_call *call, rsp_attempt *loser, const rsp_attempt *winner,
                           respite_time now)
{
    static const respite_ending called_off = {
        .failure = RESPITE_FAILURE_HEADERS, .facts = RESPITE_FACT_PERHAPS | RESPITE_FACT_ABANDONED};
    /* Leaving out the slow answers that hedges replace would drag the percentile ever lower. */
    if (loser->number < winner->number)
        sample_latency(call, loser, now);
    call->facts |= RESPITE_FACT_PERHAPS;
    close_as(call, loser, &called_off, RSP_HEALTH_UNTOLD, now);
}

static void commit(rsp_call *call, unsigned lane, respite_time now)
{
    call->wake_at = RESPITE_NEVER;
    if (call->lanes[!lane].is_open)
        call_off_loser(call, &call->lanes[!lane], &call->lanes[lane], now);
}

void rsp_lane_commit(respite_call *call, unsigned lane, respite_time now)
{
    if (rsp_lane_is_open(call, lane))
        commit(rsp_call_of(call), lane, now);
}

void rsp_attempt_answered(rsp_call *call, unsigned lane, respite_time now)
{
    rsp_attempt *attempt = &call->lanes[lane];
    if (attempt->answered)
        return;
    attempt->answered = true;
    sample_latency(call, attempt, now);
    if (attempt->sample > 0 || rsp_adaptive_heeds_answers(&call->limits->adaptive))
        tell_adaptive_limit(call, attempt, false, now);
    if (attempt->permit.probe > 0 || !rsp_breaker_is_closed(call->breaker))
        tell_breaker(call, attempt, RSP_HEALTH_WELL, now);
    else
        rsp_streak_end(&call->breaker->streak, false);
    commit(call, lane, now);
}

bool rsp_lane_is_open(const respite_call *call, unsigned lane)
{
    return lane < RSP_LANES && rsp_call_read(call)->lanes[lane].is_open;
}

unsigned rsp_lane_attempt(const respite_call *call, unsigned lane)
{
    return rsp_call_read(call)->lanes[lane].number;
}

bool rsp_lane_marks_retry(const respite_call *call, unsigned lane)
{
    const rsp_call *self = rsp_call_read(call);
    return !self->policy->retry.nested &&
           (self->lanes[lane].number > 1 || (self->flags & RESPITE_WITHIN_RETRY));
}
