/* An attempt's life, and the request's way out over its link. */
#include "proxy/exchange/exchange.h"

void proxy_attempt_start(proxy_exchange *exchange, unsigned lane)
{
    proxy_memory *memory = &exchange->worker->loop.memory;
    proxy_attempt *attempt = proxy_memory_take(memory, sizeof *attempt);
    unsigned number = rsp_lane_attempt(&exchange->call, lane);
    if (number <= PROXY_MAX_HISTORY)
        exchange->history[number - 1] = (proxy_access_attempt){RESPITE_FAILURE_HEADERS};
    if (!attempt) {
        exchange->last.trouble = PROXY_TROUBLE_EXHAUSTED;
        exchange->last.ending = rsp_judge_failure(RESPITE_FAILURE_CONNECT, RSP_CAUSE_OURS);
        respite_finish(&exchange->call, lane, &exchange->last.ending, proxy_now(exchange));
        return;
    }
    memset(attempt, 0, offsetof(proxy_attempt, parser));
    attempt->exchange = exchange;
    attempt->lane = lane;
    attempt->number = number;
    attempt->started = proxy_now(exchange);
    attempt->head.memory = attempt->held.memory = memory;
    proxy_answer_expect(attempt);
    exchange->lanes[lane] = attempt;
    proxy_dial(attempt);
}

void proxy_attempt_free_slot(proxy_attempt *attempt)
{
    if (attempt->holds_slot)
        rsp_slot_free(attempt->exchange->site->service->dependency);
    attempt->holds_slot = false;
}

void proxy_attempt_drop(proxy_attempt *attempt)
{
    if (!attempt)
        return;
    proxy_exchange *exchange = attempt->exchange;
    if (attempt->reported)
        exchange->answer = NULL;
    else
        exchange->lanes[attempt->lane] = NULL;
    if (attempt->relaying && exchange->reply.state == PROXY_REPLY_OPEN)
        exchange->reply.state = PROXY_REPLY_BROKEN;
    proxy_claim_note(attempt);
    if (attempt->link)
        proxy_link_close(attempt->link);
    proxy_attempt_free_slot(attempt);
    proxy_name_waiter_leave(&attempt->name);
    proxy_parser_clear(&attempt->parser);
    proxy_bytes_clear(&attempt->head);
    proxy_bytes_clear(&attempt->held);
    proxy_memory_give(&exchange->worker->loop.memory, attempt, sizeof *attempt);
}

static void on_ready(proxy_socket *socket, int events)
{
    proxy_attempt *attempt = PROXY_OWNER(socket, proxy_link, socket)->user;
    proxy_exchange *exchange = attempt->exchange;
    if (attempt->stage < PROXY_AWAITING)
        proxy_dial_ready(attempt);
    else if ((events & UV_READABLE) && !proxy_answer_is_paused(attempt))
        proxy_answer_receive(attempt);
    proxy_exchange_defer(exchange);
}

void proxy_attempt_attach(proxy_attempt *attempt, proxy_link *link)
{
    attempt->link = link;
    link->user = attempt;
    link->socket.ready = on_ready;
}

/* The head is written only now, so that the time that it advertises is what is really left. */
void proxy_attempt_connected(proxy_attempt *attempt)
{
    proxy_exchange *exchange = attempt->exchange;
    attempt->stage = PROXY_AWAITING;
    attempt->since = proxy_now(exchange);
    proxy_forwarding forwarding = {
        .base = attempt->origin->url->base,
        .authority = attempt->origin->url->authority,
        .preserve_host = exchange->policy->preserve_host,
        .client = exchange->client,
        .added_key = exchange->added_key,
        .timeout_ms = rsp_advertised_timeout_ms(&exchange->call, attempt->lane, attempt->since),
        .attempt = attempt->number,
        .framing = exchange->upload.framing,
        .length = exchange->upload.length,
    };
    proxy_request_write(&attempt->head, &exchange->request, &forwarding);
    if (attempt->head.failed)
        proxy_attempt_fail(attempt, PROXY_TROUBLE_EXHAUSTED, "out of memory");
}

/* An answer that is only being kept has no use for more of the body, which a retry may need. */
static bool is_sending(const proxy_attempt *attempt)
{
    return (attempt->stage == PROXY_AWAITING || attempt->stage == PROXY_READING) &&
           !attempt->sent_all && !attempt->cannot_send &&
           (!attempt->reported || attempt->exchange->call_state == PROXY_CALL_ENDED);
}

static rsp_text unsent_body(const proxy_attempt *attempt)
{
    return rsp_text_skip(proxy_bytes_text(&attempt->exchange->upload.bytes), attempt->body_sent);
}

static bool has_unsent(const proxy_attempt *attempt)
{
    return proxy_bytes_size(&attempt->head) > 0 || unsent_body(attempt).size > 0;
}

static void forget_sent_body(proxy_attempt *attempt)
{
    proxy_upload *upload = &attempt->exchange->upload;
    if (!upload->streamed || attempt->body_sent == 0)
        return;
    proxy_bytes_consume(&upload->bytes, attempt->body_sent);
    attempt->body_sent = 0;
    upload->spent = true;
}

/* Returns whether anything went. */
static bool send_once(proxy_attempt *attempt)
{
    proxy_socket *socket = &attempt->link->socket;
    rsp_text head = proxy_bytes_text(&attempt->head);
    ssize_t count = proxy_socket_write(socket, head, unsent_body(attempt));
    /* TLS does not say how much of a record has gone. */
    attempt->has_left |= count > 0 || socket->tls != NULL;
    attempt->cannot_send = count == PROXY_IO_FAILED;
    if (count <= 0)
        return false;
    size_t of_head = (size_t)count < head.size ? (size_t)count : head.size;
    proxy_bytes_consume(&attempt->head, of_head);
    attempt->body_sent += (size_t)count - of_head;
    attempt->since = proxy_now(attempt->exchange);
    return true;
}

/* A failed write is left for the next read to explain, since an early answer may be waiting. */
void proxy_attempt_send(proxy_attempt *attempt)
{
    if (!is_sending(attempt))
        return;
    while (has_unsent(attempt) && send_once(attempt))
        continue;
    forget_sent_body(attempt);
    proxy_exchange *exchange = attempt->exchange;
    attempt->sent_all = !has_unsent(attempt) && exchange->upload.state == PROXY_UPLOAD_WHOLE;
    if (attempt->sent_all && exchange->is_tunnel)
        proxy_socket_end_writes(&attempt->link->socket);
}

bool proxy_attempt_is_held_up(const proxy_attempt *attempt)
{
    const proxy_exchange *exchange = attempt->exchange;
    return (is_sending(attempt) && !has_unsent(attempt)) ||
           (attempt->relaying && proxy_reply_is_blocked(exchange));
}

static void time_the_caller(proxy_attempt *attempt)
{
    respite_time now = proxy_now(attempt->exchange);
    if (attempt->held_up_since != 0)
        attempt->held_up_for += now - attempt->held_up_since;
    attempt->held_up_since = proxy_attempt_is_held_up(attempt) ? now : 0;
}

void proxy_attempt_watch(proxy_attempt *attempt)
{
    if (attempt->stage != PROXY_AWAITING && attempt->stage != PROXY_READING)
        return;
    time_the_caller(attempt);
    proxy_socket_watch(&attempt->link->socket,
                       (proxy_answer_is_paused(attempt) ? 0 : UV_READABLE) |
                           (is_sending(attempt) && has_unsent(attempt) ? UV_WRITABLE : 0));
}
