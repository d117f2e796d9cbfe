/* Changing an open dependency: its policy, and whether its breakers are forced. */
#include "engine/dependency.h"

#include "policy/settings.h"

#include <stdlib.h>

/* Needs the lock. */
static bool apply(respite_dependency *dependency, const respite_policy *policy)
{
    if (!rsp_routes_configure(&dependency->routes, policy, &dependency->limits,
                              dependency->breaker.mode))
        return false;
    rsp_budget_configure(&dependency->budget, &policy->budget);
    rsp_breaker_configure(&dependency->breaker, &policy->breaker);
    rsp_limits_configure(&dependency->limits, &policy->limit);
    if (!policy->health.path)
        rsp_endpoints_forget_checks(&dependency->endpoints);
    dependency->next_slice = 0;
    return true;
}

bool rsp_dependency_reconfigure(respite_dependency *dependency, const respite_policy *policy)
{
    rsp_dependency_lock(dependency);
    bool applied = apply(dependency, policy);
    rsp_dependency_unlock(dependency);
    return applied;
}

/* Needs the lock. A service that reloads the same file every minute must not grow. */
static const respite_policy *keep(respite_dependency *dependency, const respite_policy *policy)
{
    for (const rsp_kept_policy *each = dependency->policies; each; each = each->older) {
        if (rsp_policy_equal(each->policy, policy))
            return each->policy;
    }
    rsp_kept_policy *kept = malloc(sizeof *kept);
    respite_policy *copy = kept ? respite_policy_copy(policy, NULL) : NULL;
    if (!copy) {
        free(kept);
        return NULL;
    }
    *kept = (rsp_kept_policy){copy, dependency->policies};
    dependency->policies = kept;
    return copy;
}

respite_code respite_reconfigure(respite_dependency *dependency, const respite_policy *policy,
                                 respite_error *error)
{
    if (!dependency || !policy)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "a dependency and a policy are needed");
    respite_code code = rsp_policy_check(policy, error);
    if (code != RESPITE_OK)
        return code;
    rsp_dependency_lock(dependency);
    const respite_policy *kept = keep(dependency, policy);
    bool applied = kept && apply(dependency, kept);
    if (applied)
        dependency->policy = kept;
    rsp_dependency_unlock(dependency);
    return applied ? RESPITE_OK : rsp_fail_memory(error);
}

void respite_force_breaker(respite_dependency *dependency, respite_breaker_mode mode)
{
    if ((unsigned)mode > RESPITE_BREAKER_FORCED_CLOSED)
        return;
    rsp_dependency_lock(dependency);
    rsp_breaker_force(&dependency->breaker, mode);
    for (rsp_route_state *route = dependency->routes.first; route; route = route->next)
        rsp_breaker_force(&route->breaker, mode);
    rsp_dependency_unlock(dependency);
}
