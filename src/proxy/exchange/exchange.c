/* An exchange's life: what it takes from its caller, what happens in which order, and its end. */
#include "proxy/exchange/exchange.h"

#include "policy/settings.h"
#include "proxy/exchange/claim.h"
#include "proxy/exchange/problem.h"

typedef struct proxy_exchange {
    proxy_upstream upstream;
    proxy_exchanges *exchanges;
    proxy_target *target;
    LIST_ENTRY(proxy_exchange) entry;
    proxy_task task;
    proxy_timer timer;
    bool has_head, owes_continue, is_aborted;
    respite_time heard_at; /* when the caller last sent something */
    int refusal;           /* the status with which the proxy itself turns the request down, or 0 */
    const char *detail;    /* why it answers for itself */

    proxy_upload upload;
    proxy_reply reply;
    proxy_claim *claim; /* or NULL */
    proxy_call call;    /* From its `engine` on, nothing is cleared. */
    proxy_request request;
    proxy_record record;
} proxy_exchange;

static proxy_loop *loop_of(const proxy_exchange *exchange)
{
    return exchange->exchanges->loop;
}

static void wake(proxy_exchange *exchange)
{
    proxy_loop_defer(loop_of(exchange), &exchange->task);
}

static bool claim_is(const proxy_exchange *exchange, proxy_claim_state state)
{
    return exchange->claim && proxy_claim_state_of(exchange->claim) == state;
}

static bool has_room(const proxy_exchange *exchange, int64_t held, int64_t more)
{
    return proxy_memory_has_room(&loop_of(exchange)->memory, held, more);
}

/* Its call is cancelled at the next step. */
static void refuse(proxy_exchange *exchange, int status, const char *detail)
{
    if (exchange->refusal != 0)
        return;
    exchange->refusal = status;
    exchange->detail = detail;
    if (status == 503)
        atomic_fetch_add(exchange->exchanges->refused, 1);
}

/* ---- What the caller sends ---- */

/* `head` is NULL if none could be read. */
static void read_head(proxy_exchange *exchange, const rsp_head *head)
{
    proxy_request *request = &exchange->request;
    const proxy_target *target = exchange->target;
    if (head && !proxy_request_read(request, &loop_of(exchange)->memory, head))
        refuse(exchange, 503, PROXY_NO_MEMORY);
    exchange->has_head = true;
    exchange->upstream.stall = request->policy->timeout.stall;
    proxy_record_begin(
        &exchange->record, exchange->exchanges->telemetry,
        &(proxy_request_event){
            .dependency = target->config->name,
            .route = request->route ? request->route->name : NULL,
            .counts = target->counts ? target->counts[request->policy->route.number] : NULL,
            .client = request->client,
            .method = request->head.method,
            .target = request->head.target,
            .traceparent = request->traceparent,
            .request_id = request->request_id,
            .is_tls = request->is_tls,
            .arrived = request->arrived,
        });
}

static bool is_body_unwanted(const proxy_exchange *exchange)
{
    return exchange->refusal != 0 || claim_is(exchange, PROXY_CLAIM_DENIED) ||
           (exchange->call.state == PROXY_CALL_ENDED && !proxy_call_is_reading(&exchange->call));
}

/* Decides from the body's size, or its size so far, whether it can be kept. */
static void weigh(proxy_exchange *exchange, int64_t size)
{
    if (exchange->claim)
        proxy_claim_weigh(exchange->claim, size);
    else if (size > exchange->request.policy->retry.buffer || exchange->reply.status != 0)
        proxy_upload_stream(&exchange->upload);
}

static void take_head(proxy_exchange *exchange, const rsp_head *head)
{
    proxy_request *request = &exchange->request;
    read_head(exchange, head);
    if (rsp_text_is(head->method, "CONNECT"))
        refuse(exchange, 501, PROXY_NO_CONNECT);
    if (request->expects_unknown)
        refuse(exchange, 417, "the only expectation known here is 100-continue");
    if (!has_room(exchange, (int64_t)request->kept.size, 0))
        refuse(exchange, 503, PROXY_NO_ROOM);
    if (exchange->refusal != 0)
        return;
    exchange->owes_continue = request->expects_continue;
    proxy_request_add_key(request);
    if (!proxy_claim_open(&exchange->claim, loop_of(exchange), &exchange->task, exchange->target,
                          request))
        refuse(exchange, 503, PROXY_NO_MEMORY);
    int64_t length = rsp_max(head->length, 0);
    weigh(exchange, length);
    int64_t needed = exchange->upload.is_streamed ? rsp_min(length, PROXY_WINDOW) : length;
    if (!is_body_unwanted(exchange) && !has_room(exchange, 0, needed))
        refuse(exchange, 503, PROXY_NO_ROOM);
}

