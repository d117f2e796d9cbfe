#include "proxy/server/inherited.h"

#include "base/units.h"
#include "io/socket.h"
#include "proxy/telemetry/log.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_MANAGED 3 /* sd_listen_fds(3) */
#define MOST_DESCRIPTORS (1 << 20)

/* ---- Reading ---- */

static int read_descriptor(rsp_text text)
{
    int64_t fd = 0;
    return rsp_parse_count(text, &fd) && fd < MOST_DESCRIPTORS &&
                   fcntl((int)fd, F_SETFD, FD_CLOEXEC) == 0
               ? (int)fd
               : -1;
}

static int option_of(int fd, int option)
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 ? value : -1;
}

static void add(rsp_buffer *sockets, int fd, proxy_socket_kind kind, rsp_text owner)
{
    proxy_inherited_socket added = {fd, kind, .address.size = sizeof added.address.local};
    if (option_of(fd, SO_ACCEPTCONN) != 1 || option_of(fd, SO_TYPE) != SOCK_STREAM ||
        getsockname(fd, &added.address.any, &added.address.size) != 0) {
        proxy_log("warning: inherited descriptor %d is ignored: it is no listening stream", fd);
        return;
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    if (added.address.any.sa_family != AF_UNIX)
        proxy_socket_tune(fd, &added.address.any);
    sockets->failed |= !(added.owner = strndup(owner.data, owner.size));
    rsp_buffer_append(sockets, &added, sizeof added);
    if (sockets->failed)
        free(added.owner);
}

static int64_t count_in(const char *variable)
{
    const char *text = getenv(variable);
    int64_t count = 0;
    return text && rsp_parse_count(rsp_text_of(text), &count) ? count : 0;
}

static void read_managed(rsp_buffer *sockets)
{
    int64_t count = count_in("LISTEN_PID") == getpid() ? count_in("LISTEN_FDS") : 0;
    for (int fd = FIRST_MANAGED; fd - FIRST_MANAGED < count && fcntl(fd, F_GETFD) >= 0; fd++)
        add(sockets, fd, PROXY_SOCKET_MANAGED, rsp_text_of(""));
}

/*
 * libcurl's sockets stay open across an exec, and would pile up with each upgrade. Those that were
 * meant for us have been marked by now.
 */
static void close_stray_sockets(void)
{
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *each = NULL; folder && (each = readdir(folder));) {
        int64_t fd = 0;
        if (rsp_parse_count(rsp_text_of(each->d_name), &fd) && fd > STDERR_FILENO &&
            fcntl((int)fd, F_GETFD) == 0 && option_of((int)fd, SO_TYPE) >= 0)
            close((int)fd);
    }
    if (folder)
        closedir(folder);
}

static void read_handover(proxy_inherited *inherited, rsp_text lines, rsp_buffer *sockets)
{
    inherited->channel = read_descriptor(rsp_text_split(&lines, '\n'));
    inherited->predecessor = getppid();
    while (lines.size > 0) {
        rsp_text rest = rsp_text_split(&lines, '\n');
        int fd = read_descriptor(rsp_text_split(&rest, ' '));
        if (fd >= 0 && rest.size > 0)
            add(sockets, fd, (proxy_socket_kind)rest.data[0], rsp_text_skip(rest, 1));
    }
    close_stray_sockets();
}

respite_code proxy_inherited_read(proxy_inherited *inherited, respite_error *error)
{
    static const char *const variables[] = {PROXY_HANDOVER_VARIABLE, "LISTEN_PID", "LISTEN_FDS",
                                            "LISTEN_FDNAMES"};
    const char *handover = getenv(PROXY_HANDOVER_VARIABLE);
    rsp_buffer sockets = {0};
    *inherited = (proxy_inherited){.channel = -1};
    if (handover)
        read_handover(inherited, rsp_text_of(handover), &sockets);
    else
        read_managed(&sockets);
    for (size_t i = 0; i < RSP_COUNT(variables); i++)
        unsetenv(variables[i]);
    inherited->sockets = (void *)sockets.data;
    inherited->count = sockets.size / sizeof *inherited->sockets;
    return sockets.failed ? rsp_fail_memory(error) : RESPITE_OK;
}

/* ---- Matching ---- */

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* A socket unit's bare port is [::], for IPv4 as well, which people write here as 0.0.0.0. */
static bool matches(const proxy_inherited_socket *socket, const proxy_address *wanted,
                    const char *owner)
{
    const proxy_address *own = &socket->address;
    if (own->any.sa_family == AF_UNIX || wanted->any.sa_family == AF_UNIX)
        return own->any.sa_family == wanted->any.sa_family &&
               is_same_file(own->local.sun_path, wanted->local.sun_path);
    if (proxy_address_port(wanted) == 0)
        return socket->kind == PROXY_SOCKET_ANY_PORT && proxy_address_same_host(own, wanted) &&
               strcmp(socket->owner, owner) == 0;
    return proxy_address_port(own) == proxy_address_port(wanted) &&
           (proxy_address_same_host(own, wanted) ||
            (socket->kind == PROXY_SOCKET_MANAGED && proxy_address_is_wildcard(own) &&
             proxy_address_is_wildcard(wanted)));
}

int proxy_inherited_take(proxy_inherited *inherited, const proxy_address *wanted, const char *owner,
                         bool *is_managed)
{
    for (size_t i = 0; i < inherited->count; i++) {
        proxy_inherited_socket *socket = &inherited->sockets[i];
        int fd = socket->fd;
        if (fd < 0 || !matches(socket, wanted, owner))
            continue;
        socket->is_used = true;
        *is_managed = socket->kind == PROXY_SOCKET_MANAGED;
        if (*is_managed)
            return fcntl(fd, F_DUPFD_CLOEXEC, 0);
        socket->fd = -1;
        return fd;
    }
    return -1;
}

/* ---- Taking over ---- */

bool proxy_inherited_has_predecessor(const proxy_inherited *inherited)
{
    return inherited->channel >= 0 && getppid() == inherited->predecessor;
}

static void give_up(proxy_inherited_socket *socket)
{
    const proxy_address *address = &socket->address;
    bool is_unix = address->any.sa_family == AF_UNIX;
    if (socket->kind != PROXY_SOCKET_MANAGED) {
        if (is_unix)
            unlink(address->local.sun_path);
        close(socket->fd);
        socket->fd = -1;
        return;
    }
    char host[INET6_ADDRSTRLEN];
    proxy_address_show(address, host);
    proxy_log("warning: the socket unit listens on %s:%s, which is neither a `listen` nor `admin`",
              is_unix ? "unix" : host,
              is_unix ? address->local.sun_path
                      : rsp_show_decimal(proxy_address_port(address), 1).text);
}

bool proxy_inherited_take_over(proxy_inherited *inherited)
{
    if (proxy_inherited_has_predecessor(inherited) &&
        send(inherited->channel, "", 1, MSG_NOSIGNAL) != 1 &&
        proxy_inherited_has_predecessor(inherited))
        return false;
    if (inherited->channel >= 0)
        close(inherited->channel);
    inherited->channel = -1;
    for (size_t i = 0; i < inherited->count; i++) {
        if (!inherited->sockets[i].is_used)
            give_up(&inherited->sockets[i]);
    }
    return true;
}

void proxy_inherited_free(proxy_inherited *inherited)
{
    for (size_t i = 0; i < inherited->count; i++) {
        if (inherited->sockets[i].fd >= 0)
            close(inherited->sockets[i].fd);
        free(inherited->sockets[i].owner);
    }
    free(inherited->sockets);
}
