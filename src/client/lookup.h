/* One name lookup on c-ares. Unlike libcurl's resolver thread, it can be dropped at any moment. */
#ifndef RSP_CLIENT_LOOKUP_H
#define RSP_CLIENT_LOOKUP_H

#include "client/sockets.h"

#include <respite/respite.h>

#include <netinet/in.h>

#define RSP_MAX_KNOWN 32 /* half for each family */

/* As it stands in a URL: an IPv6 address has brackets. */
typedef struct rsp_address {
    char text[INET6_ADDRSTRLEN + 2];
} rsp_address;

typedef struct rsp_addresses {
    size_t count;
    rsp_address items[RSP_MAX_KNOWN];
} rsp_addresses;

/* The index of `address`, or `count` if it is not there. */
size_t rsp_addresses_find(const rsp_addresses *addresses, const rsp_address *address);

typedef struct rsp_query {
    struct ares_channeldata *channel;
    rsp_sockets sockets;

    bool done;
    const char *failure; /* or NULL, and there is an address at least */
    bool timed_out;
    rsp_addresses addresses;
    respite_time ttl;
} rsp_query;

/* It may be done at once. `patience` spaces the repeats of a lost query. NULL without memory. */
rsp_query *rsp_query_start(const char *host, respite_time patience);

/* When to call rsp_query_drive() though no socket is ready. */
respite_time rsp_query_due(const rsp_query *lookup, respite_time now);

/* `polled` is a copy of its sockets, with poll()'s results. */
void rsp_query_drive(rsp_query *lookup, const struct pollfd *polled, size_t count);

/* Accepts NULL. */
void rsp_query_free(rsp_query *lookup);

#endif
