#include "cli/call/report.h"

#include "base/units.h"

#include <jansson.h>

static json_t *status_or_null(int status)
{
    return status ? json_integer(status) : json_null();
}

static json_int_t whole_ms(respite_time duration)
{
    return (duration + RESPITE_MILLISECOND / 2) / RESPITE_MILLISECOND;
}

static json_t *describe_attempt(const respite_attempt *attempt)
{
    const char *failure = attempt->failure ? respite_failure_name(attempt->failure) : NULL;
    return json_pack("{s:s?, s:b, s:o, s:I, s:I, s:o*}", "failure", failure, "timed_out",
                     attempt->timed_out, "status", status_or_null(attempt->status), "ms",
                     whole_ms(attempt->duration), "sleep_ms", whole_ms(attempt->sleep), "dropped",
                     attempt->dropped ? json_true() : NULL);
}

char *cli_call_report(const respite_response *response)
{
    json_t *attempts = json_array();
    bool whole = true;
    for (size_t i = 0; i < response->attempt_count && whole; i++)
        whole = json_array_append_new(attempts, describe_attempt(&response->attempts[i])) == 0;
    json_t *report = json_pack(
        "{s:s, s:s, s:o, s:o?, s:b, s:o}", "outcome", respite_outcome_name(response->outcome),
        "reason", respite_reason_name(response->reason), "status", status_or_null(response->status),
        "key", response->key[0] ? json_string(response->key) : NULL, "replayed", response->replayed,
        "attempts", attempts);
    char *text = whole && report ? json_dumps(report, 0) : NULL;
    json_decref(report);
    return text;
}
