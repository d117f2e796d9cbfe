/* Parses endpoints with libcurl's parser, so that the proxy and the client read them alike. */
#include "proxy/upstream/url.h"

#include "base/error.h"
#include "policy/url.h"

#include <curl/curl.h>
#include <netdb.h>
#include <stdlib.h>

static respite_code parse_unix(proxy_url *url, const char *path, respite_error *error)
{
    struct sockaddr_un *local = &url->address.local;
    if (strlen(path) >= sizeof local->sun_path)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "url: a socket's path has at most %zu bytes",
                        sizeof local->sun_path - 1);
    local->sun_family = AF_UNIX;
    memcpy(local->sun_path, path, strlen(path) + 1);
    url->address.size = sizeof *local;
    url->destination.authority = strdup("localhost");
    url->destination.base = strdup("");
    return url->destination.authority && url->destination.base ? RESPITE_OK
                                                               : rsp_fail_memory(error);
}

/* Leaves the address empty if the host is a name. */
static void read_numeric_host(proxy_url *url)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    if (getaddrinfo(url->host, NULL, &hints, &found) != 0)
        return;
    url->address.size = found->ai_addrlen;
    memcpy(&url->address.v6, found->ai_addr, found->ai_addrlen);
    url->address.v4.sin_port = htons((uint16_t)url->port); /* IPv6 has it in the same place */
    freeaddrinfo(found);
}

static bool keep_parts(proxy_url *url, const char *host, const char *port, const char *path)
{
    proxy_destination *destination = &url->destination;
    size_t base_size = strlen(path);
    while (base_size > 0 && path[base_size - 1] == '/')
        base_size--;
    destination->base = strndup(path, base_size);
    url->host = host[0] == '[' ? strndup(host + 1, strlen(host) - 2) : strdup(host);
    url->port = (int)strtol(port, NULL, 10);
    char *authority = NULL;
    if (url->port == (destination->is_https ? 443 : 80))
        destination->authority = strdup(host);
    else if (asprintf(&authority, "%s:%s", host, port) >= 0)
        destination->authority = authority;
    return destination->base && url->host && destination->authority;
}

static CURLUcode parse_http(proxy_url *url, CURLU *parts)
{
    char *host = NULL, *port = NULL, *path = NULL;
    CURLUcode code = curl_url_set(parts, CURLUPART_URL, url->text, 0);
    if (code == CURLUE_OK)
        code = curl_url_get(parts, CURLUPART_HOST, &host, 0);
    if (code == CURLUE_OK)
        code = curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    if (code == CURLUE_OK)
        code = curl_url_get(parts, CURLUPART_PATH, &path, 0);
    if (code == CURLUE_OK && !keep_parts(url, host, port, path))
        code = CURLUE_OUT_OF_MEMORY;
    curl_free(host);
    curl_free(port);
    curl_free(path);
    return code;
}

respite_code proxy_url_parse(proxy_url *url, const rsp_list *urls, size_t index,
                             respite_error *error)
{
    const char *text = urls->items[index], *socket = rsp_endpoint_socket(text);
    *url = (proxy_url){.text = text, .destination.is_https = strncasecmp(text, "https:", 6) == 0};
    if (!(url->destination.shown = rsp_endpoint_label(urls, text)))
        return rsp_fail_memory(error);
    if (socket)
        return parse_unix(url, socket, error);

    CURLU *parts = curl_url();
    CURLUcode code = parts ? parse_http(url, parts) : CURLUE_OUT_OF_MEMORY;
    curl_url_cleanup(parts);
    if (code != CURLUE_OK)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "url: %s: %s", url->destination.shown,
                        curl_url_strerror(code));
    read_numeric_host(url);
    return RESPITE_OK;
}

void proxy_url_free(proxy_url *url)
{
    free((char *)url->destination.shown);
    free(url->host);
    free((char *)url->destination.authority);
    free((char *)url->destination.base);
}
