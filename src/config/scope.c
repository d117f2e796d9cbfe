/* Scopes in layers: defaults, then a dependency, then a route, with flags over each. */
#include "config/scope.h"

#include "base/units.h"

#include <stdio.h>

#define LONGEST_FACT (3650 * RSP_DAY)
#define LARGEST_FACT 1000000000
#define MAX_COPIED (256 << 20)
#define VALUE_OVERHEAD 16

unsigned rsp_scope_line(const rsp_scope *scope, const char *setting)
{
    const rsp_setting *row = rsp_setting_find(setting, NULL);
    return row ? scope->origins.lines[row - rsp_settings] : 0;
}

static respite_code read_facts(const rsp_node *mapping, rsp_facts *facts, respite_error *error)
{
    const struct {
        const char *key;
        rsp_fact *fact;
        respite_code (*read)(const rsp_entry *, int64_t, int64_t, int64_t *, respite_error *);
        int64_t min, max;
    } rows[] = {
        {"caller_deadline", &facts->caller_deadline, rsp_entry_duration, RESPITE_MILLISECOND,
         LONGEST_FACT},
        {"server_timeout", &facts->server_timeout, rsp_entry_duration, RESPITE_MILLISECOND,
         LONGEST_FACT},
        {"server_idle", &facts->server_idle, rsp_entry_duration, RESPITE_MILLISECOND, LONGEST_FACT},
        {"rate", &facts->rate, rsp_entry_decimal, 0, LARGEST_FACT * RSP_ONE},
        {"capacity", &facts->capacity, rsp_entry_decimal, 1, LARGEST_FACT * RSP_ONE},
        {"workers", &facts->workers, rsp_entry_count, 1, LARGEST_FACT},
    };
    respite_code code = RESPITE_OK;
    for (size_t i = 0; !code && i < RSP_COUNT(rows); i++) {
        const rsp_entry *entry = rsp_node_find(mapping, rows[i].key);
        code = rows[i].read(entry, rows[i].min, rows[i].max, &rows[i].fact->value, error);
        if (entry)
            rows[i].fact->line = entry->line;
    }
    const rsp_entry *latency = rsp_node_find(mapping, "latency");
    if (latency)
        facts->latency_line = latency->line;
    return code ? code : rsp_entry_delay(latency, &facts->latency, error);
}

/* Unlike other lists it adds to what is inherited, since each waiver was given for a reason. */
static respite_code read_accept(const rsp_entry *entry, rsp_scope *scope, respite_error *error)
{
    if (!rsp_list_duplicate(&scope->accept))
        return rsp_fail_memory(error);
    if (!entry)
        return RESPITE_OK;
    scope->accept_line = entry->line;
    return rsp_entry_words(entry, RSP_TYPE_HEADER_NAMES, "rules, such as [amplification]",
                           &scope->accept, error);
}

/* Each scope has a copy of what it inherits, which multiplies a file's size as aliases do. */
static respite_code charge(rsp_layering *layering, const rsp_entry *entry, rsp_scope *scope)
{
    for (size_t i = 0; i < entry->value->count; i++) {
        const rsp_entry *each = &entry->value->entries[i];
        if (strcmp(each->key, "routes") != 0 && strcmp(each->key, "calls") != 0)
            scope->weight += each->value->bytes + each->value->values * VALUE_OVERHEAD;
    }
    layering->copied += scope->weight;
    if (layering->count++ > RSP_MAX_POLICIES)
        return rsp_entry_fail(entry, layering->error,
                              "the file is past the limit of %d dependencies and routes",
                              RSP_MAX_POLICIES);
    if (layering->copied > MAX_COPIED)
        return rsp_entry_fail(
            entry, layering->error,
            "with all that they inherit, the policies are past the limit of %dMiB",
            MAX_COPIED >> 20);
    return RESPITE_OK;
}

static respite_code lay_flags(const rsp_layering *layering, rsp_scope *scope)
{
    if (!layering->flags)
        return RESPITE_OK;
    for (size_t i = 0; i < rsp_setting_count; i++) {
        if (layering->flags->given[i]) {
            scope->origins.lines[i] = 0;
            scope->origins.from_environment[i] = false;
        }
    }
    return rsp_policy_overlay(scope->policy, layering->flags, layering->error);
}

/* The policy's error starts with the setting at fault, which gives the line. */
static respite_code check_whole(const rsp_scope *scope, const rsp_entry *entry,
                                respite_error *error)
{
    respite_error fault;
    if (rsp_policy_check(scope->policy, &fault) == RESPITE_OK)
        return RESPITE_OK;
    char setting[64];
    snprintf(setting, sizeof setting, "%.*s", (int)strcspn(fault.message, ":"), fault.message);
    unsigned line = rsp_scope_line(scope, setting);
    return rsp_document_fail(entry->value->document, line ? line : scope->line, error, "%s",
                             fault.message);
}

respite_code rsp_scope_read(rsp_layering *layering, const rsp_scope *parent, const rsp_entry *entry,
                            rsp_apply_options options, rsp_scope *scope)
{
    respite_error *error = layering->error;
    *scope = parent ? *parent : (rsp_scope){0};
    scope->line = entry->line;
    scope->policy =
        parent ? rsp_policy_copy_values(parent->policy, error) : respite_policy_new(NULL, error);
    respite_code code = read_accept(rsp_node_find(entry->value, "accept"), scope, error);
    if (!scope->policy) /* The error says why, which may be an outdated library. */
        return error ? error->code : RESPITE_ERROR_MEMORY;

    options.origins = &scope->origins;
    if (!code)
        code = rsp_entry_apply(entry, &options, scope->policy, error);
    if (!code)
        code = read_facts(entry->value, &scope->facts, error);
    if (!code)
        code = charge(layering, entry, scope);
    if (!code)
        code = lay_flags(layering, scope);
    /* The defaults need not be whole. */
    return code || !parent ? code : check_whole(scope, entry, error);
}
