/* One call as a line of the access log. Jansson's functions accept the NULL of a failed one. */
#include "proxy/telemetry/access_line.h"

#include "base/units.h"
#include "proxy/telemetry/json.h"
#include "proxy/telemetry/trace.h"

static json_t *bytes_json(rsp_text text)
{
    return text.size > 0 ? proxy_json_bytes(text) : json_null();
}

static json_t *name_json(rsp_text name)
{
    return name.size > 0 ? proxy_json_name(name) : json_null();
}

static json_t *word_json(const char *word)
{
    return word ? json_string(word) : json_null();
}

static json_t *trace_json(const proxy_trace *trace)
{
    char id[PROXY_TRACEPARENT_SIZE];
    return word_json(trace->span_id != 0 ? proxy_trace_show_id(trace->trace_id, 2, id) : NULL);
}

static json_t *status_json(int status)
{
    return status != 0 ? json_integer(status) : json_null();
}

static double in_ms(respite_time time)
{
    respite_time microseconds = time / RSP_MICROSECOND;
    return (double)microseconds / 1000;
}

static json_t *time_json(struct timespec time)
{
    struct tm parts = {0};
    char seconds[32];
    gmtime_r(&time.tv_sec, &parts);
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", &parts);
    return json_sprintf("%s.%03dZ", seconds, (int)(time.tv_nsec / RESPITE_MILLISECOND));
}

static json_t *attempt_json(const proxy_history_entry *attempt)
{
    const char *failure = attempt->failure ? respite_failure_name(attempt->failure) : NULL;
    return json_pack("{ss? sb so sf sf sb sb ss? ss?}", "failure", failure, "timed_out",
                     attempt->timed_out, "status", status_json(attempt->status), "ms",
                     in_ms(attempt->duration), "sleep_ms", in_ms(attempt->sleep), "cancelled",
                     attempt->cancelled, "hedge", attempt->is_hedge, "fault", attempt->fault,
                     "grpc_code", attempt->grpc_code);
}

static json_t *history_json(const proxy_access *access)
{
    json_t *history = json_array();
    for (size_t i = 0; i < access->history_count; i++) {
        if (json_array_append_new(history, attempt_json(&access->history[i])) != 0) {
            json_decref(history);
            return NULL;
        }
    }
    return history;
}

static json_t *access_json(const proxy_access *access)
{
    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"time", time_json(access->ended)},
        {"dependency", name_json(access->dependency)},
        {"route", name_json(access->route)},
        {"method", bytes_json(access->method)},
        {"path", bytes_json(access->path)},
        {"status", status_json(access->call.status)},
        {"outcome", json_string(respite_outcome_name(access->call.outcome))},
        {"reason", json_string(respite_reason_name(access->call.reason))},
        {"attempts", json_integer(access->call.attempts)},
        {"ms", json_real(in_ms(access->duration))},
        {"replayed", json_boolean(access->call.replayed)},
        {"key", bytes_json(access->key)},
        {"client", bytes_json(access->client)},
        {"endpoint", bytes_json(access->endpoint)},
        {"bytes_in", json_integer(access->call.bytes_in)},
        {"bytes_out", json_integer(access->call.bytes_out)},
        {"traceparent", bytes_json(access->traceparent)},
        {"request_id", bytes_json(access->request_id)},
        {"trace_id", trace_json(&access->trace)},
        {"grpc_code", word_json(access->call.grpc_code)},
        {"detail", word_json(access->call.detail)},
        {"history", history_json(access)},
    };
    json_t *line = json_object();
    int failed = 0;
    for (size_t i = 0; i < RSP_COUNT(fields); i++)
        failed |= json_object_set_new_nocheck(line, fields[i].name, fields[i].value);
    if (!failed)
        return line;
    json_decref(line);
    return NULL;
}

bool proxy_access_line(const proxy_access *access, rsp_buffer *out)
{
    size_t start = out->size;
    proxy_json_write(access_json(access), JSON_COMPACT | JSON_REAL_PRECISION(15), out);
    rsp_buffer_puts(out, "\n");
    if (!out->failed)
        return true;
    out->size = start;
    out->failed = false;
    return false;
}
