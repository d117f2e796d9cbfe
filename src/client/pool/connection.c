#include "client/pool/connection.h"

#include "base/clock.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

void rsp_sockets_watch(void *sockets, int fd, bool read, bool write)
{
    rsp_sockets *set = sockets;
    size_t at = 0;
    while (at < set->count && set->fds[at].fd != fd)
        at++;
    if (at < set->count)
        set->fds[at] = set->fds[--set->count];

    /* Only a long list of silent name servers could fill it, and their timeouts still run. */
    short events = (short)((read ? POLLIN : 0) | (write ? POLLOUT : 0));
    if (events && set->count < RSP_MAX_SOCKETS)
        set->fds[set->count++] = (struct pollfd){.fd = fd, .events = events};
}

void rsp_socket_reset_on_close(int socket, bool reset)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = reset},
               sizeof(struct linger));
}

/*
 * After close() the kernel goes on sending what the peer has not acknowledged, for minutes. A
 * connect() to AF_UNSPEC drops that with a reset, even where a forked child holds the socket too.
 */
static void reset_if_undelivered(int fd)
{
    int queued = 0;
    if (ioctl(fd, SIOCOUTQ, &queued) == 0 && queued == 0)
        return;
    if (connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) != 0)
        rsp_socket_reset_on_close(fd, true);
}

/* While this process is stopped it resets nothing, so the kernel must give up by itself. */
static void limit_delivery(const rsp_curl_connection *connection)
{
    if (connection->fd >= 0 && !connection->unix_socket)
        setsockopt(connection->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &connection->delivery_ms,
                   sizeof connection->delivery_ms);
}

/* ---- SIGPIPE ---- */

/* libcurl's own writes never raise it, but a TLS library's may. Only this thread is touched. */
typedef struct pipe_guard {
    bool blocked;
    sigset_t only_pipe;
} pipe_guard;

static void block_sigpipe(const rsp_curl_connection *connection, pipe_guard *guard)
{
    sigset_t before;
    guard->blocked = false;
    if (!connection->secure)
        return;
    sigemptyset(&guard->only_pipe);
    sigaddset(&guard->only_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &guard->only_pipe, &before);
    guard->blocked = !sigismember(&before, SIGPIPE);
}

static void discard_sigpipe(const pipe_guard *guard)
{
    if (!guard->blocked)
        return;
    while (sigtimedwait(&guard->only_pipe, NULL, &(struct timespec){0}) < 0 && errno == EINTR)
        continue;
    pthread_sigmask(SIG_UNBLOCK, &guard->only_pipe, NULL);
}

/* ---- libcurl's callbacks ---- */

static int on_watch(CURL *easy, curl_socket_t fd, int what, void *context, void *unused)
{
    (void)easy, (void)unused;
    rsp_curl_connection *connection = context;
    if (what == CURL_POLL_IN) /* of two addresses that race, only the winner gets this far */
        connection->fd = fd;
    rsp_sockets_watch(&connection->sockets, fd, what == CURL_POLL_IN || what == CURL_POLL_INOUT,
                      what == CURL_POLL_OUT || what == CURL_POLL_INOUT);
    return 0;
}

static int on_timer(CURLM *multi, long ms, void *context)
{
    (void)multi;
    rsp_curl_connection *connection = context;
    if (ms < 0)
        connection->due = RESPITE_NEVER;
    else
        connection->due =
            ms == 0 ? 0 : rsp_add(respite_now(), rsp_multiply(ms, RESPITE_MILLISECOND));
    return 0;
}

/* On a reused connection, only libcurl's trace can tell a refused stream from a lost one. */
static int on_trace(CURL *easy, curl_infotype type, char *data, size_t size, void *context)
{
    (void)easy;
    static const char start[] = "HTTP/2 stream ", refused[] = " refused by server";
    if (type != CURLINFO_TEXT || size < sizeof start || memcmp(data, start, sizeof start - 1) != 0)
        return 0;
    rsp_text rest = rsp_text_skip((rsp_text){data, size}, sizeof start - 1);
    while (rest.size > 0 && rsp_is_digit(rest.data[0]))
        rest = rsp_text_skip(rest, 1);
    if (rest.size >= sizeof refused && memcmp(rest.data, refused, sizeof refused - 1) == 0)
        ((rsp_curl_connection *)context)->stream_refused = true;
    return 0;
}

