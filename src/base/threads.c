#include "base/threads.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/now.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

static atomic_bool left_behind;

respite_code rsp_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                              void *context, respite_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "no new thread: %s", strerror(failure));
    pthread_setname_np(*thread, name);
    return RESPITE_OK;
}

void rsp_thread_leave_behind(pthread_t thread)
{
    left_behind = true;
    pthread_detach(thread);
}

bool rsp_thread_was_left_behind(void)
{
    return left_behind;
}

void rsp_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool rsp_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, respite_time until)
{
    if (until == RESPITE_NEVER)
        return pthread_cond_wait(condition, mutex) == 0;
    if (respite_now() >= until)
        return false;
    struct timespec moment = rsp_timespec(rsp_real_moment(until));
    if (pthread_cond_timedwait(condition, mutex, &moment) == ETIMEDOUT && respite_now() < until) {
        /* A test's clock moves only when it is told to. */
        pthread_mutex_unlock(mutex);
        rsp_sleep_until(until);
        pthread_mutex_lock(mutex);
    }
    return true;
}

typedef struct rsp_fifo_waiter {
    struct rsp_fifo_waiter *next;
    pthread_cond_t called;
    bool granted;
} rsp_fifo_waiter;

void rsp_fifo_lock_init(rsp_fifo_lock *lock)
{
    *lock = (rsp_fifo_lock){0};
    pthread_mutex_init(&lock->mutex, NULL);
}

void rsp_fifo_lock_destroy(rsp_fifo_lock *lock)
{
    pthread_mutex_destroy(&lock->mutex);
}

static rsp_fifo_waiter **link_to(rsp_fifo_lock *lock, const rsp_fifo_waiter *waiter)
{
    rsp_fifo_waiter **link = &lock->queue;
    while (*link && *link != waiter)
        link = &(*link)->next;
    return link;
}

static bool wait_in_queue(rsp_fifo_lock *lock, respite_time until)
{
    rsp_fifo_waiter waiter = {0};
    rsp_condition_init(&waiter.called);
    *link_to(lock, NULL) = &waiter;
    while (!waiter.granted && rsp_condition_wait(&waiter.called, &lock->mutex, until))
        continue;
    *link_to(lock, &waiter) = waiter.next;
    pthread_cond_destroy(&waiter.called);
    return waiter.granted;
}

bool rsp_fifo_lock_enter(rsp_fifo_lock *lock, respite_time until)
{
    pthread_mutex_lock(&lock->mutex);
    bool entered = !lock->taken || wait_in_queue(lock, until);
    lock->taken = true;
    pthread_mutex_unlock(&lock->mutex);
    return entered;
}

void rsp_fifo_lock_leave(rsp_fifo_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    lock->taken = lock->queue != NULL;
    if (lock->queue) {
        lock->queue->granted = true;
        pthread_cond_signal(&lock->queue->called);
    }
    pthread_mutex_unlock(&lock->mutex);
}

void rsp_fifo_lock_freeze(rsp_fifo_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    if (lock->taken)
        wait_in_queue(lock, RESPITE_NEVER);
    lock->taken = true;
}

void rsp_fifo_lock_thaw(rsp_fifo_lock *lock, bool in_child)
{
    if (in_child)
        lock->queue = NULL;
    pthread_mutex_unlock(&lock->mutex);
    rsp_fifo_lock_leave(lock);
}
