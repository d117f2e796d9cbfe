/* Ends an attempt: lets go of what it held, notes how it went, and tells the engine. */
#include "base/units.h"
#include "client/job.h"
#include "policy/settings.h"

#include <stdarg.h>
#include <stdio.h>

void rsp_lane_close_link(rsp_lane *lane)
{
    rsp_links_free(lane->hop.link);
    lane->hop.link = NULL;
}

void rsp_lane_leave_hop(rsp_lane *lane)
{
    rsp_hop *hop = &lane->hop;
    rsp_lane_close_link(lane);
    rsp_query_free(hop->lookup);
    rsp_url_free(&hop->url);
    if (hop->site)
        rsp_pool_release(lane->job->pool, hop->site, lane->job->now);
    *hop = (rsp_hop){0};
    lane->tried.count = 0;
    lane->head.status = 0;
}

static respite_attempt *close_lane(rsp_lane *lane)
{
    rsp_job *job = lane->job;
    rsp_lane_leave_hop(lane);
    rsp_buffer_free(&lane->header_list);
    rsp_buffer_free(&lane->head.text);
    rsp_buffer_free(&lane->body);
    lane->open = false;
    job->news = true;
    respite_attempt *attempt = rsp_response_attempt(job->response, lane->attempt);
    attempt->duration = job->now - lane->started;
    return attempt;
}

void rsp_lane_drop(rsp_lane *lane)
{
    respite_attempt *attempt = close_lane(lane);
    attempt->failure = lane->transfer->stage;
    attempt->dropped = true;
    snprintf(attempt->detail, sizeof attempt->detail, "another attempt answered first");
}

/* A server's words may be anything, and these are meant for logs and terminals. */
static void set_detail(respite_attempt *attempt, const char *detail)
{
    size_t size = 0;
    for (; detail[size] && size + 1 < sizeof attempt->detail; size++)
        attempt->detail[size] =
            (char)(detail[size] >= ' ' && detail[size] <= '~' ? detail[size] : '?');
    attempt->detail[size] = '\0';
}

static void finish(rsp_lane *lane, const respite_ending *ending, bool whole, const char *detail)
{
    rsp_job *job = lane->job;
    const rsp_transfer *transfer = lane->transfer;
    bool has_head = transfer->stage == RESPITE_FAILURE_BODY;
    job->claim_ending =
        (rsp_claim_ending){.sent = transfer->stage >= RESPITE_FAILURE_SEND || transfer->redirected,
                           .status = has_head ? transfer->answer.status : 0,
                           .outcome_unknown = has_head && transfer->answer.outcome_unknown,
                           .whole = whole,
                           .redirected = transfer->redirected};

    set_detail(rsp_response_attempt(job->response, lane->attempt), detail);
    respite_attempt *attempt = close_lane(lane);
    attempt->failure = ending->failure;
    attempt->status = ending->status;
    attempt->timed_out = (ending->facts & RESPITE_FACT_TIMED_OUT) != 0;
    job->last_ended = lane->attempt;
    if (ending->failure == RESPITE_FAILURE_NONE)
        job->response->error.code = RESPITE_OK; /* the other lane's trouble no longer matters */
    respite_finish(rsp_lane_call(lane), lane->index, ending, job->now);
}

void rsp_lane_fail(rsp_lane *lane, rsp_cause cause, const char *detail)
{
    respite_ending ending = rsp_transfer_judge_failure(lane->transfer, cause);
    rsp_response_forget_answer(lane->job->response);
    finish(lane, &ending, false, detail);
}

bool rsp_lane_blame_us(rsp_lane *lane, respite_code code, const char *format, ...)
{
    respite_error *error = &lane->job->response->error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->code = code;
    lane->our_fault = true;
    return false;
}

void rsp_lane_fail_as_blamed(rsp_lane *lane)
{
    rsp_lane_fail(lane, RSP_CAUSE_OURS, lane->job->response->error.message);
}

void rsp_lane_fail_for_memory(rsp_lane *lane)
{
    rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "out of memory or file descriptors");
    rsp_lane_fail_as_blamed(lane);
}

/* With one attempt, the default total is that attempt's limit, which is then the one to raise. */
static const char *name_of_total(const respite_policy *policy)
{
    return policy->retry.attempts == 1 && !rsp_policy_is_given(policy, "timeout.total")
               ? "timeout.attempt"
               : "timeout.total";
}

void rsp_lane_time_out(rsp_lane *lane)
{
    static const char *const waits[][2] = {
        [RESPITE_FAILURE_DNS] = {"no answer from DNS", "timeout.dns"},
        [RESPITE_FAILURE_CONNECT] = {"not connected", "timeout.connect"},
        [RESPITE_FAILURE_TLS] = {"no TLS handshake", "timeout.tls"},
        [RESPITE_FAILURE_SEND] = {"request still not sent", "timeout.stall"},
        [RESPITE_FAILURE_HEADERS] = {"no answer", "timeout.headers"},
        [RESPITE_FAILURE_BODY] = {"answer still not complete", "timeout.stall"}};
    const respite_call *call = rsp_lane_call(lane);
    respite_time now = lane->job->now;
    const char *limit = waits[lane->transfer->stage][1];
    if (now >= rsp_call_total_deadline(call))
        limit = name_of_total(lane->job->policy);
    else if (now >= rsp_call_deadline(call))
        limit = "the caller's deadline";
    else if (now >= respite_attempt_deadline(call, lane->index))
        limit = "timeout.attempt";
    char detail[128];
    snprintf(detail, sizeof detail, "%s after %s (%s)", waits[lane->transfer->stage][0],
             rsp_show_elapsed(now - lane->started).text, limit);
    rsp_lane_fail(lane, RSP_CAUSE_TIMED_OUT, detail);
}

void rsp_lane_end_with_answer(rsp_lane *lane, const char *unfollowed)
{
    if (!rsp_receive_keep(lane)) {
        rsp_lane_fail_as_blamed(lane);
        return;
    }
    respite_ending ending = rsp_transfer_judge_answer(lane->transfer);
    if (unfollowed && ending.failure == RESPITE_FAILURE_NONE) {
        ending.failure = RESPITE_FAILURE_STATUS;
        ending.facts |= RESPITE_FACT_PERHAPS;
    }
    char detail[160] = "";
    if (ending.failure != RESPITE_FAILURE_NONE) {
        const char *status = strchr(lane->job->response->status_line, ' ');
        snprintf(detail, sizeof detail, "%.60s%s%s", status ? status + 1 : "",
                 unfollowed ? ": " : "", unfollowed ? unfollowed : "");
    }
    finish(lane, &ending, true, detail);
}
