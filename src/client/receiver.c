/*
 * A sink gets a 2xx as it comes. Any other answer is held back, as it may be retried; so is one
 * that a judge must see, or that the ledger must first record, unless that is an event stream.
 */
#include "client/receiver.h"

#include "base/units.h"
#include "client/header_line.h"
#include "idempotency/record.h"

#define MAX_HEAD ((size_t)1 << 20)
#define MAX_HELD ((size_t)1 << 20)

static bool lack_memory(const rsp_receiver *receiver, const char *why)
{
    return !rsp_fail(&receiver->response->error, RESPITE_ERROR_MEMORY, "%s", why);
}

static const char *source_of(const rsp_receiver *receiver)
{
    return receiver->redirects->count > 0 ? receiver->url->text : "";
}

static bool is_2xx(const rsp_receiver *receiver)
{
    return receiver->transfer->answer.status < 300;
}

/* ---- The head ---- */

static bool add_line(rsp_receiver *receiver, rsp_text line)
{
    rsp_curl_head *head = &receiver->head;
    int status = receiver->transfer->answer.status;
    if (head->status != status) {
        rsp_curl_head_start(head, status, rsp_text_trim(line));
    } else if (line.data[0] == ' ' || line.data[0] == '\t') {
        rsp_curl_head_continue(head, rsp_text_trim(line));
    } else {
        rsp_header header = rsp_header_of_line(line);
        if (header.name.size > 0)
            rsp_curl_head_add(head, header);
    }
    if (head->text.size > MAX_HEAD)
        return lack_memory(receiver, "the answer's headers are over 1MiB");
    return !head->text.failed || lack_memory(receiver, "out of memory");
}

static bool is_event_stream(const rsp_receiver *receiver)
{
    const char *type = rsp_curl_head_find(&receiver->head, "Content-Type");
    return is_2xx(receiver) && type && rsp_is_event_stream(rsp_text_of(type));
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    (void)one;
    rsp_receiver *receiver = context;
    if (receiver->transfer->stage != RESPITE_FAILURE_BODY) {
        receiver->failed = !add_line(receiver, (rsp_text){line, size});
    } else if (!receiver->streaming) {
        receiver->is_redirect =
            rsp_redirect_is_due(&receiver->request->given, receiver->transfer, &receiver->head);
        receiver->records_events =
            receiver->claimed && !receiver->request->given.judge && is_event_stream(receiver);
        if (receiver->expects_part)
            receiver->fit = rsp_sink_fit(receiver->sink, &receiver->head, source_of(receiver));
    }
    return receiver->failed || receiver->fit == RSP_FIT_WRONG ? 0 : size;
}

static bool publish_head(rsp_receiver *receiver)
{
    const rsp_redirects *redirects = receiver->redirects;
    return (rsp_response_take_head(receiver->response, &receiver->head) &&
            (redirects->count == 0 ||
             rsp_response_set_redirects(receiver->response, redirects->count,
                                        rsp_buffer_text(&redirects->heads),
                                        receiver->url->text))) ||
           lack_memory(receiver, "out of memory");
}

/* ---- The body ---- */

static bool start_streaming(rsp_receiver *receiver)
{
    rsp_curl_call *curl = receiver->transfer->owner;
    unsigned lane = receiver->transfer->lane;
    if (is_2xx(receiver) && curl->is_judged)
        respite_answered(&curl->call, lane, respite_now());
    if (rsp_lane_is_open(&curl->call, lane ^ 1))
        return lack_memory(receiver, "a hedged failure is over 1MiB");
    if (!rsp_sink_open(receiver->sink, receiver->fit, &receiver->head, source_of(receiver)))
        return false;
    /* A 2xx has ended hedging. Beside any other answer a hedge could start, and want the sink. */
    bool may_be_joined = !is_2xx(receiver) && (curl->request.flags & RESPITE_HEDGEABLE) &&
                         rsp_policy_hedges(receiver->request->chosen.policy);
    if (!rsp_sink_allows_retry(receiver->sink) || may_be_joined)
        respite_hand_on(&curl->call);
    receiver->streaming = true;
    return publish_head(receiver);
}

