/* Opens and closes sockets, and reads and writes when they are ready. */
#include "io/socket.h"

#include "base/clock.h"
#include "base/units.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

/*
 * The kernel would queue megabytes, and call a socket writable only when a third had gone. A slow
 * but steady reader would then look stalled.
 */
#define MAX_UNSENT (2 * PROXY_READ_SIZE)

struct proxy_socket {
    uv_poll_t poll;
    proxy_socket_ready ready;
    void *owner;
    proxy_socket_received received; /* while a read waits in the loop's batch */
    STAILQ_ENTRY(proxy_socket) batched;
    int batched_count;
    proxy_tls_stream tls; /* its `ssl` is NULL in plain text */
    respite_time cutoff;
    uint64_t sent; /* in plain text */
    int fd;
    int watched;
    int delivery_limit_ms;
    bool is_tcp_client;
};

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

/* ---- Opening and closing ---- */

proxy_socket *proxy_socket_open(proxy_loop *loop, int fd)
{
    proxy_socket *socket = malloc(sizeof *socket);
    if (!socket)
        return NULL;
    *socket = (proxy_socket){.cutoff = RESPITE_NEVER, .fd = fd};
    if (uv_poll_init(&loop->uv, &socket->poll, fd) == 0)
        return socket;
    free(socket);
    errno = ENOMEM;
    return NULL;
}

static void set_reset_on_close(int fd, bool resets)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = resets},
               sizeof(struct linger));
}

proxy_socket *proxy_socket_connect(proxy_loop *loop, const proxy_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    bool is_tcp = address->any.sa_family != AF_UNIX;
    if (is_tcp) {
        proxy_socket_tune(fd, &address->any);
        set_reset_on_close(fd, true);
    }
    bool begun = connect(fd, &address->any, address->size) == 0 || errno == EINPROGRESS;
    proxy_socket *opened = begun ? proxy_socket_open(loop, fd) : NULL;
    if (opened) {
        opened->is_tcp_client = is_tcp;
        return opened;
    }
    int error = errno;
    close(fd);
    errno = error;
    return NULL;
}

