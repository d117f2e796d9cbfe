/*
 * The request's body on its way to the dependency, which is also the retry buffer. Each attempt
 * reads it from the start. Past its limit it streams: what has left is forgotten, and the caller
 * may send only as fast as the dependency takes.
 */
#ifndef PROXY_EXCHANGE_UPLOAD_H
#define PROXY_EXCHANGE_UPLOAD_H

#include "http/grpc.h"
#include "proxy/exchange/stream.h"
#include "proxy/message/fields.h"

/* Start from {.bytes.memory = ...}. Others only read it. */
typedef struct proxy_upload {
    proxy_bytes bytes; /* the last of those received */
    proxy_field_list trailers;
    int64_t received, acknowledged;
    rsp_grpc_messages messages; /* of a gRPC call */
    bool is_whole;
    bool is_streamed;
    bool is_spent; /* some of it is forgotten, so no attempt can start again */
} proxy_upload;

/* How far one attempt has come through it. Start from {0}. */
typedef struct proxy_upload_cursor {
    int64_t given, consumed;
    bool gave_head, gave_last;
} proxy_upload_cursor;

/* False if memory ran out. */
bool proxy_upload_add(proxy_upload *upload, const rsp_part *part, bool is_grpc);

/* Counts a part that nobody will read. */
void proxy_upload_discard(proxy_upload *upload, const rsp_part *part);

/* From now on it is not kept for another attempt. */
static inline void proxy_upload_stream(proxy_upload *upload)
{
    upload->is_streamed = true;
}

/* After a switch of protocols, it carries the tunnel's bytes. */
static inline void proxy_upload_reopen(proxy_upload *upload)
{
    upload->is_whole = false;
    upload->is_streamed = true;
}

/*
 * Fills in the data and end of the cursor's next part, as far as its window allows, and moves it
 * on. False if there is nothing to send.
 */
bool proxy_upload_next(const proxy_upload *upload, proxy_upload_cursor *cursor, rsp_part *part);

/* Every attempt has sent this many bytes. If it streams, they are forgotten. */
void proxy_upload_release(proxy_upload *upload, int64_t sent);

/* How many more bytes the caller may be told are consumed. */
size_t proxy_upload_take_credit(proxy_upload *upload);

/* Frees what it holds. */
void proxy_upload_clear(proxy_upload *upload);

#endif
