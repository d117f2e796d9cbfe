/* What a caller's head asks for, and the head that an attempt sends in its place. No I/O. */
#ifndef PROXY_EXCHANGE_REQUEST_H
#define PROXY_EXCHANGE_REQUEST_H

#include "proxy/h1/parser.h"

#include <respite/respite.h>

/* Why the proxy itself turns a request down. */
typedef struct proxy_refusal {
    int status; /* 0 if it does not */
    const char *detail;
} proxy_refusal;

/* It borrows from the message. */
typedef struct proxy_request {
    const proxy_message *message;
    rsp_text target; /* without any scheme and authority */
    rsp_text host;
    rsp_text key; /* the first Idempotency-Key that is not empty */
    rsp_text traceparent;
    rsp_text upgrade;     /* protocols that we would tunnel */
    respite_time timeout; /* how long the caller will wait, or RESPITE_NEVER */
    bool expects_continue;
} proxy_request;

proxy_refusal proxy_request_read(proxy_request *request, const proxy_message *message);

/* What the proxy puts into one attempt's head. */
typedef struct proxy_forwarding {
    const char *base; /* goes before the target */
    const char *authority;
    bool preserve_host;
    const char *client;    /* for X-Forwarded-For; may be "" */
    const char *added_key; /* may be "" */
    int64_t timeout_ms;
    unsigned attempt;
    proxy_framing framing;
    int64_t length; /* or -1 */
} proxy_forwarding;

void proxy_request_write(proxy_bytes *out, const proxy_request *request,
                         const proxy_forwarding *forwarding);

#endif
