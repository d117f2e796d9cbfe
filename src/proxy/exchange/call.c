#include "proxy/exchange/call.h"

#include "proxy/telemetry/log.h"

static respite_time now_of(const proxy_call *call)
{
    return call->context.loop->now;
}

static void on_slot_free(proxy_loop_message *message)
{
    proxy_call *call = PROXY_OWNER(message, proxy_call, slot_free);
    proxy_loop_defer(call->context.loop, call->context.task);
}

static void wake(void *context)
{
    proxy_call *call = context;
    proxy_loop_post(call->context.loop, &call->slot_free);
}

/* A gRPC library may write a unary call's message apart from its head. */
static bool can_hedge(const proxy_request *request, const proxy_upload *upload)
{
    return (upload->is_whole || request->is_grpc) && !upload->is_streamed &&
           request->head.upgrade.size == 0;
}

void proxy_call_begin(proxy_call *call, bool is_claimed)
{
    proxy_attempt_context *context = &call->context;
    const proxy_request *request = context->request;
    context->call = &call->engine;
    context->class = proxy_request_classify(request, is_claimed);
    context->is_claimed = is_claimed;
    context->suspended = context->loop->suspended;
    if (!can_hedge(request, context->upload))
        context->class.flags &= ~(unsigned)RESPITE_HEDGEABLE;
    call->state = PROXY_CALL_BEGUN;
    call->slot_free.deliver = on_slot_free;
    respite_begin_at(&call->engine, context->target->dependency, context->class.flags,
                     now_of(call));
    respite_set_policy(&call->engine, request->policy);
    respite_set_deadline(&call->engine, rsp_add(request->arrived, request->timeout));
    respite_set_context(&call->engine, wake, call);
}

/* ---- Attempts that have ended ---- */

static void drop(proxy_call *call, proxy_attempt **place)
{
    if (*place && call->context.is_claimed)
        call->claim_ending = proxy_attempt_claim_ending(*place, NULL);
    proxy_attempt_free(*place);
    *place = NULL;
}

static void collect_lane(proxy_call *call, unsigned lane)
{
    proxy_attempt *attempt = call->lanes[lane];
    if (!attempt)
        return;
    const proxy_attempt_state *state = proxy_attempt_state_of(attempt);
    bool has_answer = state->is_reported && !state->has_failed;
    if (state->has_won || has_answer)
        drop(call, &call->answer);
    if (state->is_reported)
        call->last = state->result;
    if (has_answer) {
        call->answer = attempt;
        call->lanes[lane] = NULL;
    } else if (!rsp_lane_is_open(&call->engine, lane)) {
        drop(call, &call->lanes[lane]);
    }
}

/* Takes them out of their lanes, in the order in which they ended. */
static void collect(proxy_call *call)
{
    const proxy_attempt_state *kept = call->answer ? proxy_attempt_state_of(call->answer) : NULL;
    if (kept && kept->result.trouble != PROXY_TROUBLE_NONE)
        call->last = kept->result;
    if (kept && kept->has_failed)
        drop(call, &call->answer);
    const proxy_attempt_state *first =
        call->lanes[0] ? proxy_attempt_state_of(call->lanes[0]) : NULL;
    unsigned later = first && (first->was_last || first->has_won) ? 0 : 1;
    collect_lane(call, !later);
    collect_lane(call, later);
}

/* ---- Ending ---- */

/* Callers whose own library would have retried should learn, once, why the proxy does not. */
static void advise_on_retries(const proxy_call *call)
{
    const proxy_attempt_context *context = &call->context;
    if (call->verdict.reason != RESPITE_REASON_UNSAFE || context->is_claimed ||
        (context->class.flags & RESPITE_REPEATABLE) || context->upload->is_spent ||
        context->reply->status != 0 ||
        !proxy_target_takes_advice(context->target, PROXY_ADVICE_REPEATABLE))
        return;
    rsp_text method = context->request->head.method;
    proxy_log("%s: a %.*s was not retried, because it may have been applied. If a repeat does no "
              "harm, add %.*s to retry.methods; if the dependency honours keys, set "
              "idempotency.keys to send; if its answer means that it did nothing, list that in %s. "
              "This is said once",
              context->target->config->name, RSP_TEXT_ARGS(method), RSP_TEXT_ARGS(method),
              context->request->is_grpc ? "grpc.unapplied" : "retry.unapplied");
}

static void end(proxy_call *call)
{
    collect(call);
    for (unsigned lane = 0; lane < RSP_LANES; lane++) {
        if (call->lanes[lane])
            proxy_attempt_cancel(call->lanes[lane]);
    }
    respite_cancel(&call->engine, now_of(call));
    collect(call);
    call->state = PROXY_CALL_ENDED;
    call->verdict = proxy_verdict_of(&call->engine, call->context.class.flags);
    if (call->last.trouble == PROXY_TROUBLE_EXHAUSTED)
        call->verdict.reason = RESPITE_REASON_OVERLOAD;
    if (call->verdict.outcome == RESPITE_UNKNOWN &&
        proxy_request_relies_on_our_key(call->context.request))
        call->verdict.forbids_retry = call->verdict.is_unrepeatable = true;
    if (call->has_queued) /* This takes a lock, which other calls are spared. */
        proxy_loop_recall(call->context.loop, &call->slot_free);
    advise_on_retries(call);
}

void proxy_call_cancel(proxy_call *call, respite_reason reason)
{
    if (call->state == PROXY_CALL_NONE)
        call->verdict = (proxy_verdict){RESPITE_FAILED, reason};
    else if (call->state != PROXY_CALL_ENDED)
        end(call);
    call->state = PROXY_CALL_ENDED;
    if (call->verdict.reason == RESPITE_REASON_CANCELLED || proxy_call_is_reading(call))
        drop(call, &call->answer);
}

