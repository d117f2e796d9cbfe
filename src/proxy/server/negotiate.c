#include "proxy/server/negotiate.h"

#include "base/units.h"
#include "proxy/h1/h1.h"

#include <stdlib.h>
#include <unistd.h>

/* Stands in for the codec until that is known. */
typedef struct negotiation {
    proxy_inbound *connection;
    proxy_socket *socket;
    proxy_timer timer;
} negotiation;

static proxy_socket *end(negotiation *self)
{
    proxy_socket *socket = self->socket;
    proxy_timers_remove(&self->connection->loop->timers, &self->timer);
    free(self);
    return socket;
}

static void give_up(proxy_inbound *connection)
{
    proxy_socket_close(end(connection->codec));
    connection->closed(connection);
}

static void hand_over(negotiation *self, proxy_inbound_open *open, char *first, size_t size)
{
    proxy_inbound *connection = self->connection;
    proxy_socket *socket = end(self);
    if (open(connection, socket, first, size))
        return;
    proxy_socket_close(socket);
    connection->closed(connection);
}

static void on_ready(void *owner, int events)
{
    (void)events;
    negotiation *self = owner;
    ssize_t count = proxy_socket_read(self->socket);
    if (count > 0)
        hand_over(self, proxy_h1_inbound_open, self->connection->loop->scratch, (size_t)count);
    else if (count != PROXY_IO_AGAIN)
        give_up(self->connection);
}

/* HTTP/1.1 answers a silent caller with a 408. */
static void on_timeout(proxy_timer *timer)
{
    negotiation *self = PROXY_OWNER(timer, negotiation, timer);
    if (self->connection->draining)
        give_up(self->connection);
    else
        hand_over(self, proxy_h1_inbound_open, self->connection->loop->scratch, 0);
}

static void drain(proxy_inbound *connection)
{
    negotiation *self = connection->codec;
    respite_time last_chance = connection->loop->now + PROXY_LAST_CHANCE;
    connection->draining = true;
    proxy_loop_set_timer(connection->loop, &self->timer, rsp_min(self->timer.due, last_chance));
}

bool proxy_negotiate(proxy_inbound *connection, int fd, proxy_tls *tls)
{
    (void)tls;
    static const proxy_inbound_ops ops = {drain, give_up};
    proxy_loop *loop = connection->loop;
    negotiation *self = malloc(sizeof *self);
    proxy_socket *socket = self ? proxy_socket_open(loop, fd) : NULL;
    if (!socket) {
        free(self);
        close(fd);
        return false;
    }
    *self = (negotiation){connection, socket, .timer.fire = on_timeout};
    connection->ops = &ops;
    connection->codec = self;
    connection->accepted = loop->now;
    proxy_socket_own(socket, on_ready, self);
    proxy_socket_watch(socket, PROXY_READABLE);
    proxy_loop_set_timer(loop, &self->timer, loop->now + PROXY_HEAD_TIMEOUT);
    return true;
}
