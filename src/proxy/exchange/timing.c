#include "proxy/exchange/timing.h"

#include "base/units.h"

void proxy_timing_hold_up(proxy_timing *timing, bool is_held_up, respite_time now)
{
    if (timing->held_up_since != 0)
        timing->held_up_for += now - timing->held_up_since;
    timing->held_up_since = is_held_up ? now : 0;
}

bool proxy_timing_is_callers_doing(const proxy_timing *timing, respite_time now)
{
    return timing->held_up_since != 0 || 2 * timing->held_up_for > now - timing->started;
}

/*
 * timeout.headers and timeout.stall measure one wait, so only that wait counts: a dependency that
 * stays silent for all of it is to blame, however slow the caller was before.
 */
bool proxy_timing_blames_caller(const proxy_timing *timing, respite_time attempt_deadline,
                                respite_time now)
{
    return now >= attempt_deadline ? proxy_timing_is_callers_doing(timing, now)
                                   : timing->held_up_since != 0;
}

void proxy_timing_resume(proxy_timing *timing, respite_time now)
{
    timing->started += now - timing->since;
    timing->since = now;
}

respite_time proxy_timing_end(const proxy_timing *timing, const respite_call *call)
{
    return rsp_min(timing->started + rsp_call_policy(call)->timeout.attempt,
                   rsp_call_total_deadline(call));
}
