/* Reading values from text. A message never repeats a URL or a header, which may hold a secret. */
#include "policy/value.h"

#include "base/units.h"

#include <stdlib.h>

#define MAX_ITEMS 256

static respite_code refuse(const rsp_setting *setting, const char *cause, respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: %s", setting->name, cause);
}

static respite_code refuse_text(const rsp_setting *setting, rsp_text text, const char *cause,
                                respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: %s %s", setting->name, rsp_quote(text).text,
                    cause);
}

static respite_code fail_range(const rsp_setting *setting, rsp_text text, respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: %s is out of range, which is %s to %s",
                    setting->name, rsp_quote(text).text,
                    rsp_setting_show_number(setting, setting->min).text,
                    rsp_setting_show_number(setting, setting->max).text);
}

static const char *read_duration(rsp_text text, int64_t *number)
{
    if (rsp_parse_duration(text, number))
        return NULL;
    if (rsp_parse_decimal(text, 1, number))
        return "needs a unit: ms, s, m, h or d";
    return "is not a duration, which is a number and a unit, such as 300ms, 1.5s or 1m30s";
}

/* Returns what is wrong with it, or NULL. */
static const char *read_number(rsp_setting_type type, rsp_text text, int64_t *number)
{
    switch (type) {
    case RSP_TYPE_DURATION:
        return read_duration(text, number);
    case RSP_TYPE_HEDGE:
        return rsp_parse_duration(text, number)
                   ? NULL
                   : "is not off, a duration with its unit, or a percentile such as p95";
    case RSP_TYPE_RATIO:
        return rsp_parse_ratio(text, number) ? NULL : "is not a ratio, such as 10% or 0.1";
    case RSP_TYPE_FACTOR:
        return rsp_parse_decimal(text, RSP_ONE, number) ? NULL : "is not a number, such as 1.5";
    case RSP_TYPE_SIZE:
        return rsp_parse_size(text, number) ? NULL : "is not a size, such as 64KiB or 1MB";
    case RSP_TYPE_STATUSES:
        return rsp_parse_count(text, number)
                   ? NULL
                   : "is not a status, a class or a range, such as 503, 5xx or 500-504";
    default:
        return rsp_parse_count(text, number) ? NULL : "is not a whole number";
    }
}

static respite_code parse_number(const rsp_setting *setting, rsp_text text, int64_t *number,
                                 respite_error *error)
{
    if (setting->zero && rsp_text_is_nocase(text, setting->zero))
        return RESPITE_OK;
    bool negative = text.size > 1 && text.data[0] == '-';
    const char *fault = read_number(setting->type, rsp_text_skip(text, negative), number);
    if (fault)
        return refuse_text(setting, text, fault, error);
    if (!negative && *number >= setting->min && *number <= setting->max)
        return RESPITE_OK;
    return fail_range(setting, text, error);
}

static respite_code parse_bool(const rsp_setting *setting, rsp_text text, bool *on,
                               respite_error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < RSP_COUNT(words); i++) {
        if (rsp_text_is_nocase(text, words[i])) {
            *on = i % 2 == 1;
            return RESPITE_OK;
        }
    }
    return refuse_text(setting, text, "is neither true nor false", error);
}

static respite_code parse_choice(const rsp_setting *setting, rsp_text text, int *choice,
                                 respite_error *error)
{
    for (*choice = (int)setting->min; setting->choices[*choice]; ++*choice) {
        if (rsp_text_is_nocase(text, setting->choices[*choice]))
            return RESPITE_OK;
    }
    rsp_buffer cause = {0};
    for (int64_t i = setting->min; setting->choices[i]; i++)
        rsp_buffer_printf(&cause, "%s%s", i == setting->min ? "is not one of " : ", ",
                          setting->choices[i]);
    respite_code code =
        cause.failed ? rsp_fail_memory(error) : refuse_text(setting, text, cause.data, error);
    rsp_buffer_free(&cause);
    return code;
}

static respite_code parse_hedge(const rsp_setting *setting, rsp_text text, rsp_hedge *hedge,
                                respite_error *error)
{
    if (rsp_text_is_nocase(text, "off") || rsp_text_is_nocase(text, "false"))
        return RESPITE_OK;
    if (text.size == 0 || (text.data[0] != 'p' && text.data[0] != 'P'))
        return parse_number(setting, text, &hedge->delay, error);
    if (rsp_parse_decimal(rsp_text_skip(text, 1), RSP_ONE / 100, &hedge->percentile) &&
        hedge->percentile > 0 && hedge->percentile < RSP_ONE)
        return RESPITE_OK;
    return refuse_text(setting, text, "is not a percentile between p0 and p100, such as p99.9",
                       error);
}