void proxy_call_close(proxy_call *call)
{
    proxy_call_cancel(call, RESPITE_REASON_CANCELLED);
    drop(call, &call->answer);
}

/* With no time left, the engine counts the call and stops it. */
void proxy_call_miss_deadline(proxy_call *call)
{
    respite_set_deadline(&call->engine, now_of(call));
    respite_step stop = respite_poll(&call->engine, now_of(call));
    (void)stop;
    end(call);
}

void proxy_call_stop_at_ledger(proxy_call *call, const rsp_reply *denial)
{
    if (!rsp_deadline_ended_claim(&call->engine, denial->decision, now_of(call)))
        rsp_call_stop_at_ledger(&call->engine, denial->outcome, now_of(call));
    end(call);
    call->verdict.forbids_retry = denial->forbids_retry;
    call->verdict.is_unrepeatable = denial->decision == RSP_DECISION_UNKNOWN;
}

rsp_claim_ending proxy_call_claim_ending(const proxy_call *call, rsp_whole_answer *whole)
{
    return call->answer ? proxy_attempt_claim_ending(call->answer, whole) : call->claim_ending;
}

/* ---- Running ---- */

static void fail_to_start(proxy_call *call, unsigned lane)
{
    respite_time now = now_of(call);
    call->last = (proxy_attempt_result){rsp_judge_failure(RESPITE_FAILURE_CONNECT, RSP_CAUSE_OURS),
                                        PROXY_TROUBLE_EXHAUSTED};
    atomic_fetch_add(call->context.refused, 1);
    proxy_record_attempt(call->context.record,
                         &(proxy_attempt_event){.number = rsp_lane_attempt(&call->engine, lane),
                                                .failure = RESPITE_FAILURE_CONNECT,
                                                .started = now,
                                                .ended = now});
    respite_finish(&call->engine, lane, &call->last.ending, now);
}

/* Returns whether the engine has more to say. */
static bool obey(proxy_call *call, respite_step step)
{
    call->poll_at = step.until;
    switch (step.action) {
    case RESPITE_ACTION_ATTEMPT:
        drop(call, &call->answer);
        call->lanes[step.lane] = proxy_attempt_new(&call->context, step.lane);
        if (!call->lanes[step.lane])
            fail_to_start(call, step.lane);
        return true;
    case RESPITE_ACTION_QUEUE:
        call->has_queued = true;
        if (call->answer) /* Its slot may be the very one that we wait for. */
            proxy_attempt_free_slot(call->answer);
        break;
    case RESPITE_ACTION_SLEEP:
        proxy_record_sleep(call->context.record, respite_call_attempts(&call->engine),
                           step.until - now_of(call));
        break;
    case RESPITE_ACTION_STOP:
        end(call);
        break;
    case RESPITE_ACTION_WAIT:
        break;
    }
    return false;
}

/* A caller that leaves cancels its call, but a request sent under a claim is heard out. */
static bool is_wanted(const proxy_call *call)
{
    return call->context.reply->caller || (call->context.is_claimed && call->lanes[0] &&
                                           proxy_attempt_state_of(call->lanes[0])->has_left);
}

static proxy_attempt *attempt_at(const proxy_call *call, size_t index)
{
    return index < RSP_LANES ? call->lanes[index] : call->answer;
}

void proxy_call_advance(proxy_call *call)
{
    collect(call);
    if (call->state == PROXY_CALL_RUNNING && !is_wanted(call))
        end(call);
    while (call->state == PROXY_CALL_RUNNING &&
           obey(call, respite_poll(&call->engine, now_of(call))))
        continue;

    int64_t sent = INT64_MAX;
    for (size_t i = 0; i <= RSP_LANES; i++) {
        if (attempt_at(call, i)) {
            proxy_attempt_advance(attempt_at(call, i));
            sent = rsp_min(sent, proxy_attempt_sent(attempt_at(call, i)));
        }
    }
    if (sent != INT64_MAX)
        proxy_upload_release(call->context.upload, sent);
    if (call->context.upload->is_spent && call->context.request->is_grpc)
        respite_hand_on(&call->engine); /* so that no hedge starts; gRPC's deadline stays */
}

respite_time proxy_call_deadline(const proxy_call *call)
{
    respite_time due = call->state == PROXY_CALL_RUNNING ? call->poll_at : RESPITE_NEVER;
    for (size_t i = 0; i <= RSP_LANES; i++) {
        if (attempt_at(call, i))
            due = rsp_min(due, proxy_attempt_deadline(attempt_at(call, i)));
    }
    return due;
}

static proxy_attempt *source_of_reply(const proxy_call *call)
{
    for (size_t i = 0; i <= RSP_LANES; i++) {
        if (attempt_at(call, i) && proxy_attempt_state_of(attempt_at(call, i))->is_relaying)
            return attempt_at(call, i);
    }
    bool stands = call->state == PROXY_CALL_ENDED && call->context.reply->status == 0 &&
                  call->answer && !proxy_call_is_late(call) &&
                  !proxy_attempt_state_of(call->answer)->has_failed;
    return stands ? call->answer : NULL;
}

bool proxy_call_relay(proxy_call *call, bool may_end)
{
    proxy_attempt *source = source_of_reply(call);
    if (source && (may_end || !proxy_attempt_is_whole(source)))
        proxy_attempt_relay(source, call->state == PROXY_CALL_ENDED ? &call->verdict : NULL);
    return source != NULL;
}
