/* The keeper's copy of a configuration. */
#include "ledger/service/state.h"

#include "base/units.h"

static rsp_reconcile_target *ward_for(rsp_reconcile_targets *roster, respite_dependency *dependency)
{
    /* A dependency's routes usually come together, so the search starts from the end. */
    for (size_t i = roster->ward_count; i-- > 0;) {
        if (roster->wards[i].dependency == dependency)
            return &roster->wards[i];
    }
    char *name = strdup(respite_dependency_name(dependency));
    if (!name)
        return NULL;
    rsp_reconcile_target *ward = &roster->wards[roster->ward_count++];
    *ward = (rsp_reconcile_target){name, dependency, RESPITE_NEVER, RESPITE_NEVER};
    return ward;
}

static respite_code add_route(rsp_reconcile_targets *roster, const rsp_ledger_service_route *route,
                              respite_error *error)
{
    rsp_reconcile_target *ward = ward_for(roster, route->dependency);
    if (!ward)
        return rsp_fail_memory(error);
    if (!rsp_status_client_wants(route->policy))
        return RESPITE_OK;
    ward->interval = rsp_min(ward->interval, route->policy->reconcile.interval);
    ward->next_look = 0;
    roster->interval = rsp_min(roster->interval, ward->interval);
    return rsp_status_client_add(roster->client, ward->name, route->prefix, route->policy, error);
}

rsp_reconcile_targets *rsp_reconcile_targets_new(const rsp_ledger_service_route *routes,
                                                 size_t count, respite_canceller *canceller,
                                                 respite_error *error)
{
    rsp_reconcile_targets *roster =
        calloc(1, sizeof *roster + count * sizeof(rsp_reconcile_target));
    if (!roster) {
        rsp_fail_memory(error);
        return NULL;
    }
    roster->holders = 1;
    roster->interval = RESPITE_NEVER;
    roster->client = rsp_status_client_new(canceller);
    respite_code code = roster->client ? RESPITE_OK : rsp_fail_memory(error);
    for (size_t i = 0; code == RESPITE_OK && i < count; i++)
        code = add_route(roster, &routes[i], error);
    if (code != RESPITE_OK) {
        rsp_reconcile_targets_drop(roster);
        return NULL;
    }
    return roster;
}

void rsp_reconcile_targets_drop(rsp_reconcile_targets *roster)
{
    if (!roster || --roster->holders > 0)
        return;
    for (size_t i = 0; i < roster->ward_count; i++)
        free(roster->wards[i].name);
    rsp_status_client_free(roster->client);
    free(roster);
}
