/*
 * One connection, as an easy handle in a multi handle of its own. libcurl's connection cache cannot
 * be shared by threads and counts whole seconds, so each holds one, and the pool does the rest.
 */
#ifndef RSP_CLIENT_POOL_CONNECTION_H
#define RSP_CLIENT_POOL_CONNECTION_H

#include "client/pool/url.h"
#include "dns/address.h"
#include "policy/policy.h"

#include <poll.h>

#define RSP_MAX_SOCKETS 8

/* The sockets that libcurl or c-ares has asked us to watch. */
typedef struct rsp_sockets {
    struct pollfd fds[RSP_MAX_SOCKETS];
    size_t count;
} rsp_sockets;

/* Adds or changes a socket of an rsp_sockets; with neither `read` nor `write`, removes it. */
void rsp_sockets_watch(void *sockets, int fd, bool read, bool write);

typedef struct rsp_curl_connection {
    /* The pool's. */
    struct rsp_curl_connection *next;
    rsp_ip address; /* where its name leads; none if that is left to libcurl */
    respite_time idle_since, server_idle;
    bool is_http2;

    /* Others may read these, which speak of the present transfer, and set options on `easy`. */
    CURL *easy;
    rsp_sockets sockets;
    respite_time due; /* when to drive it though no socket is ready */
    bool running;
    bool stream_refused; /* libcurl reported that from an HTTP/2 server */
    int socket_errno;    /* why it could not make a socket, or 0 */
    char message[CURL_ERROR_SIZE];

    /* Private. */
    CURLM *multi;
    struct curl_slist *names; /* for CURLOPT_RESOLVE, until libcurl has read them */
    int fd;                   /* the open connection, or -1 */
    int delivery_ms;
    const char *unix_socket;
    rsp_buffer url; /* that `parsed_url` holds, while the handle uses that */
    CURLU *parsed_url;
    const void *attempt, *transfer; /* where its callbacks point; only ever compared */
    const respite_policy *policy;   /* whose `tls` the handle has; NULL if it has no options yet */
    rsp_protocol protocol;
    bool secure, opened, hooked, tracing, inside_curl;
} rsp_curl_connection;

/* `unix_socket` is borrowed, or NULL. Returns NULL if memory or descriptors ran out. */
rsp_curl_connection *rsp_connection_new(const rsp_origin *origin, const char *unix_socket,
                                        const rsp_ip *address);

/* Tells libcurl, from the next transfer on, what a name means. A proxy's is forgotten in time. */
bool rsp_connection_add_name(rsp_curl_connection *connection, const rsp_origin *origin,
                             const rsp_ip *addresses, size_t count, bool for_good);

/*
 * Sets the options that a request's hook may change. `dependency` gives `tls`, and must outlive the
 * connection. With `hooked`, all options are forgotten after the transfer. False without memory.
 */
bool rsp_connection_set_defaults(rsp_curl_connection *connection, const respite_policy *dependency,
                                 rsp_protocol protocol, bool hooked);

/* After any hook. False without memory. */
bool rsp_connection_set_url(rsp_curl_connection *connection, const char *url);

/* After any hook: whether the callbacks for this attempt and transfer have yet to be set. */
bool rsp_connection_needs_callbacks(rsp_curl_connection *connection, const void *attempt,
                                    const void *transfer);

/* Starts the transfer that `easy` is set up for. `limit` is timeout.attempt. */
bool rsp_connection_start(rsp_curl_connection *connection, bool is_write, respite_time limit);

/* `polled` is a copy of its sockets, with poll()'s results. True once the transfer has ended. */
bool rsp_connection_drive(rsp_curl_connection *connection, const struct pollfd *polled,
                          size_t count, respite_time now, CURLcode *result);

/* After a transfer that has ended: readies the handles for another. */
void rsp_connection_stop(rsp_curl_connection *connection);

/* Ends the connection. The handles stay, with their TLS sessions and parsed certificates. */
void rsp_connection_hang_up(rsp_curl_connection *connection);

/* Whether an idle connection has bytes or an end waiting, which no request asked for. */
bool rsp_connection_is_readable(const rsp_curl_connection *connection);

/* In a forked child: lets go of the connection, which is the parent's, and writes nothing to it. */
void rsp_connection_disown(rsp_curl_connection *connection);

/* Frees it and all that follow it. What a running transfer has not delivered, never is. */
void rsp_connections_free(rsp_curl_connection *connection);

/* ---- For the user's own handles too ---- */

/* Of the libcurl in use, which may be newer than the headers. */
unsigned rsp_curl_version(void);

/* Sets the options that `protocol` stands for. `secure` is whether the URL is known to be https. */
void rsp_curl_set_protocol(CURL *easy, rsp_protocol protocol, bool secure);

/* Sets whether closing the socket resets it, and so drops whatever the kernel has not delivered. */
void rsp_socket_reset_on_close(int socket, bool reset);

#endif
