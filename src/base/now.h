/* The process's clock, which a test may replace. */
#ifndef RSP_BASE_NOW_H
#define RSP_BASE_NOW_H

#include "base/futex.h"

/* The moment of CLOCK_MONOTONIC that is as far off as this one of respite_now(). */
respite_time rsp_real_moment(respite_time moment);

/* As rsp_futex_wait(), on the clock that respite_now() reads. */
void rsp_clock_wait(rsp_futex *word, uint32_t seen, uint32_t mask, respite_time until);

#endif
