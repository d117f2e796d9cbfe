/* A request or an answer as every version of HTTP has it. All of it is borrowed. */
#ifndef RSP_HTTP_MESSAGE_H
#define RSP_HTTP_MESSAGE_H

#include "http/names.h"

#include <stdint.h>

/* Of a head, and of trailers. */
#define RSP_MAX_HEAD (64 * 1024)

/*
 * End-to-end fields, in their order, with names in any case. None is Host, Content-Length,
 * hop-by-hop or a pseudo-header, and each is fit to be written as it is.
 */
typedef struct rsp_fields {
    const rsp_header *items;
    size_t count;
} rsp_fields;

typedef struct rsp_head {
    /* Of a request. */
    rsp_text method;
    rsp_text target;     /* path and query, or "*". A caller's may have an empty path */
    rsp_text authority;  /* Host or :authority. A caller's may be empty */
    bool wants_trailers; /* `te: trailers` is to be sent. Not read from callers */

    /* Of an answer. */
    int status;
    rsp_text phrase; /* may be empty */

    rsp_fields fields;
    int64_t length;   /* Content-Length, which a message with no body may state too; or -1 */
    bool has_body;    /* false if the message ends with its head */
    rsp_text upgrade; /* the protocols of a tunnel that it asks for, or agrees to; or empty */
} rsp_head;

/*
 * The next piece of a message: whatever is at hand, so that a small message is one part, and can
 * leave in one write. A head with no body is always in a part that is `last`.
 */
typedef struct rsp_part {
    const rsp_head *head; /* in the first part; otherwise NULL */
    rsp_text data;        /* content, without any framing; may be empty */
    bool last;
    rsp_fields trailers; /* only if `last` */
} rsp_part;

/* The value of the first field with this name. Its `data` is NULL if there is none. */
static inline rsp_text rsp_fields_find(rsp_fields fields, const char *name)
{
    for (size_t i = 0; i < fields.count; i++) {
        if (rsp_text_is_nocase(fields.items[i].name, name))
            return fields.items[i].value;
    }
    return (rsp_text){0};
}

#endif
