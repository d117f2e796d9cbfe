/*
 * The floor under any proxy's cost: it joins each caller to a connection of its own, and copies
 * bytes. It parses nothing, keeps no time, and blocks in its writes.
 *
 * Usage: bench-relay PORT SERVICE_PORT, both on loopback.
 */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define MOST_DESCRIPTORS 65536

static int other_end[MOST_DESCRIPTORS]; /* 0 once the pair has closed */

static int must(int result, const char *what)
{
    if (result < 0 || result >= MOST_DESCRIPTORS) {
        perror(what);
        exit(EXIT_FAILURE);
    }
    return result;
}

static struct sockaddr_in loopback(const char *port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int new_socket(void)
{
    int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static void watch(int poller, int fd)
{
    must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}), "epoll");
}

static void join(int poller, int listener, const struct sockaddr_in *service)
{
    int caller = must(accept(listener, NULL, NULL), "accept"), upstream = new_socket();
    must(connect(upstream, (const struct sockaddr *)service, sizeof *service), "connect");
    other_end[caller] = upstream;
    other_end[upstream] = caller;
    watch(poller, caller);
    watch(poller, upstream);
}

static void copy_from(int fd)
{
    static char bytes[64 * 1024];
    int to = other_end[fd];
    ssize_t count = to ? recv(fd, bytes, sizeof bytes, MSG_DONTWAIT) : 0;
    if (!to || (count < 0 && errno == EAGAIN) ||
        (count > 0 && send(to, bytes, (size_t)count, MSG_NOSIGNAL) == count))
        return;
    other_end[fd] = other_end[to] = 0;
    close(fd);
    close(to);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    struct sockaddr_in own = loopback(argv[1]), service = loopback(argv[2]);
    int listener = new_socket(), poller = must(epoll_create1(0), "epoll");
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    must(bind(listener, (struct sockaddr *)&own, sizeof own), "bind");
    must(listen(listener, SOMAXCONN), "listen");
    watch(poller, listener);
    for (;;) {
        struct epoll_event events[1024];
        int count = epoll_wait(poller, events, sizeof events / sizeof *events, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == listener)
                join(poller, listener, &service);
            else
                copy_from(events[i].data.fd);
        }
    }
}
