/* Writes the parts of an HTTP/1.1 message. All framing that the proxy sends comes from here. */
#ifndef PROXY_H1_WIRE_H
#define PROXY_H1_WIRE_H

#include "proxy/h1/parser.h"

#include <respite/respite.h>

/* How the call ended, as the reply's headers say it. */
typedef struct proxy_verdict {
    respite_outcome outcome;
    respite_reason reason;
    unsigned attempts;
    bool forbids_retry;
} proxy_verdict;

static inline void proxy_put_field(proxy_bytes *out, rsp_text name, rsp_text value)
{
    proxy_bytes_append(out, name);
    proxy_bytes_puts(out, ": ");
    proxy_bytes_append(out, value);
    proxy_bytes_puts(out, "\r\n");
}

static inline void proxy_put_text(proxy_bytes *out, const char *name, const char *value)
{
    proxy_put_field(out, rsp_text_of(name), rsp_text_of(value));
}

void proxy_put_count(proxy_bytes *out, const char *name, int64_t count);

void proxy_put_status(proxy_bytes *out, int status, rsp_text phrase);

/* A success at the first attempt needs no words. */
void proxy_put_verdict(proxy_bytes *out, const proxy_verdict *verdict);

/* Asks for, or agrees to, a switch to these protocols. */
void proxy_put_upgrade(proxy_bytes *out, rsp_text protocols);

/* Ends a head with its framing. `length` is -1 if there is none to state. */
void proxy_end_head(proxy_bytes *out, proxy_framing framing, int64_t length);

void proxy_put_body(proxy_bytes *out, proxy_framing framing, rsp_text content);

/* Only a chunked body can carry the trailers. */
void proxy_end_body(proxy_bytes *out, proxy_framing framing, const proxy_section *trailers);

#endif
