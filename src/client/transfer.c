/* Follows a transfer through libcurl's callbacks, as its error codes do not say what was sent. */
#include "client/transfer.h"

#include "client/header_line.h"

#include <stdio.h>
#include <sys/socket.h>

static void enter(rsp_transfer *transfer, respite_failure stage, respite_time now)
{
    transfer->stage = stage;
    transfer->since = now;
}

static bool has_sent(const rsp_transfer *transfer)
{
    return transfer->stage >= RESPITE_FAILURE_SEND;
}

static void begin_request(rsp_transfer *transfer, respite_time now)
{
    enter(transfer, RESPITE_FAILURE_DNS, now);
    transfer->sockets[0] = transfer->sockets[1] = CURL_SOCKET_BAD;
    transfer->sent = transfer->to_send = transfer->received = transfer->to_receive = 0;
    transfer->timed_out = transfer->resend_refused = false;
    transfer->answer.status = 0;
}

rsp_transfer *rsp_transfer_start(rsp_curl_call *call, unsigned lane, respite_time now)
{
    rsp_transfer *transfer = &call->transfers[lane];
    transfer->owner = call;
    transfer->lane = lane;
    transfer->header_data = call->options.header_data;
    transfer->redirected = transfer->keyless = false;
    begin_request(transfer, now);
    return transfer;
}

bool rsp_transfer_is_told_unknown(const rsp_transfer *transfer)
{
    return transfer->answer.outcome_unknown &&
           !(transfer->owner->request.flags & RESPITE_READ_ONLY);
}

void rsp_transfer_follow(rsp_transfer *transfer, respite_time now)
{
    if ((transfer->answer.status >= 301 && transfer->answer.status <= 303) ||
        rsp_transfer_is_told_unknown(transfer))
        transfer->redirected = true;
    begin_request(transfer, now);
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

/* Asks the kernel, as some versions of libcurl report a connection only after its handshake. */
static void notice_connection(rsp_transfer *transfer, respite_time now)
{
    for (size_t i = 0; i < 2 && transfer->stage == RESPITE_FAILURE_CONNECT; i++) {
        struct sockaddr_storage peer;
        socklen_t size = sizeof peer;
        if (transfer->sockets[i] != CURL_SOCKET_BAD &&
            getpeername(transfer->sockets[i], (struct sockaddr *)&peer, &size) == 0)
            enter(transfer, RESPITE_FAILURE_TLS, now);
    }
}

rsp_phase rsp_stage_phase(respite_failure stage)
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
    return rsp_phase_deadline(&transfer->owner->call, transfer->lane,
                              rsp_stage_phase(transfer->stage), transfer->since);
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

static int on_progress(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    rsp_transfer *transfer = context;
    if (!rsp_lane_is_open(&transfer->owner->call, transfer->lane))
        return 1;
    respite_time now = respite_now();
    notice_new_round(transfer, now);
    notice_connection(transfer, now);
    transfer->to_receive = to_receive;
    if (has_sent(transfer) && !transfer->resend_refused)
        notice_bytes(transfer, to_send, sent, received, now);
    transfer->timed_out = now >= rsp_transfer_deadline(transfer);
    return transfer->timed_out;
}

/* ---- Sending once ---- */

static int on_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)purpose;
    rsp_transfer *transfer = context;
    respite_time now = respite_now();
    notice_new_round(transfer, now);
    if (has_sent(transfer)) {
        transfer->resend_refused = true;
        return CURL_SOCKOPT_ERROR;
    }
    if (transfer->stage != RESPITE_FAILURE_CONNECT)
        enter(transfer, RESPITE_FAILURE_CONNECT, now);
    transfer->sockets[1] = transfer->sockets[0]; /* IPv4 and IPv6 may race */
    transfer->sockets[0] = socket;
    return CURL_SOCKOPT_OK;
}

static uint64_t hash_origin(CURL *easy)
{
    const char *url = NULL;
    curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_URL, &url);
    uint64_t hash = 0;
    for (int slashes = 0; url && *url && (slashes += *url == '/') < 3; url++)
        hash = (hash ^ (unsigned char)*url) * UINT64_C(0x100000001b3);
    return hash;
}

/* When libcurl follows a redirect by itself, it takes all of our headers along. */
static void keep_key_at_origin(rsp_transfer *transfer)
{
    if (transfer->round == 0)
        transfer->first_origin = hash_origin(transfer->easy);
    else if (transfer->first_origin != hash_origin(transfer->easy))
        transfer->keyless = true;
    if (transfer->keyless)
        transfer->key_header[sizeof RSP_HEADER_KEY] = '\0';
}

