/* Follows a transfer through libcurl's callbacks, as its error codes do not say what was sent. */
#include "client/transfer.h"

#include "base/units.h"
#include "client/header_line.h"
#include "client/pool/connection.h"

#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

/* The headers that we add. libcurl passes over an empty line. */
enum { EXPECT_LINE, BAGGAGE_LINE, KEY_LINE, ATTEMPT_LINE, TIMEOUT_LINE, LINE_COUNT };
static char no_line[] = "";

static void enter(rsp_transfer *transfer, respite_failure stage, respite_time now)
{
    transfer->stage = stage;
    transfer->since = now;
}

static bool has_sent(const rsp_transfer *transfer)
{
    return rsp_stage_has_sent(transfer->stage);
}

static bool is_write(const rsp_transfer *transfer)
{
    return !(transfer->owner->request.flags & RESPITE_READ_ONLY);
}

void rsp_transfer_restart(rsp_transfer *transfer, respite_time now)
{
    enter(transfer, RESPITE_FAILURE_DNS, now);
    transfer->sockets[0] = transfer->sockets[1] = CURL_SOCKET_BAD;
    transfer->sent = transfer->to_send = transfer->received = transfer->to_receive = 0;
    transfer->reused = transfer->needs_http1 = transfer->timed_out = transfer->resend_stopped =
        false;
    transfer->answer.status = 0;
}

rsp_transfer *rsp_transfer_start(rsp_curl_call *call, unsigned lane, respite_time now)
{
    rsp_transfer *transfer = &call->transfers[lane];
    *transfer = (rsp_transfer){.owner = call,
                               .lane = lane,
                               .header_function = call->options.header_function,
                               .header_data = call->options.header_data,
                               .guarded = CURL_SOCKET_BAD};
    rsp_transfer_restart(transfer, now);
    return transfer;
}

bool rsp_transfer_is_told_unknown(const rsp_transfer *transfer)
{
    return transfer->answer.outcome_unknown && is_write(transfer);
}

/*
 * Some servers say 301 for "moved", and some after a POST that they have done. Neither a GET nor a
 * second write is right for both.
 */
bool rsp_transfer_ends_at_redirect(rsp_transfer *transfer)
{
    if (transfer->answer.status == 301 && is_write(transfer) && !transfer->redirected &&
        !rsp_method_follows_move(transfer->owner->options.method))
        transfer->redirected = transfer->must_stop = true;
    return transfer->must_stop;
}

void rsp_transfer_follow(rsp_transfer *transfer, respite_time now)
{
    if (rsp_transfer_ends_at_redirect(transfer) || transfer->answer.status == 302 ||
        transfer->answer.status == 303 || rsp_transfer_is_told_unknown(transfer))
        transfer->redirected = true;
    rsp_transfer_restart(transfer, now);
}

/* ---- Where it has got to ---- */

/* libcurl counts each redirect and challenge that it answers, but not its silent resends. */
static void notice_new_round(rsp_transfer *transfer, respite_time now)
{
    long round = 0;
    if (transfer->answer.status < 300 ||
        curl_easy_getinfo(transfer->easy, CURLINFO_REDIRECT_COUNT, &round) != CURLE_OK ||
        round == transfer->round)
        return;
    transfer->round = round;
    rsp_transfer_follow(transfer, now);
}

void rsp_transfer_notice_connection(rsp_transfer *transfer, respite_time now)
{
    for (size_t i = 0; i < 2 && transfer->stage == RESPITE_FAILURE_CONNECT; i++) {
        struct sockaddr_storage peer;
        socklen_t size = sizeof peer;
        if (transfer->sockets[i] != CURL_SOCKET_BAD &&
            getpeername(transfer->sockets[i], (struct sockaddr *)&peer, &size) == 0)
            enter(transfer, RESPITE_FAILURE_TLS, now);
    }
}

static rsp_phase phase_of(respite_failure stage)
{
    switch (stage) {
    case RESPITE_FAILURE_DNS:
        return RSP_PHASE_DNS;
    case RESPITE_FAILURE_CONNECT:
        return RSP_PHASE_CONNECT;
    case RESPITE_FAILURE_TLS:
        return RSP_PHASE_TLS;
    case RESPITE_FAILURE_HEADERS:
        return RSP_PHASE_HEADERS;
    default:
        return RSP_PHASE_STALL;
    }
}

