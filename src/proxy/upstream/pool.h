/* A peer is one address of a dependency, as one thread knows it. A link is a connection to it. */
#ifndef PROXY_UPSTREAM_POOL_H
#define PROXY_UPSTREAM_POOL_H

#include "engine/driver.h"
#include "io/socket.h"
#include "proxy/upstream/snapshot.h"

typedef struct proxy_peer {
    proxy_loop *loop;
    const proxy_service *service;
    const proxy_url *url;
    proxy_address address;
    rsp_endpoint *endpoint;
    size_t holders;
    bool retired;       /* it keeps no more links */
    int64_t idle_share; /* this thread's part of limit.idle_connections */
    int64_t idle_count;
    LIST_HEAD(, proxy_link) idle; /* the most recently used first */
} proxy_peer;

typedef struct proxy_link {
    proxy_socket socket;
    proxy_peer *peer;
    void *user;
    proxy_timer timer;
    respite_time idle_since, idle_until;
    respite_time server_idle; /* what its last answer's Keep-Alive said */
    LIST_ENTRY(proxy_link) entry;
} proxy_link;

/* NULL if memory ran out. */
proxy_peer *proxy_peer_new(proxy_loop *loop, const proxy_service *service, const proxy_url *url,
                           const proxy_address *address, int64_t idle_share);

/* Closes its idle links, and keeps none from now on. */
void proxy_peer_retire(proxy_peer *peer);

/* Retires it. It is freed when its last link has closed. */
void proxy_peer_free(proxy_peer *peer);

/* An idle link that is fresh enough for a request with these flags, or NULL. */
proxy_link *proxy_peer_take_idle(proxy_peer *peer, const respite_policy *policy, unsigned flags);

/* Starts to connect: the socket turns writable when that ends. NULL, with errno set, on failure. */
proxy_link *proxy_peer_connect(proxy_peer *peer);

/* Once it is writable: 0 if it is connected, or else an errno. */
int proxy_link_connect_error(const proxy_link *link);

/* Keeps a link that has carried a whole request and a whole answer, for the next request. */
void proxy_link_rest(proxy_link *link, const respite_policy *policy, respite_time server_idle);

void proxy_link_close(proxy_link *link);

#endif
