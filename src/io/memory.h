/*
 * One thread's memory for live requests. Blocks that are given back serve the next request, so a
 * warm proxy does not call malloc(), and every block in use counts against max_buffered.
 */
#ifndef RSP_IO_MEMORY_H
#define RSP_IO_MEMORY_H

#include "base/text.h"

#include <stdatomic.h>
#include <stdint.h>

#define PROXY_BLOCK_SIZES 9 /* the powers of two from 512 B to 128 KiB */

/* What all threads hold together. Each reports in steps, so it lags by up to 64 KiB a thread. */
typedef struct proxy_meter {
    _Atomic int64_t used, limit;
} proxy_meter;

/* Start from {.meter = ...}. */
typedef struct proxy_memory {
    proxy_meter *meter;
    int64_t unreported;
    size_t spare_bytes;
    struct proxy_spare *spares[PROXY_BLOCK_SIZES];
} proxy_memory;

/* Returns NULL only if malloc() does: the limit is for those who can refuse to ask about. */
void *proxy_memory_take(proxy_memory *memory, size_t size);
void proxy_memory_give(proxy_memory *memory, void *block, size_t size);

/*
 * Whether something that holds `held` bytes may take `more`. Up to 16 KiB it always may, so that
 * ordinary calls go on while large ones are refused.
 */
bool proxy_memory_has_room(const proxy_memory *memory, int64_t held, int64_t more);

/* For a quiet spell: updates the meter, and returns to the system what a burst has left spare. */
void proxy_memory_trim(proxy_memory *memory);

/*
 * Starts to load a struct into the cache. The kernel's work pushes a request's state out between
 * its events, and a system call leaves time to fetch it.
 */
static inline void proxy_prefetch(const void *start, size_t size)
{
    for (size_t at = 0; at < size; at += 64)
        __builtin_prefetch((const char *)start + at);
}

/* Frees the spare blocks. */
void proxy_memory_clear(proxy_memory *memory);

/*
 * A queue of bytes, which holds no memory while it is empty. Start from {.memory = ...}. A failed
 * allocation is remembered: check `failed` before using what was appended.
 */
typedef struct proxy_bytes {
    proxy_memory *memory;
    char *block;
    size_t start, end, capacity;
    bool failed;
} proxy_bytes;

bool proxy_bytes_grow(proxy_bytes *bytes, size_t extra);

static inline bool proxy_bytes_reserve(proxy_bytes *bytes, size_t extra)
{
    return extra <= bytes->capacity - bytes->end || proxy_bytes_grow(bytes, extra);
}

static inline void proxy_bytes_append(proxy_bytes *bytes, rsp_text text)
{
    if (text.size > 0 && proxy_bytes_reserve(bytes, text.size)) {
        memcpy(bytes->block + bytes->end, text.data, text.size);
        bytes->end += text.size;
    }
}

static inline void proxy_bytes_puts(proxy_bytes *bytes, const char *string)
{
    proxy_bytes_append(bytes, rsp_text_of(string));
}

/* Room for the text of any count. */
#define PROXY_COUNT_SIZE ((size_t)20)

/* Writes at the end of `room`, in base 10 or 16. Inline, since dividing by a constant is cheaper.
 */
static inline rsp_text proxy_show_count(char room[PROXY_COUNT_SIZE], uint64_t count, unsigned base)
{
    size_t at = PROXY_COUNT_SIZE;
    do {
        room[--at] = "0123456789abcdef"[count % base];
        count /= base;
    } while (count > 0);
    return (rsp_text){room + at, PROXY_COUNT_SIZE - at};
}

static inline void proxy_bytes_put_number(proxy_bytes *bytes, uint64_t number, unsigned base)
{
    char room[PROXY_COUNT_SIZE];
    proxy_bytes_append(bytes, proxy_show_count(room, number, base));
}

static inline size_t proxy_bytes_size(const proxy_bytes *bytes)
{
    return bytes->end - bytes->start;
}

static inline rsp_text proxy_bytes_text(const proxy_bytes *bytes)
{
    return (rsp_text){bytes->block ? bytes->block + bytes->start : "", proxy_bytes_size(bytes)};
}

/* Drops bytes from the front. */
void proxy_bytes_consume(proxy_bytes *bytes, size_t count);

/* Drops them all. A failure stays remembered. */
void proxy_bytes_clear(proxy_bytes *bytes);

#endif
