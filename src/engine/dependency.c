/* What drivers do with an open dependency, other than reconfigure it or read its status. */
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

void rsp_dependency_seed(respite_dependency *dependency, uint64_t seed)
{
    /* Mixed once, so that seeds a stride apart do not give one sequence, shifted. */
    rsp_random mixer = {seed};
    dependency->random.state = rsp_random_next(&mixer);
    dependency->choices = rsp_random_next(&mixer);
}

void respite_seed(respite_dependency *dependency, uint64_t seed)
{
    rsp_dependency_lock(dependency);
    rsp_dependency_seed(dependency, seed);
    rsp_dependency_unlock(dependency);
}

void respite_on_events(respite_dependency *dependency, unsigned kinds, respite_listener listener,
                       void *context)
{
    dependency->event_kinds = listener ? kinds : 0;
    dependency->listener = listener;
    dependency->listener_context = context;
}

/* A listener that was written for these three might mistake any other for one of them. */
void respite_on_event(respite_dependency *dependency, respite_listener listener, void *context)
{
    unsigned kinds =
        1U << RESPITE_EVENT_ATTEMPT | 1U << RESPITE_EVENT_SLEEP | 1U << RESPITE_EVENT_BREAKER;
    respite_on_events(dependency, kinds, listener, context);
}

void rsp_dependency_advance(respite_dependency *dependency, respite_time now)
{
    rsp_dependency_lock(dependency);
    rsp_budget_advance(&dependency->budget, &dependency->counters, now);
    rsp_breaker_advance(&dependency->breaker, now);
    bool is_refusing = !rsp_breaker_is_closed(&dependency->breaker);
    rsp_adaptive_advance(&dependency->limits.adaptive, is_refusing, now);
    respite_time next =
        rsp_min(dependency->budget.window.slice_ends, dependency->breaker.window.slice_ends);
    for (rsp_route_state *route = dependency->routes.first; route; route = route->next) {
        rsp_breaker_advance(&route->breaker, now);
        rsp_adaptive_advance(&route->limits.adaptive,
                             is_refusing || !rsp_breaker_is_closed(&route->breaker), now);
        next = rsp_min(next, route->breaker.window.slice_ends);
    }
    dependency->next_slice = next;
    rsp_dependency_unlock(dependency);
}

void rsp_dependency_select(respite_dependency *dependency, const respite_policy *policy,
                           rsp_breaker **breaker, rsp_limits **limits)
{
    rsp_route_state *route = rsp_routes_find(&dependency->routes, policy);
    *breaker = route && policy->route.own_breaker ? &route->breaker : &dependency->breaker;
    *limits = route && policy->route.own_limits ? &route->limits : &dependency->limits;
}

void rsp_slot_hold(respite_dependency *dependency)
{
    dependency->limits.fixed.in_flight++;
}

void rsp_slot_free(respite_dependency *dependency)
{
    rsp_limit_release(&dependency->limits.fixed, RSP_TIME_UNKNOWN);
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

bool rsp_endpoint_checked(respite_dependency *dependency, rsp_endpoint *endpoint, bool passed)
{
    rsp_dependency_lock(dependency);
    bool changed = rsp_endpoint_note_check(endpoint, passed);
    rsp_dependency_unlock(dependency);
    return changed;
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
