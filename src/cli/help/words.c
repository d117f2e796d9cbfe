/* How flags and settings are described, whatever the format. */
#include "cli/help/help.h"

const char cli_settings_syntax[] =
    "A duration needs its unit: 300ms, 1.5s, 2m, 24h, 30d or 1m30s. A ratio is 10% or 0.1, and a "
    "size is 64KiB or 1MB. In a flag or a C string, commas join the items of a list. A list of "
    "statuses takes classes and ranges: 5xx, 500-504.";

static const struct {
    const char *placeholder, *values;
} types[] = {
    [RSP_TYPE_DURATION] = {"DURATION"},
    [RSP_TYPE_COUNT] = {"N"},
    [RSP_TYPE_RATIO] = {"RATIO"},
    [RSP_TYPE_FACTOR] = {"FACTOR"},
    [RSP_TYPE_SIZE] = {"SIZE"},
    [RSP_TYPE_BOOL] = {"BOOL", "true, false"},
    [RSP_TYPE_CHOICE] = {"NAME"},
    [RSP_TYPE_RATE] = {"RATE", "off, auto, a rate such as 100/s, 600/m or 5000/h"},
    [RSP_TYPE_HEDGE] = {"WHEN", "off, a duration, a percentile"},
    [RSP_TYPE_PATH] = {"FILE", "a path"},
    [RSP_TYPE_URL_TEMPLATE] = {"URL", "a URL"},
    [RSP_TYPE_POINTER] = {"POINTER", "a JSON pointer"},
    [RSP_TYPE_KEY_SOURCE] = {"SOURCE", "a header name, a JSON pointer"},
    [RSP_TYPE_TARGET] = {"PATH", "a URL's path"},
    [RSP_TYPE_STATUSES] = {"STATUSES"},
    [RSP_TYPE_METHODS] = {"METHODS", "a list of methods"},
    [RSP_TYPE_HEADER_NAMES] = {"NAMES", "a list of header names"},
    [RSP_TYPE_HEADERS] = {"HEADERS", "a list of headers"},
    [RSP_TYPE_URLS] = {"URLS", "a list of URLs"},
};

const char *cli_setting_placeholder(const rsp_setting *setting)
{
    return setting->choices == rsp_grpc_codes ? "CODES" : types[setting->type].placeholder;
}

const char *cli_flag_synopsis(const cli_flag *flag, rsp_buffer *out)
{
    rsp_buffer_clear(out);
    if (flag->letter)
        rsp_buffer_printf(out, "-%c, ", flag->letter);
    rsp_buffer_printf(out, "--%s", flag->name);
    if (flag->value)
        rsp_buffer_printf(out, cli_flag_needs_value(flag) ? " %s" : "%s", flag->value);
    return rsp_buffer_text(out).data;
}

const char *cli_setting_values(const rsp_setting *setting, rsp_buffer *out)
{
    rsp_buffer_clear(out);
    if (types[setting->type].values) {
        rsp_buffer_puts(out, types[setting->type].values);
    } else if (setting->choices == rsp_grpc_codes) {
        rsp_buffer_puts(out, "a list of gRPC codes, by name");
    } else if (setting->choices) {
        for (size_t i = 0; setting->choices[i]; i++)
            rsp_buffer_printf(out, "%s%s", i > 0 ? ", " : "", setting->choices[i]);
    } else {
        if (setting->zero)
            rsp_buffer_printf(out, "%s, ", setting->zero);
        rsp_buffer_printf(out, "%s%s to %s", rsp_setting_is_list(setting) ? "a list of " : "",
                          rsp_setting_show_number(setting, setting->min).text,
                          rsp_setting_show_number(setting, setting->max).text);
    }
    return rsp_buffer_text(out).data;
}

const char *cli_setting_default(const rsp_setting *setting, rsp_buffer *out)
{
    rsp_buffer_clear(out);
    if (setting->derived)
        rsp_buffer_puts(out, setting->derived);
    else if (!*setting->initial)
        rsp_buffer_puts(out, "none");
    for (rsp_text rest = rsp_text_of(setting->initial ? setting->initial : ""); rest.size > 0;) {
        rsp_text item = rsp_text_split(&rest, ',');
        rsp_buffer_printf(out, "%.*s%s", RSP_TEXT_ARGS(item), rest.size > 0 ? ", " : "");
    }

    const char *const *presets = rsp_setting_find("preset", NULL)->choices;
    for (rsp_preset preset = 0; presets[preset]; preset++) {
        const char *value = rsp_setting_preset(setting, preset);
        if (value)
            rsp_buffer_printf(out, "; %s %s", presets[preset], value);
    }
    return rsp_buffer_text(out).data;
}

rsp_text cli_next_block(const char **description, bool *is_verbatim)
{
    const char *start = *description;
    *is_verbatim = start[0] == '\n' || strncmp(start, "  ", 2) == 0;
    const char *end = strchrnul(start, '\n');
    while (!*is_verbatim && end[0] && end[1] && end[1] != '\n' && strncmp(end, "\n  ", 3) != 0)
        end = strchrnul(end + 1, '\n');
    *description = *end ? end + 1 : end;
    return (rsp_text){start, (size_t)(end - start)};
}
