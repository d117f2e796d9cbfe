/* What the proxy needs of a configuration, and `call` and `run` do not. */
#include "config/config.h"

#include <stdlib.h>

#define IS_A_LOOP " is its own `listen` address, so every call would go round in a loop"

static void refuse(rsp_unservable *found, const rsp_config_dependency *dependency, unsigned line,
                   const char *why)
{
    found->dependency = dependency;
    found->line = line;
    rsp_fail(&found->why, RESPITE_ERROR_INVALID, "%s: %s", dependency->name, why);
}

static const rsp_scope *first_enforcing(const rsp_config_dependency *dependency)
{
    const rsp_scope *scope = &dependency->scope;
    for (size_t i = 0; scope->policy->idempotency.keys != RSP_KEYS_ENFORCE; i++)
        scope = &dependency->routes[i].scope;
    return scope;
}

static bool leads_to(const rsp_list *endpoints, const rsp_address *address)
{
    for (size_t i = 0; i < endpoints->count; i++) {
        if (rsp_address_is_behind(address, endpoints->items[i]))
            return true;
    }
    return false;
}

static void check_dependency(const respite_config *config, const rsp_config_dependency *dependency,
                             rsp_unservable *found)
{
    const rsp_scope *scope = &dependency->scope;
    if (scope->policy->url.count == 0)
        refuse(found, dependency, scope->line, "has `listen`, but no `url` to send calls to");
    else if (leads_to(&scope->policy->url, &dependency->listen))
        refuse(found, dependency, rsp_scope_line(scope, "url"), "`url`" IS_A_LOOP);
    else if (leads_to(&scope->policy->backup, &dependency->listen))
        refuse(found, dependency, rsp_scope_line(scope, "backup"), "`backup`" IS_A_LOOP);
    else if (dependency->enforces && !config->ledger)
        refuse(found, dependency, rsp_scope_line(first_enforcing(dependency), "idempotency.keys"),
               "`idempotency.keys: enforce` needs a `ledger`: a file for one machine, or a "
               "postgresql:// URL that all replicas share");
}

static int compare_listeners(const void *left, const void *right)
{
    const rsp_config_dependency *a = *(const rsp_config_dependency *const *)left;
    const rsp_config_dependency *b = *(const rsp_config_dependency *const *)right;
    int order = rsp_address_compare(&a->listen, &b->listen);
    return order != 0 ? order : (a > b) - (a < b);
}

static void check_distinct(const respite_config *config, const rsp_config_dependency **served,
                           size_t count, rsp_unservable *found)
{
    qsort(served, count, sizeof(rsp_config_dependency *), compare_listeners);
    for (size_t i = 0; !found->dependency && i < count; i++) {
        const rsp_address *address = &served[i]->listen;
        bool is_any_port = address->kind == RSP_ADDRESS_TCP && address->port == 0;
        if (!is_any_port &&
            (rsp_address_compare(&config->admin, address) == 0 ||
             (i > 0 && rsp_address_compare(&served[i - 1]->listen, address) == 0))) {
            *found = (rsp_unservable){served[i], address->line};
            rsp_fail(&found->why, RESPITE_ERROR_INVALID,
                     "%s is used twice; `admin` and each `listen` need an address of their own",
                     address->shown);
        }
    }
}

respite_code rsp_config_find_unservable(const respite_config *config, rsp_unservable *found)
{
    *found = (rsp_unservable){0};
    const rsp_config_dependency **served =
        calloc(config->dependency_count, sizeof(rsp_config_dependency *));
    if (!served)
        return RESPITE_ERROR_MEMORY;
    size_t count = 0;
    for (size_t i = 0; !found->dependency && i < config->dependency_count; i++) {
        if (config->dependencies[i].listen.kind == RSP_ADDRESS_NONE)
            continue;
        served[count++] = &config->dependencies[i];
        check_dependency(config, &config->dependencies[i], found);
    }
    check_distinct(config, served, count, found);
    free(served);
    return RESPITE_OK;
}

static bool serves_any(const respite_config *config)
{
    for (size_t i = 0; i < config->dependency_count; i++) {
        if (config->dependencies[i].listen.kind != RSP_ADDRESS_NONE)
            return true;
    }
    return false;
}

respite_code rsp_config_check_servable(const respite_config *config, respite_error *error)
{
    rsp_unservable found;
    if (rsp_config_find_unservable(config, &found) != RESPITE_OK)
        return rsp_fail_memory(error);
    if (found.dependency)
        rsp_fail(error, RESPITE_ERROR_INVALID, "%s", found.why.message);
    else if (!serves_any(config))
        rsp_fail(error, RESPITE_ERROR_INVALID, "no dependency has a `listen` address to serve");
    else
        return RESPITE_OK;
    unsigned line = found.dependency ? found.line : config->dependencies[0].scope.line;
    if (config->path && line > 0)
        rsp_error_context(error, "%s:%u", config->path, line);
    return RESPITE_ERROR_INVALID;
}
