#include "policy/url.h"

#include "base/buffer.h"

#define UNIX_SCHEME "unix:"

const char *rsp_endpoint_socket(const char *endpoint)
{
    rsp_text scheme = {endpoint, strnlen(endpoint, strlen(UNIX_SCHEME))};
    return rsp_text_is_nocase(scheme, UNIX_SCHEME) ? endpoint + scheme.size : NULL;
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
