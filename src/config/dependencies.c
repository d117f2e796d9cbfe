/* Reading `defaults` and `dependencies`: names, routes and the call graph. */
#include "config/dependencies.h"

#include "config/route.h"
#include "config/scope.h"
#include "config/tree.h"

#include <stdlib.h>

static const char *const default_keys[] = {RSP_FACT_KEYS, NULL};
static const char *const dependency_keys[] = {"listen", "routes", "calls", RSP_FACT_KEYS, NULL};
static const char *const route_keys[] = {"prefix", "methods", RSP_FACT_KEYS, NULL};

/* ---- Routes ---- */

static respite_code read_prefix(const rsp_entry *entry, rsp_route_rule *route, respite_error *error)
{
    const char *prefix = "/";
    respite_code code = rsp_entry_text(entry, &prefix, error);
    if (code)
        return code;
    if (prefix[0] != '/' || strpbrk(prefix, "?#") || rsp_has_control(prefix))
        return rsp_entry_fail(entry, error, "expected the start of a path, such as /v1/charges");
    /* As a literal, a pattern would match nothing, and leave its requests unguarded. */
    if (strpbrk(prefix, "*{"))
        return rsp_entry_fail(entry, error,
                              "a prefix has no patterns: end it before the * or {, or write "
                              "%%2A or %%7B for the character itself");
    char normal[RSP_MAX_PREFIX];
    route->prefix_size = rsp_path_normalise(rsp_text_of(prefix), normal);
    if (route->prefix_size == RSP_MAX_PREFIX)
        return rsp_entry_fail(entry, error, "a prefix must be under %d bytes", RSP_MAX_PREFIX);
    route->prefix = calloc(route->prefix_size + 1, 1);
    if (!route->prefix)
        return rsp_fail_memory(error);
    memcpy(route->prefix, normal, route->prefix_size);
    return RESPITE_OK;
}

static respite_code read_methods(const rsp_entry *entry, rsp_route_rule *route,
                                 respite_error *error)
{
    const char *what = "methods, such as [GET, HEAD]";
    respite_code code = rsp_entry_words(entry, RSP_TYPE_METHODS, what, &route->methods, error);
    if (!code && route->methods.count == 0)
        return rsp_entry_fail(entry, error, "expected a list of %s", what);
    return code;
}

static respite_code name_route(const rsp_entry *prefix, const rsp_entry *methods,
                               rsp_route_rule *route, respite_error *error)
{
    rsp_buffer shown = {0};
    size_t count = methods && !methods->value->from_environment ? route->methods.count : 0;
    for (size_t i = 0; i < count; i++)
        rsp_buffer_printf(&shown, "%s%c", route->methods.items[i], i + 1 < count ? ',' : ' ');
    rsp_buffer_puts(&shown, prefix ? prefix->value->written : "/");
    route->name = rsp_buffer_take(&shown);
    return route->name ? RESPITE_OK : rsp_fail_memory(error);
}

static respite_code read_rule(const rsp_entry *entry, rsp_route_rule *rule, respite_error *error)
{
    const rsp_entry *prefix = rsp_node_find(entry->value, "prefix");
    const rsp_entry *methods = rsp_node_find(entry->value, "methods");
    if (!prefix && !methods)
        return rsp_entry_fail(entry, error, "a route needs a prefix, methods, or both");
    respite_code code = read_prefix(prefix, rule, error);
    if (!code && methods)
        code = read_methods(methods, rule, error);
    return code ? code : name_route(prefix, methods, rule, error);
}

static respite_code add_route(rsp_layering *layering, const rsp_entry *entry,
                              rsp_config_dependency *dependency)
{
    respite_policy *policy = dependency->scope.policy;
    rsp_route *route = &dependency->routes[dependency->route_count++];
    rsp_route_rule *rule = &policy->routes[policy->route_count++];
    rsp_apply_options options = {.other_keys = route_keys, .in_route = true};
    respite_code code = rsp_scope_read(layering, &dependency->scope, entry, options, &route->scope);
    rule->policy = route->scope.policy;
    if (!code)
        code = read_rule(entry, rule, layering->error);
    if (code)
        return code;
    rule->policy->route.number = policy->route_count;
    route->rule = rule;
    route->prefix = rule->prefix;
    route->shown = rule->name;
    dependency->enforces |= rule->policy->idempotency.keys == RSP_KEYS_ENFORCE;
    return RESPITE_OK;
}

static respite_code read_routes(rsp_layering *layering, const rsp_entry *entry,
                                rsp_config_dependency *dependency)
{
    respite_code code = rsp_entry_expect(entry, RSP_NODE_LIST, layering->error);
    if (code || !entry || entry->value->count == 0)
        return code;
    if (entry->value->count > RSP_MAX_ROUTES)
        return rsp_entry_fail(entry, layering->error, "a dependency has a limit of %d routes",
                              RSP_MAX_ROUTES);
    dependency->routes = calloc(entry->value->count, sizeof *dependency->routes);
    dependency->scope.policy->routes = calloc(entry->value->count, sizeof(rsp_route_rule));
    if (!dependency->routes || !dependency->scope.policy->routes)
        return rsp_fail_memory(layering->error);
    for (size_t i = 0; !code && i < entry->value->count; i++) {
        rsp_entry item = rsp_entry_item(entry, i);
        code = add_route(layering, &item, dependency);
    }
    return code;
}

