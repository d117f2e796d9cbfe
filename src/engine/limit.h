/*
 * The concurrency limit and its first-come, first-served queue. While no one waits, a slot costs
 * one atomic addition and one subtraction. These functions take the lock themselves.
 */
#ifndef RSP_ENGINE_LIMIT_H
#define RSP_ENGINE_LIMIT_H

#include "engine/counters.h"

#include <pthread.h>
#include <sys/queue.h>

typedef enum rsp_waiter_state {
    RSP_WAITER_IDLE,
    RSP_WAITER_QUEUED,
    RSP_WAITER_SERVED
} rsp_waiter_state;

/* A call's place in the queue. */
typedef struct rsp_waiter {
    TAILQ_ENTRY(rsp_waiter) link;
    respite_waker wake;
    void *context;
    pthread_cond_t *sleeper; /* set while a thread blocks in rsp_limit_await() */
    rsp_waiter_state state;
} rsp_waiter;

typedef struct rsp_limit {
    _Alignas(RSP_CACHE_LINE) _Atomic int64_t in_flight;
    _Atomic int64_t slots, queued;
    int64_t queue_size;
    pthread_mutex_t *lock;
    TAILQ_HEAD(, rsp_waiter) queue;
} rsp_limit;

void rsp_limit_init(rsp_limit *limit, pthread_mutex_t *lock);
void rsp_limit_resize(rsp_limit *limit, int64_t slots, int64_t queue_size);

/* Takes a slot if one is free and no one is waiting for it. */
bool rsp_limit_try(rsp_limit *limit);
void rsp_limit_release(rsp_limit *limit);

/* Joins the queue, unless it is full. */
bool rsp_limit_join(rsp_limit *limit, rsp_waiter *waiter);

/* Whether the waiter now has a slot. If not, and `give_up` is set, it leaves the queue. */
bool rsp_limit_collect(rsp_limit *limit, rsp_waiter *waiter, bool give_up);

/* Blocks until the waiter is served, or `until`. */
void rsp_limit_await(rsp_limit *limit, rsp_waiter *waiter, respite_time until);

/* In a forked child, which has none of the threads that held slots or waited for them. */
void rsp_limit_forget(rsp_limit *limit);

#endif
