/* A loop whose clock the test moves, telemetry that only remembers, and a scripted ledger. */
#include "rig.h"

#include "proxy/telemetry/log.h"

#include <stdio.h>

/* ---- The loop ---- */

static TAILQ_HEAD(, proxy_task) tasks = TAILQ_HEAD_INITIALIZER(tasks);
static TAILQ_HEAD(, proxy_loop_message) inbox = TAILQ_HEAD_INITIALIZER(inbox);

void proxy_loop_set_timer(proxy_loop *loop, proxy_timer *timer, respite_time due)
{
    proxy_timers_set(&loop->timers, timer, due);
}

void proxy_loop_defer(proxy_loop *loop, proxy_task *task)
{
    (void)loop;
    if (!task->queued)
        TAILQ_INSERT_TAIL(&tasks, task, entry);
    task->queued = true;
}

void proxy_loop_undefer(proxy_loop *loop, proxy_task *task)
{
    (void)loop;
    if (task->queued)
        TAILQ_REMOVE(&tasks, task, entry);
    task->queued = false;
}

void proxy_loop_post(proxy_loop *loop, proxy_loop_message *message)
{
    (void)loop;
    if (!message->posted)
        TAILQ_INSERT_TAIL(&inbox, message, entry);
    message->posted = true;
}

void proxy_loop_recall(proxy_loop *loop, proxy_loop_message *message)
{
    (void)loop;
    rig.locks++;
    if (message->posted)
        TAILQ_REMOVE(&inbox, message, entry);
    message->posted = false;
}

static proxy_job *job_under_way;

static void finish_job(proxy_loop_message *message)
{
    (void)message;
    job_under_way->done(job_under_way);
}

void proxy_loop_start_job(proxy_loop *loop, proxy_job *job)
{
    static proxy_loop_message done = {.deliver = finish_job};
    job_under_way = job;
    job->run(job);
    proxy_loop_post(loop, &done);
}

void run(void)
{
    proxy_loop *loop = &rig.loop;
    for (int steps = 0; !TAILQ_EMPTY(&tasks) || !TAILQ_EMPTY(&inbox); steps++) {
        assert_true(steps < 1000);
        proxy_task *task = TAILQ_FIRST(&tasks);
        proxy_loop_message *message = TAILQ_FIRST(&inbox);
        if (task) {
            proxy_loop_undefer(loop, task);
            task->run(task);
        } else {
            proxy_loop_recall(loop, message);
            message->deliver(message);
        }
    }
}

void pass(respite_time duration)
{
    respite_time until = rig.loop.now + duration;
    run();
    for (int steps = 0; proxy_timers_next(&rig.loop.timers) <= until; steps++) {
        assert_true(steps < 1000);
        if (proxy_timers_next(&rig.loop.timers) > rig.loop.now)
            rig.loop.now = proxy_timers_next(&rig.loop.timers);
        proxy_timers_run(&rig.loop.timers, rig.loop.now);
        run();
    }
    rig.loop.now = until;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    rig.locks++;
    return __real_pthread_mutex_lock(mutex);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* ---- Telemetry ---- */

void proxy_record_begin(proxy_record *record, proxy_telemetry *telemetry,
                        const proxy_request_event *request)
{
    *record = (proxy_record){telemetry, *request};
}

void proxy_record_attempt(proxy_record *record, const proxy_attempt_event *attempt)
{
    (void)record;
    assert_in_range(attempt->number, 1, MAX_STREAMS);
    assert_int_equal(rig.attempts[attempt->number - 1].number, 0);
    rig.attempts[attempt->number - 1] = *attempt;
    rig.attempt_count++;
}

void proxy_record_sleep(proxy_record *record, unsigned number, respite_time sleep)
{
    (void)record;
    assert_true(sleep > 0);
    assert_int_equal(rig.attempts[number - 1].number, number);
}

void proxy_record_end(proxy_record *record, const proxy_call_event *call)
{
    (void)record;
    assert_int_equal(call->attempts, rig.attempt_count);
    rig.call = *call;
    rig.calls_ended++;
}

bool proxy_record_traceparent(const proxy_record *record, unsigned number,
                              char text[PROXY_TRACEPARENT_SIZE])
{
    snprintf(text, PROXY_TRACEPARENT_SIZE, "span-%u", number);
    return record->request.traceparent.size > 0;
}

void proxy_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rig.logged, sizeof rig.logged, format, arguments);
    va_end(arguments);
    rig.lines_logged++;
}

/* ---- The ledger ---- */

rsp_batcher *rsp_ledger_service_batcher(rsp_ledger_service *service)
{
    return (rsp_batcher *)service;
}

void rsp_ledger_service_observe(rsp_ledger_service *service, const rsp_admission *admission)
{
    (void)service;
    (void)admission;
}

void rsp_batcher_submit(rsp_batcher *batcher, rsp_claim *claim, rsp_ticket *ticket)
{
    (void)batcher;
    assert_null(rig.ticket);
    if (claim->task == RSP_TASK_SETTLE) {
        assert_true(rig.is_granted && !rig.is_settled);
        rig.is_settled = true;
        rig.next = claim->settlement.next;
        rig.kept_answer = claim->settlement.answer.size > 0;
        rsp_claim_free(claim);
        claim = NULL;
    }
    rig.ticket = ticket;
    if (ticket)
        ticket->claim = claim;
}

static void make_ready(void)
{
    rsp_ticket *ticket = rig.ticket;
    rig.ticket = NULL;
    ticket->ready(ticket);
}

void ledger_agrees(void)
{
    rig.is_granted = true;
    rig.ticket->admission.reply = rsp_reply_of(RSP_DECISION_CLAIM);
    rig.ticket->admission.claim = rig.ticket->claim;
    make_ready();
}

void ledger_decides(rsp_reply reply)
{
    rsp_claim_free(rig.ticket->claim);
    rig.ticket->admission.reply = reply;
    if (reply.decision == RSP_DECISION_UNREACHABLE)
        rig.ticket->admission.error.code = RESPITE_ERROR_LEDGER;
    make_ready();
}

void rsp_batcher_give_up(rsp_batcher *batcher, rsp_ticket *ticket)
{
    (void)batcher;
    if (rig.ticket == ticket)
        ledger_decides(rsp_reply_of(RSP_DECISION_UNREACHABLE));
}
