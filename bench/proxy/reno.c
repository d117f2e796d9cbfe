/*
 * Preloaded into every program of the benchmark. Respite chooses Reno on loopback, which costs less
 * than the BBR that some hosts have as their default, so the others get it too.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int socket(int domain, int type, int protocol)
{
    static const char reno[] = "reno";
    int fd = (int)syscall(SYS_socket, domain, type, protocol);
    if (fd >= 0 && (domain == AF_INET || domain == AF_INET6) && (type & SOCK_STREAM))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, reno, sizeof reno - 1);
    return fd;
}
