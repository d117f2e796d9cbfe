/* Status lines, fields, chunks and trailers. */
#include "proxy/h1/wire.h"

void proxy_put_count(proxy_bytes *out, const char *name, int64_t count)
{
    proxy_bytes_puts(out, name);
    proxy_bytes_puts(out, ": ");
    proxy_bytes_put_number(out, (uint64_t)count, 10);
    proxy_bytes_puts(out, "\r\n");
}

void proxy_put_status(proxy_bytes *out, int status, rsp_text phrase)
{
    proxy_bytes_puts(out, "HTTP/1.1 ");
    proxy_bytes_put_number(out, (uint64_t)status, 10);
    proxy_bytes_puts(out, " ");
    proxy_bytes_append(out, phrase);
    proxy_bytes_puts(out, "\r\n");
}

void proxy_put_verdict(proxy_bytes *out, const proxy_verdict *verdict)
{
    if (verdict->outcome == RESPITE_SUCCEEDED && verdict->attempts == 1)
        return;
    proxy_put_text(out, RSP_HEADER_OUTCOME, respite_outcome_name(verdict->outcome));
    proxy_put_text(out, RSP_HEADER_REASON, respite_reason_name(verdict->reason));
    proxy_put_count(out, RSP_HEADER_ATTEMPTS, verdict->attempts);
    if (verdict->forbids_retry) {
        proxy_put_text(out, RSP_HEADER_SHOULD_RETRY, "false");
        proxy_put_text(out, RSP_HEADER_STRIPE_SHOULD_RETRY, "false");
    }
}

void proxy_put_upgrade(proxy_bytes *out, rsp_text protocols)
{
    proxy_put_text(out, "Connection", "Upgrade");
    proxy_put_field(out, rsp_text_of("Upgrade"), protocols);
}

void proxy_end_head(proxy_bytes *out, proxy_framing framing, int64_t length)
{
    if (framing == PROXY_FRAMING_CHUNKED)
        proxy_put_text(out, "Transfer-Encoding", "chunked");
    else if (length >= 0)
        proxy_put_count(out, "Content-Length", length);
    proxy_bytes_puts(out, "\r\n");
}

void proxy_put_body(proxy_bytes *out, proxy_framing framing, rsp_text content)
{
    if (framing != PROXY_FRAMING_CHUNKED || content.size == 0) {
        proxy_bytes_append(out, content);
        return;
    }
    proxy_bytes_put_number(out, content.size, 16);
    proxy_bytes_puts(out, "\r\n");
    proxy_bytes_append(out, content);
    proxy_bytes_puts(out, "\r\n");
}

/* Some servers merge trailers into the headers, where these would undo what we have decided. */
static bool may_trail(rsp_text name)
{
    static const char *const barred[] = {
        "Host",
        "X-Forwarded-For",
        RSP_HEADER_KEY,
        RSP_HEADER_TIMEOUT,
        RSP_HEADER_ATTEMPT,
        RSP_HEADER_OUTCOME,
        RSP_HEADER_REASON,
        RSP_HEADER_ATTEMPTS,
    };
    for (size_t i = 0; i < RSP_COUNT(barred); i++) {
        if (rsp_text_is_nocase(name, barred[i]))
            return false;
    }
    return true;
}

void proxy_end_body(proxy_bytes *out, proxy_framing framing, const proxy_section *trailers)
{
    if (framing != PROXY_FRAMING_CHUNKED)
        return;
    proxy_bytes_puts(out, "0\r\n");
    for (size_t i = 0; i < trailers->count; i++) {
        if (may_trail(trailers->fields[i].name))
            proxy_put_field(out, trailers->fields[i].name, trailers->fields[i].value);
    }
    proxy_bytes_puts(out, "\r\n");
}
