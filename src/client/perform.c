/* respite_perform(): does what the engine says, and waits in one poll() for whatever comes next. */
#include "base/clock.h"
#include "base/units.h"
#include "client/job.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (100 * RESPITE_MILLISECOND)
#define BLIND_QUEUE_INTERVAL (2 * RESPITE_MILLISECOND)

/* ---- Waiting ---- */

static void wake(void *context)
{
    int fd = atomic_load(&((rsp_job *)context)->wake_fd);
    if (fd >= 0)
        eventfd_write(fd, 1);
}

/* Few calls ever queue, so the descriptor is made then; and a slot may have come just before. */
static respite_time prepare_to_queue(rsp_job *job, respite_time until)
{
    eventfd_t wakes = 0;
    int fd = atomic_load(&job->wake_fd);
    if (fd >= 0)
        return eventfd_read(fd, &wakes) == 0 ? job->now : until;
    fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    atomic_store(&job->wake_fd, fd);
    return fd >= 0 ? job->now : rsp_min(until, job->now + BLIND_QUEUE_INTERVAL);
}

typedef struct watch_list {
    struct pollfd fds[RSP_LANES * RSP_MAX_SOCKETS + 2];
    size_t starts[RSP_LANES + 1]; /* lane n has the descriptors from starts[n] to starts[n + 1] */
    size_t count;
} watch_list;

static respite_time list_lanes(const rsp_job *job, watch_list *list, respite_time until)
{
    list->count = list->starts[0] = 0;
    for (unsigned index = 0; index < RSP_LANES; index++) {
        const rsp_lane *lane = &job->lanes[index];
        if (lane->open) {
            const rsp_sockets *sockets = rsp_lane_sockets(lane);
            for (size_t i = 0; i < sockets->count; i++)
                list->fds[list->count++] = sockets->fds[i];
            until = rsp_min(until, rsp_lane_due(lane));
        }
        list->starts[index + 1] = list->count;
    }
    return until;
}

static void list_fd(watch_list *list, int fd)
{
    if (fd >= 0)
        list->fds[list->count++] = (struct pollfd){.fd = fd, .events = POLLIN};
}

static void drop_losers(rsp_job *job)
{
    for (unsigned index = 0; index < RSP_LANES; index++) {
        if (job->lanes[index].open && !rsp_lane_is_open(&job->curl.call, index))
            rsp_lane_drop(&job->lanes[index]);
    }
}

/* Waits until `until` at most, and moves the open attempts on. A signal only ends the wait. */
static void turn(rsp_job *job, respite_action action, respite_time until)
{
    watch_list list;
    until = list_lanes(job, &list, until);
    bool has_sockets = list.count > 0;
    list_fd(&list, respite_canceller_fd(job->request.canceller));
    if (action == RESPITE_ACTION_QUEUE)
        list_fd(&list, atomic_load(&job->wake_fd));
    if (has_sockets || until > job->now) {
        struct timespec wait = rsp_timespec(rsp_max(until - respite_now(), 0));
        ppoll(list.fds, list.count, &wait, NULL);
        job->now = respite_now();
    }
    for (unsigned index = 0; index < RSP_LANES; index++) {
        size_t start = list.starts[index];
        if (job->lanes[index].open && !respite_canceller_has_fired(job->request.canceller))
            rsp_lane_drive(&job->lanes[index], list.fds + start, list.starts[index + 1] - start);
        drop_losers(job);
    }
}

/* ---- Progress ---- */

static void report_progress(rsp_job *job, respite_step step)
{
    respite_progress progress = {.action = step.action,
                                 .until = step.until,
                                 .attempts = job->response->attempts,
                                 .attempt_count = job->response->attempt_count};
    for (unsigned index = 0; index < RSP_LANES; index++) {
        const rsp_transfer *transfer = &job->curl.transfers[index];
        if (!job->lanes[index].open || transfer->received < progress.received)
            continue;
        progress.until = respite_attempt_deadline(&job->curl.call, index);
        progress.sent = transfer->sent;
        progress.to_send = transfer->to_send;
        progress.received = transfer->received;
        progress.to_receive = transfer->to_receive;
    }
    job->request.progress(&progress, job->request.context);
}

