/* The circuit breaker. Functions that are not inline need the dependency's lock. */
#ifndef RSP_ENGINE_ADMISSION_BREAKER_H
#define RSP_ENGINE_ADMISSION_BREAKER_H

#include "base/random.h"
#include "engine/admission/counters.h"
#include "engine/admission/streak.h"
#include "engine/admission/window.h"
#include "policy/policy.h"

/* What an attempt says about the health of its dependency. */
typedef enum rsp_health { RSP_HEALTH_UNTOLD, RSP_HEALTH_WELL, RSP_HEALTH_ILL } rsp_health;

/* A count of the changes of state, times RSP_EPOCH_STEP, plus the state: one load reads both. */
typedef uint32_t rsp_epoch;
#define RSP_EPOCH_STEP 4

/* An attempt's admission. Its result counts only in the epoch that admitted it. */
typedef struct rsp_permit {
    rsp_epoch epoch;
    uint32_t probe; /* which probe it is, from 1; or 0 */
} rsp_permit;

/* A place for one of the probes that must succeed. */
typedef struct rsp_probe_slot {
    uint32_t probe;
    respite_time due; /* when the slot is free again: RESPITE_NEVER once it has passed */
} rsp_probe_slot;

typedef struct rsp_breaker {
    _Atomic rsp_epoch epoch;
    rsp_streak streak;
    const rsp_counters *counters; /* a dependency's breaker counts healthy attempts there, */
    _Atomic uint32_t healthy;     /* and a route's here */
    const char *route;            /* or NULL */
    rsp_breaker_policy policy;
    respite_breaker_mode mode;
    respite_time open_until;
    uint32_t failures, probes_sent;
    rsp_window window;
    rsp_probe_slot slots[RSP_MAX_PROBES];
} rsp_breaker;

/* How an attempt ended, or for a healthy one, began to be answered. */
typedef struct rsp_breaker_report {
    rsp_permit permit;
    rsp_health health;
    respite_time started;
    bool broke_off; /* it failed after its answer had begun well */
} rsp_breaker_report;

static inline rsp_epoch rsp_breaker_epoch(const rsp_breaker *breaker)
{
    return atomic_load_explicit(&breaker->epoch, memory_order_relaxed);
}

static inline respite_breaker_state rsp_epoch_state(rsp_epoch epoch)
{
    return (respite_breaker_state)(epoch % RSP_EPOCH_STEP);
}

static inline bool rsp_breaker_is_closed(const rsp_breaker *breaker)
{
    return rsp_epoch_state(rsp_breaker_epoch(breaker)) == RESPITE_BREAKER_CLOSED;
}

/* Counts a healthy attempt for the budget, and for the breaker unless it is a probe or stale. */
static inline void rsp_breaker_count_healthy(rsp_breaker *breaker, rsp_shard *shard,
                                             rsp_permit permit)
{
    bool counts = permit.probe == 0 && permit.epoch == rsp_breaker_epoch(breaker);
    if (counts)
        rsp_streak_end(&breaker->streak, true);
    if (counts && !breaker->counters)
        breaker->healthy++;
    bool is_in_shard = counts && breaker->counters;
    rsp_count(shard, is_in_shard ? RSP_TOTAL_HEALTHY_FOR_BREAKER : RSP_TOTAL_HEALTHY_OTHERS, 1);
}

void rsp_breaker_configure(rsp_breaker *breaker, const rsp_breaker_policy *policy);
void rsp_breaker_force(rsp_breaker *breaker, respite_breaker_mode mode);
void rsp_breaker_advance(rsp_breaker *breaker, respite_time now);

/* Whether, as things stand, it would admit an attempt at `when`. */
bool rsp_breaker_would_admit(const rsp_breaker *breaker, respite_time when);

/* How long until it admits probes; 0 unless it has opened by itself. */
respite_time rsp_breaker_open_for(const rsp_breaker *breaker, respite_time now);

/* Admits an attempt or refuses it. If it is a probe, its slot is free again at `due`. */
bool rsp_breaker_admit(rsp_breaker *breaker, respite_time now, respite_time due,
                       rsp_permit *permit);

/* Takes a failure, a probe's result, or a healthy answer that comes while it is not closed. */
void rsp_breaker_judge(rsp_breaker *breaker, const rsp_breaker_report *report, respite_time now,
                       rsp_random *random);

#endif
