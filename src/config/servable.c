/* What the proxy needs of a configuration, and `check`, `call` and `run` do not. */
#include "config/config.h"

#include <stdlib.h>

static respite_code at_line(const respite_config *config, unsigned line, respite_error *error)
{
    if (config->path && line > 0)
        rsp_error_context(error, "%s:%u", config->path, line);
    return RESPITE_ERROR_INVALID;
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

static respite_code check_dependency(const respite_config *config,
                                     const rsp_config_dependency *dependency, respite_error *error)
{
    if (dependency->scope.policy->url.count == 0) {
        rsp_fail(error, RESPITE_ERROR_INVALID, "%s: has `listen`, but no `url` to send calls to",
                 dependency->name);
        return at_line(config, dependency->scope.line, error);
    }
    const respite_policy *policy = dependency->scope.policy;
    bool url_loops = leads_to(&policy->url, &dependency->listen);
    if (url_loops || leads_to(&policy->backup, &dependency->listen)) {
        const char *setting = url_loops ? "url" : "backup";
        rsp_fail(error, RESPITE_ERROR_INVALID,
                 "%s: `%s` is its own `listen` address, so every call would go round in a loop",
                 dependency->name, setting);
        return at_line(config, rsp_scope_line(&dependency->scope, setting), error);
    }
    if (dependency->enforces && !config->ledger) {
        rsp_fail(error, RESPITE_ERROR_INVALID,
                 "%s: `idempotency.keys: enforce` needs a `ledger`: a file for one machine, or a "
                 "postgresql:// URL that all replicas share",
                 dependency->name);
        return at_line(config, rsp_scope_line(first_enforcing(dependency), "idempotency.keys"),
                       error);
    }
    return RESPITE_OK;
}

static int compare_addresses(const void *left, const void *right)
{
    const rsp_address *a = left;
    const rsp_address *b = right;
    int order = rsp_address_compare(a, b);
    return order != 0 ? order : (a->line > b->line) - (a->line < b->line);
}

/* Listeners may share a port with SO_REUSEPORT, so binding would not catch this. */
static respite_code check_distinct(const respite_config *config, rsp_address *addresses,
                                   size_t count, respite_error *error)
{
    qsort(addresses, count, sizeof *addresses, compare_addresses);
    for (size_t i = 1; i < count; i++) {
        const rsp_address *address = &addresses[i];
        bool is_any_port = address->kind == RSP_ADDRESS_TCP && address->port == 0;
        if (!is_any_port && rsp_address_compare(address - 1, address) == 0) {
            rsp_fail(error, RESPITE_ERROR_INVALID,
                     "%s is used twice; `admin` and each `listen` need an address of their own",
                     address->shown);
            return at_line(config, address->line, error);
        }
    }
    return RESPITE_OK;
}

respite_code rsp_config_check_servable(const respite_config *config, respite_error *error)
{
    rsp_address *addresses = calloc(config->dependency_count + 1, sizeof *addresses);
    if (!addresses)
        return rsp_fail_memory(error);
    size_t count = 0;
    respite_code code = RESPITE_OK;
    for (size_t i = 0; !code && i < config->dependency_count; i++) {
        if (config->dependencies[i].listen.kind == RSP_ADDRESS_NONE)
            continue;
        addresses[count++] = config->dependencies[i].listen;
        code = check_dependency(config, &config->dependencies[i], error);
    }
    if (count == 0) {
        rsp_fail(error, RESPITE_ERROR_INVALID, "no dependency has a `listen` address to serve");
        code = at_line(config, config->dependencies[0].scope.line, error);
    }
    addresses[count++] = config->admin;
    if (!code)
        code = check_distinct(config, addresses, count, error);
    free(addresses);
    return code;
}
