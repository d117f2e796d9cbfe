#include "proxy/upstream/connector.h"

/* Stands for the stream of an attempt that found no connection waiting for it. */
typedef struct search {
    proxy_upstream upstream;
    proxy_caller *caller;
    const proxy_demand *demand;
    proxy_origin *origin;
    proxy_loop *loop;
    proxy_stage stage;
    respite_time since; /* the start of that stage */
    proxy_timer timer;
    rsp_address_tries tries;
    proxy_name_waiter name;
    proxy_waiter waiter;
} search;

/* For the endpoint that has just been chosen. */
static proxy_need need_of(proxy_caller *caller, const proxy_demand *demand)
{
    bool http2 = !demand->is_upgrade && proxy_uses_http2(demand->policy, demand->is_grpc);
    return (proxy_need){caller, demand->policy, demand->flags, http2,
                        rsp_lane_wants_new_connection(demand->call, demand->lane, http2)};
}

static void free_search(search *self, bool timed_out)
{
    proxy_name_waiter_leave(&self->name);
    proxy_waiter_leave(&self->waiter, timed_out);
    proxy_timers_remove(&self->loop->timers, &self->timer);
    proxy_memory_give(&self->loop->memory, self, sizeof *self);
}

static void fail(search *self, proxy_trouble trouble, const char *note)
{
    proxy_caller *caller = self->caller;
    free_search(self, trouble == PROXY_TROUBLE_TIMED_OUT);
    caller->ops->reset(caller, trouble, note);
}

static respite_time stage_deadline(const search *self)
{
    static const rsp_phase phases[] = {[PROXY_RESOLVING] = RSP_PHASE_DNS,
                                       [PROXY_CONNECTING] = RSP_PHASE_CONNECT,
                                       [PROXY_HANDSHAKING] = RSP_PHASE_TLS};
    return rsp_phase_deadline(self->demand->call, self->demand->lane, phases[self->stage],
                              self->since);
}

static void enter(search *self, proxy_stage stage)
{
    self->stage = stage;
    self->since = self->loop->now;
    proxy_loop_set_timer(self->loop, &self->timer, stage_deadline(self));
    self->caller->ops->progress(self->caller, stage);
}

/* ---- Addresses ---- */

/* The loser of a hedge may not have been reset yet, but must be given no further endpoint. */
static bool has_untried(const search *self)
{
    return rsp_lane_is_open(self->demand->call, self->demand->lane) &&
           rsp_cache_has_untried(&self->origin->cache, &self->tries);
}

/* An address that has others behind it gets only a part of timeout.connect. */
static void wait_at(search *self, size_t slot)
{
    respite_time until = stage_deadline(self);
    if (has_untried(self))
        until = rsp_address_deadline(self->demand->call, until, self->loop->now);
    proxy_loop_set_timer(self->loop, &self->timer, until);
    if (!proxy_pool_wait(self->origin->pools[slot], &self->waiter))
        fail(self, PROXY_TROUBLE_EXHAUSTED, "out of memory");
}

/* A stream that is opened takes the search's place, so the caller will not reset the search. */
static void try_an_address(search *self)
{
    proxy_origin *origin = self->origin;
    size_t slot = rsp_cache_choose(&origin->cache, &self->tries, origin->endpoints,
                                   self->demand->call, self->demand->lane, self->loop->now);
    self->waiter.need = need_of(self->caller, self->demand);
    if (proxy_pool_serve(origin->pools[slot], &self->waiter.need))
        free_search(self, false);
    else
        wait_at(self, slot);
}

static void try_the_next_address(search *self)
{
    rsp_blame_endpoint(self->demand->call, self->demand->lane, self->loop->now);
    try_an_address(self);
}

static void take_addresses(search *self)
{
    const rsp_address_cache *cache = &self->origin->cache;
    if (!cache->known) {
        fail(self, PROXY_TROUBLE_BROKE,
             cache->unanswered ? "no name server answered" : "it has no address");
        return;
    }
    enter(self, PROXY_CONNECTING);
    try_an_address(self);
}