/* ---- Dependencies ---- */

static respite_code read_dependency(rsp_layering *layering, const rsp_scope *defaults,
                                    const rsp_entry *entry, rsp_config_dependency *dependency)
{
    respite_error *error = layering->error;
    if (strlen(entry->key) > RSP_MAX_NAME || rsp_has_control(entry->key))
        return rsp_entry_fail(entry, error, "a name has at most %d bytes, and no control character",
                              RSP_MAX_NAME);
    dependency->name = strdup(entry->key);
    if (!dependency->name)
        return rsp_fail_memory(error);
    rsp_apply_options options = {.other_keys = dependency_keys};
    respite_code code = rsp_scope_read(layering, defaults, entry, options, &dependency->scope);
    if (code)
        return code;
    dependency->enforces = dependency->scope.policy->idempotency.keys == RSP_KEYS_ENFORCE;
    code = rsp_entry_address(rsp_node_find(entry->value, "listen"), &dependency->listen, error);
    return code ? code : read_routes(layering, rsp_node_find(entry->value, "routes"), dependency);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(rsp_config_dependency *const *)a)->name,
                  (*(rsp_config_dependency *const *)b)->name);
}

static respite_code read_each(rsp_layering *layering, const rsp_scope *defaults,
                              const rsp_node *mapping, respite_config *config)
{
    config->dependencies = calloc(mapping->count, sizeof *config->dependencies);
    config->by_name = calloc(mapping->count, sizeof(rsp_config_dependency *));
    if (!config->dependencies || !config->by_name)
        return rsp_fail_memory(layering->error);
    for (size_t i = 0; i < mapping->count; i++) {
        config->by_name[config->dependency_count++] = &config->dependencies[i];
        respite_code code =
            read_dependency(layering, defaults, &mapping->entries[i], &config->dependencies[i]);
        if (code)
            return code;
    }
    qsort(config->by_name, mapping->count, sizeof(rsp_config_dependency *), compare_names);
    return RESPITE_OK;
}

/* ---- The call graph ---- */

static respite_code read_callee(const respite_config *config, const rsp_entry *item,
                                rsp_callee *callee, respite_error *error)
{
    const char *name = "";
    respite_code code = rsp_entry_text(item, &name, error);
    if (code)
        return code;
    const rsp_config_dependency *found = rsp_config_find(config, name, NULL);
    if (!found)
        return rsp_entry_fail(item, error, "this file has no dependency %s%s",
                              rsp_quote(rsp_text_of(item->value->written)).text,
                              rsp_config_suggest(config, item->value->written).text);
    *callee = (rsp_callee){(size_t)(found - config->dependencies), item->line};
    return RESPITE_OK;
}

static respite_code read_calls(const respite_config *config, const rsp_entry *entry,
                               rsp_config_dependency *dependency, respite_error *error)
{
    if (entry && entry->value->kind == RSP_NODE_MAPPING)
        return rsp_entry_expect(entry, RSP_NODE_LIST, error);
    if (!entry || rsp_entry_length(entry) == 0)
        return RESPITE_OK;
    dependency->calls = calloc(rsp_entry_length(entry), sizeof *dependency->calls);
    if (!dependency->calls)
        return rsp_fail_memory(error);
    respite_code code = RESPITE_OK;
    while (!code && dependency->call_count < rsp_entry_length(entry)) {
        rsp_entry item = rsp_entry_item(entry, dependency->call_count);
        code = read_callee(config, &item, &dependency->calls[dependency->call_count++], error);
    }
    return code;
}

respite_code rsp_dependencies_read(respite_config *config, const rsp_entry *root,
                                   const respite_policy *flags, respite_error *error)
{
    const rsp_entry *listed = rsp_node_find(root->value, "dependencies");
    respite_code code = rsp_entry_expect(listed, RSP_NODE_MAPPING, error);
    if (code)
        return code;

    const rsp_node nothing = {.kind = RSP_NODE_EMPTY};
    const rsp_entry *given = rsp_node_find(root->value, "defaults");
    rsp_layering layering = {flags, error};
    rsp_scope defaults;
    code = rsp_scope_read(&layering, NULL, given ? given : &(rsp_entry){"", 0, &nothing},
                          (rsp_apply_options){.other_keys = default_keys}, &defaults);
    if (!code && listed && listed->value->count > 0)
        code = read_each(&layering, &defaults, listed->value, config);
    else if (!code)
        code = rsp_document_fail(root->value->document, (listed ? listed : root)->line, error,
                                 "there are no dependencies; name each under `dependencies:`");
    respite_policy_free(defaults.policy);
    rsp_list_free(&defaults.accept);

    for (size_t i = 0; !code && listed && i < config->dependency_count; i++)
        code = read_calls(config, rsp_node_find(listed->value->entries[i].value, "calls"),
                          &config->dependencies[i], error);
    return code;
}

void rsp_dependency_free(rsp_config_dependency *dependency)
{
    for (size_t i = 0; i < dependency->route_count; i++)
        rsp_list_free(&dependency->routes[i].scope.accept);
    rsp_list_free(&dependency->scope.accept);
    free(dependency->routes);
    free(dependency->calls);
    free(dependency->name);
    rsp_address_free(&dependency->listen);
    respite_policy_free(dependency->scope.policy);
}