static void take_body(proxy_exchange *exchange, rsp_part part)
{
    proxy_upload *upload = &exchange->upload;
    int64_t size = (int64_t)part.data.size;
    weigh(exchange, upload->received + size);
    if (size > 0 && !upload->is_streamed && !is_body_unwanted(exchange) &&
        !has_room(exchange, upload->received, size)) {
        if (exchange->call.state == PROXY_CALL_NONE)
            refuse(exchange, 503, PROXY_NO_ROOM);
        else /* A call that is under way only loses its retries. */
            proxy_upload_stream(upload);
    }
    if (exchange->claim) /* No fingerprint covers them. */
        part.trailers.count = 0;
    if (is_body_unwanted(exchange))
        proxy_upload_discard(upload, &part);
    else if (!proxy_upload_add(upload, &part, exchange->request.is_grpc))
        refuse(exchange, 503, PROXY_NO_MEMORY);
    if (exchange->claim && upload->messages.begun > 1)
        refuse(exchange, 501,
               "under keys: enforce a call must be unary, and this has two messages");
}

static void on_request(proxy_upstream *upstream, const rsp_part *part)
{
    proxy_exchange *exchange = PROXY_OWNER(upstream, proxy_exchange, upstream);
    exchange->heard_at = loop_of(exchange)->now;
    if (part->head)
        take_head(exchange, part->head);
    take_body(exchange, *part);
    wake(exchange);
}

static void on_consumed(proxy_upstream *upstream, size_t count)
{
    proxy_exchange *exchange = PROXY_OWNER(upstream, proxy_exchange, upstream);
    proxy_reply_consumed(&exchange->reply, count);
    wake(exchange);
}

static void on_reset(proxy_upstream *upstream, proxy_trouble why)
{
    (void)why;
    proxy_exchange *exchange = PROXY_OWNER(upstream, proxy_exchange, upstream);
    proxy_reply_lose_caller(&exchange->reply);
    wake(exchange);
}

static void on_refuse(proxy_upstream *upstream, const rsp_head *known, int status,
                      const char *detail)
{
    proxy_exchange *exchange = PROXY_OWNER(upstream, proxy_exchange, upstream);
    refuse(exchange, status, detail);
    if (!exchange->has_head)
        read_head(exchange, known);
    wake(exchange);
}

/* ---- Deadlines that no attempt keeps ---- */

/* Less the margin, as the engine will have it once the call has begun. */
static respite_time callers_deadline(const proxy_request *request)
{
    if (request->timeout == RESPITE_NEVER)
        return RESPITE_NEVER;
    return rsp_add(request->arrived, rsp_policy_less_margin(request->policy, request->timeout));
}

/* For a body that is being held for a claim. */
static respite_time body_deadline(const proxy_exchange *exchange)
{
    const proxy_request *request = &exchange->request;
    if (!exchange->claim || exchange->call.state != PROXY_CALL_NONE || exchange->upload.is_whole)
        return RESPITE_NEVER;
    return rsp_min(rsp_min(exchange->heard_at + request->policy->timeout.stall,
                           request->arrived + request->policy->timeout.total),
                   callers_deadline(request));
}

/* For a caller that does not take an answer which has all come. */
static respite_time reply_deadline(const proxy_exchange *exchange)
{
    if (exchange->reply.unconsumed == 0 || exchange->call.state != PROXY_CALL_ENDED ||
        proxy_call_is_reading(&exchange->call) || proxy_claim_is_busy(exchange->claim))
        return RESPITE_NEVER;
    return rsp_add(exchange->reply.since, exchange->request.policy->timeout.stall);
}

static void keep_deadlines(proxy_exchange *exchange)
{
    respite_time now = loop_of(exchange)->now;
    if (reply_deadline(exchange) <= now)
        proxy_reply_reset(&exchange->reply, PROXY_TROUBLE_SLOW_CALLER);
    if (exchange->refusal != 0 || !claim_is(exchange, PROXY_CLAIM_NEEDED) ||
        body_deadline(exchange) > now)
        return;
    if (callers_deadline(&exchange->request) > now) {
        refuse(exchange, 408, "the request's body took too long to arrive");
        return;
    }
    proxy_call_begin(&exchange->call, true);
    proxy_call_miss_deadline(&exchange->call);
}

/* ---- Advancing ---- */

static void cancel_if_due(proxy_exchange *exchange)
{
    proxy_call *call = &exchange->call;
    bool is_decided = call->state == PROXY_CALL_ENDED ? !proxy_call_is_reading(call)
                                                      : claim_is(exchange, PROXY_CLAIM_DENIED);
    if (exchange->refusal != 0)
        proxy_call_cancel(call, exchange->refusal == 503 ? RESPITE_REASON_OVERLOAD
                                                         : RESPITE_REASON_NOT_RETRYABLE);
    else if (!exchange->reply.caller && call->state == PROXY_CALL_NONE)
        proxy_call_cancel(call, RESPITE_REASON_CANCELLED);
    if (!exchange->is_aborted || is_decided)
        return;
    proxy_call_cancel(call, RESPITE_REASON_OVERLOAD);
    if (!call->answer) /* One may have come whole since the last step. */
        refuse(exchange, 503, "the proxy is shutting down");
}