static curl_socket_t on_open(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    rsp_curl_connection *connection = context;
    if (!connection->opened) /* a hook's options can make libcurl pass over the one that it has */
        rsp_connection_hang_up(connection);
    connection->opened = true;
    connection->fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    connection->socket_errno = connection->fd < 0 && errno != EAFNOSUPPORT ? errno : 0;
    limit_delivery(connection);
    return connection->fd;
}

static int on_close(void *context, curl_socket_t fd)
{
    rsp_curl_connection *connection = context;
    if (connection->fd == fd)
        connection->fd = -1;
    if (connection->running)
        reset_if_undelivered(fd);
    return close(fd);
}

/* ---- Its life ---- */

rsp_curl_connection *rsp_connection_new(const rsp_origin *origin, const char *unix_socket,
                                        const rsp_ip *address)
{
    rsp_curl_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return NULL;
    connection->address = *address;
    connection->fd = -1;
    connection->secure = origin->secure;
    connection->unix_socket = unix_socket;
    connection->easy = curl_easy_init();
    connection->multi = curl_multi_init();
    if (!connection->easy || !connection->multi ||
        (address->family && !rsp_connection_add_name(connection, origin, address, 1, true))) {
        rsp_connections_free(connection);
        return NULL;
    }
    curl_multi_setopt(connection->multi, CURLMOPT_MAXCONNECTS, 1L);
    curl_multi_setopt(connection->multi, CURLMOPT_SOCKETFUNCTION, on_watch);
    curl_multi_setopt(connection->multi, CURLMOPT_SOCKETDATA, connection);
    curl_multi_setopt(connection->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(connection->multi, CURLMOPT_TIMERDATA, connection);
    return connection;
}

bool rsp_connection_add_name(rsp_curl_connection *connection, const rsp_origin *origin,
                             const rsp_ip *addresses, size_t count, bool for_good)
{
    rsp_buffer entry = {0};
    rsp_buffer_printf(&entry, "%s%s:%d:", for_good ? "" : "+", origin->host, origin->port);
    for (size_t i = 0; i < count; i++)
        rsp_buffer_printf(&entry, "%s%s", i > 0 ? "," : "", rsp_ip_show(&addresses[i]).text);
    struct curl_slist *names =
        entry.failed ? NULL : curl_slist_append(connection->names, entry.data);
    rsp_buffer_free(&entry);
    if (names)
        connection->names = names;
    return names != NULL;
}

static void forget_options(rsp_curl_connection *connection)
{
    curl_easy_reset(connection->easy);
    rsp_buffer_clear(&connection->url);
    connection->policy = NULL;
    connection->attempt = NULL;
    connection->hooked = connection->tracing = false;
}

unsigned rsp_curl_version(void)
{
    static _Atomic unsigned number;
    if (!number)
        number = curl_version_info(CURLVERSION_NOW)->version_num;
    return number;
}

void rsp_curl_set_protocol(CURL *easy, rsp_protocol protocol, bool secure)
{
    if (protocol == RSP_PROTOCOL_HTTP1) {
        curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    } else if (protocol == RSP_PROTOCOL_HTTP2 && secure) {
        curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2TLS);
    } else if (protocol == RSP_PROTOCOL_HTTP2) {
        curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
        /* libcurl 7.88 fails the second request on such a connection. */
        if (rsp_curl_version() >> 8 == CURL_VERSION_BITS(7, 88, 0) >> 8)
            curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    }
}

static bool set_tls(CURL *easy, const respite_policy *policy)
{
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, policy->tls.verify ? 1L : 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, policy->tls.verify ? 2L : 0L);
    if (policy->tls.ca) {
        /* It replaces the system's authorities, which libcurl would otherwise keep trusting. */
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
        if (curl_easy_setopt(easy, CURLOPT_CAINFO, policy->tls.ca))
            return false;
    }
    return !curl_easy_setopt(easy, CURLOPT_SSLCERT, policy->tls.cert) &&
           !curl_easy_setopt(easy, CURLOPT_SSLKEY, policy->tls.key);
}

