/* Between HTTP/2's lists of fields and the heads and trailers of http/message.h. */
#ifndef PROXY_H2_FIELDS_H
#define PROXY_H2_FIELDS_H

#include "http/message.h"
#include "io/memory.h"

#include <nghttp2/nghttp2.h>

/* A copy of a head's or trailers' fields. Start from {.records.memory = ...}. */
typedef struct proxy_h2_block {
    proxy_bytes records;
    size_t count;
    size_t size; /* as SETTINGS_MAX_HEADER_LIST_SIZE counts it, with what was not kept */
} proxy_h2_block;

/* Adds a field from the peer, unless that makes the block too large. */
void proxy_h2_block_receive(proxy_h2_block *block, rsp_header field);

void proxy_h2_block_copy(proxy_h2_block *block, rsp_fields fields);
void proxy_h2_block_clear(proxy_h2_block *block);

static inline bool proxy_h2_block_is_too_large(const proxy_h2_block *block)
{
    return block->size > (size_t)RSP_MAX_HEAD;
}

/* The status in an answer's head, or 0. */
int proxy_h2_block_status(const proxy_h2_block *block);

/* A block that nghttp2 has checked, as a head; of trailers, only `head.fields`. It borrows. */
typedef struct proxy_h2_view {
    rsp_head head;
    bool has_two_hosts; /* Host and :authority differ */
    proxy_bytes index, cookies;
} proxy_h2_view;

/* False if memory ran out. Close it either way. */
bool proxy_h2_view_open(proxy_h2_view *view, const proxy_h2_block *block);
void proxy_h2_view_close(proxy_h2_view *view);

/* Fields as nghttp2 takes them, which borrow. Start from {.items.memory = ...}. */
typedef struct proxy_h2_list {
    proxy_bytes items; /* of nghttp2_nv */
    char status[PROXY_COUNT_SIZE], length[PROXY_COUNT_SIZE];
} proxy_h2_list;

void proxy_h2_list_request(proxy_h2_list *list, const rsp_head *head, bool is_https);
void proxy_h2_list_answer(proxy_h2_list *list, const rsp_head *head);
void proxy_h2_list_block(proxy_h2_list *list, const proxy_h2_block *block);

/* The two arguments that nghttp2 takes for a list. */
#define PROXY_H2_LIST_ARGS(list)                                                                   \
    (const nghttp2_nv *)(list).items.block, proxy_bytes_size(&(list).items) / sizeof(nghttp2_nv)

#endif
