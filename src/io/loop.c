/* Drives timers, tasks, messages, jobs and signals from libuv. */
#include "io/loop.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"

static respite_time read_boot_clock(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * RESPITE_SECOND + now.tv_nsec;
}

bool proxy_cutoff_has_passed(respite_time cutoff)
{
    return cutoff != RESPITE_NEVER && read_boot_clock() >= cutoff;
}

/* In this order, a pause between the two readings can only make a cutoff earlier. */
proxy_loop *proxy_loop_enter(uv_loop_t *uv)
{
    proxy_loop *loop = PROXY_OWNER(uv, proxy_loop, uv);
    respite_time boot = loop->in_turn ? 0 : read_boot_clock();
    loop->now = respite_now();
    if (!loop->in_turn)
        loop->suspended = rsp_max(loop->suspended, boot - loop->now);
    loop->in_turn = true;
    return loop;
}

static void run_queue(proxy_loop *loop, bool writes)
{
    for (proxy_task *task = NULL; (task = TAILQ_FIRST(&loop->tasks[writes]));) {
        __builtin_prefetch(TAILQ_NEXT(task, entry));
        proxy_loop_enter(&loop->uv);
        proxy_loop_undefer(loop, task);
        task->run(task);
    }
}

static void run_tasks(proxy_loop *loop)
{
    do {
        run_queue(loop, false);
        run_queue(loop, true);
    } while (!TAILQ_EMPTY(&loop->tasks[false]));
    loop->in_turn = false;
}

static void on_alarm(uv_timer_t *alarm);

static void set_alarm(proxy_loop *loop, respite_time at)
{
    loop->alarm_at = at;
    if (at != RESPITE_NEVER && !uv_is_closing((uv_handle_t *)&loop->alarm))
        uv_timer_start(&loop->alarm, on_alarm, (uint64_t)rsp_ms_until(at, loop->now), 0);
}

static void stay_awake(uv_idle_t *awake)
{
    (void)awake;
}

/*
 * Timers wait for one more look at the sockets. Otherwise, when we have been held up ourselves, a
 * peer that was ready in time would be blamed.
 */
static void on_alarm(uv_timer_t *alarm)
{
    proxy_loop *loop = PROXY_OWNER(alarm, proxy_loop, alarm);
    loop->alarm_at = 0; /* so that timers set meanwhile leave the alarm alone */
    loop->alarm_rang = respite_now();
    uv_idle_start(&loop->awake, stay_awake);
}

/* libuv may ring early. Nothing is due then, and the alarm is set again. */
static void run_timers(proxy_loop *loop)
{
    uv_idle_stop(&loop->awake);
    proxy_loop_enter(&loop->uv);
    proxy_timers_run(&loop->timers, loop->alarm_rang);
    run_tasks(loop);
    set_alarm(loop, proxy_timers_next(&loop->timers));
}

void proxy_loop_set_timer(proxy_loop *loop, proxy_timer *timer, respite_time due)
{
    proxy_timers_set(&loop->timers, timer, due);
    if (due < loop->alarm_at)
        set_alarm(loop, due);
}

void proxy_loop_defer(proxy_loop *loop, proxy_task *task)
{
    if (!task->queued)
        TAILQ_INSERT_TAIL(&loop->tasks[task->writes], task, entry);
    task->queued = true;
}

void proxy_loop_undefer(proxy_loop *loop, proxy_task *task)
{
    if (task->queued)
        TAILQ_REMOVE(&loop->tasks[task->writes], task, entry);
    task->queued = false;
}

static void after_reads(uv_check_t *check)
{
    proxy_loop *loop = PROXY_OWNER(check, proxy_loop, after_reads);
    run_tasks(loop);
    if (uv_is_active((uv_handle_t *)&loop->awake))
        run_timers(loop);
}

static void take_out(proxy_loop *loop, proxy_loop_message *message)
{
    TAILQ_REMOVE(&loop->inbox, message, entry);
    message->posted = false;
    loop->inbox_count--;
}

static proxy_loop_message *next_message(proxy_loop *loop)
{
    pthread_mutex_lock(&loop->inbox_lock);
    proxy_loop_message *message = TAILQ_FIRST(&loop->inbox);
    if (message)
        take_out(loop, message);
    pthread_mutex_unlock(&loop->inbox_lock);
    return message;
}

/* A message that comes meanwhile wakes the loop again, so a busy sender cannot starve the sockets.
 */
static void on_wakeup(uv_async_t *wakeup)
{
    proxy_loop *loop = PROXY_OWNER(wakeup, proxy_loop, wakeup);
    pthread_mutex_lock(&loop->inbox_lock);
    size_t count = loop->inbox_count;
    pthread_mutex_unlock(&loop->inbox_lock);
    for (proxy_loop_message *message = NULL; count > 0 && (message = next_message(loop)); count--) {
        proxy_loop_enter(&loop->uv);
        message->deliver(message);
    }
}