respite_time rsp_transfer_deadline(const rsp_transfer *transfer)
{
    return rsp_phase_deadline(&transfer->owner->call, transfer->lane, phase_of(transfer->stage),
                              transfer->since);
}

respite_time rsp_boot_clock(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * RESPITE_SECOND + now.tv_nsec;
}

bool rsp_transfer_is_overdue(rsp_transfer *transfer, respite_time now)
{
    if (is_write(transfer) && transfer->stage != RESPITE_FAILURE_BODY)
        now = rsp_max(now, rsp_boot_clock() - transfer->owner->boot_offset);
    if (now < respite_attempt_deadline(&transfer->owner->call, transfer->lane))
        return false;
    if (transfer->stage == RESPITE_FAILURE_DNS) /* it had its address, or a pooled connection */
        transfer->stage = RESPITE_FAILURE_CONNECT;
    transfer->timed_out = true;
    return true;
}

static void notice_bytes(rsp_transfer *transfer, curl_off_t to_send, curl_off_t sent,
                         curl_off_t received, respite_time now)
{
    if (sent != transfer->sent || received != transfer->received)
        transfer->since = now;
    transfer->to_send = to_send;
    transfer->sent = sent;
    transfer->received = received;
    if (transfer->stage != RESPITE_FAILURE_BODY)
        transfer->stage = sent < to_send ? RESPITE_FAILURE_SEND : RESPITE_FAILURE_HEADERS;
}

/* Only the error's text tells of this, and libcurl clears that when it connects again. */
static void notice_downgrade(rsp_transfer *transfer)
{
    const char *text = transfer->error_text;
    if (text && text[0] && strstr(text, "HTTP_1_1_REQUIRED"))
        transfer->needs_http1 = true;
}

static int on_progress(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    rsp_transfer *transfer = context;
    if (!rsp_lane_is_open(&transfer->owner->call, transfer->lane))
        return 1;
    respite_time now = respite_now();
    notice_new_round(transfer, now);
    rsp_transfer_notice_connection(transfer, now);
    notice_downgrade(transfer);
    transfer->to_receive = to_receive;
    if (has_sent(transfer) && !transfer->resend_stopped)
        notice_bytes(transfer, to_send, sent, received, now);
    transfer->timed_out = now >= rsp_transfer_deadline(transfer);
    return transfer->timed_out;
}

/* ---- Sending once ---- */

/*
 * libcurl sends a request again by itself. On a reused connection that may be because it died. On a
 * new one it is because an HTTP/2 server refused the stream or asked for HTTP/1.1, which is allowed
 * once. But a handle remembers an old refusal and blames its next loss on it, so the user's
 * handles, which are not thrown away at their first failure as ours are, may resend only what is
 * repeatable.
 */
static bool may_begin_request(rsp_transfer *transfer, respite_time now)
{
    const rsp_curl_call *owner = transfer->owner;
    notice_new_round(transfer, now);
    if (!has_sent(transfer))
        return !transfer->must_stop;
    bool is_repeatable =
        (owner->request.flags & RESPITE_REPEATABLE) && !transfer->keyless && !transfer->spent;
    if (transfer->reused || transfer->resent || transfer->answer.status != 0 ||
        (owner->own_handles && !is_repeatable)) {
        transfer->resend_stopped = true;
        return false;
    }
    transfer->resent = true;
    rsp_transfer_restart(transfer, now);
    return true;
}

static int on_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)purpose;
    rsp_transfer *transfer = context;
    respite_time now = respite_now();
    if (!may_begin_request(transfer, now))
        return CURL_SOCKOPT_ERROR;
    if (transfer->stage != RESPITE_FAILURE_CONNECT)
        enter(transfer, RESPITE_FAILURE_CONNECT, now);
    transfer->sockets[1] = transfer->sockets[0]; /* IPv4 and IPv6 may race */
    transfer->sockets[0] = socket;
    return CURL_SOCKOPT_OK;
}

