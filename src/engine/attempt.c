/* One attempt's dealings with what is shared: breaker, slots, endpoints and counters. */
#include "engine/call.h"

void rsp_call_announce(const rsp_call *call, respite_event event)
{
    const respite_dependency *dependency = call->dependency;
    event.dependency = dependency->name;
    event.call_context = call->waiter.context;
    dependency->listener(&event, dependency->listener_context);
}

static rsp_era lock_breaker(rsp_call *call)
{
    rsp_dependency_lock(call->dependency);
    return rsp_breaker_era(&call->dependency->breaker);
}

/* Announces any change of state since lock_breaker(), once the lock is free. */
static void unlock_breaker(rsp_call *call, rsp_era before)
{
    rsp_era era = rsp_breaker_era(&call->dependency->breaker);
    rsp_dependency_unlock(call->dependency);
    if (era != before && call->dependency->listener)
        rsp_call_announce(
            call, (respite_event){.kind = RESPITE_EVENT_BREAKER, .breaker = rsp_era_state(era)});
}

static bool is_from_before_fork(const rsp_call *call)
{
    return call->forks != call->dependency->forks;
}

void rsp_call_return_slot(rsp_call *call)
{
    if (!is_from_before_fork(call))
        rsp_limit_release(&call->dependency->limit);
}

/* A probe is judged at its headers, so it is overdue when they are. */
static respite_time probe_due(const rsp_call *call, respite_time now)
{
    const respite_policy *policy = call->policy;
    respite_time to_connect = policy->timeout.dns + policy->timeout.connect + policy->timeout.tls;
    return rsp_min(now + to_connect + policy->timeout.headers, rsp_attempt_deadline(call, now));
}

static bool pass_breaker(rsp_call *call, rsp_pass *pass, respite_time now)
{
    rsp_breaker *breaker = &call->dependency->breaker;
    *pass = (rsp_pass){.era = rsp_breaker_era(breaker)};
    if (rsp_era_state(pass->era) == RESPITE_BREAKER_CLOSED)
        return true;
    rsp_era before = lock_breaker(call);
    bool admitted = rsp_breaker_admit(breaker, now, probe_due(call, now), pass);
    unlock_breaker(call, before);
    return admitted;
}

bool rsp_attempt_open(rsp_call *call, unsigned lane, respite_time now)
{
    rsp_pass pass;
    if (!pass_breaker(call, &pass, now)) {
        rsp_call_return_slot(call);
        return false;
    }
    call->lanes[lane] =
        (rsp_attempt){.started = now, .pass = pass, .number = ++call->attempts, .is_open = true};
    return true;
}

static void tell_breaker(rsp_call *call, rsp_attempt *attempt, rsp_health health, respite_time now)
{
    respite_dependency *dependency = call->dependency;
    if (attempt->pass.probe > 0 || health == RSP_HEALTH_ILL) {
        rsp_era before = lock_breaker(call);
        rsp_breaker_judge(&dependency->breaker, &dependency->counters, attempt->pass, health, now,
                          &dependency->random);
        unlock_breaker(call, before);
        attempt->pass.probe = 0;
    } else if (health == RSP_HEALTH_WELL &&
               attempt->pass.era == rsp_breaker_era(&dependency->breaker)) {
        rsp_count(call->shard, RSP_TOTAL_HEALTHY_FOR_BREAKER, 1);
    }
}

/* Needs the lock. */
static void leave_endpoint(rsp_call *call, rsp_attempt *attempt)
{
    if (!is_from_before_fork(call))
        attempt->endpoint->in_flight--;
    rsp_endpoints_put(&call->dependency->endpoints, attempt->endpoint);
    attempt->endpoint = NULL;
}

static void tell_endpoint(rsp_call *call, rsp_attempt *attempt, rsp_health health, respite_time now)
{
    if (!attempt->endpoint)
        return;
    rsp_dependency_lock(call->dependency);
    rsp_endpoints_judge(&call->dependency->endpoints, attempt->endpoint, health, now);
    leave_endpoint(call, attempt);
    rsp_dependency_unlock(call->dependency);
}

