/*
 * Only libcurl knows whether a proxy variable or a hook's option sends a request elsewhere. Where
 * one might, the transfer starts with libcurl's resolver barred; if it asks for a name, we look
 * that name up and start again.
 */
#include "client/connector.h"

#include "base/units.h"

#include <stdlib.h>

/* From libcurl 8.7, which may be newer than the headers that this was built with. */
#define INFO_USED_PROXY ((CURLINFO)(CURLINFO_LONG + 66))

static respite_call *call_of(const rsp_connector *connector)
{
    return &connector->transfer->owner->call;
}

static respite_time phase_deadline(const rsp_connector *connector, rsp_phase phase,
                                   respite_time since)
{
    return rsp_phase_deadline(call_of(connector), connector->transfer->lane, phase, since);
}

static const char *proxy_of(const rsp_connector *connector)
{
    const char *given = connector->request->proxy;
    if (given)
        return given[0] ? given : NULL;
    return rsp_origin_proxy(&connector->cluster->origin);
}

void rsp_connector_init(rsp_connector *connector, rsp_pool *pool, const respite_request *request,
                        const rsp_transfer *transfer)
{
    *connector = (rsp_connector){.pool = pool, .request = request, .transfer = transfer};
    if (request->ip_version)
        connector->choice.family = request->ip_version == 4 ? AF_INET : AF_INET6;
}

bool rsp_connector_hold(rsp_connector *connector, const rsp_origin *origin, respite_time now)
{
    connector->cluster =
        origin ? rsp_pool_hold(connector->pool, origin)
               : rsp_pool_choose(connector->pool, call_of(connector), connector->transfer->lane,
                                 &connector->choice.address, now);
    return connector->cluster != NULL;
}

/* ---- Connections ---- */

static void close_connection(rsp_connector *connector)
{
    rsp_connections_free(connector->connection);
    connector->connection = NULL;
}

static rsp_connector_state open_connection(rsp_connector *connector, const rsp_ip *address)
{
    const rsp_cluster *cluster = connector->cluster;
    connector->connection = rsp_connection_new(&cluster->origin, cluster->unix_socket, address);
    return connector->connection ? RSP_CONNECTOR_READY : RSP_CONNECTOR_NO_MEMORY;
}

static bool may_reuse(const rsp_connector *connector, const rsp_curl_connection *idle,
                      respite_time now)
{
    const respite_call *call = call_of(connector);
    unsigned flags = connector->transfer->owner->request.flags;
    return now - idle->idle_since <
               rsp_idle_limit(rsp_call_policy(call), flags, idle->server_idle) &&
           !rsp_lane_wants_new_connection(call, connector->transfer->lane, idle->is_http2);
}

static rsp_connector_state connect_to(rsp_connector *connector, const rsp_ip *address,
                                      respite_time now)
{
    for (;;) {
        rsp_pool_lock(connector->pool);
        rsp_curl_connection *idle = rsp_cluster_take(connector->cluster, address);
        rsp_pool_unlock(connector->pool);
        if (!idle)
            return open_connection(connector, address);
        if (rsp_connection_is_readable(idle)) {
            rsp_connections_free(idle);
            continue;
        }
        if (!may_reuse(connector, idle, now))
            rsp_connection_hang_up(idle);
        connector->connection = idle;
        return RSP_CONNECTOR_READY;
    }
}

static rsp_connector_state lack_name(rsp_connector *connector, const char *name, const char *why)
{
    connector->failed_name = name;
    connector->failure = why;
    return RSP_CONNECTOR_NO_NAME;
}

/* All the addresses share timeout.connect. */
static rsp_connector_state try_address(rsp_connector *connector, respite_time now)
{
    rsp_address_choice *choice = &connector->choice;
    rsp_pool_lock(connector->pool);
    bool chosen = rsp_cluster_choose(connector->cluster, choice, call_of(connector),
                                     connector->transfer->lane, now);
    rsp_pool_unlock(connector->pool);
    if (!chosen)
        return lack_name(connector, connector->cluster->origin.host,
                         choice->family ? "it has no address of that IP version"
                                        : "it has no other address");
    if (!connector->connect_by)
        connector->connect_by = phase_deadline(connector, RSP_PHASE_CONNECT, now);
    connector->address_by =
        choice->has_more ? rsp_address_deadline(call_of(connector), connector->connect_by, now)
                         : connector->connect_by;
    return connect_to(connector, &choice->address, now);
}

/* Not so when it connects again, to resend or to answer a challenge. */
static bool is_trying_addresses(const rsp_connector *connector)
{
    const rsp_transfer *transfer = connector->transfer;
    return transfer->stage == RESPITE_FAILURE_CONNECT && connector->connect_by &&
           transfer->requests == 0;
}

