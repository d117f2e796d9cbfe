/* Reading and changing an open dependency. */
#include "engine/dependency.h"

#include "base/units.h"

const char *respite_dependency_name(const respite_dependency *dependency)
{
    return dependency->name;
}

const respite_policy *respite_dependency_policy(const respite_dependency *dependency)
{
    return dependency->policy;
}

void respite_seed(respite_dependency *dependency, uint64_t seed)
{
    /* Mixed once, so that seeds a stride apart do not give one sequence, shifted. */
    rsp_random mixer = {seed};
    rsp_dependency_lock(dependency);
    dependency->random.state = rsp_random_next(&mixer);
    rsp_dependency_unlock(dependency);
}

void respite_on_event(respite_dependency *dependency, respite_listener listener, void *context)
{
    dependency->listener = listener;
    dependency->listener_context = context;
}

void rsp_dependency_advance(respite_dependency *dependency, respite_time now)
{
    rsp_dependency_lock(dependency);
    rsp_budget_advance(&dependency->budget, &dependency->counters, now);
    rsp_breaker_advance(&dependency->breaker, &dependency->counters, now);
    dependency->next_slice =
        rsp_min(dependency->budget.window.slice_ends, dependency->breaker.window.slice_ends);
    rsp_dependency_unlock(dependency);
}

void rsp_dependency_reconfigure(respite_dependency *dependency, const respite_policy *policy)
{
    rsp_dependency_lock(dependency);
    rsp_budget_configure(&dependency->budget, &policy->budget);
    rsp_breaker_configure(&dependency->breaker, &policy->breaker, &dependency->counters);
    dependency->next_slice = 0;
    rsp_dependency_unlock(dependency);
    rsp_limit_resize(&dependency->limit, policy->limit.concurrency, policy->limit.queue);
}

rsp_dependency_status rsp_dependency_status_at(respite_dependency *dependency, respite_time now)
{
    rsp_dependency_tick(dependency, now);
    rsp_dependency_lock(dependency);
    const rsp_budget *budget = &dependency->budget;
    rsp_dependency_status status = {
        .breaker = rsp_era_state(rsp_breaker_era(&dependency->breaker)),
        .budget_left = budget->policy.enabled ? rsp_budget_left(budget, &dependency->counters) : -1,
        .in_flight = dependency->limit.in_flight,
        .queued = dependency->limit.queued,
        .unknown_records = dependency->unknown_records,
        .oldest_unknown_age = dependency->oldest_unknown_age,
    };
    if (status.breaker == RESPITE_BREAKER_OPEN) {
        /* It only changes state when an attempt asks, but it is ready for probes already. */
        status.breaker_open_for = rsp_max(0, dependency->breaker.open_until - now);
        if (status.breaker_open_for == 0)
            status.breaker = RESPITE_BREAKER_HALF_OPEN;
    }
    rsp_dependency_unlock(dependency);
    return status;
}

void rsp_slot_hold(respite_dependency *dependency)
{
    dependency->limit.in_flight++;
}

void rsp_slot_free(respite_dependency *dependency)
{
    rsp_limit_release(&dependency->limit);
}

void rsp_count_replay(respite_dependency *dependency)
{
    rsp_count(rsp_counters_nearest(&dependency->counters), RSP_TOTAL_REPLAYS, 1);
}

void rsp_set_unknown_records(respite_dependency *dependency, int64_t count, respite_time oldest_age)
{
    rsp_dependency_lock(dependency);
    dependency->unknown_records = count;
    dependency->oldest_unknown_age = oldest_age;
    rsp_dependency_unlock(dependency);
}

rsp_endpoint *rsp_endpoint_hold(respite_dependency *dependency, const char *label)
{
    rsp_dependency_lock(dependency);
    rsp_endpoint *endpoint = rsp_endpoints_get(&dependency->endpoints, label);
    rsp_dependency_unlock(dependency);
    return endpoint;
}

void rsp_endpoint_drop(respite_dependency *dependency, rsp_endpoint *endpoint)
{
    if (!endpoint)
        return;
    rsp_dependency_lock(dependency);
    rsp_endpoints_put(&dependency->endpoints, endpoint);
    rsp_dependency_unlock(dependency);
}

void rsp_endpoints_visit(respite_dependency *dependency, respite_time now,
                         void (*visit)(const rsp_endpoint_status *status, void *context),
                         void *context)
{
    rsp_dependency_lock(dependency);
    const rsp_endpoint *endpoint = NULL;
    TAILQ_FOREACH (endpoint, &dependency->endpoints, link) {
        rsp_endpoint_status status = {.label = endpoint->label,
                                      .in_flight = endpoint->in_flight,
                                      .attempts = endpoint->attempts,
                                      .failures = endpoint->failures,
                                      .out_for = rsp_max(0, endpoint->out_until - now)};
        visit(&status, context);
    }
    rsp_dependency_unlock(dependency);
}

rsp_attachment *rsp_attached(respite_dependency *dependency)
{
    return dependency->attachment;
}

rsp_attachment *rsp_attach(respite_dependency *dependency, rsp_attachment *attachment)
{
    rsp_attachment *first = NULL;
    return atomic_compare_exchange_strong(&dependency->attachment, &first, attachment) ? attachment
                                                                                       : first;
}
