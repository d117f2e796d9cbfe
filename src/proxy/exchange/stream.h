/*
 * One request and its answer, between a caller and an upstream that know nothing of each other.
 *
 *   a listener's codec ─► exchange │ attempt ─► (injected fault) ─► pool, then its codec
 *               caller    upstream │ caller       upstream │ caller    upstream
 *
 * The admin port is one more upstream, and a health check one more caller. Each embeds the struct
 * of its role. All of a stream is on one thread.
 *
 * Ownership. Arguments are borrowed for the call, and a send takes all that it is given. A stream
 * ends with the answer's last part, or with either side's reset, whichever is first. From the
 * start of that call neither side uses the other again, and each frees its own state.
 *
 * Flow. Every byte of `data` is acknowledged by consumed(), once it is written, stored for good or
 * discarded. A sender pauses while PROXY_WINDOW bytes are not; one read may take it past that.
 * Heads, trailers and the end need no room. The stream's end cancels what is owed.
 *
 * Re-entrancy. Any function here may be called from inside a codec's callback for another stream,
 * so none may read or parse. From inside one, a side may call its peer's consumed(), attach(),
 * progress() and reset(), but not its send() or refuse(). The exchange asks less: it never resets
 * a side from inside that side's own call.
 */
#ifndef PROXY_EXCHANGE_STREAM_H
#define PROXY_EXCHANGE_STREAM_H

#include "http/message.h"

#include <respite/respite.h>

#define PROXY_WINDOW ((size_t)64 * 1024)

/* Why a request is refused, where both a codec and the exchange can find it. */
#define PROXY_NO_CONNECT "this is a reverse proxy, which does not take CONNECT"
#define PROXY_NO_ROOM "the proxy holds as many bytes as max_buffered allows"
#define PROXY_NO_MEMORY "the proxy is out of memory"

typedef struct proxy_caller proxy_caller;
typedef struct proxy_upstream proxy_upstream;

/* How far a request has come. */
typedef enum proxy_stage {
    PROXY_RESOLVING,
    PROXY_CONNECTING, /* or waiting for a stream on a connection */
    PROXY_HANDSHAKING,
    PROXY_READY,   /* the head may be sent. A reset now means that no byte ever leaves */
    PROXY_SENDING, /* a byte may have left, or can no longer be kept from leaving */
    PROXY_SENT     /* its last part has been written */
} proxy_stage;

/* Why a stream got no whole answer. */
typedef enum proxy_trouble {
    PROXY_TROUBLE_NONE,
    PROXY_TROUBLE_BROKE,       /* not found, refused, reset or closed */
    PROXY_TROUBLE_UNPROCESSED, /* the peer proved that it did nothing, as by REFUSED_STREAM */
    PROXY_TROUBLE_MALFORMED,
    PROXY_TROUBLE_CERTIFICATE, /* one side's was refused, so the request was never read */
    PROXY_TROUBLE_TIMED_OUT,
    PROXY_TROUBLE_SLOW_CALLER, /* it timed out too, but the caller was why */
    PROXY_TROUBLE_CANCELLED,
    PROXY_TROUBLE_EXHAUSTED /* we ran out of memory or descriptors */
} proxy_trouble;

/* The entry of `url` or `backup` that a request goes to. It lasts as long as its target is held. */
typedef struct proxy_destination {
    const char *shown;     /* in metrics and logs */
    const char *authority; /* for Host */
    const char *base;      /* a path that goes before every target, with no final slash; or "" */
    bool is_https;
} proxy_destination;

/* ---- The side that asks ---- */

