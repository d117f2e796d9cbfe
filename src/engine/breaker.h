/* The circuit breaker. Functions that are not inline need the dependency's lock. */
#ifndef RSP_ENGINE_BREAKER_H
#define RSP_ENGINE_BREAKER_H

#include "base/random.h"
#include "engine/counters.h"
#include "engine/window.h"
#include "policy/policy.h"

/* What an attempt says about the health of its dependency. */
typedef enum rsp_health { RSP_HEALTH_UNTOLD, RSP_HEALTH_WELL, RSP_HEALTH_ILL } rsp_health;

/* A count of the changes of state, times RSP_ERA_STEP, plus the state: one load reads both. */
typedef uint32_t rsp_era;
#define RSP_ERA_STEP 4

/* An attempt's admission. Its result counts only in the era that admitted it. */
typedef struct rsp_pass {
    rsp_era era;
    uint32_t probe; /* which probe it is, from 1; or 0 */
} rsp_pass;

/* A place for one of the probes that must succeed. */
typedef struct rsp_probe_slot {
    uint32_t probe;
    respite_time due; /* when the slot is free again: RESPITE_NEVER once it has passed */
} rsp_probe_slot;

typedef struct rsp_breaker {
    _Atomic rsp_era era;
    rsp_breaker_policy policy;
    respite_time open_until;
    uint32_t failures, probes_sent;
    rsp_window window;
    rsp_probe_slot slots[RSP_MAX_PROBES];
} rsp_breaker;

static inline rsp_era rsp_breaker_era(const rsp_breaker *breaker)
{
    return atomic_load_explicit(&breaker->era, memory_order_relaxed);
}

static inline respite_breaker_state rsp_era_state(rsp_era era)
{
    return (respite_breaker_state)(era % RSP_ERA_STEP);
}

void rsp_breaker_configure(rsp_breaker *breaker, const rsp_breaker_policy *policy,
                           const rsp_counters *counters);
void rsp_breaker_advance(rsp_breaker *breaker, const rsp_counters *counters, respite_time now);

/* Whether, as things stand, it would admit an attempt at `when`. */
bool rsp_breaker_would_admit(const rsp_breaker *breaker, respite_time when);

/* Admits an attempt or refuses it. If it is a probe, its slot is free again at `due`. */
bool rsp_breaker_admit(rsp_breaker *breaker, respite_time now, respite_time due, rsp_pass *pass);

/* Takes a probe's result, or a failure. Other healthy attempts are only counted. */
void rsp_breaker_judge(rsp_breaker *breaker, const rsp_counters *counters, rsp_pass pass,
                       rsp_health health, respite_time now, rsp_random *random);

#endif
