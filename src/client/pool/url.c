#include "client/pool/url.h"

#include <arpa/inet.h>
#include <stdlib.h>

#ifndef CURLU_PUNYCODE /* before libcurl 7.88 */
#define CURLU_PUNYCODE 0
#endif

#if !CURL_AT_LEAST_VERSION(7, 81, 0)
#define CURLUE_BAD_HOSTNAME CURLUE_MALFORMED_INPUT
#define CURLUE_BAD_SCHEME CURLUE_UNSUPPORTED_SCHEME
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

static CURLUcode read_origin(const char *text, rsp_origin *origin)
{
    CURLU *parsed = curl_url();
    CURLUcode code = parsed ? curl_url_set(parsed, CURLUPART_URL, text, 0) : CURLUE_OUT_OF_MEMORY;
    if (!code)
        code = read_scheme(parsed, origin);
    if (!code)
        code = read_host(parsed, origin);
    if (!code)
        code = read_port(parsed, origin->secure ? 443 : 80, origin);
    curl_url_cleanup(parsed);
    return code;
}

/*
 * libcurl parses each URL for itself, and doing so twice would be our largest cost. So a thread
 * remembers what the start of its last URL meant, such as "https://host:8443/".
 */
static _Thread_local struct {
    char start[128];
    size_t size;
    rsp_origin origin;
} last;

static void remember_origin(const char *text, const rsp_origin *origin)
{
    size_t scheme = strcspn(text, ":");
    if (strncmp(text + scheme, "://", 3) != 0)
        return;
    size_t host = strcspn(text + scheme + 3, "/?#@");
    size_t size = scheme + 3 + host + 1;
    if (host == 0 || text[size - 1] != '/' || size > sizeof last.start)
        return;
    memcpy(last.start, text, size);
    last.size = size;
    last.origin = *origin;
}

static bool recall_origin(const char *text, rsp_origin *origin)
{
    if (last.size == 0 || strncmp(text, last.start, last.size) != 0)
        return false;
    for (const unsigned char *at = (const unsigned char *)text + last.size; *at; at++) {
        if (*at <= ' ' || *at == 0x7f)
            return false;
    }
    *origin = last.origin;
    return true;
}

respite_code rsp_url_parse(rsp_url *url, const char *text, respite_error *error)
{
    url->text = url->owned = NULL;
    if (!recall_origin(text, &url->origin)) {
        CURLUcode code = read_origin(text, &url->origin);
        if (code)
            return refuse(text, code, error);
        remember_origin(text, &url->origin);
    }
    url->text = text;
    return RESPITE_OK;
}

static respite_code adopt(rsp_url *url, rsp_buffer *text, respite_error *error)
{
    url->text = url->owned = NULL;
    respite_code code = text->failed ? rsp_fail_memory(error)
                                     : rsp_url_parse(url, rsp_buffer_text(text).data, error);
    if (!code)
        url->owned = rsp_buffer_take(text);
    rsp_buffer_free(text);
    return code;
}

/* Appends a part of `text`, or of the URL that `location` leads to from there. */
static void append_part(const char *text, const char *location, CURLUPart part, const char *prefix,
                        rsp_buffer *out)
{
    char *value = NULL;
    CURLU *parsed = curl_url();
    CURLUcode code = parsed ? curl_url_set(parsed, CURLUPART_URL, text, 0) : CURLUE_OUT_OF_MEMORY;
    /* Servers do put spaces and UTF-8 in Location, and curl accepts them there. */
    if (!code && location)
        code = curl_url_set(parsed, CURLUPART_URL, location, CURLU_URLENCODE | CURLU_ALLOW_SPACE);
    if (!code)
        code = curl_url_get(parsed, part, &value, 0);
    if (value)
        rsp_buffer_printf(out, "%s%s", prefix, value);
    if (code == CURLUE_OUT_OF_MEMORY)
        out->failed = true;
    curl_free(value);
    curl_url_cleanup(parsed);
}

void rsp_url_append_part(const rsp_url *url, CURLUPart part, const char *prefix, rsp_buffer *out)
{
    append_part(url->text, NULL, part, prefix, out);
}

respite_code rsp_url_resolve(rsp_url *url, const rsp_url *base, const char *location)
{
    rsp_buffer whole = {0};
    append_part(base->text, location, CURLUPART_URL, "", &whole);
    return adopt(url, &whole, NULL);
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
    return adopt(url, &whole, error);
}

void rsp_url_free(rsp_url *url)
{
    free(url->owned);
    url->text = url->owned = NULL;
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
