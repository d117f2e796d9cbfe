/* Which route a request takes. Nothing here allocates, and time is linear in the target. */
#ifndef RSP_CONFIG_ROUTE_H
#define RSP_CONFIG_ROUTE_H

#include "config/config.h"

/* The path of a request target or URL: no scheme, authority, query or fragment. May be empty. */
rsp_text rsp_target_path(rsp_text target);

/* Writes the normal form of `path`, and returns its size; past RSP_MAX_PREFIX it is cut short. */
size_t rsp_path_normalise(rsp_text path, char normal[RSP_MAX_PREFIX]);

/* Whether `earlier` takes every request that `later` would. */
bool rsp_route_covers(const rsp_route *earlier, const rsp_route *later);

const rsp_route *rsp_route_search(const rsp_config_dependency *dependency, rsp_text method,
                                  rsp_text target);

/*
 * The first route that matches the method and the normalised path, or NULL. Servers disagree about
 * some spellings: if one could take a POST or PATCH for a path under `enforce`, it goes there.
 */
static inline const rsp_route *rsp_route_match(const rsp_config_dependency *dependency,
                                               rsp_text method, rsp_text target)
{
    return dependency->route_count == 0 ? NULL : rsp_route_search(dependency, method, target);
}

/* The policy for what rsp_route_match() returned. */
static inline const respite_policy *rsp_route_policy(const rsp_config_dependency *dependency,
                                                     const rsp_route *route)
{
    return route ? route->scope.policy : dependency->scope.policy;
}

#endif
