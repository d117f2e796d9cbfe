/* Sleeping until a word changes. Unlike a condition variable, a signal handler may wake it. */
#ifndef RSP_BASE_FUTEX_H
#define RSP_BASE_FUTEX_H

#include <respite/respite.h>

#include <stdatomic.h>

typedef _Atomic uint32_t rsp_futex;

/* Sleepers on one word each have a mask. A wakeup reaches those whose masks overlap its own. */
#define RSP_FUTEX_ANY UINT32_MAX

/* Sleeps while the word holds `seen`, to `until` on CLOCK_MONOTONIC at most. It may end early. */
void rsp_futex_wait(rsp_futex *word, uint32_t seen, uint32_t mask, respite_time until);

/* Changes the word, and wakes its sleepers. */
void rsp_futex_wake(rsp_futex *word, uint32_t mask);

#endif