/* Every request has this header, and snprintf() would add a hundredth to its cost. */
static void write_timeout_header(rsp_transfer *transfer, int64_t ms)
{
    char *end = stpcpy(transfer->timeout_header, RSP_HEADER_TIMEOUT ": ");
    for (int64_t rest = ms; rest > 0; rest /= 10)
        end++;
    for (*end = '\0'; ms > 0; ms /= 10)
        *--end = (char)('0' + ms % 10);
}

/* Runs before each request leaves. Until it has, nothing was sent: no error code proves that. */
static int on_send(void *context, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer, (void)local, (void)peer_port;
    rsp_transfer *transfer = context;
    const respite_call *call = &transfer->owner->call;
    respite_time now = respite_now();
    if (!rsp_lane_is_open(call, transfer->lane) || !may_begin_request(transfer, now) ||
        rsp_transfer_is_overdue(transfer, now))
        return CURL_PREREQFUNC_ABORT;
    if (transfer->may_send && !transfer->may_send(transfer, local_port))
        return CURL_PREREQFUNC_ABORT;

    transfer->requests++;
    transfer->reused = transfer->sockets[0] == CURL_SOCKET_BAD;
    enter(transfer, RESPITE_FAILURE_HEADERS, now);
    write_timeout_header(transfer, rsp_advertised_timeout_ms(call, transfer->lane, now));
    return CURL_PREREQFUNC_OK;
}

/* ---- The answer's headers ---- */

static void end_headers(rsp_transfer *transfer)
{
    int status = transfer->answer.status;
    if (status < 200) {
        transfer->answer.status = 0;
        return;
    }
    enter(transfer, RESPITE_FAILURE_BODY, respite_now());
    if (transfer->guarded != CURL_SOCKET_BAD && transfer->sent >= transfer->to_send)
        rsp_socket_reset_on_close(transfer->guarded, false);
    /* Any other status may yet be followed by a redirect or by authentication. */
    if (status < 300 && !transfer->owner->is_judged)
        respite_answered(&transfer->owner->call, transfer->lane, transfer->since);
}

static void read_header_line(rsp_transfer *transfer, rsp_text line)
{
    if (transfer->answer.status == 0) {
        long status = 0;
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
        rsp_answer_init(&transfer->answer, (int)status);
        transfer->is_http2 = line.size > 5 && line.data[5] == '2';
    } else if (line.data[0] == '\r' || line.data[0] == '\n') {
        end_headers(transfer);
    } else {
        rsp_header header = rsp_header_of_line(line);
        rsp_answer_read_header(&transfer->answer, header.name, header.value);
    }
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    rsp_transfer *transfer = context;
    if (size > 0 && has_sent(transfer) && transfer->stage != RESPITE_FAILURE_BODY)
        read_header_line(transfer, (rsp_text){line, size});
    if (!transfer->header_function)
        return size;
    return transfer->header_function(line, one, size, transfer->header_data);
}

/* ---- Preparing ---- */

bool rsp_lines_mark_retry(const struct curl_slist *lines)
{
    for (; lines; lines = lines->next) {
        rsp_header header = rsp_header_of_line(rsp_text_of(lines->data));
        if (rsp_header_marks_retry(header.name, header.value))
            return true;
    }
    return false;
}

/* Puts ours in front of the caller's list, which is neither copied nor changed. */
static struct curl_slist *add_headers(rsp_transfer *transfer, struct curl_slist *headers)
{
    /* Waiting to be told to continue would spend a second of the attempt on many servers. */
    static char no_expect[] = "Expect:";
    static char baggage[] = RSP_HEADER_BAGGAGE ": " RSP_BAGGAGE_RETRY;
    rsp_curl_call *owner = transfer->owner;
    unsigned attempt = rsp_lane_attempt(&owner->call, transfer->lane);
    bool marks =
        rsp_lane_marks_retry(&owner->call, transfer->lane) && !rsp_lines_mark_retry(headers);
    bool keyed =
        owner->key[0] && !owner->key_in_headers && !transfer->keyless && !transfer->redirected;

