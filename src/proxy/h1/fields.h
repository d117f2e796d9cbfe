/* The field lines of a head or trailers that llhttp has accepted. */
#ifndef PROXY_H1_FIELDS_H
#define PROXY_H1_FIELDS_H

#include "proxy/h1/parser.h"

/* What the fields that are not passed on have said. */
typedef struct proxy_hop {
    rsp_text transfer_encoding, upgrade, keep_alive, host;
    size_t transfer_encodings, hosts;
} proxy_hop;

/* Takes a line off the front of `rest`. False unless it ends in CRLF, and has no other CR. */
static inline bool proxy_take_line(rsp_text *rest, rsp_text *line)
{
    const char *feed = memchr(rest->data, '\n', rest->size);
    if (!feed)
        return false;
    size_t size = (size_t)(feed - rest->data);
    if (size == 0 || memchr(rest->data, '\r', size) != feed - 1)
        return false;
    *line = (rsp_text){rest->data, size - 1};
    *rest = rsp_text_skip(*rest, size + 1);
    return true;
}

/*
 * Lists the fields of `lines`, which end in an empty one, in `index`. Returns a complaint, or
 * NULL. If memory ran out, the index says so.
 */
const char *proxy_fields_read(rsp_fields *fields, proxy_bytes *index, rsp_text lines,
                              proxy_hop *hop);

#endif
