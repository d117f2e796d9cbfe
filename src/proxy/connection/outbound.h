/*
 * A connection to a dependency, as its pool and its codec both see it.
 *
 * The pool connects, does the TLS handshake, and gives the socket to a codec. The codec embeds this
 * struct, owns the socket and the memory, and says how many streams it has room for. The pool
 * decides which attempt goes on which connection, and when an idle one closes. All on one thread.
 */
#ifndef PROXY_CONNECTION_OUTBOUND_H
#define PROXY_CONNECTION_OUTBOUND_H

#include "io/socket.h"
#include "proxy/exchange/stream.h"

typedef struct proxy_outbound proxy_outbound;

typedef struct proxy_outbound_ops {
    /*
     * Only while streams < max_streams: opens a stream, counts it in `streams`, attaches it to the
     * caller and takes that to PROXY_READY. It need not call `changed` for that. False if memory
     * ran out, which calls nothing.
     */
    bool (*open_stream)(proxy_outbound *connection, proxy_caller *caller,
                        const proxy_destination *destination);

    /* Only while it has no stream: closes it in good order, now, and so calls `closed`. */
    void (*close)(proxy_outbound *connection);
} proxy_outbound_ops;

struct proxy_outbound {
    /* ---- The codec's ---- */
    const proxy_outbound_ops *ops;
    size_t streams;
    size_t max_streams;       /* 0 once it takes no more; the pool closes it after its last */
    bool settling;            /* the server has yet to state its limit, so attempts wait for that */
    respite_time server_idle; /* how long the server keeps it when idle, or RESPITE_NEVER */
    proxy_trouble trouble;    /* with `note`, for attempts that wait when it closes; or NONE */
    const char *note;

    /* ---- The pool's, set once the codec has returned it. Neither calls back into the codec. ----
     */
    void (*changed)(proxy_outbound *connection); /* call it when any of the above has */
    void (*closed)(proxy_outbound *connection);  /* call it once, before freeing */
    void *pool_entry;
};

/*
 * What each codec provides. It takes over a connected socket, and calls nothing back before it has
 * returned. NULL if memory ran out, which leaves the socket open.
 */
typedef proxy_outbound *proxy_outbound_open(proxy_loop *loop, proxy_socket *socket);

#endif
