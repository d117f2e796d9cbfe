/* An exchange's life: what happens in which order, what it waits for, and its end. */
#include "proxy/exchange/exchange.h"

#include "base/units.h"

#define MAX_ATTEMPTS_ALIVE (RSP_LANES + 1)

/* Each is looked up afresh, since a step of one attempt can free another. */
static proxy_attempt *attempt_at(const proxy_exchange *exchange, size_t index)
{
    return index < RSP_LANES ? exchange->lanes[index] : exchange->answer;
}

static void for_each_attempt(proxy_exchange *exchange, void (*step)(proxy_attempt *attempt))
{
    for (size_t i = 0; i < MAX_ATTEMPTS_ALIVE; i++) {
        if (attempt_at(exchange, i))
            step(attempt_at(exchange, i));
    }
}

/* ---- Ending early ---- */

void proxy_exchange_lose_caller(proxy_exchange *exchange)
{
    if (!exchange->caller)
        return;
    bool is_cut = exchange->reply.state != PROXY_REPLY_NONE;
    proxy_caller_release(exchange->caller, is_cut ? PROXY_PARTING_RESET : PROXY_PARTING_CLOSE);
    exchange->caller = NULL;
    exchange->poll_due = true;
    proxy_bytes_clear(&exchange->reply.bytes);
}

void proxy_exchange_refuse(proxy_exchange *exchange, int status, const char *detail)
{
    if (exchange->refusal.status != 0)
        return;
    exchange->refusal = (proxy_refusal){status, detail};
    if (status == 503)
        atomic_fetch_add(&exchange->worker->commons->refused, 1);
    proxy_call_end(exchange);
    proxy_attempt_drop(exchange->answer);
}

void proxy_exchange_abort(proxy_exchange *exchange)
{
    if (exchange->claim.state != PROXY_CLAIM_SETTLING) {
        proxy_exchange_refuse(exchange, 503, "the proxy is shutting down");
        if (exchange->caller && exchange->reply.state == PROXY_REPLY_NONE)
            proxy_explain_call(exchange);
        proxy_reply_flush(exchange);
    }
    proxy_exchange_lose_caller(exchange);
    proxy_exchange_advance(exchange);
}

/* ---- Advancing ---- */

static void start_call(proxy_exchange *exchange)
{
    if (exchange->call_state != PROXY_CALL_NONE)
        return;
    if (!exchange->caller) {
        proxy_call_end(exchange);
    } else if (exchange->upload.state != PROXY_UPLOAD_UNKNOWN &&
               exchange->claim.state == PROXY_CLAIM_NONE) {
        proxy_call_begin(exchange);
        proxy_call_run(exchange);
    }
}

/* Once the call has ended, the caller gets the answer that stands, or else ours. */
static void start_reply(proxy_exchange *exchange)
{
    if (exchange->call_state != PROXY_CALL_ENDED || exchange->reply.state != PROXY_REPLY_NONE ||
        !exchange->caller || exchange->claim.state == PROXY_CLAIM_SETTLING)
        return;
    if (exchange->answer && !exchange->answer->is_late)
        proxy_answer_relay(exchange->answer);
    else
        proxy_explain_call(exchange);
}

static bool is_over(const proxy_exchange *exchange)
{
    unsigned claim = exchange->claim.state;
    return !exchange->caller && claim != PROXY_CLAIM_ASKED && claim != PROXY_CLAIM_OWNED &&
           claim != PROXY_CLAIM_SETTLING;
}

/* While an answer is flowing, its attempt times the caller too. */
static respite_time reply_deadline(const proxy_exchange *exchange)
{
    const proxy_attempt *answer = exchange->answer;
    if (!proxy_reply_is_blocked(exchange) || exchange->call_state != PROXY_CALL_ENDED ||
        (answer && answer->relaying && answer->stage != PROXY_DONE))
        return RESPITE_NEVER;
    return rsp_add(exchange->reply.since, exchange->policy->timeout.stall);
}

static void await_events(proxy_exchange *exchange)
{
    respite_time due = rsp_min(proxy_intake_deadline(exchange), reply_deadline(exchange));
    if (exchange->call_state == PROXY_CALL_RUNNING)
        due = rsp_min(due, exchange->poll_at);
    for (size_t i = 0; i < MAX_ATTEMPTS_ALIVE; i++) {
        proxy_attempt *attempt = attempt_at(exchange, i);
        if (attempt) {
            proxy_attempt_watch(attempt);
            due = rsp_min(due, proxy_attempt_deadline(attempt));
        }
    }
    proxy_loop_set_timer(&exchange->worker->loop, &exchange->timer, due);
    if (exchange->caller)
        proxy_socket_watch(&exchange->caller->socket,
                           proxy_intake_events(exchange) |
                               (proxy_reply_is_blocked(exchange) ? UV_WRITABLE : 0));
}

