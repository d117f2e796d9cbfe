#include "proxy/exchange/problem.h"

#include <stdio.h>

#define PROXY_STATUS "respite; error="
#define MAX_FIELDS (5 + PROXY_VERDICT_FIELDS)
#define MAX_TEXT (3 * PROXY_COUNT_SIZE + 64)

/* ---- Why ---- */

typedef struct explanation {
    const char *error, *detail;
} explanation;

static const explanation breakages[] = {
    [RESPITE_FAILURE_DNS] = {"dns_error", "the dependency's name could not be looked up"},
    [RESPITE_FAILURE_CONNECT] = {"connection_refused", "the dependency could not be reached"},
    [RESPITE_FAILURE_TLS] = {"tls_protocol_error", "the TLS handshake failed"},
    [RESPITE_FAILURE_SEND] = {"connection_terminated",
                              "the connection closed while the request was being sent"},
    [RESPITE_FAILURE_HEADERS] = {"connection_terminated",
                                 "the connection closed before an answer came"},
    [RESPITE_FAILURE_BODY] = {"http_response_incomplete", "the answer broke off"},
};

static const explanation timeouts[] = {
    [RESPITE_FAILURE_DNS] = {"dns_timeout", "looking up the dependency's name timed out"},
    [RESPITE_FAILURE_CONNECT] = {"connection_timeout", "connecting to the dependency timed out"},
    [RESPITE_FAILURE_TLS] = {"connection_timeout", "the TLS handshake timed out"},
    [RESPITE_FAILURE_SEND] = {"connection_write_timeout", "sending the request timed out"},
    [RESPITE_FAILURE_HEADERS] = {"http_response_timeout", "no answer came in time"},
    [RESPITE_FAILURE_BODY] = {"connection_read_timeout", "the answer's body timed out"},
};

static explanation explain_attempt(proxy_trouble trouble, respite_failure failure)
{
    switch (trouble) {
    case PROXY_TROUBLE_TIMED_OUT:
        return timeouts[failure];
    case PROXY_TROUBLE_UNPROCESSED:
        return (explanation){"connection_refused", "the dependency refused the request unread"};
    case PROXY_TROUBLE_MALFORMED:
        return (explanation){"http_protocol_error", "the dependency's answer is malformed"};
    case PROXY_TROUBLE_CERTIFICATE:
        return (explanation){"tls_certificate_error", "a certificate was not accepted"};
    case PROXY_TROUBLE_SLOW_CALLER:
        return (explanation){"http_request_error", "the request's body took too long to arrive"};
    case PROXY_TROUBLE_EXHAUSTED:
        return (explanation){"proxy_internal_error", "the proxy is out of memory or descriptors"};
    default:
        return breakages[failure == RESPITE_FAILURE_NONE || failure == RESPITE_FAILURE_STATUS
                             ? RESPITE_FAILURE_BODY
                             : failure];
    }
}

static explanation explain_no_attempt(respite_refusal refusal)
{
    switch (refusal) {
    case RESPITE_REFUSAL_NONE:
        return (explanation){"http_response_timeout", "too little time was left for an attempt"};
    case RESPITE_REFUSAL_BREAKER:
    case RESPITE_REFUSAL_RETRY_AFTER:
        return (explanation){"destination_unavailable", rsp_refusal_text(refusal)};
    default:
        return (explanation){"connection_limit_reached", rsp_refusal_text(refusal)};
    }
}

static proxy_problem problem_with(const proxy_call *call, int status, explanation why)
{
    return (proxy_problem){.status = status,
                           .error = why.error,
                           .detail = why.detail,
                           .dependency = call->context.target->config->name,
                           .verdict = call->verdict,
                           .failure = call->last.ending.failure,
                           .grpc_code = rsp_grpc_code_of_refusal(status)};
}

proxy_problem proxy_problem_of_call(const proxy_call *call)
{
    const proxy_attempt_result *last = &call->last;
    const respite_ending *ending = call->verdict.attempts > 0 ? &last->ending : NULL;
    int status = rsp_gateway_status(&call->engine, ending);
    if (last->trouble == PROXY_TROUBLE_EXHAUSTED)
        status = 503;
    if (status == 504 && last->trouble == PROXY_TROUBLE_SLOW_CALLER &&
        !call->context.upload->is_whole)
        status = 408;
    proxy_problem problem =
        problem_with(call, status,
                     ending ? explain_attempt(last->trouble, ending->failure)
                            : explain_no_attempt(respite_call_refusal(&call->engine)));
    problem.note = last->note;
    problem.retry_after = rsp_call_retry_after(&call->engine, call->context.loop->now);
    if (call->verdict.reason == RESPITE_REASON_BREAKER)
        problem.retry_after = rsp_max(problem.retry_after, 1);
    bool is_late = status == 408 || status == 504 || rsp_call_met_callers_deadline(&call->engine);
    problem.grpc_code = is_late ? RSP_GRPC_DEADLINE_EXCEEDED : RSP_GRPC_UNAVAILABLE;
    return problem;
}

proxy_problem proxy_problem_of_refusal(const proxy_call *call, int status, const char *detail)
{
    const char *error = status == 503 ? "proxy_internal_response" : "http_request_error";
    return problem_with(call, status, (explanation){error, detail});
}