/* Returns when the next report is due. */
static respite_time keep_informed(rsp_job *job, respite_step step, respite_time due)
{
    if (!job->request.progress)
        return RESPITE_NEVER;
    if (!job->news && job->now < due)
        return due;
    job->news = false;
    report_progress(job, step);
    return job->now + PROGRESS_INTERVAL;
}

/* ---- The call ---- */

static void cancel(rsp_job *job)
{
    for (unsigned index = 0; index < RSP_LANES; index++) {
        if (job->lanes[index].open)
            rsp_lane_fail(&job->lanes[index], RSP_CAUSE_ABANDONED, "cancelled");
    }
    respite_cancel(&job->curl.call, job->now);
}

static void note_sleep(rsp_job *job, respite_time until)
{
    respite_attempt *attempt = rsp_response_attempt(job->response, job->last_ended);
    if (attempt->sleep == 0)
        attempt->sleep = until - job->now;
}

static void start_attempt(rsp_job *job, unsigned lane)
{
    if (rsp_response_expect_attempt(job->response)) {
        rsp_lane_start(job, lane);
        return;
    }
    respite_ending ending = rsp_judge_failure(RESPITE_FAILURE_CONNECT, RSP_CAUSE_OURS);
    rsp_fail_memory(&job->response->error);
    respite_finish(&job->curl.call, lane, &ending, job->now);
}

static void run(rsp_job *job)
{
    respite_time report_due = 0;
    for (;;) {
        if (respite_canceller_has_fired(job->request.canceller))
            cancel(job);
        respite_step step = respite_poll(&job->curl.call, job->now);
        drop_losers(job);
        if (step.action == RESPITE_ACTION_STOP)
            return;
        if (step.action == RESPITE_ACTION_ATTEMPT) {
            start_attempt(job, step.lane);
            continue;
        }
        if (step.action == RESPITE_ACTION_SLEEP)
            note_sleep(job, step.until);
        report_due = keep_informed(job, step, report_due);
        if (step.action == RESPITE_ACTION_QUEUE)
            step.until = prepare_to_queue(job, step.until);
        turn(job, step.action, rsp_min(step.until, report_due));
    }
}

static respite_code begin(rsp_job *job, respite_error *error)
{
    const respite_request *request = &job->request;
    job->pool = rsp_pool_of(job->dependency, error);
    if (!job->pool || rsp_request_accept(job, error))
        return error->code;
    respite_curl_options options = {.method = request->method,
                                    .headers = job->headers,
                                    .key = request->key,
                                    .flags = RESPITE_HEDGEABLE |
                                             (request->in_doubt ? RESPITE_IN_DOUBT : 0) |
                                             (rsp_enforce_applies(job) ? RSP_CURL_LEDGER : 0),
                                    .policy = request->policy,
                                    .header_function = rsp_receive_header};
    if (rsp_curl_begin(&job->curl, job->dependency, &options, error))
        return error->code;
    respite_set_deadline(&job->curl.call, request->deadline);
    respite_set_context(&job->curl.call, wake, job);
    memcpy(job->response->key, job->curl.key, strlen(job->curl.key));
    job->now = respite_now();
    return RESPITE_OK;
}

static void perform(rsp_job *job)
{
    respite_response *response = job->response;
    if (rsp_enforce_applies(job))
        rsp_enforce_admit(job);
    run(job);
    if (job->claim)
        rsp_enforce_settle(job);
    response->outcome = respite_end(&job->curl.call);
    response->reason = respite_call_reason(&job->curl.call);
    rsp_receive_deliver(job);
}

respite_outcome respite_perform(respite_dependency *dependency, const respite_request *request,
                                respite_response *response)
{
    rsp_job job = {.request = *request,
                   .response = response,
                   .dependency = dependency,
                   .policy =
                       request->policy ? request->policy : respite_dependency_policy(dependency),
                   .wake_fd = -1};
    rsp_response_init(response);
    if (begin(&job, &response->error) == RESPITE_OK) {
        perform(&job);
    } else {
        response->outcome = request->in_doubt ? RESPITE_UNKNOWN : RESPITE_FAILED;
        response->reason = RESPITE_REASON_NOT_RETRYABLE;
    }
    if (job.wake_fd >= 0)
        close(job.wake_fd);
    rsp_buffer_free(&job.loaded_body);
    free(job.headers);
    return response->outcome;
}