    transfer->timeout_header[0] = '\0';
    if (attempt > 1)
        snprintf(transfer->attempt_header, sizeof transfer->attempt_header,
                 RSP_HEADER_ATTEMPT ": %u", attempt);
    char *ours[LINE_COUNT] = {[EXPECT_LINE] = rsp_lines_have(headers, "Expect") ? NULL : no_expect,
                              [BAGGAGE_LINE] = marks ? baggage : NULL,
                              [KEY_LINE] = keyed ? owner->key_line : NULL,
                              [ATTEMPT_LINE] = attempt > 1 ? transfer->attempt_header : NULL,
                              [TIMEOUT_LINE] = transfer->timeout_header};
    for (size_t i = 0; i < LINE_COUNT; i++) {
        transfer->headers[i] = (struct curl_slist){.data = ours[i], .next = headers};
        if (ours[i])
            headers = &transfer->headers[i];
    }
    return headers;
}

void rsp_transfer_drop_key(rsp_transfer *transfer)
{
    transfer->keyless = true;
    transfer->headers[KEY_LINE].data = no_line;
}

void rsp_transfer_prepare(rsp_transfer *transfer, CURL *easy, struct curl_slist *headers,
                          respite_time now)
{
    transfer->easy = easy;
    transfer->round = 0;
    transfer->requests = 0;
    rsp_transfer_restart(transfer, now);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, add_headers(transfer, headers));
}

void rsp_transfer_set_callbacks(rsp_transfer *transfer, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_send);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
}

/* ---- What its end means ---- */

bool rsp_transfer_is_answered(const rsp_transfer *transfer, CURLcode result)
{
    if (result == CURLE_HTTP_RETURNED_ERROR) /* CURLOPT_FAILONERROR */
        return transfer->answer.status >= 400;
    /* libcurl reports success for a connection that closed inside the headers. */
    return result == CURLE_OK && transfer->stage == RESPITE_FAILURE_BODY;
}

static rsp_cause cause_of(CURLcode result)
{
    switch (result) {
    case CURLE_OPERATION_TIMEDOUT:
        return RSP_CAUSE_TIMED_OUT;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CRL_BADFILE:
    case CURLE_SSL_INVALIDCERTSTATUS:
    case CURLE_SSL_ISSUER_ERROR:
    case CURLE_SSL_PINNEDPUBKEYNOTMATCH:
        return RSP_CAUSE_BAD_CERTIFICATE;
    case CURLE_ABORTED_BY_CALLBACK:
    case CURLE_BAD_FUNCTION_ARGUMENT:
    case CURLE_FAILED_INIT:
    case CURLE_FILESIZE_EXCEEDED:
    case CURLE_NOT_BUILT_IN:
    case CURLE_OUT_OF_MEMORY:
    case CURLE_READ_ERROR:
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_URL_MALFORMAT:
    case CURLE_WRITE_ERROR:
        return RSP_CAUSE_OURS;
    default:
        return RSP_CAUSE_BROKE;
    }
}

static bool has_connected(const rsp_transfer *transfer)
{
    curl_off_t microseconds = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_CONNECT_TIME_T, &microseconds);
    return transfer->stage == RESPITE_FAILURE_CONNECT && transfer->round == 0 && microseconds > 0;
}

static bool tunnel_was_refused(const rsp_transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &status);
    return status >= 300;
}

rsp_cause rsp_transfer_diagnose(rsp_transfer *transfer, CURLcode result)
{
    notice_new_round(transfer, transfer->since);
    notice_downgrade(transfer);
    if (transfer->must_stop)
        return RSP_CAUSE_OURS;
    if (transfer->resend_stopped)
        return RSP_CAUSE_BROKE;
    if (transfer->timed_out)
        return RSP_CAUSE_TIMED_OUT;

    rsp_cause cause = cause_of(result);
    if (has_sent(transfer))
        return cause;
    /* These can pass through a stage between two callbacks. */
    if (cause == RSP_CAUSE_BAD_CERTIFICATE || result == CURLE_SSL_CONNECT_ERROR ||
        (cause == RSP_CAUSE_TIMED_OUT && has_connected(transfer)))
        transfer->stage = RESPITE_FAILURE_TLS;
    else if (result == CURLE_COULDNT_CONNECT || result == CURLE_PROXY ||
             tunnel_was_refused(transfer))
        transfer->stage = RESPITE_FAILURE_CONNECT;
    return result == CURLE_UNSUPPORTED_PROTOCOL ? RSP_CAUSE_OURS : cause;
}

