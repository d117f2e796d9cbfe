/* One entry of a dependency's `url` or `backup`, taken apart. */
#ifndef PROXY_UPSTREAM_URL_H
#define PROXY_UPSTREAM_URL_H

#include "io/address.h"
#include "policy/policy.h"
#include "proxy/exchange/stream.h"

typedef struct proxy_url {
    proxy_destination destination; /* its strings are owned */
    const char *text;              /* borrowed */
    char *host;                    /* with no brackets */
    int port;
    proxy_address address; /* its size is 0 for a name, which has to be looked up */
} proxy_url;

/* Free it either way. */
respite_code proxy_url_parse(proxy_url *url, const rsp_list *urls, size_t index,
                             respite_error *error);
void proxy_url_free(proxy_url *url);

#endif