static respite_code parse_rate(const rsp_setting *setting, rsp_text text, rsp_rate *rate,
                               respite_error *error)
{
    rate->is_auto = rsp_text_is_nocase(text, "auto");
    if (rate->is_auto || rsp_text_is_nocase(text, "off") || rsp_text_is_nocase(text, "false"))
        return RESPITE_OK;
    rsp_text unit = text;
    rsp_text count = rsp_text_split(&unit, '/');
    unit = rsp_text_trim(unit);
    if (rsp_text_is(unit, "s"))
        rate->period = RESPITE_SECOND;
    else if (rsp_text_is(unit, "m"))
        rate->period = RSP_MINUTE;
    else if (rsp_text_is(unit, "h"))
        rate->period = RSP_HOUR;
    else
        return refuse_text(setting, text,
                           "is not off, auto or a rate such as 100/s, 600/m or 5000/h", error);
    return parse_number(setting, count, &rate->count, error);
}

/* Reads 503, 5xx or 500-504 as its first and last status. */
static respite_code parse_range(const rsp_setting *setting, rsp_text text, int64_t range[2],
                                respite_error *error)
{
    if (text.size == 3 && rsp_is_digit(text.data[0]) &&
        rsp_text_is_nocase(rsp_text_skip(text, 1), "xx")) {
        range[0] = (int64_t)(text.data[0] - '0') * 100;
        range[1] = range[0] + 99;
        if (range[0] >= setting->min && range[1] <= setting->max)
            return RESPITE_OK;
        return fail_range(setting, text, error);
    }
    const char *dash = text.size > 1 ? memchr(text.data + 1, '-', text.size - 2) : NULL;
    rsp_text last = text;
    rsp_text first = dash ? rsp_text_split(&last, '-') : text;
    respite_code code = parse_number(setting, first, &range[0], error);
    if (code == RESPITE_OK)
        code = parse_number(setting, rsp_text_trim(last), &range[1], error);
    if (code == RESPITE_OK && range[0] > range[1])
        return refuse_text(setting, text, "is a range that runs backwards", error);
    return code;
}

static respite_code add_statuses(const rsp_setting *setting, rsp_text item, rsp_statuses *statuses,
                                 respite_error *error)
{
    int named = 0;
    int64_t range[2] = {0};
    respite_code code = setting->choices ? parse_choice(setting, item, &named, error)
                                         : parse_range(setting, item, range, error);
    if (setting->choices)
        range[0] = range[1] = named;
    for (int64_t status = range[0]; code == RESPITE_OK && status <= range[1]; status++)
        rsp_statuses_add(statuses, (int)status);
    return code;
}

static bool contains(rsp_text text, const char *part)
{
    return memmem(text.data, text.size, part, strlen(part)) != NULL;
}

static const char *authority_fault(rsp_text authority)
{
    if (contains(authority, "@"))
        return "a URL must not hold a user or a password; send them in a header";
    if (contains(authority, "{"))
        return "{id} belongs in the URL's path or query, not in its host";
    if (authority.size == 0 || authority.data[0] == ':')
        return "the URL has no host";
    const char *colon = memrchr(authority.data, ':', authority.size);
    if (!colon || authority.data[authority.size - 1] == ']')
        return NULL;
    int64_t port = 0;
    rsp_text digits = rsp_text_skip(authority, (size_t)(colon + 1 - authority.data));
    if (!rsp_parse_count(digits, &port) || port < 1 || port > UINT16_MAX)
        return "the URL's port is not a number from 1 to 65535";
    return NULL;
}

/* Only what must never be stored or sent is caught here. Whoever connects parses the rest. */
static const char *http_url_fault(rsp_text url)
{
    if (!rsp_text_take_prefix(&url, "http://") && !rsp_text_take_prefix(&url, "https://"))
        return "a URL must start with http:// or https://";
    if (contains(url, " ") || contains(url, "\t"))
        return "a URL must not hold a space";
    rsp_text authority = {url.data, 0};
    while (authority.size < url.size && !strchr("/?#", url.data[authority.size]))
        authority.size++;
    return authority_fault(authority);
}

static const char *endpoint_fault(rsp_text url)
{
    if (rsp_text_take_prefix(&url, "unix:"))
        return url.size > 0 ? NULL : "unix: needs the path of a socket";
    if (contains(url, "?") || contains(url, "#"))
        return "an endpoint's URL takes no query or fragment";
    return http_url_fault(url);
}

static bool starts_header(rsp_text text)
{
    const char *colon = memchr(text.data, ':', text.size);
    return colon && rsp_text_is_token((rsp_text){text.data, (size_t)(colon - text.data)});
}

static bool is_json_pointer(rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '~' && (i + 1 == text.size || !strchr("01", text.data[i + 1])))
            return false;
    }
    return text.size > 0 && text.data[0] == '/';
}

