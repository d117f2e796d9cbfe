/*
 * How one thread reaches the dependencies of a snapshot: a cluster for each. Only that thread may
 * use a set, once it has been made.
 */
#ifndef PROXY_UPSTREAM_CLUSTER_SET_H
#define PROXY_UPSTREAM_CLUSTER_SET_H

#include "proxy/exchange/exchange.h"
#include "proxy/upstream/snapshot.h"

typedef struct proxy_cluster_set proxy_cluster_set;

/* For thread `index` of `threads`. It holds the snapshot. NULL if memory ran out. */
proxy_cluster_set *proxy_cluster_set_new(proxy_loop *loop, proxy_snapshot *snapshot, size_t index,
                                         size_t threads);

/*
 * On its thread, before its first call: takes over the addresses that `old` had found, unless that
 * is NULL, and starts the health checks.
 */
void proxy_cluster_set_start(proxy_cluster_set *set, const proxy_cluster_set *old);

/* Stops the health checks and closes idle connections. Calls that hold it go on. */
void proxy_cluster_set_retire(proxy_cluster_set *set);

/* A new set has one holder. */
void proxy_cluster_set_drop(proxy_cluster_set *set);

proxy_snapshot *proxy_cluster_set_snapshot(const proxy_cluster_set *set);

/* The snapshot's service of this index, for exchanges. Holding it holds the set. */
proxy_target *proxy_cluster_set_target(proxy_cluster_set *set, size_t index);

#endif
