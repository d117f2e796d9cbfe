/*
 * respite_perform(): does what the engine says, and waits for whatever comes next. Its parts:
 *
 *   request.c     checks the request, and puts it on an easy handle
 *   enforce.c     the steps at the ledger, before and after
 *     status_query.c asks about an unknown record that it meets
 *   attempt.c     one attempt, which has
 *     connector.c   a way to a connection, from pool/
 *     transfer.c    how far libcurl has got; handles.c gives users' handles the same
 *     redirect.c    where answers lead, and what may go along
 *     receiver.c    the answer, on its way to response.c or to sink.c
 */
#include "base/clock.h"
#include "base/units.h"
#include "client/attempt.h"
#include "client/enforce.h"

#define PROGRESS_INTERVAL (100 * RESPITE_MILLISECOND)

typedef struct job_state {
    rsp_request request; /* first, as the call's context must point to the request */
    respite_response *response;
    rsp_curl_call curl;
    rsp_sink sink;
    rsp_enforcer enforcer;
    rsp_attempt_setup setup;
    rsp_curl_attempt attempts[RSP_LANES];
    size_t last_ended; /* in the response's list: the attempt that a sleep would follow */
    bool begun;
    bool news; /* for the progress callback */
    respite_time now;
} job_state;

static bool is_cancelled(const job_state *job)
{
    return respite_canceller_has_fired(job->request.given.canceller);
}

/* After anything that may have ended an attempt. */
static void note_end(job_state *job, const rsp_curl_attempt *attempt)
{
    if (attempt->open)
        return;
    job->news = true;
    job->last_ended = attempt->index;
    job->enforcer.ending = attempt->claim_ending;
}

/* ---- Waiting ---- */

typedef struct watch_list {
    struct pollfd fds[RSP_LANES * RSP_MAX_SOCKETS + 1];
    size_t starts[RSP_LANES + 1]; /* lane n has the descriptors from starts[n] to starts[n + 1] */
    size_t count;
} watch_list;

static respite_time list_lanes(const job_state *job, watch_list *list, respite_time until)
{
    list->count = list->starts[0] = 0;
    for (unsigned index = 0; index < RSP_LANES; index++) {
        const rsp_curl_attempt *attempt = &job->attempts[index];
        if (attempt->open) {
            const rsp_sockets *sockets = rsp_curl_attempt_sockets(attempt);
            for (size_t i = 0; i < sockets->count; i++)
                list->fds[list->count++] = sockets->fds[i];
            until = rsp_min(until, rsp_curl_attempt_due(attempt, job->now));
        }
        list->starts[index + 1] = list->count;
    }
    return until;
}

static void drop_losers(job_state *job)
{
    for (unsigned index = 0; index < RSP_LANES; index++) {
        if (job->attempts[index].open && !rsp_lane_is_open(&job->curl.call, index)) {
            rsp_curl_attempt_drop(&job->attempts[index], job->now);
            job->news = true;
        }
    }
}

/* Waits until `until` at most, and moves the open attempts on. A signal only ends the wait. */
static void drive_attempts(job_state *job, respite_time until)
{
    watch_list list;
    until = list_lanes(job, &list, until);
    if (list.count > 0 || until > job->now) {
        int fired = respite_canceller_fd(job->request.given.canceller);
        if (fired >= 0)
            list.fds[list.count++] = (struct pollfd){.fd = fired, .events = POLLIN};
        struct timespec wait = rsp_timespec(rsp_max(until - respite_now(), 0));
        int ready = ppoll(list.fds, list.count, &wait, NULL);
        job->now = respite_now();
        if (ready == 0 && job->now < until) { /* a test's clock moves only when it is told to */
            respite_sleep_until(until, job->request.given.canceller);
            job->now = respite_now();
        }
    }
    for (unsigned index = 0; index < RSP_LANES; index++) {
        size_t start = list.starts[index];
        rsp_curl_attempt *attempt = &job->attempts[index];
        if (!attempt->open || is_cancelled(job))
            continue;
        job->now = rsp_curl_attempt_drive(attempt, list.fds + start, list.starts[index + 1] - start,
                                          job->now);
        note_end(job, attempt);
        drop_losers(job);
    }
}

static void wait_until(job_state *job, respite_action action, respite_time until)
{
    if (action == RESPITE_ACTION_WAIT) {
        drive_attempts(job, until);
        return;
    }
    if (action == RESPITE_ACTION_QUEUE)
        rsp_call_await_turn(&job->curl.call, until);
    else
        respite_sleep_until(until, job->request.given.canceller);
    job->now = respite_now();
}

/* ---- Progress ---- */

static void report_progress(job_state *job, respite_step step)
{
    respite_progress progress = {.action = step.action,
                                 .until = step.until,
                                 .attempts = job->response->attempts,
                                 .attempt_count = job->response->attempt_count};
    for (unsigned index = 0; index < RSP_LANES; index++) {
        const rsp_transfer *transfer = &job->curl.transfers[index];
        if (!job->attempts[index].open || transfer->received < progress.received)
            continue;
        progress.until = respite_attempt_deadline(&job->curl.call, index);
        progress.sent = transfer->sent;
        progress.to_send = transfer->to_send;
        progress.received = transfer->received;
        progress.to_receive = transfer->to_receive;
    }
    job->request.given.progress(&progress, job->request.given.context);
}

