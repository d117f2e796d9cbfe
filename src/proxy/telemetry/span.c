/*
 * A span has a dozen attributes of two objects each. Building those as trees would cost more than
 * the call did, so the fixed parts are written as text, and Jansson quotes what comes from outside.
 */
#include "proxy/telemetry/span.h"

#include "base/units.h"
#include "policy/url.h"
#include "proxy/telemetry/json.h"
#include "proxy/telemetry/trace.h"

#include <inttypes.h>

enum { KIND_SERVER = 2, KIND_CLIENT = 3 };

/* ---- Attributes ---- */

static void begin_item(rsp_buffer *out)
{
    bool is_first = out->size > 0 && out->data[out->size - 1] == '[';
    rsp_buffer_puts(out, is_first ? "{\"key\":" : ",{\"key\":");
}

static void put_string(rsp_buffer *out, rsp_text text)
{
    proxy_json_write(proxy_json_name(text), JSON_ENCODE_ANY, out);
}

void proxy_span_write_attribute(rsp_text key, rsp_text value, rsp_buffer *out)
{
    begin_item(out);
    put_string(out, key);
    rsp_buffer_puts(out, ",\"value\":{\"stringValue\":");
    put_string(out, value);
    rsp_buffer_puts(out, "}}");
}

static void begin_value(rsp_buffer *out, const char *key, const char *type)
{
    begin_item(out);
    const char *const parts[] = {"\"", key, "\",\"value\":{\"", type, "Value\":"};
    for (size_t i = 0; i < RSP_COUNT(parts); i++)
        rsp_buffer_puts(out, parts[i]);
}

/* Each of these leaves out an attribute with nothing to say. */
static void put_text(rsp_buffer *out, const char *key, rsp_text value)
{
    if (value.size == 0)
        return;
    begin_value(out, key, "string");
    put_string(out, value);
    rsp_buffer_puts(out, "}}");
}

/* One of our own words, which needs no escaping. */
static void put_quoted(rsp_buffer *out, const char *key, const char *type, const char *word)
{
    if (!word)
        return;
    begin_value(out, key, type);
    rsp_buffer_puts(out, "\"");
    rsp_buffer_puts(out, word);
    rsp_buffer_puts(out, "\"}}");
}

static void put_word(rsp_buffer *out, const char *key, const char *word)
{
    put_quoted(out, key, "string", word);
}

/* OTLP/JSON has 64-bit numbers as strings. */
static void put_number(rsp_buffer *out, const char *key, int64_t number)
{
    if (number != 0)
        put_quoted(out, key, "int", rsp_show_decimal(number, 1).text);
}

static void put_flag(rsp_buffer *out, const char *key, bool is_set)
{
    if (!is_set)
        return;
    begin_value(out, key, "bool");
    rsp_buffer_puts(out, "true}}");
}

/* ---- The two kinds ---- */

/* NULL for any other, so that callers cannot invent names of spans. */
static const char *known_method(rsp_text method)
{
    static const char *const known[] = {"GET",     "POST",  "PUT",     "DELETE", "HEAD",
                                        "OPTIONS", "PATCH", "CONNECT", "TRACE"};
    for (size_t i = 0; i < RSP_COUNT(known); i++) {
        if (rsp_text_is(method, known[i]))
            return known[i];
    }
    return NULL;
}

/* A route's name is its methods, if any, and then its prefix. */
static rsp_text prefix_of(rsp_text route)
{
    const char *slash = memchr(route.data, '/', route.size);
    return rsp_text_skip(route, slash ? (size_t)(slash - route.data) : route.size);
}

/* Returns whether there is one. */
static bool put_error(rsp_buffer *out, const char *type)
{
    put_word(out, "error.type", type);
    return type != NULL;
}

/* For a server, an answer that blames the caller is no error. Returns whether it failed. */
static bool put_call(const proxy_span *span, rsp_buffer *out)
{
    const proxy_call_event *call = &span->call;
    put_text(out, "url.path", span->path);
    put_word(out, "url.scheme", span->is_tls ? "https" : "http");
    put_text(out, "http.route", prefix_of(span->route));
    put_text(out, "client.address", span->client);
    put_number(out, "http.response.status_code", call->status);
    put_word(out, "respite.grpc_code", call->grpc_code);
    put_word(out, "respite.outcome", respite_outcome_name(call->outcome));
    put_word(out, "respite.reason", respite_reason_name(call->reason));
    put_number(out, "respite.attempts", call->attempts);
    put_flag(out, "respite.replayed", call->replayed);
    if (call->status >= 500)
        return put_error(out, rsp_show_decimal(call->status, 1).text);
    if (call->outcome == RESPITE_SUCCEEDED || call->status >= 400)
        return false;
    return put_error(out, call->grpc_code ? call->grpc_code : respite_reason_name(call->reason));
}