static void sample_latency(rsp_call *call, const rsp_attempt *attempt, respite_time now)
{
    if (call->policy->hedge.after.percentile == 0 || !(call->flags & RESPITE_HEDGEABLE))
        return;
    rsp_dependency_lock(call->dependency);
    rsp_latency_add(&call->dependency->latency, now - attempt->started);
    rsp_dependency_unlock(call->dependency);
}

static void close_as(rsp_call *call, rsp_attempt *attempt, const respite_ending *ending,
                     rsp_health health, respite_time now)
{
    attempt->is_open = false;
    rsp_dependency_tick(call->dependency, now);
    unsigned result =
        ending->facts & RESPITE_FACT_ABANDONED ? RSP_RESULT_CANCELLED : ending->failure;
    rsp_count(call->shard, rsp_total_of_attempts(attempt->number, result), 1);
    if (health == RSP_HEALTH_WELL)
        rsp_count(call->shard, RSP_TOTAL_HEALTHY, 1);
    if (call->dependency->listener)
        rsp_call_announce(call, (respite_event){.kind = RESPITE_EVENT_ATTEMPT,
                                                .attempt = attempt->number,
                                                .ending = ending,
                                                .duration = now - attempt->started});
    tell_breaker(call, attempt, health, now);
    tell_endpoint(call, attempt, health, now);
    rsp_call_return_slot(call);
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
        ((ending->facts & RESPITE_FACT_ILL) && rsp_cut_by_caller(call, ending, now)))
        return health_when_cut_short(call, attempt, now);
    return ending->facts & RESPITE_FACT_ILL ? RSP_HEALTH_ILL : RSP_HEALTH_UNTOLD;
}

void rsp_attempt_close(rsp_call *call, unsigned lane, const respite_ending *ending,
                       respite_time now)
{
    rsp_attempt *attempt = &call->lanes[lane];
    close_as(call, attempt, ending, health_of(call, attempt, ending, now), now);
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

void rsp_attempt_answered(rsp_call *call, unsigned lane, respite_time now)
{
    rsp_attempt *attempt = &call->lanes[lane];
    if (attempt->answered)
        return;
    attempt->answered = true;
    call->wake_at = RESPITE_NEVER;
    sample_latency(call, attempt, now);
    if (attempt->pass.probe > 0)
        tell_breaker(call, attempt, RSP_HEALTH_WELL, now);
    if (call->lanes[!lane].is_open)
        call_off_loser(call, &call->lanes[!lane], attempt, now);
}

size_t rsp_choose_endpoint(respite_call *call, unsigned lane, rsp_endpoint *const *candidates,
                           size_t count, respite_time now)
{
    rsp_call *self = rsp_call_of(call);
    rsp_attempt *attempt = &self->lanes[lane];
    respite_dependency *dependency = self->dependency;
    rsp_dependency_lock(dependency);
    size_t chosen = rsp_endpoints_pick(candidates, count, self->tried, now, &dependency->random);
    rsp_endpoint *endpoint = candidates[chosen];
    self->tried = (rsp_tried){.ever = self->tried.ever | endpoint->bit, .last = endpoint->bit};
    endpoint->holders++;
    endpoint->in_flight++;
    if (attempt->endpoint)
        leave_endpoint(self, attempt);
    attempt->endpoint = endpoint;
    rsp_dependency_unlock(dependency);
    return chosen;
}

void rsp_blame_endpoint(respite_call *call, unsigned lane, respite_time now)
{
    tell_endpoint(rsp_call_of(call), &rsp_call_of(call)->lanes[lane], RSP_HEALTH_ILL, now);
}

bool rsp_lane_is_open(const respite_call *call, unsigned lane)
{
    return lane < RSP_LANES && rsp_call_read(call)->lanes[lane].is_open;
}

unsigned rsp_lane_attempt(const respite_call *call, unsigned lane)
{
    return rsp_call_read(call)->lanes[lane].number;
}