/* The call begins before the ledger is asked, so that the lease outlasts it. */
static void start_call(proxy_exchange *exchange)
{
    proxy_call *call = &exchange->call;
    bool awaits_body = claim_is(exchange, PROXY_CLAIM_NEEDED) && !exchange->upload.is_whole;
    if (call->state == PROXY_CALL_NONE && exchange->has_head && !awaits_body)
        proxy_call_begin(call, exchange->claim != NULL);
    if (call->state != PROXY_CALL_BEGUN)
        return;
    if (claim_is(exchange, PROXY_CLAIM_NEEDED))
        proxy_claim_ask(exchange->claim, exchange->exchanges->ledger(exchange->exchanges),
                        proxy_bytes_text(&exchange->upload.bytes),
                        rsp_call_deadline(&call->engine));
    if (claim_is(exchange, PROXY_CLAIM_PASSED))
        proxy_call_begin(call, false);
    if (claim_is(exchange, PROXY_CLAIM_DENIED)) {
        const rsp_reply *denial = proxy_claim_denial(exchange->claim);
        proxy_call_stop_at_ledger(call, denial);
        if (denial->replayed)
            rsp_count_replay(exchange->target->dependency);
        if (denial->decision == RSP_DECISION_NO_ROOM)
            atomic_fetch_add(exchange->exchanges->refused, 1);
    } else if (!proxy_claim_is_busy(exchange->claim) || claim_is(exchange, PROXY_CLAIM_OWNED)) {
        proxy_call_run(call);
    }
}

static void settle_claim(proxy_exchange *exchange)
{
    proxy_call *call = &exchange->call;
    if (!exchange->claim || call->state != PROXY_CALL_ENDED)
        return;
    if (claim_is(exchange, PROXY_CLAIM_OWNED) && !proxy_call_is_reading(call)) {
        rsp_whole_answer whole;
        rsp_claim_ending ending = proxy_call_claim_ending(call, &whole);
        proxy_claim_settle(exchange->claim, &ending);
    }
    if (claim_is(exchange, PROXY_CLAIM_OWED) || proxy_call_is_late(call))
        proxy_call_allow_retry(call);
}

static bool is_replay(const proxy_exchange *exchange)
{
    return exchange->call.verdict.reason == RESPITE_REASON_LEDGER &&
           proxy_claim_denial(exchange->claim)->replayed;
}

static void send_problem(proxy_exchange *exchange)
{
    const proxy_call *call = &exchange->call;
    proxy_problem problem;
    if (call->verdict.reason == RESPITE_REASON_LEDGER)
        problem = proxy_problem_of_denial(call, proxy_claim_denial(exchange->claim),
                                          proxy_claim_problem(exchange->claim));
    else if (exchange->refusal != 0)
        problem = proxy_problem_of_refusal(call, exchange->refusal, exchange->detail);
    else
        problem = proxy_problem_of_call(call);
    exchange->detail = problem.detail;
    proxy_problem_send(&problem, &exchange->reply);
}

/* The end of an answer waits until the ledger has it. A late attempt's caller need not wait. */
static void send_reply(proxy_exchange *exchange)
{
    proxy_call *call = &exchange->call;
    if (!exchange->reply.caller || proxy_call_relay(call, !proxy_claim_is_busy(exchange->claim)) ||
        call->state != PROXY_CALL_ENDED || claim_is(exchange, PROXY_CLAIM_SETTLING))
        return;
    if (is_replay(exchange))
        proxy_claim_replay(exchange->claim, &exchange->reply, &call->verdict);
    else if (!call->answer || proxy_call_is_late(call)) /* Any other is about to be dropped. */
        send_problem(exchange);
}

static void ask_for_more(proxy_exchange *exchange)
{
    if (exchange->owes_continue && !exchange->upload.is_whole && !is_body_unwanted(exchange))
        proxy_reply_continue(&exchange->reply);
    exchange->owes_continue = false;
    proxy_caller *caller = exchange->reply.caller;
    size_t credit = proxy_upload_take_credit(&exchange->upload);
    if (caller && credit > 0)
        caller->ops->consumed(caller, credit);
}

