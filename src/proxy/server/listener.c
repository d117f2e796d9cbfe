#include "proxy/server/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ACCEPTS_AT_ONCE 64
#define PAUSE_AFTER_ERROR (50 * RESPITE_MILLISECOND)

int proxy_listener_accept(const proxy_listener *listener, proxy_address *from)
{
    *from = (proxy_address){.size = sizeof from->local};
    return accept4(listener->bound.fd, &from->any, &from->size, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

/* Returns whether more may be waiting. After an error it pauses, or the loop would spin. */
static bool accept_one(proxy_listener *listener)
{
    proxy_address from;
    int fd = proxy_listener_accept(listener, &from);
    int error = errno;
    if (fd >= 0) {
        listener->accepted(listener, fd, &from);
        return true;
    }
    bool is_exhausted = error == EMFILE || error == ENFILE;
    if (error == ECONNABORTED ||
        (is_exhausted && listener->exhausted && listener->exhausted(listener)))
        return true;
    if (error != EAGAIN) {
        proxy_loop *loop = listener->loop;
        proxy_socket_watch(listener->socket, 0);
        proxy_loop_set_timer(loop, &listener->retry, loop->now + PAUSE_AFTER_ERROR);
    }
    return false;
}

static void accept_many(proxy_listener *listener, int most)
{
    for (int i = 0; i < most && listener->is_accepting && accept_one(listener); i++)
        continue;
}

static void on_ready(void *listener, int events)
{
    (void)events;
    accept_many(listener, ACCEPTS_AT_ONCE);
}

void proxy_listener_set_accepting(proxy_listener *listener, bool is_accepting)
{
    listener->is_accepting = is_accepting;
    proxy_socket_watch(listener->socket, is_accepting ? PROXY_READABLE : 0);
}

static void retry(proxy_timer *timer)
{
    proxy_listener *listener = PROXY_OWNER(timer, proxy_listener, retry);
    proxy_listener_set_accepting(listener, listener->is_accepting);
}

proxy_listener *proxy_listener_open(proxy_loop *loop, const rsp_address *address, const char *owner,
                                    proxy_inherited *inherited, respite_error *error)
{
    proxy_bound bound;
    if (proxy_bind(&bound, address, owner, inherited, error) != RESPITE_OK)
        return NULL;
    proxy_listener *listener = malloc(sizeof *listener);
    proxy_socket *socket = listener ? proxy_socket_open(loop, bound.fd) : NULL;
    if (socket) {
        *listener =
            (proxy_listener){.bound = bound, .loop = loop, .socket = socket, .retry.fire = retry};
        proxy_socket_own(socket, on_ready, listener);
        return listener;
    }
    rsp_fail_memory(error);
    free(listener);
    close(bound.fd);
    proxy_bound_forget(&bound);
    return NULL;
}

void proxy_listener_close(proxy_listener *listener)
{
    if (!listener)
        return;
    accept_many(listener, listener->bound.is_shared ? 0 : SOMAXCONN);
    proxy_tls_drop(listener->tls);
    proxy_timers_remove(&listener->loop->timers, &listener->retry);
    proxy_bound_forget(&listener->bound);
    proxy_socket_close(listener->socket);
    free(listener);
}
