/* How values are stored, copied, freed and shown. */
#include "policy/value.h"

#include "base/units.h"

#include <stdlib.h>

/* Fewer statuses in a row than this are shown one by one. */
#define SHORTEST_RANGE 16

static bool holds_string(const rsp_setting *setting)
{
    return setting->type >= RSP_TYPE_PATH && !rsp_setting_is_list(setting);
}

static bool holds_strings(const rsp_setting *setting)
{
    return rsp_setting_is_list(setting) && setting->type != RSP_TYPE_STATUSES;
}

static size_t member_size(const rsp_setting *setting)
{
    switch (setting->type) {
    case RSP_TYPE_BOOL:
        return sizeof(bool);
    case RSP_TYPE_CHOICE:
        return sizeof(int);
    case RSP_TYPE_HEDGE:
        return sizeof(rsp_hedge);
    case RSP_TYPE_RATE:
        return sizeof(rsp_rate);
    case RSP_TYPE_STATUSES:
        return sizeof(rsp_statuses);
    default:
        if (holds_strings(setting))
            return sizeof(rsp_list);
        return holds_string(setting) ? sizeof(char *) : sizeof(int64_t);
    }
}

_Static_assert(sizeof(rsp_preset) == sizeof(int), "choices are stored as ints");

rsp_setting_value rsp_value_in(const respite_policy *policy, const rsp_setting *setting)
{
    rsp_setting_value value = {0};
    memcpy(&value, (const char *)policy + setting->offset, member_size(setting));
    return value;
}

void rsp_value_lend(respite_policy *policy, const rsp_setting *setting,
                    const rsp_setting_value *value)
{
    memcpy((char *)policy + setting->offset, value, member_size(setting));
}

void rsp_value_store(respite_policy *policy, const rsp_setting *setting,
                     const rsp_setting_value *value)
{
    rsp_setting_value old = rsp_value_in(policy, setting);
    rsp_value_free(setting, &old);
    rsp_value_lend(policy, setting, value);
}

void rsp_value_free(const rsp_setting *setting, rsp_setting_value *value)
{
    if (holds_string(setting))
        free(value->string);
    else if (holds_strings(setting))
        rsp_list_free(&value->list);
    *value = (rsp_setting_value){0};
}

bool rsp_value_duplicate(const rsp_setting *setting, rsp_setting_value *value)
{
    if (holds_string(setting) && value->string) {
        value->string = strdup(value->string);
        return value->string != NULL;
    }
    return !holds_strings(setting) || rsp_list_duplicate(&value->list);
}

bool rsp_value_equal(const rsp_setting *setting, const rsp_setting_value *a,
                     const rsp_setting_value *b)
{
    if (holds_string(setting))
        return a->string && b->string ? strcmp(a->string, b->string) == 0 : a->string == b->string;
    if (setting->type == RSP_TYPE_RATE)
        return a->rate.count == b->rate.count && a->rate.period == b->rate.period &&
               a->rate.is_auto == b->rate.is_auto;
    return holds_strings(setting) ? rsp_list_equal(&a->list, &b->list)
                                  : memcmp(a, b, member_size(setting)) == 0;
}

rsp_shown rsp_setting_show_number(const rsp_setting *setting, int64_t number)
{
    switch (setting->type) {
    case RSP_TYPE_DURATION:
    case RSP_TYPE_HEDGE:
        return rsp_show_duration(number);
    case RSP_TYPE_RATIO:
        return rsp_show_ratio(number);
    case RSP_TYPE_SIZE:
        return rsp_show_size(number);
    default:
        return rsp_show_decimal(number, setting->type == RSP_TYPE_FACTOR ? RSP_ONE : 1);
    }
}

static void show_hedge(rsp_hedge hedge, rsp_buffer *out)
{
    if (hedge.percentile > 0)
        rsp_buffer_printf(out, "p%s", rsp_show_decimal(hedge.percentile, RSP_ONE / 100).text);
    else
        rsp_buffer_puts(out, hedge.delay > 0 ? rsp_show_duration(hedge.delay).text : "off");
}

static void show_rate(rsp_rate rate, rsp_buffer *out)
{
    if (rate.count > 0) /* the period shows as 1s, 1m or 1h */
        rsp_buffer_printf(out, "%s/%s", rsp_show_decimal(rate.count, 1).text,
                          rsp_show_duration(rate.period).text + 1);
    else
        rsp_buffer_puts(out, rate.is_auto ? "auto" : "off");
}

static void show_statuses(const rsp_setting *setting, const rsp_statuses *statuses, rsp_buffer *out)
{
    const char *separator = "";
    for (int status = 0; status < RSP_STATUS_LIMIT; status++) {
        int end = status;
        while (rsp_statuses_have(statuses, end))
            end++;
        if (end == status)
            continue;
        rsp_buffer_puts(out, separator);
        separator = ",";
        if (setting->choices) {
            rsp_buffer_puts(out, setting->choices[status]);
        } else if (end - status >= SHORTEST_RANGE) {
            rsp_buffer_printf(out, "%d-%d", status, end - 1);
            status = end;
        } else {
            rsp_buffer_printf(out, "%d", status);
        }
    }
}

/* A header's value and a URL's query are where tokens go. */
static void show_string(const rsp_setting *setting, const char *string, rsp_buffer *out)
{
    const char *secret_after = "";
    if (setting->type == RSP_TYPE_HEADERS)
        secret_after = ":";
    else if (setting->type == RSP_TYPE_URL_TEMPLATE || setting->type == RSP_TYPE_TARGET)
        secret_after = "?";
    size_t open = strcspn(string, secret_after);
    rsp_buffer_append(out, string, open);
    if (string[open] != '\0')
        rsp_buffer_printf(out, "%s***", string[open] == ':' ? ": " : "?");
}

void rsp_policy_show(const respite_policy *policy, const rsp_setting *setting, rsp_buffer *out)
{
    rsp_setting_value value = rsp_value_in(policy, setting);
    if (holds_strings(setting)) {
        for (size_t i = 0; i < value.list.count; i++) {
            rsp_buffer_puts(out, i > 0 ? "," : "");
            show_string(setting, value.list.items[i], out);
        }
    } else if (holds_string(setting)) {
        show_string(setting, value.string ? value.string : "", out);
    } else if (setting->type == RSP_TYPE_STATUSES) {
        show_statuses(setting, &value.statuses, out);
    } else if (setting->type == RSP_TYPE_RATE) {
        show_rate(value.rate, out);
    } else if (setting->type == RSP_TYPE_HEDGE) {
        show_hedge(value.hedge, out);
    } else if (setting->type == RSP_TYPE_CHOICE) {
        rsp_buffer_puts(out, setting->choices[value.choice]);
    } else if (setting->type == RSP_TYPE_BOOL) {
        rsp_buffer_puts(out, value.on ? "true" : "false");
    } else if (setting->zero && value.number == 0) {
        rsp_buffer_puts(out, setting->zero);
    } else {
        rsp_buffer_puts(out, rsp_setting_show_number(setting, value.number).text);
    }
}
