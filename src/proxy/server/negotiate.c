#include "proxy/server/negotiate.h"

#include "base/units.h"
#include "proxy/h1/h1.h"
#include "proxy/h2/h2.h"

#include <stdlib.h>
#include <unistd.h>

#define NEW_CALLERS_CHANCE (2 * RESPITE_SECOND)

/* Stands in for the codec until that is known. */
typedef struct negotiation {
    proxy_inbound *connection;
    proxy_socket *socket;
    proxy_timer timer;
    proxy_bytes first; /* what has come, while that is too little to tell by */
    bool is_ready;     /* for HTTP: any handshake is done */
} negotiation;

static void free_negotiation(negotiation *self, proxy_loop *loop)
{
    proxy_timers_remove(&loop->timers, &self->timer);
    proxy_bytes_clear(&self->first);
    free(self);
}

static void give_up(proxy_inbound *connection)
{
    negotiation *self = connection->codec;
    proxy_socket_close(self->socket);
    free_negotiation(self, connection->loop);
    connection->closed(connection);
}

/* `size` bytes have just been read, after any in `first`. */
static void hand_over(negotiation *self, bool is_http2, size_t size)
{
    proxy_inbound_open *open = is_http2 ? proxy_h2_inbound_open : proxy_h1_inbound_open;
    proxy_loop *loop = self->connection->loop;
    proxy_bytes *first = &self->first;
    char *bytes = loop->scratch;
    if (proxy_bytes_size(first) > 0) {
        proxy_bytes_append(first, (rsp_text){bytes, size});
        bytes = first->block + first->start;
        size = proxy_bytes_size(first);
    }
    if (!first->failed && open(self->connection, self->socket, bytes, size))
        free_negotiation(self, loop);
    else
        give_up(self->connection);
}

static void read_first(negotiation *self)
{
    ssize_t count = proxy_socket_read(self->socket);
    if (count == PROXY_IO_AGAIN)
        return;
    if (count <= 0 || self->first.failed) {
        give_up(self->connection);
        return;
    }
    rsp_text read = {self->connection->loop->scratch, (size_t)count};
    rsp_text expected =
        rsp_text_skip(rsp_text_of(PROXY_H2_PREFACE_START), proxy_bytes_size(&self->first));
    bool is_like =
        memcmp(read.data, expected.data, (size_t)rsp_min(count, (int64_t)expected.size)) == 0;
    if (is_like && read.size < expected.size)
        proxy_bytes_append(&self->first, read);
    else
        hand_over(self, is_like, read.size);
}

static void on_readable(void *owner, int events)
{
    (void)events;
    read_first(owner);
}

/* A caller that offers no ALPN may still know that HTTP/2 is spoken here. */
static void shake_hands(void *owner, int events)
{
    (void)events;
    negotiation *self = owner;
    int wanted = proxy_tls_stream_handshake(proxy_socket_tls(self->socket));
    if (wanted == PROXY_IO_FAILED) {
        give_up(self->connection);
    } else if (wanted != 0) {
        proxy_socket_watch(self->socket, wanted);
    } else if (proxy_tls_stream_chose_http2(proxy_socket_tls(self->socket))) {
        hand_over(self, true, 0);
    } else {
        self->is_ready = true;
        proxy_socket_own(self->socket, on_readable, self);
        proxy_socket_watch(self->socket, PROXY_READABLE);
    }
}

/* HTTP/1.1 answers a silent caller with a 408. */
static void on_timeout(proxy_timer *timer)
{
    negotiation *self = PROXY_OWNER(timer, negotiation, timer);
    if (self->is_ready && !self->connection->draining)
        hand_over(self, false, 0);
    else
        give_up(self->connection);
}

/*
 * A caller that has only just connected means to send a request, and would not take a close for
 * the end of an idle connection. So it gets longer than those do.
 */
static void drain(proxy_inbound *connection)
{
    negotiation *self = connection->codec;
    respite_time last_chance = rsp_max(connection->loop->now + PROXY_LAST_CHANCE,
                                       connection->accepted + NEW_CALLERS_CHANCE);
    connection->draining = true;
    proxy_loop_set_timer(connection->loop, &self->timer, rsp_min(self->timer.due, last_chance));
}

bool proxy_negotiate(proxy_inbound *connection, int fd, proxy_tls *tls)
{
    static const proxy_inbound_ops ops = {drain, give_up};
    proxy_loop *loop = connection->loop;
    negotiation *self = malloc(sizeof *self);
    proxy_socket *socket = self ? proxy_socket_open(loop, fd) : NULL;
    if (!socket)
        close(fd);
    if (!socket || (tls && !proxy_socket_accept_tls(socket, tls))) {
        proxy_socket_close(socket);
        free(self);
        return false;
    }
    *self = (negotiation){connection, socket, {on_timeout}, {&loop->memory}, .is_ready = !tls};
    connection->ops = &ops;
    connection->codec = self;
    connection->is_tls = tls != NULL;
    connection->accepted = loop->now;
    proxy_socket_own(socket, tls ? shake_hands : on_readable, self);
    proxy_socket_watch(socket, PROXY_READABLE);
    proxy_loop_set_timer(loop, &self->timer, loop->now + PROXY_HEAD_TIMEOUT);
    return true;
}
