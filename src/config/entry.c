/* Reading entries as the kinds and types that their keys call for. */
#include "base/units.h"
#include "config/tree.h"
#include "policy/value.h"

static const char *const kind_names[] = {
    [RSP_NODE_EMPTY] = "nothing",
    [RSP_NODE_SCALAR] = "a single value",
    [RSP_NODE_LIST] = "a list",
    [RSP_NODE_MAPPING] = "a mapping of `key: value`",
};

size_t rsp_entry_length(const rsp_entry *list)
{
    return list->value->kind == RSP_NODE_SCALAR ? 1 : list->value->count;
}

rsp_entry rsp_entry_item(const rsp_entry *list, size_t index)
{
    if (list->value->kind != RSP_NODE_LIST)
        return *list;
    rsp_entry item = list->value->entries[index];
    item.key = list->key;
    return item;
}

const rsp_entry *rsp_node_find(const rsp_node *mapping, const char *key)
{
    for (size_t i = 0; mapping->kind == RSP_NODE_MAPPING && i < mapping->count; i++)
        if (strcmp(mapping->entries[i].key, key) == 0)
            return &mapping->entries[i];
    return NULL;
}

respite_code rsp_entry_expect(const rsp_entry *entry, rsp_node_kind kind, respite_error *error)
{
    if (!entry || entry->value->kind == kind ||
        (entry->value->kind == RSP_NODE_EMPTY && kind != RSP_NODE_SCALAR))
        return RESPITE_OK;
    return rsp_entry_fail(entry, error, "expected %s, but found %s", kind_names[kind],
                          kind_names[entry->value->kind]);
}

bool rsp_names_have(const char *const *names, const char *name)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static const char *nearest_of(const char *const *names, const char *typed)
{
    rsp_nearest nearest = {.typed = typed};
    for (; *names; names++)
        rsp_nearest_offer(&nearest, *names);
    return rsp_nearest_if_close(&nearest);
}

respite_code rsp_entry_expect_keys(const rsp_entry *entry, const char *const *keys,
                                   respite_error *error)
{
    respite_code code = rsp_entry_expect(entry, RSP_NODE_MAPPING, error);
    for (size_t i = 0; entry && !code && i < entry->value->count; i++) {
        const rsp_entry *inner = &entry->value->entries[i];
        if (!rsp_names_have(keys, inner->key))
            code = rsp_entry_fail_unknown(inner, nearest_of(keys, inner->key), error);
    }
    return code;
}

respite_code rsp_entry_text(const rsp_entry *entry, const char **value, respite_error *error)
{
    respite_code code = rsp_entry_expect(entry, RSP_NODE_SCALAR, error);
    if (entry && !code)
        *value = entry->value->text;
    return code;
}

respite_code rsp_entry_choice(const rsp_entry *entry, const char *const *choices, int *value,
                              respite_error *error)
{
    respite_code code = rsp_entry_expect(entry, RSP_NODE_SCALAR, error);
    if (!entry || code)
        return code;
    rsp_text typed = rsp_text_trim(rsp_text_of(entry->value->text));
    for (int i = 0; choices[i]; i++) {
        if (rsp_text_is_nocase(typed, choices[i])) {
            *value = i;
            return RESPITE_OK;
        }
    }
    rsp_buffer listed = {0};
    for (size_t i = 0; choices[i]; i++)
        rsp_buffer_printf(&listed, "%s%s", i > 0 ? ", " : "", choices[i]);
    code = listed.failed ? rsp_fail_memory(error)
                         : rsp_entry_fail(entry, error, "\"%.60s\" is not one of %s",
                                          entry->value->written, listed.data);
    rsp_buffer_free(&listed);
    return code;
}

respite_code rsp_entry_bool(const rsp_entry *entry, bool *value, respite_error *error)
{
    static const char *const words[] = {"true", "false", "yes", "no", "on", "off", NULL};
    int index = 0;
    respite_code code = rsp_entry_choice(entry, words, &index, error);
    if (entry && !code)
        *value = index % 2 == 0;
    return code;
}

