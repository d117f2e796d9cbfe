/* A listening socket on the main thread's loop. It accepts, and its owner takes the connections. */
#ifndef PROXY_SERVER_LISTENER_H
#define PROXY_SERVER_LISTENER_H

#include "io/socket.h"
#include "proxy/server/bind.h"

typedef struct proxy_listener {
    /* ---- The owner's, to set before it accepts ---- */
    void (*accepted)(struct proxy_listener *listener, int fd, const proxy_address *from);
    /* No descriptor is left. Returns whether it took a connection all the same. May be NULL. */
    bool (*exhausted)(struct proxy_listener *listener);
    void *owner;
    const char *dependency; /* NULL unless it serves one */
    size_t index;           /* of that dependency, in the snapshot in force */
    proxy_tls *tls;         /* or NULL. It drops this as it closes */

    proxy_bound bound;
    proxy_loop *loop;
    proxy_socket *socket;
    proxy_timer retry;
    bool is_accepting;
} proxy_listener;

/* As proxy_bind(). NULL on failure. */
proxy_listener *proxy_listener_open(proxy_loop *loop, const rsp_address *address, const char *owner,
                                    proxy_inherited *inherited, respite_error *error);

/* Starts or pauses. Meanwhile callers wait in the kernel's queue. */
void proxy_listener_set_accepting(proxy_listener *listener, bool is_accepting);

/* The next connection's descriptor, or -1 with errno set. */
int proxy_listener_accept(const proxy_listener *listener, proxy_address *from);

/* Takes in the callers that are already waiting, unless it is shared, and closes. Accepts NULL. */
void proxy_listener_close(proxy_listener *listener);

#endif
