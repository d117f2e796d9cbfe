/*
 * A non-blocking socket, plain or under TLS. libuv only says when it is ready: we do the reads and
 * writes, so it is always known whether a byte has left.
 */
#ifndef RSP_IO_SOCKET_H
#define RSP_IO_SOCKET_H

#include "io/loop.h"

#include <openssl/types.h>

/* What I/O returns in place of a count. A read's 0 is an orderly end: under TLS, close_notify. */
enum { PROXY_IO_AGAIN = -1, PROXY_IO_FAILED = -2 };

typedef struct proxy_socket proxy_socket;

/* `events` are libuv's. After an error all are set, and the next read or write tells the rest. */
typedef void (*proxy_socket_ready)(proxy_socket *socket, int events);

struct proxy_socket {
    uv_poll_t poll;
    proxy_socket_ready ready;
    SSL *tls; /* owned; or NULL */
    int fd;
    int watched;
    bool certificate_refused; /* TLS failed over one side's certificate */
};

/* Sets the options of a TCP connection. A listener hands them down to those that it accepts. */
void proxy_socket_tune(int fd, const struct sockaddr *address);

/* A failure leaves `fd` open. */
bool proxy_socket_open(proxy_socket *socket, proxy_loop *loop, int fd, proxy_socket_ready ready);

/* Closes it now. `owner`, the allocation that holds it, is freed once libuv is done with it. */
void proxy_socket_close(proxy_socket *socket, void *owner);

/* Makes closing send a reset, so that the peer cannot take it for an orderly end. */
void proxy_socket_spoil(proxy_socket *socket);

/* Tells the peer that nothing more will be written. */
void proxy_socket_end_writes(proxy_socket *socket);

/* Costs nothing unless `events` has changed. */
void proxy_socket_watch(proxy_socket *socket, int events);

/* Reads into the loop's scratch space. */
ssize_t proxy_socket_read(proxy_socket *socket);

/* Writes from both texts in one call. What was not taken must be offered again. */
ssize_t proxy_socket_write(proxy_socket *socket, rsp_text first, rsp_text second);

/* Writes as much of the queue as will go, and drops that. Returns 0 where the other is AGAIN. */
ssize_t proxy_socket_flush(proxy_socket *socket, proxy_bytes *bytes);

/* Takes a TLS handshake further. Returns 0 when done, the events to wait for, or FAILED. */
int proxy_socket_handshake(proxy_socket *socket);

#endif
