#include "engine/admission/limits.h"

/* A spell of refusals is over after this long without one. */
#define QUIET (5 * RESPITE_SECOND)

void rsp_limits_init(rsp_limits *limits, pthread_mutex_t *lock)
{
    rsp_limit_init(&limits->fixed, lock);
    rsp_limit_init(&limits->adaptive.limit, lock);
}

void rsp_limits_configure(rsp_limits *limits, const rsp_limit_policy *policy)
{
    limits->fixed.slots = policy->concurrency;
    limits->fixed.queue_size = policy->queue;
    rsp_rate_configure(&limits->rate, &limits->fixed, policy->rate);
    rsp_limit_serve(&limits->fixed, RSP_TIME_UNKNOWN);
    rsp_adaptive_configure(&limits->adaptive, policy);
}

void rsp_limits_forget(rsp_limits *limits)
{
    rsp_limit_forget(&limits->fixed);
    rsp_limit_forget(&limits->adaptive.limit);
}

respite_time rsp_limits_hold(rsp_limits *limits)
{
    respite_time until = 0;
    for (; limits; limits = limits->ceiling) {
        if (!limits->fixed.is_paced)
            continue;
        pthread_mutex_lock(limits->fixed.lock);
        until = rsp_max(until, rsp_pacer_hold(&limits->fixed.pacer));
        pthread_mutex_unlock(limits->fixed.lock);
    }
    return until;
}

bool rsp_limits_refuse(rsp_limits *limits, respite_refusal refusal, respite_time now)
{
    limits->refused_at = now;
    return atomic_exchange(&limits->refusal, refusal) == RESPITE_REFUSAL_NONE;
}

respite_refusal rsp_limits_refusing(const rsp_limits *limits, respite_time now)
{
    respite_refusal refusal = limits->refusal;
    return now - limits->refused_at < QUIET ? refusal : RESPITE_REFUSAL_NONE;
}

bool rsp_limits_relent(rsp_limits *limits, respite_time now)
{
    return rsp_limits_refusing(limits, now) == RESPITE_REFUSAL_NONE &&
           atomic_exchange(&limits->refusal, RESPITE_REFUSAL_NONE) != RESPITE_REFUSAL_NONE;
}
