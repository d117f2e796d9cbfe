/* The engine's simplest driver: it reads the real clock, and waits by blocking its thread. */
#include "engine/call.h"

#include "base/clock.h"

#include <limits.h>

respite_ending respite_ending_of(respite_result result)
{
    enum {
        PERHAPS = RESPITE_FACT_PERHAPS,
        TRANSIENT = RESPITE_FACT_TRANSIENT,
        WELL = RESPITE_FACT_WELL,
        ILL = RESPITE_FACT_ILL
    };
    static const respite_ending endings[] = {
        [RESPITE_LOST] = {RESPITE_FAILURE_HEADERS, PERHAPS | TRANSIENT | ILL},
        [RESPITE_HEALTHY] = {RESPITE_FAILURE_NONE, WELL},
        [RESPITE_UNSENT] = {RESPITE_FAILURE_CONNECT, TRANSIENT | ILL},
        [RESPITE_BUSY] = {RESPITE_FAILURE_STATUS, TRANSIENT},
        [RESPITE_REJECTED] = {RESPITE_FAILURE_STATUS, WELL},
        [RESPITE_BROKEN] = {RESPITE_FAILURE_STATUS, PERHAPS | ILL},
    };
    return endings[(unsigned)result < RSP_COUNT(endings) ? result : RESPITE_BROKEN];
}

void respite_begin(respite_call *call, respite_dependency *dependency, unsigned flags)
{
    respite_begin_at(call, dependency, flags, respite_now());
}

bool respite_next(respite_call *call)
{
    rsp_call *self = rsp_call_of(call);
    respite_report(call, RESPITE_LOST);
    while (self->state != RSP_CALL_STOPPED) {
        respite_step step = respite_poll(call, respite_now());
        if (step.action == RESPITE_ACTION_ATTEMPT)
            return true;
        if (step.action == RESPITE_ACTION_SLEEP)
            rsp_sleep_until(step.until);
        else if (step.action == RESPITE_ACTION_QUEUE)
            rsp_limit_await(&self->dependency->limit, &self->waiter, step.until);
    }
    return false;
}

int respite_ms_left(const respite_call *call)
{
    respite_time left = respite_attempt_deadline(call, 0) - respite_now();
    return (int)rsp_min(rsp_max(left / RESPITE_MILLISECOND, 1), INT_MAX);
}

void respite_report(respite_call *call, respite_result result)
{
    if (!rsp_lane_is_open(call, 0))
        return;
    respite_time now = respite_now();
    respite_ending ending = respite_ending_of(result);
    bool got_no_answer = result == RESPITE_LOST || result == RESPITE_UNSENT;
    /* respite_ms_left() rounds down, so a timeout may come up to a millisecond early. */
    if (got_no_answer && now + RESPITE_MILLISECOND >= respite_attempt_deadline(call, 0))
        ending.facts |= RESPITE_FACT_TIMED_OUT;
    respite_finish(call, 0, &ending, now);
}

respite_outcome respite_end(respite_call *call)
{
    if (rsp_call_of(call)->state != RSP_CALL_STOPPED)
        respite_cancel(call, respite_now());
    return rsp_call_of(call)->outcome;
}
