/* Gives c-ares the loop's sockets and timers. */
#include "io/resolver.h"

#include "base/units.h"
#include "dns/ttl.h"

#include <ares.h>
#include <stdlib.h>

/* A lost packet is sent again well within timeout.dns. The wait doubles with each round. */
#define RESEND_AFTER_MS 400
#define ROUNDS 4

typedef struct proxy_resolver_socket {
    uv_poll_t poll;
    proxy_resolver *resolver;
    ares_socket_t fd;
    LIST_ENTRY(proxy_resolver_socket) entry;
} resolver_socket;

static void schedule(proxy_resolver *resolver)
{
    struct timeval wait;
    respite_time due = RESPITE_NEVER;
    if (ares_timeout(resolver->channel, NULL, &wait))
        due = resolver->loop->now + wait.tv_sec * RESPITE_SECOND + wait.tv_usec * RSP_MICROSECOND +
              RESPITE_MILLISECOND;
    proxy_loop_set_timer(resolver->loop, &resolver->timer, due);
}

static void on_timer(proxy_timer *timer)
{
    proxy_resolver *resolver = PROXY_OWNER(timer, proxy_resolver, timer);
    ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    schedule(resolver);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    resolver_socket *socket = poll->data;
    proxy_loop_enter(poll->loop);
    if (status < 0) { /* libuv has stopped watching, and c-ares may go on using the socket */
        events = UV_READABLE | UV_WRITABLE;
        uv_poll_start(poll, UV_READABLE, on_poll);
    }
    ares_process_fd(socket->resolver->channel, events & UV_READABLE ? socket->fd : ARES_SOCKET_BAD,
                    events & UV_WRITABLE ? socket->fd : ARES_SOCKET_BAD);
    schedule(socket->resolver);
}

static resolver_socket *add_socket(proxy_resolver *resolver, ares_socket_t fd)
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
static void on_socket_state(void *context, ares_socket_t fd, int readable, int writable)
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

static bool open_channel(proxy_resolver *resolver)
{
    struct ares_options options = {.timeout = RESEND_AFTER_MS,
                                   .tries = ROUNDS,
                                   .sock_state_cb = on_socket_state,
                                   .sock_state_cb_data = resolver};
    int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
    resolver->timer.fire = on_timer;
    return ares_init_options(&resolver->channel, &options, given) == ARES_SUCCESS;
}

static void on_answer(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    proxy_lookup *lookup = context;
    proxy_address addresses[PROXY_MAX_ADDRESSES] = {0};
    proxy_found found = {addresses, .denied = status == ARES_ENOTFOUND || status == ARES_ENODATA};
    if (answer) {
        for (struct ares_addrinfo_node *node = answer->nodes;
             node && found.count < PROXY_MAX_ADDRESSES; node = node->ai_next) {
            proxy_address *address = &addresses[found.count++];
            address->size = node->ai_addrlen;
            memcpy(&address->v6, node->ai_addr, node->ai_addrlen);
        }
        found.ttl = rsp_ttl_of(answer);
        ares_freeaddrinfo(answer);
    }
    lookup->done(lookup, &found);
}

void proxy_resolve(proxy_resolver *resolver, const char *host, const char *port,
                   proxy_lookup *lookup)
{
    if (!resolver->channel && !open_channel(resolver)) {
        lookup->done(lookup, &(proxy_found){0});
        return;
    }
    struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NUMERICSERV | ARES_AI_NOSORT,
                                        .ai_family = AF_UNSPEC,
                                        .ai_socktype = SOCK_STREAM};
    ares_getaddrinfo(resolver->channel, host, port, &hints, on_answer, lookup);
    schedule(resolver);
}

void proxy_resolver_reset(proxy_resolver *resolver)
{
    if (!resolver->channel)
        return;
    ares_destroy(resolver->channel);
    resolver->channel = NULL;
    proxy_timers_remove(&resolver->loop->timers, &resolver->timer);
}
