/* One entry of `url` or `backup`, as one thread knows it: its addresses, and a pool for each. */
#ifndef PROXY_UPSTREAM_ORIGIN_H
#define PROXY_UPSTREAM_ORIGIN_H

#include "dns/cache.h"
#include "io/resolver.h"
#include "proxy/upstream/health.h"

/* One who waits for a name. When the lookup ends, `waiting` is cleared and the timer fires. */
typedef struct proxy_name_waiter {
    proxy_timer *timer;
    bool waiting;
    LIST_ENTRY(proxy_name_waiter) link;
} proxy_name_waiter;

/* Start from {.peer = ..., .changed = ..., .context = ...}. Others may read up to `stand_in`. */
typedef struct proxy_origin {
    proxy_peer peer;                /* but for the address */
    void (*changed)(void *context); /* its endpoints have */
    void *context;
    rsp_address_cache cache; /* a numeric host or a socket's path has slot 0, for good */
    proxy_pool *pools[RSP_MAX_ADDRESSES];
    rsp_endpoint *endpoints[RSP_MAX_ADDRESSES];
    rsp_endpoint *stand_in; /* for the name, while it has no address */

    proxy_health_check *checks[RSP_MAX_ADDRESSES];
    proxy_timer check_timer; /* keeps the name fresh for them */
    bool is_checked, retired;
    proxy_resolver resolver;
    LIST_HEAD(, proxy_name_waiter) waiters;
} proxy_origin;

/* False if memory ran out. Close it either way. */
bool proxy_origin_open(proxy_origin *origin);
void proxy_origin_close(proxy_origin *origin);

/* Takes over the addresses from before a reload, as stale ones, if it has none. */
void proxy_origin_inherit(proxy_origin *origin, const proxy_origin *old);

/* Checks the health of each address that it has or comes to have, until it is retired. */
void proxy_origin_start_checks(proxy_origin *origin);

/* Closes its idle connections, and keeps none from now on. */
void proxy_origin_retire(proxy_origin *origin);

/* Looks the name up. Returns false if `waiter` has to wait for the result. */
bool proxy_origin_refresh(proxy_origin *origin, respite_time patience, proxy_name_waiter *waiter);

/* A waiter's time has run out, so the old addresses serve until the lookup ends. */
void proxy_origin_serve_stale(proxy_origin *origin);

/* Does nothing unless it is waiting. */
void proxy_name_waiter_leave(proxy_name_waiter *waiter);

#endif
