#include "proxy/exchange/attempt.h"

#include "policy/settings.h"
#include "proxy/exchange/answer.h"
#include "proxy/exchange/fault.h"
#include "proxy/exchange/forward.h"
#include "proxy/exchange/timing.h"

enum { SWITCHING_PROTOCOLS = 101 };

struct proxy_attempt {
    proxy_attempt_state state;
    const proxy_attempt_context *context;
    proxy_caller caller;
    proxy_upstream *upstream; /* NULL unless the stream is open */
    const proxy_destination *destination;
    proxy_demand demand;
    unsigned number;
    proxy_stage stage;
    bool must_connect, has_reconnected, is_reused;
    bool is_advancing; /* so what the upstream says meanwhile needs no further step */
    bool holds_slot;
    const char *fault;
    proxy_upload_cursor cursor;
    proxy_timing timing;
    proxy_answer answer; /* last, and cleared by itself */
};

static respite_time now_of(const proxy_attempt *attempt)
{
    return attempt->context->loop->now;
}

static void wake(const proxy_attempt *attempt)
{
    proxy_loop_defer(attempt->context->loop, attempt->context->task);
}

static respite_time lane_deadline(const proxy_attempt *attempt)
{
    return respite_attempt_deadline(attempt->context->call, attempt->demand.lane);
}

/* It has failed, or lost to a hedge, and only waits to be freed. */
static bool is_void(const proxy_attempt *attempt)
{
    return attempt->state.has_failed ||
           (!attempt->state.is_reported &&
            !rsp_lane_is_open(attempt->context->call, attempt->demand.lane));
}

/* Only the ledger still wants to know how it ends. */
static bool is_unwanted(const proxy_attempt *attempt)
{
    return attempt->state.is_late || !attempt->context->reply->caller;
}

/* An answer that is only being kept has no use for more of the body, which a retry may need. */
static bool may_send(const proxy_attempt *attempt)
{
    return attempt->upstream && attempt->stage >= PROXY_READY &&
           (!attempt->state.is_reported || attempt->state.is_relaying);
}

/* Notes whether it is waiting for the caller: to send more, or to take what it has been sent. */
static void time_the_caller(proxy_attempt *attempt)
{
    const proxy_attempt_context *context = attempt->context;
    bool awaits_body = may_send(attempt) && attempt->state.has_left && !context->upload->is_whole &&
                       attempt->cursor.consumed == context->upload->received;
    bool awaits_room = attempt->state.is_relaying && proxy_reply_is_blocked(context->reply);
    if (attempt->state.is_relaying)
        attempt->timing.since = rsp_max(attempt->timing.since, context->reply->since);
    proxy_timing_hold_up(&attempt->timing, awaits_body || awaits_room, now_of(attempt));
}

/* ---- Ending ---- */

static void record(const proxy_attempt *attempt, const respite_ending *ending)
{
    const proxy_answer *answer = &attempt->answer;
    bool has_code = answer->is_grpc_stream && answer->hints.code != RSP_GRPC_NO_CODE;
    proxy_record_attempt(attempt->context->record,
                         &(proxy_attempt_event){
                             .number = attempt->number,
                             .failure = ending->failure,
                             .timed_out = (ending->facts & RESPITE_FACT_TIMED_OUT) != 0,
                             .cancelled = (ending->facts & RESPITE_FACT_ABANDONED) != 0,
                             .is_hedge = attempt->demand.lane > 0,
                             .status = answer->status,
                             .grpc_code = has_code ? rsp_grpc_codes[answer->hints.code] : NULL,
                             .fault = attempt->fault,
                             .endpoint = attempt->state.result.endpoint,
                             .started = attempt->timing.started,
                             .ended = now_of(attempt),
                         });
}

