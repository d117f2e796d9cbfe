/* Reads and writes on a ready socket. */
#include "io/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <unistd.h>

#define TLS_RECORD SSL3_RT_MAX_PLAIN_LENGTH

/*
 * The kernel would queue megabytes, and call a socket writable only when a third had gone. A slow
 * but steady reader would then look stalled.
 */
#define MAX_UNSENT (2 * PROXY_READ_SIZE)

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

void proxy_socket_tune(int fd, const struct sockaddr *address)
{
    /* Loopback has no congestion, yet a host's BBR would model and pace every write to it. */
    static const char simplest[] = "reno";
    if (is_loopback(address))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, simplest, sizeof simplest - 1);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT}, sizeof(int));
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    proxy_socket *socket = PROXY_OWNER(poll, proxy_socket, poll);
    proxy_loop_enter(poll->loop);
    if (status < 0) {
        socket->watched = 0; /* libuv has stopped watching */
        events = UV_READABLE | UV_WRITABLE | UV_DISCONNECT;
    }
    socket->ready(socket, events);
}

bool proxy_socket_open(proxy_socket *socket, proxy_loop *loop, int fd, proxy_socket_ready ready)
{
    *socket = (proxy_socket){.ready = ready, .fd = fd};
    return uv_poll_init(&loop->uv, &socket->poll, fd) == 0;
}

static void free_owner(uv_handle_t *handle)
{
    free(handle->data);
}

void proxy_socket_close(proxy_socket *socket, void *owner)
{
    socket->poll.data = owner;
    uv_close((uv_handle_t *)&socket->poll, free_owner);
    SSL_free(socket->tls);
    close(socket->fd);
}

void proxy_socket_spoil(proxy_socket *socket)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(socket->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void proxy_socket_end_writes(proxy_socket *socket)
{
    if (socket->tls && SSL_shutdown(socket->tls) < 0)
        ERR_clear_error();
    shutdown(socket->fd, SHUT_WR);
}

void proxy_socket_watch(proxy_socket *socket, int events)
{
    if (events == socket->watched)
        return;
    socket->watched = events;
    uv_poll_start(&socket->poll, events, on_poll);
}

static char *scratch(const proxy_socket *socket)
{
    return PROXY_OWNER(socket->poll.loop, proxy_loop, uv)->scratch;
}

static ssize_t plain_result(ssize_t count)
{
    if (count >= 0)
        return count;
    return errno == EAGAIN || errno == EINTR ? PROXY_IO_AGAIN : PROXY_IO_FAILED;
}

static bool is_about_a_certificate(unsigned long error)
{
    switch (ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0) {
    case SSL_R_CERTIFICATE_VERIFY_FAILED:
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        return true;
    default:
        return false;
    }
}

/* Leaves OpenSSL's error queue empty, as its next call on this thread needs it. */
static ssize_t tls_result(proxy_socket *socket, int count)
{
    if (count > 0)
        return count;
    int why = SSL_get_error(socket->tls, count);
    if (why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE)
        return PROXY_IO_AGAIN;
    for (unsigned long error = 0; (error = ERR_get_error()) != 0;)
        socket->certificate_refused |= is_about_a_certificate(error);
    return why == SSL_ERROR_ZERO_RETURN ? 0 : PROXY_IO_FAILED;
}

/* OpenSSL takes one record at a time from the kernel, so none waits where epoll cannot see it. */
ssize_t proxy_socket_read(proxy_socket *socket)
{
    if (socket->tls)
        return tls_result(socket, SSL_read(socket->tls, scratch(socket), PROXY_READ_SIZE));
    return plain_result(recv(socket->fd, scratch(socket), PROXY_READ_SIZE, 0));
}

static ssize_t write_tls(proxy_socket *socket, rsp_text first, rsp_text second)
{
    char record[TLS_RECORD];
    if (second.size > 0 && first.size < sizeof record) {
        size_t room = sizeof record - first.size;
        size_t joined = second.size < room ? second.size : room;
        memcpy(record, first.data, first.size);
        memcpy(record + first.size, second.data, joined);
        first = (rsp_text){record, first.size + joined};
    }
    int size = first.size < TLS_RECORD ? (int)first.size : TLS_RECORD;
    ssize_t count = tls_result(socket, SSL_write(socket->tls, first.data, size));
    return count == 0 ? PROXY_IO_FAILED : count;
}

ssize_t proxy_socket_write(proxy_socket *socket, rsp_text first, rsp_text second)
{
    if (first.size == 0) {
        first = second;
        second.size = 0;
    }
    if (socket->tls)
        return write_tls(socket, first, second);
    if (second.size == 0)
        return plain_result(send(socket->fd, first.data, first.size, MSG_NOSIGNAL));
    struct iovec parts[] = {{(void *)first.data, first.size}, {(void *)second.data, second.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = RSP_COUNT(parts)};
    return plain_result(sendmsg(socket->fd, &message, MSG_NOSIGNAL));
}

ssize_t proxy_socket_flush(proxy_socket *socket, proxy_bytes *bytes)
{
    if (bytes->failed)
        return PROXY_IO_FAILED;
    if (proxy_bytes_size(bytes) == 0)
        return 0;
    ssize_t count = proxy_socket_write(socket, proxy_bytes_text(bytes), (rsp_text){0});
    if (count > 0)
        proxy_bytes_consume(bytes, (size_t)count);
    return count == PROXY_IO_AGAIN ? 0 : count;
}

int proxy_socket_handshake(proxy_socket *socket)
{
    ssize_t result = tls_result(socket, SSL_connect(socket->tls));
    if (result == PROXY_IO_AGAIN)
        return SSL_want_write(socket->tls) ? UV_WRITABLE : UV_READABLE;
    return result > 0 ? 0 : PROXY_IO_FAILED;
}
