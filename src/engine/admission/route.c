#include "engine/admission/route.h"

#include <stdlib.h>

static bool has_state(const respite_policy *policy)
{
    return policy->route.own_breaker || policy->route.own_limits;
}

static rsp_route_state *find_or_make(rsp_routes *routes, const rsp_route_rule *rule,
                                     rsp_limits *ceiling)
{
    for (rsp_route_state *each = routes->first; each; each = each->next) {
        if (strcmp(each->name, rule->name) == 0)
            return each;
    }
    rsp_route_state *state = aligned_alloc(RSP_CACHE_LINE, sizeof *state);
    char *name = state ? strdup(rule->name) : NULL;
    if (!name) {
        free(state);
        return NULL;
    }
    *state = (rsp_route_state){.limits = {.ceiling = ceiling, .route = name},
                               .breaker.route = name,
                               .next = routes->first,
                               .name = name};
    rsp_limits_init(&state->limits, ceiling->fixed.lock);
    rsp_breaker_configure(&state->breaker, &rule->policy->breaker);
    return routes->first = state;
}

static rsp_route_index *make_index(rsp_routes *routes, const respite_policy *policy,
                                   rsp_limits *ceiling)
{
    size_t count = policy->route_count;
    rsp_route_index *index = calloc(1, sizeof *index + count * sizeof(rsp_route_state *));
    for (size_t i = 0; index && i < count; i++) {
        if (!has_state(policy->routes[i].policy))
            continue;
        index->states[i] = find_or_make(routes, &policy->routes[i], ceiling);
        index->count = i + 1;
        if (!index->states[i]) {
            free(index);
            return NULL;
        }
    }
    return index;
}

static bool are_alike(const rsp_route_index *index, const rsp_route_index *other)
{
    if (!other)
        return index->count == 0;
    return index->count == other->count &&
           memcmp((const void *)index->states, (const void *)other->states,
                  index->count * sizeof(rsp_route_state *)) == 0;
}

bool rsp_routes_configure(rsp_routes *routes, const respite_policy *policy, rsp_limits *ceiling,
                          respite_breaker_mode mode)
{
    rsp_route_index *index = make_index(routes, policy, ceiling);
    if (!index)
        return false;
    for (size_t i = 0; i < index->count; i++) {
        rsp_route_state *state = index->states[i];
        if (!state)
            continue;
        rsp_limits_configure(&state->limits, &policy->routes[i].policy->limit);
        rsp_breaker_configure(&state->breaker, &policy->routes[i].policy->breaker);
        rsp_breaker_force(&state->breaker, mode);
    }
    index->older = routes->index;
    if (are_alike(index, index->older))
        free(index);
    else
        routes->index = index;
    return true;
}

rsp_route_state *rsp_routes_find(rsp_routes *routes, const respite_policy *policy)
{
    const rsp_route_index *index = has_state(policy) ? routes->index : NULL;
    size_t at = policy->route.number - 1;
    return index && at < index->count ? index->states[at] : NULL;
}

void rsp_routes_free(rsp_routes *routes)
{
    for (rsp_route_index *index = routes->index, *older = NULL; index; index = older) {
        older = index->older;
        free(index);
    }
    for (rsp_route_state *state = routes->first, *next = NULL; state; state = next) {
        next = state->next;
        free(state->name);
        free(state);
    }
}