/* `goes_on`: more of the answer is to be read. Its connection stays busy, so it keeps its slot. */
static void report(proxy_attempt *attempt, respite_ending ending, bool goes_on)
{
    const proxy_attempt_context *context = attempt->context;
    ending.facts |= (context->upload->is_spent ? RESPITE_FACT_SPENT : 0) |
                    (attempt->is_reused ? RSP_FACT_REUSED : 0);
    attempt->state.result.ending = ending;
    attempt->state.is_reported = true;
    attempt->holds_slot = goes_on;
    if (goes_on)
        rsp_slot_hold(context->target->dependency);
    record(attempt, &ending);
    respite_finish(context->call, attempt->demand.lane, &ending, now_of(attempt));
    attempt->state.was_last = !rsp_lane_is_open(context->call, !attempt->demand.lane);
    wake(attempt);
}

static respite_failure failure_of(const proxy_attempt *attempt)
{
    static const respite_failure failures[] = {
        [PROXY_RESOLVING] = RESPITE_FAILURE_DNS,   [PROXY_CONNECTING] = RESPITE_FAILURE_CONNECT,
        [PROXY_HANDSHAKING] = RESPITE_FAILURE_TLS, [PROXY_READY] = RESPITE_FAILURE_CONNECT,
        [PROXY_SENDING] = RESPITE_FAILURE_SEND,    [PROXY_SENT] = RESPITE_FAILURE_HEADERS,
    };
    return attempt->answer.status != 0 ? RESPITE_FAILURE_BODY : failures[attempt->stage];
}

static respite_ending judge_trouble(const proxy_attempt *attempt, proxy_trouble trouble)
{
    static const rsp_cause causes[] = {
        [PROXY_TROUBLE_BROKE] = RSP_CAUSE_BROKE,
        [PROXY_TROUBLE_UNPROCESSED] = RSP_CAUSE_OURS,
        [PROXY_TROUBLE_MALFORMED] = RSP_CAUSE_BROKE,
        [PROXY_TROUBLE_CERTIFICATE] = RSP_CAUSE_BAD_CERTIFICATE,
        [PROXY_TROUBLE_TIMED_OUT] = RSP_CAUSE_TIMED_OUT,
        [PROXY_TROUBLE_SLOW_CALLER] = RSP_CAUSE_OURS,
        [PROXY_TROUBLE_CANCELLED] = RSP_CAUSE_ABANDONED,
        [PROXY_TROUBLE_EXHAUSTED] = RSP_CAUSE_OURS,
    };
    respite_ending ending = rsp_judge_failure(failure_of(attempt), causes[trouble]);
    if (trouble == PROXY_TROUBLE_UNPROCESSED)
        ending.facts |= RESPITE_FACT_TRANSIENT;
    if (trouble == PROXY_TROUBLE_SLOW_CALLER)
        ending.facts |= RESPITE_FACT_TIMED_OUT;
    if (trouble != PROXY_TROUBLE_TIMED_OUT &&
        proxy_timing_is_callers_doing(&attempt->timing, now_of(attempt)))
        ending.facts |= RSP_FACT_EXCUSED;
    if (attempt->answer.status != 0)
        rsp_judge_broken_answer(&attempt->answer.hints.http, &ending);
    return ending;
}

/* It leaves the stream alone, since this may be inside the upstream's own call. */
static void fail(proxy_attempt *attempt, proxy_trouble trouble, const char *note, bool listens_on)
{
    proxy_attempt_state *state = &attempt->state;
    respite_ending ending = judge_trouble(attempt, trouble);
    state->result = (proxy_attempt_result){ending, trouble, note, state->result.endpoint};
    state->is_late = listens_on;
    state->has_failed = !listens_on;
    state->is_relaying = false;
    if (trouble == PROXY_TROUBLE_EXHAUSTED)
        atomic_fetch_add(attempt->context->refused, 1);
    if (!state->is_reported)
        report(attempt, ending, listens_on);
    wake(attempt);
}

static void run_out_of_memory(proxy_attempt *attempt)
{
    fail(attempt, PROXY_TROUBLE_EXHAUSTED, "out of memory", false);
}

