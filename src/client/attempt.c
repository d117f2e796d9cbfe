#include "client/attempt.h"

#include "base/units.h"
#include "policy/settings.h"

#include <stdio.h>

#define DETAIL_SIZE sizeof((respite_attempt){0}.detail)

static respite_call *call_of(const rsp_curl_attempt *attempt)
{
    return &attempt->setup->call->call;
}

static const respite_request *request_of(const rsp_curl_attempt *attempt)
{
    return &attempt->setup->request->given;
}

static respite_error *error_of(const rsp_curl_attempt *attempt)
{
    return &attempt->setup->response->error;
}

/* ---- Ending ---- */

static respite_attempt *close_attempt(rsp_curl_attempt *attempt)
{
    if (attempt->setup->claimed)
        attempt->claim_ending = rsp_transfer_claim_ending(attempt->transfer);
    rsp_connector_release(&attempt->connector, false, false, attempt->now);
    rsp_sender_free(&attempt->sender);
    rsp_receiver_free(&attempt->receiver);
    rsp_buffer_free(&attempt->redirects.heads);
    rsp_url_free(&attempt->url);
    attempt->open = false;
    respite_attempt *record = rsp_response_attempt(attempt->setup->response, attempt->index);
    record->duration = attempt->now - attempt->started;
    return record;
}

void rsp_curl_attempt_drop(rsp_curl_attempt *attempt, respite_time now)
{
    attempt->now = now;
    respite_attempt *record = close_attempt(attempt);
    record->failure = attempt->transfer->stage;
    record->dropped = true;
    snprintf(record->detail, sizeof record->detail, "another attempt answered first");
}

/* A server's words may be anything, and these are meant for logs and terminals. */
static void set_detail(respite_attempt *record, const char *detail)
{
    size_t size = 0;
    for (; detail[size] && size + 1 < sizeof record->detail; size++)
        record->detail[size] =
            (char)(detail[size] >= ' ' && detail[size] <= '~' ? detail[size] : '?');
    record->detail[size] = '\0';
}

static void finish(rsp_curl_attempt *attempt, const respite_ending *ending, const char *detail)
{
    set_detail(rsp_response_attempt(attempt->setup->response, attempt->index), detail);
    respite_attempt *record = close_attempt(attempt);
    record->failure = ending->failure;
    record->status = ending->status;
    record->timed_out = (ending->facts & RESPITE_FACT_TIMED_OUT) != 0;
    if (ending->failure == RESPITE_FAILURE_NONE)
        error_of(attempt)->code = RESPITE_OK; /* the other lane's trouble no longer matters */
    respite_finish(call_of(attempt), attempt->transfer->lane, ending, attempt->now);
}

static void inspect(const rsp_curl_attempt *attempt)
{
    const respite_request *request = request_of(attempt);
    const rsp_curl_connection *connection = attempt->connector.connection;
    if (request->inspect && connection && connection->running)
        request->inspect(connection->easy, request->context);
}

static void fail(rsp_curl_attempt *attempt, rsp_cause cause, const char *detail)
{
    inspect(attempt);
    respite_ending ending = rsp_transfer_judge_failure(attempt->transfer, cause);
    rsp_response_forget_answer(attempt->setup->response);
    finish(attempt, &ending, detail);
}

/* The response's error says what stopped it. */
static void fail_on_our_side(rsp_curl_attempt *attempt)
{
    fail(attempt, RSP_CAUSE_OURS, error_of(attempt)->message);
}

static void fail_for_memory(rsp_curl_attempt *attempt)
{
    rsp_fail(error_of(attempt), RESPITE_ERROR_MEMORY, "out of memory or file descriptors");
    fail_on_our_side(attempt);
}

void rsp_curl_attempt_cancel(rsp_curl_attempt *attempt, respite_time now)
{
    attempt->now = now;
    fail(attempt, RSP_CAUSE_ABANDONED, "cancelled");
}

/* With one attempt, the default total is that attempt's limit, which is then the one to raise. */
static const char *name_of_total(const respite_policy *policy)
{
    return policy->retry.attempts == 1 && !rsp_policy_is_given(policy, "timeout.total")
               ? "timeout.attempt"
               : "timeout.total";
}