respite_code rsp_entry_words(const rsp_entry *entry, rsp_setting_type type, const char *what,
                             rsp_list *list, respite_error *error)
{
    const rsp_setting setting = {.name = entry->key, .type = type};
    rsp_setting_value words = {.list = *list};
    respite_code code = RESPITE_OK;
    for (size_t i = 0; !code && i < rsp_entry_length(entry); i++) {
        rsp_text rest = rsp_text_of(rsp_entry_item(entry, i).value->text);
        do
            code = rsp_value_add_item(&setting, rsp_text_split(&rest, ','), &words, NULL);
        while (!code && rest.size > 0);
    }
    *list = words.list;
    if (code == RESPITE_ERROR_MEMORY)
        return rsp_fail_memory(error);
    return code ? rsp_entry_fail(entry, error, "expected a list of %s", what) : RESPITE_OK;
}

/* ---- Numbers ---- */

typedef struct number_type {
    bool (*parse)(rsp_text text, int64_t *value);
    rsp_shown (*show)(int64_t value);
    const char *description;
} number_type;

static respite_code read_number(const rsp_entry *entry, const number_type *type, int64_t min,
                                int64_t max, int64_t *value, respite_error *error)
{
    respite_code code = rsp_entry_expect(entry, RSP_NODE_SCALAR, error);
    if (!entry || code)
        return code;
    int64_t number = 0;
    const char *written = entry->value->written;
    if (!type->parse(rsp_text_trim(rsp_text_of(entry->value->text)), &number))
        return rsp_entry_fail(entry, error, "\"%.60s\" is not %s", written, type->description);
    if (number < min || number > max)
        return rsp_entry_fail(entry, error, "%.60s is out of range: it must be from %s to %s",
                              written, type->show(min).text, type->show(max).text);
    *value = number;
    return RESPITE_OK;
}

static rsp_shown show_count(int64_t count)
{
    return rsp_show_decimal(count, 1);
}

static bool parse_millionths(rsp_text text, int64_t *millionths)
{
    return rsp_parse_decimal(text, RSP_ONE, millionths);
}

static rsp_shown show_millionths(int64_t millionths)
{
    return rsp_show_decimal(millionths, RSP_ONE);
}

respite_code rsp_entry_count(const rsp_entry *entry, int64_t min, int64_t max, int64_t *value,
                             respite_error *error)
{
    static const number_type type = {rsp_parse_count, show_count, "a whole number"};
    return read_number(entry, &type, min, max, value, error);
}

respite_code rsp_entry_duration(const rsp_entry *entry, respite_time min, respite_time max,
                                respite_time *value, respite_error *error)
{
    static const number_type type = {rsp_parse_duration, rsp_show_duration,
                                     "a duration with a unit, such as 300ms, 1.5s or 2m"};
    return read_number(entry, &type, min, max, value, error);
}

respite_code rsp_entry_size(const rsp_entry *entry, int64_t min, int64_t max, int64_t *value,
                            respite_error *error)
{
    static const number_type type = {rsp_parse_size, rsp_show_size, "a size, such as 64KiB or 1MB"};
    return read_number(entry, &type, min, max, value, error);
}

respite_code rsp_entry_decimal(const rsp_entry *entry, int64_t min, int64_t max, int64_t *value,
                               respite_error *error)
{
    static const number_type type = {parse_millionths, show_millionths,
                                     "a number, such as 100 or 2.5"};
    return read_number(entry, &type, min, max, value, error);
}

respite_code rsp_entry_ratio(const rsp_entry *entry, int64_t min, int64_t max, int64_t *value,
                             respite_error *error)
{
    static const number_type type = {rsp_parse_ratio, rsp_show_ratio,
                                     "a ratio, such as 10% or 0.1"};
    return read_number(entry, &type, min, max, value, error);
}