static void close_stream(proxy_attempt *attempt)
{
    proxy_upstream *upstream = attempt->upstream;
    attempt->upstream = NULL;
    if (upstream)
        upstream->ops->reset(upstream, attempt->state.has_failed ? attempt->state.result.trouble
                                                                 : PROXY_TROUBLE_CANCELLED);
}

/*
 * An answer that comes after all can still turn a claim's "unknown" into "done". But a request that
 * has not all arrived must be taken back, or it could be applied after its lease.
 */
static bool may_listen_on(const proxy_attempt *attempt)
{
    return attempt->context->is_claimed && attempt->upstream && attempt->stage == PROXY_SENT &&
           now_of(attempt) < rsp_call_total_deadline(attempt->context->call) &&
           attempt->upstream->ops->is_delivered(attempt->upstream);
}

static void time_out(proxy_attempt *attempt, const char *note)
{
    bool by_caller =
        proxy_timing_blames_caller(&attempt->timing, lane_deadline(attempt), now_of(attempt));
    fail(attempt, by_caller ? PROXY_TROUBLE_SLOW_CALLER : PROXY_TROUBLE_TIMED_OUT, note,
         may_listen_on(attempt));
}

/* ---- The answer ---- */

/* Acts on the answer's head, unless that has been done. */
static void commit(proxy_attempt *attempt)
{
    if (attempt->state.is_reported || attempt->state.is_relaying)
        return;
    if (attempt->answer.ending.failure != RESPITE_FAILURE_NONE) {
        report(attempt, attempt->answer.ending, true);
    } else if (!is_unwanted(attempt)) {
        attempt->state.has_won = true;
        rsp_lane_commit(attempt->context->call, attempt->demand.lane, now_of(attempt));
        respite_hand_on(attempt->context->call);
        attempt->state.is_relaying = true;
        attempt->timing.since = now_of(attempt);
    }
}

/*
 * A head normally waits for its first content, so that an answer which breaks off can be retried.
 * In mid-upload, and in a stream of events or messages, that could take too long.
 */
static bool should_commit(const proxy_attempt *attempt)
{
    const proxy_answer *answer = &attempt->answer;
    if (answer->status == 0 || answer->is_whole)
        return false;
    if (attempt->context->is_claimed)
        return answer->is_too_long ||
               (answer->is_event_stream && answer->ending.failure == RESPITE_FAILURE_NONE);
    return answer->has_data || answer->is_event_stream || answer->is_grpc_stream ||
           attempt->stage != PROXY_SENT;
}

/* A gRPC server may send a head and then fail, so its answer is healthy only from a message on. */
static void judge_answer(proxy_attempt *attempt, const rsp_part *part)
{
    const proxy_attempt_context *context = attempt->context;
    proxy_answer *answer = &attempt->answer;
    rsp_grpc_attempt judged = {context->class,
                               answer->has_data || context->upload->messages.begun > 1,
                               lane_deadline(attempt) - now_of(attempt)};
    proxy_answer_judge(answer, context->call, context->request, &judged, part->last);
    bool is_healthy = answer->is_grpc_stream && !part->last
                          ? answer->has_data
                          : (answer->ending.facts & RESPITE_FACT_WELL) != 0;
    if (is_healthy && !attempt->state.is_reported) {
        attempt->state.has_won = true;
        respite_answered(context->call, attempt->demand.lane, now_of(attempt));
    }
}

static void finish_answer(proxy_attempt *attempt)
{
    proxy_attempt_free_slot(attempt);
    if (!attempt->state.is_reported)
        report(attempt, attempt->answer.ending, false);
}

/* Once an answer that is being relayed has been reported, its call has stopped. */
static proxy_verdict verdict_so_far(const proxy_attempt *attempt)
{
    respite_call *call = attempt->context->call;
    if (attempt->state.is_reported)
        return proxy_verdict_of(call, attempt->demand.flags);
    return (proxy_verdict){RESPITE_SUCCEEDED, RESPITE_REASON_OK, respite_call_attempts(call)};
}