static void time_out(rsp_curl_attempt *attempt)
{
    static const char *const waits[][2] = {
        [RESPITE_FAILURE_DNS] = {"no answer from DNS", "timeout.dns"},
        [RESPITE_FAILURE_CONNECT] = {"not connected", "timeout.connect"},
        [RESPITE_FAILURE_TLS] = {"no TLS handshake", "timeout.tls"},
        [RESPITE_FAILURE_SEND] = {"request still not sent", "timeout.stall"},
        [RESPITE_FAILURE_HEADERS] = {"no answer", "timeout.headers"},
        [RESPITE_FAILURE_BODY] = {"answer still not complete", "timeout.stall"}};
    const respite_call *call = call_of(attempt);
    const char *const *wait = waits[attempt->transfer->stage];
    const char *limit = wait[1];
    if (attempt->now >= rsp_call_total_deadline(call))
        limit = name_of_total(rsp_call_policy(call));
    else if (attempt->now >= rsp_call_deadline(call))
        limit = "the caller's deadline";
    else if (attempt->now >= respite_attempt_deadline(call, attempt->transfer->lane))
        limit = "timeout.attempt";
    char detail[DETAIL_SIZE];
    snprintf(detail, sizeof detail, "%s after %s (%s)", wait[0],
             rsp_show_elapsed(attempt->now - attempt->started).text, limit);
    fail(attempt, RSP_CAUSE_TIMED_OUT, detail);
}

/* ---- Requests ---- */

static void start_transfer(rsp_curl_attempt *attempt)
{
    rsp_curl_connection *connection = attempt->connector.connection;
    struct curl_slist *range = rsp_sink_range(attempt->setup->sink);
    if (!rsp_sender_prepare(&attempt->sender, connection, attempt->protocol, attempt->url.text,
                            range, attempt->now)) {
        fail_on_our_side(attempt);
        return;
    }
    attempt->transfer->error_text = connection->message;
    rsp_receiver_prepare(&attempt->receiver, range != NULL);
    if (rsp_connection_needs_callbacks(connection, attempt, attempt->transfer)) {
        rsp_transfer_set_callbacks(attempt->transfer, connection->easy);
        rsp_receiver_set_callbacks(&attempt->receiver, connection->easy);
        rsp_connector_set_callbacks(&attempt->connector, connection->easy);
    }
    if (!rsp_connector_start_transfer(&attempt->connector))
        fail_for_memory(attempt);
}

static void proceed(rsp_curl_attempt *attempt, rsp_connector_state state)
{
    char detail[DETAIL_SIZE];
    switch (state) {
    case RSP_CONNECTOR_LOOKING_UP:
        rsp_transfer_restart(attempt->transfer, attempt->now);
        break;
    case RSP_CONNECTOR_READY:
        start_transfer(attempt);
        break;
    case RSP_CONNECTOR_NO_NAME:
        snprintf(detail, sizeof detail, "cannot resolve %.80s: %s", attempt->connector.failed_name,
                 attempt->connector.failure);
        fail(attempt, RSP_CAUSE_BROKE, detail);
        break;
    case RSP_CONNECTOR_TIMED_OUT:
        time_out(attempt);
        break;
    case RSP_CONNECTOR_NO_MEMORY:
        fail_for_memory(attempt);
        break;
    }
}

static bool find_first_url(rsp_curl_attempt *attempt)
{
    const rsp_request *request = attempt->setup->request;
    rsp_connector *connector = &attempt->connector;
    if (request->url.text) {
        attempt->url = request->url;
        return rsp_connector_hold(connector, &request->url.origin, attempt->now);
    }
    return rsp_connector_hold(connector, NULL, attempt->now) &&
           !rsp_url_join(&attempt->url, connector->cluster->configured, request->given.url, NULL);
}

void rsp_curl_attempt_start(rsp_curl_attempt *attempt, const rsp_attempt_setup *setup,
                            unsigned lane, respite_time now)
{
    respite_response *response = setup->response;
    rsp_transfer *transfer = rsp_transfer_start(setup->call, lane, now);
    *attempt = (rsp_curl_attempt){
        .open = true,
        .index = rsp_response_add_attempt(response),
        .setup = setup,
        .transfer = transfer,
        .started = now,
        .now = now,
        .protocol = setup->request->chosen.policy->protocol,
        .sender = {setup->request, transfer, &attempt->redirects, &response->error},
        .receiver = {setup->request, transfer, setup->sink, response, &attempt->redirects,
                     &attempt->url, setup->claimed}};
    rsp_connector_init(&attempt->connector, setup->pool, request_of(attempt), transfer);
    response->error.code = RESPITE_OK;
    response->error.message[0] = '\0';
    if (!rsp_sink_begin_attempt(setup->sink))
        fail_on_our_side(attempt);
    else if (!find_first_url(attempt))
        fail_for_memory(attempt);
    else
        proceed(attempt, rsp_connector_begin(&attempt->connector, now));
}

