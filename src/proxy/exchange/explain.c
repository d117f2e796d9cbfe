/* Replies for an exchange that has no answer from the dependency to give, and says why. */
#include "proxy/exchange/exchange.h"

#include "base/units.h"
#include "proxy/exchange/problem.h"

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

static explanation explain_no_attempt(respite_reason reason)
{
    if (reason == RESPITE_REASON_BREAKER)
        return (explanation){"destination_unavailable",
                             "the breaker is open, because the dependency has been failing"};
    if (reason == RESPITE_REASON_OVERLOAD)
        return (explanation){"connection_limit_reached",
                             "the dependency has as many calls as limit.concurrency allows"};
    return (explanation){"http_response_timeout", "too little time was left for an attempt"};
}

static int status_of_call(const proxy_exchange *exchange)
{
    bool attempted = exchange->verdict.attempts > 0;
    int status = rsp_gateway_status(&exchange->call, attempted ? &exchange->last.ending : NULL);
    if (exchange->last.trouble == PROXY_TROUBLE_EXHAUSTED)
        return 503;
    bool is_callers_fault = exchange->last.trouble == PROXY_TROUBLE_SLOW_CALLER &&
                            exchange->upload.state == PROXY_UPLOAD_OPEN;
    return status == 504 && is_callers_fault ? 408 : status;
}

static proxy_problem problem_of(const proxy_exchange *exchange)
{
    const proxy_verdict *verdict = &exchange->verdict;
    proxy_problem problem = {.dependency = exchange->site->service->config->name,
                             .verdict = *verdict,
                             .failure = exchange->last.ending.failure};
    explanation why;
    if (exchange->refusal.status != 0) {
        problem.status = exchange->refusal.status;
        why =
            (explanation){problem.status == 503 ? "proxy_internal_response" : "http_request_error",
                          exchange->refusal.detail};
    } else {
        problem.status = status_of_call(exchange);
        problem.note = exchange->last.note;
        why = verdict->attempts > 0 ? explain_attempt(exchange->last.trouble, problem.failure)
                                    : explain_no_attempt(verdict->reason);
    }
    problem.error = why.error;
    problem.detail = why.detail;
    return problem;
}

static int64_t seconds_until_probes(const proxy_exchange *exchange)
{
    respite_dependency *dependency = exchange->site->service->dependency;
    respite_time wait = rsp_dependency_status_at(dependency, proxy_now(exchange)).breaker_open_for;
    return rsp_max((wait + RESPITE_SECOND - 1) / RESPITE_SECOND, 1);
}

void proxy_explain_call(proxy_exchange *exchange)
{
    proxy_problem problem = problem_of(exchange);
    proxy_bytes *out = &exchange->reply.bytes;
    /* While the record is in flight, a retry is how the caller learns of a late answer. */
    if (exchange->answer && exchange->answer->is_late)
        exchange->verdict.forbids_retry = false;
    proxy_reply_start(exchange, problem.status, rsp_text_of(proxy_problem_title(problem.status)));
    proxy_problem_put_fields(out, problem.error);
    if (problem.verdict.reason == RESPITE_REASON_BREAKER)
        proxy_put_count(out, "Retry-After", seconds_until_probes(exchange));
    char *json = proxy_problem_json(&problem);
    proxy_reply_finish(exchange, rsp_text_of(json ? json : ""));
    free(json);
}

static void replay(proxy_exchange *exchange, const rsp_stored_answer *stored)
{
    rsp_count_replay(exchange->site->service->dependency);
    exchange->reply.replayed = true;
    proxy_reply_start(exchange, stored->status, stored->phrase);
    rsp_header field;
    for (rsp_text rest = stored->headers; rsp_stored_header_next(&rest, &field);)
        proxy_reply_put_field(exchange, field);
    proxy_put_text(&exchange->reply.bytes, RSP_HEADER_REPLAYED, "true");
    proxy_reply_finish(exchange, stored->body);
}

void proxy_explain_decision(proxy_exchange *exchange, const rsp_reply *decision)
{
    proxy_bytes *out = &exchange->reply.bytes;
    if (decision->replayed) {
        replay(exchange, &decision->stored);
        return;
    }
    proxy_reply_start(exchange, decision->status, rsp_text_of(decision->title));
    proxy_problem_put_fields(out, "proxy_internal_response");
    if (decision->retry_after > 0)
        proxy_put_count(out, "Retry-After", decision->retry_after);
    rsp_buffer json = {0};
    rsp_reply_write_problem(&json, decision, exchange->site->service->config->name);
    proxy_reply_finish(exchange, json.failed ? rsp_text_of("") : rsp_buffer_text(&json));
    rsp_buffer_free(&json);
}
