/* Misbehaviour on request, for the demo and the tests. */
#include "faults.h"

#include <signal.h>
#include <time.h>

static bool is_due(long count, long every)
{
    return every > 0 && count % every == 0;
}

bool fault_before_charge(faults *self, respite_time deadline)
{
    long count = ++self->requests;
    if (is_due(count, self->stall_every)) {
        respite_time end = respite_now() + self->stall_ms * RESPITE_MILLISECOND;
        end = end < deadline ? end : deadline;
        struct timespec until = {end / RESPITE_SECOND, end % RESPITE_SECOND};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    }
    return is_due(count, self->refuse_every);
}

void fault_after_commit(faults *self)
{
    if (is_due(++self->commits, self->die_every))
        raise(SIGKILL);
}