/* Adds what the attempt's earlier requests, and its connection, mean for this ending. */
static respite_ending allow_for_history(const rsp_transfer *transfer, respite_ending ending)
{
    rsp_request_class request = transfer->owner->request;
    if (transfer->reused)
        ending.facts |= RSP_FACT_REUSED;
    if (transfer->resent && transfer->owner->own_handles && ending.failure != RESPITE_FAILURE_NONE)
        ending.facts |= RESPITE_FACT_PERHAPS;
    if (transfer->redirected)
        rsp_judge_after_redirect(request, &ending);
    /* Its key made it repeatable, and the key did not go along. */
    if ((transfer->spent || (transfer->keyless && request.key_honoured)) &&
        (ending.facts & RESPITE_FACT_PERHAPS))
        ending.facts |= RESPITE_FACT_SPENT;
    return ending;
}

void rsp_transfer_take_verdict(rsp_transfer *transfer, const respite_verdict *verdict)
{
    respite_verdict *own = &transfer->verdict;
    *own = *verdict;
    own->transient = verdict->transient || verdict->throttled;
    own->failed = verdict->failed || own->transient || verdict->not_applied;
    own->not_applied = verdict->not_applied && !transfer->answer.outcome_unknown;
}

static void apply_verdict(const respite_verdict *verdict, respite_ending *ending)
{
    ending->retry_after = rsp_max(ending->retry_after, verdict->retry_after);
    if (ending->failure == RESPITE_FAILURE_NONE) {
        ending->failure = RESPITE_FAILURE_STATUS;
        ending->facts |= RESPITE_FACT_PERHAPS;
    }
    if (verdict->not_applied)
        ending->facts &= ~(unsigned)RESPITE_FACT_PERHAPS;
    if (verdict->transient)
        ending->facts = (ending->facts | RESPITE_FACT_TRANSIENT) & ~(unsigned)RESPITE_FACT_WELL;
    if (verdict->throttled)
        ending->facts = (ending->facts | RESPITE_FACT_THROTTLED) & ~(unsigned)RESPITE_FACT_ILL;
}

respite_ending rsp_transfer_judge_answer(const rsp_transfer *transfer)
{
    const rsp_curl_call *owner = transfer->owner;
    respite_ending ending = rsp_judge_answer(&owner->call, owner->request, &transfer->answer);
    if (transfer->verdict.failed)
        apply_verdict(&transfer->verdict, &ending);
    return allow_for_history(transfer, ending);
}

respite_ending rsp_transfer_judge_failure(const rsp_transfer *transfer, rsp_cause cause)
{
    respite_ending ending = rsp_judge_failure(transfer->stage, cause);
    if (transfer->stage == RESPITE_FAILURE_BODY)
        rsp_judge_broken_answer(&transfer->answer, &ending);
    if (transfer->unprocessed)
        ending.facts = RESPITE_FACT_TRANSIENT;
    return allow_for_history(transfer, ending);
}

rsp_claim_ending rsp_transfer_claim_ending(const rsp_transfer *transfer)
{
    const respite_verdict *verdict = &transfer->verdict;
    rsp_claim_ending ending = {.sent = (has_sent(transfer) && !transfer->unprocessed) ||
                                       transfer->redirected,
                               .whole = transfer->is_whole,
                               .redirected = transfer->redirected};
    if (transfer->stage == RESPITE_FAILURE_BODY)
        rsp_claim_ending_read_head(&ending, rsp_call_policy(&transfer->owner->call),
                                   &transfer->answer);
    bool is_refusal = verdict->not_applied || (verdict->transient && ending.status / 100 == 4);
    if (is_refusal && !transfer->redirected) /* or the judge saw only the answer to a later GET */
        ending.frees_key = true;
    else if (verdict->failed && ending.status < 400) /* a replay would call it a success */
        ending.outcome_unknown = true;
    return ending;
}
