/*
 * A non-blocking socket, plain or under TLS, for the thread of its loop. The loop only says when it
 * is ready: we do the reads and writes, so it is always known whether a byte has left.
 */
#ifndef RSP_IO_SOCKET_H
#define RSP_IO_SOCKET_H

#include "io/address.h"
#include "io/loop.h"
#include "io/tls.h"
#include "io/tls_stream.h"

typedef struct proxy_socket proxy_socket;

/* After an error all `events` are set, and the next read or write tells the rest. */
typedef void (*proxy_socket_ready)(void *owner, int events);

/* Sets the options of a TCP connection. A listener hands them down to those that it accepts. */
void proxy_socket_tune(int fd, const struct sockaddr *address);

/* Takes over a connected or listening descriptor. NULL if memory ran out, which leaves it open. */
proxy_socket *proxy_socket_open(proxy_loop *loop, int fd);

/*
 * Starts to connect: the socket turns writable when that ends. NULL, with errno set, on failure.
 * If the process dies the connection is reset, so that the kernel sends nothing in its name.
 */
proxy_socket *proxy_socket_connect(proxy_loop *loop, const proxy_address *address);

/* Once it is writable: 0 if it is connected, or else an errno. */
int proxy_socket_connect_error(const proxy_socket *socket);

/* Static words for an errno. */
const char *proxy_error_text(int error);

/* Says who hears of its events from now on. */
void proxy_socket_own(proxy_socket *socket, proxy_socket_ready ready, void *owner);

/* Costs nothing unless `events` has changed. */
void proxy_socket_watch(proxy_socket *socket, int events);

/* Closes and frees it, after close_notify under TLS. No event follows. Accepts NULL. */
void proxy_socket_close(proxy_socket *socket);

/* The same with a reset: the kernel drops what it holds, and the peer sees no orderly end. */
void proxy_socket_reset(proxy_socket *socket);

/* Tells the peer that nothing more will be written. */
void proxy_socket_end_writes(proxy_socket *socket);

/* Reads into the loop's scratch space. */
ssize_t proxy_socket_read(proxy_socket *socket);

/* `data` may be overwritten, and is valid for the call. `count` is as from proxy_socket_read(). */
typedef void (*proxy_socket_received)(void *owner, char *data, ssize_t count);

/*
 * For the last step of an event: reads now, and hands the result out along with the other reads of
 * this turn, before any task, unless the socket has been closed. Parsers then run back to back.
 */
void proxy_socket_receive(proxy_socket *socket, proxy_socket_received received);

/*
 * Writes from both texts in one call. What was not taken must be offered again, unchanged: under
 * TLS, part of it may have left even after AGAIN.
 */
ssize_t proxy_socket_write(proxy_socket *socket, rsp_text first, rsp_text second);

/* Writes as much of the queue as will go, and drops that. Returns 0 where the other is AGAIN. */
ssize_t proxy_socket_flush(proxy_socket *socket, proxy_bytes *bytes);

/* Each write reads the clock first, and is LATE from `cutoff` on (see loop.h). At first, never. */
void proxy_socket_set_cutoff(proxy_socket *socket, respite_time cutoff);

/* Has the kernel drop the connection when bytes stay stuck so long, even while we are stopped. */
void proxy_socket_limit_delivery(proxy_socket *socket, respite_time limit);

/*
 * How many bytes have left so far, for all we know. Like the next two it counts what is on the
 * wire, so under TLS whole records, and each once it is begun.
 */
uint64_t proxy_socket_sent(const proxy_socket *socket);

/* At least as many as the last of those that the peer has not acknowledged. A system call. */
size_t proxy_socket_unacknowledged(const proxy_socket *socket);

/* The same for those that the kernel has not yet put on the wire even once. */
size_t proxy_socket_unsent(const proxy_socket *socket);

/* ---- TLS ---- */

/* Both make it ready for its handshake. False if memory ran out. */
bool proxy_socket_connect_tls(proxy_socket *socket, const proxy_tls_client *client);
bool proxy_socket_accept_tls(proxy_socket *socket, proxy_tls *tls);

/* For the handshake, and what it has shown. It lasts as long as the socket. */
proxy_tls_stream *proxy_socket_tls(proxy_socket *socket);

#endif
