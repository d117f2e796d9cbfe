/*
 * Finds a hop's way to a connection: the name's lookup, and each of its addresses in turn.
 *
 * Only libcurl knows whether a proxy variable or a hook's option sends a request elsewhere. Where
 * one might, the transfer starts with libcurl's resolver barred; if it asks for a name, we look
 * that name up and start again.
 */
#include "client/job.h"

#include <stdio.h>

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
        rsp_lane_fail_as_blamed(lane);
        return;
    }
    hop->name_refused = false;
    curl_easy_setopt(hop->link->easy, CURLOPT_RESOLVER_START_FUNCTION, on_resolve);
    curl_easy_setopt(hop->link->easy, CURLOPT_RESOLVER_START_DATA, lane);
    if (!rsp_link_start(hop->link))
        rsp_lane_fail_for_memory(lane);
}

static void start_lookup(rsp_lane *lane, const char *host)
{
    lane->transfer->stage = RESPITE_FAILURE_DNS;
    lane->hop.lookup = rsp_query_start(host, lane->job->policy->timeout.dns);
    if (!lane->hop.lookup)
        rsp_lane_fail_for_memory(lane);
}

static void connect_to(rsp_lane *lane, const rsp_address *address)
{
    rsp_job *job = lane->job;
    lane->hop.link = rsp_pool_take(job->pool, lane->hop.site, address, job->policy,
                                   job->curl.request.flags, job->now);
    if (lane->hop.link)
        start_transfer(lane);
    else
        rsp_lane_fail_for_memory(lane);
}

/* All the addresses share timeout.connect. */
static void try_address(rsp_lane *lane)
{
    rsp_job *job = lane->job;
    rsp_hop *hop = &lane->hop;
    size_t choices = rsp_pool_choose_address(job->pool, hop->site, rsp_lane_call(lane), lane->index,
                                             &lane->tried, &hop->address, job->now);
    if (choices == 0) {
        rsp_lane_fail(lane, RSP_CAUSE_BROKE, "no address of the name could be reached");
        return;
    }
    lane->tried.items[lane->tried.count++] = hop->address;
    hop->untried = lane->tried.count < RSP_MAX_KNOWN ? choices - 1 : 0;
    if (!hop->connect_by)
        hop->connect_by =
            rsp_phase_deadline(rsp_lane_call(lane), lane->index, RSP_PHASE_CONNECT, job->now);
    hop->address_by = hop->untried
                          ? rsp_address_deadline(rsp_lane_call(lane), hop->connect_by, job->now)
                          : hop->connect_by;
    connect_to(lane, &hop->address);
}

bool rsp_route_try_next(rsp_lane *lane)
{
    if (lane->transfer->stage != RESPITE_FAILURE_CONNECT || lane->hop.untried == 0 ||
        lane->job->now >= lane->hop.connect_by)
        return false;
    rsp_lane_close_link(lane);
    rsp_blame_endpoint(rsp_lane_call(lane), lane->index, lane->job->now);
    try_address(lane);
    return true;
}

static void look_up_site(rsp_lane *lane)
{
    rsp_lane_close_link(lane);
    lane->hop.looked_up = true;
    start_lookup(lane, lane->hop.site->origin.host);
}

void rsp_route_begin(rsp_lane *lane)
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

void rsp_route_supply_name(rsp_lane *lane, CURLcode result)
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

void rsp_route_end_lookup(rsp_lane *lane)
{
    rsp_hop *hop = &lane->hop;
    rsp_query *lookup = hop->lookup;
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
    rsp_query_free(lookup);
    hop->lookup = NULL;
    hop->connect_by = 0;
    lane->tried.count = 0;
    if (!kept)
        rsp_lane_fail_for_memory(lane);
    else if (hop->link)
        start_transfer(lane);
    else
        try_address(lane);
}
