#include "ledger/threads.h"

#include "base/clock.h"
#include "base/error.h"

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
    struct timespec moment = rsp_timespec(until);
    pthread_cond_timedwait(condition, mutex, &moment);
    return true;
}

typedef struct rsp_turn {
    struct rsp_turn *next;
    pthread_cond_t called;
    bool granted;
} rsp_turn;

void rsp_fifo_lock_init(rsp_fifo_lock *turnstile)
{
    *turnstile = (rsp_fifo_lock){0};
    pthread_mutex_init(&turnstile->mutex, NULL);
}

void rsp_fifo_lock_destroy(rsp_fifo_lock *turnstile)
{
    pthread_mutex_destroy(&turnstile->mutex);
}

static rsp_turn **link_to(rsp_fifo_lock *turnstile, const rsp_turn *turn)
{
    rsp_turn **link = &turnstile->line;
    while (*link && *link != turn)
        link = &(*link)->next;
    return link;
}

static bool wait_in_line(rsp_fifo_lock *turnstile, respite_time until)
{
    rsp_turn turn = {0};
    rsp_condition_init(&turn.called);
    *link_to(turnstile, NULL) = &turn;
    while (!turn.granted && rsp_condition_wait(&turn.called, &turnstile->mutex, until))
        continue;
    *link_to(turnstile, &turn) = turn.next;
    pthread_cond_destroy(&turn.called);
    return turn.granted;
}

bool rsp_fifo_lock_enter(rsp_fifo_lock *turnstile, respite_time until)
{
    pthread_mutex_lock(&turnstile->mutex);
    bool entered = !turnstile->taken || wait_in_line(turnstile, until);
    turnstile->taken = true;
    pthread_mutex_unlock(&turnstile->mutex);
    return entered;
}

void rsp_fifo_lock_leave(rsp_fifo_lock *turnstile)
{
    pthread_mutex_lock(&turnstile->mutex);
    turnstile->taken = turnstile->line != NULL;
    if (turnstile->line) {
        turnstile->line->granted = true;
        pthread_cond_signal(&turnstile->line->called);
    }
    pthread_mutex_unlock(&turnstile->mutex);
}

void rsp_fifo_lock_freeze(rsp_fifo_lock *turnstile)
{
    pthread_mutex_lock(&turnstile->mutex);
    if (turnstile->taken)
        wait_in_line(turnstile, RESPITE_NEVER);
    turnstile->taken = true;
}

void rsp_fifo_lock_thaw(rsp_fifo_lock *turnstile, bool in_child)
{
    if (in_child)
        turnstile->line = NULL;
    pthread_mutex_unlock(&turnstile->mutex);
    rsp_fifo_lock_leave(turnstile);
}
