/* One dependency, as one thread reaches it: an origin for each URL, and their endpoints as one
 * list. */
#ifndef PROXY_UPSTREAM_CLUSTER_H
#define PROXY_UPSTREAM_CLUSTER_H

#include "proxy/exchange/target.h"
#include "proxy/upstream/origin.h"

/* A place for an attempt: an address, or an origin that has none yet. */
typedef struct proxy_place {
    proxy_origin *origin;
    size_t slot;
} proxy_place;

/* Start from {0}. `target` is for its owner to fill in; the rest is cluster.c's. */
typedef struct proxy_cluster {
    proxy_target target;
    proxy_origin *origins;
    size_t origin_count;
    proxy_place *places;
    rsp_endpoint **endpoints;         /* one for each place */
    size_t place_count, backup_count; /* the backups' places are the last */
} proxy_cluster;

/* `peer` lacks its URL and address. False if memory ran out. Close it either way. */
bool proxy_cluster_open(proxy_cluster *cluster, proxy_peer peer);
void proxy_cluster_close(proxy_cluster *cluster);

/* Takes over the addresses that the same dependency had before a reload. */
void proxy_cluster_inherit(proxy_cluster *cluster, const proxy_cluster *old);

void proxy_cluster_visit(proxy_cluster *cluster, void (*visit)(proxy_origin *origin));

/* Has the engine choose for an attempt. The origin is NULL if memory ran out for all of them. */
proxy_place proxy_cluster_choose(proxy_cluster *cluster, respite_call *call, unsigned lane);

#endif
