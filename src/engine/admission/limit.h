/*
 * A number of slots, a pace, and the queue of calls that wait for both, by priority. While it is
 * not paced and no one waits, a slot costs one atomic addition and one subtraction. These functions
 * take the lock themselves unless they say otherwise.
 */
#ifndef RSP_ENGINE_ADMISSION_LIMIT_H
#define RSP_ENGINE_ADMISSION_LIMIT_H

#include "base/futex.h"
#include "engine/admission/counters.h"
#include "engine/admission/pacer.h"

#include <pthread.h>
#include <sys/queue.h>

/* For `now`, where it is not known. A call that waits for its turn is then woken to bring it. */
#define RSP_TIME_UNKNOWN INT64_MIN

typedef enum rsp_waiter_state {
    RSP_WAITER_IDLE, /* not in the queue, or pushed out of it */
    RSP_WAITER_QUEUED,
    RSP_WAITER_SERVED
} rsp_waiter_state;

/* A call's place in the queue. While it is queued, the lock guards it. */
typedef struct rsp_waiter {
    TAILQ_ENTRY(rsp_waiter) link;
    respite_waker wake;
    void *context;
    rsp_futex *sleeper;   /* set while a thread blocks for it */
    respite_time poll_at; /* when its driver will next poll; 0 once it has been woken */
    rsp_waiter_state state;
    rsp_priority priority;
} rsp_waiter;

typedef struct rsp_limit {
    _Alignas(RSP_CACHE_LINE) _Atomic int64_t in_flight;
    _Atomic int64_t slots, queued;
    atomic_bool is_paced;
    bool newest_first;
    int64_t queue_size;
    pthread_mutex_t *lock;
    rsp_pacer pacer;
    TAILQ_HEAD(rsp_waiters, rsp_waiter) queues[RSP_PRIORITY_HIGH + 1];
} rsp_limit;

void rsp_limit_init(rsp_limit *limit, pthread_mutex_t *lock);

/* Serves the queue after a change to the slots or the pacer. It needs the lock. */
void rsp_limit_serve(rsp_limit *limit, respite_time now);

/* Takes a slot and a turn, if both are free and no one is waiting for them. */
bool rsp_limit_try(rsp_limit *limit, rsp_priority priority, respite_time now);
void rsp_limit_release(rsp_limit *limit, respite_time now);

/* Joins the queue. If it is full, the least important call is pushed out, which may be this one. */
void rsp_limit_join(rsp_limit *limit, rsp_waiter *waiter, respite_time now);

typedef struct rsp_wait {
    rsp_waiter_state state; /* served, still queued, or refused */
    respite_time poll_at;
    bool lacks_turn; /* rather than a slot */
} rsp_wait;

/* How a waiter stands. It leaves the queue once it is certain not to be served by `give_up_at`. */
rsp_wait rsp_limit_collect(rsp_limit *limit, rsp_waiter *waiter, respite_time give_up_at,
                           respite_time now);

/* In a forked child, which has none of the threads that held slots or waited for them. */
void rsp_limit_forget(rsp_limit *limit);

/* The mask with which its thread sleeps. The lowest bit is left to those that do not queue. */
static inline uint32_t rsp_waiter_mask(const rsp_waiter *waiter)
{
    return UINT32_C(2) << ((uintptr_t)waiter / sizeof(void *) % 31);
}

#endif
