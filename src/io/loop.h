/* One thread's event loop, with its clock, its timers, its memory and mail from other threads. */
#ifndef RSP_IO_LOOP_H
#define RSP_IO_LOOP_H

#include "io/memory.h"
#include "io/timers.h"

#include <pthread.h>
#include <sys/queue.h>
#include <uv.h>

/* The most that one read takes, and so the most that waits for a slow peer. */
#define PROXY_READ_SIZE (64 * 1024)

/* Start from {.deliver = ...}. */
typedef struct proxy_mail {
    void (*deliver)(struct proxy_mail *mail);
    bool posted;
    TAILQ_ENTRY(proxy_mail) entry;
} proxy_mail;

/* Work put off until every ready socket has been read. Start from {.run = ...}. */
typedef struct proxy_task {
    void (*run)(struct proxy_task *task);
    bool queued;
    TAILQ_ENTRY(proxy_task) entry;
} proxy_task;

typedef struct proxy_loop {
    uv_loop_t uv;
    respite_time now; /* read once for each event */
    proxy_memory memory;

    proxy_timers timers;
    uv_timer_t alarm; /* the one system timer, for the earliest of ours */
    respite_time alarm_at;

    uv_check_t after_reads;
    TAILQ_HEAD(, proxy_task) tasks;

    uv_async_t bell;
    pthread_mutex_t mail_lock;
    TAILQ_HEAD(, proxy_mail) mailbox;
    size_t mail_count;
    bool stopped; /* it takes no more mail */

    char scratch[PROXY_READ_SIZE]; /* what was just read; valid until the next read */
} proxy_loop;

respite_code proxy_loop_open(proxy_loop *loop, proxy_meter *meter, respite_error *error);

/* Ends timers and mail, so that uv_run() returns once the sockets are closed. */
void proxy_loop_stop(proxy_loop *loop);

/* After uv_run() has returned. */
void proxy_loop_close(proxy_loop *loop);

/* Reads the clock at the start of an event, and returns the loop that the handle belongs to. */
static inline proxy_loop *proxy_loop_enter(uv_loop_t *uv)
{
    proxy_loop *loop = PROXY_OWNER(uv, proxy_loop, uv);
    loop->now = respite_now();
    return loop;
}

void proxy_loop_set_timer(proxy_loop *loop, proxy_timer *timer, respite_time due);

/* For a socket's event. Deferring what is already queued does nothing. */
void proxy_loop_defer(proxy_loop *loop, proxy_task *task);

/* Takes a task back, if it is queued. */
void proxy_loop_undefer(proxy_loop *loop, proxy_task *task);

/* From any thread. Mail arrives in order; posting what has not yet arrived does nothing. */
void proxy_loop_post(proxy_loop *loop, proxy_mail *mail);

/* Takes mail back, if it has not arrived. */
void proxy_loop_recall(proxy_loop *loop, proxy_mail *mail);

#endif
