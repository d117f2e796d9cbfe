#include "dns/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

bool rsp_ip_is_same(const rsp_ip *a, const rsp_ip *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

rsp_ip_text rsp_ip_show(const rsp_ip *ip)
{
    rsp_ip_text shown;
    char bare[INET6_ADDRSTRLEN] = "";
    inet_ntop(ip->family, ip->bytes, bare, sizeof bare);
    snprintf(shown.text, sizeof shown.text, ip->family == AF_INET6 ? "[%s]" : "%s", bare);
    return shown;
}

socklen_t rsp_ip_socket_address(const rsp_ip *ip, int port, struct sockaddr *out)
{
    if (ip->family == AF_INET) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
        memcpy(&v4.sin_addr, ip->bytes, sizeof v4.sin_addr);
        memcpy(out, &v4, sizeof v4);
        return sizeof v4;
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
    memcpy(&v6.sin6_addr, ip->bytes, sizeof v6.sin6_addr);
    memcpy(out, &v6, sizeof v6);
    return sizeof v6;
}