/* ---- Answers ---- */

/* Some part of the file came that is not the rest of what the sink holds. */
static void fail_to_resume(rsp_curl_attempt *attempt)
{
    if (!rsp_sink_give_up_resuming(attempt->setup->sink))
        respite_hand_on(call_of(attempt));
    fail(attempt, RSP_CAUSE_BROKE, "the answer is not the rest of the same file");
}

static void ask_judge(rsp_curl_attempt *attempt)
{
    const respite_request *request = request_of(attempt);
    respite_verdict verdict = {0};
    request->judge(attempt->setup->response, &verdict, request->context);
    attempt->now = respite_now();
    rsp_transfer_take_verdict(attempt->transfer, &verdict);
}

/* `unfollowed` says why a redirect is the last word, or is NULL. */
static void end_with_answer(rsp_curl_attempt *attempt, const char *unfollowed)
{
    rsp_receiver *receiver = &attempt->receiver;
    /* Asked first, since keeping a held answer may open the sink for it. */
    bool is_held = !receiver->streaming && receiver->fit != RSP_FIT_CONTINUES;
    if (!rsp_receiver_keep(receiver)) {
        fail_on_our_side(attempt);
        return;
    }
    if (receiver->fit == RSP_FIT_CONTINUES && !rsp_sink_is_whole(attempt->setup->sink)) {
        fail_to_resume(attempt);
        return;
    }
    attempt->transfer->is_whole = true;
    if (receiver->fit == RSP_FIT_COMPLETE)
        attempt->transfer->answer.status = 200;
    else if (request_of(attempt)->judge && is_held && !unfollowed)
        ask_judge(attempt);
    respite_ending ending = rsp_transfer_judge_answer(attempt->transfer);
    if (unfollowed && ending.failure == RESPITE_FAILURE_NONE) {
        ending.failure = RESPITE_FAILURE_STATUS;
        ending.facts |= RESPITE_FACT_PERHAPS;
    }
    char detail[DETAIL_SIZE];
    detail[0] = '\0';
    if (ending.failure != RESPITE_FAILURE_NONE) {
        const char *status = strchr(attempt->setup->response->status_line, ' ');
        const char *why = attempt->transfer->verdict.failed ? "judged a failure" : unfollowed;
        snprintf(detail, sizeof detail, "%.60s%s%s", status ? status + 1 : "", why ? ": " : "",
                 why ? why : "");
    }
    finish(attempt, &ending, detail);
}

static void follow_redirect(rsp_curl_attempt *attempt, bool reusable)
{
    rsp_connector *connector = &attempt->connector;
    rsp_origin before = attempt->url.origin;
    const char *refusal =
        rsp_redirect_follow(&attempt->redirects, request_of(attempt), attempt->transfer,
                            &attempt->receiver.head, &attempt->url, error_of(attempt));
    /* Within an origin it stays at its endpoint, which may be a Unix socket. */
    bool stays = rsp_origin_is_same(&attempt->url.origin, &before);
    rsp_connector_release(connector, reusable, stays, attempt->now);
    if (refusal) {
        end_with_answer(attempt, refusal);
        return;
    }
    rsp_transfer_follow(attempt->transfer, attempt->now);
    if (!stays)
        attempt->protocol = RSP_PROTOCOL_AUTO; /* the setting speaks of the dependency alone */
    if (stays || rsp_connector_hold(connector, &attempt->url.origin, attempt->now))
        proceed(attempt, rsp_connector_begin(connector, attempt->now));
    else
        fail_for_memory(attempt);
}

static void end_answered_transfer(rsp_curl_attempt *attempt)
{
    bool reusable = attempt->transfer->sent >= attempt->transfer->to_send;
    inspect(attempt);
    if (attempt->receiver.is_redirect) {
        follow_redirect(attempt, reusable);
    } else {
        rsp_connector_release(&attempt->connector, reusable, false, attempt->now);
        end_with_answer(attempt, NULL);
    }
}

/* ---- Transfers with no answer ---- */

/* Whether an HTTP/2 server said that it did not process the request (RFC 9113, section 8.7). */
static bool was_refused(const rsp_curl_attempt *attempt)
{
    const rsp_transfer *transfer = attempt->transfer;
    const rsp_curl_connection *connection = attempt->connector.connection;
    return rsp_stage_has_sent(transfer->stage) && transfer->answer.status == 0 &&
           (connection->stream_refused || transfer->needs_http1 ||
            (transfer->resend_stopped && !transfer->reused));
}

