/*
 * Writes one HTTP/1.1 message, part by part. All framing that the proxy sends comes from here.
 *
 * The last byte of a stated length waits for the last part, so that a message which is reset at the
 * very end never looks whole.
 */
#ifndef PROXY_H1_WRITER_H
#define PROXY_H1_WRITER_H

#include "io/socket.h"
#include "proxy/h1/parser.h"

/* Start from {.bytes.memory = ...}, and clear `bytes` at the end. */
typedef struct proxy_writer {
    proxy_bytes bytes;
    proxy_framing framing;
    int64_t left; /* of a stated length */
    size_t owed;  /* content that has been added, and not yet counted as consumed */
    bool ended;
} proxy_writer;

/* Each takes the part that has the head, and writes only that head. */
void proxy_write_request(proxy_writer *writer, const rsp_part *first);

/* `can_keep_alive` is what the request allows. Returns whether the answer allows it too. */
bool proxy_write_answer(proxy_writer *writer, const rsp_part *first, const proxy_message *request,
                        bool is_to_head, bool can_keep_alive);

/*
 * Adds a part's content and end. Long content is written from where it is, and only what the socket
 * does not take is copied. With no socket all is. Returns as proxy_writer_flush() does.
 */
ssize_t proxy_write_body(proxy_writer *writer, const rsp_part *part, proxy_socket *socket);

/* Writes what will go. Returns how much that was, or PROXY_IO_FAILED or PROXY_IO_LATE. */
ssize_t proxy_writer_flush(proxy_writer *writer, proxy_socket *socket);

/* How many bytes wait for room in the socket. */
size_t proxy_writer_backlog(const proxy_writer *writer);

/* How much content has gone since this was last asked. */
size_t proxy_writer_take_consumed(proxy_writer *writer);

#endif
