/* A configured dependency's routes, matched as http/route.h says. */
#ifndef RSP_CONFIG_ROUTE_H
#define RSP_CONFIG_ROUTE_H

#include "config/config.h"
#include "http/route.h"

/* Whether `earlier` takes every request that `later` would. */
static inline bool rsp_route_covers(const rsp_route *earlier, const rsp_route *later)
{
    return rsp_route_rule_covers(earlier->rule, later->rule);
}

/* NULL if the request takes none. */
static inline const rsp_route *rsp_route_match(const rsp_config_dependency *dependency,
                                               rsp_text method, rsp_text target)
{
    const respite_policy *policy = dependency->scope.policy;
    const rsp_route_rule *rule = rsp_route_find(policy, method, target);
    return rule ? &dependency->routes[rule - policy->routes] : NULL;
}

/* The policy for what rsp_route_match() returned. */
static inline const respite_policy *rsp_route_policy(const rsp_config_dependency *dependency,
                                                     const rsp_route *route)
{
    return route ? route->scope.policy : dependency->scope.policy;
}

#endif
