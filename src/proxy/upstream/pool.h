/*
 * One thread's connections to one address of a dependency: which has room for a stream, when
 * another is needed, and when an idle one closes. HTTP/2 streams share connections and handshakes.
 */
#ifndef PROXY_UPSTREAM_POOL_H
#define PROXY_UPSTREAM_POOL_H

#include "engine/driver.h"
#include "io/loop.h"
#include "proxy/upstream/snapshot.h"

typedef struct proxy_pool proxy_pool;

/* Where a pool's connections go. */
typedef struct proxy_peer {
    proxy_loop *loop;
    proxy_snapshot *snapshot; /* which the pool holds, for the two below */
    const proxy_service *service;
    const proxy_url *url;
    int64_t most_idle; /* connections past this many are kept only for RSP_SURPLUS_IDLE */
    proxy_address address;
} proxy_peer;

/* What a caller needs of a connection. */
typedef struct proxy_need {
    proxy_caller *caller;
    const respite_policy *policy;
    unsigned flags; /* the call's */
    bool http2;
    bool is_new; /* none that is open already will do */
} proxy_need;

static inline bool proxy_uses_http2(const respite_policy *policy, bool is_grpc)
{
    return policy->protocol == RSP_PROTOCOL_AUTO ? is_grpc : policy->protocol == RSP_PROTOCOL_HTTP2;
}

/* One who waits for a connection. Fill in the first part. The pool calls back from its own tasks.
 */
typedef struct proxy_waiter {
    proxy_need need;
    void (*handshaking)(
        struct proxy_waiter *waiter); /* or NULL. It may only take note, and may be repeated */
    /* The wait is over. With PROXY_TROUBLE_NONE the caller is about to get its stream. */
    void (*ended)(struct proxy_waiter *waiter, proxy_trouble trouble, const char *note);

    struct proxy_pool_entry *entry; /* the connection that it waits for, or NULL */
    TAILQ_ENTRY(proxy_waiter) link;
} proxy_waiter;

/* NULL if memory ran out. */
proxy_pool *proxy_pool_new(const proxy_peer *peer);

/* Closes its idle connections, and keeps none from now on. */
void proxy_pool_retire(proxy_pool *pool);

/* Retires it. Streams and waiters go on, and it is freed after the last. Accepts NULL. */
void proxy_pool_free(proxy_pool *pool);

rsp_endpoint *proxy_pool_endpoint(const proxy_pool *pool);
const proxy_peer *proxy_pool_peer(const proxy_pool *pool);

/*
 * Opens a stream on a connection that has room, and so takes the caller to PROXY_READY, or resets
 * it for want of memory. False, with nothing called, if there is no such connection.
 */
bool proxy_pool_serve(proxy_pool *pool, const proxy_need *need);

/* Otherwise: waits for a new connection. False if memory ran out. */
bool proxy_pool_wait(proxy_pool *pool, proxy_waiter *waiter);

/* Does nothing unless it waits. After one has `timed_out`, no other joins the same handshake. */
void proxy_waiter_leave(proxy_waiter *waiter, bool timed_out);

#endif
