/*
 * The breakers and limits that routes have of their own. Calls may point into them at any time, so
 * nothing is freed until the dependency is, and a route that returns by its name finds its state.
 */
#ifndef RSP_ENGINE_ADMISSION_ROUTE_H
#define RSP_ENGINE_ADMISSION_ROUTE_H

#include "engine/admission/breaker.h"
#include "engine/admission/limits.h"

typedef struct rsp_route_state {
    rsp_limits limits;
    rsp_breaker breaker;
    struct rsp_route_state *next;
    char *name;
} rsp_route_state;

/* By a route's index in the policy; NULL for one that has nothing of its own. It never changes. */
typedef struct rsp_route_index {
    struct rsp_route_index *older;
    size_t count;
    rsp_route_state *states[];
} rsp_route_index;

typedef struct rsp_routes {
    _Atomic(rsp_route_index *) index;
    rsp_route_state *first;
} rsp_routes;

/* Follows the policy's routes. It needs the lock. If memory runs out, calls see no change. */
bool rsp_routes_configure(rsp_routes *routes, const respite_policy *policy, rsp_limits *ceiling,
                          respite_breaker_mode mode);

/* The state for a route's own policy, or NULL. It needs no lock. */
rsp_route_state *rsp_routes_find(rsp_routes *routes, const respite_policy *policy);

void rsp_routes_free(rsp_routes *routes);

#endif
