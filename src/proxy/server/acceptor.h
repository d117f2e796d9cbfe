/* Deals callers' connections to the workers, and turns away those past the proxy's limits. */
#ifndef PROXY_SERVER_ACCEPTOR_H
#define PROXY_SERVER_ACCEPTOR_H

#include "proxy/server/listener.h"
#include "proxy/server/worker.h"

#define PROXY_MAX_PARKED 16

/* Set the first part; the rest is for acceptor.c. */
typedef struct proxy_acceptor {
    proxy_loop *loop;
    proxy_shared *shared;
    int64_t max_connections;

    size_t next_worker;
    int descriptor_ceiling; /* those above it are left for dependencies, ledger and admin port */
    int spare_descriptor;   /* given up to refuse a caller when there is no other */
    respite_time warned_at;

    /* Refused connections stay open a moment, since closing at once could lose the refusal. */
    int parked[PROXY_MAX_PARKED];
    size_t parked_count;
    proxy_timer unpark;
} proxy_acceptor;

/* Also raises the process's limit on descriptors as far as it may. */
void proxy_acceptor_open(proxy_acceptor *acceptor);
void proxy_acceptor_close(proxy_acceptor *acceptor);

/* From now on the listener's callers are those of the snapshot's dependency of this index. */
void proxy_acceptor_serve(proxy_acceptor *acceptor, proxy_listener *listener,
                          const char *dependency, size_t index);

#endif
