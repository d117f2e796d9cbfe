/*
 * Each connection has an entry, from before it is dialled. Events only refile the entry, and defer
 * attend(), which alone serves waiters, closes and frees. So a codec is never called back.
 */
#include "proxy/upstream/pool.h"

#include "base/units.h"
#include "http/request.h"
#include "proxy/h1/h1.h"
#include "proxy/h2/h2.h"
#include "proxy/upstream/dial.h"

#include <stdlib.h>

/* What RFC 9113 (section 6.5.2) advises a server to allow, until one has told us. */
#define USUAL_STREAM_LIMIT 100

typedef struct proxy_pool_entry {
    proxy_pool *pool;
    proxy_dial dial;
    proxy_outbound *connection;   /* NULL while it is dialled, and once it has closed */
    const respite_policy *policy; /* of its latest stream; NULL before the first */
    bool http2;
    bool has_closed;
    bool is_overdue; /* a waiter has timed out on it */
    bool is_available, is_pending, is_idle;
    respite_time idle_since;
    size_t waiter_count;
    TAILQ_HEAD(, proxy_waiter) waiters;
    proxy_timer timer;
    proxy_task task;
    LIST_ENTRY(proxy_pool_entry) available, pending;
} entry;

struct proxy_pool {
    proxy_peer peer;
    rsp_endpoint *endpoint;
    proxy_tls_ticket ticket;
    size_t holders; /* its owner and its entries */
    bool retired;
    int64_t idle_count;
    size_t stream_limit;                        /* the last that the server stated for HTTP/2 */
    LIST_HEAD(, proxy_pool_entry) available[2]; /* by `http2`; the latest to have room is first */
    LIST_HEAD(, proxy_pool_entry) pending;      /* HTTP/2 ones whose stream limit is not known */
};

/* ---- The pool itself ---- */

static rsp_endpoint *hold_endpoint(const proxy_peer *peer)
{
    const char *shown = peer->url->destination.shown;
    if (peer->url->address.size > 0)
        return rsp_endpoint_hold(peer->service->dependency, shown);
    char address[INET6_ADDRSTRLEN];
    char *label = NULL;
    proxy_address_show(&peer->address, address);
    if (asprintf(&label, "%s (%s)", shown, address) < 0)
        return NULL;
    rsp_endpoint *endpoint = rsp_endpoint_hold(peer->service->dependency, label);
    free(label);
    return endpoint;
}

proxy_pool *proxy_pool_new(const proxy_peer *peer)
{
    proxy_pool *pool = malloc(sizeof *pool);
    rsp_endpoint *endpoint = pool ? hold_endpoint(peer) : NULL;
    if (!endpoint) {
        free(pool);
        return NULL;
    }
    *pool = (proxy_pool){*peer, endpoint, .holders = 1, .stream_limit = USUAL_STREAM_LIMIT};
    proxy_snapshot_hold(peer->snapshot);
    return pool;
}

static void drop_pool(proxy_pool *pool)
{
    if (--pool->holders > 0)
        return;
    proxy_tls_ticket_clear(&pool->ticket);
    rsp_endpoint_drop(pool->peer.service->dependency, pool->endpoint);
    proxy_snapshot_drop(pool->peer.snapshot);
    free(pool);
}

static void attend_later(entry *self)
{
    proxy_loop_defer(self->pool->peer.loop, &self->task);
}

void proxy_pool_retire(proxy_pool *pool)
{
    pool->retired = true;
    for (size_t i = 0; i < RSP_COUNT(pool->available); i++) {
        for (entry *each = LIST_FIRST(&pool->available[i]); each; each = LIST_NEXT(each, available))
            attend_later(each);
    }
}

void proxy_pool_free(proxy_pool *pool)
{
    if (!pool)
        return;
    proxy_pool_retire(pool);
    drop_pool(pool);
}

rsp_endpoint *proxy_pool_endpoint(const proxy_pool *pool)
{
    return pool->endpoint;
}

const proxy_peer *proxy_pool_peer(const proxy_pool *pool)
{
    return &pool->peer;
}

/* ---- Filing ---- */

static bool has_room(const entry *self)
{
    return self->connection && self->connection->streams < self->connection->max_streams;
}

static bool is_settled(const entry *self)
{
    return self->connection && !self->connection->settling;
}

/* A server that closes an HTTP/2 connection says which streams it took, so any age will do. */
static respite_time usable_until(const entry *self, const respite_policy *policy, unsigned flags)
{
    flags |= self->http2 ? RESPITE_REPEATABLE : 0;
    return rsp_add(self->idle_since, rsp_idle_limit(policy, flags, self->connection->server_idle));
}