static void record_end(proxy_exchange *exchange)
{
    const proxy_reply *reply = &exchange->reply;
    const proxy_call *call = &exchange->call;
    bool has_key_in_body = exchange->claim && rsp_key_is_in_body(exchange->request.policy);
    if (!exchange->has_head)
        read_head(exchange, NULL);
    proxy_record_end(
        &exchange->record,
        &(proxy_call_event){
            .status = reply->status,
            .grpc_code = reply->has_grpc_code ? rsp_grpc_codes[reply->grpc_code] : NULL,
            .detail = exchange->detail,
            .outcome = call->verdict.outcome,
            .reason = call->verdict.reason,
            .attempts = call->verdict.attempts,
            .replayed = is_replay(exchange),
            .key = has_key_in_body ? rsp_text_of(proxy_claim_key(exchange->claim))
                                   : exchange->request.key,
            .endpoint = call->last.endpoint,
            .bytes_in = exchange->upload.received,
            .bytes_out = reply->sent,
            .answered = reply->since,
        });
}

static void finish(proxy_exchange *exchange)
{
    proxy_exchanges *exchanges = exchange->exchanges;
    proxy_loop *loop = exchanges->loop;
    proxy_call_close(&exchange->call);
    record_end(exchange);
    proxy_loop_undefer(loop, &exchange->task);
    proxy_timers_remove(&loop->timers, &exchange->timer);
    proxy_claim_free(exchange->claim);
    proxy_upload_clear(&exchange->upload);
    proxy_request_clear(&exchange->request);
    LIST_REMOVE(exchange, entry);
    exchange->target->drop(exchange->target);
    proxy_memory_give(&loop->memory, exchange, sizeof *exchange);
    exchanges->ended(exchanges);
}

static bool is_over(const proxy_exchange *exchange)
{
    return !exchange->reply.caller && !proxy_claim_is_busy(exchange->claim);
}

static void take_steps(proxy_exchange *exchange)
{
    keep_deadlines(exchange);
    cancel_if_due(exchange);
    start_call(exchange);
    proxy_call_advance(&exchange->call);
    settle_claim(exchange);
    send_reply(exchange);
    ask_for_more(exchange);
    if (exchange->is_aborted)
        proxy_reply_reset(&exchange->reply, PROXY_TROUBLE_CANCELLED);
}

static void advance(proxy_exchange *exchange)
{
    if (!is_over(exchange) || exchange->claim)
        take_steps(exchange);
    if (is_over(exchange)) {
        finish(exchange);
        return;
    }
    respite_time due = rsp_min(body_deadline(exchange), reply_deadline(exchange));
    proxy_loop_set_timer(loop_of(exchange), &exchange->timer,
                         rsp_min(due, proxy_call_deadline(&exchange->call)));
}

static void on_task(proxy_task *task)
{
    advance(PROXY_OWNER(task, proxy_exchange, task));
}

static void on_timer(proxy_timer *timer)
{
    wake(PROXY_OWNER(timer, proxy_exchange, timer));
}

proxy_upstream *proxy_exchange_open(proxy_exchanges *exchanges, proxy_target *target,
                                    proxy_caller *caller, const proxy_arrival *arrival)
{
    static const proxy_upstream_ops ops = {on_request, on_consumed, on_reset, on_refuse};
    proxy_loop *loop = exchanges->loop;
    proxy_exchange *exchange = proxy_memory_take(&loop->memory, sizeof *exchange);
    if (!exchange)
        return NULL;
    memset(exchange, 0, offsetof(proxy_exchange, call.engine));
    proxy_request_init(&exchange->request, target->config->scope.policy, arrival);
    exchange->upstream = (proxy_upstream){&ops, exchange->request.policy->timeout.stall};
    exchange->exchanges = exchanges;
    exchange->target = target;
    exchange->task.run = on_task;
    exchange->timer.fire = on_timer;
    exchange->upload.bytes.memory = &loop->memory;
    exchange->reply.loop = loop;
    exchange->reply.request = &exchange->request;
    exchange->reply.caller = caller;
    exchange->call.context = (proxy_attempt_context){.loop = loop,
                                                     .task = &exchange->task,
                                                     .random = &exchanges->random,
                                                     .refused = exchanges->refused,
                                                     .target = target,
                                                     .request = &exchange->request,
                                                     .upload = &exchange->upload,
                                                     .reply = &exchange->reply,
                                                     .record = &exchange->record};
    target->hold(target);
    LIST_INSERT_HEAD(&exchanges->live, exchange, entry);
    return &exchange->upstream;
}

void proxy_exchanges_abort(proxy_exchanges *exchanges)
{
    proxy_exchange *next = NULL;
    for (proxy_exchange *exchange = LIST_FIRST(&exchanges->live); exchange; exchange = next) {
        next = LIST_NEXT(exchange, entry);
        exchange->is_aborted = true;
        if (exchange->claim)
            proxy_claim_hurry(exchange->claim);
        advance(exchange);
    }
}
