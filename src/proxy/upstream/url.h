/* One entry of a dependency's `url`, taken apart. */
#ifndef PROXY_UPSTREAM_URL_H
#define PROXY_UPSTREAM_URL_H

#include "io/resolver.h"
#include "policy/policy.h"

typedef struct proxy_url {
    const char *text; /* borrowed */
    char *shown;      /* in metrics and logs */
    bool is_https;
    char *host, *port;     /* the host has no brackets */
    char *authority;       /* for the Host header */
    char *base;            /* a path that goes before every target, with no final slash; or "" */
    proxy_address address; /* its size is 0 for a name, which has to be looked up */
} proxy_url;

/* Free it either way. */
respite_code proxy_url_parse(proxy_url *url, const rsp_list *urls, size_t index,
                             respite_error *error);
void proxy_url_free(proxy_url *url);

#endif
