/* Spaces attempts evenly in time, and holds them back when told to. It needs the lock. */
#ifndef RSP_ENGINE_ADMISSION_PACER_H
#define RSP_ENGINE_ADMISSION_PACER_H

#include "base/units.h"
#include "policy/policy.h"

typedef struct rsp_pacer {
    respite_time interval; /* between turns; 0 for none */
    respite_time last;     /* the turn that was last taken, or 0 before the first */
    respite_time burst;    /* how long a turn that nobody took stays good */
    respite_time lead;     /* how much earlier each priority may go than the one below it */
    respite_time held_until;
    int64_t quota; /* turns that are left until `quota_ends` */
    respite_time quota_ends;
    respite_time last_wanted; /* when an attempt last had to wait for its turn */
} rsp_pacer;

/* Until when the dependency has asked for no attempts at all. */
static inline respite_time rsp_pacer_hold(const rsp_pacer *pacer)
{
    return pacer->quota > 0 ? pacer->held_until : rsp_max(pacer->held_until, pacer->quota_ends);
}

static inline respite_time rsp_pacer_next_turn(const rsp_pacer *pacer, rsp_priority priority)
{
    respite_time turn = pacer->last + pacer->interval - pacer->lead * priority;
    return rsp_max(pacer->last > 0 ? turn : 0, rsp_pacer_hold(pacer));
}

static inline void rsp_pacer_take_turn(rsp_pacer *pacer, respite_time now)
{
    respite_time turn = pacer->last + pacer->interval;
    pacer->last = pacer->last > 0 ? rsp_max(turn, now - pacer->burst) : rsp_max(now, 1);
    pacer->quota--;
}

#endif
