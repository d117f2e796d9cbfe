/* Which route a request takes. Nothing here allocates, and time is linear in the target. */
#ifndef RSP_HTTP_ROUTE_H
#define RSP_HTTP_ROUTE_H

#include "policy/policy.h"

#define RSP_MAX_PREFIX 1024

/* The path of a request target or URL: no scheme, authority, query or fragment. May be empty. */
rsp_text rsp_target_path(rsp_text target);

/* Writes the normal form of `path`, and returns its size; past RSP_MAX_PREFIX it is cut short. */
size_t rsp_path_normalise(rsp_text path, char normal[RSP_MAX_PREFIX]);

/* Whether `earlier` takes every request that `later` would. */
bool rsp_route_rule_covers(const rsp_route_rule *earlier, const rsp_route_rule *later);

/*
 * The first of a policy's routes that matches the method and the normalised path, or NULL. Servers
 * disagree about some spellings: if one could take a keyed write for a path under `enforce`, it
 * goes there.
 */
const rsp_route_rule *rsp_route_find(const respite_policy *policy, rsp_text method,
                                     rsp_text target);

/*
 * What routes should see of a whole URL's path. They are written for the paths that a proxy is
 * sent, which lack the path in `url`; but the whole path counts if it alone has a route, or has an
 * earlier one and no `enforce` is lost by that. The result is an end of `path`.
 */
rsp_text rsp_routed_path(const respite_policy *policy, rsp_text method, rsp_text path);

/* The policy that one request gets, and the route that names it in the ledger. */
typedef struct rsp_request_policy {
    const respite_policy *policy;
    const rsp_route_rule *route;    /* or NULL */
    const respite_policy *per_call; /* or its own route's; or NULL. It outlives `merged` */
    respite_policy merged;          /* where `policy` may point, so the struct must not move */
} rsp_request_policy;

/*
 * Follows the dependency's routes. `per_call`, which may be NULL, then replaces all but the guards
 * that it does not set. The result borrows from both.
 */
void rsp_request_policy_choose(rsp_request_policy *chosen, const respite_policy *dependency,
                               const respite_policy *per_call, rsp_text method, rsp_text target);

#endif
