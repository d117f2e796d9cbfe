/* The listening sockets. One thread accepts for all, and deals connections to the workers. */
#ifndef PROXY_SERVER_ACCEPTOR_H
#define PROXY_SERVER_ACCEPTOR_H

#include "proxy/server/listener.h"
#include "proxy/server/worker.h"

#define PROXY_MAX_PARKED 16

/* What the doors share. Fill in the first four members, and then open it. */
typedef struct proxy_acceptor {
    proxy_loop *loop;
    proxy_shared *commons;
    proxy_worker **workers;
    size_t worker_count;

    size_t next_worker;
    int64_t max_connections;
    int descriptor_ceiling; /* those above it are left for dependencies, ledger and admin port */
    int spare_descriptor;   /* given up to refuse a caller when there is no other */
    respite_time warned_at;

    /* Refused connections stay open a moment, since closing at once could lose the refusal. */
    int parked[PROXY_MAX_PARKED];
    size_t parked_count;
    proxy_timer unpark;
} proxy_acceptor;

typedef struct proxy_door {
    proxy_socket socket;
    proxy_listener listener;
    proxy_acceptor *porch;
    const char *dependency; /* NULL until it is assigned one */
    size_t index;           /* of that dependency, in the generation in force */
    proxy_timer resume;
} proxy_door;

/* Also raises the process's limit on descriptors as far as it may. */
void proxy_acceptor_open(proxy_acceptor *porch);
void proxy_acceptor_close(proxy_acceptor *porch);

/* Takes the address, but does not listen yet. NULL on failure. */
proxy_door *proxy_door_bind(proxy_acceptor *porch, const rsp_address *address,
                            respite_error *error);

/* From now on it accepts callers for this dependency. It must be listening. */
void proxy_door_assign(proxy_door *door, const char *dependency, size_t index);

/* Takes in the callers that are already waiting, and closes. Accepts NULL. */
void proxy_door_close(proxy_door *door);

#endif