static void log_access(const proxy_exchange *exchange)
{
    const proxy_request *request = &exchange->request;
    unsigned attempts = exchange->verdict.attempts;
    proxy_access access = {
        .dependency = rsp_text_of(exchange->site->service->config->name),
        .route = rsp_text_of(exchange->route ? exchange->route->shown : ""),
        .client = rsp_text_of(exchange->client),
        .endpoint = rsp_text_of(exchange->last.endpoint ? exchange->last.endpoint : ""),
        .method = exchange->parser.message.method,
        .target = request->target,
        .key = exchange->added_key[0] ? rsp_text_of(exchange->added_key) : request->key,
        .traceparent = request->traceparent,
        .status = exchange->reply.status,
        .outcome = exchange->verdict.outcome,
        .reason = exchange->verdict.reason,
        .replayed = exchange->reply.replayed,
        .attempts = attempts,
        .history = exchange->history,
        .history_count = attempts < PROXY_MAX_HISTORY ? attempts : PROXY_MAX_HISTORY,
        .duration = proxy_now(exchange) - exchange->arrived,
        .bytes_in = exchange->upload.received,
        .bytes_out = exchange->reply.content_size,
    };
    proxy_access_log_write(exchange->worker->commons->access_log, &access);
}

static void finish(proxy_exchange *exchange)
{
    proxy_worker *worker = exchange->worker;
    proxy_call_end(exchange);
    proxy_attempt_drop(exchange->answer);
    if (worker->commons->access_log)
        log_access(exchange);
    proxy_loop_undefer(&worker->loop, &exchange->task);
    proxy_loop_recall(&worker->loop, &exchange->slot_free);
    proxy_timers_remove(&worker->loop.timers, &exchange->timer);
    proxy_parser_clear(&exchange->parser);
    proxy_bytes_clear(&exchange->upload.bytes);
    proxy_bytes_clear(&exchange->reply.bytes);
    LIST_REMOVE(exchange, entry);
    proxy_cluster_set_drop(exchange->site->directory);
    proxy_memory_give(&worker->loop.memory, exchange, sizeof *exchange);
    proxy_worker_note_end(worker);
}

void proxy_exchange_advance(proxy_exchange *exchange)
{
    do {
        start_call(exchange);
        proxy_call_drive(exchange);
        for_each_attempt(exchange, proxy_attempt_send);
        proxy_claim_advance(exchange);
        start_reply(exchange);
        proxy_reply_continue(exchange);
        proxy_reply_flush(exchange);
    } while (exchange->poll_due);

    if (is_over(exchange))
        finish(exchange);
    else
        await_events(exchange);
}

static void on_task(proxy_task *task)
{
    proxy_exchange_advance(PROXY_OWNER(task, proxy_exchange, task));
}

/* ---- Time ---- */

static void expire_if_due(proxy_attempt *attempt)
{
    if (attempt->stage == PROXY_RESOLVING && !attempt->name.waiting)
        proxy_dial_resolved(attempt);
    else if (proxy_attempt_deadline(attempt) <= proxy_now(attempt->exchange))
        proxy_attempt_expire(attempt);
}

static void on_timer(proxy_timer *timer)
{
    proxy_exchange *exchange = PROXY_OWNER(timer, proxy_exchange, timer);
    respite_time now = proxy_now(exchange);
    if (reply_deadline(exchange) <= now)
        proxy_exchange_lose_caller(exchange);
    if (proxy_intake_deadline(exchange) <= now)
        proxy_intake_expire(exchange);
    for_each_attempt(exchange, expire_if_due);
    exchange->poll_due = true;
    proxy_exchange_advance(exchange);
}

proxy_exchange *proxy_exchange_begin(proxy_caller *caller)
{
    proxy_worker *worker = caller->worker;
    proxy_memory *memory = &worker->loop.memory;
    proxy_exchange *exchange = proxy_memory_take(memory, sizeof *exchange);
    if (!exchange)
        return NULL;
    memset(exchange, 0, offsetof(proxy_exchange, added_key) + 1);
    exchange->worker = worker;
    exchange->caller = caller;
    exchange->site = caller->site;
    exchange->site->directory->holders++;
    exchange->policy = caller->site->service->config->scope.policy;
    exchange->arrived = worker->loop.now;
    exchange->timer.fire = on_timer;
    exchange->task.run = on_task;
    exchange->upload.bytes.memory = exchange->reply.bytes.memory = memory;
    memcpy(exchange->client, caller->address, sizeof exchange->client);
    proxy_parser_init(&exchange->parser, PROXY_EXPECT_REQUEST, memory);
    LIST_INSERT_HEAD(&worker->exchanges, exchange, entry);
    return exchange;
}
