#include "ledger/service/targets.h"

#include "base/units.h"

#include <stdlib.h>

static rsp_reconcile_target *target_for(rsp_reconcile_targets *targets, const char *name)
{
    /* A dependency's routes usually come together, so the search starts from the end. */
    for (size_t i = targets->count; i-- > 0;) {
        if (strcmp(targets->items[i].name, name) == 0)
            return &targets->items[i];
    }
    char *copy = strdup(name);
    if (!copy)
        return NULL;
    rsp_reconcile_target *added = &targets->items[targets->count++];
    *added = (rsp_reconcile_target){copy, RESPITE_NEVER, RESPITE_NEVER};
    return added;
}

static respite_code add_route(rsp_reconcile_targets *targets, const rsp_ledger_service_route *route,
                              respite_error *error)
{
    if (!rsp_status_client_wants(route->policy))
        return RESPITE_OK;
    rsp_reconcile_target *target = target_for(targets, respite_dependency_name(route->dependency));
    if (!target)
        return rsp_fail_memory(error);
    target->interval = rsp_min(target->interval, route->policy->reconcile.interval);
    targets->interval = rsp_min(targets->interval, target->interval);
    return rsp_status_client_add(targets->client, target->name, route->prefix, route->policy,
                                 error);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const rsp_reconcile_target *)a)->name, ((const rsp_reconcile_target *)b)->name);
}

rsp_reconcile_targets *rsp_reconcile_targets_new(const rsp_ledger_service_route *routes,
                                                 size_t count, respite_canceller *canceller,
                                                 respite_error *error)
{
    rsp_reconcile_targets *targets =
        calloc(1, sizeof *targets + count * sizeof(rsp_reconcile_target));
    if (!targets) {
        rsp_fail_memory(error);
        return NULL;
    }
    targets->holders = 1;
    targets->interval = RESPITE_NEVER;
    targets->client = rsp_status_client_new(canceller);
    respite_code code = targets->client ? RESPITE_OK : rsp_fail_memory(error);
    for (size_t i = 0; code == RESPITE_OK && i < count; i++)
        code = add_route(targets, &routes[i], error);
    if (code != RESPITE_OK) {
        rsp_reconcile_targets_drop(targets);
        return NULL;
    }
    qsort(targets->items, targets->count, sizeof *targets->items, by_name);
    return targets;
}

static int against_name(const void *wanted, const void *target)
{
    const rsp_text *text = wanted;
    const char *name = ((const rsp_reconcile_target *)target)->name;
    int order = strncmp(text->data, name, text->size);
    return order ? order : -(strlen(name) > text->size);
}

rsp_reconcile_target *rsp_reconcile_targets_find(rsp_reconcile_targets *targets, rsp_text name)
{
    return bsearch(&name, targets->items, targets->count, sizeof *targets->items, against_name);
}

void rsp_reconcile_targets_drop(rsp_reconcile_targets *targets)
{
    if (!targets || --targets->holders > 0)
        return;
    for (size_t i = 0; i < targets->count; i++)
        free(targets->items[i].name);
    rsp_status_client_free(targets->client);
    free(targets);
}