/* The wakeup is sent under the lock, so that the loop cannot close it meanwhile. */
void proxy_loop_post(proxy_loop *loop, proxy_loop_message *message)
{
    pthread_mutex_lock(&loop->inbox_lock);
    if (!message->posted && !loop->inbox_closed) {
        message->posted = true;
        TAILQ_INSERT_TAIL(&loop->inbox, message, entry);
        loop->inbox_count++;
        uv_async_send(&loop->wakeup);
    }
    pthread_mutex_unlock(&loop->inbox_lock);
}

void proxy_loop_recall(proxy_loop *loop, proxy_loop_message *message)
{
    pthread_mutex_lock(&loop->inbox_lock);
    if (message->posted)
        take_out(loop, message);
    pthread_mutex_unlock(&loop->inbox_lock);
}

respite_code proxy_loop_open(proxy_loop *loop, proxy_meter *meter, respite_error *error)
{
    int status = uv_loop_init(&loop->uv);
    if (status == 0 && (status = uv_async_init(&loop->uv, &loop->wakeup, on_wakeup)) != 0)
        uv_loop_close(&loop->uv);
    if (status != 0)
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot start an event loop: %s",
                        uv_strerror(status));
    uv_timer_init(&loop->uv, &loop->alarm);
    uv_idle_init(&loop->uv, &loop->awake);
    uv_check_init(&loop->uv, &loop->after_reads);
    uv_check_start(&loop->after_reads, after_reads);
    TAILQ_INIT(&loop->tasks[0]);
    TAILQ_INIT(&loop->tasks[1]);
    STAILQ_INIT(&loop->batched);
    loop->hand_out = (proxy_task){0};
    loop->batch_size = 0;
    loop->has_only_read = false;
    pthread_mutex_init(&loop->inbox_lock, NULL);
    TAILQ_INIT(&loop->inbox);
    loop->inbox_count = 0;
    loop->inbox_closed = false;
    loop->memory = (proxy_memory){.meter = meter};
    loop->timers = (proxy_timers){0};
    loop->alarm_at = RESPITE_NEVER;
    loop->suspended = INT64_MIN; /* a time namespace can put either clock ahead */
    loop->in_turn = false;
    proxy_loop_enter(&loop->uv);
    return RESPITE_OK;
}

void proxy_loop_run(proxy_loop *loop)
{
    run_tasks(loop);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

void proxy_loop_break(proxy_loop *loop)
{
    uv_stop(&loop->uv);
}

void proxy_loop_finish(proxy_loop *loop)
{
    run_tasks(loop);
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    uv_close((uv_handle_t *)&loop->awake, NULL);
    uv_close((uv_handle_t *)&loop->after_reads, NULL);
    pthread_mutex_lock(&loop->inbox_lock);
    loop->inbox_closed = true;
    pthread_mutex_unlock(&loop->inbox_lock);
    uv_close((uv_handle_t *)&loop->wakeup, NULL);
    while (uv_run(&loop->uv, UV_RUN_DEFAULT) != 0)
        continue;
}

void proxy_loop_close(proxy_loop *loop)
{
    uv_loop_close(&loop->uv);
    pthread_mutex_destroy(&loop->inbox_lock);
    proxy_memory_clear(&loop->memory);
}

static void run_job(uv_work_t *work)
{
    proxy_job *job = PROXY_OWNER(work, proxy_job, work);
    job->run(job);
}

static void finish_job(uv_work_t *work, int status)
{
    (void)status;
    proxy_job *job = PROXY_OWNER(work, proxy_job, work);
    proxy_loop_enter(work->loop);
    job->done(job);
}

void proxy_loop_start_job(proxy_loop *loop, proxy_job *job)
{
    uv_queue_work(&loop->uv, &job->work, run_job, finish_job);
}

static void on_signal(uv_signal_t *handle, int number)
{
    proxy_signal *signal = PROXY_OWNER(handle, proxy_signal, handle);
    proxy_loop_enter(handle->loop);
    signal->caught(signal, number);
}

void proxy_signal_open(proxy_signal *signal, proxy_loop *loop, int number)
{
    uv_signal_init(&loop->uv, &signal->handle);
    uv_signal_start(&signal->handle, on_signal, number);
}

void proxy_signal_close(proxy_signal *signal)
{
    int number = signal->handle.signum;
    if (number == 0)
        return;
    uv_close((uv_handle_t *)&signal->handle, NULL);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

size_t proxy_cpu_count(void)
{
    return uv_available_parallelism();
}
