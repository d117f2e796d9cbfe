#include "client/link.h"

#include "base/buffer.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- SIGPIPE ---- */

/* libcurl's own writes never raise it, but a TLS library's may. Only this thread is touched. */
typedef struct pipe_guard {
    bool blocked;
    sigset_t only_pipe;
} pipe_guard;

static void block_sigpipe(const rsp_link *link, pipe_guard *guard)
{
    sigset_t before;
    guard->blocked = false;
    if (!link->secure)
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
    rsp_link *link = context;
    if (what == CURL_POLL_IN) /* of two addresses that race, only the winner gets this far */
        link->fd = fd;
    rsp_sockets_watch(&link->sockets, fd, what == CURL_POLL_IN || what == CURL_POLL_INOUT,
                      what == CURL_POLL_OUT || what == CURL_POLL_INOUT);
    return 0;
}

static int on_timer(CURLM *multi, long ms, void *context)
{
    (void)multi;
    rsp_link *link = context;
    if (ms < 0)
        link->due = RESPITE_NEVER;
    else
        link->due = ms == 0 ? 0 : rsp_add(respite_now(), rsp_multiply(ms, RESPITE_MILLISECOND));
    return 0;
}

static curl_socket_t on_open(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    rsp_link *link = context;
    if (!link->opened) /* a hook's options can make libcurl pass over the one that it has */
        rsp_link_hang_up(link);
    link->opened = true;
    link->fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    link->socket_errno = link->fd < 0 && errno != EAFNOSUPPORT ? errno : 0;
    return link->fd;
}

static int on_close(void *context, curl_socket_t fd)
{
    rsp_link *link = context;
    if (link->fd == fd)
        link->fd = -1;
    return close(fd);
}

/* ---- Its life ---- */

rsp_link *rsp_link_new(const rsp_origin *origin, const rsp_address *address)
{
    rsp_link *link = calloc(1, sizeof *link);
    if (!link)
        return NULL;
    link->address = *address;
    link->fd = -1;
    link->secure = origin->secure;
    link->easy = curl_easy_init();
    link->multi = curl_multi_init();
    if (!link->easy || !link->multi ||
        (address->text[0] && !rsp_link_teach(link, origin, address, 1, true))) {
        rsp_links_free(link);
        return NULL;
    }
    curl_multi_setopt(link->multi, CURLMOPT_MAXCONNECTS, 1L);
    curl_multi_setopt(link->multi, CURLMOPT_SOCKETFUNCTION, on_watch);
    curl_multi_setopt(link->multi, CURLMOPT_SOCKETDATA, link);
    curl_multi_setopt(link->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(link->multi, CURLMOPT_TIMERDATA, link);
    return link;
}

bool rsp_link_teach(rsp_link *link, const rsp_origin *origin, const rsp_address *addresses,
                    size_t count, bool for_good)
{
    rsp_buffer entry = {0};
    rsp_buffer_printf(&entry, "%s%s:%d:", for_good ? "" : "+", origin->host, origin->port);
    for (size_t i = 0; i < count; i++)
        rsp_buffer_printf(&entry, "%s%s", i > 0 ? "," : "", addresses[i].text);
    struct curl_slist *names = entry.failed ? NULL : curl_slist_append(link->names, entry.data);
    rsp_buffer_free(&entry);
    if (names)
        link->names = names;
    return names != NULL;
}

bool rsp_link_start(rsp_link *link)
{
    link->message[0] = '\0';
    link->opened = false;
    link->socket_errno = 0;
    link->due = 0;
    curl_easy_setopt(link->easy, CURLOPT_ERRORBUFFER, link->message);
    curl_easy_setopt(link->easy, CURLOPT_MAXAGE_CONN, (long)INT32_MAX);
    curl_easy_setopt(link->easy, CURLOPT_OPENSOCKETFUNCTION, on_open);
    curl_easy_setopt(link->easy, CURLOPT_OPENSOCKETDATA, link);
    curl_easy_setopt(link->easy, CURLOPT_CLOSESOCKETFUNCTION, on_close);
    curl_easy_setopt(link->easy, CURLOPT_CLOSESOCKETDATA, link);
    link->running = curl_multi_add_handle(link->multi, link->easy) == CURLM_OK;
    return link->running;
}

static int readiness(short revents)
{
    /* A reset counts as readable, so that an answer that came before it is still read. */
    return (revents & ~POLLOUT ? CURL_CSELECT_IN : 0) | (revents & POLLOUT ? CURL_CSELECT_OUT : 0);
}

bool rsp_link_drive(rsp_link *link, const struct pollfd *polled, size_t count, respite_time now,
                    CURLcode *result)
{
    int running = 1;
    CURLMcode code = CURLM_OK;
    pipe_guard guard;
    block_sigpipe(link, &guard);
    for (size_t i = 0; i < count && running && !code; i++) {
        if (polled[i].revents)
            code = curl_multi_socket_action(link->multi, polled[i].fd, readiness(polled[i].revents),
                                            &running);
    }
    if (running && !code && link->due <= now) {
        /* libcurl sets no new timer if we came a moment before its own clock said so. */
        code = curl_multi_socket_action(link->multi, CURL_SOCKET_TIMEOUT, 0, &running);
        long ms = -1;
        if (running && curl_multi_timeout(link->multi, &ms) == CURLM_OK)
            on_timer(link->multi, ms, link);
    }
    discard_sigpipe(&guard);
    if (running && !code)
        return false;

    int queued = 0;
    const CURLMsg *message = curl_multi_info_read(link->multi, &queued);
    *result = message ? message->data.result : CURLE_OUT_OF_MEMORY;
    return true;
}

void rsp_link_stop(rsp_link *link)
{
    if (link->running) {
        pipe_guard guard;
        block_sigpipe(link, &guard);
        curl_multi_remove_handle(link->multi, link->easy);
        discard_sigpipe(&guard);
        link->running = false;
        curl_slist_free_all(link->names);
        link->names = NULL;
    }
    if (link->customised) {
        curl_easy_reset(link->easy);
        link->customised = link->has_defaults = false;
    }
}

/* libcurl finds it dead before the next request, and closes it. */
void rsp_link_hang_up(rsp_link *link)
{
    if (link->fd >= 0)
        shutdown(link->fd, SHUT_RDWR);
    link->fd = -1;
}

bool rsp_link_has_spoken(const rsp_link *link)
{
    struct pollfd idle = {.fd = link->fd, .events = POLLIN};
    return link->fd >= 0 && poll(&idle, 1, 0) != 0;
}

void rsp_link_disown(rsp_link *link)
{
    /* Its number stays taken, for libcurl to say its goodbyes to and close. */
    int nowhere = link->fd >= 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    if (nowhere >= 0) {
        dup3(nowhere, link->fd, O_CLOEXEC);
        close(nowhere);
        link->fd = -1;
    }
}

void rsp_links_free(rsp_link *link)
{
    while (link) {
        rsp_link *next = link->next;
        pipe_guard guard;
        block_sigpipe(link, &guard);
        if (link->running)
            curl_multi_remove_handle(link->multi, link->easy);
        curl_easy_cleanup(link->easy);
        curl_multi_cleanup(link->multi);
        discard_sigpipe(&guard);
        curl_slist_free_all(link->names);
        free(link);
        link = next;
    }
}
