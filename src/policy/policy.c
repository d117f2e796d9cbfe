/* Making and changing policies, and the defaults that follow from other settings. */
#include "policy/policy.h"

#include "base/libraries.h"
#include "policy/assignment.h"
#include "policy/backoff.h"
#include "policy/value.h"

#include <stdio.h>
#include <stdlib.h>

/* Less than this is not worth a connection, unless timeout.attempt says that it is. */
#define SHORTEST_ATTEMPT (10 * RESPITE_MILLISECOND)

/* A derived total stops here, so that adding it to the time cannot overflow. */
#define LONGEST_TOTAL (100 * RSP_DAY * 365)

static bool is_given(const respite_policy *policy, const rsp_setting *setting)
{
    return policy->given[setting - rsp_settings];
}

bool rsp_policy_is_given(const respite_policy *policy, const char *name)
{
    const rsp_setting *setting = rsp_setting_find(name, NULL);
    return setting && is_given(policy, setting);
}

respite_time rsp_policy_less_margin(const respite_policy *policy, respite_time given)
{
    return given - rsp_min(policy->timeout.margin, given / 10);
}

respite_time rsp_policy_headers_wait(const respite_policy *policy)
{
    return rsp_min(policy->timeout.headers,
                   rsp_min(policy->timeout.attempt, policy->timeout.total));
}

respite_time rsp_policy_plan(const respite_policy *policy)
{
    return rsp_add(rsp_multiply(policy->timeout.attempt, policy->retry.attempts),
                   rsp_backoff_sum(&policy->backoff, policy->retry.attempts - 1));
}

respite_time rsp_policy_time_needed(const respite_policy *policy, bool is_first,
                                    respite_time time_given)
{
    respite_time needed = policy->retry.min_time;
    if (!policy->min_time_given)
        needed = is_first ? 0 : rsp_min(needed, time_given / 4);
    return rsp_max(needed, policy->shortest_attempt);
}

/* Gives a duration that no one set its preset's value, its row's default, or else `derived`. */
static void default_duration(respite_policy *policy, const rsp_setting *setting,
                             respite_time derived)
{
    if (is_given(policy, setting))
        return;
    const char *text = rsp_setting_preset(setting, policy->preset);
    if (!text)
        text = setting->initial;
    rsp_setting_value value = {.number = derived};
    if (text)
        rsp_parse_duration(rsp_text_of(text), &value.number);
    rsp_value_store(policy, setting, &value);
}

static void derive_duration(respite_policy *policy, const char *name, respite_time derived)
{
    default_duration(policy, rsp_setting_find(name, NULL), derived);
}

/* Runs after every change, so the order in which settings are given does not matter. */
static void derive(respite_policy *policy)
{
    for (const rsp_setting *each = rsp_settings; each < rsp_settings + rsp_setting_count; each++) {
        if (each->type == RSP_TYPE_DURATION && each->initial)
            default_duration(policy, each, 0);
    }
    bool attempt_given = rsp_policy_is_given(policy, "timeout.attempt");
    if (!attempt_given && rsp_policy_is_given(policy, "timeout.total"))
        policy->timeout.attempt = rsp_min(policy->timeout.attempt, policy->timeout.total);

    respite_time attempt = policy->timeout.attempt;
    derive_duration(policy, "timeout.headers", attempt * 3 / 4);
    derive_duration(policy, "timeout.stall", policy->timeout.headers);
    derive_duration(policy, "timeout.total", rsp_min(rsp_policy_plan(policy), LONGEST_TOTAL));
    derive_duration(policy, "retry.min_time", attempt / 4);
    policy->min_time_given = rsp_policy_is_given(policy, "retry.min_time");
    policy->shortest_attempt =
        attempt_given && attempt <= SHORTEST_ATTEMPT ? attempt / 4 : SHORTEST_ATTEMPT;
}

static void store_given(respite_policy *policy, const rsp_setting *setting,
                        const rsp_setting_value *value)
{
    rsp_value_store(policy, setting, value);
    policy->given[setting - rsp_settings] = true;
    derive(policy);
}

/* Takes over the value, and sets it in every route too. If memory runs out, nothing changes. */
static respite_code give(respite_policy *policy, const rsp_setting *setting,
                         rsp_setting_value *value, respite_error *error)
{
    size_t count = policy->route_count;
    rsp_setting_value *copies = count > 0 ? calloc(count, sizeof *copies) : NULL;
    size_t made = 0;
    for (; copies && made < count; made++) {
        copies[made] = *value;
        if (!rsp_value_duplicate(setting, &copies[made]))
            break;
    }
    for (size_t i = 0; i < made; i++) {
        if (made == count)
            store_given(policy->routes[i].policy, setting, &copies[i]);
        else
            rsp_value_free(setting, &copies[i]);
    }
    free(copies);
    if (made < count) {
        rsp_value_free(setting, value);
        return rsp_fail_memory(error);
    }
    store_given(policy, setting, value);
    return RESPITE_OK;
}

