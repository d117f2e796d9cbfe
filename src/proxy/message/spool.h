/*
 * An answer that the caller cannot have yet, or not all at once: one that may be retried, one that
 * the ledger must have first, or one that a fault delays.
 */
#ifndef PROXY_MESSAGE_SPOOL_H
#define PROXY_MESSAGE_SPOOL_H

#include "proxy/message/fields.h"

/* Start from {.body.memory = ...}. Others only read it, but for `is_recording`. */
typedef struct proxy_spool {
    rsp_head head; /* its status is 0 until it has come */
    proxy_field_list fields, trailers;
    proxy_bytes body;
    size_t taken; /* of `body` */
    bool is_whole;
    bool head_taken, end_taken;
    bool is_recording; /* what has been taken stays in `body` */
} proxy_spool;

/* Copies the part, which may have the spool's own head. False if memory ran out. */
bool proxy_spool_add(proxy_spool *spool, const rsp_part *part);

/* The bytes that are still to be taken. */
static inline size_t proxy_spool_backlog(const proxy_spool *spool)
{
    return proxy_bytes_size(&spool->body) - spool->taken;
}

/*
 * Takes the next part, with at most `room` bytes of data. It lasts until the spool is next used.
 * False if there is none.
 */
bool proxy_spool_take(proxy_spool *spool, size_t room, rsp_part *part);

/* The head has gone on without having been spooled. */
static inline void proxy_spool_skip_head(proxy_spool *spool)
{
    spool->head_taken = true;
}

/* Nobody will take the data that it holds. */
static inline void proxy_spool_skip_backlog(proxy_spool *spool)
{
    spool->taken = proxy_bytes_size(&spool->body);
}

/* Frees what has been taken, unless it is recording. */
void proxy_spool_trim(proxy_spool *spool);

void proxy_spool_clear(proxy_spool *spool);

#endif
