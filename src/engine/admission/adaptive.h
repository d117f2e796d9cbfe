/*
 * limit.adaptive. Once overload.c has found evidence, it holds attempts to a rate at which they
 * wait only a little in the dependency's queue. Unlike a number of slots, a rate can be far below
 * one attempt at a time, as each instance's share of a small dependency is.
 *
 *   idle ──► draining ──► steering ──► idle, once no call has had to wait for a while
 *                ▲            │
 *                └────────────┘ when only timeouts come back
 *
 * Draining sends little until the backlog has gone, and so measures the latency with no queue.
 * Steering then aims for a little more than that. Instances do not talk to each other, but they
 * all see the same queue, so they share the dependency as TCP flows share a link.
 */
#ifndef RSP_ENGINE_ADMISSION_ADAPTIVE_H
#define RSP_ENGINE_ADMISSION_ADAPTIVE_H

#include "engine/admission/limit.h"
#include "engine/admission/overload.h"

/* The attempts that end, up to the first that also started within the round. */
typedef struct rsp_round {
    respite_time began;
    int64_t count, timeouts;
    double total; /* of their latencies */
} rsp_round;

/* Latencies are in seconds and rates in attempts a second. */
typedef struct rsp_adaptive {
    atomic_bool is_engaged, is_enabled;
    rsp_overload overload;

    /* The rest are under the lock. */
    bool is_draining;
    double rate;   /* in force: while steering, `steady` with a correction for the present queue */
    double steady; /* what would keep the queue as it is */
    double capacity; /* the rate at which the dependency last kept up */
    double calm;     /* for about how many rounds the queue has been nearly empty */

    double patience; /* how long an attempt waits before it times out */
    double base;     /* the mean latency with no queue */
    double smoothed, variance, last_latency;
    int64_t samples;
    rsp_round round, previous;

    /* To check the evidence. */
    int64_t checked;       /* attempts since the first answer */
    int64_t lone_timeouts; /* those that came right after an answer */
    bool was_answered;
    bool has_helped;  /* an answer has come well within its time since it engaged */
    bool may_be_hang; /* silence was the only evidence, so one prompt answer refutes it */
    respite_time refuted_at;

    respite_time needed_at;
    rsp_limit limit;
} rsp_adaptive;

static inline bool rsp_adaptive_is_engaged(const rsp_adaptive *adaptive)
{
    return atomic_load_explicit(&adaptive->is_engaged, memory_order_relaxed);
}

/* Whether it needs to hear of every answer, and not only of samples and timeouts. */
static inline bool rsp_adaptive_heeds_answers(const rsp_adaptive *adaptive)
{
    return rsp_adaptive_is_engaged(adaptive) ||
           atomic_load_explicit(&adaptive->overload.has_timeouts, memory_order_relaxed);
}

/* Takes the lock itself, but not for a sample that shows nothing wrong. */
void rsp_adaptive_observe(rsp_adaptive *adaptive, const rsp_observation *seen);

/* These two need the lock. */
void rsp_adaptive_configure(rsp_adaptive *adaptive, const rsp_limit_policy *policy);

/* Lets go if it is no longer needed. No call can show that while a breaker `is_refusing` them. */
void rsp_adaptive_advance(rsp_adaptive *adaptive, bool is_refusing, respite_time now);

#endif
