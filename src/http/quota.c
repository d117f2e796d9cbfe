#include "http/quota.h"

#include "base/units.h"

/* No limit resets in 31 years, so from here up a number of seconds is a date. */
#define FIRST_DATE INT64_C(1000000000)

static const rsp_quota unstated = {-1, -1};

static int64_t read_remaining(rsp_text text)
{
    int64_t count = 0;
    return rsp_parse_decimal(text, 1, &count) ? count : -1;
}

/* Seconds, a duration such as 6m0s, or a Unix time in seconds or milliseconds. */
static respite_time read_reset(rsp_text text)
{
    int64_t reset = 0;
    if (!rsp_parse_decimal(text, 1, &reset))
        return rsp_parse_duration(text, &reset) ? reset : -1;
    respite_time unit = reset >= FIRST_DATE * 1000 ? RESPITE_MILLISECOND : RESPITE_SECOND;
    return rsp_parse_decimal(text, unit, &reset) ? reset : -1;
}

static bool is_tighter(rsp_quota a, rsp_quota b)
{
    if (a.reset < 0 || b.reset < 0)
        return a.reset >= 0;
    if (a.remaining == b.remaining)
        return a.reset > b.reset;
    return b.remaining < 0 || (a.remaining >= 0 && a.remaining < b.remaining);
}

static void read_parameters(rsp_quota *quota, rsp_text parameters)
{
    while (parameters.size > 0) {
        rsp_text value = rsp_text_split(&parameters, ';');
        rsp_text name = rsp_text_split(&value, '=');
        if (rsp_text_is(name, "r") || rsp_text_is(name, "remaining"))
            quota->remaining = read_remaining(rsp_text_trim(value));
        else if (rsp_text_is(name, "t") || rsp_text_is(name, "reset"))
            quota->reset = read_reset(rsp_text_trim(value));
    }
}

/* An item is one limit; but earlier drafts spread one over several: remaining=0, reset=30. */
static void read_structured(rsp_quota *tightest, rsp_text list)
{
    rsp_quota spread = unstated;
    while (list.size > 0) {
        rsp_text item = rsp_text_split(&list, ',');
        rsp_quota each = unstated;
        read_parameters(memchr(item.data, ';', item.size) ? &each : &spread, item);
        if (is_tighter(each, *tightest))
            *tightest = each;
    }
    if (is_tighter(spread, *tightest))
        *tightest = spread;
}

static rsp_quota *quota_of(rsp_quotas *quotas, rsp_quota_family family)
{
    for (size_t i = 0; !quotas->any && i < RSP_QUOTA_FAMILIES; i++)
        quotas->of[i] = unstated;
    quotas->any = true;
    return &quotas->of[family];
}

void rsp_quotas_read_header(rsp_quotas *quotas, rsp_text name, rsp_text value)
{
    if (rsp_text_is_nocase(name, "RateLimit"))
        read_structured(quota_of(quotas, RSP_QUOTA_STRUCTURED), value);
    else if (rsp_text_is_nocase(name, "RateLimit-Remaining"))
        quota_of(quotas, RSP_QUOTA_PLAIN)->remaining = read_remaining(value);
    else if (rsp_text_is_nocase(name, "RateLimit-Reset"))
        quota_of(quotas, RSP_QUOTA_PLAIN)->reset = read_reset(value);
    else if (rsp_text_is_nocase(name, "X-RateLimit-Remaining"))
        quota_of(quotas, RSP_QUOTA_X)->remaining = read_remaining(value);
    else if (rsp_text_is_nocase(name, "X-RateLimit-Reset"))
        quota_of(quotas, RSP_QUOTA_X)->reset = read_reset(value);
    else if (rsp_text_is_nocase(name, "X-RateLimit-Remaining-Requests"))
        quota_of(quotas, RSP_QUOTA_REQUESTS)->remaining = read_remaining(value);
    else if (rsp_text_is_nocase(name, "X-RateLimit-Reset-Requests"))
        quota_of(quotas, RSP_QUOTA_REQUESTS)->reset = read_reset(value);
}

rsp_quota rsp_quotas_tightest(const rsp_quotas *quotas, int64_t now)
{
    rsp_quota tightest = unstated;
    for (size_t i = 0; quotas->any && i < RSP_QUOTA_FAMILIES; i++) {
        rsp_quota each = quotas->of[i];
        if (each.reset >= FIRST_DATE * RESPITE_SECOND)
            each.reset = rsp_max(each.reset - rsp_multiply(now, RESPITE_SECOND), 0);
        if (is_tighter(each, tightest))
            tightest = each;
    }
    return tightest;
}
