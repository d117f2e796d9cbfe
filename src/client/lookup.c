#include "client/lookup.h"

#include "base/units.h"
#include "dns/ttl.h"

#include <ares.h>
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

size_t rsp_addresses_find(const rsp_addresses *addresses, const rsp_address *address)
{
    size_t at = 0;
    while (at < addresses->count && strcmp(addresses->items[at].text, address->text) != 0)
        at++;
    return at;
}

static rsp_address show_address(const struct ares_addrinfo_node *node)
{
    rsp_address address = {""};
    char bare[INET6_ADDRSTRLEN] = "";
    const void *bytes = node->ai_addr;
    if (node->ai_family == AF_INET) {
        inet_ntop(AF_INET, &((const struct sockaddr_in *)bytes)->sin_addr, address.text,
                  sizeof address.text);
    } else {
        inet_ntop(AF_INET6, &((const struct sockaddr_in6 *)bytes)->sin6_addr, bare, sizeof bare);
        snprintf(address.text, sizeof address.text, "[%s]", bare);
    }
    return address;
}

static void keep_addresses(rsp_query *lookup, const struct ares_addrinfo *found)
{
    rsp_addresses *addresses = &lookup->addresses;
    size_t of_family[2] = {0, 0};
    for (const struct ares_addrinfo_node *node = found->nodes; node; node = node->ai_next) {
        rsp_address address = show_address(node);
        if (rsp_addresses_find(addresses, &address) == addresses->count &&
            of_family[node->ai_family == AF_INET]++ < RSP_MAX_KNOWN / 2)
            addresses->items[addresses->count++] = address;
    }
    lookup->ttl = rsp_ttl_of(found);
}

static void on_result(void *context, int status, int timeouts, struct ares_addrinfo *found)
{
    (void)timeouts;
    rsp_query *lookup = context;
    if (found) {
        keep_addresses(lookup, found);
        ares_freeaddrinfo(found);
    }
    lookup->done = true;
    lookup->timed_out = status == ARES_ETIMEOUT;
    if (lookup->addresses.count == 0)
        lookup->failure = ares_strerror(status ? status : ARES_ENODATA);
}

static void on_socket(void *context, ares_socket_t socket, int read, int write)
{
    rsp_sockets_watch(&((rsp_query *)context)->sockets, socket, read, write);
}

/* These names are loopback whatever any server says (RFC 6761, section 6.3). */
static bool is_localhost(rsp_text host)
{
    if (host.size > 0 && host.data[host.size - 1] == '.')
        host.size--;
    const char *dot = memrchr(host.data, '.', host.size);
    size_t last_label = dot ? (size_t)(dot - host.data) + 1 : 0;
    return rsp_text_is_nocase(rsp_text_skip(host, last_label), "localhost");
}

static void ask(rsp_query *lookup, const char *host, respite_time patience)
{
    /* Each round of tries waits twice as long as the last, so three fit in our patience. */
    int64_t first_wait_ms = rsp_min(patience / 4, 2 * RESPITE_SECOND) / RESPITE_MILLISECOND;
    struct ares_options options = {.timeout = (int)rsp_max(first_wait_ms, 1),
                                   .tries = 5,
                                   .sock_state_cb = on_socket,
                                   .sock_state_cb_data = lookup};
    int status = ares_init_options(&lookup->channel, &options,
                                   ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
    if (status != ARES_SUCCESS) {
        lookup->channel = NULL;
        on_result(lookup, status, 0, NULL);
        return;
    }
    struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    ares_getaddrinfo(lookup->channel, host, NULL, &hints, on_result, lookup);
}

rsp_query *rsp_query_start(const char *host, respite_time patience)
{
    rsp_query *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return NULL;
    if (is_localhost(rsp_text_of(host))) {
        lookup->addresses = (rsp_addresses){2, {{"127.0.0.1"}, {"[::1]"}}};
        lookup->ttl = RESPITE_NEVER;
        lookup->done = true;
    } else {
        ask(lookup, host, patience);
    }
    return lookup;
}

respite_time rsp_query_due(const rsp_query *lookup, respite_time now)
{
    struct timeval left;
    if (lookup->done)
        return now;
    if (!ares_timeout(lookup->channel, NULL, &left))
        return RESPITE_NEVER;
    return now + left.tv_sec * RESPITE_SECOND + left.tv_usec * RSP_MICROSECOND;
}

void rsp_query_drive(rsp_query *lookup, const struct pollfd *polled, size_t count)
{
    for (size_t i = 0; i < count && !lookup->done; i++) {
        ares_process_fd(lookup->channel,
                        polled[i].revents & ~POLLOUT ? polled[i].fd : ARES_SOCKET_BAD,
                        polled[i].revents & POLLOUT ? polled[i].fd : ARES_SOCKET_BAD);
    }
    if (!lookup->done)
        ares_process_fd(lookup->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

void rsp_query_free(rsp_query *lookup)
{
    if (lookup && lookup->channel)
        ares_destroy(lookup->channel);
    free(lookup);
}
