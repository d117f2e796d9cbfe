/* The address of a socket. */
#ifndef RSP_IO_ADDRESS_H
#define RSP_IO_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

typedef struct proxy_address {
    socklen_t size;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
} proxy_address;

/* The numeric host of an IP address, or "". */
void proxy_address_show(const proxy_address *address, char text[INET6_ADDRSTRLEN]);

/* For IP addresses alone. The port is in the host's byte order. */
uint16_t proxy_address_port(const proxy_address *address);
bool proxy_address_is_wildcard(const proxy_address *address);
bool proxy_address_same_host(const proxy_address *a, const proxy_address *b);

#endif
