/* A name lookup of src/dns, driven by a loop. */
#ifndef RSP_IO_RESOLVER_H
#define RSP_IO_RESOLVER_H

#include "dns/lookup.h"
#include "io/loop.h"

/* It runs one lookup at a time. Start from {.loop = ..., .done = ...}. */
typedef struct proxy_resolver {
    proxy_loop *loop;
    /* `result` is NULL if memory ran out. It must not free the resolver, or start a lookup. */
    void (*done)(struct proxy_resolver *resolver, const rsp_lookup_result *result);
    rsp_lookup *lookup; /* NULL unless one is under way */
    proxy_timer timer;
    LIST_HEAD(, proxy_resolver_socket) sockets;
} proxy_resolver;

/* Calls `done` once, perhaps before it returns. `patience` is as for rsp_lookup_start(). */
void proxy_resolve(proxy_resolver *resolver, const char *host, respite_time patience);

/* Drops the lookup that is under way, if any, without calling `done`. */
void proxy_resolver_cancel(proxy_resolver *resolver);

#endif
