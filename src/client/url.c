#include "client/url.h"

#include "core/buffer.h"

#include <arpa/inet.h>
#include <stdlib.h>

#ifndef CURLU_PUNYCODE /* before libcurl 7.88 */
#define CURLU_PUNYCODE 0
#endif

#define PROXY_PORT 1080 /* libcurl's default */

static CURLUcode read_host(CURLU *parsed, rsp_origin *origin)
{
    char *host = NULL;
    CURLUcode code = curl_url_get(parsed, CURLUPART_HOST, &host, CURLU_PUNYCODE);
    if (code)
        return code;
    size_t size = strlen(host) + 1;
    if (size <= sizeof origin->host)
        memcpy(origin->host, host, size);
    curl_free(host);
    return size <= sizeof origin->host ? CURLUE_OK : CURLUE_BAD_HOSTNAME;
}

static CURLUcode read_port(CURLU *parsed, int otherwise, rsp_origin *origin)
{
    char *port = NULL;
    CURLUcode code = curl_url_get(parsed, CURLUPART_PORT, &port, 0);
    origin->port = port ? (int)strtol(port, NULL, 10) : otherwise;
    curl_free(port);
    return code == CURLUE_NO_PORT ? CURLUE_OK : code;
}

static CURLUcode read_scheme(CURLU *parsed, rsp_origin *origin)
{
    char *scheme = NULL;
    CURLUcode code = curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0);
    origin->secure = scheme && strcmp(scheme, "https") == 0;
    if (scheme && !origin->secure && strcmp(scheme, "http") != 0)
        code = CURLUE_UNSUPPORTED_SCHEME;
    curl_free(scheme);
    return code;
}

/* Leaves out credentials and query, and stops at anything that a terminal might obey. */
static respite_code refuse(const char *text, CURLUcode code, respite_error *error)
{
    if (code == CURLUE_OUT_OF_MEMORY)
        return rsp_fail_memory(error);
    const char *last_at = strrchr(text, '@');
    const char *shown = last_at ? last_at : text;
    int size = 0;
    while (size < 200 && shown[size] >= ' ' && !strchr("?#\x7f", shown[size]))
        size++;
    if (last_at && strcspn(text, "?#") < (size_t)(last_at - text))
        size = 0;
    bool scheme = code == CURLUE_UNSUPPORTED_SCHEME || code == CURLUE_BAD_SCHEME;
    return rsp_fail(error, RESPITE_ERROR_INVALID, "bad URL \"%s%.*s%s\": %s", last_at ? "..." : "",
                    size, shown, size > 0 && shown[size] ? "..." : "",
                    scheme ? "it must start with http:// or https://" : curl_url_strerror(code));
}

respite_code rsp_url_parse(rsp_url *url, const rsp_url *base, const char *text,
                           respite_error *error)
{
    url->parsed = base ? curl_url_dup(base->parsed) : curl_url();
    if (!url->parsed)
        return rsp_fail_memory(error);
    /* Servers do put spaces and UTF-8 in Location, and curl accepts them there. */
    unsigned leniency = base ? CURLU_URLENCODE | CURLU_ALLOW_SPACE : 0;
    CURLUcode code = curl_url_set(url->parsed, CURLUPART_URL, text, leniency);
    if (!code)
        code = read_scheme(url->parsed, &url->origin);
    if (!code)
        code = read_host(url->parsed, &url->origin);
    if (!code)
        code = read_port(url->parsed, url->origin.secure ? 443 : 80, &url->origin);
    if (!code)
        return RESPITE_OK;
    rsp_url_free(url);
    return refuse(text, code, error);
}

const char *rsp_endpoint_socket(const char *endpoint)
{
    return strncmp(endpoint, "unix:", 5) == 0 ? endpoint + 5 : NULL;
}

respite_code rsp_url_join(rsp_url *url, const char *endpoint, const char *path,
                          respite_error *error)
{
    rsp_text base = rsp_text_of(rsp_endpoint_socket(endpoint) ? "http://localhost" : endpoint);
    if (base.size > 0 && base.data[base.size - 1] == '/')
        base.size--;
    rsp_buffer whole = {0};
    rsp_buffer_append(&whole, base.data, base.size);
    rsp_buffer_puts(&whole, path);
    url->parsed = NULL;
    respite_code code =
        whole.failed ? rsp_fail_memory(error) : rsp_url_parse(url, NULL, whole.data, error);
    rsp_buffer_free(&whole);
    return code;
}

void rsp_url_free(rsp_url *url)
{
    curl_url_cleanup(url->parsed);
    url->parsed = NULL;
}

bool rsp_origin_is_same(const rsp_origin *a, const rsp_origin *b)
{
    return a->secure == b->secure && a->port == b->port &&
           rsp_text_is_nocase(rsp_text_of(a->host), b->host);
}

bool rsp_origin_is_numeric(const rsp_origin *origin)
{
    struct in_addr address;
    return origin->host[0] == '[' || inet_pton(AF_INET, origin->host, &address) == 1;
}

const char *rsp_origin_proxy(const rsp_origin *origin)
{
    /* Not HTTP_PROXY, which a request's Proxy header sets in a CGI program. */
    const char *names[] = {origin->secure ? "https_proxy" : "http_proxy",
                           origin->secure ? "HTTPS_PROXY" : "http_proxy", "all_proxy", "ALL_PROXY"};
    for (size_t i = 0; i < RSP_COUNT(names); i++) {
        const char *proxy = getenv(names[i]);
        if (proxy && *proxy)
            return proxy;
    }
    return NULL;
}

bool rsp_proxy_parse(const char *proxy, rsp_origin *origin)
{
    CURLU *parsed = curl_url();
    bool read = parsed && !curl_url_set(parsed, CURLUPART_URL, proxy,
                                        CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME);
    if (read)
        read_scheme(parsed, origin); /* SOCKS is as good as HTTP here */
    read = read && !read_host(parsed, origin) &&
           !read_port(parsed, origin->secure ? 443 : PROXY_PORT, origin);
    curl_url_cleanup(parsed);
    return read;
}