/* ---- Events ---- */

static void on_handshaking(proxy_waiter *waiter)
{
    search *self = PROXY_OWNER(waiter, search, waiter);
    if (self->stage != PROXY_HANDSHAKING)
        enter(self, PROXY_HANDSHAKING);
}

static void on_wait_ended(proxy_waiter *waiter, proxy_trouble trouble, const char *note)
{
    search *self = PROXY_OWNER(waiter, search, waiter);
    if (trouble == PROXY_TROUBLE_NONE)
        free_search(self, false);
    else if (trouble == PROXY_TROUBLE_BROKE && self->stage == PROXY_CONNECTING && has_untried(self))
        try_the_next_address(self);
    else
        fail(self, trouble, note);
}

/* At a timeout it tries an old address, or the name's next, if there is one and time for it. */
static void on_timer(proxy_timer *timer)
{
    search *self = PROXY_OWNER(timer, search, timer);
    respite_time now = self->loop->now;
    bool is_resolving = self->stage == PROXY_RESOLVING;
    respite_time until = is_resolving
                             ? respite_attempt_deadline(self->demand->call, self->demand->lane)
                             : stage_deadline(self);
    if (is_resolving && !self->name.waiting) {
        take_addresses(self);
    } else if (now >= until || !has_untried(self)) {
        fail(self, PROXY_TROUBLE_TIMED_OUT, NULL);
    } else if (is_resolving) {
        proxy_name_waiter_leave(&self->name);
        proxy_origin_serve_stale(self->origin);
        take_addresses(self);
    } else {
        proxy_waiter_leave(&self->waiter, true);
        try_the_next_address(self);
    }
}

static void on_reset(proxy_upstream *upstream, proxy_trouble why)
{
    free_search(PROXY_OWNER(upstream, search, upstream), why == PROXY_TROUBLE_TIMED_OUT);
}

static void start_search(proxy_place place, const proxy_need *need, const proxy_demand *demand)
{
    static const proxy_upstream_ops ops = {.reset = on_reset};
    proxy_origin *origin = place.origin;
    proxy_caller *caller = need->caller;
    proxy_loop *loop = origin->peer.loop;
    search *self = proxy_memory_take(&loop->memory, sizeof *self);
    if (!self) {
        caller->ops->reset(caller, PROXY_TROUBLE_EXHAUSTED, "out of memory");
        return;
    }
    *self = (search){{&ops},
                     caller,
                     demand,
                     origin,
                     loop,
                     .timer.fire = on_timer,
                     .name.timer = &self->timer,
                     .waiter = {*need, on_handshaking, on_wait_ended}};
    caller->ops->attach(caller, &self->upstream, &origin->peer.url->destination, false);
    if (!rsp_cache_is_stale(&origin->cache, loop->now)) {
        enter(self, PROXY_CONNECTING);
        rsp_cache_try(&origin->cache, &self->tries, place.slot);
        wait_at(self, place.slot);
        return;
    }
    enter(self, PROXY_RESOLVING);
    if (proxy_origin_refresh(origin, demand->policy->timeout.dns, &self->name))
        take_addresses(self);
}

void proxy_connect(proxy_cluster *cluster, proxy_caller *caller, const proxy_demand *demand)
{
    proxy_place place = proxy_cluster_choose(cluster, demand->call, demand->lane);
    const proxy_origin *origin = place.origin;
    if (!origin) {
        caller->ops->reset(caller, PROXY_TROUBLE_EXHAUSTED, "out of memory");
        return;
    }
    proxy_need need = need_of(caller, demand);
    if (rsp_cache_is_stale(&origin->cache, origin->peer.loop->now) ||
        !proxy_pool_serve(origin->pools[place.slot], &need))
        start_search(place, &need, demand);
}