bool rsp_connector_has_next(const rsp_connector *connector, respite_time now)
{
    return is_trying_addresses(connector) && connector->choice.has_more &&
           now < connector->connect_by;
}

rsp_connector_state rsp_connector_try_next(rsp_connector *connector, respite_time now)
{
    close_connection(connector);
    rsp_blame_endpoint(call_of(connector), connector->transfer->lane, now);
    return try_address(connector, now);
}

rsp_connector_state rsp_connector_reconnect(rsp_connector *connector)
{
    rsp_ip address = connector->connection->address;
    close_connection(connector);
    free(connector->proxy); /* the new handle has not heard of it */
    connector->proxy = NULL;
    connector->connect_by = 0;
    return open_connection(connector, &address);
}

/* ---- Lookups ---- */

static rsp_connector_state look_up(rsp_connector *connector, const char *host, bool has_fallback,
                                   respite_time now)
{
    const respite_call *call = call_of(connector);
    respite_time left = respite_attempt_deadline(call, connector->transfer->lane) - now;
    connector->lookup_started = now;
    connector->lookup_by = phase_deadline(connector, RSP_PHASE_DNS, now);
    if (has_fallback) /* leave the attempt time to use the old addresses */
        connector->lookup_by = rsp_min(connector->lookup_by, now + left / 2);
    connector->lookup = rsp_lookup_start(host, rsp_call_policy(call)->timeout.dns, now,
                                         rsp_sockets_watch, &connector->lookup_sockets);
    return connector->lookup ? RSP_CONNECTOR_LOOKING_UP : RSP_CONNECTOR_NO_MEMORY;
}

static bool has_addresses(const rsp_connector *connector)
{
    rsp_pool_lock(connector->pool);
    bool has = rsp_cluster_has_addresses(connector->cluster);
    rsp_pool_unlock(connector->pool);
    return has;
}

static rsp_connector_state look_up_cluster(rsp_connector *connector, respite_time now)
{
    close_connection(connector);
    connector->looked_up = true;
    return look_up(connector, connector->cluster->origin.host, has_addresses(connector), now);
}

rsp_connector_state rsp_connector_begin(rsp_connector *connector, respite_time now)
{
    if (!connector->cluster->named)
        return connect_to(connector, &(rsp_ip){0}, now);
    rsp_pool_lock(connector->pool);
    bool is_due = rsp_cluster_take_lookup(connector->cluster,
                                          rsp_call_policy(call_of(connector))->timeout.dns, now);
    rsp_pool_unlock(connector->pool);
    if (!is_due)
        return try_address(connector, now);
    if (connector->request->configure || proxy_of(connector))
        return connect_to(connector, &(rsp_ip){0}, now);
    return look_up_cluster(connector, now);
}

static int on_resolve(void *resolver, void *unused, void *context)
{
    (void)resolver, (void)unused;
    rsp_connector *connector = context;
    connector->name_refused =
        !connector->curl_resolves && (connector->cluster->named || proxy_of(connector));
    return connector->name_refused;
}

void rsp_connector_set_callbacks(rsp_connector *connector, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_FUNCTION, on_resolve);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_DATA, connector);
}

bool rsp_connector_start_transfer(rsp_connector *connector)
{
    connector->name_refused = false;
    return rsp_connection_start(connector->connection,
                                !(connector->transfer->owner->request.flags & RESPITE_READ_ONLY),
                                rsp_call_policy(call_of(connector))->timeout.attempt);
}

/* libcurl 7 says so by its code, early 8s only in words, and late ones only when asked. */
static bool wanted_proxys_name(const rsp_curl_connection *connection, CURLcode result)
{
    long used = 0;
    return result == CURLE_COULDNT_RESOLVE_PROXY || strstr(connection->message, "resolve proxy") ||
           (curl_easy_getinfo(connection->easy, INFO_USED_PROXY, &used) == CURLE_OK && used);
}

/* A hook's CURLOPT_CONNECT_TO makes it want another, and only its message says which. */
static bool wanted_clusters_name(const rsp_connector *connector)
{
    const char *host = connector->cluster->origin.host, *message = connector->connection->message;
    if (!connector->request->configure || strstr(host, "xn--")) /* which it shows in Unicode */
        return true;
    for (const char *at = message; (at = strcasestr(at, host)); at++) {
        if (at > message && strchr(" '", at[-1]) && strchr(" ':", at[strlen(host)]))
            return true;
    }
    return false;
}

