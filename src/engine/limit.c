#include "engine/limit.h"

#include "base/clock.h"

void rsp_limit_init(rsp_limit *limit, pthread_mutex_t *lock)
{
    limit->lock = lock;
    TAILQ_INIT(&limit->queue);
}

static void dequeue(rsp_limit *limit, rsp_waiter *waiter, rsp_waiter_state state)
{
    TAILQ_REMOVE(&limit->queue, waiter, link);
    limit->queued--;
    waiter->state = state;
}

static bool take_free_slot(rsp_limit *limit)
{
    int64_t in_flight = limit->in_flight;
    while (in_flight < limit->slots) {
        if (atomic_compare_exchange_weak(&limit->in_flight, &in_flight, in_flight + 1))
            return true;
    }
    return false;
}

/* Waking with the lock held is what keeps a call from ending, and being freed, meanwhile. */
static void serve_queue(rsp_limit *limit)
{
    while (!TAILQ_EMPTY(&limit->queue) && take_free_slot(limit)) {
        rsp_waiter *waiter = TAILQ_FIRST(&limit->queue);
        dequeue(limit, waiter, RSP_WAITER_SERVED);
        if (waiter->sleeper)
            pthread_cond_signal(waiter->sleeper);
        else if (waiter->wake)
            waiter->wake(waiter->context);
    }
}

void rsp_limit_resize(rsp_limit *limit, int64_t slots, int64_t queue_size)
{
    pthread_mutex_lock(limit->lock);
    limit->slots = slots;
    limit->queue_size = queue_size;
    serve_queue(limit);
    pthread_mutex_unlock(limit->lock);
}

bool rsp_limit_try(rsp_limit *limit)
{
    /* Adding, and undoing a mistake, moves the cache line once; a compare moves it twice. */
    if (limit->in_flight++ < limit->slots && limit->queued == 0)
        return true;
    rsp_limit_release(limit);
    return false;
}

/* This lowers in_flight and then reads queued; joining does the reverse. One sees the other. */
void rsp_limit_release(rsp_limit *limit)
{
    limit->in_flight--;
    if (limit->queued == 0)
        return;
    pthread_mutex_lock(limit->lock);
    serve_queue(limit);
    pthread_mutex_unlock(limit->lock);
}

bool rsp_limit_join(rsp_limit *limit, rsp_waiter *waiter)
{
    pthread_mutex_lock(limit->lock);
    waiter->state = RSP_WAITER_QUEUED;
    TAILQ_INSERT_TAIL(&limit->queue, waiter, link);
    limit->queued++;
    serve_queue(limit);
    bool is_full = limit->queued > limit->queue_size && waiter->state == RSP_WAITER_QUEUED;
    if (is_full)
        dequeue(limit, waiter, RSP_WAITER_IDLE);
    pthread_mutex_unlock(limit->lock);
    return !is_full;
}

bool rsp_limit_collect(rsp_limit *limit, rsp_waiter *waiter, bool give_up)
{
    pthread_mutex_lock(limit->lock);
    bool served = waiter->state == RSP_WAITER_SERVED;
    if (served)
        waiter->state = RSP_WAITER_IDLE;
    else if (give_up && waiter->state == RSP_WAITER_QUEUED)
        dequeue(limit, waiter, RSP_WAITER_IDLE);
    pthread_mutex_unlock(limit->lock);
    return served;
}

void rsp_limit_await(rsp_limit *limit, rsp_waiter *waiter, respite_time until)
{
    pthread_cond_t sleeper = PTHREAD_COND_INITIALIZER;
    struct timespec moment = rsp_timespec(until);
    pthread_mutex_lock(limit->lock);
    waiter->sleeper = &sleeper;
    while (waiter->state != RSP_WAITER_SERVED &&
           pthread_cond_clockwait(&sleeper, limit->lock, CLOCK_MONOTONIC, &moment) == 0)
        continue;
    waiter->sleeper = NULL;
    pthread_mutex_unlock(limit->lock);
    pthread_cond_destroy(&sleeper);
}

void rsp_limit_forget(rsp_limit *limit)
{
    while (!TAILQ_EMPTY(&limit->queue))
        dequeue(limit, TAILQ_FIRST(&limit->queue), RSP_WAITER_IDLE);
    limit->in_flight = 0;
}
