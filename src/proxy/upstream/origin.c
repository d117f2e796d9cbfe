/* Keeps an origin's pools and health checks in step with its name. */
#include "proxy/upstream/origin.h"

static const respite_policy *policy_of(const proxy_origin *origin)
{
    return origin->peer.service->config->scope.policy;
}

/* ---- Addresses ---- */

static void stop_check(proxy_origin *origin, size_t slot)
{
    proxy_health_check_free(origin->checks[slot]);
    origin->checks[slot] = NULL;
}

static void empty_slot(proxy_origin *origin, size_t slot)
{
    stop_check(origin, slot);
    proxy_pool_free(origin->pools[slot]);
    origin->pools[slot] = NULL;
}

/* An address for which there is no memory is left out until the next lookup. */
static void fill_slot(proxy_origin *origin, size_t slot)
{
    proxy_peer peer = origin->peer;
    peer.address = peer.url->address;
    if (peer.address.size == 0)
        peer.address.size = rsp_ip_socket_address(&origin->cache.addresses[slot], peer.url->port,
                                                  &peer.address.any);
    proxy_pool *pool = origin->pools[slot] = proxy_pool_new(&peer);
    if (!pool) {
        origin->cache.known &= ~((rsp_slots)1 << slot);
        return;
    }
    origin->endpoints[slot] = proxy_pool_endpoint(pool);
    if (origin->retired)
        proxy_pool_retire(pool);
}

static void drop_stand_in(proxy_origin *origin)
{
    if (origin->stand_in)
        rsp_endpoint_drop(origin->peer.service->dependency, origin->stand_in);
    origin->stand_in = NULL;
}

static void start_missing_checks(proxy_origin *origin)
{
    for (size_t slot = 0; origin->is_checked && slot < RSP_MAX_ADDRESSES; slot++) {
        if (origin->pools[slot] && !origin->checks[slot])
            origin->checks[slot] = proxy_health_check_new(proxy_pool_peer(origin->pools[slot]));
    }
}

/* Addresses that stay keep their connections and their health. */
static void renew_slots(proxy_origin *origin, rsp_slots changed)
{
    for (; changed; changed &= changed - 1) {
        size_t slot = (size_t)__builtin_ctzll(changed);
        empty_slot(origin, slot);
        if (rsp_slots_have(origin->cache.known, slot))
            fill_slot(origin, slot);
    }
    if (origin->cache.known)
        drop_stand_in(origin);
    else if (!origin->stand_in)
        origin->stand_in = rsp_endpoint_hold(origin->peer.service->dependency,
                                             origin->peer.url->destination.shown);
    start_missing_checks(origin);
    origin->changed(origin->context);
}

void proxy_origin_inherit(proxy_origin *origin, const proxy_origin *old)
{
    if (origin->cache.known)
        return;
    origin->cache = old->cache;
    origin->cache.expires = 0;
    origin->cache.unanswered = false;
    renew_slots(origin, origin->cache.known);
}

/* ---- Lookups ---- */

void proxy_name_waiter_leave(proxy_name_waiter *waiter)
{
    if (waiter->waiting)
        LIST_REMOVE(waiter, link);
    waiter->waiting = false;
}

static void on_result(proxy_resolver *resolver, const rsp_lookup_result *result)
{
    proxy_origin *origin = PROXY_OWNER(resolver, proxy_origin, resolver);
    proxy_loop *loop = origin->peer.loop;
    renew_slots(origin, rsp_cache_learn(&origin->cache, result, loop->now));
    while (!LIST_EMPTY(&origin->waiters)) {
        proxy_name_waiter *waiter = LIST_FIRST(&origin->waiters);
        proxy_name_waiter_leave(waiter);
        proxy_loop_set_timer(loop, waiter->timer, loop->now);
    }
}

static void look_up(proxy_origin *origin, respite_time patience)
{
    if (!origin->resolver.lookup)
        proxy_resolve(&origin->resolver, origin->peer.url->host, patience);
}

bool proxy_origin_refresh(proxy_origin *origin, respite_time patience, proxy_name_waiter *waiter)
{
    look_up(origin, patience);
    if (!origin->resolver.lookup || rsp_cache_serves_stale(&origin->cache))
        return true;
    waiter->waiting = true;
    LIST_INSERT_HEAD(&origin->waiters, waiter, link);
    return false;
}

void proxy_origin_serve_stale(proxy_origin *origin)
{
    rsp_cache_learn(&origin->cache, NULL, origin->peer.loop->now);
}

/* ---- Its life ---- */

/* Only one thread checks, and the calls that would look the name up may all be on others. */
static void on_check_timer(proxy_timer *timer)
{
    proxy_origin *origin = PROXY_OWNER(timer, proxy_origin, check_timer);
    proxy_loop *loop = origin->peer.loop;
    if (rsp_cache_is_stale(&origin->cache, loop->now))
        look_up(origin, policy_of(origin)->timeout.dns);
    start_missing_checks(origin);
    proxy_loop_set_timer(loop, timer, loop->now + RESPITE_SECOND);
}

void proxy_origin_start_checks(proxy_origin *origin)
{
    origin->is_checked = true;
    origin->check_timer.fire = on_check_timer;
    on_check_timer(&origin->check_timer);
}

bool proxy_origin_open(proxy_origin *origin)
{
    origin->resolver = (proxy_resolver){origin->peer.loop, on_result};
    bool is_name = origin->peer.url->address.size == 0;
    if (!is_name)
        origin->cache = (rsp_address_cache){.known = 1, .expires = RESPITE_NEVER};
    renew_slots(origin, origin->cache.known);
    return is_name ? origin->stand_in != NULL : origin->cache.known != 0;
}

void proxy_origin_retire(proxy_origin *origin)
{
    origin->retired = true;
    origin->is_checked = false;
    proxy_timers_remove(&origin->peer.loop->timers, &origin->check_timer);
    for (size_t slot = 0; slot < RSP_MAX_ADDRESSES; slot++) {
        stop_check(origin, slot);
        if (origin->pools[slot])
            proxy_pool_retire(origin->pools[slot]);
    }
}

void proxy_origin_close(proxy_origin *origin)
{
    proxy_origin_retire(origin);
    proxy_resolver_cancel(&origin->resolver);
    for (size_t slot = 0; slot < RSP_MAX_ADDRESSES; slot++)
        empty_slot(origin, slot);
    drop_stand_in(origin);
}
