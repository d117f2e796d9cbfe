/* An address to listen on: host:port, [IPv6]:port or unix:PATH. */
#include "config/address.h"

#include "base/units.h"
#include "policy/url.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/un.h>

#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._"
#define UNIX_PATH_SIZE sizeof((struct sockaddr_un){0}.sun_path)

static respite_code read_unix(const rsp_entry *entry, const char *path, rsp_address *address,
                              respite_error *error)
{
    if (path[0] == '\0')
        return rsp_entry_fail(entry, error, "expected a path after unix:");
    address->kind = RSP_ADDRESS_UNIX;
    address->path = rsp_document_path(entry->value->document, path);
    if (!address->path)
        return rsp_fail_memory(error);
    if (strlen(address->path) >= UNIX_PATH_SIZE)
        return rsp_entry_fail(entry, error, "a Unix socket's whole path is limited to %zu bytes",
                              UNIX_PATH_SIZE - 1);
    return RESPITE_OK;
}

static bool is_ipv6(rsp_text host)
{
    char digits[INET6_ADDRSTRLEN] = "";
    struct in6_addr parsed;
    size_t size = strcspn(host.data, "%]"); /* a zone may follow */
    if (size >= sizeof digits)
        return false;
    memcpy(digits, host.data, size);
    return inet_pton(AF_INET6, digits, &parsed) == 1;
}

/* Finds the host in what comes before the port. */
static bool read_host(rsp_text *host)
{
    if (host->size > 2 && host->data[0] == '[' && host->data[host->size - 1] == ']') {
        *host = (rsp_text){host->data + 1, host->size - 2};
        return is_ipv6(*host);
    }
    return host->size > 0 && strspn(host->data, HOST_CHARACTERS) == host->size;
}

static respite_code read_tcp(const rsp_entry *entry, const char *text, rsp_address *address,
                             respite_error *error)
{
    const char *colon = strrchr(text, ':');
    rsp_text host = {text, colon ? (size_t)(colon - text) : 0};
    int64_t port = 0;
    /* It may be a URL in the wrong place, password and all. */
    const char *shown = strpbrk(address->shown, "@?") ? "..." : address->shown;
    if (!colon || !read_host(&host) || !rsp_parse_count(rsp_text_of(colon + 1), &port))
        return rsp_entry_fail(entry, error,
                              "\"%.60s\" is not host:port, [IPv6]:port or unix:PATH, such as "
                              "127.0.0.1:8000, or 0.0.0.0:8000 for every interface",
                              shown);
    if (port > UINT16_MAX)
        return rsp_entry_fail(entry, error, "the port of \"%.60s\" is over 65535", shown);
    address->kind = RSP_ADDRESS_TCP;
    address->port = (uint16_t)port;
    address->host = strndup(host.data, host.size);
    return address->host ? RESPITE_OK : rsp_fail_memory(error);
}

respite_code rsp_entry_address(const rsp_entry *entry, rsp_address *address, respite_error *error)
{
    if (!entry)
        return RESPITE_OK;
    const char *text = "";
    respite_code code = rsp_entry_text(entry, &text, error);
    if (code)
        return code;
    rsp_address read = {.line = entry->line, .shown = strdup(entry->value->written)};
    if (!read.shown)
        return rsp_fail_memory(error);
    const char *socket = rsp_endpoint_socket(text);
    code = socket ? read_unix(entry, socket, &read, error) : read_tcp(entry, text, &read, error);
    rsp_address_free(code ? &read : address);
    if (!code)
        *address = read;
    return code;
}

int rsp_address_compare(const rsp_address *a, const rsp_address *b)
{
    if (a->kind != b->kind || a->kind == RSP_ADDRESS_NONE)
        return (int)a->kind - (int)b->kind;
    if (a->kind == RSP_ADDRESS_UNIX)
        return strcmp(a->path, b->path);
    return a->port != b->port ? a->port - b->port : strcmp(a->host, b->host);
}

static bool is_any(rsp_text host)
{
    return rsp_text_is(host, "0.0.0.0") || rsp_text_is(host, "::");
}

/* Which of the two `localhost` leads to is not known here, so it stands for both. */
static bool is_loopback(rsp_text host)
{
    return rsp_text_is(host, "127.0.0.1") || rsp_text_is(host, "::1") ||
           rsp_text_is_nocase(host, "localhost");
}

static bool reaches(rsp_text host, rsp_text listener)
{
    if (is_any(host) || is_any(listener))
        return (is_any(host) || is_loopback(host)) && (is_any(listener) || is_loopback(listener));
    if (rsp_text_is_nocase(host, "localhost") || rsp_text_is_nocase(listener, "localhost"))
        return is_loopback(host) && is_loopback(listener);
    return rsp_text_same_nocase(host, listener);
}

bool rsp_address_is_behind(const rsp_address *address, const char *endpoint)
{
    const char *socket = rsp_endpoint_socket(endpoint);
    if (socket || address->kind != RSP_ADDRESS_TCP)
        return socket && address->kind == RSP_ADDRESS_UNIX && strcmp(socket, address->path) == 0;
    rsp_endpoint_parts parts = rsp_endpoint_split(endpoint);
    return parts.port == address->port && reaches(parts.host, rsp_text_of(address->host));
}

void rsp_address_free(rsp_address *address)
{
    free(address->host);
    free(address->path);
    free(address->shown);
    *address = (rsp_address){0};
}