static bool hold(rsp_receiver *receiver, rsp_text data)
{
    rsp_buffer_append(&receiver->body, data.data, data.size);
    return !receiver->body.failed || lack_memory(receiver, "out of memory");
}

static bool must_stream(const rsp_receiver *receiver)
{
    if (receiver->claimed)
        return !rsp_body_fits_ledger(receiver->request->chosen.policy, receiver->body_size);
    return receiver->body_size > MAX_HELD || receiver->fit == RSP_FIT_CONTINUES ||
           (is_2xx(receiver) && !receiver->request->given.judge);
}

/* Each piece goes on at once, and a copy is held for the ledger while all of them fit there. */
static bool pass_on_and_hold(rsp_receiver *receiver, rsp_text data)
{
    if (!(receiver->streaming || start_streaming(receiver)) ||
        !rsp_sink_write(receiver->sink, data))
        return false;
    bool fits = rsp_body_fits_ledger(receiver->request->chosen.policy, receiver->body_size);
    rsp_sink_note_copy(receiver->sink, fits);
    if (!fits)
        rsp_buffer_free(&receiver->body);
    return !fits || hold(receiver, data);
}

static bool to_sink(rsp_receiver *receiver, rsp_text data)
{
    if (receiver->records_events)
        return pass_on_and_hold(receiver, data);
    if (!must_stream(receiver))
        return hold(receiver, data);
    if (!(receiver->streaming || start_streaming(receiver)) ||
        !rsp_sink_write(receiver->sink, rsp_buffer_text(&receiver->body)))
        return false;
    rsp_buffer_clear(&receiver->body);
    /* Under a claim, the last piece waits until the ledger knows of the answer. */
    return receiver->claimed ? hold(receiver, data) : rsp_sink_write(receiver->sink, data);
}

static bool to_memory(rsp_receiver *receiver, rsp_text data)
{
    size_t limit = receiver->request->given.max_response;
    if (receiver->body_size <= limit)
        return hold(receiver, data);
    return !rsp_fail(&receiver->response->error, RESPITE_ERROR_MEMORY,
                     "the answer's body is over max_response (%s): raise it, or use a sink",
                     rsp_show_size((int64_t)limit).text);
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    rsp_receiver *receiver = context;
    rsp_text piece = {data, size};
    if (receiver->is_redirect || receiver->fit == RSP_FIT_COMPLETE || size == 0)
        return size;
    receiver->body_size += size;
    bool for_sink =
        receiver->request->given.sink && (is_2xx(receiver) || !rsp_sink_keeps_part(receiver->sink));
    receiver->failed = !(for_sink ? to_sink(receiver, piece) : to_memory(receiver, piece));
    return receiver->failed ? 0 : size;
}

void rsp_receiver_prepare(rsp_receiver *receiver, bool expects_part)
{
    receiver->expects_part = expects_part;
    receiver->head.status = 0;
    receiver->is_redirect = false;
    receiver->transfer->header_function = on_header;
    receiver->transfer->header_data = receiver;
}

void rsp_receiver_set_callbacks(rsp_receiver *receiver, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, receiver);
}

bool rsp_receiver_keep(rsp_receiver *receiver)
{
    /* A 2xx takes the place of a kept part even if it is empty, or was held back. */
    bool replaces_part = is_2xx(receiver) && rsp_sink_keeps_part(receiver->sink);
    if (!receiver->streaming &&
        !(replaces_part || receiver->fit == RSP_FIT_CONTINUES ? start_streaming(receiver)
                                                              : publish_head(receiver)))
        return false;
    rsp_response_take_body(receiver->response, &receiver->body);
    return true;
}

void rsp_receiver_free(rsp_receiver *receiver)
{
    rsp_buffer_free(&receiver->head.text);
    rsp_buffer_free(&receiver->body);
}