static respite_code set_text(respite_policy *policy, const char *name, rsp_text text,
                             respite_error *error)
{
    const rsp_setting *setting = rsp_setting_find(name, error);
    if (!setting)
        return RESPITE_ERROR_INVALID;
    rsp_setting_value value;
    respite_code code = rsp_value_parse(setting, text, &value, error);
    return code ? code : give(policy, setting, &value, error);
}

respite_code respite_policy_set(respite_policy *policy, const char *name, const char *value,
                                respite_error *error)
{
    if (!policy || !name || !value)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "a policy, a name and a value are needed");
    return set_text(policy, name, rsp_text_of(value), error);
}

respite_code rsp_policy_set_items(respite_policy *policy, const rsp_setting *setting,
                                  const char *const *items, size_t count, respite_error *error)
{
    if (!rsp_setting_is_list(setting))
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: takes one value, not a list",
                        setting->name);
    rsp_setting_value value = {0};
    for (size_t i = 0; i < count; i++) {
        respite_code code = rsp_value_add_item(setting, rsp_text_of(items[i]), &value, error);
        if (code != RESPITE_OK) {
            rsp_value_free(setting, &value);
            return code;
        }
    }
    return give(policy, setting, &value, error);
}

static respite_code copy_values(respite_policy *policy, const respite_policy *from, bool only_given,
                                respite_error *error)
{
    for (size_t row = 0; row < rsp_setting_count; row++) {
        if (only_given && !from->given[row])
            continue;
        rsp_setting_value value = rsp_value_in(from, &rsp_settings[row]);
        if (!rsp_value_duplicate(&rsp_settings[row], &value))
            return rsp_fail_memory(error);
        rsp_value_store(policy, &rsp_settings[row], &value);
        policy->given[row] |= from->given[row];
    }
    derive(policy);
    return RESPITE_OK;
}

respite_code rsp_policy_overlay(respite_policy *policy, const respite_policy *overrides,
                                respite_error *error)
{
    respite_code code = copy_values(policy, overrides, true, error);
    for (size_t i = 0; !code && i < policy->route_count; i++)
        code = copy_values(policy->routes[i].policy, overrides, true, error);
    return code;
}

void rsp_policy_merge(respite_policy *merged, const respite_policy *usual,
                      const respite_policy *per_call, rsp_text method)
{
    *merged = *per_call;
    merged->route = usual->route;
    for (size_t row = 0; row < rsp_setting_count; row++) {
        if (!rsp_settings[row].kept || per_call->given[row])
            continue;
        rsp_setting_value value = rsp_value_in(usual, &rsp_settings[row]);
        rsp_value_lend(merged, &rsp_settings[row], &value);
        merged->given[row] = usual->given[row];
    }
    if (!rsp_list_has(&usual->retry.methods, method) &&
        rsp_list_has(&per_call->retry.methods, method) &&
        !rsp_policy_is_given(per_call, "retry.methods"))
        merged->retry.methods = usual->retry.methods;
}

static respite_code fill_defaults(respite_policy *policy, respite_error *error)
{
    for (const rsp_setting *each = rsp_settings; each < rsp_settings + rsp_setting_count; each++) {
        if (!each->initial)
            continue;
        rsp_setting_value value;
        respite_code code = rsp_value_parse(each, rsp_text_of(each->initial), &value, error);
        if (code != RESPITE_OK)
            return code;
        rsp_value_store(policy, each, &value);
    }
    derive(policy);
    return RESPITE_OK;
}

static respite_code set_all(respite_policy *policy, const char *settings, respite_error *error)
{
    rsp_text rest = rsp_text_trim(rsp_text_of(settings));
    respite_code code = RESPITE_OK;
    while (code == RESPITE_OK && rest.size > 0) {
        rsp_assignment assignment;
        code = rsp_assignment_take(&rest, &assignment, error);
        if (code == RESPITE_OK && rsp_policy_is_given(policy, assignment.name))
            code = rsp_fail(error, RESPITE_ERROR_INVALID, "%s: given twice", assignment.name);
        if (code == RESPITE_OK)
            code = set_text(policy, assignment.name, assignment.value, error);
    }
    return code;
}

