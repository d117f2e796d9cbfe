/* Drives the engine for one exchange. Every decision to attempt, wait or stop is the engine's. */
#include "proxy/exchange/exchange.h"

#include "base/units.h"

static void on_slot_free(proxy_mail *mail)
{
    proxy_exchange *exchange = PROXY_OWNER(mail, proxy_exchange, slot_free);
    exchange->poll_due = true;
    proxy_exchange_advance(exchange);
}

static void wake(void *context)
{
    proxy_exchange *exchange = context;
    proxy_loop_post(&exchange->worker->loop, &exchange->slot_free);
}

/* Without randomness the request goes unkeyed, and so is not repeated. */
static void add_key(proxy_exchange *exchange)
{
    if (exchange->policy->idempotency.keys == RSP_KEYS_SEND && exchange->request.key.size == 0 &&
        rsp_method_takes_key(exchange->parser.message.method) &&
        respite_new_key(exchange->added_key, NULL) != RESPITE_OK)
        exchange->added_key[0] = '\0';
}

static rsp_request_class classify(const proxy_exchange *exchange)
{
    rsp_request_traits traits = {
        .method = exchange->parser.message.method,
        .has_key = exchange->request.key.size > 0 || exchange->added_key[0],
        .claimed = exchange->claim.state != PROXY_CLAIM_NONE,
    };
    rsp_request_class class = rsp_classify_request(exchange->policy, &traits);
    const proxy_upload *upload = &exchange->upload;
    if (upload->state != PROXY_UPLOAD_WHOLE || upload->streamed ||
        exchange->request.upgrade.size > 0)
        class.flags &= ~(unsigned)RESPITE_HEDGEABLE;
    class.flags |= RESPITE_DEADLINE_ENDS_AT_ANSWER;
    return class;
}

void proxy_call_begin(proxy_exchange *exchange)
{
    respite_call *call = &exchange->call;
    add_key(exchange);
    exchange->class = classify(exchange);
    exchange->call_state = PROXY_CALL_BEGUN;
    exchange->slot_free.deliver = on_slot_free;
    respite_begin_at(call, exchange->site->service->dependency, exchange->class.flags,
                     proxy_now(exchange));
    respite_set_policy(call, exchange->policy);
    respite_set_deadline(call, rsp_add(exchange->arrived, exchange->request.timeout));
    respite_set_context(call, wake, exchange);
}

void proxy_call_run(proxy_exchange *exchange)
{
    exchange->call_state = PROXY_CALL_RUNNING;
    exchange->poll_due = true;
}

/* With no call, the engine has counted nothing, and the verdict is ours. */
static proxy_verdict verdict_without_call(const proxy_exchange *exchange)
{
    int status = exchange->refusal.status;
    return (proxy_verdict){RESPITE_FAILED, status == 0     ? RESPITE_REASON_CANCELLED
                                           : status == 503 ? RESPITE_REASON_OVERLOAD
                                                           : RESPITE_REASON_NOT_RETRYABLE};
}

static proxy_verdict verdict_of_call(proxy_exchange *exchange)
{
    respite_call *call = &exchange->call;
    for (unsigned lane = 0; lane < RSP_LANES; lane++) {
        if (exchange->lanes[lane])
            proxy_attempt_fail(exchange->lanes[lane], PROXY_TROUBLE_CANCELLED, NULL);
    }
    respite_cancel(call, proxy_now(exchange));
    respite_outcome outcome = respite_end(call);
    bool is_exhausted = exchange->last.trouble == PROXY_TROUBLE_EXHAUSTED;
    return (proxy_verdict){outcome,
                           is_exhausted ? RESPITE_REASON_OVERLOAD : respite_call_reason(call),
                           respite_call_attempts(call), rsp_forbids_retry(call, outcome)};
}

void proxy_call_end(proxy_exchange *exchange)
{
    if (exchange->call_state == PROXY_CALL_ENDED)
        return;
    exchange->verdict = exchange->call_state == PROXY_CALL_NONE ? verdict_without_call(exchange)
                                                                : verdict_of_call(exchange);
    exchange->call_state = PROXY_CALL_ENDED;
}

/* A caller that leaves cancels its call, but a request sent under a claim is heard out. */
static bool is_wanted(const proxy_exchange *exchange)
{
    const proxy_attempt *attempt = exchange->lanes[0];
    return exchange->caller ||
           (exchange->claim.state == PROXY_CLAIM_OWNED && attempt && attempt->has_left);
}

static void note_sleep(proxy_exchange *exchange, respite_time until)
{
    unsigned attempts = respite_call_attempts(&exchange->call);
    if (attempts <= PROXY_MAX_HISTORY && exchange->history[attempts - 1].sleep == 0)
        exchange->history[attempts - 1].sleep = until - proxy_now(exchange);
}

static void obey(proxy_exchange *exchange, respite_step step)
{
    exchange->poll_at = step.until;
    switch (step.action) {
    case RESPITE_ACTION_ATTEMPT:
        proxy_attempt_drop(exchange->answer);
        proxy_attempt_start(exchange, step.lane);
        exchange->poll_due = true;
        break;
    case RESPITE_ACTION_QUEUE:
        if (exchange->answer) /* Its slot may be the very one that we wait for. */
            proxy_attempt_free_slot(exchange->answer);
        break;
    case RESPITE_ACTION_SLEEP:
        note_sleep(exchange, step.until);
        break;
    case RESPITE_ACTION_STOP:
        proxy_call_end(exchange);
        break;
    case RESPITE_ACTION_WAIT:
        break;
    }
}

void proxy_call_drive(proxy_exchange *exchange)
{
    while (exchange->poll_due) {
        exchange->poll_due = false;
        if (exchange->call_state != PROXY_CALL_RUNNING)
            return;
        if (is_wanted(exchange))
            obey(exchange, respite_poll(&exchange->call, proxy_now(exchange)));
        else
            proxy_call_end(exchange);
    }
}
