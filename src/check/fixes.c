/* Values that clear a finding, and that the settings table accepts. */
#include "check/fixes.h"

#include "base/units.h"

#include <stdio.h>

void check_suggest(check_finding *finding, const char *setting, const char *value)
{
    check_change *change = &finding->changes[finding->change_count++];
    change->setting = setting;
    snprintf(change->value, sizeof change->value, "%s", value);
}

void check_suggest_count(check_finding *finding, const char *setting, int64_t count)
{
    check_suggest(finding, setting, rsp_show_decimal(count, 1).text);
}

bool check_suggest_duration(check_finding *finding, const char *setting, respite_time duration)
{
    const rsp_setting *row = rsp_setting_find(setting, NULL);
    if (row && duration > row->max)
        return false;
    check_suggest(finding, setting, rsp_show_duration(duration).text);
    return true;
}

respite_time check_duration_under(respite_time limit)
{
    respite_time under = limit - limit / 10;
    respite_time step = RESPITE_MILLISECOND;
    while (under / step >= 100)
        step *= 10;
    return under / step * step;
}

void check_suggest_under(check_finding *finding, const char *setting, respite_time limit)
{
    if (check_duration_under(limit) > 0)
        check_suggest_duration(finding, setting, check_duration_under(limit));
}

/* The most attempts, and at least one, whose plan fits. */
static int64_t attempts_within(const respite_policy *policy, respite_time total)
{
    respite_policy trial = *policy;
    int64_t fits = 1;
    for (int64_t too_many = policy->retry.attempts + 1; too_many - fits > 1;) {
        trial.retry.attempts = fits + (too_many - fits) / 2;
        if (rsp_policy_plan(&trial) <= total)
            fits = trial.retry.attempts;
        else
            too_many = trial.retry.attempts;
    }
    return fits;
}

/* Attempts go before an attempt's time does: only the operator knows how long an answer takes. */
void check_suggest_fit(check_finding *finding, const respite_policy *policy, respite_time total)
{
    if (total != policy->timeout.total)
        check_suggest_duration(finding, "timeout.total", total);
    int64_t attempts = attempts_within(policy, total);
    if (attempts < policy->retry.attempts)
        check_suggest_count(finding, "retry.attempts", attempts);
    if (policy->timeout.attempt > total)
        check_suggest_duration(finding, "timeout.attempt", total);
    if (rsp_policy_is_given(policy, "retry.min_time") && policy->retry.min_time >= total)
        check_suggest_duration(finding, "retry.min_time", total / 4);
}

void check_show_changes(const check_finding *finding, rsp_buffer *out)
{
    for (size_t i = 0; i < finding->change_count; i++) {
        const char *joint = i + 1 == finding->change_count ? " and" : ",";
        const char *value = finding->changes[i].value;
        rsp_buffer_printf(out, "%s %s to %s", i == 0 ? "; set" : joint, finding->changes[i].setting,
                          strcmp(value, CHECK_EMPTY_LIST) == 0 ? "[]" : value);
    }
}
