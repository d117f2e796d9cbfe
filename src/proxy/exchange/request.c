/* Reads a request's head, and rewrites it for the dependency. */
#include "proxy/exchange/request.h"

#include "base/units.h"
#include "http/request.h"
#include "proxy/h1/wire.h"

#define FORWARDED_FOR "X-Forwarded-For"
#define MAX_GRPC_TIMEOUT 99999999 /* it has eight digits at most */

static bool take_scheme(rsp_text *target, const char *scheme)
{
    size_t size = strlen(scheme);
    if (target->size < size || !rsp_text_is_nocase((rsp_text){target->data, size}, scheme))
        return false;
    *target = rsp_text_skip(*target, size);
    return true;
}

/* An absolute target's authority stands in for Host (RFC 9112, section 3.2.2), and no more. */
static bool read_target(proxy_request *request)
{
    rsp_text target = request->message->target;
    request->target = target;
    if (target.size > 0 && target.data[0] == '/')
        return true;
    if (rsp_text_is(target, "*"))
        return rsp_text_is(request->message->method, "OPTIONS");
    if (!take_scheme(&target, "http://") && !take_scheme(&target, "https://"))
        return false;
    size_t size = 0;
    while (size < target.size && target.data[size] != '/' && target.data[size] != '?')
        size++;
    request->host = (rsp_text){target.data, size};
    request->target = rsp_text_skip(target, size);
    return size > 0 && !memchr(target.data, '@', size);
}

/* HTTP/2 in a tunnel would carry calls past the policy, so an offer of it is passed over. */
static rsp_text upgrade_to_tunnel(const proxy_message *message)
{
    for (rsp_text rest = message->upgrade; rest.size > 0;) {
        if (rsp_text_is_nocase(rsp_text_split(&rest, ','), "h2c"))
            return (rsp_text){0};
    }
    bool fit = message->framing == PROXY_FRAMING_NONE && !message->is_http_1_0 &&
               rsp_text_is(message->method, "GET");
    return fit ? message->upgrade : (rsp_text){0};
}

static void read_field(proxy_request *request, rsp_header field)
{
    if (rsp_text_is_nocase(field.name, "traceparent"))
        request->traceparent = field.value;
    else if (rsp_text_is_nocase(field.name, RSP_HEADER_KEY) && request->key.size == 0)
        request->key = field.value;
    else
        request->timeout = rsp_min(request->timeout, rsp_header_timeout(field.name, field.value));
}

proxy_refusal proxy_request_read(proxy_request *request, const proxy_message *message)
{
    *request = (proxy_request){message, .timeout = RESPITE_NEVER};
    size_t hosts = 0;
    for (size_t i = 0; i < message->head.count; i++) {
        rsp_header field = message->head.fields[i];
        if (rsp_text_is_nocase(field.name, "Host")) {
            request->host = field.value;
            hosts++;
        } else if (!rsp_text_is_nocase(field.name, "Expect")) {
            read_field(request, field);
        } else if (rsp_text_is_nocase(field.value, "100-continue")) {
            request->expects_continue = !message->is_http_1_0;
        } else if (field.value.size > 0) {
            return (proxy_refusal){417, "the only expectation known here is 100-continue"};
        }
    }
    if (rsp_text_is(message->method, "CONNECT"))
        return (proxy_refusal){501, "this is a reverse proxy, which does not take CONNECT"};
    if (hosts > 1 || (hosts == 0 && !message->is_http_1_0))
        return (proxy_refusal){400, "a request needs exactly one Host header"};
    if (!read_target(request))
        return (proxy_refusal){400, "the target is neither a path nor an HTTP URL"};
    request->upgrade = upgrade_to_tunnel(message);
    return (proxy_refusal){0};
}

static void put_request_line(proxy_bytes *out, const proxy_request *request, const char *base)
{
    rsp_text target = request->target;
    proxy_bytes_append(out, request->message->method);
    proxy_bytes_puts(out, " ");
    if (!rsp_text_is(target, "*")) {
        proxy_bytes_puts(out, base);
        if (target.size == 0 || target.data[0] != '/')
            proxy_bytes_puts(out, "/");
    }
    proxy_bytes_append(out, target);
    proxy_bytes_puts(out, " HTTP/1.1\r\n");
}

static bool is_replaced(rsp_text name, const proxy_forwarding *forwarding)
{
    return rsp_text_is_nocase(name, "Host") || rsp_text_is_nocase(name, "Expect") ||
           rsp_text_is_nocase(name, FORWARDED_FOR) ||
           rsp_text_is_nocase(name, RSP_HEADER_TIMEOUT) ||
           rsp_text_is_nocase(name, RSP_HEADER_ATTEMPT) ||
           (forwarding->added_key[0] && rsp_text_is_nocase(name, RSP_HEADER_KEY));
}

/* A deadline in gRPC's or Envoy's header goes on in that header too, less what has been spent. */
static void put_field(proxy_bytes *out, rsp_header field, int64_t timeout_ms)
{
    if (rsp_header_timeout(field.name, field.value) == RESPITE_NEVER) {
        proxy_put_field(out, field.name, field.value);
    } else if (rsp_text_is_nocase(field.name, RSP_HEADER_GRPC_TIMEOUT)) {
        proxy_bytes_puts(out, RSP_HEADER_GRPC_TIMEOUT ": ");
        proxy_bytes_put_number(out, (uint64_t)rsp_min(timeout_ms, MAX_GRPC_TIMEOUT), 10);
        proxy_bytes_puts(out, "m\r\n");
    } else {
        proxy_put_count(out, RSP_HEADER_ENVOY_TIMEOUT, timeout_ms);
    }
}

static void put_hop(proxy_bytes *out, rsp_text address, size_t *hops)
{
    if (address.size == 0)
        return;
    proxy_bytes_puts(out, (*hops)++ == 0 ? FORWARDED_FOR ": " : ", ");
    proxy_bytes_append(out, address);
}

static void put_forwarded_for(proxy_bytes *out, const proxy_section *head, const char *client)
{
    size_t hops = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (rsp_text_is_nocase(head->fields[i].name, FORWARDED_FOR))
            put_hop(out, head->fields[i].value, &hops);
    }
    put_hop(out, rsp_text_of(client), &hops);
    if (hops > 0)
        proxy_bytes_puts(out, "\r\n");
}

void proxy_request_write(proxy_bytes *out, const proxy_request *request,
                         const proxy_forwarding *forwarding)
{
    const proxy_section *head = &request->message->head;
    bool keeps_host = forwarding->preserve_host && request->host.size > 0;
    put_request_line(out, request, forwarding->base);
    proxy_put_field(out, rsp_text_of("Host"),
                    keeps_host ? request->host : rsp_text_of(forwarding->authority));
    for (size_t i = 0; i < head->count; i++) {
        if (!is_replaced(head->fields[i].name, forwarding))
            put_field(out, head->fields[i], forwarding->timeout_ms);
    }
    put_forwarded_for(out, head, forwarding->client);
    proxy_put_count(out, RSP_HEADER_TIMEOUT, forwarding->timeout_ms);
    if (forwarding->attempt > 1)
        proxy_put_count(out, RSP_HEADER_ATTEMPT, forwarding->attempt);
    if (forwarding->added_key[0])
        proxy_put_text(out, RSP_HEADER_KEY, forwarding->added_key);
    if (request->upgrade.size > 0)
        proxy_put_upgrade(out, request->upgrade);
    proxy_end_head(out, forwarding->framing, forwarding->length);
}
