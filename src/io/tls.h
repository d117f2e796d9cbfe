/* TLS on both sides: what is trusted, what we present, which name must match, and resumption. */
#ifndef RSP_IO_TLS_H
#define RSP_IO_TLS_H

#include "policy/policy.h"

/* Certificates and rules, which all threads may share. */
typedef struct ssl_ctx_st proxy_tls;

/* Towards a dependency. It reads the files that the policy's tls settings name. NULL on failure. */
proxy_tls *proxy_tls_for_dependency(const respite_policy *policy, respite_error *error);

/* Whether one of those can serve both policies. */
bool proxy_tls_same(const respite_policy *a, const respite_policy *b);

/*
 * For callers, to whom it offers HTTP/2 and HTTP/1.1. With no `key` that is in `cert`; with a
 * `client_ca` they need a certificate. NULL on failure.
 */
proxy_tls *proxy_tls_for_listener(const char *cert, const char *key, const char *client_ca,
                                  respite_error *error);

/* Whether listeners under both policies ask the same of a caller. */
bool proxy_tls_admits_alike(const respite_policy *a, const respite_policy *b);

/* A new one has one holder, and each socket under it is another. Both accept NULL. */
proxy_tls *proxy_tls_hold(proxy_tls *tls);
void proxy_tls_drop(proxy_tls *tls);

/* What lets the next connection to a server resume. Start from {0}. It must outlive its sockets. */
typedef struct proxy_tls_ticket {
    struct ssl_session_st *session;
} proxy_tls_ticket;

void proxy_tls_ticket_clear(proxy_tls_ticket *ticket);

typedef struct proxy_tls_client {
    proxy_tls *tls;
    const char *host; /* a name or a numeric address */
    bool http2;       /* asks for it by ALPN */
    proxy_tls_ticket *ticket;
} proxy_tls_client;

/* For socket.c. NULL if memory ran out. */
struct ssl_st *proxy_tls_connect(const proxy_tls_client *client, int fd);
struct ssl_st *proxy_tls_accept(proxy_tls *tls, int fd);

#endif
