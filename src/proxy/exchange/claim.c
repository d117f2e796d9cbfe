/* Under `keys: enforce`: claims the key before a byte is sent, and settles it before the reply. */
#include "proxy/exchange/exchange.h"

#include "proxy/telemetry/log.h"

static rsp_keyed_request keyed_request(const proxy_exchange *exchange)
{
    const proxy_message *message = &exchange->parser.message;
    return (rsp_keyed_request){message->method, exchange->request.target, message->head.fields,
                               message->head.count, proxy_bytes_text(&exchange->upload.bytes)};
}

static void warn_if_anonymous(const proxy_exchange *exchange, const rsp_keyed_request *request)
{
    proxy_service *service = exchange->site->service;
    if (!atomic_load(&service->warned_of_no_identity) &&
        !rsp_request_has_identity(exchange->policy, request) &&
        !atomic_exchange(&service->warned_of_no_identity, true))
        proxy_log("%s: warning: a keyed request has no header of idempotency.bind or "
                  "idempotency.scope, so anyone who repeats it gets its answer; list the header "
                  "that identifies your callers",
                  service->config->name);
}

void proxy_claim_screen(proxy_exchange *exchange)
{
    if (exchange->policy->idempotency.keys != RSP_KEYS_ENFORCE)
        return;
    char key[RESPITE_KEY_SIZE];
    rsp_keyed_request request = keyed_request(exchange);
    exchange->claim.decision = rsp_rule_on_key(exchange->policy, &request, key);
    if (exchange->claim.decision != RSP_DECISION_PASS)
        exchange->claim.state = PROXY_CLAIM_NEEDED;
    if (exchange->claim.decision == RSP_DECISION_CLAIM)
        warn_if_anonymous(exchange, &request);
}

/* ---- Claiming ---- */

static void answer_from_ledger(proxy_exchange *exchange, const rsp_reply *decision)
{
    exchange->claim.state = PROXY_CLAIM_OVER;
    if (exchange->call_state == PROXY_CALL_ENDED)
        return;
    respite_call *call = &exchange->call;
    respite_time now = proxy_now(exchange);
    bool deadline_came =
        now >= rsp_call_deadline(call) && rsp_call_deadline(call) < rsp_call_total_deadline(call);
    if (decision->decision == RSP_DECISION_UNREACHABLE && deadline_came &&
        respite_poll(call, now).action == RESPITE_ACTION_STOP) {
        proxy_call_end(exchange); /* It was the caller's deadline that ended the wait. */
        return;
    }
    rsp_call_stop_at_ledger(call, decision->outcome, now);
    proxy_call_end(exchange);
    exchange->verdict.forbids_retry = decision->forbids_retry;
    if (exchange->caller)
        proxy_explain_decision(exchange, decision);
}

static void refuse(proxy_exchange *exchange, rsp_decision decision)
{
    rsp_reply reply = rsp_reply_of(decision);
    answer_from_ledger(exchange, &reply);
}

/* The operation is not this call's, so nothing may be said that reads as "not applied". */
static void postpone_replay(proxy_exchange *exchange)
{
    rsp_reply reply = rsp_reply_of(RSP_DECISION_UNREACHABLE);
    reply.outcome = RESPITE_UNKNOWN;
    reply.retry_after = 1;
    reply.detail = PROXY_NO_ROOM;
    atomic_fetch_add(&exchange->worker->commons->refused, 1);
    answer_from_ledger(exchange, &reply);
}

static void on_admitted(void *context, rsp_admission *admission)
{
    proxy_exchange *exchange = context;
    proxy_loop *loop = proxy_loop_enter(&exchange->worker->loop.uv);
    const rsp_reply *reply = &admission->reply;
    if (admission->claim) {
        exchange->claim.state = PROXY_CLAIM_OWNED;
        exchange->claim.right = admission->claim;
        if (exchange->call_state == PROXY_CALL_BEGUN && !exchange->worker->aborting)
            proxy_call_run(exchange);
    } else if (reply->replayed &&
               !proxy_memory_has_room(&loop->memory, 0, (int64_t)reply->stored.body.size)) {
        postpone_replay(exchange);
    } else {
        answer_from_ledger(exchange, reply);
    }
    proxy_exchange_advance(exchange);
}

