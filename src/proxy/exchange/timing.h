/* When an attempt must end, and whether its caller or its dependency took the time. */
#ifndef PROXY_EXCHANGE_TIMING_H
#define PROXY_EXCHANGE_TIMING_H

#include "engine/driver.h"

/* Start from {.started = now, .since = now}. */
typedef struct proxy_timing {
    respite_time started;
    respite_time since;                      /* the last progress, in either direction */
    respite_time held_up_since, held_up_for; /* by the caller; the first is 0 unless it is now */
} proxy_timing;

/* Says whether it is waiting for its caller from now on. */
void proxy_timing_hold_up(proxy_timing *timing, bool is_held_up, respite_time now);

/* Whether it is waiting for its caller now, or has spent most of its time that way. */
bool proxy_timing_is_callers_doing(const proxy_timing *timing, respite_time now);

/* Whether the caller is why it has timed out. */
bool proxy_timing_blames_caller(const proxy_timing *timing, respite_time attempt_deadline,
                                respite_time now);

/* Goes on after its answer was kept waiting. That time is not the dependency's. */
void proxy_timing_resume(proxy_timing *timing, respite_time now);

/* The attempt's deadline once the engine has had its report, and no longer times it. */
respite_time proxy_timing_end(const proxy_timing *timing, const respite_call *call);

#endif