static respite_time idle_until(const entry *self)
{
    return self->policy ? usable_until(self, self->policy, RESPITE_REPEATABLE) : 0;
}

static bool is_of_no_use(const entry *self)
{
    return self->is_idle && (self->pool->retired || !has_room(self));
}

static void set_idle(entry *self, bool is_idle)
{
    proxy_loop *loop = self->pool->peer.loop;
    self->is_idle = is_idle;
    self->idle_since = loop->now;
    self->pool->idle_count += is_idle ? 1 : -1;
    proxy_loop_set_timer(loop, &self->timer,
                         is_idle ? rsp_min(idle_until(self), loop->now + RSP_SURPLUS_IDLE)
                                 : RESPITE_NEVER);
}

static void on_idle_timer(proxy_timer *timer)
{
    entry *self = PROXY_OWNER(timer, entry, timer);
    const proxy_pool *pool = self->pool;
    if (pool->peer.loop->now >= idle_until(self) || pool->idle_count > pool->peer.most_idle)
        self->connection->ops->close(self->connection);
    else
        proxy_loop_set_timer(pool->peer.loop, timer, idle_until(self));
}

/* Puts it on the lists that it now belongs on. */
static void refile(entry *self)
{
    proxy_pool *pool = self->pool;
    bool is_available = has_room(self) && self->waiter_count == 0;
    bool is_pending = self->http2 && !self->has_closed && !is_settled(self);
    bool is_idle = self->connection && self->connection->streams == 0 && self->waiter_count == 0;
    if (is_available && !self->is_available)
        LIST_INSERT_HEAD(&pool->available[self->http2], self, available);
    else if (!is_available && self->is_available)
        LIST_REMOVE(self, available);
    if (is_pending && !self->is_pending)
        LIST_INSERT_HEAD(&pool->pending, self, pending);
    else if (!is_pending && self->is_pending)
        LIST_REMOVE(self, pending);
    self->is_available = is_available;
    self->is_pending = is_pending;
    if (is_idle != self->is_idle)
        set_idle(self, is_idle);
}

static void on_changed(proxy_outbound *connection)
{
    entry *self = connection->pool_entry;
    refile(self);
    if (self->http2 && is_settled(self) && connection->max_streams > 0)
        self->pool->stream_limit = connection->max_streams;
    if (self->waiter_count > 0 || is_of_no_use(self) ||
        (self->http2 && !LIST_EMPTY(&self->pool->pending)))
        attend_later(self);
}

static void mark_closed(entry *self)
{
    self->connection = NULL;
    self->has_closed = true;
    refile(self);
    attend_later(self);
}

static void on_closed(proxy_outbound *connection)
{
    entry *self = connection->pool_entry;
    self->dial.trouble = connection->trouble;
    self->dial.note = connection->note;
    mark_closed(self);
}

/* ---- Serving ---- */

static void open_stream(entry *self, const proxy_need *need)
{
    proxy_caller *caller = need->caller;
    self->policy = need->policy;
    if (!self->connection->ops->open_stream(self->connection, caller,
                                            &self->pool->peer.url->destination))
        caller->ops->reset(caller, PROXY_TROUBLE_EXHAUSTED, "out of memory");
    refile(self);
}

bool proxy_pool_serve(proxy_pool *pool, const proxy_need *need)
{
    entry *first = need->is_new ? NULL : LIST_FIRST(&pool->available[need->http2]);
    if (!first || !has_room(first) ||
        (first->is_idle && pool->peer.loop->now >= usable_until(first, need->policy, need->flags)))
        return false;
    const entry *next = LIST_NEXT(first, available);
    __builtin_prefetch(next ? next->connection : NULL); /* for the next call of this turn */
    open_stream(first, need);
    return true;
}

/* ---- Waiting ---- */

static void untie(proxy_waiter *waiter)
{
    TAILQ_REMOVE(&waiter->entry->waiters, waiter, link);
    waiter->entry->waiter_count--;
    waiter->entry = NULL;
}

void proxy_waiter_leave(proxy_waiter *waiter, bool timed_out)
{
    entry *self = waiter->entry;
    if (!self)
        return;
    untie(waiter);
    self->is_overdue |= timed_out;
    attend_later(self);
}

/* Its own waiters, and then those of a connection that is not ready, if any connection will do. */
static proxy_waiter *next_waiter(const entry *self)
{
    proxy_waiter *waiter = TAILQ_FIRST(&self->waiters);
    entry *other = self->http2 ? LIST_FIRST(&self->pool->pending) : NULL;
    for (; other && !waiter; other = LIST_NEXT(other, pending)) {
        waiter = TAILQ_FIRST(&other->waiters);
        while (waiter && waiter->need.is_new)
            waiter = TAILQ_NEXT(waiter, link);
    }
    return waiter;
}