/* libcurl keeps a PUT, and any custom method, across a 301 or 302. */
static bool would_repeat_write(const rsp_transfer *transfer)
{
    const char *method = NULL;
    if (transfer->owner->request.flags & RESPITE_READ_ONLY)
        return false;
    if (transfer->keyless && rsp_call_in_doubt(&transfer->owner->call) && !transfer->redirected)
        return true;
    return transfer->redirected &&
           curl_easy_getinfo(transfer->easy, CURLINFO_EFFECTIVE_METHOD, &method) == CURLE_OK &&
           method && strcmp(method, "GET") != 0;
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
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    rsp_transfer *transfer = context;
    const respite_call *call = &transfer->owner->call;
    respite_time now = respite_now();
    notice_new_round(transfer, now);
    if (has_sent(transfer)) {
        transfer->resend_refused = true;
        return CURL_PREREQFUNC_ABORT;
    }
    if (transfer->key_header[0])
        keep_key_at_origin(transfer);
    if (!rsp_lane_is_open(call, transfer->lane) || would_repeat_write(transfer))
        return CURL_PREREQFUNC_ABORT;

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
    /* Any other status may yet be followed by a redirect or by authentication. */
    if (status < 300)
        respite_answered(&transfer->owner->call, transfer->lane, transfer->since);
}

static void read_header_line(rsp_transfer *transfer, rsp_text line)
{
    if (transfer->answer.status == 0) {
        long status = 0;
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
        rsp_answer_init(&transfer->answer, (int)status);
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
    const respite_curl_options *options = &transfer->owner->options;
    if (!options->header_function)
        return size;
    return options->header_function(line, one, size, transfer->header_data);
}

/* ---- Preparing ---- */

static bool has_header(const struct curl_slist *headers, const char *name)
{
    while (headers && !rsp_line_is_header(headers->data, name))
        headers = headers->next;
    return headers != NULL;
}

/* Puts ours in front of the caller's list, which is neither copied nor changed. */
static struct curl_slist *add_headers(rsp_transfer *transfer, struct curl_slist *headers)
{
    /* Waiting to be told to continue would spend a second of the attempt on many servers. */
    static char no_expect[] = "Expect:";
    const rsp_curl_call *owner = transfer->owner;
    unsigned attempt = rsp_lane_attempt(&owner->call, transfer->lane);

    transfer->timeout_header[0] = transfer->attempt_header[0] = transfer->key_header[0] = '\0';
    if (attempt > 1)
        snprintf(transfer->attempt_header, sizeof transfer->attempt_header,
                 RSP_HEADER_ATTEMPT ": %u", attempt);
    if (owner->key[0] && !owner->key_in_headers && !transfer->keyless && !transfer->redirected)
        snprintf(transfer->key_header, sizeof transfer->key_header, RSP_HEADER_KEY ": %s",
                 owner->key);

    char *ours[] = {has_header(headers, "Expect") ? NULL : no_expect,
                    transfer->key_header[0] ? transfer->key_header : NULL,
                    attempt > 1 ? transfer->attempt_header : NULL, transfer->timeout_header};
    for (size_t i = 0; i < RSP_COUNT(ours); i++) {
        if (ours[i]) {
            transfer->headers[i] = (struct curl_slist){.data = ours[i], .next = headers};
            headers = &transfer->headers[i];
        }
    }
    return headers;
}

void rsp_transfer_prepare(rsp_transfer *transfer, CURL *easy, struct curl_slist *headers,
                          respite_time now)
{
    transfer->easy = easy;
    transfer->round = 0;
    begin_request(transfer, now);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, add_headers(transfer, headers));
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

static bool tunnel_was_refused(const rsp_transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &status);
    return status >= 300;
}

rsp_cause rsp_transfer_diagnose(rsp_transfer *transfer, CURLcode result)
{
    notice_new_round(transfer, transfer->since);
    if (transfer->resend_refused)
        return RSP_CAUSE_BROKE;
    if (transfer->timed_out)
        return RSP_CAUSE_TIMED_OUT;

    rsp_cause cause = cause_of(result);
    if (has_sent(transfer))
        return cause;
    /* These can pass through a stage between two callbacks. */
    if (cause == RSP_CAUSE_BAD_CERTIFICATE || result == CURLE_SSL_CONNECT_ERROR)
        transfer->stage = RESPITE_FAILURE_TLS;
    else if (result == CURLE_COULDNT_CONNECT || result == CURLE_PROXY ||
             tunnel_was_refused(transfer))
        transfer->stage = RESPITE_FAILURE_CONNECT;
    return result == CURLE_UNSUPPORTED_PROTOCOL ? RSP_CAUSE_OURS : cause;
}

static respite_ending allow_for_redirects(const rsp_transfer *transfer, respite_ending ending)
{
    rsp_request_class request = transfer->owner->request;
    if (transfer->redirected)
        rsp_judge_after_redirect(request, &ending);
    /* Its key made it repeatable, and the key did not go along. */
    if (transfer->keyless && request.key_honoured && (ending.facts & RESPITE_FACT_PERHAPS))
        ending.facts |= RESPITE_FACT_SPENT;
    return ending;
}

respite_ending rsp_transfer_judge_answer(const rsp_transfer *transfer)
{
    const rsp_curl_call *owner = transfer->owner;
    return allow_for_redirects(transfer,
                               rsp_judge_answer(&owner->call, owner->request, &transfer->answer));
}

respite_ending rsp_transfer_judge_failure(const rsp_transfer *transfer, rsp_cause cause)
{
    respite_ending ending = rsp_judge_failure(transfer->stage, cause);
    if (transfer->stage == RESPITE_FAILURE_BODY)
        rsp_judge_broken_answer(&transfer->answer, &ending);
    return allow_for_redirects(transfer, ending);
}
