/* Starts the program anew with our listening sockets, and waits until it is ready or has failed. */
#ifndef PROXY_SERVER_UPGRADE_H
#define PROXY_SERVER_UPGRADE_H

#include "io/socket.h"
#include "proxy/server/inherited.h"

/* Start from zero, and set the first part. */
typedef struct proxy_upgrade {
    proxy_loop *loop;
    /* `trouble` is NULL if the successor is serving, and otherwise says why it never will. */
    void (*ended)(struct proxy_upgrade *upgrade, pid_t successor, const char *trouble);

    pid_t successor; /* 0 unless one is starting */
    proxy_socket *channel;
    proxy_timer timer;
    bool is_overdue;
    rsp_buffer sockets, descriptors;
} proxy_upgrade;

/* Adds a socket for the next start to hand over. */
void proxy_upgrade_offer(proxy_upgrade *upgrade, int fd, proxy_socket_kind kind, const char *owner);

/* `ended` follows, unless this fails or the upgrade is cancelled. */
respite_code proxy_upgrade_start(proxy_upgrade *upgrade, char *const *command_line,
                                 respite_error *error);

/* For SIGCHLD. */
void proxy_upgrade_reap(proxy_upgrade *upgrade);

/* Stops a successor that is starting, if there is one. */
void proxy_upgrade_cancel(proxy_upgrade *upgrade);

#endif
