/* An IP address, as a name server gives it. */
#ifndef RSP_DNS_ADDRESS_H
#define RSP_DNS_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>

typedef struct rsp_ip {
    sa_family_t family;      /* AF_INET or AF_INET6; 0 for no address */
    unsigned char bytes[16]; /* in network order; those that IPv4 leaves over are 0 */
} rsp_ip;

bool rsp_ip_is_same(const rsp_ip *a, const rsp_ip *b);

/* As it stands in a URL: IPv6 has brackets. */
typedef struct rsp_ip_text {
    char text[INET6_ADDRSTRLEN + 2];
} rsp_ip_text;

rsp_ip_text rsp_ip_show(const rsp_ip *ip);

/* Fills in what connect() takes, and returns its size. `out` has room for a sockaddr_in6. */
socklen_t rsp_ip_socket_address(const rsp_ip *ip, int port, struct sockaddr *out);

#endif
