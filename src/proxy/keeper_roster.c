/* The keeper's copy of a configuration. */
#include "proxy/keeper_state.h"

#include "core/units.h"

static proxy_ward *ward_for(proxy_roster *roster, respite_dependency *dependency)
{
    /* A dependency's routes usually come together, so the search starts from the end. */
    for (size_t i = roster->ward_count; i-- > 0;) {
        if (roster->wards[i].dependency == dependency)
            return &roster->wards[i];
    }
    char *name = strdup(respite_dependency_name(dependency));
    if (!name)
        return NULL;
    proxy_ward *ward = &roster->wards[roster->ward_count++];
    *ward = (proxy_ward){name, dependency, RESPITE_NEVER, RESPITE_NEVER};
    return ward;
}

static respite_code add_route(proxy_roster *roster, const proxy_keeper_route *route,
                              respite_error *error)
{
    proxy_ward *ward = ward_for(roster, route->dependency);
    if (!ward)
        return rsp_fail_memory(error);
    if (!proxy_inquirer_wants(route->policy))
        return RESPITE_OK;
    ward->interval = rsp_min(ward->interval, route->policy->reconcile.interval);
    ward->next_look = 0;
    roster->interval = rsp_min(roster->interval, ward->interval);
    return proxy_inquirer_add(roster->inquirer, ward->name, route->prefix, route->policy, error);
}

proxy_roster *proxy_roster_new(const proxy_keeper_route *routes, size_t count,
                               respite_canceller *canceller, respite_error *error)
{
    proxy_roster *roster = calloc(1, sizeof *roster + count * sizeof(proxy_ward));
    if (!roster) {
        rsp_fail_memory(error);
        return NULL;
    }
    roster->holders = 1;
    roster->interval = RESPITE_NEVER;
    roster->inquirer = proxy_inquirer_new(canceller);
    respite_code code = roster->inquirer ? RESPITE_OK : rsp_fail_memory(error);
    for (size_t i = 0; code == RESPITE_OK && i < count; i++)
        code = add_route(roster, &routes[i], error);
    if (code != RESPITE_OK) {
        proxy_roster_drop(roster);
        return NULL;
    }
    return roster;
}

void proxy_roster_drop(proxy_roster *roster)
{
    if (!roster || --roster->holders > 0)
        return;
    for (size_t i = 0; i < roster->ward_count; i++)
        free(roster->wards[i].name);
    proxy_inquirer_free(roster->inquirer);
    free(roster);
}