/* The engine hears of an attempt's end before the caller does. */
static void route(proxy_attempt *attempt, const rsp_part *part)
{
    const proxy_attempt_context *context = attempt->context;
    proxy_answer *answer = &attempt->answer;
    if (!context->is_claimed && part->last && answer->ending.failure == RESPITE_FAILURE_NONE)
        attempt->state.is_relaying = true;
    else if (!context->is_claimed && !part->last && part->data.size > 0)
        commit(attempt);
    bool passes = attempt->state.is_relaying && !context->is_claimed &&
                  proxy_spool_backlog(&answer->spool) == 0;
    if (!passes &&
        !proxy_answer_hold(answer, part, context->request->policy, context->is_claimed)) {
        run_out_of_memory(attempt);
        return;
    }
    if (part->last)
        finish_answer(attempt);
    if (passes) {
        proxy_verdict verdict = verdict_so_far(attempt);
        proxy_answer_pass(answer, part, context->reply, &verdict);
    }
}

/* The call ends here. What follows is no attempt, and takes no slot. */
static void open_tunnel(proxy_attempt *attempt, const rsp_head *head)
{
    const proxy_attempt_context *context = attempt->context;
    if (context->request->head.upgrade.size == 0 || head->upgrade.size == 0 ||
        attempt->stage != PROXY_SENT || context->is_claimed ||
        attempt->answer.ending.failure != RESPITE_FAILURE_NONE) {
        fail(attempt, PROXY_TROUBLE_MALFORMED, "it switched protocols unasked", false);
        return;
    }
    proxy_upload_reopen(context->upload);
    attempt->cursor.gave_last = false;
    attempt->caller.send_by = RESPITE_NEVER;
    attempt->state.is_relaying = true;
    finish_answer(attempt);
}

static void on_answer(proxy_caller *caller, const rsp_part *given)
{
    proxy_attempt *attempt = PROXY_OWNER(caller, proxy_attempt, caller);
    rsp_part part = *given;
    if (part.last)
        attempt->upstream = NULL;
    wake(attempt);
    if (is_void(attempt))
        return;
    attempt->timing.since = now_of(attempt);
    if (!proxy_answer_read(&attempt->answer, &part, attempt->context->request,
                           attempt->destination)) {
        run_out_of_memory(attempt);
        return;
    }
    if (part.head || attempt->answer.is_grpc_stream)
        judge_answer(attempt, &part);
    if (part.head && part.head->status == SWITCHING_PROTOCOLS)
        open_tunnel(attempt, part.head);
    if (!attempt->state.has_failed)
        route(attempt, &part);
}

/* ---- What else the upstream says ---- */

static void note_progress(proxy_attempt *attempt)
{
    attempt->timing.since = now_of(attempt);
    if (!attempt->is_advancing)
        wake(attempt);
}

static void on_consumed(proxy_caller *caller, size_t count)
{
    proxy_attempt *attempt = PROXY_OWNER(caller, proxy_attempt, caller);
    attempt->cursor.consumed += (int64_t)count;
    note_progress(attempt);
}

static void enter(proxy_attempt *attempt, proxy_stage stage)
{
    attempt->stage = stage;
    attempt->state.has_left = stage >= PROXY_SENDING;
}

static void on_progress(proxy_caller *caller, proxy_stage stage)
{
    proxy_attempt *attempt = PROXY_OWNER(caller, proxy_attempt, caller);
    if (stage == attempt->stage || (attempt->state.has_left && stage < attempt->stage))
        return;
    enter(attempt, stage);
    /* With the request out, its deadline only moves later, and the timer rereads it: no wakeup. */
    const respite_policy *policy = attempt->demand.policy;
    if (attempt->state.has_left && attempt->cursor.gave_last && attempt->answer.status == 0 &&
        policy->timeout.headers >= policy->timeout.stall)
        attempt->timing.since = now_of(attempt);
    else
        note_progress(attempt);
}

