/* Takes in the caller's request: its head, and as much of its body as may be held. */
#include "proxy/exchange/exchange.h"

#include "base/units.h"
#include "config/route.h"

static bool has_room(const proxy_exchange *exchange, int64_t held, int64_t more)
{
    return proxy_memory_has_room(&exchange->worker->loop.memory, held, more);
}

static bool is_held_for_claim(const proxy_exchange *exchange)
{
    return exchange->claim.state == PROXY_CLAIM_NEEDED;
}

static bool is_discarded(const proxy_exchange *exchange)
{
    if (is_held_for_claim(exchange) && exchange->claim.decision != RSP_DECISION_CLAIM)
        return true;
    return exchange->call_state == PROXY_CALL_ENDED &&
           (!exchange->answer || exchange->answer->stage == PROXY_DONE);
}

static void break_off(proxy_exchange *exchange, int status, const char *detail)
{
    exchange->upload.state = PROXY_UPLOAD_BROKEN;
    proxy_exchange_refuse(exchange, status, detail);
}

/* Decides from the body's size, or its size so far, whether it can be kept. */
static void weigh(proxy_exchange *exchange, int64_t size)
{
    if (!is_held_for_claim(exchange))
        exchange->upload.streamed |= size > exchange->policy->retry.buffer;
    else if (exchange->claim.decision == RSP_DECISION_CLAIM &&
             !rsp_body_fits_ledger(exchange->policy, (uint64_t)size))
        exchange->claim.decision = RSP_DECISION_TOO_LARGE;
}

static void plan_upload(proxy_exchange *exchange, const proxy_message *message)
{
    proxy_upload *upload = &exchange->upload;
    upload->framing = is_held_for_claim(exchange) ? PROXY_FRAMING_LENGTH : message->framing;
    upload->length = message->length;
    if (message->length <= 0)
        return;
    weigh(exchange, message->length);
    int64_t needed = upload->streamed ? rsp_min(message->length, PROXY_READ_SIZE) : message->length;
    if (!is_discarded(exchange) && !has_room(exchange, 0, needed))
        proxy_exchange_refuse(exchange, 503, PROXY_NO_ROOM);
}

static void take_head(proxy_exchange *exchange)
{
    const proxy_message *message = &exchange->parser.message;
    proxy_refusal refusal = proxy_request_read(&exchange->request, message);
    if (refusal.status != 0) {
        break_off(exchange, refusal.status, refusal.detail);
        return;
    }
    const rsp_config_dependency *config = exchange->site->service->config;
    exchange->route = rsp_route_match(config, message->method, exchange->request.target);
    exchange->policy = rsp_route_policy(config, exchange->route);
    exchange->upload.state = PROXY_UPLOAD_OPEN;
    proxy_claim_screen(exchange);
    plan_upload(exchange, message);
}

static void take_body(proxy_exchange *exchange, rsp_text content)
{
    proxy_upload *upload = &exchange->upload;
    upload->received += (int64_t)content.size;
    weigh(exchange, upload->received);
    if (is_discarded(exchange))
        return;
    int64_t held = (int64_t)proxy_bytes_size(&upload->bytes);
    if (!upload->streamed && !has_room(exchange, held, (int64_t)content.size)) {
        /* A call that is under way only loses its retries. */
        if (exchange->call_state == PROXY_CALL_NONE) {
            proxy_exchange_refuse(exchange, 503, PROXY_NO_ROOM);
            return;
        }
        upload->streamed = true;
    }
    proxy_put_body(&upload->bytes, upload->framing, content);
}

static void take_end(proxy_exchange *exchange)
{
    proxy_upload *upload = &exchange->upload;
    upload->state = PROXY_UPLOAD_WHOLE;
    proxy_end_body(&upload->bytes, upload->framing, &exchange->parser.message.trailers);
    if (is_held_for_claim(exchange))
        upload->length = upload->received;
}

