/*
 * Listening sockets that the process was started with: from a socket unit of systemd, or from its
 * predecessor in an upgrade. Each is matched to the configuration by its address.
 */
#ifndef PROXY_SERVER_INHERITED_H
#define PROXY_SERVER_INHERITED_H

#include "base/buffer.h"
#include "io/address.h"

/*
 * Its first line is the descriptor of a channel to the predecessor. Each other is a socket's
 * descriptor, a space, and a kind; a port that the system chose is followed by whose it is. A
 * release must go on reading what earlier ones write.
 */
#define PROXY_HANDOVER_VARIABLE "RESPITE_HANDOVER"

typedef enum proxy_socket_kind {
    PROXY_SOCKET_FIXED = 'f',
    PROXY_SOCKET_ANY_PORT = 'a',
    PROXY_SOCKET_MANAGED = 'm' /* systemd's, which it keeps open whatever we do */
} proxy_socket_kind;

typedef struct proxy_inherited_socket {
    int fd; /* -1 once it is taken. A managed one stays, for later reloads and successors */
    proxy_socket_kind kind;
    char *owner; /* a dependency's name, or "" for the admin port */
    bool is_used;
    proxy_address address;
} proxy_inherited_socket;

typedef struct proxy_inherited {
    proxy_inherited_socket *sockets;
    size_t count;
    int channel; /* -1 with no predecessor */
    pid_t predecessor;
} proxy_inherited;

/* Takes its variables out of the environment, so call it before any thread starts. */
respite_code proxy_inherited_read(proxy_inherited *inherited, respite_error *error);

/* A descriptor, now the caller's, that listens at `wanted` for `owner`; or -1. */
int proxy_inherited_take(proxy_inherited *inherited, const proxy_address *wanted, const char *owner,
                         bool *is_managed);

/* Whether a predecessor is still running, and so waits to hear that we are ready. */
bool proxy_inherited_has_predecessor(const proxy_inherited *inherited);

/*
 * Tells any predecessor to drain, and closes those of its sockets that were not taken. False if it
 * has given up waiting, and goes on serving.
 */
bool proxy_inherited_take_over(proxy_inherited *inherited);

void proxy_inherited_free(proxy_inherited *inherited);

#endif