/* Once is routine, as when a server restarts. Any more is for the engine to decide. */
static void resend_or_fail(rsp_curl_attempt *attempt)
{
    rsp_transfer *transfer = attempt->transfer;
    if (transfer->resent) {
        transfer->unprocessed = true;
        fail(attempt, RSP_CAUSE_BROKE, "the server refused the stream");
        return;
    }
    transfer->resent = true;
    if (transfer->needs_http1)
        attempt->protocol = RSP_PROTOCOL_HTTP1;
    rsp_transfer_restart(transfer, attempt->now);
    proceed(attempt, rsp_connector_reconnect(&attempt->connector));
}

static const char *explain(const rsp_curl_attempt *attempt, CURLcode result)
{
    const char *message = attempt->connector.connection->message;
    if (attempt->transfer->resend_stopped || result == CURLE_GOT_NOTHING)
        return "the connection closed with no answer";
    if (result == CURLE_OK)
        return "the connection closed inside the answer's headers";
    if (strstr(message, "Unsupported proxy")) /* it goes on to quote the password */
        return "the proxy's URL cannot be used (see http_proxy, https_proxy and all_proxy)";
    return message[0] ? message : curl_easy_strerror(result);
}

static void end_failed_transfer(rsp_curl_attempt *attempt, CURLcode result)
{
    rsp_connector *connector = &attempt->connector;
    int socket_errno = connector->connection->socket_errno;
    if (connector->name_refused) /* it wanted the name in order to resend */
        attempt->transfer->resend_stopped = true;
    rsp_cause cause = rsp_transfer_diagnose(attempt->transfer, result);
    if (attempt->sender.failed || attempt->receiver.failed) {
        fail_on_our_side(attempt);
    } else if (attempt->receiver.fit == RSP_FIT_WRONG) {
        fail_to_resume(attempt);
    } else if (socket_errno) {
        rsp_fail(error_of(attempt), RESPITE_ERROR_SYSTEM, "cannot make a socket: %s",
                 strerror(socket_errno));
        fail_on_our_side(attempt);
    } else if (was_refused(attempt)) {
        resend_or_fail(attempt);
    } else if (rsp_connector_has_next(connector, attempt->now)) {
        proceed(attempt, rsp_connector_try_next(connector, attempt->now));
    } else if (cause == RSP_CAUSE_TIMED_OUT) {
        time_out(attempt);
    } else {
        fail(attempt, cause, explain(attempt, result));
    }
}

/* ---- Waiting ---- */

const rsp_sockets *rsp_curl_attempt_sockets(const rsp_curl_attempt *attempt)
{
    return rsp_connector_sockets(&attempt->connector);
}

respite_time rsp_curl_attempt_due(const rsp_curl_attempt *attempt, respite_time now)
{
    return rsp_connector_due(&attempt->connector, now);
}

static void keep_waiting(rsp_curl_attempt *attempt)
{
    rsp_connector *connector = &attempt->connector;
    rsp_transfer_notice_connection(attempt->transfer, attempt->now);
    if (attempt->now < rsp_connector_deadline(connector))
        return;
    if (rsp_connector_has_next(connector, attempt->now))
        proceed(attempt, rsp_connector_try_next(connector, attempt->now));
    else
        time_out(attempt);
}

static void drive_transfer(rsp_curl_attempt *attempt, const struct pollfd *polled, size_t count)
{
    rsp_connector *connector = &attempt->connector;
    CURLcode result = CURLE_OK;
    /* libcurl would write before it asked us, and the process may have been stopped for long. */
    if (rsp_transfer_is_overdue(attempt->transfer, attempt->now)) {
        time_out(attempt);
        return;
    }
    bool ended = rsp_connection_drive(connector->connection, polled, count, attempt->now, &result);
    attempt->now = respite_now();
    if (!ended)
        keep_waiting(attempt);
    else if (rsp_transfer_is_answered(attempt->transfer, result))
        end_answered_transfer(attempt);
    else if (connector->name_refused && !rsp_stage_has_sent(attempt->transfer->stage))
        proceed(attempt, rsp_connector_supply_name(connector, result, attempt->now));
    else
        end_failed_transfer(attempt, result);
}

respite_time rsp_curl_attempt_drive(rsp_curl_attempt *attempt, const struct pollfd *polled,
                                    size_t count, respite_time now)
{
    attempt->now = now;
    if (rsp_connector_is_looking_up(&attempt->connector))
        proceed(attempt, rsp_connector_drive_lookup(&attempt->connector, polled, count, now));
    else
        drive_transfer(attempt, polled, count);
    return attempt->now;
}
