/*
 * One name lookup on c-ares, driven by its owner's loop. Unlike getaddrinfo(), it can be dropped at
 * any moment. Each lookup reads the system's configuration anew, and shares nothing with another.
 */
#ifndef RSP_DNS_LOOKUP_H
#define RSP_DNS_LOOKUP_H

#include "dns/address.h"

#include <respite/respite.h>

#define RSP_MAX_ADDRESSES 64 /* of one name, half for each family; further ones are not used */

typedef enum rsp_lookup_status {
    RSP_LOOKUP_FOUND,
    RSP_LOOKUP_DENIED, /* the name has no address */
    RSP_LOOKUP_FAILED, /* the name servers could not say */
    RSP_LOOKUP_TIMED_OUT
} rsp_lookup_status;

typedef struct rsp_lookup_result {
    rsp_lookup_status status;
    const char *failure; /* static, for people; NULL if it was found */
    respite_time ttl;
    size_t count;
    rsp_ip addresses[RSP_MAX_ADDRESSES]; /* no two are the same */
} rsp_lookup_result;

typedef struct rsp_lookup rsp_lookup;

/* Asks the owner to watch a socket; with neither `read` nor `write`, to stop before it closes. */
typedef void (*rsp_socket_watcher)(void *context, int fd, bool read, bool write);

/*
 * It may have its result at once. `patience` is timeout.dns: it spaces the repeats of a lost query,
 * but the owner keeps the limit. NULL without memory.
 */
rsp_lookup *rsp_lookup_start(const char *host, respite_time patience, respite_time now,
                             rsp_socket_watcher watcher, void *context);

/* When to drive it though no socket is ready. Ask again after each drive. */
respite_time rsp_lookup_due(const rsp_lookup *lookup, respite_time now);

/* Each socket is one that is ready for that, or -1. An error on a socket counts as readable. */
void rsp_lookup_drive(rsp_lookup *lookup, int readable, int writable, respite_time now);

/* NULL while it runs. The result lives as long as the lookup. */
const rsp_lookup_result *rsp_lookup_result_of(const rsp_lookup *lookup);

/* Calls the watcher for each socket that is still watched, so not from inside it. Accepts NULL. */
void rsp_lookup_free(rsp_lookup *lookup);

#endif
