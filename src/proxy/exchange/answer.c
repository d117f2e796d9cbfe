/*
 * Reads an attempt's answer, and sends it where it belongs.
 *
 *   a success      goes to the caller from its first byte of content, and is reported at its end
 *   a failure      is reported at that byte, and kept until the engine stops or tries again
 *   under a claim  is held whole, or until it outgrows idempotency.max_body
 */
#include "proxy/exchange/exchange.h"

/* Of an answer that may be retried. The rest of a longer one waits in its connection. */
#define MAX_KEPT (64 * 1024)

enum { SWITCHING_PROTOCOLS = 101 };

static bool is_claimed(const proxy_attempt *attempt)
{
    return attempt->exchange->claim.state == PROXY_CLAIM_OWNED;
}

void proxy_answer_expect(proxy_attempt *attempt)
{
    proxy_exchange *exchange = attempt->exchange;
    bool is_head = rsp_text_is(exchange->parser.message.method, "HEAD");
    proxy_parser_init(&attempt->parser, is_head ? PROXY_EXPECT_ANSWER_TO_HEAD : PROXY_EXPECT_ANSWER,
                      &exchange->worker->loop.memory);
}

void proxy_answer_relay(proxy_attempt *attempt)
{
    proxy_exchange *exchange = attempt->exchange;
    attempt->relaying = true;
    if (attempt->reported) { /* The time that it was kept for is not the dependency's. */
        attempt->started += proxy_now(exchange) - attempt->since;
    } else {
        respite_hand_on(&exchange->call);
        exchange->verdict = (proxy_verdict){RESPITE_SUCCEEDED, RESPITE_REASON_OK,
                                            respite_call_attempts(&exchange->call)};
    }
    attempt->since = proxy_now(exchange);
    proxy_reply_relay(exchange, &attempt->parser.message);
    proxy_reply_add(exchange, proxy_bytes_text(&attempt->held));
    proxy_bytes_clear(&attempt->held);
    if (attempt->stage == PROXY_DONE)
        proxy_reply_end(exchange, &attempt->parser.message.trailers);
}

/* Only the ledger still wants to know how it ends. */
static bool is_unwanted(const proxy_attempt *attempt)
{
    return attempt->is_late || !attempt->exchange->caller;
}

bool proxy_answer_is_paused(const proxy_attempt *attempt)
{
    if (is_unwanted(attempt))
        return false;
    return attempt->relaying ? proxy_reply_is_blocked(attempt->exchange)
                             : attempt->too_long_to_hold;
}

/* Acts on the answer's head, unless that has been done. */
static void commit_to(proxy_attempt *attempt)
{
    if (attempt->reported || attempt->relaying)
        return;
    if (attempt->ending.failure != RESPITE_FAILURE_NONE)
        proxy_attempt_report_answer(attempt);
    else if (!is_unwanted(attempt))
        proxy_answer_relay(attempt);
}

static bool can_hold(const proxy_attempt *attempt)
{
    const proxy_exchange *exchange = attempt->exchange;
    size_t size = proxy_bytes_size(&attempt->held);
    if (!is_claimed(attempt))
        return size < MAX_KEPT;
    return rsp_body_fits_ledger(exchange->policy, size) &&
           proxy_memory_has_room(attempt->held.memory, (int64_t)size, 0);
}

static void take_content(proxy_attempt *attempt, rsp_text content, bool is_last)
{
    if (!is_claimed(attempt) && (!is_last || attempt->ending.failure == RESPITE_FAILURE_NONE))
        commit_to(attempt);
    if (attempt->relaying && !attempt->is_late) {
        proxy_reply_lend(attempt->exchange, content);
    } else if (!attempt->too_long_to_hold || !is_unwanted(attempt)) {
        proxy_bytes_append(&attempt->held, content);
        attempt->too_long_to_hold |= !can_hold(attempt);
        if (attempt->too_long_to_hold)
            commit_to(attempt);
    }
}

/* A link is used again only after a whole request and a whole answer, with no byte to spare. */
static void take_end(proxy_attempt *attempt, size_t spare)
{
    proxy_exchange *exchange = attempt->exchange;
    const proxy_message *message = &attempt->parser.message;
    if (attempt->sent_all && message->keep_alive && spare == 0)
        proxy_link_rest(attempt->link, exchange->policy, attempt->hints.server_idle);
    else
        proxy_link_close(attempt->link);
    attempt->link = NULL;
    attempt->stage = PROXY_DONE;
    proxy_attempt_free_slot(attempt);
    if (!attempt->reported)
        proxy_attempt_report_answer(attempt);
    if (attempt->relaying)
        proxy_reply_end(exchange, &message->trailers);
}

static void judge_head(proxy_attempt *attempt)
{
    proxy_exchange *exchange = attempt->exchange;
    const proxy_message *message = &attempt->parser.message;
    rsp_answer_init(&attempt->hints, message->status);
    for (size_t i = 0; i < message->head.count; i++)
        rsp_answer_read_header(&attempt->hints, message->head.fields[i].name,
                               message->head.fields[i].value);
    rsp_answer_read_header(&attempt->hints, rsp_text_of("Keep-Alive"), message->keep_alive_hint);
    attempt->ending = rsp_judge_answer(&exchange->call, exchange->class, &attempt->hints);
    if (attempt->reported || !rsp_status_is_healthy(message->status))
        return;
    respite_answered(&exchange->call, attempt->lane, proxy_now(exchange));
    proxy_attempt_call_off(exchange->lanes[!attempt->lane]);
    proxy_attempt_drop(exchange->answer);
    exchange->poll_due = true;
}

