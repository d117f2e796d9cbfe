#include "client/pool/cluster.h"

#include "base/units.h"

#include <stdlib.h>

/* While name servers are silent, calls spend about one part in this many waiting for them. */
#define SILENT_LOOKUP_SPACING 10

static char *label_of(const rsp_origin *origin, const rsp_list *list, const char *configured)
{
    if (configured)
        return rsp_endpoint_label(list, configured);
    rsp_buffer label = {0};
    rsp_buffer_printf(&label, "%s://%s:%d", origin->secure ? "https" : "http", origin->host,
                      origin->port);
    return rsp_buffer_take(&label);
}

rsp_cluster *rsp_cluster_new(respite_dependency *dependency, const rsp_origin *origin,
                             const rsp_list *list, const char *configured)
{
    rsp_cluster *cluster = calloc(1, sizeof *cluster);
    if (!cluster)
        return NULL;
    cluster->dependency = dependency;
    cluster->origin = *origin;
    cluster->label = label_of(origin, list, configured);
    cluster->configured = configured ? strdup(configured) : NULL;
    if (cluster->configured && cluster->label) {
        cluster->unix_socket = rsp_endpoint_socket(cluster->configured);
        cluster->own = rsp_endpoint_hold(dependency, cluster->label);
    }
    cluster->named = !rsp_origin_is_numeric(origin) && !cluster->unix_socket;
    if (configured ? cluster->own != NULL : cluster->label != NULL)
        return cluster;
    rsp_cluster_free(cluster);
    return NULL;
}

static void drop_endpoints(respite_dependency *dependency, rsp_endpoint **endpoints, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (endpoints[i])
            rsp_endpoint_drop(dependency, endpoints[i]);
        endpoints[i] = NULL;
    }
}

void rsp_cluster_free(rsp_cluster *cluster)
{
    rsp_connections_free(cluster->idle);
    drop_endpoints(cluster->dependency, cluster->endpoints, RSP_MAX_ADDRESSES);
    drop_endpoints(cluster->dependency, &cluster->own, 1);
    free(cluster->configured);
    free(cluster->label);
    free(cluster);
}

/* ---- Addresses ---- */

static bool has_several(const rsp_address_cache *cache)
{
    return (cache->known & (cache->known - 1)) != 0;
}

bool rsp_cluster_take_lookup(rsp_cluster *cluster, respite_time patience, respite_time now)
{
    if (!rsp_cache_is_stale(&cluster->cache, now) ||
        (cluster->cache.known && now < cluster->next_lookup))
        return false;
    cluster->next_lookup = rsp_add(now, patience);
    return true;
}

/* An address's label reads "https://host:443 (10.0.0.7)". One that was held keeps its health. */
static bool hold_endpoints(const rsp_cluster *cluster, const rsp_address_cache *cache,
                           rsp_endpoint **endpoints, rsp_endpoint **own)
{
    if (!has_several(cache))
        return !cluster->configured ||
               (*own = rsp_endpoint_hold(cluster->dependency, cluster->label)) != NULL;
    rsp_buffer label = {0};
    bool held = true;
    for (size_t slot = 0; held && slot < RSP_MAX_ADDRESSES; slot++) {
        if (!rsp_slots_have(cache->known, slot))
            continue;
        rsp_buffer_clear(&label);
        rsp_buffer_printf(&label, "%s (%s)", cluster->label,
                          rsp_ip_show(&cache->addresses[slot]).text);
        endpoints[slot] = label.failed ? NULL : rsp_endpoint_hold(cluster->dependency, label.data);
        held = endpoints[slot] != NULL;
    }
    rsp_buffer_free(&label);
    return held;
}

bool rsp_cluster_learn(rsp_cluster *cluster, const rsp_lookup_result *result, respite_time started,
                       respite_time now)
{
    rsp_address_cache cache = cluster->cache;
    if (rsp_cache_learn(&cache, result, now)) {
        rsp_endpoint *endpoints[RSP_MAX_ADDRESSES] = {NULL}, *own = NULL;
        if (!hold_endpoints(cluster, &cache, endpoints, &own)) {
            drop_endpoints(cluster->dependency, endpoints, RSP_MAX_ADDRESSES);
            return false;
        }
        drop_endpoints(cluster->dependency, cluster->endpoints, RSP_MAX_ADDRESSES);
        drop_endpoints(cluster->dependency, &cluster->own, 1);
        memcpy((void *)cluster->endpoints, (const void *)endpoints, sizeof endpoints);
        cluster->own = own;
    }
    cluster->cache = cache;
    /* With no thread to look names up in the background, some call must wait for each lookup. */
    cluster->next_lookup =
        rsp_cache_serves_stale(&cache) ? now + SILENT_LOOKUP_SPACING * (now - started) : 0;
    return true;
}

