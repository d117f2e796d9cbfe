/* Drives the timers and the mailbox from libuv. */
#include "io/loop.h"

#include "base/clock.h"
#include "base/error.h"

static void on_alarm(uv_timer_t *alarm);

static void set_alarm(proxy_loop *loop, respite_time at)
{
    loop->alarm_at = at;
    if (at != RESPITE_NEVER && !uv_is_closing((uv_handle_t *)&loop->alarm))
        uv_timer_start(&loop->alarm, on_alarm, (uint64_t)rsp_ms_until(at, loop->now), 0);
}

/* libuv may ring early. Nothing is due then, and the alarm is set again. */
static void on_alarm(uv_timer_t *alarm)
{
    proxy_loop *loop = proxy_loop_enter(alarm->loop);
    loop->alarm_at = 0; /* so that timers set meanwhile leave the alarm alone */
    proxy_timers_run(&loop->timers, loop->now);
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
        TAILQ_INSERT_TAIL(&loop->tasks, task, entry);
    task->queued = true;
}

void proxy_loop_undefer(proxy_loop *loop, proxy_task *task)
{
    if (task->queued)
        TAILQ_REMOVE(&loop->tasks, task, entry);
    task->queued = false;
}

static void run_tasks(uv_check_t *check)
{
    proxy_loop *loop = PROXY_OWNER(check, proxy_loop, after_reads);
    while (!TAILQ_EMPTY(&loop->tasks)) {
        proxy_loop_enter(&loop->uv);
        proxy_task *task = TAILQ_FIRST(&loop->tasks);
        proxy_loop_undefer(loop, task);
        task->run(task);
    }
}

static void take_out(proxy_loop *loop, proxy_mail *mail)
{
    TAILQ_REMOVE(&loop->mailbox, mail, entry);
    mail->posted = false;
    loop->mail_count--;
}

static proxy_mail *next_mail(proxy_loop *loop)
{
    pthread_mutex_lock(&loop->mail_lock);
    proxy_mail *mail = TAILQ_FIRST(&loop->mailbox);
    if (mail)
        take_out(loop, mail);
    pthread_mutex_unlock(&loop->mail_lock);
    return mail;
}

/* Mail that comes meanwhile rings again, so a busy sender cannot starve the sockets. */
static void on_bell(uv_async_t *bell)
{
    proxy_loop *loop = PROXY_OWNER(bell, proxy_loop, bell);
    pthread_mutex_lock(&loop->mail_lock);
    size_t count = loop->mail_count;
    pthread_mutex_unlock(&loop->mail_lock);
    for (proxy_mail *mail = NULL; count > 0 && (mail = next_mail(loop)); count--) {
        proxy_loop_enter(&loop->uv);
        mail->deliver(mail);
    }
}

/* The bell rings under the lock, so that the loop cannot close it meanwhile. */
void proxy_loop_post(proxy_loop *loop, proxy_mail *mail)
{
    pthread_mutex_lock(&loop->mail_lock);
    if (!mail->posted && !loop->stopped) {
        mail->posted = true;
        TAILQ_INSERT_TAIL(&loop->mailbox, mail, entry);
        loop->mail_count++;
        uv_async_send(&loop->bell);
    }
    pthread_mutex_unlock(&loop->mail_lock);
}

void proxy_loop_recall(proxy_loop *loop, proxy_mail *mail)
{
    pthread_mutex_lock(&loop->mail_lock);
    if (mail->posted)
        take_out(loop, mail);
    pthread_mutex_unlock(&loop->mail_lock);
}

respite_code proxy_loop_open(proxy_loop *loop, proxy_meter *meter, respite_error *error)
{
    int status = uv_loop_init(&loop->uv);
    if (status == 0 && (status = uv_async_init(&loop->uv, &loop->bell, on_bell)) != 0)
        uv_loop_close(&loop->uv);
    if (status != 0)
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot start an event loop: %s",
                        uv_strerror(status));
    uv_timer_init(&loop->uv, &loop->alarm);
    uv_check_init(&loop->uv, &loop->after_reads);
    uv_check_start(&loop->after_reads, run_tasks);
    TAILQ_INIT(&loop->tasks);
    pthread_mutex_init(&loop->mail_lock, NULL);
    TAILQ_INIT(&loop->mailbox);
    loop->mail_count = 0;
    loop->stopped = false;
    loop->memory = (proxy_memory){.meter = meter};
    loop->timers = (proxy_timers){0};
    loop->alarm_at = RESPITE_NEVER;
    loop->now = respite_now();
    return RESPITE_OK;
}

void proxy_loop_stop(proxy_loop *loop)
{
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    uv_close((uv_handle_t *)&loop->after_reads, NULL);
    pthread_mutex_lock(&loop->mail_lock);
    loop->stopped = true;
    pthread_mutex_unlock(&loop->mail_lock);
    uv_close((uv_handle_t *)&loop->bell, NULL);
}

void proxy_loop_close(proxy_loop *loop)
{
    uv_loop_close(&loop->uv);
    pthread_mutex_destroy(&loop->mail_lock);
    proxy_memory_clear(&loop->memory);
}
