/* Gets an attempt a link: from the pool, or through lookup, connect and handshake. */
#include "proxy/exchange/exchange.h"

#include "io/tls.h"

#include <errno.h>
#include <openssl/ssl.h>

static void enter(proxy_attempt *attempt, proxy_stage stage)
{
    attempt->stage = stage;
    attempt->since = proxy_now(attempt->exchange);
}

static size_t choose(proxy_attempt *attempt, rsp_endpoint *const *endpoints, size_t count)
{
    proxy_exchange *exchange = attempt->exchange;
    return rsp_choose_endpoint(&exchange->call, attempt->lane, endpoints, count,
                               proxy_now(exchange));
}

/* Lists the origin's peers that this attempt has not tried, and returns how many there are. */
static size_t list_untried(const proxy_attempt *attempt, size_t *indices, rsp_endpoint **endpoints)
{
    size_t count = 0;
    for (size_t i = 0; i < attempt->origin->peer_count; i++) {
        if (!(attempt->peers_tried >> i & 1)) {
            indices[count] = i;
            endpoints[count++] = attempt->origin->peers[i]->endpoint;
        }
    }
    return count;
}

static size_t count_untried(const proxy_attempt *attempt)
{
    size_t indices[PROXY_MAX_ADDRESSES];
    rsp_endpoint *endpoints[PROXY_MAX_ADDRESSES];
    return list_untried(attempt, indices, endpoints);
}

static size_t choose_untried(proxy_attempt *attempt)
{
    size_t indices[PROXY_MAX_ADDRESSES] = {0};
    rsp_endpoint *endpoints[PROXY_MAX_ADDRESSES];
    return indices[choose(attempt, endpoints, list_untried(attempt, indices, endpoints))];
}

static bool is_our_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

static respite_time stage_deadline(const proxy_attempt *attempt, rsp_phase phase)
{
    return rsp_phase_deadline(&attempt->exchange->call, attempt->lane, phase, attempt->since);
}

/* Returns 0, or an errno. */
static int try_peer(proxy_attempt *attempt, size_t index)
{
    proxy_exchange *exchange = attempt->exchange;
    proxy_peer *peer = attempt->origin->peers[index];
    proxy_link *link = proxy_peer_take_idle(peer, exchange->policy, exchange->class.flags);
    if (link) {
        proxy_attempt_attach(attempt, link);
        proxy_attempt_connected(attempt);
        return 0;
    }
    attempt->peers_tried |= UINT64_C(1) << index;
    attempt->connect_until = stage_deadline(attempt, RSP_PHASE_CONNECT);
    if (count_untried(attempt) > 0)
        attempt->connect_until =
            rsp_address_deadline(&exchange->call, attempt->connect_until, proxy_now(exchange));
    link = proxy_peer_connect(peer);
    if (!link)
        return errno;
    proxy_attempt_attach(attempt, link);
    proxy_socket_watch(&link->socket, UV_WRITABLE);
    return 0;
}

static void close_link(proxy_attempt *attempt)
{
    if (attempt->link)
        proxy_link_close(attempt->link);
    attempt->link = NULL;
}

static void try_next_after(proxy_attempt *attempt, int error)
{
    proxy_exchange *exchange = attempt->exchange;
    while (error != 0 && !is_our_shortage(error) && count_untried(attempt) > 0) {
        close_link(attempt);
        rsp_blame_endpoint(&exchange->call, attempt->lane, proxy_now(exchange));
        error = try_peer(attempt, choose_untried(attempt));
    }
    if (error != 0)
        proxy_attempt_fail(attempt,
                           is_our_shortage(error) ? PROXY_TROUBLE_EXHAUSTED : PROXY_TROUBLE_BROKE,
                           uv_strerror(-error));
}

static void connect_to(proxy_attempt *attempt, size_t peer)
{
    enter(attempt, PROXY_CONNECTING);
    try_next_after(attempt, try_peer(attempt, peer));
}

void proxy_dial_resolved(proxy_attempt *attempt)
{
    if (attempt->origin->peer_count > 0)
        connect_to(attempt, choose_untried(attempt));
    else
        proxy_attempt_fail(attempt, PROXY_TROUBLE_BROKE,
                           attempt->origin->unanswered ? "no name server answered"
                                                       : "it has no address");
}

void proxy_dial(proxy_attempt *attempt)
{
    proxy_cluster *site = attempt->exchange->site;
    enter(attempt, PROXY_RESOLVING);
    if (site->place_count == 0) {
        proxy_attempt_fail(attempt, PROXY_TROUBLE_EXHAUSTED, "out of memory");
        return;
    }
    proxy_place place = site->places[choose(attempt, site->endpoints, site->place_count)];
    attempt->origin = place.origin;
    attempt->name.alarm = &attempt->exchange->timer;
    if (proxy_origin_is_fresh(place.origin))
        connect_to(attempt, place.peer);
    else if (proxy_origin_refresh(place.origin, &attempt->name))
        proxy_dial_resolved(attempt);
}

bool proxy_dial_move_on(proxy_attempt *attempt)
{
    proxy_exchange *exchange = attempt->exchange;
    bool is_resolving = attempt->stage == PROXY_RESOLVING;
    respite_time until = is_resolving ? respite_attempt_deadline(&exchange->call, attempt->lane)
                                      : stage_deadline(attempt, RSP_PHASE_CONNECT);
    if (proxy_now(exchange) >= until || count_untried(attempt) == 0)
        return false;
    if (is_resolving) {
        proxy_name_waiter_leave(&attempt->name);
        attempt->origin->unanswered = true;
        proxy_dial_resolved(attempt);
    } else {
        try_next_after(attempt, ETIMEDOUT);
    }
    return true;
}

static void fail_handshake(proxy_attempt *attempt)
{
    const proxy_socket *socket = &attempt->link->socket;
    long verified = SSL_get_verify_result(socket->tls);
    if (!socket->certificate_refused)
        proxy_attempt_fail(attempt, PROXY_TROUBLE_BROKE, NULL);
    else if (verified != X509_V_OK && attempt->exchange->policy->tls.verify)
        proxy_attempt_fail(attempt, PROXY_TROUBLE_CERTIFICATE,
                           X509_verify_cert_error_string(verified));
    else
        proxy_attempt_fail(attempt, PROXY_TROUBLE_CERTIFICATE, PROXY_OUR_CERTIFICATE_REFUSED);
}

static void shake_hands(proxy_attempt *attempt)
{
    int events = proxy_socket_handshake(&attempt->link->socket);
    if (events == PROXY_IO_FAILED)
        fail_handshake(attempt);
    else if (events == 0)
        proxy_attempt_connected(attempt);
    else
        proxy_socket_watch(&attempt->link->socket, events);
}

static void start_tls(proxy_attempt *attempt)
{
    proxy_socket *socket = &attempt->link->socket;
    enter(attempt, PROXY_SHAKING_HANDS);
    socket->tls = proxy_tls_session(attempt->exchange->site->service->tls, socket->fd,
                                    attempt->origin->url->host);
    if (socket->tls)
        shake_hands(attempt);
    else
        proxy_attempt_fail(attempt, PROXY_TROUBLE_EXHAUSTED, "out of memory");
}

void proxy_dial_ready(proxy_attempt *attempt)
{
    if (attempt->stage == PROXY_SHAKING_HANDS) {
        shake_hands(attempt);
        return;
    }
    int error = proxy_link_connect_error(attempt->link);
    if (error != 0)
        try_next_after(attempt, error);
    else if (attempt->origin->url->is_https)
        start_tls(attempt);
    else
        proxy_attempt_connected(attempt);
}
