/* An address to listen on: host:port, [IPv6]:port or unix:PATH. */
#ifndef RSP_CONFIG_ADDRESS_H
#define RSP_CONFIG_ADDRESS_H

#include "config/document.h"

typedef enum rsp_address_kind {
    RSP_ADDRESS_NONE,
    RSP_ADDRESS_TCP,
    RSP_ADDRESS_UNIX
} rsp_address_kind;

typedef struct rsp_address {
    rsp_address_kind kind;
    uint16_t port; /* 0 asks for any free one */
    unsigned line; /* 0 if it came from a flag */
    char *host;    /* for TCP: a name or a numeric address, without brackets, for getaddrinfo() */
    char *path;    /* for a Unix socket; it fits in a sockaddr_un */
    char *shown;   /* as it was written, for messages */
} rsp_address;

/* Replaces `*address`, which a failure leaves as it was. A NULL entry changes nothing. */
respite_code rsp_entry_address(const rsp_entry *entry, rsp_address *address, respite_error *error);

/* Orders addresses; 0 if they are the same. */
int rsp_address_compare(const rsp_address *a, const rsp_address *b);

/* Whether a connection to this entry of `url` would reach a listener at `address`, by its text. */
bool rsp_address_is_behind(const rsp_address *address, const char *endpoint);

void rsp_address_free(rsp_address *address);

#endif