static respite_policy *allocate(respite_error *error)
{
    if (rsp_libraries_check(error) != RESPITE_OK)
        return NULL;
    respite_policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        rsp_fail_memory(error);
    return policy;
}

respite_policy *respite_policy_new(const char *settings, respite_error *error)
{
    respite_policy *policy = allocate(error);
    if (policy && fill_defaults(policy, error) == RESPITE_OK &&
        set_all(policy, settings ? settings : "", error) == RESPITE_OK)
        return policy;
    respite_policy_free(policy);
    return NULL;
}

/* Frees all but its routes. */
static void free_values(respite_policy *policy)
{
    const rsp_setting_value nothing = {0};
    for (size_t i = 0; policy && i < rsp_setting_count; i++)
        rsp_value_store(policy, &rsp_settings[i], &nothing);
    free(policy);
}

respite_policy *rsp_policy_copy_values(const respite_policy *policy, respite_error *error)
{
    respite_policy *copy = allocate(error);
    if (copy && copy_values(copy, policy, false, error) == RESPITE_OK) {
        copy->route = policy->route;
        return copy;
    }
    free_values(copy);
    return NULL;
}

static bool copy_route(rsp_route_rule *copy, const rsp_route_rule *route)
{
    *copy = *route;
    copy->prefix = calloc(route->prefix_size + 1, 1);
    if (copy->prefix)
        memcpy(copy->prefix, route->prefix, route->prefix_size);
    copy->name = strdup(route->name);
    copy->policy = rsp_policy_copy_values(route->policy, NULL);
    return rsp_list_duplicate(&copy->methods) && copy->prefix && copy->name && copy->policy;
}

static bool copy_routes(respite_policy *copy, const respite_policy *policy)
{
    copy->routes = calloc(policy->route_count, sizeof *copy->routes);
    bool whole = copy->routes != NULL;
    for (; whole && copy->route_count < policy->route_count; copy->route_count++)
        whole = copy_route(&copy->routes[copy->route_count], &policy->routes[copy->route_count]);
    return whole;
}

respite_policy *respite_policy_copy(const respite_policy *policy, respite_error *error)
{
    respite_policy *copy = rsp_policy_copy_values(policy, error);
    if (!copy || policy->route_count == 0 || copy_routes(copy, policy))
        return copy;
    respite_policy_free(copy);
    rsp_fail_memory(error);
    return NULL;
}

static bool values_are_equal(const respite_policy *a, const respite_policy *b)
{
    bool equal =
        a->route.own_breaker == b->route.own_breaker && a->route.own_limits == b->route.own_limits;
    for (size_t row = 0; equal && row < rsp_setting_count; row++) {
        rsp_setting_value in_a = rsp_value_in(a, &rsp_settings[row]);
        rsp_setting_value in_b = rsp_value_in(b, &rsp_settings[row]);
        equal = a->given[row] == b->given[row] && rsp_value_equal(&rsp_settings[row], &in_a, &in_b);
    }
    return equal;
}

/* A name shows ${VARIABLE} as it was written, so it does not tell what the route takes. */
static bool routes_are_equal(const rsp_route_rule *a, const rsp_route_rule *b)
{
    return strcmp(a->name, b->name) == 0 && a->prefix_size == b->prefix_size &&
           memcmp(a->prefix, b->prefix, a->prefix_size) == 0 &&
           rsp_list_equal(&a->methods, &b->methods) && values_are_equal(a->policy, b->policy);
}

bool rsp_policy_equal(const respite_policy *a, const respite_policy *b)
{
    bool equal = a->route_count == b->route_count && values_are_equal(a, b);
    for (size_t i = 0; equal && i < a->route_count; i++)
        equal = routes_are_equal(&a->routes[i], &b->routes[i]);
    return equal;
}

void respite_policy_free(respite_policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->route_count; i++) {
        free(policy->routes[i].prefix);
        free(policy->routes[i].name);
        rsp_list_free(&policy->routes[i].methods);
        free_values(policy->routes[i].policy);
    }
    free(policy->routes);
    free_values(policy);
}

int respite_policy_get(const respite_policy *policy, const char *name, char *value, size_t size)
{
    const rsp_setting *setting = rsp_setting_find(name, NULL);
    if (!setting)
        return -1;
    rsp_buffer shown = {0};
    rsp_policy_show(policy, setting, &shown);
    int length = shown.failed ? -1 : snprintf(value, size, "%s", rsp_buffer_text(&shown).data);
    rsp_buffer_free(&shown);
    return length;
}