/* The call begins first, so that the lease outlasts it. */
static void ask(proxy_exchange *exchange)
{
    proxy_claim *claim = &exchange->claim;
    proxy_call_begin(exchange);
    if (claim->decision != RSP_DECISION_CLAIM) {
        refuse(exchange, claim->decision);
        return;
    }
    claim->applicant = (rsp_claim_request){
        .dependency = exchange->site->service->config->name,
        .route = exchange->route ? exchange->route->prefix : NULL,
        .policy = exchange->policy,
        .request = keyed_request(exchange),
        .deadline = rsp_call_deadline(&exchange->call),
    };
    rsp_ledger_client *desk = proxy_worker_ledger(exchange->worker);
    claim->state = PROXY_CLAIM_ASKED;
    if (!desk || !rsp_ledger_service_admit(desk, &claim->applicant, on_admitted, exchange))
        refuse(exchange, RSP_DECISION_UNREACHABLE);
}

/* With no time left, the engine counts the call and stops it. */
void proxy_claim_miss_deadline(proxy_exchange *exchange)
{
    exchange->claim.state = PROXY_CLAIM_OVER;
    proxy_call_begin(exchange);
    respite_set_deadline(&exchange->call, proxy_now(exchange));
    respite_step stop = respite_poll(&exchange->call, proxy_now(exchange));
    (void)stop;
    proxy_call_end(exchange);
}

/* ---- Settling ---- */

void proxy_claim_note(const proxy_attempt *attempt)
{
    bool has_head = attempt->stage >= PROXY_READING;
    attempt->exchange->claim.ending = (rsp_claim_ending){
        .sent = attempt->has_left,
        .status = has_head ? attempt->hints.status : 0,
        .outcome_unknown = has_head && attempt->hints.outcome_unknown,
        .whole = attempt->stage == PROXY_DONE,
    };
}

/* The caller is owed its answer either way; but until the commit, the record is in flight. */
static void on_settled(void *context, bool committed)
{
    proxy_exchange *exchange = context;
    exchange->verdict.forbids_retry &= committed;
    exchange->claim.state = PROXY_CLAIM_OVER;
    exchange->reply.since = proxy_loop_enter(&exchange->worker->loop.uv)->now;
    proxy_exchange_advance(exchange);
}

static void settle(proxy_exchange *exchange)
{
    proxy_claim *claim = &exchange->claim;
    const proxy_attempt *attempt = exchange->answer;
    if (attempt)
        proxy_claim_note(attempt);
    rsp_claim_ending ending = claim->ending;
    rsp_whole_answer answer;
    if (attempt && !attempt->too_long_to_hold) {
        const proxy_message *message = &attempt->parser.message;
        answer = (rsp_whole_answer){message->status, message->phrase, message->head.fields,
                                    message->head.count, proxy_bytes_text(&attempt->held)};
        ending.answer = &answer;
    }
    bool waits = rsp_ledger_service_settle(exchange->worker->desk, claim->right, &ending,
                                           on_settled, exchange);
    claim->state = waits ? PROXY_CLAIM_SETTLING : PROXY_CLAIM_OVER;
}

void proxy_claim_advance(proxy_exchange *exchange)
{
    const proxy_claim *claim = &exchange->claim;
    const proxy_attempt *answer = exchange->answer;
    if (claim->state == PROXY_CLAIM_NEEDED && exchange->call_state == PROXY_CALL_NONE &&
        (claim->decision != RSP_DECISION_CLAIM || exchange->upload.state == PROXY_UPLOAD_WHOLE))
        ask(exchange);
    else if (claim->state == PROXY_CLAIM_OWNED && exchange->call_state == PROXY_CALL_ENDED &&
             (!answer || answer->stage == PROXY_DONE))
        settle(exchange);
}
