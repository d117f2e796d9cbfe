/*
 * How one thread reaches the dependencies of a snapshot: a cluster for each. Only that thread may
 * use a set, once it has been made.
 */
#ifndef PROXY_UPSTREAM_CLUSTER_SET_H
#define PROXY_UPSTREAM_CLUSTER_SET_H

#include "io/loop.h"
#include "proxy/upstream/snapshot.h"

typedef struct proxy_cluster_set proxy_cluster_set;
struct proxy_upstream;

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

/* A new set has one holder. Hold it for as long as an exchange uses one of its clusters. */
void proxy_cluster_set_hold(proxy_cluster_set *set);
void proxy_cluster_set_drop(proxy_cluster_set *set);

proxy_snapshot *proxy_cluster_set_snapshot(const proxy_cluster_set *set);

/* Where an exchange sends its attempts for the snapshot's service of this index. */
struct proxy_upstream *proxy_cluster_set_upstream(proxy_cluster_set *set, size_t index);

#endif
