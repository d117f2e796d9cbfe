/* One connection's TLS: its handshake, its records and its close. Results are as a socket's. */
#ifndef RSP_IO_TLS_STREAM_H
#define RSP_IO_TLS_STREAM_H

#include "io/loop.h"

/* Start from {ssl}, or from {0} for a connection in plain text. Its socket only reads it. */
typedef struct proxy_tls_stream {
    struct ssl_st *ssl;
    size_t unwritten; /* the size of a record that is partly written, or 0 */
    bool is_cut;      /* in the middle of a record, or broken: no close_notify can follow */
    bool certificate_refused;
} proxy_tls_stream;

/* Takes the handshake further. Returns 0 when done, the events to wait for, or PROXY_IO_FAILED. */
int proxy_tls_stream_handshake(proxy_tls_stream *tls);

/* Whether the handshake agreed on HTTP/2. */
bool proxy_tls_stream_chose_http2(const proxy_tls_stream *tls);

/*
 * After a failure: static words for why one side refused the other's certificate, or NULL, as in
 * plain text. In TLS 1.3 a server refuses ours after we have written, but before it has read.
 */
const char *proxy_tls_stream_certificate_error(const proxy_tls_stream *tls);

/* ---- For socket.c ---- */

/* Each moves one record at most, so none waits where epoll cannot see it. */
ssize_t proxy_tls_stream_read(proxy_tls_stream *tls, char *room, int size);
ssize_t proxy_tls_stream_write(proxy_tls_stream *tls, rsp_text first, rsp_text second);

uint64_t proxy_tls_stream_sent(const proxy_tls_stream *tls);

/* Sends close_notify, where it can. Neither this nor the next does anything in plain text. */
void proxy_tls_stream_end(proxy_tls_stream *tls);
void proxy_tls_stream_free(proxy_tls_stream *tls);

#endif
