/* How long a name's addresses hold, for the client and the proxy alike. */
#ifndef RSP_DNS_TTL_H
#define RSP_DNS_TTL_H

#include "base/units.h"

#include <ares.h>

/* /etc/hosts has no TTL, and some servers give 0: neither should cost a lookup on every call. */
static inline respite_time rsp_ttl_of(const struct ares_addrinfo *found)
{
    int64_t seconds = INT32_MAX;
    for (const struct ares_addrinfo_cname *alias = found->cnames; alias; alias = alias->next)
        seconds = rsp_min(seconds, alias->ttl);
    for (const struct ares_addrinfo_node *node = found->nodes; node; node = node->ai_next)
        seconds = rsp_min(seconds, node->ai_ttl);
    return rsp_max(seconds, 1) * RESPITE_SECOND;
}

#endif
