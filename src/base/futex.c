#include "base/futex.h"

#include "base/clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void rsp_futex_wait(rsp_futex *word, uint32_t seen, uint32_t mask, respite_time until)
{
    struct timespec moment = rsp_timespec(until);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, seen, &moment, NULL, mask);
}

void rsp_futex_wake(rsp_futex *word, uint32_t mask)
{
    atomic_fetch_add(word, 1);
    syscall(SYS_futex, word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, mask);
}