/* Under a changed `tls`, libcurl itself passes over the connection that it has. */
bool rsp_connection_set_defaults(rsp_curl_connection *connection, const respite_policy *dependency,
                                 rsp_protocol protocol, bool hooked)
{
    CURL *easy = connection->easy;
    bool is_set = connection->policy == dependency && connection->protocol == protocol &&
                  !(hooked && connection->tracing);
    if (connection->protocol != protocol)
        rsp_connection_hang_up(connection);
    if (!is_set)
        forget_options(connection);
    connection->hooked = hooked;
    if (hooked)
        rsp_buffer_clear(&connection->url);
    if (is_set)
        return true;
    connection->policy = dependency;
    connection->protocol = protocol;
    rsp_curl_set_protocol(easy, protocol, connection->secure);
    if (connection->unix_socket &&
        curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, connection->unix_socket))
        return false;
    return !connection->secure || set_tls(easy, dependency);
}

/*
 * Given text, libcurl parses it and writes it out again for every transfer, which is a sixth of its
 * work. A hook may change how it should be parsed, and older versions lose an IPv6 address's zone.
 */
bool rsp_connection_set_url(rsp_curl_connection *connection, const char *url)
{
    CURL *easy = connection->easy;
    rsp_buffer *last = &connection->url;
    if (last->size > 0 && strcmp(last->data, url) == 0)
        return true;
    rsp_buffer_clear(last);
    curl_url_cleanup(connection->parsed_url);
    CURLU *parsed = connection->hooked || strchr(url, '[') ? NULL : curl_url();
    connection->parsed_url = parsed;
    bool is_parsed = parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    if (curl_easy_setopt(easy, CURLOPT_CURLU, is_parsed ? parsed : NULL) ||
        curl_easy_setopt(easy, CURLOPT_URL, url))
        return false;
    if (is_parsed)
        rsp_buffer_puts(last, url);
    return true;
}

/* It costs time, and would take a hook's own trace away. A read is safe to repeat without it. */
static void trace_if_needed(rsp_curl_connection *connection, bool is_write)
{
    bool needed = is_write && connection->is_http2 && !connection->hooked;
    if (needed == connection->tracing)
        return;
    connection->tracing = needed;
    curl_easy_setopt(connection->easy, CURLOPT_DEBUGFUNCTION, needed ? on_trace : NULL);
    curl_easy_setopt(connection->easy, CURLOPT_DEBUGDATA, connection);
    curl_easy_setopt(connection->easy, CURLOPT_VERBOSE, needed ? 1L : 0L);
}

/* A thread's calls often have the same stack address, so the callbacks' data is often right. */
bool rsp_connection_needs_callbacks(rsp_curl_connection *connection, const void *attempt,
                                    const void *transfer)
{
    CURL *easy = connection->easy;
    if (!connection->hooked && connection->attempt == attempt && connection->transfer == transfer)
        return false;
    connection->attempt = attempt;
    connection->transfer = transfer;
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, connection->message);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)INT32_MAX);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_open);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, connection);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, on_close);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, connection);
    return true;
}

bool rsp_connection_start(rsp_curl_connection *connection, bool is_write, respite_time limit)
{
    CURL *easy = connection->easy;
    int delivery_ms = rsp_ms_until(rsp_add(limit, limit / 8), 0); /* our own timer comes first */
    if (delivery_ms != connection->delivery_ms) {
        connection->delivery_ms = delivery_ms;
        limit_delivery(connection);
    }
    connection->message[0] = '\0';
    connection->opened = connection->stream_refused = false;
    connection->socket_errno = 0;
    connection->due = 0;
    trace_if_needed(connection, is_write);
    /* Newer versions take a connection that was used a moment ago without checking it. */
    if (connection->fd < 0 || !connection->hooked)
        curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, connection->fd < 0 ? 1L : 0L);
    if (connection->names)
        curl_easy_setopt(easy, CURLOPT_RESOLVE, connection->names);
    connection->running = curl_multi_add_handle(connection->multi, easy) == CURLM_OK;
    return connection->running;
}