/* Returns when the next report is due. */
static respite_time keep_informed(job_state *job, respite_step step, respite_time due)
{
    if (!job->request.given.progress)
        return RESPITE_NEVER;
    if (!job->news && job->now < due)
        return due;
    job->news = false;
    report_progress(job, step);
    return job->now + PROGRESS_INTERVAL;
}

/* ---- The call ---- */

static void cancel(job_state *job)
{
    for (unsigned index = 0; index < RSP_LANES; index++) {
        if (job->attempts[index].open) {
            rsp_curl_attempt_cancel(&job->attempts[index], job->now);
            note_end(job, &job->attempts[index]);
        }
    }
    respite_cancel(&job->curl.call, job->now);
}

static void note_sleep(job_state *job, respite_time until)
{
    if (job->response->attempt_count == 0)
        return;
    respite_attempt *attempt = rsp_response_attempt(job->response, job->last_ended);
    if (attempt->sleep == 0)
        attempt->sleep = until - job->now;
}

static void start_attempt(job_state *job, unsigned lane)
{
    if (rsp_response_expect_attempt(job->response)) {
        rsp_curl_attempt_start(&job->attempts[lane], &job->setup, lane, job->now);
        job->news = true;
        note_end(job, &job->attempts[lane]);
        return;
    }
    respite_ending ending = rsp_judge_failure(RESPITE_FAILURE_CONNECT, RSP_CAUSE_OURS);
    rsp_fail_memory(&job->response->error);
    respite_finish(&job->curl.call, lane, &ending, job->now);
}

static void run(job_state *job)
{
    respite_time report_due = 0;
    for (;;) {
        if (is_cancelled(job))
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
        wait_until(job, step.action, rsp_min(step.until, report_due));
    }
}

static respite_code begin(job_state *job, respite_dependency *dependency, respite_error *error)
{
    const rsp_request *request = &job->request;
    const respite_request *given = &request->given;
    rsp_pool *pool = rsp_pool_of(dependency, request->dependency_policy, error);
    if (!pool || rsp_sink_init(&job->sink, request, job->response))
        return error->code;
    respite_curl_options options = {.method = given->method,
                                    .headers = request->headers,
                                    .key = given->key,
                                    .flags = RESPITE_HEDGEABLE |
                                             (given->in_doubt ? RESPITE_IN_DOUBT : 0) |
                                             (rsp_enforce_applies(request) ? RSP_CURL_LEDGER : 0)};
    if (rsp_curl_begin(&job->curl, dependency, request->chosen.policy, &options, error))
        return error->code;
    job->begun = true;
    job->curl.is_judged = given->judge != NULL;
    job->setup = (rsp_attempt_setup){request, &job->curl, pool, &job->sink, job->response};
    job->enforcer = (rsp_enforcer){dependency, &job->request, &job->curl, job->response};
    respite_set_deadline(&job->curl.call, given->deadline);
    respite_set_context(&job->curl.call, NULL, job);
    respite_set_canceller(&job->curl.call, given->canceller);
    memcpy(job->response->key, job->curl.key, strlen(job->curl.key));
    return RESPITE_OK;
}

/* Attempts are still open here only if an exception is passing through. */
static void end_call(job_state *job)
{
    respite_response *response = job->response;
    job->begun = false;
    for (unsigned index = 0; index < RSP_LANES; index++) {
        if (job->attempts[index].open) {
            rsp_curl_attempt_drop(&job->attempts[index], job->now);
            note_end(job, &job->attempts[index]);
            job->enforcer.ending.whole = false;
        }
    }
    rsp_enforce_settle(&job->enforcer, rsp_sink_leaves_body(&job->sink));
    response->outcome = respite_end(&job->curl.call);
    response->reason = respite_call_reason(&job->curl.call);
}

static void perform(job_state *job)
{
    if (rsp_enforce_applies(&job->request))
        job->setup.claimed = rsp_enforce_admit(&job->enforcer);
    job->now = respite_now();
    run(job);
    end_call(job);
    rsp_sink_finish(&job->sink);
}

static void free_job(job_state *job)
{
    if (job->begun)
        end_call(job);
    rsp_sink_free(&job->sink);
    rsp_request_free(&job->request);
}

respite_outcome respite_perform(respite_dependency *dependency, const respite_request *request,
                                respite_response *response)
{
    /* It is large, so each part is filled in when it is first used. */
    job_state job __attribute__((cleanup(free_job)));
    job.response = response;
    job.last_ended = 0;
    job.sink = (rsp_sink){0};
    job.attempts[0].open = job.attempts[1].open = job.begun = job.news = false;
    rsp_response_init(response);
    if (!rsp_request_accept(&job.request, request, dependency, &response->error) &&
        !begin(&job, dependency, &response->error)) {
        perform(&job);
    } else {
        response->outcome = request->in_doubt ? RESPITE_UNKNOWN : RESPITE_FAILED;
        response->reason = RESPITE_REASON_NOT_RETRYABLE;
    }
    return response->outcome;
}