/* The call ends here. What follows is no attempt, and takes no slot. */
static void open_tunnel(proxy_attempt *attempt)
{
    proxy_parser_tunnel(&attempt->parser);
    proxy_intake_tunnel(attempt->exchange);
    attempt->sent_all = false;
    proxy_answer_relay(attempt);
    proxy_attempt_report_answer(attempt);
    proxy_attempt_free_slot(attempt);
}

/* Returns a complaint, or NULL. */
static const char *take_head(proxy_attempt *attempt)
{
    const proxy_message *message = &attempt->parser.message;
    bool switches = message->status == SWITCHING_PROTOCOLS;
    if (message->status < 200 && !switches) {
        proxy_parser_clear(&attempt->parser);
        proxy_answer_expect(attempt);
        return NULL;
    }
    if (switches && (attempt->exchange->request.upgrade.size == 0 || message->upgrade.size == 0 ||
                     !attempt->sent_all))
        return "it switched protocols unasked";
    attempt->stage = PROXY_READING;
    judge_head(attempt);
    if (switches && attempt->exchange->caller)
        open_tunnel(attempt);
    return NULL;
}

static bool is_event_stream(const proxy_section *head)
{
    for (size_t i = 0; i < head->count; i++) {
        rsp_text value = head->fields[i].value;
        if (rsp_text_is_nocase(head->fields[i].name, "Content-Type"))
            return rsp_text_is_nocase(rsp_text_split(&value, ';'), "text/event-stream");
    }
    return false;
}

/* In mid-upload, and before a stream of events, content may be long in coming. */
static void pause_in_body(proxy_attempt *attempt)
{
    if (!is_claimed(attempt) && !attempt->relaying &&
        (!attempt->sent_all || is_event_stream(&attempt->parser.message.head)))
        commit_to(attempt);
}

static void take_input(proxy_attempt *attempt, proxy_input input)
{
    rsp_text content;
    const char *complaint = NULL;
    proxy_parsed parsed = proxy_parse(&attempt->parser, &input, &content);
    while (parsed == PROXY_PARSED_HEAD && !(complaint = take_head(attempt)))
        parsed = proxy_parse(&attempt->parser, &input, &content);
    if (attempt->stage == PROXY_READING)
        attempt->since = proxy_now(attempt->exchange);
    if (content.size > 0 && (parsed == PROXY_PARSED_MORE || parsed == PROXY_PARSED_END))
        take_content(attempt, content, parsed == PROXY_PARSED_END);

    if (parsed == PROXY_PARSED_NO_MEMORY || attempt->held.failed)
        proxy_attempt_fail(attempt, PROXY_TROUBLE_EXHAUSTED, "out of memory");
    else if (parsed == PROXY_PARSED_TOO_LARGE)
        proxy_attempt_fail(attempt, PROXY_TROUBLE_MALFORMED, "its headers are over 64 KiB");
    else if (complaint || parsed == PROXY_PARSED_MALFORMED)
        proxy_attempt_fail(attempt, PROXY_TROUBLE_MALFORMED,
                           complaint ? complaint : attempt->parser.complaint);
    else if (parsed == PROXY_PARSED_END)
        take_end(attempt, input.size);
    else if (attempt->stage == PROXY_READING)
        pause_in_body(attempt);
}

/* In TLS 1.3 a server refuses our certificate after we have written, but before it has read. */
static void take_close(proxy_attempt *attempt, bool is_orderly)
{
    if (attempt->exchange->is_tunnel ||
        (is_orderly && proxy_parser_ends_at_close(&attempt->parser))) {
        take_end(attempt, 0);
    } else if (attempt->stage == PROXY_AWAITING && attempt->link->socket.certificate_refused) {
        attempt->stage = PROXY_SHAKING_HANDS;
        attempt->has_left = false;
        proxy_attempt_fail(attempt, PROXY_TROUBLE_CERTIFICATE, PROXY_OUR_CERTIFICATE_REFUSED);
    } else {
        proxy_attempt_fail(attempt, PROXY_TROUBLE_BROKE, NULL);
    }
}

void proxy_answer_receive(proxy_attempt *attempt)
{
    proxy_exchange *exchange = attempt->exchange;
    ssize_t count = proxy_socket_read(&attempt->link->socket);
    /* A write that fails takes the socket's error, and a reset then reads like an orderly close. */
    if (count == 0 || count == PROXY_IO_FAILED)
        take_close(attempt, count == 0 && !attempt->cannot_send);
    else if (count > 0 && !attempt->has_left)
        proxy_attempt_fail(attempt, PROXY_TROUBLE_MALFORMED, "it spoke before it was asked");
    else if (count > 0)
        take_input(attempt, (proxy_input){exchange->worker->loop.scratch, (size_t)count});
    /* Only now, since the engine must hear of an attempt's end before the caller does. */
    proxy_reply_spend_loan(exchange);
}