static int readiness(short revents)
{
    /* A reset counts as readable, so that an answer that came before it is still read. */
    return (revents & ~POLLOUT ? CURL_CSELECT_IN : 0) | (revents & POLLOUT ? CURL_CSELECT_OUT : 0);
}

bool rsp_connection_drive(rsp_curl_connection *connection, const struct pollfd *polled,
                          size_t count, respite_time now, CURLcode *result)
{
    int running = 1;
    CURLMcode code = CURLM_OK;
    pipe_guard guard __attribute__((cleanup(discard_sigpipe)));
    block_sigpipe(connection, &guard);
    connection->inside_curl = true;
    for (size_t i = 0; i < count && running && !code; i++) {
        if (polled[i].revents)
            code = curl_multi_socket_action(connection->multi, polled[i].fd,
                                            readiness(polled[i].revents), &running);
    }
    if (running && !code && connection->due <= now) {
        /* libcurl sets no new timer if we came a moment before its own clock said so. */
        code = curl_multi_socket_action(connection->multi, CURL_SOCKET_TIMEOUT, 0, &running);
        long ms = -1;
        if (running && curl_multi_timeout(connection->multi, &ms) == CURLM_OK)
            on_timer(connection->multi, ms, connection);
    }
    connection->inside_curl = false;
    if (running && !code)
        return false;

    int queued = 0;
    const CURLMsg *message = curl_multi_info_read(connection->multi, &queued);
    *result = message ? message->data.result : CURLE_OUT_OF_MEMORY;
    return true;
}

void rsp_connection_stop(rsp_curl_connection *connection)
{
    if (connection->running) {
        pipe_guard guard;
        block_sigpipe(connection, &guard);
        curl_multi_remove_handle(connection->multi, connection->easy);
        discard_sigpipe(&guard);
        connection->running = false;
        curl_slist_free_all(connection->names);
        connection->names = NULL;
    }
    if (connection->hooked)
        forget_options(connection);
}

/* libcurl closes it during the next transfer. */
void rsp_connection_hang_up(rsp_curl_connection *connection)
{
    if (connection->fd >= 0)
        shutdown(connection->fd, SHUT_RDWR);
    connection->fd = -1;
}

bool rsp_connection_is_readable(const rsp_curl_connection *connection)
{
    struct pollfd idle = {.fd = connection->fd, .events = POLLIN};
    return connection->fd >= 0 && poll(&idle, 1, 0) != 0;
}

void rsp_connection_disown(rsp_curl_connection *connection)
{
    /* libcurl will write to the descriptor and close it, so that is made a dead socket. */
    int pair[2];
    if (connection->fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return;
    dup3(pair[0], connection->fd, O_CLOEXEC);
    close(pair[0]);
    close(pair[1]);
    connection->fd = -1;
}

static void free_handles(rsp_curl_connection *connection)
{
    pipe_guard guard;
    block_sigpipe(connection, &guard);
    if (connection->running)
        curl_multi_remove_handle(connection->multi, connection->easy);
    curl_easy_cleanup(connection->easy);
    curl_multi_cleanup(connection->multi);
    discard_sigpipe(&guard);
}

void rsp_connections_free(rsp_curl_connection *connection)
{
    while (connection) {
        rsp_curl_connection *next = connection->next;
        /* First, as libcurl would flush its own buffers while it closes. */
        if (connection->running && connection->fd >= 0) {
            reset_if_undelivered(connection->fd);
            shutdown(connection->fd, SHUT_RDWR);
        }
        /* An exception that has passed through libcurl leaves handles that it refuses to free. */
        if (!connection->inside_curl)
            free_handles(connection);
        else if (connection->fd >= 0)
            close(connection->fd);
        curl_slist_free_all(connection->names);
        curl_url_cleanup(connection->parsed_url);
        rsp_buffer_free(&connection->url);
        free(connection);
        connection = next;
    }
}
