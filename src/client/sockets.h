/* The sockets that libcurl or c-ares has asked us to watch. */
#ifndef RSP_CLIENT_SOCKETS_H
#define RSP_CLIENT_SOCKETS_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#define RSP_MAX_SOCKETS 8

typedef struct rsp_sockets {
    struct pollfd fds[RSP_MAX_SOCKETS];
    size_t count;
} rsp_sockets;

/* Adds or changes a socket; with neither `read` nor `write`, removes it. */
void rsp_sockets_watch(rsp_sockets *sockets, int fd, bool read, bool write);

#endif
