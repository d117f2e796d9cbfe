/* Takes one attempt from its start, through any redirects, to its end. */
#include "base/units.h"
#include "client/job.h"

/* ---- Hops ---- */

static bool find_first_hop(rsp_lane *lane)
{
    rsp_job *job = lane->job;
    rsp_hop *hop = &lane->hop;
    if (job->url.text) {
        hop->url = job->url;
        hop->site = rsp_pool_hold(job->pool, &job->url.origin);
        return hop->site != NULL;
    }
    hop->site =
        rsp_pool_choose(job->pool, rsp_lane_call(lane), lane->index, &hop->address, job->now);
    return hop->site && !rsp_url_join(&hop->url, hop->site->configured, job->request.url, NULL);
}

void rsp_lane_start(rsp_job *job, unsigned index)
{
    rsp_lane *lane = &job->lanes[index];
    *lane = (rsp_lane){.job = job,
                       .index = index,
                       .open = true,
                       .attempt = rsp_response_add_attempt(job->response),
                       .started = job->now,
                       .transfer = rsp_transfer_start(&job->curl, index, job->now)};
    lane->transfer->header_data = lane;
    job->news = true;
    job->response->error.code = RESPITE_OK;
    job->response->error.message[0] = '\0';
    if (!rsp_receive_rewind(job)) {
        rsp_lane_blame_us(lane, RESPITE_ERROR_SYSTEM, "the sink could not be rewound");
        rsp_lane_fail_as_blamed(lane);
    } else if (!find_first_hop(lane)) {
        rsp_lane_fail_for_memory(lane);
    } else {
        rsp_route_begin(lane);
    }
}

static void follow_redirect(rsp_lane *lane)
{
    rsp_url next;
    const char *refusal = rsp_redirect_follow(lane, &next);
    if (refusal) {
        rsp_lane_end_with_answer(lane, refusal);
        return;
    }
    /* Within an origin it stays at its endpoint, which may be a Unix socket. */
    rsp_site *site = NULL;
    if (rsp_origin_is_same(&next.origin, &lane->hop.url.origin)) {
        site = lane->hop.site;
        lane->hop.site = NULL;
    }
    rsp_lane_leave_hop(lane);
    rsp_transfer_follow(lane->transfer, lane->job->now);
    lane->hop.url = next;
    lane->hop.site = site ? site : rsp_pool_hold(lane->job->pool, &next.origin);
    if (lane->hop.site)
        rsp_route_begin(lane);
    else
        rsp_lane_fail_for_memory(lane);
}

static void pool_link(rsp_lane *lane)
{
    rsp_link_stop(lane->hop.link);
    rsp_pool_put(lane->job->pool, lane->hop.site, lane->hop.link, lane->job->now);
    lane->hop.link = NULL;
}

static void end_answered_transfer(rsp_lane *lane)
{
    const rsp_transfer *transfer = lane->transfer;
    lane->hop.link->server_idle = transfer->answer.server_idle;
    if (transfer->sent < transfer->to_send)
        rsp_lane_close_link(lane);
    else
        pool_link(lane);
    if (lane->hop.redirects)
        follow_redirect(lane);
    else
        rsp_lane_end_with_answer(lane, NULL);
}

static const char *explain(const rsp_lane *lane, CURLcode result)
{
    if (lane->transfer->resend_refused || result == CURLE_GOT_NOTHING)
        return "the connection closed with no answer";
    if (result == CURLE_OK)
        return "the connection closed inside the answer's headers";
    if (strstr(lane->hop.link->message, "Unsupported proxy")) /* it goes on to quote the password */
        return "the proxy's URL cannot be used (see http_proxy, https_proxy and all_proxy)";
    return lane->hop.link->message[0] ? lane->hop.link->message : curl_easy_strerror(result);
}

static void end_failed_transfer(rsp_lane *lane, CURLcode result)
{
    rsp_cause cause = rsp_transfer_diagnose(lane->transfer, result);
    int socket_errno = lane->hop.link->socket_errno;
    if (socket_errno && !lane->our_fault)
        rsp_lane_blame_us(lane, RESPITE_ERROR_SYSTEM, "cannot make a socket: %s",
                          strerror(socket_errno));
    if (lane->our_fault)
        rsp_lane_fail_as_blamed(lane);
    else if (rsp_route_try_next(lane))
        return;
    else if (cause == RSP_CAUSE_TIMED_OUT)
        rsp_lane_time_out(lane);
    else
        rsp_lane_fail(lane, cause, explain(lane, result));
}

/* ---- Waiting ---- */

const rsp_sockets *rsp_lane_sockets(const rsp_lane *lane)
{
    return lane->hop.lookup ? &lane->hop.lookup->sockets : &lane->hop.link->sockets;
}

static respite_time deadline_of(const rsp_lane *lane)
{
    respite_time deadline = rsp_transfer_deadline(lane->transfer);
    if (lane->transfer->stage == RESPITE_FAILURE_CONNECT && lane->hop.connect_by)
        return rsp_min(deadline, lane->hop.address_by);
    return deadline;
}

respite_time rsp_lane_due(const rsp_lane *lane)
{
    const rsp_hop *hop = &lane->hop;
    return rsp_min(deadline_of(lane),
                   hop->lookup ? rsp_query_due(hop->lookup, lane->job->now) : hop->link->due);
}

/* Returns whether the present step, a lookup or a transfer, has ended. */
static bool advance(rsp_lane *lane, const struct pollfd *polled, size_t count, CURLcode *result)
{
    rsp_hop *hop = &lane->hop;
    if (!hop->lookup)
        return rsp_link_drive(hop->link, polled, count, lane->job->now, result);
    rsp_query_drive(hop->lookup, polled, count);
    return hop->lookup->done;
}

void rsp_lane_drive(rsp_lane *lane, const struct pollfd *polled, size_t count)
{
    CURLcode result = CURLE_OK;
    bool ended = advance(lane, polled, count, &result);
    lane->job->now = respite_now();
    if (!ended) {
        if (lane->job->now >= deadline_of(lane) && !rsp_route_try_next(lane))
            rsp_lane_time_out(lane);
    } else if (lane->hop.lookup) {
        rsp_route_end_lookup(lane);
    } else if (rsp_transfer_is_answered(lane->transfer, result)) {
        end_answered_transfer(lane);
    } else if (lane->hop.name_refused && lane->transfer->stage < RESPITE_FAILURE_SEND) {
        rsp_route_supply_name(lane, result);
    } else {
        end_failed_transfer(lane, result);
    }
}
