#include "proxy/h1/request.h"

#include "proxy/exchange/stream.h"

/* An absolute target's authority stands in for Host (RFC 9112, section 3.2.2), and no more. */
static bool read_target(rsp_head *head)
{
    rsp_text target = head->target;
    if (target.size > 0 && target.data[0] == '/')
        return true;
    if (rsp_text_is(target, "*"))
        return rsp_text_is(head->method, "OPTIONS");
    if (!rsp_text_take_prefix(&target, "http://") && !rsp_text_take_prefix(&target, "https://"))
        return false;
    size_t size = 0;
    while (size < target.size && target.data[size] != '/' && target.data[size] != '?')
        size++;
    head->authority = (rsp_text){target.data, size};
    head->target = rsp_text_skip(target, size);
    return size > 0 && !memchr(target.data, '@', size);
}

/* HTTP/2 in a tunnel would carry calls past the policy, so an offer of it is passed over. */
static bool may_tunnel(const proxy_message *message)
{
    for (rsp_text rest = message->head.upgrade; rest.size > 0;) {
        if (rsp_text_is_nocase(rsp_text_split(&rest, ','), "h2c"))
            return false;
    }
    return !message->head.has_body && !message->is_http_1_0 &&
           rsp_text_is(message->head.method, "GET");
}

proxy_h1_refusal proxy_h1_check_request(proxy_message *message, bool needs_host)
{
    if (!may_tunnel(message))
        message->head.upgrade = (rsp_text){0};
    bool has_target = read_target(&message->head);
    if (rsp_text_is(message->head.method, "CONNECT"))
        return (proxy_h1_refusal){501, PROXY_NO_CONNECT};
    if (message->hosts > 1 || (message->hosts == 0 && needs_host && !message->is_http_1_0))
        return (proxy_h1_refusal){400, "a request needs exactly one Host header"};
    if (!has_target)
        return (proxy_h1_refusal){400, "the target is neither a path nor an HTTP URL"};
    return (proxy_h1_refusal){0};
}