static void on_attach(proxy_caller *caller, proxy_upstream *upstream,
                      const proxy_destination *destination, bool reused)
{
    proxy_attempt *attempt = PROXY_OWNER(caller, proxy_attempt, caller);
    attempt->upstream = upstream;
    attempt->destination = destination;
    attempt->is_reused = reused;
    attempt->state.result.endpoint = destination ? destination->shown : NULL;
}

/*
 * A server that shuts down in good order turns away what is on the wire. As in gRPC's proposal A6,
 * a call's first attempt is sent again once, at no cost to its attempts or the budget.
 */
static bool reconnect(proxy_attempt *attempt)
{
    if (attempt->number > 1 || attempt->has_reconnected || attempt->state.is_reported ||
        attempt->context->upload->is_spent)
        return false;
    attempt->must_connect = attempt->has_reconnected = true;
    attempt->cursor = (proxy_upload_cursor){0};
    wake(attempt);
    return true;
}

/* A gRPC server keeps the attempt's deadline too, and may reset the stream just ahead of us. */
static bool is_timeout(const proxy_attempt *attempt, proxy_trouble trouble)
{
    return trouble == PROXY_TROUBLE_TIMED_OUT ||
           (trouble == PROXY_TROUBLE_BROKE && attempt->demand.is_grpc && attempt->state.has_left &&
            lane_deadline(attempt) - now_of(attempt) <= RSP_GRPC_TIMER_SLACK);
}

static void on_reset(proxy_caller *caller, proxy_trouble trouble, const char *note)
{
    proxy_attempt *attempt = PROXY_OWNER(caller, proxy_attempt, caller);
    attempt->upstream = NULL;
    if (is_void(attempt))
        return;
    bool is_unread = trouble == PROXY_TROUBLE_UNPROCESSED || trouble == PROXY_TROUBLE_CERTIFICATE;
    if (is_unread && attempt->answer.status != 0) /* It has answered, whatever it says now. */
        trouble = PROXY_TROUBLE_BROKE;
    else if (is_unread)
        enter(attempt, trouble == PROXY_TROUBLE_CERTIFICATE ? PROXY_HANDSHAKING : PROXY_CONNECTING);
    if (is_timeout(attempt, trouble))
        time_out(attempt, note);
    else if (trouble != PROXY_TROUBLE_UNPROCESSED || !reconnect(attempt))
        fail(attempt, trouble, note, false);
}

/* ---- Its own steps ---- */

/* The head is made only now, so that the time that it advertises is what is really left. */
static void send_first_part(proxy_attempt *attempt, rsp_part *part)
{
    const proxy_attempt_context *context = attempt->context;
    const proxy_request *request = context->request;
    unsigned lane = attempt->demand.lane;
    respite_time now = now_of(attempt);
    char traceparent[PROXY_TRACEPARENT_SIZE];
    bool is_traced = proxy_record_traceparent(context->record, attempt->number, traceparent);
    proxy_forwarding forwarding = {
        .destination = attempt->destination,
        .attempt = attempt->number,
        .timeout_ms = request->is_grpc
                          ? rsp_max((lane_deadline(attempt) - now) / RESPITE_MILLISECOND, 1)
                          : rsp_advertised_timeout_ms(context->call, lane, now),
        .marks_retry = rsp_lane_marks_retry(context->call, lane),
        .traceparent = is_traced ? traceparent : NULL,
        .drops_tracestate = proxy_record_drops_tracestate(context->record),
    };
    proxy_field_list fields;
    rsp_head head;
    if (!proxy_forward_head(request, &forwarding, &context->loop->memory, &fields, &head)) {
        run_out_of_memory(attempt);
        return;
    }
    if (context->is_claimed && !request->is_grpc) {
        head.length = context->upload->received;
        head.has_body = head.length > 0;
    }
    part->head = &head;
    attempt->upstream->ops->send(attempt->upstream, part);
    part->head = NULL;
    proxy_field_list_close(&fields);
}

