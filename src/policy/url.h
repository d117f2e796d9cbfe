/* Entries of the `url` setting, which the settings table has already checked. */
#ifndef RSP_POLICY_URL_H
#define RSP_POLICY_URL_H

#include "policy/policy.h"

/* The path in "unix:PATH", or NULL for any other text. */
const char *rsp_endpoint_socket(const char *endpoint);

/* Borrowed from an http:// or https:// endpoint. */
typedef struct rsp_endpoint_parts {
    bool is_https;
    rsp_text authority, host; /* the host has no brackets */
    uint16_t port;            /* the scheme's, if none is written */
    rsp_text path;
} rsp_endpoint_parts;

rsp_endpoint_parts rsp_endpoint_split(const char *endpoint);

/*
 * How one of `urls` is named in metrics and logs, to free(); NULL if memory ran out. Some APIs take
 * a token in the path, so that is hidden, and its place in a list keeps it apart from the others.
 */
char *rsp_endpoint_label(const rsp_list *urls, const char *endpoint);

#endif