static void serve_waiters(entry *self)
{
    for (proxy_waiter *waiter = NULL; has_room(self) && (waiter = next_waiter(self));) {
        proxy_need need = waiter->need;
        proxy_waiter_leave(waiter, false);
        waiter->ended(waiter, PROXY_TROUBLE_NONE, NULL);
        open_stream(self, &need);
    }
}

/* They dial again only if this one has served. Otherwise a server could make us dial for ever. */
static void dismiss_waiters(entry *self)
{
    proxy_trouble trouble = self->dial.trouble ? self->dial.trouble : PROXY_TROUBLE_BROKE;
    while (!TAILQ_EMPTY(&self->waiters)) {
        proxy_waiter *waiter = TAILQ_FIRST(&self->waiters);
        untie(waiter);
        if (self->has_closed || !self->policy)
            waiter->ended(waiter, trouble, self->dial.note);
        else if (!proxy_pool_wait(self->pool, waiter))
            waiter->ended(waiter, PROXY_TROUBLE_EXHAUSTED, "out of memory");
    }
}

static void give_to_codec(entry *self)
{
    proxy_outbound_open *open = self->http2 ? proxy_h2_outbound_open : proxy_h1_outbound_open;
    self->connection = open(self->pool->peer.loop, self->dial.socket);
    if (!self->connection) {
        self->dial.trouble = PROXY_TROUBLE_EXHAUSTED;
        return;
    }
    self->dial.socket = NULL;
    self->connection->changed = on_changed;
    self->connection->closed = on_closed;
    self->connection->pool_entry = self;
}

static void follow_dial(entry *self)
{
    proxy_dial *dial = &self->dial;
    if (dial->stage != PROXY_CONNECTING && dial->tls.tls) {
        for (proxy_waiter *each = TAILQ_FIRST(&self->waiters); each;
             each = TAILQ_NEXT(each, link)) {
            if (each->handshaking)
                each->handshaking(each);
        }
    }
    if (dial->stage == PROXY_READY && self->waiter_count > 0)
        give_to_codec(self);
    if (dial->trouble != PROXY_TROUBLE_NONE || self->waiter_count == 0) {
        proxy_socket_close(dial->socket);
        mark_closed(self);
    }
}

static void free_entry(entry *self)
{
    proxy_pool *pool = self->pool;
    proxy_loop_undefer(pool->peer.loop, &self->task);
    proxy_timers_remove(&pool->peer.loop->timers, &self->timer);
    free(self);
    drop_pool(pool);
}

static void attend(proxy_task *task)
{
    entry *self = PROXY_OWNER(task, entry, task);
    if (!self->connection && !self->has_closed)
        follow_dial(self);
    serve_waiters(self);
    refile(self);
    if (self->has_closed || is_settled(self))
        dismiss_waiters(self);
    refile(self);
    if (is_of_no_use(self))
        self->connection->ops->close(self->connection);
    if (self->has_closed && self->waiter_count == 0)
        free_entry(self);
}

static void on_dial_changed(proxy_dial *dial)
{
    attend_later(PROXY_OWNER(dial, entry, dial));
}

static entry *dial_another(proxy_pool *pool, bool http2)
{
    const proxy_peer *peer = &pool->peer;
    entry *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (entry){pool, .dial.changed = on_dial_changed, .http2 = http2,
                    .timer.fire = on_idle_timer, .task.run = attend};
    TAILQ_INIT(&self->waiters);
    pool->holders++;
    if (peer->url->destination.is_https)
        self->dial.tls =
            (proxy_tls_client){peer->service->tls, peer->url->host, http2, &pool->ticket};
    proxy_dial_start(&self->dial, peer->loop, &peer->address);
    refile(self);
    return self;
}

static bool may_be_joined(const entry *self)
{
    size_t streams = self->connection ? self->connection->streams : 0;
    return !self->is_overdue && streams + self->waiter_count < self->pool->stream_limit;
}

bool proxy_pool_wait(proxy_pool *pool, proxy_waiter *waiter)
{
    entry *self = waiter->need.http2 ? LIST_FIRST(&pool->pending) : NULL;
    if (!self || !may_be_joined(self))
        self = dial_another(pool, waiter->need.http2);
    if (!self)
        return false;
    waiter->entry = self;
    TAILQ_INSERT_TAIL(&self->waiters, waiter, link);
    self->waiter_count++;
    if (self->dial.stage != PROXY_CONNECTING)
        attend_later(self);
    return true;
}
