/* Binds TCP and Unix sockets. Without SO_REUSEPORT, so that a port in use is an error. */
#include "proxy/server/bind.h"

#include "io/socket.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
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

static void show_chosen_port(proxy_bound *bound)
{
    proxy_address own = {.size = sizeof own.v6};
    char *colon = strrchr(bound->shown, ':');
    if (colon && getsockname(bound->fd, &own.any, &own.size) == 0)
        snprintf(colon, sizeof bound->shown - (size_t)(colon - bound->shown), ":%u",
                 ntohs(own.any.sa_family == AF_INET ? own.v4.sin_port : own.v6.sin6_port));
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

static respite_code bind_tcp(proxy_bound *bound, const rsp_address *address, respite_error *error)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int status = getaddrinfo(address->host, port, &hints, &found);
    if (status != 0)
        return cannot_listen(error, address->shown, gai_strerror(status));
    bound->fd = bind_socket(preferred(found)->ai_addr, preferred(found)->ai_addrlen);
    int why = errno;
    freeaddrinfo(found);
    if (bound->fd < 0)
        return cannot_listen(error, address->shown, strerror(why));
    show_chosen_port(bound);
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

static respite_code bind_unix(proxy_bound *bound, const rsp_address *address, respite_error *error)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    snprintf(local.sun_path, sizeof local.sun_path, "%s", address->path);
    remove_if_stale(&local);
    bound->fd = bind_socket((const struct sockaddr *)&local, sizeof local);
    if (bound->fd < 0)
        return cannot_listen(error, address->shown, strerror(errno));
    struct stat file;
    if (lstat(address->path, &file) == 0) {
        bound->path = strdup(address->path);
        bound->inode = file.st_ino;
    }
    return RESPITE_OK;
}

respite_code proxy_bind(proxy_bound *bound, const rsp_address *address, respite_error *error)
{
    *bound = (proxy_bound){.fd = -1};
    snprintf(bound->shown, sizeof bound->shown, "%s", address->shown);
    return address->kind == RSP_ADDRESS_UNIX ? bind_unix(bound, address, error)
                                             : bind_tcp(bound, address, error);
}

respite_code proxy_bound_listen(const proxy_bound *bound, respite_error *error)
{
    if (listen(bound->fd, BACKLOG) != 0)
        return cannot_listen(error, bound->shown, strerror(errno));
    return RESPITE_OK;
}

void proxy_bound_forget(proxy_bound *bound)
{
    struct stat file;
    if (bound->path && lstat(bound->path, &file) == 0 && file.st_ino == bound->inode)
        unlink(bound->path);
    free(bound->path);
    bound->path = NULL;
}
