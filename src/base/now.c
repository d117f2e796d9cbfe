#include "base/now.h"

#include "base/canceller.h"

#include <time.h>

static respite_clock replacement;

void respite_set_clock(const respite_clock *clock)
{
    replacement = clock && clock->now && clock->sleep_until ? *clock : (respite_clock){0};
}

respite_time respite_now(void)
{
    if (replacement.now)
        return replacement.now(replacement.context);
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * RESPITE_SECOND + now.tv_nsec;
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
