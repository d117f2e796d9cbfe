#include "client/sockets.h"

void rsp_sockets_watch(rsp_sockets *sockets, int fd, bool read, bool write)
{
    size_t at = 0;
    while (at < sockets->count && sockets->fds[at].fd != fd)
        at++;
    if (at < sockets->count)
        sockets->fds[at] = sockets->fds[--sockets->count];

    /* Only a long list of silent name servers could fill it, and their timeouts still run. */
    short events = (short)((read ? POLLIN : 0) | (write ? POLLOUT : 0));
    if (events && sockets->count < RSP_MAX_SOCKETS)
        sockets->fds[sockets->count++] = (struct pollfd){.fd = fd, .events = events};
}
