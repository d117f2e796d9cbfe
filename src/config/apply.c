/* A mapping of settings, applied to a policy. The settings table says what each may be. */
#include "config/tree.h"
#include "policy/url.h"
#include "policy/value.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME_SIZE 128

typedef struct application {
    rsp_apply_options options;
    respite_policy *policy;
    respite_error *error;
    unsigned lines[RSP_MAX_SETTINGS]; /* of what this mapping has set so far */
} application;

/* ---- Values ---- */

static respite_code set_items(respite_policy *policy, const rsp_setting *setting,
                              const rsp_node *list, respite_error *error)
{
    const char **items = calloc(list->count + 1, sizeof *items);
    if (!items)
        return rsp_fail_memory(error);
    size_t count = 0;
    for (; count < list->count && list->entries[count].value->kind == RSP_NODE_SCALAR; count++)
        items[count] = list->entries[count].value->text;
    respite_code code =
        count == list->count
            ? rsp_policy_set_items(policy, setting, items, count, error)
            : rsp_fail(error, RESPITE_ERROR_INVALID,
                       "%s: item %zu is not a single value; put quotes around one that holds a "
                       "colon and a space",
                       setting->name, count + 1);
    free(items);
    return code;
}

static respite_code set_value(respite_policy *policy, const rsp_setting *setting,
                              const rsp_node *value, respite_error *error)
{
    if (value->kind == RSP_NODE_SCALAR)
        return respite_policy_set(policy, setting->name, value->text, error);
    if (value->kind == RSP_NODE_LIST)
        return set_items(policy, setting, value, error);
    if (value->kind == RSP_NODE_EMPTY)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: needs a value%s", setting->name,
                        rsp_setting_is_list(setting) ? "; [] is the empty list" : "");
    return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: expected %s, but found a mapping",
                    setting->name, rsp_setting_is_list(setting) ? "a list" : "a single value");
}

/* A setting's error reads `name: "value" cause` when it shows the value at all. */
static void hide_value(const rsp_setting *setting, const rsp_node *value, respite_error *error)
{
    if (!error || strncmp(error->message + strlen(setting->name), ": \"", 3) != 0)
        return;
    respite_error shown = *error;
    rsp_fail(error, shown.code, "%s: the value of %.60s%s", setting->name,
             value->kind == RSP_NODE_SCALAR ? value->written : "an item",
             strrchr(shown.message, '"') + 1);
}

/* ---- Relative paths ---- */

/* Starts the path that follows the first `skip` bytes of `*text` at the document's folder. */
static respite_code rebase(const rsp_document *document, char **text, size_t skip,
                           respite_error *error)
{
    char *path = rsp_document_path(document, *text + skip);
    char *rebased = NULL;
    int size = path ? asprintf(&rebased, "%.*s%s", (int)skip, *text, path) : -1;
    free(path);
    if (size < 0)
        return rsp_fail_memory(error);
    free(*text);
    *text = rebased;
    return RESPITE_OK;
}

static respite_code rebase_paths(respite_policy *policy, const rsp_setting *setting,
                                 const rsp_document *document, respite_error *error)
{
    if (setting->type != RSP_TYPE_PATH && setting->type != RSP_TYPE_URLS)
        return RESPITE_OK;
    rsp_setting_value value = rsp_value_in(policy, setting);
    if (!rsp_value_duplicate(setting, &value))
        return rsp_fail_memory(error);
    respite_code code = RESPITE_OK;
    if (setting->type == RSP_TYPE_PATH && value.string)
        code = rebase(document, &value.string, 0, error);
    for (size_t i = 0; setting->type == RSP_TYPE_URLS && !code && i < value.list.count; i++) {
        char **url = &value.list.items[i];
        const char *socket = rsp_endpoint_socket(*url);
        if (socket)
            code = rebase(document, url, (size_t)(socket - *url), error);
    }
    rsp_value_store(policy, setting, &value);
    return code;
}

/* ---- Settings ---- */

static void note_origin(rsp_origins *origins, size_t row, const rsp_entry *entry)
{
    origins->lines[row] = entry->line;
    origins->from_environment[row] = entry->value->from_environment;
}

