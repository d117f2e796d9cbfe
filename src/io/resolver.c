/* Gives a lookup the loop's sockets and timers. */
#include "io/resolver.h"

#include <stdlib.h>

typedef struct proxy_resolver_socket {
    uv_poll_t poll;
    proxy_resolver *resolver;
    int fd;
    LIST_ENTRY(proxy_resolver_socket) entry;
} resolver_socket;

void proxy_resolver_cancel(proxy_resolver *resolver)
{
    rsp_lookup_free(resolver->lookup);
    resolver->lookup = NULL;
    proxy_timers_remove(&resolver->loop->timers, &resolver->timer);
}

/* The timer is always ahead, since one that is due would fire again at once. */
static void finish_or_wait(proxy_resolver *resolver)
{
    proxy_loop *loop = resolver->loop;
    const rsp_lookup_result *result = rsp_lookup_result_of(resolver->lookup);
    if (result) {
        resolver->done(resolver, result);
        proxy_resolver_cancel(resolver);
    } else {
        respite_time due = rsp_lookup_due(resolver->lookup, loop->now);
        proxy_loop_set_timer(loop, &resolver->timer, due > loop->now ? due : loop->now + 1);
    }
}

static void drive(proxy_resolver *resolver, int readable, int writable)
{
    rsp_lookup_drive(resolver->lookup, readable, writable, resolver->loop->now);
    finish_or_wait(resolver);
}

static void on_timer(proxy_timer *timer)
{
    drive(PROXY_OWNER(timer, proxy_resolver, timer), -1, -1);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    resolver_socket *socket = poll->data;
    proxy_loop_enter(poll->loop);
    if (status < 0) { /* libuv has stopped watching, and the lookup may go on using the socket */
        events = UV_READABLE | UV_WRITABLE;
        uv_poll_start(poll, UV_READABLE, on_poll);
    }
    drive(socket->resolver, events & UV_READABLE ? socket->fd : -1,
          events & UV_WRITABLE ? socket->fd : -1);
}

static resolver_socket *add_socket(proxy_resolver *resolver, int fd)
{
    resolver_socket *socket = malloc(sizeof *socket);
    if (!socket || uv_poll_init(&resolver->loop->uv, &socket->poll, fd) != 0) {
        free(socket);
        return NULL;
    }
    socket->poll.data = socket;
    socket->resolver = resolver;
    socket->fd = fd;
    LIST_INSERT_HEAD(&resolver->sockets, socket, entry);
    return socket;
}

static void free_socket(uv_handle_t *handle)
{
    free(handle->data);
}

/* A socket that cannot be watched costs its lookups a timeout. */
static void on_socket_state(void *context, int fd, bool readable, bool writable)
{
    proxy_resolver *resolver = context;
    resolver_socket *socket = LIST_FIRST(&resolver->sockets);
    while (socket && socket->fd != fd)
        socket = LIST_NEXT(socket, entry);
    int events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
    if (events != 0 && (socket || (socket = add_socket(resolver, fd)))) {
        uv_poll_start(&socket->poll, events, on_poll);
    } else if (socket) {
        LIST_REMOVE(socket, entry);
        uv_close((uv_handle_t *)&socket->poll, free_socket);
    }
}

void proxy_resolve(proxy_resolver *resolver, const char *host, respite_time patience)
{
    resolver->timer.fire = on_timer;
    resolver->lookup =
        rsp_lookup_start(host, patience, resolver->loop->now, on_socket_state, resolver);
    if (resolver->lookup)
        finish_or_wait(resolver);
    else
        resolver->done(resolver, NULL);
}
