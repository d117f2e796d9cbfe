/* How long to sleep between attempts. Sleeps are numbered from 0. */
#ifndef RSP_POLICY_BACKOFF_H
#define RSP_POLICY_BACKOFF_H

#include "base/random.h"
#include "policy/policy.h"

/* The longest that sleep `n` can be. */
respite_time rsp_backoff_ceiling(const rsp_backoff_policy *backoff, int64_t n);

/* The sum of the first `sleeps` ceilings. */
respite_time rsp_backoff_sum(const rsp_backoff_policy *backoff, int64_t sleeps);

/* Draws sleep `n`. `previous` is the draw before it, which only decorrelated jitter uses. */
respite_time rsp_backoff_draw(const rsp_backoff_policy *backoff, int64_t n, respite_time previous,
                              rsp_random *random);

#endif