static respite_code apply_setting(application *a, const rsp_setting *setting,
                                  const rsp_entry *entry)
{
    size_t row = (size_t)(setting - rsp_settings);
    const rsp_entry named = {setting->name, entry->line, entry->value};
    if (a->lines[row] != 0)
        return rsp_entry_fail(&named, a->error, "this setting is repeated; it is also on line %u",
                              a->lines[row]);
    if (setting->sharing == RSP_SHARED && a->options.in_route)
        return rsp_entry_fail(&named, a->error,
                              "all of a dependency's routes share this, so set it on the "
                              "dependency");
    a->lines[row] = entry->line;
    a->policy->route.own_breaker |= a->options.in_route && setting->sharing == RSP_OWN_BREAKER;
    a->policy->route.own_limits |= a->options.in_route && setting->sharing == RSP_OWN_LIMITS;
    if (a->options.origins)
        note_origin(a->options.origins, row, entry);

    respite_code code = set_value(a->policy, setting, entry->value, a->error);
    if (code == RESPITE_ERROR_INVALID && a->error) {
        if (entry->value->from_environment)
            hide_value(setting, entry->value, a->error);
        rsp_document_fail(entry->value->document, entry->line, a->error, "%s", a->error->message);
    }
    return code ? code : rebase_paths(a->policy, setting, entry->value->document, a->error);
}

/* ---- Names ---- */

/* The first setting whose name starts with `group` and a dot, or NULL. */
static const rsp_setting *first_of_group(const char *group)
{
    size_t size = strlen(group);
    for (size_t i = 0; i < rsp_setting_count; i++)
        if (strncmp(rsp_settings[i].name, group, size) == 0 && rsp_settings[i].name[size] == '.')
            return &rsp_settings[i];
    return NULL;
}

/* Outside a group, a key may be meant as a group, a setting or one of the caller's. */
static respite_code fail_unknown(const application *a, const rsp_entry *entry, bool in_group)
{
    char groups[RSP_MAX_SETTINGS][NAME_SIZE / 4];
    rsp_nearest nearest = {.typed = entry->key};
    for (size_t i = 0; i < rsp_setting_count; i++) {
        const char *name = rsp_settings[i].name;
        snprintf(groups[i], sizeof groups[i], "%.*s", (int)strcspn(name, "."), name);
        if (!in_group)
            rsp_nearest_offer(&nearest, groups[i]);
        rsp_nearest_offer(&nearest, name);
    }
    for (const char *const *key = a->options.other_keys; !in_group && key && *key; key++)
        rsp_nearest_offer(&nearest, *key);
    return rsp_entry_fail_unknown(entry, rsp_nearest_if_close(&nearest), a->error);
}

static respite_code apply_group(application *a, const rsp_entry *group)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; !code && i < group->value->count; i++) {
        char name[NAME_SIZE];
        rsp_entry entry = group->value->entries[i];
        snprintf(name, sizeof name, "%s.%s", group->key, entry.key);
        entry.key = name;
        const rsp_setting *setting = rsp_setting_find(name, NULL);
        code = setting ? apply_setting(a, setting, &entry) : fail_unknown(a, &entry, true);
    }
    return code;
}

static respite_code apply_entry(application *a, const rsp_entry *entry)
{
    if (a->options.other_keys && rsp_names_have(a->options.other_keys, entry->key))
        return RESPITE_OK;
    const rsp_setting *setting = rsp_setting_find(entry->key, NULL);
    if (setting)
        return apply_setting(a, setting, entry);
    const rsp_setting *member = first_of_group(entry->key);
    if (!member)
        return fail_unknown(a, entry, false);
    if (entry->value->kind == RSP_NODE_SCALAR || entry->value->kind == RSP_NODE_LIST)
        return rsp_entry_fail(entry, a->error,
                              "this is a group of settings, so say which, as in %s: {%s: ...}; "
                              "`respite help settings` lists them",
                              entry->key, strchr(member->name, '.') + 1);
    return apply_group(a, entry);
}

respite_code rsp_entry_apply(const rsp_entry *entry, const rsp_apply_options *options,
                             respite_policy *policy, respite_error *error)
{
    application a = {.policy = policy, .error = error};
    if (options)
        a.options = *options;
    respite_code code = rsp_entry_expect(entry, RSP_NODE_MAPPING, error);
    for (size_t i = 0; entry && !code && i < entry->value->count; i++)
        code = apply_entry(&a, &entry->value->entries[i]);
    return code;
}
