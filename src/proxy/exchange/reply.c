/* Writes the reply, with the call's verdict in its head, and parts with the caller after it. */
#include "proxy/exchange/exchange.h"

/* Shorter content is cheaper to copy, and to write along with the other replies of its round. */
#define WORTH_NO_COPY 4096

/* ---- The head ---- */

void proxy_reply_start(proxy_exchange *exchange, int status, rsp_text phrase)
{
    proxy_reply *reply = &exchange->reply;
    reply->state = PROXY_REPLY_OPEN;
    reply->status = status;
    reply->since = proxy_now(exchange);
    proxy_put_status(&reply->bytes, status, phrase);
}

/* After an early answer we cannot know whether the rest of the request will come. */
static void put_connection(proxy_exchange *exchange)
{
    proxy_reply *reply = &exchange->reply;
    const proxy_message *request = &exchange->parser.message;
    reply->keep_alive = request->keep_alive && exchange->upload.state == PROXY_UPLOAD_WHOLE &&
                        reply->framing != PROXY_FRAMING_CLOSE && !exchange->caller->dismissed;
    if (!reply->keep_alive && !exchange->is_tunnel)
        proxy_put_text(&reply->bytes, "Connection", "close");
    else if (request->is_http_1_0)
        proxy_put_text(&reply->bytes, "Connection", "keep-alive");
}

static void end_head(proxy_exchange *exchange, proxy_framing framing, int64_t length)
{
    proxy_reply *reply = &exchange->reply;
    reply->framing = framing;
    proxy_put_verdict(&reply->bytes, &exchange->verdict);
    if (exchange->added_key[0])
        proxy_put_text(&reply->bytes, RSP_HEADER_KEY, exchange->added_key);
    put_connection(exchange);
    proxy_end_head(&reply->bytes, framing, reply->status == 204 ? -1 : length);
}

static bool is_replaced(const proxy_exchange *exchange, rsp_text name)
{
    if (rsp_text_is_nocase(name, RSP_HEADER_SHOULD_RETRY) ||
        rsp_text_is_nocase(name, RSP_HEADER_STRIPE_SHOULD_RETRY))
        return exchange->verdict.forbids_retry;
    return rsp_text_is_nocase(name, RSP_HEADER_OUTCOME) ||
           rsp_text_is_nocase(name, RSP_HEADER_REASON) ||
           rsp_text_is_nocase(name, RSP_HEADER_ATTEMPTS) ||
           (exchange->added_key[0] && rsp_text_is_nocase(name, RSP_HEADER_KEY));
}

void proxy_reply_put_field(proxy_exchange *exchange, rsp_header field)
{
    if (!is_replaced(exchange, field.name))
        proxy_put_field(&exchange->reply.bytes, field.name, field.value);
}

/* Chunks let a caller tell a whole body from a cut one, so they are used wherever they can be. */
static proxy_framing framing_for(const proxy_exchange *exchange, const proxy_message *answer)
{
    if (answer->framing == PROXY_FRAMING_NONE || answer->framing == PROXY_FRAMING_LENGTH)
        return answer->framing;
    bool can_chunk = !exchange->is_tunnel && !exchange->parser.message.is_http_1_0;
    return can_chunk ? PROXY_FRAMING_CHUNKED : PROXY_FRAMING_CLOSE;
}

void proxy_reply_relay(proxy_exchange *exchange, const proxy_message *answer)
{
    proxy_reply_start(exchange, answer->status, answer->phrase);
    for (size_t i = 0; i < answer->head.count; i++)
        proxy_reply_put_field(exchange, answer->head.fields[i]);
    if (exchange->is_tunnel)
        proxy_put_upgrade(&exchange->reply.bytes, answer->upgrade);
    end_head(exchange, framing_for(exchange, answer), answer->length);
}

/* ---- The body ---- */

void proxy_reply_add(proxy_exchange *exchange, rsp_text content)
{
    proxy_reply *reply = &exchange->reply;
    if (!exchange->caller)
        return;
    if (proxy_bytes_size(&reply->bytes) == 0)
        reply->since = proxy_now(exchange);
    reply->content_size += (int64_t)content.size;
    proxy_put_body(&reply->bytes, reply->framing, content);
}

