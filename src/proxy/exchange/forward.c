#include "proxy/exchange/forward.h"

#include "http/grpc.h"

#define MAX_ADDED_FIELDS 12
#define MAX_ADDED_TEXT (4 * PROXY_COUNT_SIZE + sizeof(rsp_shown) + INET6_ADDRSTRLEN + 32)

/* ---- The request ---- */

static rsp_text host_for(const proxy_request *request, const proxy_destination *destination)
{
    bool keeps_host = request->policy->preserve_host && request->head.authority.size > 0;
    return keeps_host ? request->head.authority : rsp_text_of(destination->authority);
}

static rsp_text target_under(proxy_field_list *list, rsp_text target, const char *base)
{
    bool is_rooted = target.size > 0 && target.data[0] == '/';
    if ((is_rooted && !base[0]) || rsp_text_is(target, "*"))
        return target;
    const char *start = list->text;
    proxy_field_list_store(list, rsp_text_of(base));
    proxy_field_list_store(list, rsp_text_of(is_rooted ? "" : "/"));
    proxy_field_list_store(list, target);
    return (rsp_text){start, (size_t)(list->text - start)};
}

static bool adds_retry_mark(const proxy_request *request, const proxy_forwarding *forwarding)
{
    return forwarding->marks_retry && !request->is_within_retry;
}

static bool is_replaced(rsp_text name, const proxy_request *request,
                        const proxy_forwarding *forwarding)
{
    return rsp_text_is_nocase(name, "Expect") || rsp_text_is_nocase(name, PROXY_FORWARDED_FOR) ||
           rsp_text_is_nocase(name, RSP_HEADER_TIMEOUT) ||
           rsp_text_is_nocase(name, RSP_HEADER_ATTEMPT) ||
           proxy_request_replaces_key(request, name) ||
           (request->is_tls && rsp_text_is_nocase(name, PROXY_FORWARDED_PROTO)) ||
           (request->is_grpc && rsp_text_is_nocase(name, RSP_HEADER_GRPC_TIMEOUT)) ||
           (request->is_grpc && forwarding->attempt > 1 &&
            rsp_text_is_nocase(name, RSP_HEADER_GRPC_PREVIOUS_ATTEMPTS)) ||
           (adds_retry_mark(request, forwarding) && rsp_text_is_nocase(name, RSP_HEADER_BAGGAGE)) ||
           (forwarding->traceparent && rsp_text_is_nocase(name, "traceparent")) ||
           (forwarding->drops_tracestate && rsp_text_is_nocase(name, "tracestate"));
}

/* Adds one field that lists the values of the caller's, and then `last`. */
static void put_joined(proxy_field_list *list, rsp_fields fields, const char *name,
                       const char *separator, const char *last)
{
    rsp_text joined = {list->text, 0};
    for (size_t i = 0; i <= fields.count; i++) {
        if (i < fields.count && !rsp_text_is_nocase(fields.items[i].name, name))
            continue;
        rsp_text value = i < fields.count ? fields.items[i].value : rsp_text_of(last);
        if (value.size > 0 && joined.size > 0)
            joined.size += proxy_field_list_store(list, rsp_text_of(separator)).size;
        joined.size += proxy_field_list_store(list, value).size;
    }
    if (joined.size > 0)
        proxy_field_list_add(list, (rsp_header){rsp_text_of(name), joined});
}

static void put_grpc_timeout(proxy_field_list *list, int64_t timeout_ms)
{
    rsp_shown shown = rsp_grpc_show_timeout(rsp_multiply(timeout_ms, RESPITE_MILLISECOND));
    proxy_field_list_add(list, (rsp_header){rsp_text_of(RSP_HEADER_GRPC_TIMEOUT),
                                            proxy_field_list_store(list, rsp_text_of(shown.text))});
}

/* A deadline in gRPC's or Envoy's header goes on in that header too, less what has been spent. */
static void put_callers_fields(proxy_field_list *list, const proxy_request *request,
                               const proxy_forwarding *forwarding)
{
    bool has_grpc_timeout = request->is_grpc, has_envoy_timeout = false;
    for (size_t i = 0; i < request->head.fields.count; i++) {
        rsp_header field = request->head.fields.items[i];
        if (is_replaced(field.name, request, forwarding))
            continue;
        if (request->timeout == RESPITE_NEVER ||
            rsp_header_timeout(field.name, field.value) == RESPITE_NEVER)
            proxy_field_list_add(list, field);
        else if (rsp_text_is_nocase(field.name, RSP_HEADER_GRPC_TIMEOUT))
            has_grpc_timeout = true;
        else
            has_envoy_timeout = true;
    }
    if (has_grpc_timeout)
        put_grpc_timeout(list, forwarding->timeout_ms);
    if (has_envoy_timeout)
        proxy_field_list_put_count(list, RSP_HEADER_ENVOY_TIMEOUT, forwarding->timeout_ms);
}

