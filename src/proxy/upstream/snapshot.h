/*
 * A configuration made ready to serve, and shared by all threads. A reload makes a new snapshot,
 * and the old one lives until its last call has ended.
 */
#ifndef PROXY_UPSTREAM_SNAPSHOT_H
#define PROXY_UPSTREAM_SNAPSHOT_H

#include "config/config.h"
#include "io/tls.h"
#include "proxy/upstream/url.h"

#include <stdatomic.h>

/* One dependency of the configuration. */
typedef struct proxy_service {
    const rsp_config_dependency *config;
    respite_dependency *dependency; /* NULL if it has no `listen` */
    struct proxy_kept *kept;        /* owns that, for every snapshot that serves this name */
    proxy_url *urls;                /* those of `url`, and then those of `backup` */
    size_t url_count;
    proxy_tls *tls;                     /* if any of them is https */
    atomic_uint warned;                 /* for proxy_target */
    struct proxy_route_counts **counts; /* likewise */
} proxy_service;

typedef struct proxy_snapshot {
    respite_config *config;
    proxy_service *services; /* one for each of the configuration's dependencies */
    atomic_size_t holders;
} proxy_snapshot;

/*
 * Reads certificates, so it may block. It owns `config` from now on. A dependency that `previous`
 * serves too keeps the engine's state; `previous` may be NULL. NULL on failure.
 */
proxy_snapshot *proxy_snapshot_new(respite_config *config, const proxy_snapshot *previous,
                                   respite_error *error);

/* Gives its budgets, breakers and limits to the engine. False if memory ran out for any. */
bool proxy_snapshot_take_effect(const proxy_snapshot *snapshot);

/* A new snapshot has one holder. Dropping accepts NULL. */
proxy_snapshot *proxy_snapshot_hold(proxy_snapshot *snapshot);
void proxy_snapshot_drop(proxy_snapshot *snapshot);

/* Whether one socket serves both, before and after a reload. */
bool proxy_listens_alike(const rsp_config_dependency *a, const rsp_config_dependency *b);

#endif
