#include "cli/setting_flags.h"

#include "policy/settings.h"

#define INVALID RESPITE_ERROR_INVALID

respite_code cli_set_for_flag(respite_policy *settings, const char *flag, const char *setting,
                              const char *value, respite_error *error)
{
    if (!value)
        return RESPITE_OK;
    if (rsp_policy_is_given(settings, setting))
        return rsp_fail(error, INVALID, "--%s sets %s: give only one of the two", flag, setting);
    respite_code code = respite_policy_set(settings, setting, value, error);
    if (code)
        rsp_error_context(error, "--%s", flag);
    return code;
}

respite_code cli_set_default(respite_policy *policy, const char *setting, const char *value,
                             respite_error *error)
{
    return rsp_policy_is_given(policy, setting) ? RESPITE_OK
                                                : respite_policy_set(policy, setting, value, error);
}

static respite_code read_seconds(const char *flag, const char *value, respite_time *time,
                                 respite_error *error)
{
    if (rsp_parse_decimal(rsp_text_of(value), RESPITE_SECOND, time) ||
        rsp_parse_duration(rsp_text_of(value), time))
        return RESPITE_OK;
    return rsp_fail(error, INVALID, "--%s takes seconds, such as 2.5, not \"%s\"", flag, value);
}

respite_code cli_set_seconds(respite_policy *settings, const char *flag, const char *setting,
                             const char *value, respite_error *error)
{
    respite_time time = 0;
    if (!value)
        return RESPITE_OK;
    if (read_seconds(flag, value, &time, error))
        return INVALID;
    const char *unlimited = rsp_setting_preset(rsp_setting_find(setting, NULL), RSP_PRESET_STREAM);
    return cli_set_for_flag(settings, flag, setting,
                            time > 0 ? rsp_show_duration(time).text : unlimited, error);
}

static respite_code set_retries(respite_policy *settings, const char *value, respite_error *error)
{
    int64_t retries = 0;
    if (!value)
        return RESPITE_OK;
    if (!rsp_parse_count(rsp_text_of(value), &retries))
        return rsp_fail(error, INVALID, "--retry takes a whole number, not \"%s\"", value);
    return cli_set_for_flag(settings, "retry", "retry.attempts",
                            rsp_show_decimal(rsp_add(retries, 1), 1).text, error);
}

/* As in curl, a delay takes the place of the backoff, unless it is 0. */
static respite_code set_delay(respite_policy *settings, const char *value, respite_error *error)
{
    respite_time delay = 0;
    if (value && read_seconds("retry-delay", value, &delay, error))
        return INVALID;
    if (delay == 0)
        return RESPITE_OK;
    rsp_shown shown = rsp_show_duration(delay);
    if (respite_policy_set(settings, "backoff.base", shown.text, error) ||
        respite_policy_set(settings, "backoff.cap", shown.text, error)) {
        rsp_error_context(error, "--retry-delay");
        return error->code;
    }
    return cli_set_default(settings, "backoff.jitter", "none", error);
}

respite_code cli_apply_retry_flags(respite_policy *settings, const cli_retry_flags *flags,
                                   respite_error *error)
{
    if (set_retries(settings, flags->retry, error) ||
        set_delay(settings, flags->retry_delay, error) ||
        cli_set_seconds(settings, "max-time", "timeout.attempt", flags->max_time, error))
        return error->code;
    return cli_set_seconds(settings, "retry-max-time", "timeout.total", flags->retry_max_time,
                           error);
}

bool cli_setting_is_among(const char *name, const char *list)
{
    for (rsp_text rest = rsp_text_of(list); rest.size > 0;) {
        rsp_text item = rsp_text_split(&rest, ',');
        if (item.data[item.size - 1] == '.' ? strncmp(name, item.data, item.size) == 0
                                            : rsp_text_is(item, name))
            return true;
    }
    return false;
}
