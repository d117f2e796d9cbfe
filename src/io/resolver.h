/* Name lookups on a loop, through c-ares. */
#ifndef RSP_IO_RESOLVER_H
#define RSP_IO_RESOLVER_H

#include "io/address.h"
#include "io/loop.h"

#define PROXY_MAX_ADDRESSES 64 /* of one name; further ones are not used */

typedef struct proxy_found {
    const proxy_address *addresses;
    size_t count;     /* 0 if the lookup failed */
    bool denied;      /* it failed because the name has no address, not for want of an answer */
    respite_time ttl; /* how long the addresses may be used */
} proxy_found;

typedef struct proxy_lookup {
    void (*done)(struct proxy_lookup *lookup, const proxy_found *found);
} proxy_lookup;

/* Start from {.loop = ...}. */
typedef struct proxy_resolver {
    proxy_loop *loop;
    struct ares_channeldata *channel; /* made at the first lookup */
    proxy_timer timer;
    LIST_HEAD(, proxy_resolver_socket) sockets;
} proxy_resolver;

/* Calls `lookup->done` exactly once, perhaps before it returns. */
void proxy_resolve(proxy_resolver *resolver, const char *host, const char *port,
                   proxy_lookup *lookup);

/* Fails the lookups that are under way. The next one reads the system's configuration again. */
void proxy_resolver_reset(proxy_resolver *resolver);

#endif
