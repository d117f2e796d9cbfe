/*
 * Looks for evidence of overload. Slow answers are none, since a dependency may be slow with room
 * to spare. Nor are timeouts, since it may lose requests at any load. Any of these is:
 *
 * - each attempt waits longer than the one before, and one that started now would time out;
 * - answers grew slow, and then timeouts took their place;
 * - there have long been only timeouts, and the breaker has not opened.
 *
 * Healthy attempts are sampled, with no lock. Threads may lose each other's updates of the atomic
 * members, which are only estimates.
 */
#ifndef RSP_ENGINE_ADMISSION_OVERLOAD_H
#define RSP_ENGINE_ADMISSION_OVERLOAD_H

#include <respite/respite.h>

#include <stdatomic.h>

/* How long an attempt waited for its answer, or for none. */
typedef struct rsp_observation {
    respite_time started, ended;
    respite_time patience; /* how long it could have waited */
    int64_t ahead;         /* attempts in flight as it started, itself too; 0 if it is no sample */
    int64_t in_flight;     /* and as it ended */
    bool timed_out;
    bool was_limited; /* it passed through the adaptive limit */
} rsp_observation;

/* A run of samples whose latency has kept rising, in the order in which they started. */
typedef struct rsp_climb {
    _Atomic respite_time first_start, first_latency, last_start, last_latency, rise;
    _Atomic int64_t length;
} rsp_climb;

typedef struct rsp_overload {
    _Atomic respite_time next_sample; /* an attempt that starts from then on is one */
    atomic_bool has_timeouts;         /* while it has, every answer must be counted */
    _Atomic respite_time usual;       /* among the lowest latencies of late */
    _Atomic respite_time recent, sampled_at, doubted_until;
    _Atomic int64_t samples;
    _Atomic double
        lossy; /* how often timeouts are followed by answers, with no help from the limit */
    rsp_climb climb;

    /* Under the lock. */
    respite_time crowded_until, silent_since, excess_since;
    int64_t excess;     /* of timeouts over answers */
    double served;      /* answers in the time that the first of those timeouts waited; or 0 */
    int64_t unanswered; /* timeouts in a row */
} rsp_overload;

/* Whether an attempt that starts now should be sampled. */
static inline bool rsp_overload_wants_sample(rsp_overload *overload, respite_time now)
{
    if (now < atomic_load_explicit(&overload->next_sample, memory_order_relaxed))
        return false;
    respite_time gap = RESPITE_MILLISECOND + overload->usual / 32;
    atomic_store_explicit(&overload->next_sample, now + gap, memory_order_relaxed);
    return true;
}

/*
 * These take a sampled answer, which needs no lock, and a timeout. If it completes the evidence,
 * they estimate how many of our attempts the dependency serves in a second. Otherwise they give 0.
 */
double rsp_overload_sample(rsp_overload *overload, const rsp_observation *answer);
double rsp_overload_timed_out(rsp_overload *overload, const rsp_observation *timeout);

/* Sets an answer against the timeouts so far. */
void rsp_overload_answered(rsp_overload *overload, const rsp_observation *answer);

/* Forgets those timeouts. */
void rsp_overload_reset(rsp_overload *overload);

/* After a false alarm: until then, only a long silence is evidence. */
void rsp_overload_doubt(rsp_overload *overload, respite_time until);

#endif
