/* Makes one connection to one address: TCP, and then TLS if it is asked for. It keeps no time. */
#ifndef PROXY_UPSTREAM_DIAL_H
#define PROXY_UPSTREAM_DIAL_H

#include "io/socket.h"
#include "proxy/exchange/stream.h"

/* Start from {.changed = ...}, with `tls` too for https. To give up, close the socket. */
typedef struct proxy_dial {
    void (*changed)(struct proxy_dial *dial); /* it has reached a later stage, or failed */
    proxy_tls_client tls;
    proxy_socket *socket; /* the owner's once it is PROXY_READY; NULL after a failure */
    proxy_stage stage;
    proxy_trouble trouble;
    const char *note; /* static, or NULL */
} proxy_dial;

/* It may call `changed` before it returns. */
void proxy_dial_start(proxy_dial *dial, proxy_loop *loop, const proxy_address *address);

#endif