static void take(proxy_exchange *exchange, proxy_parsed parsed)
{
    const proxy_message *message = &exchange->parser.message;
    size_t head_size = proxy_bytes_size(&message->head.raw);
    if (parsed == PROXY_PARSED_MALFORMED)
        break_off(exchange, 400, exchange->parser.complaint);
    else if (parsed == PROXY_PARSED_TOO_LARGE)
        break_off(exchange, 431, "the request's headers are over 64 KiB");
    else if (parsed == PROXY_PARSED_NO_MEMORY)
        break_off(exchange, 503, "the proxy is out of memory");
    else if (exchange->upload.state == PROXY_UPLOAD_UNKNOWN &&
             !has_room(exchange, (int64_t)head_size, 0))
        break_off(exchange, 503, PROXY_NO_ROOM);
    else if (parsed == PROXY_PARSED_HEAD)
        take_head(exchange);
    else if (parsed == PROXY_PARSED_END)
        take_end(exchange);
}

void proxy_intake_feed(proxy_exchange *exchange, proxy_input *input)
{
    proxy_upload *upload = &exchange->upload;
    proxy_parsed parsed = PROXY_PARSED_HEAD;
    while (parsed == PROXY_PARSED_HEAD && upload->state < PROXY_UPLOAD_WHOLE) {
        rsp_text content;
        parsed = proxy_parse(&exchange->parser, input, &content);
        upload->since = proxy_now(exchange);
        if (content.size > 0)
            take_body(exchange, content);
        take(exchange, parsed);
    }
    if (upload->bytes.failed)
        break_off(exchange, 503, "the proxy is out of memory");
    if (upload->state == PROXY_UPLOAD_BROKEN)
        input->size = 0;
}

bool proxy_intake_close(proxy_exchange *exchange)
{
    if (!exchange->is_tunnel)
        return false;
    exchange->upload.state = PROXY_UPLOAD_WHOLE;
    return true;
}

/* A caller that we are not reading from is still watched for leaving. */
int proxy_intake_events(const proxy_exchange *exchange)
{
    const proxy_upload *upload = &exchange->upload;
    bool is_full = upload->state == PROXY_UPLOAD_OPEN && upload->streamed &&
                   proxy_bytes_size(&upload->bytes) >= PROXY_READ_SIZE && !is_discarded(exchange);
    if (exchange->is_tunnel)
        return is_full || upload->state == PROXY_UPLOAD_WHOLE ? 0 : UV_READABLE;
    return is_full || proxy_bytes_size(&exchange->caller->unread) > 0 ? UV_DISCONNECT : UV_READABLE;
}

/* Less the margin, as the engine will have it once the call has begun. */
static respite_time callers_deadline(const proxy_exchange *exchange)
{
    respite_time given = exchange->request.timeout;
    if (!is_held_for_claim(exchange) || given == RESPITE_NEVER)
        return RESPITE_NEVER;
    return rsp_add(exchange->arrived, rsp_policy_less_margin(exchange->policy, given));
}

respite_time proxy_intake_deadline(const proxy_exchange *exchange)
{
    if (exchange->call_state != PROXY_CALL_NONE)
        return RESPITE_NEVER;
    if (exchange->upload.state == PROXY_UPLOAD_UNKNOWN)
        return exchange->arrived + PROXY_HEAD_TIMEOUT;
    respite_time ours = rsp_min(exchange->upload.since + exchange->policy->timeout.stall,
                                exchange->arrived + exchange->policy->timeout.total);
    return rsp_min(ours, callers_deadline(exchange));
}

void proxy_intake_expire(proxy_exchange *exchange)
{
    if (callers_deadline(exchange) <= proxy_now(exchange)) {
        proxy_claim_miss_deadline(exchange);
        return;
    }
    break_off(exchange, 408,
              exchange->upload.state == PROXY_UPLOAD_UNKNOWN
                  ? "the request's headers took over 10s to arrive"
                  : "the request's body took too long to arrive");
}

void proxy_intake_tunnel(proxy_exchange *exchange)
{
    proxy_upload *upload = &exchange->upload;
    proxy_parser_tunnel(&exchange->parser);
    exchange->is_tunnel = true;
    upload->state = PROXY_UPLOAD_OPEN;
    upload->streamed = true;
    proxy_bytes_append(&upload->bytes, proxy_bytes_text(&exchange->caller->unread));
    proxy_bytes_clear(&exchange->caller->unread);
}
