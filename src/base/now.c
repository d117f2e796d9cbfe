#include "base/now.h"

#include "base/canceller.h"
#include "base/units.h"

#include <time.h>

static respite_clock replacement;

void respite_set_clock(const respite_clock *clock)
{
    replacement = clock && clock->now && clock->sleep_until ? *clock : (respite_clock){0};
}

static respite_time real_now(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * RESPITE_SECOND + now.tv_nsec;
}

respite_time respite_now(void)
{
    return replacement.now ? replacement.now(replacement.context) : real_now();
}

respite_time rsp_real_moment(respite_time moment)
{
    return replacement.now ? rsp_add(real_now(), rsp_max(moment - respite_now(), 0)) : moment;
}

void rsp_clock_wait(rsp_futex *word, uint32_t seen, uint32_t mask, respite_time until)
{
    if (replacement.sleep_until)
        replacement.sleep_until(until, replacement.context);
    else
        rsp_futex_wait(word, seen, mask, until);
}

bool respite_sleep_until(respite_time until, respite_canceller *canceller)
{
    rsp_futex unshared = 0;
    rsp_futex *word = canceller ? &canceller->wakeups : &unshared;
    for (;;) {
        uint32_t seen = *word;
        if (respite_canceller_has_fired(canceller))
            return false;
        if (respite_now() >= until)
            return true;
        rsp_clock_wait(word, seen, 1, until);
    }
}
