/* One call as a line of the access log. Jansson's functions accept the NULL of a failed one. */
#include "proxy/telemetry/access_line.h"

#include "base/units.h"

#include <jansson.h>
#include <stdio.h>

/* What a caller sent may be any bytes. All but printable ASCII are written as a URL would be. */
static json_t *bytes_json(rsp_text text)
{
    if (text.size == 0)
        return json_null();
    rsp_buffer safe = {0};
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c >= ' ' && c <= '~')
            rsp_buffer_append(&safe, &c, 1);
        else
            rsp_buffer_printf(&safe, "%%%02X", c);
    }
    json_t *string = safe.failed ? NULL : json_stringn(safe.data, safe.size);
    rsp_buffer_free(&safe);
    return string;
}

/* A name from the configuration is UTF-8, unless it came from a flag. */
static json_t *name_json(rsp_text name)
{
    json_t *string = name.size > 0 ? json_stringn(name.data, name.size) : NULL;
    return string ? string : bytes_json(name);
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
    return json_pack("{ss? sb so sf sf}", "failure", failure, "timed_out", attempt->timed_out,
                     "status", status_json(attempt->status), "ms", in_ms(attempt->duration),
                     "sleep_ms", in_ms(attempt->sleep));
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

static int append(const char *bytes, size_t size, void *out)
{
    rsp_buffer_append(out, bytes, size);
    return 0;
}

bool proxy_access_line(const proxy_access *access, rsp_buffer *out)
{
    size_t start = out->size;
    json_t *line = access_json(access);
    int status = json_dump_callback(line, append, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(line);
    rsp_buffer_puts(out, "\n");
    if (status == 0 && !out->failed)
        return true;
    out->size = start;
    out->failed = false;
    return false;
}
