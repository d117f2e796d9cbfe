#include "cli/call/report.h"

#include "base/units.h"

#include <inttypes.h>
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

static bool write_variable(rsp_buffer *out, rsp_text name, const respite_response *response,
                           respite_time elapsed)
{
    const char *type = respite_response_find(response, "Content-Type");
    if (rsp_text_is(name, "http_code") || rsp_text_is(name, "response_code"))
        rsp_buffer_printf(out, "%03d", response->status);
    else if (rsp_text_is(name, "content_type"))
        rsp_buffer_puts(out, type ? type : "");
    else if (rsp_text_is(name, "num_retries"))
        rsp_buffer_printf(out, "%zu", response->attempt_count - (response->attempt_count > 0));
    else if (rsp_text_is(name, "time_total"))
        rsp_buffer_printf(out, "%" PRId64 ".%06" PRId64, elapsed / RESPITE_SECOND,
                          elapsed % RESPITE_SECOND / RSP_MICROSECOND);
    else
        return false;
    return true;
}

/* What a pair of characters such as \n or %% stands for, or 0. */
static char unescape(const char *at)
{
    static const char *const escapes[] = {"\\n\n", "\\r\r", "\\t\t", "%%%"};
    for (size_t i = 0; i < RSP_COUNT(escapes); i++) {
        if (strncmp(at, escapes[i], 2) == 0)
            return escapes[i][2];
    }
    return 0;
}

respite_code cli_call_write_out(rsp_buffer *out, const char *format,
                                const respite_response *response, respite_time elapsed,
                                respite_error *error)
{
    for (const char *at = format; *at;) {
        char escaped = unescape(at);
        if (escaped || strncmp(at, "%{", 2) != 0) {
            rsp_buffer_append(out, escaped ? &escaped : at, 1);
            at += escaped ? 2 : 1;
            continue;
        }
        rsp_text name = {at + 2, strcspn(at + 2, "}")};
        if (!name.data[name.size] || !write_variable(out, name, response, elapsed))
            return rsp_fail(error, RESPITE_ERROR_INVALID,
                            "--write-out does not know %%{%.*s}: it has http_code, response_code, "
                            "content_type, num_retries and time_total",
                            RSP_TEXT_ARGS(name));
        at = name.data + name.size + 1;
    }
    return out->failed ? rsp_fail_memory(error) : RESPITE_OK;
}
