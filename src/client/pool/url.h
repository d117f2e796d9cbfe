/* A request's URL, and the origin that it names. */
#ifndef RSP_CLIENT_POOL_URL_H
#define RSP_CLIENT_POOL_URL_H

#include "base/buffer.h"
#include "policy/url.h"

#include <respite/curl.h>

#define RSP_HOST_SIZE 256

typedef struct rsp_origin {
    bool secure;
    int port;
    char host[RSP_HOST_SIZE]; /* in ASCII; an IPv6 address has its brackets */
} rsp_origin;

typedef struct rsp_url {
    const char *text; /* NULL for none */
    char *owned;      /* `text`, unless that is borrowed */
    rsp_origin origin;
} rsp_url;

/*
 * Each of these three gives a valid http:// or https:// URL. An error shows no password or query,
 * and leaves nothing to free.
 */

/* Borrows `text`. */
respite_code rsp_url_parse(rsp_url *url, const char *text, respite_error *error);

/* `path` as it follows one of a dependency's endpoints. */
respite_code rsp_url_join(rsp_url *url, const char *endpoint, const char *path,
                          respite_error *error);

/* Where a Location header leads from `base`. */
respite_code rsp_url_resolve(rsp_url *url, const rsp_url *base, const char *location);

/* Appends `prefix` and that part, if the URL has it. */
void rsp_url_append_part(const rsp_url *url, CURLUPart part, const char *prefix, rsp_buffer *out);

void rsp_url_free(rsp_url *url);

bool rsp_origin_is_same(const rsp_origin *a, const rsp_origin *b);

/* Whether its host is an address already. */
bool rsp_origin_is_numeric(const rsp_origin *origin);

/* The proxy that libcurl's variables offer for it, or NULL. no_proxy is left to libcurl. */
const char *rsp_origin_proxy(const rsp_origin *origin);

/* The host and port of such a proxy. */
bool rsp_proxy_parse(const char *proxy, rsp_origin *origin);

#endif