typedef struct proxy_caller_ops {
    /*
     * A part of the answer. The exchange may first send a part that is only a head of status 100;
     * codecs pass on no interim answer. After a 101, which is not `last`, the request is open
     * again, and both sides send the tunnel's bytes as data.
     */
    void (*send)(proxy_caller *caller, const rsp_part *part);

    /* Of the request's data. */
    void (*consumed)(proxy_caller *caller, size_t count);

    /*
     * No more of the answer will come. What was sent is still delivered, but must not look whole.
     * `note` is static, or NULL.
     */
    void (*reset)(proxy_caller *caller, proxy_trouble trouble, const char *note);

    /* The rest are called by pools and their codecs alone; a listener's codec leaves them NULL. */

    /*
     * `upstream` stands for the stream from now on: first whatever waits for a connection, which
     * needs only reset(), and then the codec. `reused`: the connection has served before.
     */
    void (*attach)(proxy_caller *caller, proxy_upstream *upstream,
                   const proxy_destination *destination, bool reused);

    /* Said at once, since verdicts rest on it. Repeating a stage is harmless. */
    void (*progress)(proxy_caller *caller, proxy_stage stage);
} proxy_caller_ops;

struct proxy_caller {
    const proxy_caller_ops *ops;
    /*
     * A cutoff (io/loop.h), kept current by the caller of a pool. The codec reads the clock before
     * each write of the request, and from this moment on resets the stream, as timed out, instead.
     */
    respite_time send_by;
};

/* ---- The side that answers ---- */

typedef struct proxy_upstream_ops {
    /* A part of the request. Its data never exceeds a stated length, and `last` confirms that. */
    void (*send)(proxy_upstream *upstream, const rsp_part *part);

    /* Of the answer's data. */
    void (*consumed)(proxy_upstream *upstream, size_t count);

    /*
     * The caller has gone, or given up: `why` is TIMED_OUT if the upstream was too slow. No more
     * of the request may leave, even from the kernel's buffer.
     */
    void (*reset)(proxy_upstream *upstream, proxy_trouble why);

    /*
     * Called by a listener's codec alone, in place of any further part: the request is malformed,
     * too large or too slow, and is to be answered with `status`. `known` is NULL, or as much of
     * an unsent head as could be read. `detail` is static.
     */
    void (*refuse)(proxy_upstream *upstream, const rsp_head *known, int status, const char *detail);

    /* Of a pool's codec alone, once SENT: whether the peer's host has acknowledged all of it. */
    bool (*is_delivered)(proxy_upstream *upstream);
} proxy_upstream_ops;

struct proxy_upstream {
    const proxy_upstream_ops *ops;
    /*
     * For a listener's codec to read as the stream ends: how long its peer may go without taking
     * any of what is still unwritten.
     */
    respite_time stall;
};

/* ---- How streams begin ---- */

/* What a listener knows of a request before its head. */
typedef struct proxy_arrival {
    respite_time at;    /* of its first byte */
    const char *client; /* the peer's address; may be "" */
    bool is_tls;
} proxy_arrival;

/* Whatever serves a listener's requests. */
typedef struct proxy_handler {
    /* NULL if it cannot. It calls nothing of `caller`, which goes on with send() or refuse(). */
    proxy_upstream *(*open)(struct proxy_handler *handler, proxy_caller *caller,
                            const proxy_arrival *arrival);
} proxy_handler;

/* What an attempt asks of a pool. It lasts until the stream ends. */
typedef struct proxy_demand {
    respite_call *call; /* with `lane`, for choosing an endpoint and for each phase's deadline */
    unsigned lane;
    const respite_policy *policy;
    unsigned flags;  /* the call's */
    bool is_grpc;    /* for `protocol: auto` */
    bool is_upgrade; /* only HTTP/1.1 can carry it */
} proxy_demand;

/* Finds connections to one dependency. */
typedef struct proxy_connector {
    /*
     * Chooses an endpoint, and takes `caller` to PROXY_READY or resets it, perhaps before this
     * returns; unless it has done the latter, it has attached. It keeps timeout.dns, .connect and
     * .tls itself. The caller keeps all later timeouts, and the attempt's.
     */
    void (*connect)(struct proxy_connector *connector, proxy_caller *caller,
                    const proxy_demand *demand);
} proxy_connector;

#endif
