#include "proxy/upstream/dial.h"

#include <errno.h>

static void fail(proxy_dial *dial, proxy_trouble trouble, const char *note)
{
    proxy_socket_close(dial->socket);
    dial->socket = NULL;
    dial->trouble = trouble;
    dial->note = note;
    dial->changed(dial);
}

static void fail_with_errno(proxy_dial *dial, int error)
{
    bool is_ours = error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
    fail(dial, is_ours ? PROXY_TROUBLE_EXHAUSTED : PROXY_TROUBLE_BROKE, proxy_error_text(error));
}

static void reach(proxy_dial *dial, proxy_stage stage)
{
    dial->stage = stage;
    dial->changed(dial);
}

static void shake_hands(proxy_dial *dial)
{
    int events = proxy_tls_stream_handshake(proxy_socket_tls(dial->socket));
    if (events == PROXY_IO_FAILED) {
        const char *refusal = proxy_tls_stream_certificate_error(proxy_socket_tls(dial->socket));
        fail(dial, refusal ? PROXY_TROUBLE_CERTIFICATE : PROXY_TROUBLE_BROKE, refusal);
    } else if (events != 0) {
        proxy_socket_watch(dial->socket, events);
    } else if (dial->tls.http2 && !proxy_tls_stream_chose_http2(proxy_socket_tls(dial->socket))) {
        fail(dial, PROXY_TROUBLE_BROKE, "it does not offer HTTP/2");
    } else {
        reach(dial, PROXY_READY);
    }
}

static void take_connection(proxy_dial *dial)
{
    int error = proxy_socket_connect_error(dial->socket);
    if (error != 0) {
        fail_with_errno(dial, error);
    } else if (!dial->tls.tls) {
        reach(dial, PROXY_READY);
    } else if (proxy_socket_connect_tls(dial->socket, &dial->tls)) {
        reach(dial, PROXY_HANDSHAKING);
        shake_hands(dial);
    } else {
        fail(dial, PROXY_TROUBLE_EXHAUSTED, "out of memory");
    }
}

static void on_ready(void *owner, int events)
{
    (void)events;
    proxy_dial *dial = owner;
    if (dial->stage == PROXY_CONNECTING)
        take_connection(dial);
    else if (dial->stage == PROXY_HANDSHAKING)
        shake_hands(dial);
}

void proxy_dial_start(proxy_dial *dial, proxy_loop *loop, const proxy_address *address)
{
    dial->stage = PROXY_CONNECTING;
    dial->socket = proxy_socket_connect(loop, address);
    if (!dial->socket) {
        fail_with_errno(dial, errno);
        return;
    }
    proxy_socket_own(dial->socket, on_ready, dial);
    proxy_socket_watch(dial->socket, PROXY_WRITABLE);
}
