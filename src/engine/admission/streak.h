/*
 * Failures in a row. A dependency that fails three attempts in four has long streaks by chance, so
 * a streak only shows it to be dead when it is far longer than those that have ended lately.
 */
#ifndef RSP_ENGINE_ADMISSION_STREAK_H
#define RSP_ENGINE_ADMISSION_STREAK_H

#include <respite/respite.h>

#include <stdatomic.h>

typedef enum rsp_streak_state {
    RSP_STREAK_ENDED,
    RSP_STREAK_OF_FAILURES,
    RSP_STREAK_OF_BREAKS /* of answers that began well, so that another beginning does not end it */
} rsp_streak_state;

typedef struct rsp_streak {
    _Atomic rsp_streak_state state;
    int64_t length;
    double usual; /* the longest that ended lately, fading */
    respite_time began, last;
} rsp_streak;

/* A healthy answer has begun, or is whole. It needs no lock, and seldom writes. */
static inline void rsp_streak_end(rsp_streak *streak, bool is_whole)
{
    rsp_streak_state state = atomic_load_explicit(&streak->state, memory_order_relaxed);
    if (state == RSP_STREAK_OF_FAILURES || (state == RSP_STREAK_OF_BREAKS && is_whole))
        atomic_store_explicit(&streak->state, RSP_STREAK_ENDED, memory_order_relaxed);
}

/* The rest need the lock. Streaks are remembered for a few times `window`. */
void rsp_streak_add(rsp_streak *streak, respite_time started, bool broke_off, respite_time window,
                    respite_time now);

/* After an outage, whose streak says nothing of how long they usually are. */
void rsp_streak_forget(rsp_streak *streak);

bool rsp_streak_is_decisive(const rsp_streak *streak, int64_t min_attempts);

#endif
