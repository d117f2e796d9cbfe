/*
 * One thread's event loop, with its clock, timers and memory, and messages from other threads.
 * Everything here is for that thread alone, unless it says otherwise.
 */
#ifndef RSP_IO_LOOP_H
#define RSP_IO_LOOP_H

#include "io/memory.h"
#include "io/timers.h"

#include <pthread.h>
#include <sys/queue.h>
#include <uv.h>

/* The most that one read takes, and so the most that waits for a slow peer. */
#define PROXY_READ_SIZE (64 * 1024)

/* What I/O returns in place of a count. A read's 0 is an orderly end: under TLS, close_notify. */
enum {
    PROXY_IO_AGAIN = -1,
    PROXY_IO_FAILED = -2,
    PROXY_IO_LATE = -3 /* the cutoff has passed, and nothing was written */
};

/* PROXY_DISCONNECT tells that the peer has closed, without reading what it sent before. */
enum {
    PROXY_READABLE = UV_READABLE,
    PROXY_WRITABLE = UV_WRITABLE,
    PROXY_DISCONNECT = UV_DISCONNECT
};

/* A call that another thread has the loop make. Start from {.deliver = ...}. */
typedef struct proxy_loop_message {
    void (*deliver)(struct proxy_loop_message *message);
    bool posted;
    TAILQ_ENTRY(proxy_loop_message) entry;
} proxy_loop_message;

/* Work put off until every ready socket has been read. Start from {.run = ...}. */
typedef struct proxy_task {
    void (*run)(struct proxy_task *task);
    /*
     * It runs after the tasks that do not write. Our code and the kernel's then each stay in the
     * processor's caches for a whole run of them.
     */
    bool writes;
    bool queued;
    TAILQ_ENTRY(proxy_task) entry;
} proxy_task;

typedef struct proxy_loop {
    respite_time now;       /* read once for each event or batch of reads */
    respite_time suspended; /* how long the machine has slept, which `now` does not count */
    proxy_memory memory;
    proxy_timers timers;

    /* The rest is for src/io alone, but for `scratch`. */
    uv_loop_t uv;
    uv_timer_t alarm; /* the one system timer, for the earliest of ours */
    respite_time alarm_at, alarm_rang;
    uv_idle_t awake; /* keeps the loop from waiting between the alarm and its timers */
    bool in_turn;    /* an event has come since the loop last waited */

    uv_check_t after_reads;
    TAILQ_HEAD(, proxy_task) tasks[2]; /* by `writes` */

    proxy_task hand_out; /* what has been read into `batch` */
    STAILQ_HEAD(, proxy_socket) batched;
    size_t batch_size;
    bool has_only_read; /* the latest event ended in a read into `batch` */

    uv_async_t wakeup;
    pthread_mutex_t inbox_lock;
    TAILQ_HEAD(, proxy_loop_message) inbox;
    size_t inbox_count;
    bool inbox_closed;

    char scratch[PROXY_READ_SIZE]; /* what was just read; valid until the next read */
    char batch[2 * PROXY_READ_SIZE];
} proxy_loop;

respite_code proxy_loop_open(proxy_loop *loop, proxy_meter *meter, respite_error *error);

/* Handles events until proxy_loop_break(). It may be run again. */
void proxy_loop_run(proxy_loop *loop);
void proxy_loop_break(proxy_loop *loop);

/*
 * After its sockets and signals are closed: runs its last tasks, ends timers and messages, and
 * waits for its jobs. Other threads may still post to it, to no effect, until it is closed.
 */
void proxy_loop_finish(proxy_loop *loop);

/* After proxy_loop_finish(), from any thread. */
void proxy_loop_close(proxy_loop *loop);

/* It fires only after the sockets that were ready by `due` have had their events. */
void proxy_loop_set_timer(proxy_loop *loop, proxy_timer *timer, respite_time due);

/* Tasks run in order, before the loop next waits. Deferring one that is queued does nothing. */
void proxy_loop_defer(proxy_loop *loop, proxy_task *task);

/* Takes a task back, if it is queued. */
void proxy_loop_undefer(proxy_loop *loop, proxy_task *task);

/* From any thread. Messages arrive in order; posting one that has not yet arrived does nothing. */
void proxy_loop_post(proxy_loop *loop, proxy_loop_message *message);

/* Takes a message back, if it has not arrived. */
void proxy_loop_recall(proxy_loop *loop, proxy_loop_message *message);

/* Blocking work: `run` is called on another thread, then `done` on the loop's. Set both. */
typedef struct proxy_job {
    void (*run)(struct proxy_job *job);
    void (*done)(struct proxy_job *job);
    uv_work_t work;
} proxy_job;

void proxy_loop_start_job(proxy_loop *loop, proxy_job *job);

/* Start from {.caught = ...}. Once closed, it must stay in memory until the loop has finished. */
typedef struct proxy_signal {
    void (*caught)(struct proxy_signal *signal, int number);
    void *context;
    uv_signal_t handle;
} proxy_signal;

void proxy_signal_open(proxy_signal *signal, proxy_loop *loop, int number);

/* The signal is ignored from then on. Does nothing unless it is open. */
void proxy_signal_close(proxy_signal *signal);

/* How many threads can run at once. */
size_t proxy_cpu_count(void);

/*
 * A cutoff is the moment after which no byte of a request may leave. Leases go on running out
 * while a machine sleeps, so it is on a clock that counts that time: a deadline, plus what
 * `loop->suspended` was when the call began. This reads that clock afresh.
 */
bool proxy_cutoff_has_passed(respite_time cutoff);

/* For src/io: reads the clock at the start of an event, and returns the handle's loop. */
proxy_loop *proxy_loop_enter(uv_loop_t *uv);

#endif