int proxy_socket_connect_error(const proxy_socket *socket)
{
    int error = 0;
    socklen_t size = sizeof error;
    return getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

const char *proxy_error_text(int error)
{
    return uv_strerror(-error);
}

static void free_socket(uv_handle_t *handle)
{
    free(PROXY_OWNER(handle, proxy_socket, poll));
}

static void release(proxy_socket *socket)
{
    socket->received = NULL;
    uv_close((uv_handle_t *)&socket->poll, free_socket);
    proxy_tls_stream_free(&socket->tls);
    close(socket->fd);
}

void proxy_socket_close(proxy_socket *socket)
{
    if (!socket)
        return;
    proxy_tls_stream_end(&socket->tls);
    if (socket->is_tcp_client)
        set_reset_on_close(socket->fd, false);
    release(socket);
}

void proxy_socket_reset(proxy_socket *socket)
{
    set_reset_on_close(socket->fd, true);
    release(socket);
}

void proxy_socket_end_writes(proxy_socket *socket)
{
    proxy_tls_stream_end(&socket->tls);
    shutdown(socket->fd, SHUT_WR);
}

/* ---- Events ---- */

/* A socket that has been closed stays in memory until the end of the turn. */
static void hand_out(proxy_task *task)
{
    proxy_loop *loop = PROXY_OWNER(task, proxy_loop, hand_out);
    char *data = loop->batch;
    loop->has_only_read = false;
    for (proxy_socket *socket = NULL; (socket = STAILQ_FIRST(&loop->batched));) {
        STAILQ_REMOVE_HEAD(&loop->batched, batched);
        proxy_socket_received received = socket->received;
        socket->received = NULL;
        if (received)
            received(socket->owner, data, socket->batched_count);
        data += rsp_max(socket->batched_count, 0);
    }
    loop->batch_size = 0;
}

/* A run of events that only read into the batch shares one reading of the clock. */
static void on_poll(uv_poll_t *poll, int status, int events)
{
    proxy_socket *socket = PROXY_OWNER(poll, proxy_socket, poll);
    proxy_loop *loop = PROXY_OWNER(poll->loop, proxy_loop, uv);
    if (!loop->has_only_read)
        proxy_loop_enter(poll->loop);
    loop->has_only_read = false;
    if (status < 0) {
        socket->watched = 0; /* libuv has stopped watching */
        events = PROXY_READABLE | PROXY_WRITABLE | PROXY_DISCONNECT;
    }
    socket->ready(socket->owner, events);
    if (loop->batch_size > PROXY_READ_SIZE)
        hand_out(&proxy_loop_enter(poll->loop)->hand_out);
}

void proxy_socket_own(proxy_socket *socket, proxy_socket_ready ready, void *owner)
{
    socket->ready = ready;
    socket->owner = owner;
}

void proxy_socket_watch(proxy_socket *socket, int events)
{
    if (events == socket->watched)
        return;
    socket->watched = events;
    uv_poll_start(&socket->poll, events, on_poll);
}

/* ---- Reading and writing ---- */

static ssize_t plain_result(ssize_t count)
{
    if (count >= 0)
        return count;
    return errno == EAGAIN || errno == EINTR ? PROXY_IO_AGAIN : PROXY_IO_FAILED;
}

static ssize_t read_into(proxy_socket *socket, char *room)
{
    if (socket->tls.ssl)
        return proxy_tls_stream_read(&socket->tls, room, PROXY_READ_SIZE);
    return plain_result(recv(socket->fd, room, PROXY_READ_SIZE, 0));
}

ssize_t proxy_socket_read(proxy_socket *socket)
{
    return read_into(socket, PROXY_OWNER(socket->poll.loop, proxy_loop, uv)->scratch);
}

void proxy_socket_receive(proxy_socket *socket, proxy_socket_received received)
{
    proxy_loop *loop = PROXY_OWNER(socket->poll.loop, proxy_loop, uv);
    if (socket->received) /* With very many sockets ready, libuv polls again within a turn. */
        return;
    socket->received = received;
    socket->batched_count = (int)read_into(socket, loop->batch + loop->batch_size);
    loop->batch_size += (size_t)rsp_max(socket->batched_count, 0);
    STAILQ_INSERT_TAIL(&loop->batched, socket, batched);
    loop->has_only_read = true;
    loop->hand_out.run = hand_out;
    if (!loop->hand_out.queued)
        TAILQ_INSERT_HEAD(&loop->tasks[false], &loop->hand_out, entry);
    loop->hand_out.queued = true;
}

static ssize_t write_plain(int fd, rsp_text first, rsp_text second)
{
    if (second.size == 0)
        return plain_result(send(fd, first.data, first.size, MSG_NOSIGNAL));
    struct iovec parts[] = {{(void *)first.data, first.size}, {(void *)second.data, second.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = RSP_COUNT(parts)};
    return plain_result(sendmsg(fd, &message, MSG_NOSIGNAL));
}

ssize_t proxy_socket_write(proxy_socket *socket, rsp_text first, rsp_text second)
{
    if (first.size == 0) {
        first = second;
        second.size = 0;
    }
    if (proxy_cutoff_has_passed(socket->cutoff))
        return PROXY_IO_LATE;
    if (socket->tls.ssl)
        return proxy_tls_stream_write(&socket->tls, first, second);
    ssize_t count = write_plain(socket->fd, first, second);
    if (count > 0)
        socket->sent += (uint64_t)count;
    return count;
}

ssize_t proxy_socket_flush(proxy_socket *socket, proxy_bytes *bytes)
{
    if (bytes->failed)
        return PROXY_IO_FAILED;
    ssize_t total = 0;
    while (proxy_bytes_size(bytes) > 0) {
        ssize_t count = proxy_socket_write(socket, proxy_bytes_text(bytes), (rsp_text){0});
        if (count < 0)
            return count == PROXY_IO_AGAIN ? total : count;
        proxy_bytes_consume(bytes, (size_t)count);
        total += count;
        if (!socket->tls.ssl) /* The kernel took all that it could. TLS takes a record at a time. */
            break;
    }
    return total;
}

/* ---- What has left ---- */

void proxy_socket_set_cutoff(proxy_socket *socket, respite_time cutoff)
{
    socket->cutoff = cutoff;
}

/* Limits that are close to each other count as one, which saves a system call for each request. */
void proxy_socket_limit_delivery(proxy_socket *socket, respite_time limit)
{
    int ms = rsp_ms_until(limit, 0), set = socket->delivery_limit_ms;
    if (!socket->is_tcp_client || (ms <= set && ms >= set - set / 4))
        return;
    socket->delivery_limit_ms = ms + (int)rsp_min(ms / 8, INT_MAX - ms);
    setsockopt(socket->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &socket->delivery_limit_ms, sizeof ms);
}

uint64_t proxy_socket_sent(const proxy_socket *socket)
{
    return socket->tls.ssl ? proxy_tls_stream_sent(&socket->tls) : socket->sent;
}

/* What is written to a Unix socket is with its peer at once. */
static size_t count_queued(const proxy_socket *socket, unsigned long request)
{
    int queued = 0;
    if (socket->is_tcp_client && ioctl(socket->fd, request, &queued) != 0)
        return SIZE_MAX;
    return (size_t)queued + socket->tls.unwritten;
}

size_t proxy_socket_unacknowledged(const proxy_socket *socket)
{
    return count_queued(socket, SIOCOUTQ);
}

size_t proxy_socket_unsent(const proxy_socket *socket)
{
    return count_queued(socket, SIOCOUTQNSD);
}

/* ---- TLS ---- */

bool proxy_socket_connect_tls(proxy_socket *socket, const proxy_tls_client *client)
{
    return (socket->tls.ssl = proxy_tls_connect(client, socket->fd)) != NULL;
}

bool proxy_socket_accept_tls(proxy_socket *socket, proxy_tls *tls)
{
    return (socket->tls.ssl = proxy_tls_accept(tls, socket->fd)) != NULL;
}

proxy_tls_stream *proxy_socket_tls(proxy_socket *socket)
{
    return &socket->tls;
}