void proxy_reply_lend(proxy_exchange *exchange, rsp_text content)
{
    proxy_reply *reply = &exchange->reply;
    if (content.size < WORTH_NO_COPY || reply->framing == PROXY_FRAMING_CHUNKED ||
        exchange->claim.state != PROXY_CLAIM_NONE)
        proxy_reply_add(exchange, content);
    else
        reply->lent = content;
}

void proxy_reply_end(proxy_exchange *exchange, const proxy_section *trailers)
{
    proxy_reply *reply = &exchange->reply;
    reply->state = PROXY_REPLY_WHOLE;
    reply->since = proxy_now(exchange);
    proxy_end_body(&reply->bytes, reply->framing, trailers);
}

void proxy_reply_finish(proxy_exchange *exchange, rsp_text content)
{
    bool is_head = rsp_text_is(exchange->parser.message.method, "HEAD");
    end_head(exchange, PROXY_FRAMING_LENGTH, (int64_t)content.size);
    if (!is_head)
        proxy_reply_add(exchange, content);
    exchange->reply.state = PROXY_REPLY_WHOLE;
}

void proxy_reply_continue(proxy_exchange *exchange)
{
    if (!exchange->request.expects_continue)
        return;
    exchange->request.expects_continue = false;
    if (exchange->upload.state == PROXY_UPLOAD_OPEN && exchange->reply.state == PROXY_REPLY_NONE)
        proxy_bytes_puts(&exchange->reply.bytes, "HTTP/1.1 100 Continue\r\n\r\n");
}

/* ---- Writing ---- */

/* The end of an answer waits until the ledger has it. */
static bool is_withheld(const proxy_exchange *exchange)
{
    return exchange->claim.state == PROXY_CLAIM_SETTLING;
}

bool proxy_reply_is_blocked(const proxy_exchange *exchange)
{
    return exchange->caller && proxy_bytes_size(&exchange->reply.bytes) > 0 &&
           !is_withheld(exchange);
}

static proxy_parting parting_of(const proxy_exchange *exchange)
{
    const proxy_reply *reply = &exchange->reply;
    if (reply->state == PROXY_REPLY_BROKEN)
        return reply->framing == PROXY_FRAMING_CLOSE ? PROXY_PARTING_RESET : PROXY_PARTING_LINGER;
    if (reply->keep_alive)
        return PROXY_PARTING_KEEP;
    bool has_said_all = exchange->upload.state == PROXY_UPLOAD_WHOLE &&
                        !exchange->parser.message.keep_alive &&
                        proxy_bytes_size(&exchange->caller->unread) == 0;
    return has_said_all ? PROXY_PARTING_CLOSE : PROXY_PARTING_LINGER;
}

static void note_progress(proxy_exchange *exchange)
{
    proxy_attempt *source = exchange->answer ? exchange->answer : exchange->lanes[0];
    if (!source)
        source = exchange->lanes[1];
    exchange->reply.since = proxy_now(exchange);
    if (source && source->relaying)
        source->since = proxy_now(exchange);
}

/* A failed write is left for proxy_reply_flush() to meet again. */
void proxy_reply_spend_loan(proxy_exchange *exchange)
{
    proxy_reply *reply = &exchange->reply;
    rsp_text before = proxy_bytes_text(&reply->bytes), content = reply->lent;
    reply->lent.size = 0;
    if (content.size == 0 || !exchange->caller || reply->bytes.failed)
        return;
    ssize_t count = proxy_socket_write(&exchange->caller->socket, before, content);
    if (count > 0) {
        size_t of_before = (size_t)count < before.size ? (size_t)count : before.size;
        size_t of_content = (size_t)count - of_before;
        proxy_bytes_consume(&reply->bytes, of_before);
        reply->content_size += (int64_t)of_content;
        content = rsp_text_skip(content, of_content);
        note_progress(exchange);
    }
    proxy_reply_add(exchange, content);
}

void proxy_reply_flush(proxy_exchange *exchange)
{
    proxy_reply *reply = &exchange->reply;
    if (!exchange->caller || is_withheld(exchange))
        return;
    ssize_t count = proxy_socket_flush(&exchange->caller->socket, &reply->bytes);
    if (count == PROXY_IO_FAILED) {
        proxy_exchange_lose_caller(exchange);
        return;
    }
    if (count > 0)
        note_progress(exchange);
    if (reply->state >= PROXY_REPLY_WHOLE && proxy_bytes_size(&reply->bytes) == 0) {
        proxy_caller_release(exchange->caller, parting_of(exchange));
        exchange->caller = NULL;
    }
}
