/* When an attempt must end, and what the engine is told when it does. */
#include "proxy/exchange/exchange.h"

#include "base/units.h"

/* ---- Reporting ---- */

static void note_in_history(const proxy_attempt *attempt, const respite_ending *ending)
{
    if (attempt->number > PROXY_MAX_HISTORY)
        return;
    attempt->exchange->history[attempt->number - 1] = (proxy_access_attempt){
        ending->failure, (ending->facts & RESPITE_FACT_TIMED_OUT) != 0,
        attempt->parser.message.status, proxy_now(attempt->exchange) - attempt->started};
}

static void report(proxy_attempt *attempt, respite_ending ending)
{
    proxy_exchange *exchange = attempt->exchange;
    if (exchange->upload.spent)
        ending.facts |= RESPITE_FACT_SPENT;
    exchange->last.ending = ending;
    exchange->last.endpoint = attempt->origin ? attempt->origin->url->shown : NULL;
    note_in_history(attempt, &ending);
    respite_finish(&exchange->call, attempt->lane, &ending, proxy_now(exchange));
    exchange->poll_due = true;
}

/* Moves it out of its lane. While its link stays busy it keeps its slot. */
static void report_and_keep(proxy_attempt *attempt, respite_ending ending)
{
    proxy_exchange *exchange = attempt->exchange;
    proxy_attempt_drop(exchange->answer);
    attempt->holds_slot = attempt->link != NULL;
    if (attempt->holds_slot)
        rsp_slot_hold(exchange->site->service->dependency);
    report(attempt, ending);
    attempt->reported = true;
    exchange->lanes[attempt->lane] = NULL;
    exchange->answer = attempt;
}

void proxy_attempt_report_answer(proxy_attempt *attempt)
{
    attempt->exchange->last.trouble = PROXY_TROUBLE_NONE;
    report_and_keep(attempt, attempt->ending);
}

void proxy_attempt_call_off(proxy_attempt *attempt)
{
    if (!attempt)
        return;
    note_in_history(attempt, &(respite_ending){RESPITE_FAILURE_HEADERS});
    proxy_attempt_drop(attempt);
}

/* ---- Failing ---- */

static respite_failure failure_of(const proxy_attempt *attempt)
{
    switch (attempt->stage) {
    case PROXY_RESOLVING:
        return RESPITE_FAILURE_DNS;
    case PROXY_CONNECTING:
        return RESPITE_FAILURE_CONNECT;
    case PROXY_SHAKING_HANDS:
        return RESPITE_FAILURE_TLS;
    case PROXY_AWAITING:
        if (!attempt->has_left)
            return RESPITE_FAILURE_CONNECT;
        return attempt->sent_all ? RESPITE_FAILURE_HEADERS : RESPITE_FAILURE_SEND;
    default:
        return RESPITE_FAILURE_BODY;
    }
}

/* Whether it is waiting for the caller now, or has spent most of its time that way. */
static bool is_callers_doing(const proxy_attempt *attempt)
{
    return proxy_attempt_is_held_up(attempt) ||
           2 * attempt->held_up_for > proxy_now(attempt->exchange) - attempt->started;
}

static respite_ending judge(const proxy_attempt *attempt, proxy_trouble trouble)
{
    static const rsp_cause causes[] = {
        [PROXY_TROUBLE_BROKE] = RSP_CAUSE_BROKE,
        [PROXY_TROUBLE_MALFORMED] = RSP_CAUSE_BROKE,
        [PROXY_TROUBLE_CERTIFICATE] = RSP_CAUSE_BAD_CERTIFICATE,
        [PROXY_TROUBLE_TIMED_OUT] = RSP_CAUSE_TIMED_OUT,
        [PROXY_TROUBLE_SLOW_CALLER] = RSP_CAUSE_OURS,
        [PROXY_TROUBLE_CANCELLED] = RSP_CAUSE_ABANDONED,
        [PROXY_TROUBLE_EXHAUSTED] = RSP_CAUSE_OURS,
    };
    respite_ending ending = rsp_judge_failure(failure_of(attempt), causes[trouble]);
    if (trouble == PROXY_TROUBLE_SLOW_CALLER)
        ending.facts |= RESPITE_FACT_TIMED_OUT;
    if (trouble != PROXY_TROUBLE_TIMED_OUT && is_callers_doing(attempt))
        ending.facts |= RSP_FACT_EXCUSED;
    if (attempt->stage >= PROXY_READING)
        rsp_judge_broken_answer(&attempt->hints, &ending);
    return ending;
}

static respite_time total_deadline(const proxy_attempt *attempt)
{
    return rsp_call_total_deadline(&attempt->exchange->call);
}

