/* Threads and waits that suit a library: no signal is taken, and no wall clock is read. */
#ifndef RSP_BASE_THREADS_H
#define RSP_BASE_THREADS_H

#include <respite/respite.h>

#include <pthread.h>

/* Starts a joinable thread with every signal blocked. `name` has at most 15 characters. */
respite_code rsp_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                              void *context, respite_error *error);

/* Detaches a thread that is stuck where it cannot be interrupted, to end when it can. */
void rsp_thread_leave_behind(pthread_t thread);

/* If so, exit() would run the destructors of libraries that such a thread may still be in. */
bool rsp_thread_was_left_behind(void);

/* A condition for rsp_condition_wait(). */
void rsp_condition_init(pthread_cond_t *condition);

/* Waits once. Returns false, without waiting, if `until` has come. */
bool rsp_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, respite_time until);

/* A lock that is granted in order of arrival, and can be waited for until a deadline. */
typedef struct rsp_fifo_lock {
    pthread_mutex_t mutex;
    struct rsp_fifo_waiter *queue; /* those who wait */
    bool taken;
} rsp_fifo_lock;

void rsp_fifo_lock_init(rsp_fifo_lock *lock);
void rsp_fifo_lock_destroy(rsp_fifo_lock *lock);
RESPITE_MUST_USE bool rsp_fifo_lock_enter(rsp_fifo_lock *lock, respite_time until);
void rsp_fifo_lock_leave(rsp_fifo_lock *lock);

/* Hold the lock over a fork(), and release it after. A child also forgets those who waited. */
void rsp_fifo_lock_freeze(rsp_fifo_lock *lock);
void rsp_fifo_lock_thaw(rsp_fifo_lock *lock, bool in_child);

#endif
