/* The engine's simplest driver: it reads the clock, and waits by blocking its thread. */
#include "engine/call.h"

#include "base/canceller.h"
#include "base/now.h"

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
        [RESPITE_BUSY] = {RESPITE_FAILURE_STATUS, TRANSIENT | RESPITE_FACT_THROTTLED},
        [RESPITE_REJECTED] = {RESPITE_FAILURE_STATUS, WELL},
        [RESPITE_BROKEN] = {RESPITE_FAILURE_STATUS, PERHAPS | ILL},
        [RESPITE_CONFLICT] = {RESPITE_FAILURE_STATUS, TRANSIENT | WELL | RESPITE_FACT_CONFLICT},
    };
    return endings[(unsigned)result < RSP_COUNT(endings) ? result : RESPITE_BROKEN];
}

void respite_begin(respite_call *call, respite_dependency *dependency, unsigned flags)
{
    respite_begin_at(call, dependency, flags, respite_now());
}

void respite_set_canceller(respite_call *call, respite_canceller *canceller)
{
    rsp_call_of(call)->canceller = canceller;
}

/* Blocks until the queued call is woken or cancelled, or until `until`. */
static void await_turn(rsp_call *call, respite_time until)
{
    rsp_futex unshared = 0;
    rsp_futex *word = call->canceller ? &call->canceller->wakeups : &unshared;
    rsp_dependency_lock(call->dependency);
    uint32_t seen = *word;
    bool is_woken = call->waiter.poll_at == 0;
    call->waiter.sleeper = word;
    rsp_dependency_unlock(call->dependency);

    if (!is_woken && !respite_canceller_has_fired(call->canceller))
        rsp_clock_wait(word, seen, rsp_waiter_mask(&call->waiter), until);

    rsp_dependency_lock(call->dependency);
    call->waiter.sleeper = NULL;
    rsp_dependency_unlock(call->dependency);
}

bool respite_next(respite_call *call)
{
    rsp_call *self = rsp_call_of(call);
    respite_report(call, RESPITE_LOST);
    while (self->state != RSP_CALL_STOPPED) {
        if (respite_canceller_has_fired(self->canceller))
            respite_cancel(call, respite_now());
        respite_step step = respite_poll(call, respite_now());
        if (step.action == RESPITE_ACTION_ATTEMPT)
            return true;
        if (step.action == RESPITE_ACTION_SLEEP)
            respite_sleep_until(step.until, self->canceller);
        else if (step.action == RESPITE_ACTION_QUEUE)
            await_turn(self, step.until);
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

void rsp_call_await_turn(respite_call *call, respite_time until)
{
    await_turn(rsp_call_of(call), until);
}
