/*
 * Where one thread can reach a snapshot's dependencies. Each dependency has a site, each of its
 * URLs an origin, and each address of an origin a peer.
 */
#ifndef PROXY_UPSTREAM_DIRECTORY_H
#define PROXY_UPSTREAM_DIRECTORY_H

#include "proxy/upstream/pool.h"

typedef struct proxy_cluster_set proxy_cluster_set;
typedef struct proxy_cluster proxy_cluster;

/* One who waits for a name. When the lookup ends, `waiting` is cleared and the alarm rings. */
typedef struct proxy_name_waiter {
    proxy_timer *alarm;
    bool waiting;
    LIST_ENTRY(proxy_name_waiter) entry;
} proxy_name_waiter;

typedef struct proxy_origin {
    proxy_cluster *site;
    const proxy_url *url;
    proxy_peer **peers;
    size_t peer_count;
    rsp_endpoint *unresolved; /* stands for it while it has no peers */
    respite_time fresh_until;
    bool looking;
    bool unanswered; /* name servers have gone quiet, so the old addresses serve meanwhile */
    proxy_lookup lookup;
    LIST_HEAD(, proxy_name_waiter) waiters;
} proxy_origin;

/* A place for an attempt: a peer, or an origin that has none yet. */
typedef struct proxy_place {
    proxy_origin *origin;
    size_t peer;
} proxy_place;

struct proxy_cluster {
    proxy_cluster_set *directory;
    proxy_service *service;
    int64_t idle_share;
    proxy_origin *origins;
    size_t origin_count;
    proxy_place *places;
    rsp_endpoint **endpoints; /* one for each place */
    size_t place_count;
};

struct proxy_cluster_set {
    proxy_loop *loop;
    proxy_snapshot *snapshot;
    proxy_resolver resolver;
    size_t holders;
    proxy_mail arrival; /* brings it to its thread */
    bool retired;
    size_t site_count;
    proxy_cluster sites[]; /* in the order of the snapshot's services */
};

/* For thread `index` of `threads`, which alone may use it from then on. NULL if memory ran out. */
proxy_cluster_set *proxy_cluster_set_new(proxy_loop *loop, proxy_snapshot *snapshot, size_t index,
                                         size_t threads);

/* Takes over the addresses that the directory before a reload had found. */
void proxy_cluster_set_inherit(proxy_cluster_set *directory, const proxy_cluster_set *old);

/* Closes its idle links, and keeps none from now on. */
void proxy_cluster_set_retire(proxy_cluster_set *directory);

/* A new directory has one holder. */
void proxy_cluster_set_drop(proxy_cluster_set *directory);

/* Whether it has addresses whose TTL has not ended. */
bool proxy_origin_is_fresh(const proxy_origin *origin);

/* Looks the name up. Returns false if `waiter` has to wait for the result. */
bool proxy_origin_refresh(proxy_origin *origin, proxy_name_waiter *waiter);

/* Does nothing unless it is waiting. */
void proxy_name_waiter_leave(proxy_name_waiter *waiter);

#endif