/* An endpoint's label is its entry of `url`, perhaps followed by "#PLACE" or " ADDRESS". */
static void put_endpoint(const proxy_span *span, rsp_buffer *out)
{
    put_text(out, "respite.endpoint", span->endpoint);
    rsp_buffer url = {0};
    rsp_buffer_append(&url, span->endpoint.data, span->endpoint.size);
    const char *label = rsp_buffer_text(&url).data, *socket = rsp_endpoint_socket(label);
    if (socket) {
        put_text(out, "server.address", rsp_text_of(socket));
    } else if (strstr(label, "://")) {
        url.size = strcspn(label, "# ");
        url.size -= url.data[url.size - 1] == '/';
        url.data[url.size] = '\0';
        rsp_endpoint_parts parts = rsp_endpoint_split(label);
        put_text(out, "server.address", parts.host);
        put_number(out, "server.port", parts.port);
        rsp_buffer_append(&url, span->path.data, span->path.size);
        put_text(out, "url.full", rsp_buffer_text(&url));
    }
    rsp_buffer_free(&url);
}

static bool put_attempt(const proxy_span *span, rsp_buffer *out)
{
    const proxy_attempt_event *attempt = &span->attempt;
    put_endpoint(span, out);
    put_number(out, "http.request.resend_count", attempt->number - 1);
    put_number(out, "http.response.status_code", attempt->status);
    put_word(out, "respite.grpc_code", attempt->grpc_code);
    put_flag(out, "respite.hedge", attempt->is_hedge);
    put_flag(out, "respite.cancelled", attempt->cancelled);
    put_word(out, "respite.fault", attempt->fault);
    if (attempt->cancelled || attempt->failure == RESPITE_FAILURE_NONE)
        return false;
    put_word(out, "respite.failure", respite_failure_name(attempt->failure));
    if (attempt->failure != RESPITE_FAILURE_STATUS)
        return put_error(out,
                         attempt->timed_out ? "timeout" : respite_failure_name(attempt->failure));
    return put_error(out, attempt->grpc_code ? attempt->grpc_code
                                             : rsp_show_decimal(attempt->status, 1).text);
}

static void put_ids(const proxy_span *span, rsp_buffer *out)
{
    const proxy_trace *trace = &span->trace;
    uint64_t parent = span->is_attempt ? trace->span_id : trace->parent_id;
    uint64_t own =
        span->is_attempt ? proxy_trace_attempt_id(trace, span->attempt.number) : trace->span_id;
    char id[PROXY_TRACEPARENT_SIZE];
    rsp_buffer_puts(out, "\"traceId\":\"");
    rsp_buffer_puts(out, proxy_trace_show_id(trace->trace_id, 2, id));
    rsp_buffer_puts(out, "\",\"spanId\":\"");
    rsp_buffer_puts(out, proxy_trace_show_id(&own, 1, id));
    if (parent != 0) {
        rsp_buffer_puts(out, "\",\"parentSpanId\":\"");
        rsp_buffer_puts(out, proxy_trace_show_id(&parent, 1, id));
    }
    rsp_buffer_puts(out, "\"");
}

static void put_name(const proxy_span *span, const char *method, rsp_buffer *out)
{
    rsp_text prefix = prefix_of(span->route);
    rsp_buffer name = {0};
    rsp_buffer_puts(&name, method ? method : "HTTP");
    if (!span->is_attempt && prefix.size > 0)
        rsp_buffer_printf(&name, " %.*s", RSP_TEXT_ARGS(prefix));
    rsp_buffer_puts(out, ",\"name\":");
    put_string(out, rsp_buffer_text(&name));
    rsp_buffer_free(&name);
}

void proxy_span_write(const proxy_span *span, respite_time epoch, rsp_buffer *out)
{
    const char *method = known_method(span->method);
    rsp_buffer_puts(out, "{");
    put_ids(span, out);
    put_name(span, method, out);
    rsp_buffer_printf(out,
                      ",\"kind\":%d,\"startTimeUnixNano\":\"%" PRId64
                      "\",\"endTimeUnixNano\":\"%" PRId64 "\",\"attributes\":[",
                      span->is_attempt ? KIND_CLIENT : KIND_SERVER, epoch + span->started,
                      epoch + span->ended);
    put_word(out, "http.request.method", method ? method : "_OTHER");
    if (!method)
        put_text(out, "http.request.method_original", span->method);
    put_text(out, "respite.dependency", span->dependency);
    bool failed = span->is_attempt ? put_attempt(span, out) : put_call(span, out);
    rsp_buffer_puts(out, failed ? "],\"status\":{\"code\":2}}" : "]}");
}
