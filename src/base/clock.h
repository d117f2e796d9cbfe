/* Conversions between respite_time and what the system's calls take. */
#ifndef RSP_BASE_CLOCK_H
#define RSP_BASE_CLOCK_H

#include <respite/respite.h>

#include <time.h>

struct timespec rsp_timespec(respite_time time);

/* A timeout for poll() that does not end early: rounded up, 0 once `until` has come. */
int rsp_ms_until(respite_time until, respite_time now);

/* Sleeps through signals until that moment of respite_now(). */
void rsp_sleep_until(respite_time until);

#endif
