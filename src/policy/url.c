#include "policy/url.h"

#include "base/buffer.h"
#include "base/units.h"

#define UNIX_SCHEME "unix:"

const char *rsp_endpoint_socket(const char *endpoint)
{
    rsp_text scheme = {endpoint, strnlen(endpoint, strlen(UNIX_SCHEME))};
    return rsp_text_is_nocase(scheme, UNIX_SCHEME) ? endpoint + scheme.size : NULL;
}

rsp_endpoint_parts rsp_endpoint_split(const char *endpoint)
{
    size_t scheme_size = strcspn(endpoint, ":");
    const char *start = endpoint + scheme_size + strlen("://");
    rsp_endpoint_parts parts = {.is_https = scheme_size == strlen("https"),
                                .authority = {start, strcspn(start, "/")}};
    parts.host = parts.authority;
    parts.path = rsp_text_of(start + parts.authority.size);

    int64_t port = parts.is_https ? 443 : 80;
    const char *colon = memrchr(start, ':', parts.host.size);
    if (colon &&
        rsp_parse_count((rsp_text){colon + 1, (size_t)(parts.path.data - colon - 1)}, &port))
        parts.host.size = (size_t)(colon - start);
    if (parts.host.size >= 2 && start[0] == '[')
        parts.host = (rsp_text){start + 1, parts.host.size - 2};
    parts.port = (uint16_t)port;
    return parts;
}

char *rsp_endpoint_label(const rsp_list *urls, const char *endpoint)
{
    const char *slashes = rsp_endpoint_socket(endpoint) ? NULL : strstr(endpoint, "//");
    const char *path = slashes ? strchr(slashes + 2, '/') : NULL;
    if (!path || path[1] == '\0')
        return strdup(endpoint);

    size_t place = 0;
    while (place < urls->count && strcmp(urls->items[place], endpoint) != 0)
        place++;
    rsp_buffer label = {0};
    rsp_buffer_printf(&label, "%.*s/***", (int)(path - endpoint), endpoint);
    if (urls->count > 1)
        rsp_buffer_printf(&label, "#%zu", place + 1);
    return rsp_buffer_take(&label);
}