static void send_request(proxy_attempt *attempt)
{
    while (may_send(attempt)) {
        rsp_part part = {0};
        bool is_first = !attempt->cursor.gave_head;
        if (!proxy_upload_next(attempt->context->upload, &attempt->cursor, &part))
            return;
        if (is_first)
            send_first_part(attempt, &part);
        else
            attempt->upstream->ops->send(attempt->upstream, &part);
    }
}

static bool is_tunnel(const proxy_attempt *attempt)
{
    return attempt->answer.status == SWITCHING_PROTOCOLS;
}

/*
 * The cutoff can move later: an HTTP caller's deadline ends once its answer has begun, and an
 * answer that was kept during a backoff gets that time back.
 */
static void set_cutoff(proxy_attempt *attempt)
{
    const proxy_attempt_context *context = attempt->context;
    bool is_resumed = attempt->state.is_reported && attempt->state.is_relaying;
    respite_time deadline =
        is_resumed ? proxy_timing_end(&attempt->timing, context->call) : lane_deadline(attempt);
    if (!is_tunnel(attempt))
        attempt->caller.send_by = rsp_add(deadline, context->suspended);
}

static void give_credit(proxy_attempt *attempt)
{
    proxy_answer *answer = &attempt->answer;
    if (is_unwanted(attempt))
        proxy_answer_discard(answer);
    size_t backlog = proxy_spool_backlog(&answer->spool);
    if (attempt->state.is_relaying)
        backlog += attempt->context->reply->unconsumed;
    else if (answer->spool.is_recording)
        backlog = 0;
    size_t credit = proxy_answer_take_credit(answer, backlog);
    if (credit > 0 && attempt->upstream)
        attempt->upstream->ops->consumed(attempt->upstream, credit);
}

static respite_time deadline_after_report(const proxy_attempt *attempt)
{
    const proxy_attempt_context *context = attempt->context;
    if (attempt->state.is_late)
        return rsp_call_total_deadline(context->call);
    if (!attempt->state.is_relaying && attempt->answer.is_too_long && !is_unwanted(attempt))
        return RESPITE_NEVER; /* It is we who have stopped reading. */
    respite_time stall = attempt->timing.since + context->request->policy->timeout.stall;
    return is_tunnel(attempt) ? stall
                              : rsp_min(stall, proxy_timing_end(&attempt->timing, context->call));
}

respite_time proxy_attempt_deadline(const proxy_attempt *attempt)
{
    if (attempt->answer.is_whole || attempt->state.has_failed)
        return RESPITE_NEVER;
    if (attempt->state.is_reported)
        return deadline_after_report(attempt);
    if (attempt->stage < PROXY_READY) /* The connector keeps the timeouts of these stages. */
        return lane_deadline(attempt);
    bool awaits_head = attempt->stage == PROXY_SENT && attempt->answer.status == 0;
    return rsp_phase_deadline(attempt->context->call, attempt->demand.lane,
                              awaits_head ? RSP_PHASE_HEADERS : RSP_PHASE_STALL,
                              attempt->timing.since);
}

/* An HTTP caller's deadline is only for the head, so a success's head is sent rather than a 503. */
static bool has_head_for_deadline(const proxy_attempt *attempt)
{
    const proxy_attempt_context *context = attempt->context;
    respite_time now = now_of(attempt);
    return attempt->answer.status != 0 && attempt->answer.ending.failure == RESPITE_FAILURE_NONE &&
           !attempt->state.is_reported && !attempt->state.is_relaying && !is_unwanted(attempt) &&
           !context->is_claimed && !attempt->demand.is_grpc &&
           now >= rsp_call_deadline(context->call) && now < rsp_call_total_deadline(context->call);
}

static void expire_if_due(proxy_attempt *attempt)
{
    if (proxy_attempt_deadline(attempt) > now_of(attempt))
        return;
    if (has_head_for_deadline(attempt))
        commit(attempt);
    else
        time_out(attempt, NULL);
}

