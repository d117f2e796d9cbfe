/* Reading how a dependency stands. */
#include "engine/dependency.h"

static void read_breaker(const rsp_breaker *breaker, respite_time now,
                         rsp_dependency_status *status)
{
    status->breaker = rsp_epoch_state(rsp_breaker_epoch(breaker));
    status->breaker_mode = breaker->mode;
    status->breaker_open_for = rsp_breaker_open_for(breaker, now);
    /* It only changes state when an attempt asks, but it is ready for probes already. */
    if (status->breaker == RESPITE_BREAKER_OPEN && rsp_breaker_would_admit(breaker, now))
        status->breaker = RESPITE_BREAKER_HALF_OPEN;
    if (!rsp_breaker_would_admit(breaker, now))
        status->refusing = RESPITE_REFUSAL_BREAKER;
}

static int64_t queued_at(const rsp_limits *limits)
{
    return limits->fixed.queued + limits->adaptive.limit.queued;
}

static void read_limits(const rsp_limits *limits, respite_time now, rsp_dependency_status *status)
{
    const rsp_pacer *pacer = &limits->fixed.pacer;
    status->in_flight = limits->fixed.in_flight;
    status->queued = queued_at(limits);
    status->refusing = rsp_limits_refusing(limits, now);
    status->overloaded = rsp_adaptive_is_engaged(&limits->adaptive);
    status->concurrency_limit = limits->fixed.slots;
    if (status->overloaded)
        status->concurrency_limit = rsp_min(limits->fixed.slots, limits->adaptive.limit.slots);
    if (pacer->interval > 0)
        status->rate_limit = (double)RESPITE_SECOND / (double)pacer->interval;
    status->held_for = rsp_max(0, rsp_pacer_hold(pacer) - now);
}

static rsp_dependency_status status_of(respite_dependency *dependency, const rsp_breaker *breaker,
                                       const rsp_limits *limits, respite_time now)
{
    rsp_dependency_tick(dependency, now);
    rsp_dependency_lock(dependency);
    const rsp_budget *budget = &dependency->budget;
    rsp_dependency_status status = {
        .budget_left = budget->policy.enabled ? rsp_budget_left(budget, &dependency->counters) : -1,
        .unknown_records = dependency->unknown_records,
        .oldest_unknown_age = dependency->oldest_unknown_age,
    };
    read_limits(limits, now, &status);
    read_breaker(breaker, now, &status);
    if (limits == &dependency->limits) {
        for (const rsp_route_state *route = dependency->routes.first; route; route = route->next)
            status.queued += queued_at(&route->limits);
    }
    rsp_dependency_unlock(dependency);
    return status;
}

rsp_dependency_status rsp_dependency_status_at(respite_dependency *dependency, respite_time now)
{
    return status_of(dependency, &dependency->breaker, &dependency->limits, now);
}

rsp_dependency_status rsp_route_status_at(respite_dependency *dependency,
                                          const respite_policy *route, respite_time now)
{
    rsp_breaker *breaker = NULL;
    rsp_limits *limits = NULL;
    rsp_dependency_select(dependency, route, &breaker, &limits);
    return status_of(dependency, breaker, limits, now);
}

static uint64_t sum_of(const respite_dependency *dependency, unsigned first, unsigned count)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < count; i++)
        sum += rsp_counters_sum(&dependency->counters, first + i);
    return sum;
}

static uint64_t calls_that(const respite_dependency *dependency, respite_outcome outcome)
{
    return sum_of(dependency, rsp_total_of_calls(outcome, RESPITE_REASON_OK), RSP_REASON_ROOM);
}

respite_state respite_dependency_state(respite_dependency *dependency)
{
    rsp_dependency_status status = rsp_dependency_status_at(dependency, respite_now());
    uint64_t retries =
        sum_of(dependency, rsp_total_of_attempts(2, 0), (RSP_ATTEMPT_ROWS - 1) * RSP_RESULT_ROOM);
    return (respite_state){
        .breaker = status.breaker,
        .breaker_mode = status.breaker_mode,
        .breaker_open_for = status.breaker_open_for,
        .refusing = status.refusing,
        .overloaded = status.overloaded,
        .concurrency_limit = status.concurrency_limit,
        .rate_limit = status.rate_limit,
        .held_for = status.held_for,
        .budget_left = status.budget_left,
        .in_flight = status.in_flight,
        .queued = status.queued,
        .succeeded = calls_that(dependency, RESPITE_SUCCEEDED),
        .failed = calls_that(dependency, RESPITE_FAILED),
        .unknown = calls_that(dependency, RESPITE_UNKNOWN),
        .attempts = sum_of(dependency, rsp_total_of_attempts(1, 0), RSP_RESULT_ROOM) + retries,
        .retries = retries,
    };
}

void rsp_endpoints_visit(respite_dependency *dependency, respite_time now,
                         void (*visit)(const rsp_endpoint_status *status, void *context),
                         void *context)
{
    rsp_dependency_lock(dependency);
    const rsp_endpoint *endpoint = NULL;
    TAILQ_FOREACH (endpoint, &dependency->endpoints, link) {
        rsp_endpoint_status status = {.label = endpoint->label,
                                      .in_flight = rsp_endpoint_in_flight(endpoint),
                                      .attempts = endpoint->attempts,
                                      .failures = endpoint->failures,
                                      .out_for = rsp_max(0, endpoint->out_until - now),
                                      .is_down = endpoint->is_down};
        visit(&status, context);
    }
    rsp_dependency_unlock(dependency);
}