proxy_problem proxy_problem_of_denial(const proxy_call *call, const rsp_reply *denial,
                                      rsp_text body)
{
    proxy_problem problem = problem_with(call, denial->status,
                                         (explanation){"proxy_internal_response", denial->detail});
    problem.retry_after = denial->retry_after * RESPITE_SECOND;
    problem.body = body;
    return problem;
}

/* ---- How it is said ---- */

static int64_t rounded_up(respite_time time, respite_time unit)
{
    return time / unit + (time % unit > 0);
}

static void put_proxy_status(proxy_field_list *fields, const char *error)
{
    rsp_text value = proxy_field_list_store(fields, rsp_text_of(PROXY_STATUS));
    value.size += proxy_field_list_store(fields, rsp_text_of(error)).size;
    proxy_field_list_add(fields, (rsp_header){rsp_text_of("Proxy-Status"), value});
}

bool proxy_problem_render(const proxy_problem *problem, proxy_memory *memory,
                          proxy_field_list *fields, rsp_buffer *body)
{
    if (!proxy_field_list_open(fields, memory, MAX_FIELDS, MAX_TEXT))
        return false;
    proxy_field_list_put(fields, "Content-Type", RSP_PROBLEM_TYPE);
    proxy_field_list_put(fields, "Cache-Control", "no-store");
    put_proxy_status(fields, problem->error);
    if (problem->retry_after > 0)
        proxy_field_list_put_count(fields, "Retry-After",
                                   rounded_up(problem->retry_after, RESPITE_SECOND));
    if (problem->body.size > 0)
        rsp_buffer_append(body, problem->body.data, problem->body.size);
    else
        rsp_problem_write(body, &(rsp_problem){.status = problem->status,
                                               .detail = problem->detail,
                                               .note = problem->note,
                                               .dependency = problem->dependency,
                                               .outcome = problem->verdict.outcome,
                                               .reason = problem->verdict.reason,
                                               .failure = problem->failure,
                                               .attempts = problem->verdict.attempts});
    return true;
}

/* Without memory for a body, the head still has the verdict. */
static void send_over_http(const proxy_problem *problem, proxy_reply *reply)
{
    proxy_field_list fields;
    rsp_buffer json = {0};
    if (!proxy_problem_render(problem, &reply->loop->memory, &fields, &json))
        return;
    rsp_text body = json.failed ? rsp_text_of("") : rsp_buffer_text(&json);
    rsp_head head = {.status = problem->status,
                     .phrase = rsp_text_of(rsp_problem_title(problem->status)),
                     .fields = proxy_field_list_view(&fields),
                     .length = (int64_t)body.size,
                     .has_body =
                         body.size > 0 && !rsp_text_is(reply->request->head.method, "HEAD")};
    body.size = head.has_body ? body.size : 0;
    proxy_reply_send(reply, &(rsp_part){&head, body, .last = true}, &problem->verdict);
    proxy_field_list_close(&fields);
    rsp_buffer_free(&json);
}

/* Trailers-only, or the trailers of an answer that has begun. */
static void send_over_grpc(const proxy_problem *problem, proxy_reply *reply)
{
    proxy_field_list fields;
    if (!proxy_field_list_open(&fields, &reply->loop->memory, MAX_FIELDS, MAX_TEXT))
        return;
    char text[sizeof(rsp_grpc_message)];
    snprintf(text, sizeof text, "respite: %s%s%s", problem->detail, problem->note ? ": " : "",
             problem->note ? problem->note : "");
    rsp_grpc_message message = rsp_grpc_show_message(rsp_text_of(text));
    bool has_begun = reply->status != 0;
    if (!has_begun)
        proxy_field_list_put(&fields, "Content-Type", RSP_GRPC_CONTENT_TYPE);
    proxy_field_list_put_count(&fields, RSP_HEADER_GRPC_STATUS,
                               proxy_verdict_grpc_code(&problem->verdict, problem->grpc_code));
    proxy_field_list_put(&fields, RSP_HEADER_GRPC_MESSAGE, message.text);
    put_proxy_status(&fields, problem->error);
    if (problem->retry_after > 0)
        proxy_field_list_put_count(&fields, RSP_HEADER_GRPC_PUSHBACK,
                                   rounded_up(problem->retry_after, RESPITE_MILLISECOND));
    rsp_head head = {.status = 200,
                     .phrase = rsp_text_of("OK"),
                     .fields = proxy_field_list_view(&fields),
                     .length = -1};
    rsp_part part = has_begun ? (rsp_part){.last = true, .trailers = head.fields}
                              : (rsp_part){&head, .last = true};
    proxy_reply_send(reply, &part, &problem->verdict);
    proxy_field_list_close(&fields);
}

void proxy_problem_send(const proxy_problem *problem, proxy_reply *reply)
{
    bool has_begun = reply->status != 0;
    if (has_begun ? proxy_reply_is_between_messages(reply) : reply->request->is_grpc)
        send_over_grpc(problem, reply);
    else if (!has_begun)
        send_over_http(problem, reply);
    proxy_reply_reset(reply, has_begun ? PROXY_TROUBLE_BROKE : PROXY_TROUBLE_EXHAUSTED);
}