/* An answer that comes after all can still turn a claim's "unknown" into "done". */
static bool may_listen_on(const proxy_attempt *attempt, proxy_trouble trouble)
{
    return attempt->exchange->claim.state == PROXY_CLAIM_OWNED && attempt->has_left &&
           (trouble == PROXY_TROUBLE_TIMED_OUT || trouble == PROXY_TROUBLE_SLOW_CALLER) &&
           proxy_now(attempt->exchange) < total_deadline(attempt);
}

static void listen_on(proxy_attempt *attempt, respite_ending ending)
{
    if (!attempt->reported)
        report_and_keep(attempt, ending);
    attempt->is_late = true;
    if (attempt->relaying)
        proxy_exchange_lose_caller(attempt->exchange);
}

void proxy_attempt_fail(proxy_attempt *attempt, proxy_trouble trouble, const char *note)
{
    proxy_exchange *exchange = attempt->exchange;
    respite_ending ending = judge(attempt, trouble);
    exchange->last.trouble = trouble;
    exchange->last.note = note;
    exchange->last.ending = ending;
    if (trouble == PROXY_TROUBLE_EXHAUSTED)
        atomic_fetch_add(&exchange->worker->commons->refused, 1);
    if (may_listen_on(attempt, trouble)) {
        listen_on(attempt, ending);
        return;
    }
    if (!attempt->reported)
        report(attempt, ending);
    proxy_attempt_drop(attempt);
}

/* ---- Timing out ---- */

/* The engine no longer times it, so the same ceilings are applied here. */
static respite_time deadline_after_report(const proxy_attempt *attempt)
{
    const proxy_exchange *exchange = attempt->exchange;
    if (attempt->is_late)
        return total_deadline(attempt);
    if (!attempt->relaying && proxy_answer_is_paused(attempt))
        return RESPITE_NEVER;
    respite_time stall = attempt->since + exchange->policy->timeout.stall;
    if (exchange->is_tunnel)
        return stall;
    return rsp_min(rsp_min(stall, attempt->started + exchange->policy->timeout.attempt),
                   total_deadline(attempt));
}

static rsp_phase phase_of(const proxy_attempt *attempt)
{
    if (attempt->stage == PROXY_RESOLVING)
        return RSP_PHASE_DNS;
    if (attempt->stage == PROXY_SHAKING_HANDS)
        return RSP_PHASE_TLS;
    bool awaits_head = attempt->stage == PROXY_AWAITING && attempt->sent_all;
    return awaits_head ? RSP_PHASE_HEADERS : RSP_PHASE_STALL;
}

respite_time proxy_attempt_deadline(const proxy_attempt *attempt)
{
    if (attempt->stage == PROXY_DONE)
        return RESPITE_NEVER;
    if (attempt->reported)
        return deadline_after_report(attempt);
    if (attempt->stage == PROXY_CONNECTING)
        return attempt->connect_until;
    if (attempt->stage == PROXY_RESOLVING && !attempt->name.waiting)
        return proxy_now(attempt->exchange); /* The lookup has ended. */
    return rsp_phase_deadline(&attempt->exchange->call, attempt->lane, phase_of(attempt),
                              attempt->since);
}

/* A caller's deadline limits the wait for a head, and a success's head has met it. */
static bool has_head_for_deadline(const proxy_attempt *attempt)
{
    const proxy_exchange *exchange = attempt->exchange;
    respite_time now = proxy_now(exchange);
    return attempt->stage == PROXY_READING && !attempt->reported && !attempt->relaying &&
           attempt->ending.failure == RESPITE_FAILURE_NONE &&
           exchange->claim.state == PROXY_CLAIM_NONE && now >= rsp_call_deadline(&exchange->call) &&
           now < total_deadline(attempt);
}

/* A whole silence is the dependency's own, however long the caller took before it. */
static bool timed_out_by_caller(const proxy_attempt *attempt)
{
    const proxy_exchange *exchange = attempt->exchange;
    bool attempt_is_up =
        proxy_now(exchange) >= respite_attempt_deadline(&exchange->call, attempt->lane);
    return attempt_is_up ? is_callers_doing(attempt) : proxy_attempt_is_held_up(attempt);
}

void proxy_attempt_expire(proxy_attempt *attempt)
{
    if (attempt->stage <= PROXY_CONNECTING && proxy_dial_move_on(attempt))
        return;
    if (has_head_for_deadline(attempt))
        proxy_answer_relay(attempt);
    else if (timed_out_by_caller(attempt))
        proxy_attempt_fail(attempt, PROXY_TROUBLE_SLOW_CALLER, NULL);
    else
        proxy_attempt_fail(attempt, PROXY_TROUBLE_TIMED_OUT, NULL);
}