static void put_own_fields(proxy_field_list *list, const proxy_request *request,
                           const proxy_forwarding *forwarding)
{
    put_joined(list, request->head.fields, PROXY_FORWARDED_FOR, ", ", request->client);
    if (request->is_tls)
        proxy_field_list_put(list, PROXY_FORWARDED_PROTO, "https");
    proxy_field_list_put_count(list, RSP_HEADER_TIMEOUT, forwarding->timeout_ms);
    if (forwarding->attempt > 1)
        proxy_field_list_put_count(list, RSP_HEADER_ATTEMPT, forwarding->attempt);
    if (forwarding->attempt > 1 && request->is_grpc)
        proxy_field_list_put_count(list, RSP_HEADER_GRPC_PREVIOUS_ATTEMPTS,
                                   forwarding->attempt - 1);
    if (adds_retry_mark(request, forwarding))
        put_joined(list, request->head.fields, RSP_HEADER_BAGGAGE, ",", RSP_BAGGAGE_RETRY);
    if (forwarding->traceparent)
        proxy_field_list_put(list, "traceparent", forwarding->traceparent);
    if (request->has_added_key)
        proxy_field_list_put(list, request->policy->idempotency.source, request->added_key);
}

bool proxy_forward_head(const proxy_request *request, const proxy_forwarding *forwarding,
                        proxy_memory *memory, proxy_field_list *list, rsp_head *head)
{
    const char *base = forwarding->destination->base;
    /* Whatever is joined is shorter than it was with its names. */
    size_t text = proxy_head_size(&request->head) + strlen(base) + MAX_ADDED_TEXT;
    if (!proxy_field_list_open(list, memory, request->head.fields.count + MAX_ADDED_FIELDS, text))
        return false;
    put_callers_fields(list, request, forwarding);
    put_own_fields(list, request, forwarding);
    *head = request->head;
    head->target = target_under(list, head->target, base);
    head->authority = host_for(request, forwarding->destination);
    head->wants_trailers = request->is_grpc;
    head->fields = proxy_field_list_view(list);
    return true;
}

/* ---- Redirects ---- */

static bool ends_segment(rsp_text text, size_t at)
{
    return at == text.size || text.data[at] == '/' || text.data[at] == '?' || text.data[at] == '#';
}

static rsp_text without_default_port(rsp_text authority, bool is_https)
{
    const char *port = is_https ? ":443" : ":80";
    size_t size = strlen(port);
    if (authority.size > size && rsp_text_is(rsp_text_skip(authority, authority.size - size), port))
        authority.size -= size;
    return authority;
}

/* Takes the scheme and authority off a URL. False if it has others, or is a relative path. */
static bool take_origin(rsp_text *url, const proxy_request *request,
                        const proxy_destination *destination)
{
    bool is_https = destination->is_https;
    if (!rsp_text_take_prefix(url, is_https ? "https://" : "http://") &&
        !rsp_text_take_prefix(url, "//"))
        return url->size > 0 && url->data[0] == '/';
    rsp_text named = {url->data, 0};
    while (!ends_segment(*url, named.size))
        named.size++;
    *url = rsp_text_skip(*url, named.size);
    named = without_default_port(named, is_https);
    rsp_text own = without_default_port(rsp_text_of(destination->authority), is_https);
    rsp_text sent = without_default_port(host_for(request, destination), is_https);
    /* The caller's own host leads to the proxy already, and at most has a base too many. */
    return rsp_text_same_nocase(named, own) ||
           (destination->base[0] && rsp_text_same_nocase(named, sent));
}

static rsp_text turned_back(rsp_text location, const proxy_request *request,
                            const proxy_destination *destination)
{
    rsp_text path = location, base = rsp_text_of(destination->base);
    if (!take_origin(&path, request, destination) || path.size < base.size ||
        memcmp(path.data, base.data, base.size) != 0 || !ends_segment(path, base.size))
        return location;
    path = rsp_text_skip(path, base.size);
    /* A path needs its root, and browsers read one that starts with // or /\ as naming a host. */
    bool is_rooted = path.size > 0 && path.data[0] == '/';
    bool names_host = is_rooted && path.size > 1 && (path.data[1] == '/' || path.data[1] == '\\');
    rsp_text prefix = rsp_text_of(names_host ? "/." : is_rooted ? "" : "/");
    if (location.size - path.size < prefix.size)
        return location;
    char *start = (char *)path.data - prefix.size; /* over the end of what was taken off */
    memcpy(start, prefix.data, prefix.size);
    return (rsp_text){start, prefix.size + path.size};
}

void proxy_turn_location_back(proxy_field_list *kept, const proxy_request *request,
                              const proxy_destination *destination)
{
    for (size_t i = 0; i < kept->count; i++) {
        if (rsp_text_is_nocase(kept->items[i].name, "Location"))
            kept->items[i].value = turned_back(kept->items[i].value, request, destination);
    }
}
