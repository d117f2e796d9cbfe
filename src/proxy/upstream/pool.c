/* Opens links, keeps the idle ones, and closes those that have been idle too long. */
#include "proxy/upstream/pool.h"

#include "base/units.h"
#include "http/request.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static rsp_endpoint *hold_endpoint(const proxy_peer *peer)
{
    if (peer->url->address.size > 0)
        return rsp_endpoint_hold(peer->service->dependency, peer->url->shown);
    char address[INET6_ADDRSTRLEN];
    char *label = NULL;
    proxy_address_show(&peer->address, address);
    if (asprintf(&label, "%s (%s)", peer->url->shown, address) < 0)
        return NULL;
    rsp_endpoint *endpoint = rsp_endpoint_hold(peer->service->dependency, label);
    free(label);
    return endpoint;
}

proxy_peer *proxy_peer_new(proxy_loop *loop, const proxy_service *service, const proxy_url *url,
                           const proxy_address *address, int64_t idle_share)
{
    proxy_peer *peer = malloc(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (proxy_peer){loop, service, url, *address, .holders = 1, .idle_share = idle_share};
    peer->endpoint = hold_endpoint(peer);
    if (peer->endpoint)
        return peer;
    free(peer);
    return NULL;
}

static void drop_peer(proxy_peer *peer)
{
    if (--peer->holders > 0)
        return;
    rsp_endpoint_drop(peer->service->dependency, peer->endpoint);
    free(peer);
}

static void close_socket(proxy_link *link)
{
    proxy_timers_remove(&link->peer->loop->timers, &link->timer);
    proxy_socket_close(&link->socket, link);
}

void proxy_link_close(proxy_link *link)
{
    close_socket(link);
    drop_peer(link->peer);
}

static void leave_pool(proxy_link *link)
{
    LIST_REMOVE(link, entry);
    link->peer->idle_count--;
    proxy_loop_set_timer(link->peer->loop, &link->timer, RESPITE_NEVER);
}

/* A peer that has idle links is not retired, so this is never its last holder. */
static void close_idle(proxy_link *link)
{
    leave_pool(link);
    close_socket(link);
    link->peer->holders--;
}

void proxy_peer_retire(proxy_peer *peer)
{
    while (!LIST_EMPTY(&peer->idle))
        close_idle(LIST_FIRST(&peer->idle));
    peer->retired = true;
}

void proxy_peer_free(proxy_peer *peer)
{
    proxy_peer_retire(peer);
    drop_peer(peer);
}

/* Anything but TLS's own messages means that the server has closed it, or is out of step. */
static void on_idle_ready(proxy_socket *socket, int events)
{
    (void)events;
    if (proxy_socket_read(socket) == PROXY_IO_AGAIN)
        proxy_socket_watch(socket, UV_READABLE);
    else
        close_idle(PROXY_OWNER(socket, proxy_link, socket));
}

static void on_idle_timer(proxy_timer *timer)
{
    proxy_link *link = PROXY_OWNER(timer, proxy_link, timer);
    proxy_peer *peer = link->peer;
    if (peer->loop->now >= link->idle_until || peer->idle_count > peer->idle_share)
        close_idle(link);
    else
        proxy_loop_set_timer(peer->loop, timer, link->idle_until);
}

void proxy_link_rest(proxy_link *link, const respite_policy *policy, respite_time server_idle)
{
    proxy_peer *peer = link->peer;
    if (peer->retired) {
        proxy_link_close(link);
        return;
    }
    respite_time now = peer->loop->now;
    link->server_idle = server_idle;
    link->idle_since = now;
    link->idle_until = rsp_add(now, rsp_idle_limit(policy, RESPITE_REPEATABLE, server_idle));
    link->socket.ready = on_idle_ready;
    proxy_socket_watch(&link->socket, UV_READABLE);
    proxy_loop_set_timer(peer->loop, &link->timer,
                         rsp_min(link->idle_until, now + RSP_SURPLUS_IDLE));
    LIST_INSERT_HEAD(&peer->idle, link, entry);
    peer->idle_count++;
}

proxy_link *proxy_peer_take_idle(proxy_peer *peer, const respite_policy *policy, unsigned flags)
{
    proxy_link *link = LIST_FIRST(&peer->idle);
    if (!link ||
        peer->loop->now - link->idle_since >= rsp_idle_limit(policy, flags, link->server_idle))
        return NULL;
    leave_pool(link);
    return link;
}

static int start_connecting(const proxy_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (address->any.sa_family != AF_UNIX)
        proxy_socket_tune(fd, &address->any);
    if (connect(fd, &address->any, address->size) == 0 || errno == EINPROGRESS)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

proxy_link *proxy_peer_connect(proxy_peer *peer)
{
    int fd = start_connecting(&peer->address);
    if (fd < 0)
        return NULL;
    proxy_link *link = calloc(1, sizeof *link);
    if (!link || !proxy_socket_open(&link->socket, peer->loop, fd, NULL)) {
        free(link);
        close(fd);
        errno = ENOMEM;
        return NULL;
    }
    link->peer = peer;
    link->timer.fire = on_idle_timer;
    peer->holders++;
    return link;
}

int proxy_link_connect_error(const proxy_link *link)
{
    int error = 0;
    socklen_t size = sizeof error;
    return getsockopt(link->socket.fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}
