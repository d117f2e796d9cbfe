#include "base/clock.h"

#include "base/units.h"

#include <limits.h>

struct timespec rsp_timespec(respite_time time)
{
    return (struct timespec){.tv_sec = time / RESPITE_SECOND, .tv_nsec = time % RESPITE_SECOND};
}

int rsp_ms_until(respite_time until, respite_time now)
{
    if (until <= now)
        return 0;
    return (int)rsp_min((until - now - 1) / RESPITE_MILLISECOND + 1, INT_MAX);
}

void rsp_sleep_until(respite_time until)
{
    respite_sleep_until(until, NULL);
}
