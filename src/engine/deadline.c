/* When a call, an attempt and each wait inside it must end. */
#include "engine/call.h"

/* Drivers round a deadline down to whole milliseconds, so they may give up this much early. */
#define ROUNDING (2 * RESPITE_MILLISECOND)

/* After quick failures, a retry needs only this many times the slowest, not retry.min_time. */
#define TIMES_THE_SLOWEST 4

static respite_time total_deadline(const rsp_call *call)
{
    return call->begun + call->policy->timeout.total;
}

void rsp_call_fix_deadline(rsp_call *call)
{
    call->deadline = total_deadline(call);
    if (call->callers_deadline == RESPITE_NEVER)
        return;
    respite_time given = rsp_max(call->callers_deadline, call->begun) - call->begun;
    call->deadline =
        rsp_min(call->deadline, call->begun + rsp_policy_less_margin(call->policy, given));
}

bool rsp_callers_deadline_binds(const rsp_call *call)
{
    return call->deadline < total_deadline(call);
}

static bool fails_at_once(const rsp_call *call, respite_time needed)
{
    bool is_safe_to_cut = call->flags & (RESPITE_REPEATABLE | RESPITE_READ_ONLY);
    return is_safe_to_cut && !call->policy->min_time_given &&
           call->slowest < needed / TIMES_THE_SLOWEST;
}

static respite_time usual_need(const rsp_call *call)
{
    return rsp_policy_time_needed(call->policy, call->attempts == 0, call->deadline - call->begun);
}

/*
 * While attempts fail at once, as when a service is not up yet, a late one costs nothing. That is
 * not so for a write that cannot be repeated, which the deadline would leave unknown.
 */
static respite_time time_needed(const rsp_call *call)
{
    respite_time usual = usual_need(call);
    if (call->lanes[0].is_open || !fails_at_once(call, usual))
        return usual;
    respite_time least = rsp_max(usual / 10, call->policy->shortest_attempt);
    return rsp_max(least, TIMES_THE_SLOWEST * call->slowest);
}

respite_time rsp_latest_start(const rsp_call *call)
{
    return call->deadline - (call->attempts == 0 ? usual_need(call) : time_needed(call));
}

/* A backoff that has outgrown the time left is cut short once, with room for a late timer. */
respite_time rsp_retry_time(const rsp_call *call, respite_time drawn, respite_time now)
{
    if (call->sleeps < 2 || drawn <= rsp_latest_start(call) ||
        !fails_at_once(call, usual_need(call)))
        return drawn;
    respite_time needed = time_needed(call);
    respite_time last = call->deadline - needed - needed / 2;
    return last >= rsp_max(now + needed, call->not_before) ? last : drawn;
}

bool rsp_cut_by_caller(const rsp_call *call, const respite_ending *ending, respite_time now)
{
    return (ending->facts & RESPITE_FACT_TIMED_OUT) && rsp_callers_deadline_binds(call) &&
           now >= call->deadline - ROUNDING;
}

void respite_set_deadline(respite_call *call, respite_time deadline)
{
    rsp_call_of(call)->callers_deadline = deadline;
    rsp_call_fix_deadline(rsp_call_of(call));
}

respite_time respite_attempt_deadline(const respite_call *call, unsigned lane)
{
    const rsp_call *self = rsp_call_read(call);
    return rsp_attempt_deadline(self, self->lanes[lane % RSP_LANES].started);
}

respite_time rsp_phase_deadline(const respite_call *call, unsigned lane, rsp_phase phase,
                                respite_time since)
{
    const respite_policy *policy = rsp_call_read(call)->policy;
    const respite_time ceilings[] = {
        [RSP_PHASE_DNS] = policy->timeout.dns,     [RSP_PHASE_CONNECT] = policy->timeout.connect,
        [RSP_PHASE_TLS] = policy->timeout.tls,     [RSP_PHASE_HEADERS] = policy->timeout.headers,
        [RSP_PHASE_STALL] = policy->timeout.stall,
    };
    return rsp_min(since + ceilings[phase], respite_attempt_deadline(call, lane));
}

/* An address that hangs leaves half the time to the next, unless that would be too little. */
respite_time rsp_address_deadline(const respite_call *call, respite_time connect_by,
                                  respite_time now)
{
    respite_time left = connect_by - now;
    return left > rsp_call_read(call)->policy->timeout.connect / 3 ? now + left / 2 : connect_by;
}

respite_time rsp_call_deadline(const respite_call *call)
{
    return rsp_call_read(call)->deadline;
}

respite_time rsp_call_total_deadline(const respite_call *call)
{
    return total_deadline(rsp_call_read(call));
}

bool rsp_call_met_callers_deadline(const respite_call *call)
{
    const rsp_call *self = rsp_call_read(call);
    return self->reason == RESPITE_REASON_DEADLINE && rsp_callers_deadline_binds(self);
}
