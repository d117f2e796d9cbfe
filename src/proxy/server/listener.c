/* Binds TCP and Unix sockets. Without SO_REUSEPORT, so that a port in use is an error. */
#include "proxy/server/listener.h"

#include "io/resolver.h"
#include "io/socket.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define BACKLOG 65535 /* The system lowers it to its own limit. */

static respite_code cannot_listen(respite_error *error, const char *shown, const char *why)
{
    return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot listen on %s: %s", shown, why);
}

static int bind_socket(const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (address->sa_family != AF_UNIX) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        proxy_socket_tune(fd, address);
    }
    if (bind(fd, address, size) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static void show_chosen_port(proxy_listener *listener)
{
    proxy_address bound = {.size = sizeof bound.v6};
    char *colon = strrchr(listener->shown, ':');
    if (colon && getsockname(listener->fd, &bound.any, &bound.size) == 0)
        snprintf(colon, sizeof listener->shown - (size_t)(colon - listener->shown), ":%u",
                 ntohs(bound.any.sa_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port));
}

/* Of a name's addresses, the first in IPv4: that is where most clients look for `localhost`. */
static const struct addrinfo *preferred(const struct addrinfo *found)
{
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        if (each->ai_family == AF_INET)
            return each;
    }
    return found;
}

static respite_code bind_tcp(proxy_listener *listener, const rsp_address *address,
                             respite_error *error)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int status = getaddrinfo(address->host, port, &hints, &found);
    if (status != 0)
        return cannot_listen(error, address->shown, gai_strerror(status));
    listener->fd = bind_socket(preferred(found)->ai_addr, preferred(found)->ai_addrlen);
    int why = errno;
    freeaddrinfo(found);
    if (listener->fd < 0)
        return cannot_listen(error, address->shown, strerror(why));
    show_chosen_port(listener);
    return RESPITE_OK;
}

/* A process that was killed leaves its socket's file behind, with nobody listening. */
static void remove_if_stale(const struct sockaddr_un *local)
{
    struct stat file;
    if (lstat(local->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)local, sizeof *local) != 0 && errno == ECONNREFUSED)
        unlink(local->sun_path);
    close(probe);
}

static respite_code bind_unix(proxy_listener *listener, const rsp_address *address,
                              respite_error *error)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    snprintf(local.sun_path, sizeof local.sun_path, "%s", address->path);
    remove_if_stale(&local);
    listener->fd = bind_socket((const struct sockaddr *)&local, sizeof local);
    if (listener->fd < 0)
        return cannot_listen(error, address->shown, strerror(errno));
    struct stat file;
    if (lstat(address->path, &file) == 0) {
        listener->path = strdup(address->path);
        listener->inode = file.st_ino;
    }
    return RESPITE_OK;
}

respite_code proxy_listener_bind(proxy_listener *listener, const rsp_address *address,
                                 respite_error *error)
{
    *listener = (proxy_listener){.fd = -1};
    snprintf(listener->shown, sizeof listener->shown, "%s", address->shown);
    return address->kind == RSP_ADDRESS_UNIX ? bind_unix(listener, address, error)
                                             : bind_tcp(listener, address, error);
}

respite_code proxy_listener_listen(const proxy_listener *listener, respite_error *error)
{
    if (listen(listener->fd, BACKLOG) != 0)
        return cannot_listen(error, listener->shown, strerror(errno));
    return RESPITE_OK;
}

void proxy_listener_forget(proxy_listener *listener)
{
    struct stat file;
    if (listener->path && lstat(listener->path, &file) == 0 && file.st_ino == listener->inode)
        unlink(listener->path);
    free(listener->path);
    listener->path = NULL;
}
