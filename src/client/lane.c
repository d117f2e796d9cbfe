/*
 * Takes one attempt from its lookup, through the name's addresses and any redirects, to its end.
 *
 * Only libcurl knows whether a proxy variable or a hook's option sends a request elsewhere. Where
 * one might, the transfer starts with libcurl's resolver barred; if it asks for a name, we look
 * that name up and start again.
 */
#include "client/job.h"
#include "core/units.h"

#include <stdarg.h>
#include <stdio.h>

static void route(rsp_lane *lane);

static respite_call *call_of(const rsp_lane *lane)
{
    return &lane->job->curl.call;
}

/* ---- Ending ---- */

static void close_link(rsp_lane *lane)
{
    rsp_links_free(lane->hop.link);
    lane->hop.link = NULL;
}

static void pool_link(rsp_lane *lane)
{
    rsp_link_stop(lane->hop.link);
    rsp_pool_put(lane->job->pool, lane->hop.site, lane->hop.link, lane->job->now);
    lane->hop.link = NULL;
}

static void leave_hop(rsp_lane *lane)
{
    rsp_hop *hop = &lane->hop;
    close_link(lane);
    rsp_lookup_free(hop->lookup);
    if (hop->url.parsed != lane->job->url.parsed)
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
    leave_hop(lane);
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
    respite_finish(call_of(lane), lane->index, ending, job->now);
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

static void fail_by_our_fault(rsp_lane *lane)
{
    rsp_lane_fail(lane, RSP_CAUSE_OURS, lane->job->response->error.message);
}

static void fail_for_memory(rsp_lane *lane)
{
    rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "out of memory or file descriptors");
    fail_by_our_fault(lane);
}

/* Names the wait, and the setting that ended it. */
static void time_out(rsp_lane *lane)
{
    static const char *const waits[][2] = {
        [RESPITE_FAILURE_DNS] = {"no answer from DNS", "timeout.dns"},
        [RESPITE_FAILURE_CONNECT] = {"not connected", "timeout.connect"},
        [RESPITE_FAILURE_TLS] = {"no TLS handshake", "timeout.tls"},
        [RESPITE_FAILURE_SEND] = {"request still not sent", "timeout.stall"},
        [RESPITE_FAILURE_HEADERS] = {"no answer", "timeout.headers"},
        [RESPITE_FAILURE_BODY] = {"answer still not complete", "timeout.stall"}};
    const respite_call *call = call_of(lane);
    respite_time now = lane->job->now;
    const char *limit = waits[lane->transfer->stage][1];
    if (now >= rsp_call_total_deadline(call))
        limit = "timeout.total";
    else if (now >= rsp_call_deadline(call))
        limit = "the caller's deadline";
    else if (now >= respite_attempt_deadline(call, lane->index))
        limit = "timeout.attempt";
    char detail[128];
    snprintf(detail, sizeof detail, "%s after %s (%s)", waits[lane->transfer->stage][0],
             rsp_show_elapsed(now - lane->started).text, limit);
    rsp_lane_fail(lane, RSP_CAUSE_TIMED_OUT, detail);
}

