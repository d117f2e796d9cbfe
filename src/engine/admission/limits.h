/*
 * Everything that limit.* sets, for a dependency or for a route that has limits of its own. An
 * attempt passes up to three limits, always in this order: the adaptive one while it is engaged,
 * its route's, and its dependency's. These functions take the lock themselves, unless they say not.
 */
#ifndef RSP_ENGINE_ADMISSION_LIMITS_H
#define RSP_ENGINE_ADMISSION_LIMITS_H

#include "engine/admission/adaptive.h"
#include "engine/admission/rate.h"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps written lines apart. */
typedef struct rsp_limits {
    struct rsp_limits *ceiling; /* for a route's, the dependency's */
    const char *route;          /* or NULL */
    _Atomic respite_time refused_at;
    _Atomic respite_refusal refusal; /* the latest; none once a spell of them is over */
    rsp_rate_limit rate;
    rsp_adaptive adaptive;
    rsp_limit fixed; /* limit.concurrency and limit.rate */
} rsp_limits;

typedef enum rsp_step { RSP_STEP_ADAPTIVE, RSP_STEP_OWN, RSP_STEP_CEILING, RSP_STEPS } rsp_step;

/* An attempt's way through them. It starts as zeros. */
typedef struct rsp_held_slots {
    unsigned held; /* a bit for each step at which it has a slot */
    unsigned step; /* the next, or RSP_STEPS */
} rsp_held_slots;

void rsp_limits_init(rsp_limits *limits, pthread_mutex_t *lock);

/* Both need the lock. The second is for a forked child. */
void rsp_limits_configure(rsp_limits *limits, const rsp_limit_policy *policy);
void rsp_limits_forget(rsp_limits *limits);

/* The limit at a step, or NULL. */
static inline rsp_limit *rsp_limit_at(rsp_limits *limits, unsigned step)
{
    if (step == RSP_STEP_CEILING)
        return limits->ceiling ? &limits->ceiling->fixed : NULL;
    return step == RSP_STEP_OWN ? &limits->fixed : &limits->adaptive.limit;
}

static inline void rsp_held_slots_advance(rsp_held_slots *slots)
{
    slots->held |= 1U << slots->step++;
}

/* Goes on through the steps. If false, `slots` stands at the one where it would have to wait. */
static inline bool rsp_limits_try(rsp_limits *limits, rsp_held_slots *slots, rsp_priority priority,
                                  respite_time now)
{
    if (slots->step == RSP_STEP_ADAPTIVE && !rsp_adaptive_is_engaged(&limits->adaptive))
        slots->step++;
    for (; slots->step < (limits->ceiling ? RSP_STEPS : RSP_STEP_CEILING);
         rsp_held_slots_advance(slots)) {
        if (!rsp_limit_try(rsp_limit_at(limits, slots->step), priority, now))
            return false;
    }
    return true;
}

static inline void rsp_limits_release(rsp_limits *limits, unsigned held, respite_time now)
{
    for (; held != 0; held &= held - 1)
        rsp_limit_release(rsp_limit_at(limits, (unsigned)__builtin_ctz(held)), now);
}

/* Until when the dependency's hints hold every attempt back, or 0. */
respite_time rsp_limits_hold(rsp_limits *limits);

/* Notes that an attempt was refused. True if that begins a spell of refusals. */
bool rsp_limits_refuse(rsp_limits *limits, respite_refusal refusal, respite_time now);

/* What has refused attempts lately. */
respite_refusal rsp_limits_refusing(const rsp_limits *limits, respite_time now);

/* True, once, when a spell of refusals is over. */
bool rsp_limits_relent(rsp_limits *limits, respite_time now);

#endif