void proxy_attempt_advance(proxy_attempt *attempt)
{
    const proxy_attempt_context *context = attempt->context;
    if (attempt->answer.is_whole || is_void(attempt))
        return;
    attempt->is_advancing = true;
    time_the_caller(attempt);
    expire_if_due(attempt);
    if (!attempt->state.has_failed && should_commit(attempt))
        commit(attempt);
    set_cutoff(attempt);
    if (attempt->must_connect && !attempt->state.has_failed) {
        attempt->must_connect = false;
        proxy_fault_connect(context->loop, context->random, &context->target->connector,
                            &attempt->caller, &attempt->demand, &attempt->fault);
    }
    send_request(attempt);
    if (attempt->state.has_failed)
        close_stream(attempt);
    give_credit(attempt);
    time_the_caller(attempt);
    attempt->is_advancing = false;
}

/* ---- What its call asks ---- */

proxy_attempt *proxy_attempt_new(const proxy_attempt_context *context, unsigned lane)
{
    static const proxy_caller_ops ops = {on_answer, on_consumed, on_reset, on_attach, on_progress};
    const proxy_request *request = context->request;
    proxy_attempt *attempt = proxy_memory_take(&context->loop->memory, sizeof *attempt);
    if (!attempt)
        return NULL;
    memset(attempt, 0, offsetof(proxy_attempt, answer));
    attempt->context = context;
    attempt->caller.ops = &ops;
    attempt->demand = (proxy_demand){.call = context->call,
                                     .lane = lane,
                                     .policy = request->policy,
                                     .flags = context->class.flags,
                                     .is_grpc = request->is_grpc,
                                     .is_upgrade = request->head.upgrade.size > 0};
    attempt->number = rsp_lane_attempt(context->call, lane);
    attempt->must_connect = true;
    attempt->timing.started = attempt->timing.since = context->loop->now;
    proxy_answer_init(&attempt->answer, &context->loop->memory, context->is_claimed);
    return attempt;
}

void proxy_attempt_free_slot(proxy_attempt *attempt)
{
    if (attempt->holds_slot)
        rsp_slot_free(attempt->context->target->dependency);
    attempt->holds_slot = false;
}

void proxy_attempt_free(proxy_attempt *attempt)
{
    if (!attempt)
        return;
    if (!attempt->state.is_reported)
        record(attempt, &(respite_ending){RESPITE_FAILURE_HEADERS, RESPITE_FACT_ABANDONED});
    close_stream(attempt);
    proxy_attempt_free_slot(attempt);
    proxy_answer_clear(&attempt->answer);
    proxy_memory_give(&attempt->context->loop->memory, attempt, sizeof *attempt);
}

bool proxy_attempt_is_whole(const proxy_attempt *attempt)
{
    return attempt->answer.is_whole;
}

int64_t proxy_attempt_sent(const proxy_attempt *attempt)
{
    bool needs_rest = !attempt->state.is_reported || may_send(attempt);
    return needs_rest ? attempt->cursor.consumed : INT64_MAX;
}

void proxy_attempt_cancel(proxy_attempt *attempt)
{
    if (!is_void(attempt))
        fail(attempt, PROXY_TROUBLE_CANCELLED, NULL, false);
}

void proxy_attempt_relay(proxy_attempt *attempt, const proxy_verdict *verdict)
{
    if (!attempt->state.is_relaying && !attempt->answer.is_whole) {
        proxy_timing_resume(&attempt->timing, now_of(attempt));
        wake(attempt);
    }
    attempt->state.is_relaying = true;
    proxy_verdict so_far = verdict ? *verdict : verdict_so_far(attempt);
    proxy_answer_pour(&attempt->answer, attempt->context->reply, &so_far);
}

rsp_claim_ending proxy_attempt_claim_ending(const proxy_attempt *attempt, rsp_whole_answer *whole)
{
    rsp_claim_ending ending = {.sent = attempt->state.has_left || attempt->answer.status != 0};
    proxy_answer_tell_ledger(&attempt->answer, attempt->context->request, &ending, whole);
    return ending;
}
