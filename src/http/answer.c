/* Reading the hints in an answer's headers. */
#include "http/answer.h"

#include "base/units.h"
#include "http/date.h"
#include "http/names.h"

#include <time.h>

enum { FORBIDDEN = 403, TOO_MANY_REQUESTS = 429 };

void rsp_answer_init(rsp_answer *answer, int status)
{
    *answer = (rsp_answer){.status = status, .retry_date = -1, .server_idle = RESPITE_NEVER};
}

static bool read_delay(rsp_answer *answer, rsp_text value, respite_time unit)
{
    respite_time delay = 0;
    if (!rsp_parse_decimal(value, unit, &delay))
        return false;
    answer->has_delay = true;
    answer->delay = rsp_max(answer->delay, delay);
    return true;
}

static bool read_date(rsp_answer *answer, rsp_text value)
{
    int64_t date = rsp_parse_http_date(value);
    answer->retry_date = rsp_max(answer->retry_date, date);
    return date >= 0;
}

/* Repeated headers may have been joined by commas, and two of the date forms hold one too. */
static void read_retry_after(rsp_answer *answer, rsp_text list)
{
    while (list.size > 0) {
        rsp_text item = rsp_text_split(&list, ',');
        if (read_delay(answer, item, RESPITE_SECOND) || read_date(answer, item))
            continue;
        rsp_text after = list;
        rsp_text more = rsp_text_split(&after, ',');
        if (read_date(answer, (rsp_text){item.data, (size_t)(more.data + more.size - item.data)}))
            list = after;
    }
}

static void read_retry_after_ms(rsp_answer *answer, rsp_text list)
{
    while (list.size > 0)
        read_delay(answer, rsp_text_split(&list, ','), RESPITE_MILLISECOND);
}

static void read_keep_alive(rsp_answer *answer, rsp_text list)
{
    while (list.size > 0) {
        rsp_text value = rsp_text_split(&list, ',');
        respite_time idle = 0;
        if (rsp_text_is_nocase(rsp_text_split(&value, '='), "timeout") &&
            rsp_parse_decimal(rsp_text_trim(value), RESPITE_SECOND, &idle))
            answer->server_idle = rsp_min(answer->server_idle, idle);
    }
}

/* Nearly every answer has a Date and nearly none needs it, so it is kept unparsed. */
static void keep_date(rsp_answer *answer, rsp_text value)
{
    size_t size = value.size < sizeof answer->date_text ? value.size : 0;
    memcpy(answer->date_text, value.data, size);
    answer->date_text[size] = '\0';
}

void rsp_answer_read_header(rsp_answer *answer, rsp_text name, rsp_text value)
{
    if (rsp_text_is_nocase(name, "Date")) {
        keep_date(answer, value);
    } else if (rsp_text_is_nocase(name, "Keep-Alive")) {
        read_keep_alive(answer, value);
    } else if (rsp_text_is_nocase(name, "Retry-After")) {
        read_retry_after(answer, value);
    } else if (rsp_text_is_nocase(name, "Retry-After-Ms")) {
        read_retry_after_ms(answer, value);
    } else if (rsp_text_is_nocase(name, RSP_HEADER_OUTCOME)) {
        answer->outcome_unknown |= rsp_text_lists(value, rsp_text_of("unknown"));
        answer->outcome_failed |= rsp_text_lists(value, rsp_text_of("failed"));
    } else if (rsp_text_is_nocase(name, RSP_HEADER_SHOULD_RETRY) ||
               rsp_text_is_nocase(name, RSP_HEADER_STRIPE_SHOULD_RETRY)) {
        answer->retry_invited |= rsp_text_lists(value, rsp_text_of("true"));
        answer->retry_forbidden |= rsp_text_lists(value, rsp_text_of("false"));
    } else {
        rsp_quotas_read_header(&answer->quotas, name, value);
    }
}

/* The server's own clock is the one that it meant, however wrong either clock is. */
static int64_t time_sent(const rsp_answer *answer)
{
    int64_t sent = rsp_parse_http_date(rsp_text_trim(rsp_text_of(answer->date_text)));
    return sent >= 0 ? sent : time(NULL);
}

static respite_time stated_wait(const rsp_answer *answer)
{
    respite_time delay = answer->has_delay ? answer->delay : -1;
    if (answer->retry_date < 0)
        return delay;
    int64_t seconds = answer->retry_date - time_sent(answer);
    return seconds < 0 ? delay : rsp_max(delay, rsp_multiply(seconds, RESPITE_SECOND));
}

rsp_quota rsp_answer_quota(const rsp_answer *answer)
{
    return rsp_quotas_tightest(&answer->quotas, answer->quotas.any ? time_sent(answer) : 0);
}

respite_time rsp_answer_retry_after(const rsp_answer *answer)
{
    respite_time wait = stated_wait(answer);
    if (wait >= 0 || (answer->status != TOO_MANY_REQUESTS && answer->status != FORBIDDEN))
        return wait;
    /* A 429 says by itself that none remain, unless the limit that it states is another one. */
    rsp_quota quota = rsp_answer_quota(answer);
    bool is_spent = quota.remaining == 0 || (quota.remaining < 0 && answer->status != FORBIDDEN);
    return is_spent ? quota.reset : -1;
}

int rsp_answer_status(const rsp_answer *answer)
{
    bool is_throttled = answer->status == FORBIDDEN && rsp_answer_retry_after(answer) >= 0;
    return is_throttled ? TOO_MANY_REQUESTS : answer->status;
}

bool rsp_is_event_stream(rsp_text content_type)
{
    return rsp_text_is_nocase(rsp_text_split(&content_type, ';'), "text/event-stream");
}

bool rsp_answer_is_trusted_failure(const respite_policy *policy, const rsp_answer *answer)
{
    return policy->retry.trust_failed && answer->outcome_failed && !answer->outcome_unknown;
}