size_t rsp_cluster_list_endpoints(const rsp_cluster *cluster, rsp_buffer *endpoints)
{
    if (cluster->own) {
        rsp_buffer_append(endpoints, (const void *)&cluster->own, sizeof(rsp_endpoint *));
        return 1;
    }
    for (rsp_slots left = cluster->cache.known; left; left &= left - 1)
        rsp_buffer_append(endpoints, (const void *)&cluster->endpoints[__builtin_ctzll(left)],
                          sizeof(rsp_endpoint *));
    return (size_t)__builtin_popcountll(cluster->cache.known);
}

bool rsp_cluster_find_endpoint(const rsp_cluster *cluster, size_t *index, rsp_ip *address)
{
    if (cluster->own)
        return (*index)-- == 0;
    for (rsp_slots left = cluster->cache.known; left; left &= left - 1) {
        if ((*index)-- == 0) {
            *address = cluster->cache.addresses[__builtin_ctzll(left)];
            return true;
        }
    }
    return false;
}

bool rsp_cluster_choose(const rsp_cluster *cluster, rsp_address_choice *choice, respite_call *call,
                        unsigned lane, respite_time now)
{
    const rsp_address_cache *cache = &cluster->cache;
    if (choice->family)
        rsp_cache_keep_to_family(cache, &choice->tries, choice->family);
    if (!rsp_cache_has_untried(cache, &choice->tries))
        return false;
    size_t slot = has_several(cache) ? rsp_cache_find(cache, &choice->address)
                                     : (size_t)__builtin_ctzll(cache->known);
    if (slot < RSP_MAX_ADDRESSES && !rsp_slots_have(choice->tries.slots, slot))
        rsp_cache_try(cache, &choice->tries, slot);
    else
        slot = rsp_cache_choose(cache, &choice->tries, cluster->endpoints, call, lane, now);
    choice->address = cache->addresses[slot];
    choice->has_more = rsp_cache_has_untried(cache, &choice->tries);
    return true;
}

/* ---- Idle connections ---- */

rsp_curl_connection *rsp_cluster_take(rsp_cluster *cluster, const rsp_ip *address)
{
    for (rsp_curl_connection **at = &cluster->idle; *at; at = &(*at)->next) {
        rsp_curl_connection *connection = *at;
        if (rsp_ip_is_same(&connection->address, address)) {
            *at = connection->next;
            connection->next = NULL;
            return connection;
        }
    }
    return NULL;
}

void rsp_cluster_put(rsp_cluster *cluster, rsp_curl_connection *connection, respite_time now)
{
    connection->idle_since = now;
    connection->next = cluster->idle;
    cluster->idle = connection;
}

void rsp_cluster_sweep(rsp_cluster *cluster, const respite_policy *policy, respite_time now,
                       rsp_curl_connection **spent)
{
    int64_t kept[RSP_MAX_ADDRESSES + 1] = {0};
    for (rsp_curl_connection **at = &cluster->idle; *at;) {
        rsp_curl_connection *connection = *at;
        size_t slot = rsp_cache_find(&cluster->cache, &connection->address);
        bool withdrawn = connection->address.family && slot == RSP_MAX_ADDRESSES;
        bool surplus = withdrawn || kept[slot]++ >= policy->limit.idle_connections;
        respite_time idle = now - connection->idle_since;
        if (idle >= policy->timeout.idle || (surplus && idle >= RSP_SURPLUS_IDLE)) {
            *at = connection->next;
            connection->next = *spent;
            *spent = connection;
        } else {
            at = &connection->next;
        }
    }
}

void rsp_cluster_disown(rsp_cluster *cluster)
{
    for (rsp_curl_connection *idle = cluster->idle; idle; idle = idle->next)
        rsp_connection_disown(idle);
}
