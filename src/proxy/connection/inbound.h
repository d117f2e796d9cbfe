/*
 * A connection from a caller, as its server and its codec both see it. All on one thread.
 *
 * The server embeds this struct, and owns its memory. negotiate.h finds the caller's protocol, and
 * gives the socket to that codec.
 */
#ifndef PROXY_CONNECTION_INBOUND_H
#define PROXY_CONNECTION_INBOUND_H

#include "io/socket.h"
#include "proxy/exchange/stream.h"

/* How long a caller may take over its handshake, and over a request's head. */
#define PROXY_HEAD_TIMEOUT (10 * RESPITE_SECOND)

/* Longer than clients keep an idle connection, so that they close first and lose no request. */
#define PROXY_IDLE_TIMEOUT (600 * RESPITE_SECOND)

/* In a drain, a request that is already on its way still gets this long to arrive. */
#define PROXY_LAST_CHANCE (250 * RESPITE_MILLISECOND)

typedef struct proxy_inbound proxy_inbound;

typedef struct proxy_inbound_ops {
    /* Takes no request but those on their way, and closes after the last. Never from inside this.
     */
    void (*drain)(proxy_inbound *connection);

    /* Closes it now, and so calls `closed`. Streams that are left are reset. */
    void (*close)(proxy_inbound *connection);
} proxy_inbound_ops;

struct proxy_inbound {
    /* ---- The server's ---- */
    proxy_loop *loop;
    proxy_handler *handler; /* opens each request's stream. If it cannot, the codec refuses it */
    const char *client;     /* for proxy_arrival, as is `is_tls` */
    bool is_tls;
    bool is_lenient;       /* a request needs no Host, and is answered after a half-close too */
    bool draining;         /* a drain began before the codec was opened */
    respite_time accepted; /* the first request's head is due PROXY_HEAD_TIMEOUT after this */
    /* The socket is closed and the codec is gone. The server may free the connection. */
    void (*closed)(proxy_inbound *connection);

    /* ---- The codec's ---- */
    const proxy_inbound_ops *ops;
    void *codec;
};

/*
 * What each codec provides. It takes over the socket, sets `ops` and `codec`, and then handles
 * `first`: what has been read so far, from the connection's first byte. That may be empty, may be
 * in the loop's scratch space, and may be overwritten. The connection may close before this
 * returns. False if memory ran out, which leaves the socket open and calls nothing.
 */
typedef bool proxy_inbound_open(proxy_inbound *connection, proxy_socket *socket, char *first,
                                size_t size);

#endif
