/*
 * A growing run of bytes, kept NUL-terminated. Start from {0}. A failed allocation is remembered,
 * and later appends do nothing, so a writer checks `failed` once, at the end.
 */
#ifndef RSP_BASE_BUFFER_H
#define RSP_BASE_BUFFER_H

#include "base/error.h"
#include "base/text.h"

typedef struct rsp_buffer {
    char *data; /* NULL until something is appended */
    size_t size;
    size_t capacity;
    bool failed;
} rsp_buffer;

/* Makes room for `extra` more bytes and a NUL. */
bool rsp_buffer_reserve(rsp_buffer *buffer, size_t extra);

void rsp_buffer_append(rsp_buffer *buffer, const void *data, size_t size);
void rsp_buffer_puts(rsp_buffer *buffer, const char *string);
RSP_PRINTF(2) void rsp_buffer_printf(rsp_buffer *buffer, const char *format, ...);

/* rsp_buffer_append() as a callback, such as json_dump_callback() takes. It returns 0. */
int rsp_buffer_write(const char *bytes, size_t size, void *buffer);

/* Empties it and forgets a failure, but keeps its memory. */
void rsp_buffer_clear(rsp_buffer *buffer);

/* Hands the bytes to the caller to free(), leaving {0}. NULL if an allocation failed. */
char *rsp_buffer_take(rsp_buffer *buffer);

void rsp_buffer_free(rsp_buffer *buffer);

static inline rsp_text rsp_buffer_text(const rsp_buffer *buffer)
{
    return (rsp_text){buffer->data ? buffer->data : "", buffer->size};
}

#endif