static const char *string_fault(rsp_setting_type type, rsp_text text)
{
    if (!rsp_text_is_field_value(text))
        return "a value must not hold a line break or another control character";
    switch (type) {
    case RSP_TYPE_URLS:
        return endpoint_fault(text);
    case RSP_TYPE_URL_TEMPLATE:
        /* Without {id} every record would get one answer, and a 200 would settle them all. */
        return contains(text, "{id}") ? http_url_fault(text) : "the URL must contain {id}";
    case RSP_TYPE_POINTER:
        return is_json_pointer(text) ? NULL : "expected a JSON pointer, such as /order_id";
    case RSP_TYPE_KEY_SOURCE:
        return rsp_text_is_token(text) || is_json_pointer(text)
                   ? NULL
                   : "expected the name of a header, or a JSON pointer such as /id";
    case RSP_TYPE_TARGET:
        return text.data[0] == '/' && !contains(text, " ") && !contains(text, "\t")
                   ? NULL
                   : "expected a path with no space in it, such as /healthz";
    case RSP_TYPE_HEADERS:
        return starts_header(text) ? NULL : "each header must read \"Name: value\"";
    case RSP_TYPE_METHODS:
        return rsp_text_is_token(text) ? NULL : "expected methods, such as GET,PUT";
    case RSP_TYPE_HEADER_NAMES:
        return rsp_text_is_token(text) ? NULL : "expected the names of headers, such as X-Tenant";
    default:
        return NULL;
    }
}

static respite_code parse_string(const rsp_setting *setting, rsp_text text, char **string,
                                 respite_error *error)
{
    const char *fault = string_fault(setting->type, text);
    if (fault)
        return refuse(setting, fault, error);
    *string = strndup(text.data, text.size);
    if (!*string)
        return rsp_fail_memory(error);
    for (char *c = *string; setting->type == RSP_TYPE_METHODS && *c; c++) {
        if (*c >= 'a' && *c <= 'z')
            *c = (char)(*c - 'a' + 'A');
    }
    return RESPITE_OK;
}

static respite_code add_string(const rsp_setting *setting, rsp_text item, rsp_list *list,
                               respite_error *error)
{
    if (list->count == MAX_ITEMS)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: a list holds at most %d items",
                        setting->name, MAX_ITEMS);
    char **items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return rsp_fail_memory(error);
    list->items = items;
    respite_code code = parse_string(setting, item, &items[list->count], error);
    if (code == RESPITE_OK)
        list->count++;
    return code;
}

respite_code rsp_value_add_item(const rsp_setting *setting, rsp_text item, rsp_setting_value *value,
                                respite_error *error)
{
    item = rsp_text_trim(item);
    return setting->type == RSP_TYPE_STATUSES ? add_statuses(setting, item, &value->statuses, error)
                                              : add_string(setting, item, &value->list, error);
}

/* In a list of headers, a comma belongs to a value unless "Name:" follows it. */
static rsp_text take_item(const rsp_setting *setting, rsp_text *rest)
{
    rsp_text item = rsp_text_split(rest, ',');
    while (setting->type == RSP_TYPE_HEADERS && rest->size > 0) {
        rsp_text after = *rest;
        rsp_text more = rsp_text_split(&after, ',');
        if (starts_header(more))
            break;
        item.size = (size_t)(more.data + more.size - item.data);
        *rest = after;
    }
    return item;
}

static respite_code parse_list(const rsp_setting *setting, rsp_text text, rsp_setting_value *value,
                               respite_error *error)
{
    respite_code code = RESPITE_OK;
    while (code == RESPITE_OK && text.size > 0)
        code = rsp_value_add_item(setting, take_item(setting, &text), value, error);
    if (code != RESPITE_OK)
        rsp_value_free(setting, value);
    return code;
}

respite_code rsp_value_parse(const rsp_setting *setting, rsp_text text, rsp_setting_value *value,
                             respite_error *error)
{
    *value = (rsp_setting_value){0};
    text = rsp_text_trim(text);
    /* "none" is how the reference writes an empty default, so people type it. */
    bool is_empty = text.size == 0 || rsp_text_is(text, "none");
    if (rsp_setting_is_list(setting))
        return is_empty ? RESPITE_OK : parse_list(setting, text, value, error);

    switch (setting->type) {
    case RSP_TYPE_BOOL:
        return parse_bool(setting, text, &value->on, error);
    case RSP_TYPE_CHOICE:
        return parse_choice(setting, text, &value->choice, error);
    case RSP_TYPE_HEDGE:
        return parse_hedge(setting, text, &value->hedge, error);
    case RSP_TYPE_RATE:
        return parse_rate(setting, text, &value->rate, error);
    case RSP_TYPE_KEY_SOURCE:
        return parse_string(setting, text, &value->string, error);
    case RSP_TYPE_PATH:
    case RSP_TYPE_TARGET:
    case RSP_TYPE_URL_TEMPLATE:
    case RSP_TYPE_POINTER:
        return is_empty ? RESPITE_OK : parse_string(setting, text, &value->string, error);
    default:
        return parse_number(setting, text, &value->number, error);
    }
}