rsp_connector_state rsp_connector_supply_name(rsp_connector *connector, CURLcode result,
                                              respite_time now)
{
    bool for_proxy = wanted_proxys_name(connector->connection, result);
    const char *proxy = proxy_of(connector);
    rsp_connection_stop(connector->connection);
    if (!for_proxy && connector->cluster->named && !connector->looked_up &&
        wanted_clusters_name(connector))
        return look_up_cluster(connector, now);
    if (for_proxy && proxy && !connector->proxy) {
        connector->proxy = malloc(sizeof *connector->proxy);
        if (!connector->proxy)
            return RSP_CONNECTOR_NO_MEMORY;
        if (rsp_proxy_parse(proxy, connector->proxy) && !rsp_origin_is_numeric(connector->proxy))
            return look_up(connector, connector->proxy->host, false, now);
    }
    connector->curl_resolves = true;
    return RSP_CONNECTOR_READY;
}

/* `result` is NULL if the lookup ran out of time. */
static rsp_connector_state fail_lookup(rsp_connector *connector, const char *name,
                                       const rsp_lookup_result *result)
{
    return !result || result->status == RSP_LOOKUP_TIMED_OUT
               ? RSP_CONNECTOR_TIMED_OUT
               : lack_name(connector, name, result->failure);
}

static rsp_connector_state learn_proxy(rsp_connector *connector, const rsp_lookup_result *result)
{
    if (!result || result->count == 0)
        return fail_lookup(connector, connector->proxy->host, result);
    return rsp_connection_add_name(connector->connection, connector->proxy, result->addresses,
                                   result->count, false)
               ? RSP_CONNECTOR_READY
               : RSP_CONNECTOR_NO_MEMORY;
}

static rsp_connector_state learn_cluster(rsp_connector *connector, const rsp_lookup_result *result,
                                         respite_time now)
{
    rsp_pool_lock(connector->pool);
    bool learnt = rsp_cluster_learn(connector->cluster, result, connector->lookup_started, now);
    rsp_pool_unlock(connector->pool);
    if (!learnt)
        return RSP_CONNECTOR_NO_MEMORY;
    if (!(result && result->count > 0) && !has_addresses(connector))
        return fail_lookup(connector, connector->cluster->origin.host, result);
    connector->choice.tries = (rsp_address_tries){0};
    return try_address(connector, now);
}

rsp_connector_state rsp_connector_drive_lookup(rsp_connector *connector,
                                               const struct pollfd *polled, size_t count,
                                               respite_time now)
{
    rsp_lookup *lookup = connector->lookup;
    for (size_t i = 0; i < count; i++)
        rsp_lookup_drive(lookup, polled[i].revents & ~POLLOUT ? polled[i].fd : -1,
                         polled[i].revents & POLLOUT ? polled[i].fd : -1, now);
    rsp_lookup_drive(lookup, -1, -1, now);
    const rsp_lookup_result *result = rsp_lookup_result_of(lookup);
    if (!result && now < connector->lookup_by)
        return RSP_CONNECTOR_LOOKING_UP;

    connector->connect_by = 0;
    rsp_connector_state state = connector->connection ? learn_proxy(connector, result)
                                                      : learn_cluster(connector, result, now);
    rsp_lookup_free(lookup);
    connector->lookup = NULL;
    return state;
}

/* ---- Waiting, and letting go ---- */

const rsp_sockets *rsp_connector_sockets(const rsp_connector *connector)
{
    return connector->lookup ? &connector->lookup_sockets : &connector->connection->sockets;
}

respite_time rsp_connector_deadline(const rsp_connector *connector)
{
    respite_time deadline = rsp_transfer_deadline(connector->transfer);
    if (is_trying_addresses(connector))
        return rsp_min(deadline, connector->address_by);
    return deadline;
}

respite_time rsp_connector_due(const rsp_connector *connector, respite_time now)
{
    if (connector->lookup)
        return rsp_min(connector->lookup_by, rsp_lookup_due(connector->lookup, now));
    return rsp_min(rsp_connector_deadline(connector), connector->connection->due);
}

void rsp_connector_release(rsp_connector *connector, bool reuse, bool stay, respite_time now)
{
    rsp_cluster *cluster = connector->cluster;
    if (reuse) {
        rsp_connection_stop(connector->connection);
        connector->connection->server_idle = connector->transfer->answer.server_idle;
        connector->connection->is_http2 = connector->transfer->is_http2;
    } else {
        close_connection(connector);
    }
    if (cluster)
        rsp_pool_release(connector->pool, cluster, connector->connection, stay, now);
    rsp_lookup_free(connector->lookup);
    free(connector->proxy);
    rsp_connector_init(connector, connector->pool, connector->request, connector->transfer);
    connector->cluster = stay ? cluster : NULL;
}
