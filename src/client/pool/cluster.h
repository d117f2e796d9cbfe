/*
 * One origin of a dependency: its addresses and idle connections. Nothing here does I/O, and the
 * pool's lock guards all of it.
 */
#ifndef RSP_CLIENT_POOL_CLUSTER_H
#define RSP_CLIENT_POOL_CLUSTER_H

#include "client/pool/connection.h"
#include "dns/cache.h"

typedef struct rsp_cluster {
    /* These never change, so whoever holds it may read them. */
    rsp_origin origin;
    char *configured;        /* its entry in `url` or `backup`, or NULL */
    const char *unix_socket; /* or NULL */
    bool named;              /* it has a name to look up */

    /* The pool's. */
    struct rsp_cluster *next;
    unsigned holders;
    respite_time used;

    /* Private. */
    respite_dependency *dependency;
    char *label;
    rsp_endpoint *own; /* stands for a configured cluster that has no more than one address */
    rsp_endpoint *endpoints[RSP_MAX_ADDRESSES]; /* by slot, while it has several */
    rsp_address_cache cache;
    respite_time next_lookup;
    rsp_curl_connection *idle; /* the last used comes first */
} rsp_cluster;

/* `configured` is an item of `list`, or both are NULL. Returns NULL without memory. */
rsp_cluster *rsp_cluster_new(respite_dependency *dependency, const rsp_origin *origin,
                             const rsp_list *list, const char *configured);

/* Closes the idle connections that it still has. */
void rsp_cluster_free(rsp_cluster *cluster);

/* ---- Addresses ---- */

/* Whether the caller should look the name up. Others use the old addresses for `patience`. */
bool rsp_cluster_take_lookup(rsp_cluster *cluster, respite_time patience, respite_time now);

static inline bool rsp_cluster_has_addresses(const rsp_cluster *cluster)
{
    return cluster->cache.known != 0;
}

/* As rsp_cache_learn(), for a lookup that began at `started`. False without memory. */
bool rsp_cluster_learn(rsp_cluster *cluster, const rsp_lookup_result *result, respite_time started,
                       respite_time now);

/* Appends the endpoints that stand for a configured cluster, and returns how many. */
size_t rsp_cluster_list_endpoints(const rsp_cluster *cluster, rsp_buffer *endpoints);

/* Gives the address, or none, of the one at `*index` in that list; or else takes them off it. */
bool rsp_cluster_find_endpoint(const rsp_cluster *cluster, size_t *index, rsp_ip *address);

/* One attempt's way through the addresses. Start from {0}, and set `family` to use no other. */
typedef struct rsp_address_choice {
    sa_family_t family;
    rsp_address_tries tries;
    rsp_ip address;
    bool has_more; /* others are left to try after it */
} rsp_address_choice;

/* Has the engine choose an untried address, unless `address` is one. False if none is left. */
bool rsp_cluster_choose(const rsp_cluster *cluster, rsp_address_choice *choice, respite_call *call,
                        unsigned lane, respite_time now);

/* ---- Idle connections ---- */

/* Takes out the freshest one to `address`, or returns NULL. */
rsp_curl_connection *rsp_cluster_take(rsp_cluster *cluster, const rsp_ip *address);

void rsp_cluster_put(rsp_cluster *cluster, rsp_curl_connection *connection, respite_time now);

/* Moves to `spent` those that are too old or too many. */
void rsp_cluster_sweep(rsp_cluster *cluster, const respite_policy *policy, respite_time now,
                       rsp_curl_connection **spent);

/* As rsp_connection_disown(), for each. */
void rsp_cluster_disown(rsp_cluster *cluster);

#endif
