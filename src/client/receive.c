/*
 * Takes an answer to memory or to the sink. A sink gets a 2xx as it comes. Any other answer is held
 * back, as it may be retried; so is one that the ledger must first record.
 */
#include "base/units.h"
#include "client/header_line.h"
#include "client/job.h"

#define MAX_HEAD ((size_t)1 << 20)
#define MAX_HELD ((size_t)1 << 20)

static bool add_line(rsp_lane *lane, rsp_text line)
{
    rsp_head *head = &lane->head;
    int status = lane->transfer->answer.status;
    if (head->status != status) {
        rsp_head_start(head, status, rsp_text_trim(line));
    } else if (line.data[0] == ' ' || line.data[0] == '\t') {
        rsp_head_continue(head, rsp_text_trim(line));
    } else {
        rsp_header header = rsp_header_of_line(line);
        if (header.name.size > 0)
            rsp_head_add(head, header);
    }
    if (head->text.size > MAX_HEAD)
        return rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "the answer's headers are over 1MiB");
    return !head->text.failed || rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "out of memory");
}

size_t rsp_receive_header(char *line, size_t one, size_t size, void *context)
{
    (void)one;
    rsp_lane *lane = context;
    if (lane->transfer->stage != RESPITE_FAILURE_BODY)
        return add_line(lane, (rsp_text){line, size}) ? size : 0;
    if (!lane->streaming)
        lane->hop.redirects = rsp_redirect_is_due(lane);
    return size;
}

static bool publish_head(rsp_lane *lane)
{
    return rsp_response_take_head(lane->job->response, &lane->head) ||
           rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "out of memory");
}

static bool is_2xx(const rsp_lane *lane)
{
    return lane->transfer->answer.status < 300;
}

static bool start_streaming(rsp_lane *lane)
{
    rsp_job *job = lane->job;
    if (rsp_lane_is_open(&job->curl.call, lane->index ^ 1))
        return rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "a hedged failure is over 1MiB");
    /* A 2xx has ended hedging. Beside any other answer a hedge could start, and want the sink. */
    bool may_be_joined = !is_2xx(lane) && (job->curl.request.flags & RESPITE_HEDGEABLE) &&
                         rsp_policy_hedges(job->policy);
    if (!job->request.rewind || may_be_joined)
        respite_hand_on(&job->curl.call);
    lane->streaming = job->sink_used = true;
    return publish_head(lane);
}

static bool pour(rsp_lane *lane, rsp_text data)
{
    const rsp_job *job = lane->job;
    return data.size == 0 ||
           job->request.sink(job->response, data.data, data.size, job->request.context) ||
           rsp_lane_blame_us(lane, RESPITE_ERROR_SYSTEM, "the answer's body could not be written");
}

static bool hold(rsp_lane *lane, rsp_text data)
{
    rsp_buffer_append(&lane->body, data.data, data.size);
    return !lane->body.failed || rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "out of memory");
}

static bool must_stream(const rsp_lane *lane)
{
    const rsp_job *job = lane->job;
    if (job->claim)
        return !rsp_body_fits_ledger(job->policy, lane->body_size);
    return is_2xx(lane) || lane->body_size > MAX_HELD;
}

static bool to_sink(rsp_lane *lane, rsp_text data)
{
    if (!must_stream(lane))
        return hold(lane, data);
    if (!(lane->streaming || start_streaming(lane)) || !pour(lane, rsp_buffer_text(&lane->body)))
        return false;
    rsp_buffer_clear(&lane->body);
    /* Under a claim, the last piece waits until the ledger knows of the answer. */
    return lane->job->claim ? hold(lane, data) : pour(lane, data);
}

static bool to_memory(rsp_lane *lane, rsp_text data)
{
    size_t limit = lane->job->request.max_response;
    if (lane->body_size <= limit)
        return hold(lane, data);
    return rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY,
                             "the answer's body is over max_response (%s): raise it, or use a sink",
                             rsp_show_size((int64_t)limit).text);
}

size_t rsp_receive_body(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    rsp_lane *lane = context;
    rsp_text piece = {data, size};
    if (lane->hop.redirects || size == 0)
        return size;
    lane->body_size += size;
    return (lane->job->request.sink ? to_sink(lane, piece) : to_memory(lane, piece)) ? size : 0;
}

bool rsp_receive_keep(rsp_lane *lane)
{
    if (!lane->streaming && !publish_head(lane))
        return false;
    rsp_response_take_body(lane->job->response, &lane->body);
    return true;
}

bool rsp_receive_rewind(rsp_job *job)
{
    if (!job->sink_used || !job->request.rewind)
        return true;
    job->sink_used = false;
    return job->request.rewind(job->request.context);
}

void rsp_receive_deliver(rsp_job *job)
{
    respite_response *response = job->response;
    const respite_request *request = &job->request;
    if (!request->sink)
        return;
    bool delivered = true;
    if (response->status == 0)
        delivered = rsp_receive_rewind(job);
    else if (response->body_size > 0)
        delivered = request->sink(response, response->body, response->body_size, request->context);
    if (!delivered && !response->error.code)
        rsp_fail(&response->error, RESPITE_ERROR_SYSTEM, "the answer's body could not be written");
    rsp_response_take_body(response, &(rsp_buffer){0});
}
