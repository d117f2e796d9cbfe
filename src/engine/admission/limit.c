#include "engine/admission/limit.h"

void rsp_limit_init(rsp_limit *limit, pthread_mutex_t *lock)
{
    limit->lock = lock;
    for (size_t i = 0; i < RSP_COUNT(limit->queues); i++)
        TAILQ_INIT(&limit->queues[i]);
}

static rsp_waiter *first_waiter(rsp_limit *limit)
{
    for (size_t i = RSP_COUNT(limit->queues); i-- > 0;) {
        if (!TAILQ_EMPTY(&limit->queues[i]))
            return TAILQ_FIRST(&limit->queues[i]);
    }
    return NULL;
}

static rsp_waiter *last_waiter(rsp_limit *limit)
{
    for (size_t i = 0; i < RSP_COUNT(limit->queues); i++) {
        if (!TAILQ_EMPTY(&limit->queues[i]))
            return TAILQ_LAST(&limit->queues[i], rsp_waiters);
    }
    return NULL;
}

static void dequeue(rsp_limit *limit, rsp_waiter *waiter, rsp_waiter_state state)
{
    TAILQ_REMOVE(&limit->queues[waiter->priority], waiter, link);
    limit->queued--;
    waiter->state = state;
}

/* Waking with the lock held is what keeps a call from ending, and being freed, meanwhile. */
static void wake(rsp_waiter *waiter)
{
    if (waiter->poll_at == 0)
        return;
    waiter->poll_at = 0;
    if (waiter->sleeper)
        rsp_futex_wake(waiter->sleeper, rsp_waiter_mask(waiter));
    else if (waiter->wake)
        waiter->wake(waiter->context);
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

static respite_time turn_of(const rsp_limit *limit, rsp_priority priority)
{
    return limit->is_paced ? rsp_pacer_next_turn(&limit->pacer, priority) : RSP_TIME_UNKNOWN;
}

static bool take_slot_and_turn(rsp_limit *limit, rsp_priority priority, respite_time now)
{
    if (turn_of(limit, priority) > now || !take_free_slot(limit))
        return false;
    if (limit->is_paced)
        rsp_pacer_take_turn(&limit->pacer, now);
    return true;
}

/* The engine has no timers, so the first in the queue keeps one for its turn. */
void rsp_limit_serve(rsp_limit *limit, respite_time now)
{
    rsp_waiter *first = first_waiter(limit);
    for (; first && take_slot_and_turn(limit, first->priority, now); first = first_waiter(limit)) {
        dequeue(limit, first, RSP_WAITER_SERVED);
        wake(first);
    }
    if (first && limit->in_flight < limit->slots &&
        turn_of(limit, first->priority) < first->poll_at)
        wake(first);
}

static bool try_paced(rsp_limit *limit, rsp_priority priority, respite_time now)
{
    pthread_mutex_lock(limit->lock);
    bool taken = limit->queued == 0 && take_slot_and_turn(limit, priority, now);
    pthread_mutex_unlock(limit->lock);
    return taken;
}

bool rsp_limit_try(rsp_limit *limit, rsp_priority priority, respite_time now)
{
    if (atomic_load_explicit(&limit->is_paced, memory_order_relaxed))
        return try_paced(limit, priority, now);
    /* Adding, and undoing a mistake, moves the cache line once; a compare moves it twice. */
    if (limit->in_flight++ < limit->slots && limit->queued == 0)
        return true;
    rsp_limit_release(limit, now);
    return false;
}

/* This lowers in_flight and then reads queued; joining does the reverse. One sees the other. */
void rsp_limit_release(rsp_limit *limit, respite_time now)
{
    limit->in_flight--;
    if (limit->queued == 0)
        return;
    pthread_mutex_lock(limit->lock);
    rsp_limit_serve(limit, now);
    pthread_mutex_unlock(limit->lock);
}

void rsp_limit_join(rsp_limit *limit, rsp_waiter *waiter, respite_time now)
{
    pthread_mutex_lock(limit->lock);
    waiter->state = RSP_WAITER_QUEUED;
    waiter->poll_at = 0;
    if (limit->newest_first)
        TAILQ_INSERT_HEAD(&limit->queues[waiter->priority], waiter, link);
    else
        TAILQ_INSERT_TAIL(&limit->queues[waiter->priority], waiter, link);
    limit->queued++;
    rsp_limit_serve(limit, now);
    if (waiter->state == RSP_WAITER_QUEUED)
        limit->pacer.last_wanted = now;
    if (limit->queued > limit->queue_size) {
        rsp_waiter *last = last_waiter(limit);
        dequeue(limit, last, RSP_WAITER_IDLE);
        wake(last);
    }
    pthread_mutex_unlock(limit->lock);
}

rsp_wait rsp_limit_collect(rsp_limit *limit, rsp_waiter *waiter, respite_time give_up_at,
                           respite_time now)
{
    pthread_mutex_lock(limit->lock);
    waiter->poll_at = 0;
    rsp_limit_serve(limit, now);
    respite_time turn = turn_of(limit, waiter->priority);
    if (waiter->state == RSP_WAITER_QUEUED && (now >= give_up_at || turn > give_up_at)) {
        dequeue(limit, waiter, RSP_WAITER_IDLE);
        rsp_limit_serve(limit, now);
    }
    rsp_wait wait = {waiter->state, give_up_at, .lacks_turn = turn > now};
    if (waiter->state == RSP_WAITER_SERVED)
        waiter->state = RSP_WAITER_IDLE;
    else if (wait.lacks_turn && (!waiter->wake || waiter == first_waiter(limit)))
        wait.poll_at = turn;
    waiter->poll_at = wait.poll_at;
    pthread_mutex_unlock(limit->lock);
    return wait;
}

void rsp_limit_forget(rsp_limit *limit)
{
    while (limit->queued > 0)
        dequeue(limit, first_waiter(limit), RSP_WAITER_IDLE);
    limit->in_flight = 0;
}
