/* TLS towards dependencies: what is trusted, what we present, and which name must match. */
#ifndef RSP_IO_TLS_H
#define RSP_IO_TLS_H

#include "policy/policy.h"

#include <openssl/types.h>

/* Reads the files that the policy's tls settings name. SSL_CTX_free() frees the result. */
SSL_CTX *proxy_tls_context(const respite_policy *policy, respite_error *error);

/* Whether one context can serve both policies. */
bool proxy_tls_same(const respite_policy *a, const respite_policy *b);

/* A client's session on `fd` for a name or a numeric address. NULL if memory ran out. */
SSL *proxy_tls_session(SSL_CTX *context, int fd, const char *host);

#endif
