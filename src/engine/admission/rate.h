/* limit.rate: sets a pacer from the policy, or from what the answers say. It needs the lock. */
#ifndef RSP_ENGINE_ADMISSION_RATE_H
#define RSP_ENGINE_ADMISSION_RATE_H

#include "engine/admission/limit.h"

/* For `auto`: what has been heard since the pace last changed, and since throttling last ended. */
typedef struct rsp_rate_history {
    respite_time since, last_heard, last_throttled, spell_began;
    respite_time window; /* over which the server seems to count, if that is longer than a period */
    int64_t accepted, throttled, accepted_in_spell;
    int rises; /* since the last throttled answer */
    bool is_throttled;
} rsp_rate_history;

typedef struct rsp_rate_limit {
    atomic_bool is_on; /* may be read without the lock */
    bool is_auto;
    rsp_rate_history history;
} rsp_rate_limit;

void rsp_rate_configure(rsp_rate_limit *rate, rsp_limit *limit, rsp_rate policy);

/* Whether an ending has anything to teach it. It needs no lock. */
static inline bool rsp_rate_heeds(const rsp_rate_limit *rate, const rsp_limit *limit,
                                  const respite_ending *ending)
{
    return atomic_load_explicit(&rate->is_on, memory_order_relaxed) &&
           (limit->is_paced || ending->quota_ms > 0 || (ending->facts & RESPITE_FACT_THROTTLED));
}

/* Takes the ending of an attempt that still holds its slot. */
void rsp_rate_learn(rsp_rate_limit *rate, rsp_limit *limit, const respite_ending *ending,
                    respite_time started, respite_time now);

#endif