/* `unfollowed` says why a redirect is the last word, or is NULL. */
static void end_with_answer(rsp_lane *lane, const char *unfollowed)
{
    if (!rsp_receive_keep(lane)) {
        fail_by_our_fault(lane);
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

/* ---- Finding the way ---- */

static int on_resolve(void *resolver, void *unused, void *context)
{
    (void)resolver, (void)unused;
    rsp_hop *hop = &((rsp_lane *)context)->hop;
    hop->name_refused =
        !hop->curl_resolves && (hop->site->named || rsp_origin_proxy(&hop->site->origin));
    return hop->name_refused;
}

static void start_transfer(rsp_lane *lane)
{
    rsp_hop *hop = &lane->hop;
    if (!rsp_request_apply(lane)) {
        fail_by_our_fault(lane);
        return;
    }
    hop->name_refused = false;
    curl_easy_setopt(hop->link->easy, CURLOPT_RESOLVER_START_FUNCTION, on_resolve);
    curl_easy_setopt(hop->link->easy, CURLOPT_RESOLVER_START_DATA, lane);
    if (!rsp_link_start(hop->link))
        fail_for_memory(lane);
}

static void start_lookup(rsp_lane *lane, const char *host)
{
    lane->transfer->stage = RESPITE_FAILURE_DNS;
    lane->hop.lookup = rsp_lookup_start(host, lane->job->policy->timeout.dns);
    if (!lane->hop.lookup)
        fail_for_memory(lane);
}

static void connect_to(rsp_lane *lane, const rsp_address *address)
{
    rsp_job *job = lane->job;
    lane->hop.link = rsp_pool_take(job->pool, lane->hop.site, address, job->policy,
                                   job->curl.request.flags, job->now);
    if (lane->hop.link)
        start_transfer(lane);
    else
        fail_for_memory(lane);
}

/* All the addresses share timeout.connect: each but the last may take half of what is left. */
static void try_address(rsp_lane *lane)
{
    rsp_job *job = lane->job;
    rsp_hop *hop = &lane->hop;
    rsp_address address;
    size_t choices = rsp_pool_choose_address(job->pool, hop->site, call_of(lane), lane->index,
                                             &lane->tried, &address, job->now);
    if (choices == 0) {
        rsp_lane_fail(lane, RSP_CAUSE_BROKE, "no address of the name could be reached");
        return;
    }
    lane->tried.items[lane->tried.count++] = address;
    hop->untried = lane->tried.count < RSP_MAX_ADDRESSES ? choices - 1 : 0;
    if (!hop->connect_by)
        hop->connect_by =
            rsp_phase_deadline(call_of(lane), lane->index, RSP_PHASE_CONNECT, job->now);
    hop->address_by = hop->untried ? job->now + (hop->connect_by - job->now) / 2 : hop->connect_by;
    connect_to(lane, &address);
}

static bool try_another_address(rsp_lane *lane)
{
    if (lane->transfer->stage != RESPITE_FAILURE_CONNECT || lane->hop.untried == 0 ||
        lane->job->now >= lane->hop.connect_by)
        return false;
    close_link(lane);
    rsp_blame_endpoint(call_of(lane), lane->index, lane->job->now);
    try_address(lane);
    return true;
}

static void look_up_site(rsp_lane *lane)
{
    close_link(lane);
    lane->hop.looked_up = true;
    start_lookup(lane, lane->hop.site->origin.host);
}

static void route(rsp_lane *lane)
{
    const rsp_job *job = lane->job;
    rsp_site *site = lane->hop.site;
    if (site->named && !rsp_pool_needs_lookup(job->pool, site, job->policy->timeout.dns, job->now))
        try_address(lane);
    else if (site->named && !job->request.configure && !rsp_origin_proxy(&site->origin))
        look_up_site(lane);
    else
        connect_to(lane, &(rsp_address){""});
}

static void supply_name(rsp_lane *lane, CURLcode result)
{
    rsp_hop *hop = &lane->hop;
    const char *proxy = rsp_origin_proxy(&hop->site->origin);
    rsp_link_stop(hop->link);
    if (result == CURLE_COULDNT_RESOLVE_HOST && hop->site->named && !hop->looked_up) {
        look_up_site(lane);
    } else if (result == CURLE_COULDNT_RESOLVE_PROXY && !hop->proxy_looked_up && proxy &&
               rsp_proxy_parse(proxy, &hop->proxy) && !rsp_origin_is_numeric(&hop->proxy)) {
        hop->proxy_looked_up = true;
        start_lookup(lane, hop->proxy.host);
    } else {
        hop->curl_resolves = true;
        start_transfer(lane);
    }
}

static void end_lookup(rsp_lane *lane)
{
    rsp_hop *hop = &lane->hop;
    rsp_lookup *lookup = hop->lookup;
    if (lookup->failure) {
        char detail[160];
        snprintf(detail, sizeof detail, "cannot resolve %.80s: %s",
                 hop->link ? hop->proxy.host : hop->site->origin.host, lookup->failure);
        rsp_lane_fail(lane, lookup->timed_out ? RSP_CAUSE_TIMED_OUT : RSP_CAUSE_BROKE, detail);
        return;
    }
    bool kept = hop->link ? rsp_link_teach(hop->link, &hop->proxy, lookup->addresses.items,
                                           lookup->addresses.count, false)
                          : rsp_pool_learn(lane->job->pool, hop->site, lookup, lane->job->now);
    rsp_lookup_free(lookup);
    hop->lookup = NULL;
    hop->connect_by = 0;
    lane->tried.count = 0;
    if (!kept)
        fail_for_memory(lane);
    else if (hop->link)
        start_transfer(lane);
    else
        try_address(lane);
}

/* ---- Hops ---- */

static bool find_first_hop(rsp_lane *lane)
{
    rsp_job *job = lane->job;
    rsp_hop *hop = &lane->hop;
    if (job->url.parsed) {
        hop->url = job->url;
        hop->site = rsp_pool_hold(job->pool, &job->url.origin);
        return hop->site != NULL;
    }
    hop->site = rsp_pool_choose(job->pool, call_of(lane), lane->index, job->now);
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
    job->response->error = (respite_error){0};
    if (!rsp_receive_rewind(job)) {
        rsp_lane_blame_us(lane, RESPITE_ERROR_SYSTEM, "the sink could not be rewound");
        fail_by_our_fault(lane);
    } else if (!find_first_hop(lane)) {
        fail_for_memory(lane);
    } else {
        route(lane);
    }
}

static void follow_redirect(rsp_lane *lane)
{
    rsp_url next;
    const char *refusal = rsp_redirect_follow(lane, &next);
    if (refusal) {
        end_with_answer(lane, refusal);
        return;
    }
    /* Within an origin it stays at its endpoint, which may be a Unix socket. */
    rsp_site *site = NULL;
    if (rsp_origin_is_same(&next.origin, &lane->hop.url.origin)) {
        site = lane->hop.site;
        lane->hop.site = NULL;
    }
    leave_hop(lane);
    rsp_transfer_follow(lane->transfer, lane->job->now);
    lane->hop.url = next;
    lane->hop.site = site ? site : rsp_pool_hold(lane->job->pool, &next.origin);
    if (lane->hop.site)
        route(lane);
    else
        fail_for_memory(lane);
}

static void end_answered_transfer(rsp_lane *lane)
{
    const rsp_transfer *transfer = lane->transfer;
    lane->hop.link->server_idle = transfer->answer.server_idle;
    if (transfer->sent < transfer->to_send)
        close_link(lane);
    else
        pool_link(lane);
    if (lane->hop.redirects)
        follow_redirect(lane);
    else
        end_with_answer(lane, NULL);
}

static const char *explain(const rsp_lane *lane, CURLcode result)
{
    if (lane->transfer->resend_refused || result == CURLE_GOT_NOTHING)
        return "the connection closed with no answer";
    if (result == CURLE_OK)
        return "the connection closed inside the answer's headers";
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
        fail_by_our_fault(lane);
    else if (try_another_address(lane))
        return;
    else if (cause == RSP_CAUSE_TIMED_OUT)
        time_out(lane);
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
                   hop->lookup ? rsp_lookup_due(hop->lookup, lane->job->now) : hop->link->due);
}

/* Returns whether the present step, a lookup or a transfer, has ended. */
static bool advance(rsp_lane *lane, const struct pollfd *polled, size_t count, CURLcode *result)
{
    rsp_hop *hop = &lane->hop;
    if (!hop->lookup)
        return rsp_link_drive(hop->link, polled, count, result);
    rsp_lookup_drive(hop->lookup, polled, count);
    return hop->lookup->done;
}

void rsp_lane_drive(rsp_lane *lane, const struct pollfd *polled, size_t count)
{
    CURLcode result = CURLE_OK;
    bool ended = advance(lane, polled, count, &result);
    lane->job->now = respite_now();
    if (!ended) {
        if (lane->job->now >= deadline_of(lane) && !try_another_address(lane))
            time_out(lane);
    } else if (lane->hop.lookup) {
        end_lookup(lane);
    } else if (rsp_transfer_is_answered(lane->transfer, result)) {
        end_answered_transfer(lane);
    } else if (lane->hop.name_refused && lane->transfer->stage < RESPITE_FAILURE_SEND) {
        supply_name(lane, result);
    } else {
        end_failed_transfer(lane, result);
    }
}
