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

respite_code proxy_cannot_listen(respite_error *error, const char *shown, const char *why)
{
    return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot listen on %s: %s", shown, why);
}

static int bind_socket(const proxy_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (address->any.sa_family != AF_UNIX) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        proxy_socket_tune(fd, &address->any);
    }
    if (bind(fd, &address->any, address->size) == 0)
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
                 proxy_address_port(&own));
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

respite_code proxy_resolve_listen(const rsp_address *address, proxy_address *resolved,
                                  respite_error *error)
{
    *resolved = (proxy_address){sizeof resolved->local, .local.sun_family = AF_UNIX};
    if (address->kind == RSP_ADDRESS_UNIX) {
        snprintf(resolved->local.sun_path, sizeof resolved->local.sun_path, "%s", address->path);
        return RESPITE_OK;
    }
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int status = getaddrinfo(address->host, port, &hints, &found);
    if (status != 0)
        return proxy_cannot_listen(error, address->shown, gai_strerror(status));
    resolved->size = preferred(found)->ai_addrlen;
    memcpy(&resolved->v6, preferred(found)->ai_addr, resolved->size);
    freeaddrinfo(found);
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

/* Any user may connect, as to a port on loopback. The folder's permissions can narrow that. */
static void note_file(proxy_bound *bound, const char *path)
{
    struct stat file;
    if (lstat(path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    if (!bound->is_shared)
        chmod(path, 0666);
    bound->path = strdup(path);
    bound->inode = file.st_ino;
}

respite_code proxy_bind(proxy_bound *bound, const rsp_address *address, const char *owner,
                        proxy_inherited *inherited, respite_error *error)
{
    proxy_address resolved;
    bool is_unix = address->kind == RSP_ADDRESS_UNIX, is_managed = false;
    if (proxy_resolve_listen(address, &resolved, error) != RESPITE_OK)
        return RESPITE_ERROR_SYSTEM;
    int fd = proxy_inherited_take(inherited, &resolved, owner, &is_managed);
    if (fd < 0 && is_unix)
        remove_if_stale(&resolved.local);
    *bound = (proxy_bound){fd >= 0 ? fd : bind_socket(&resolved), PROXY_SOCKET_FIXED, fd >= 0};
    if (bound->fd < 0)
        return proxy_cannot_listen(error, address->shown, strerror(errno));
    if (is_managed)
        bound->kind = PROXY_SOCKET_MANAGED;
    else if (!is_unix && address->port == 0)
        bound->kind = PROXY_SOCKET_ANY_PORT;
    snprintf(bound->shown, sizeof bound->shown, "%s", address->shown);
    if (is_unix)
        note_file(bound, address->path);
    else
        show_chosen_port(bound);
    return RESPITE_OK;
}

respite_code proxy_bound_listen(const proxy_bound *bound, respite_error *error)
{
    if (listen(bound->fd, BACKLOG) != 0)
        return proxy_cannot_listen(error, bound->shown, strerror(errno));
    return RESPITE_OK;
}

void proxy_bound_forget(proxy_bound *bound)
{
    struct stat file;
    if (bound->path && !bound->is_shared && lstat(bound->path, &file) == 0 &&
        file.st_ino == bound->inode)
        unlink(bound->path);
    free(bound->path);
    bound->path = NULL;
}
