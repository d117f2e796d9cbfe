/* Reused blocks, their count against max_buffered, and the byte queues that live in them. */
#include "io/memory.h"

#include <malloc.h>
#include <stdlib.h>

#define SMALLEST_BLOCK ((size_t)512)
#define LARGEST_BLOCK (SMALLEST_BLOCK << (PROXY_BLOCK_SIZES - 1))
#define REPORT_STEP (64 * 1024)
#define ALWAYS_FITS (16 * 1024)
#define SPARE_WHEN_QUIET (256 * 1024)

#ifdef RSP_CHECKS_ADDRESSES
#define MAX_SPARE_BYTES 0 /* Reuse would hide a use after free. */
#else
#define MAX_SPARE_BYTES (8 << 20)
#endif

struct proxy_spare {
    struct proxy_spare *next;
};

static unsigned size_class(size_t size)
{
    return size <= SMALLEST_BLOCK ? 0 : 64 - (unsigned)__builtin_clzll((size - 1) / SMALLEST_BLOCK);
}

static size_t block_size(size_t size)
{
    return size > LARGEST_BLOCK ? size : SMALLEST_BLOCK << size_class(size);
}

static void report(proxy_memory *memory)
{
    atomic_fetch_add_explicit(&memory->meter->used, memory->unreported, memory_order_relaxed);
    memory->unreported = 0;
}

static void count(proxy_memory *memory, int64_t change)
{
    memory->unreported += change;
    if (llabs(memory->unreported) >= REPORT_STEP)
        report(memory);
}

static void *take_spare(proxy_memory *memory, size_t size)
{
    struct proxy_spare **spares = &memory->spares[size_class(size)];
    struct proxy_spare *spare = *spares;
    if (spare) {
        *spares = spare->next;
        __builtin_prefetch(spare->next, 1); /* The kernel's work has pushed it out of the cache. */
        memory->spare_bytes -= size;
    }
    return spare;
}

void *proxy_memory_take(proxy_memory *memory, size_t size)
{
    size = block_size(size);
    void *block = size <= LARGEST_BLOCK ? take_spare(memory, size) : NULL;
    if (!block)
        block = malloc(size);
    if (block)
        count(memory, (int64_t)size);
    return block;
}

void proxy_memory_give(proxy_memory *memory, void *block, size_t size)
{
    size = block_size(size);
    count(memory, -(int64_t)size);
    if (size > LARGEST_BLOCK || memory->spare_bytes + size > MAX_SPARE_BYTES) {
        free(block);
        return;
    }
    struct proxy_spare **spares = &memory->spares[size_class(size)];
    struct proxy_spare *spare = block;
    spare->next = *spares;
    *spares = spare;
    memory->spare_bytes += size;
}

bool proxy_memory_has_room(const proxy_memory *memory, int64_t held, int64_t more)
{
    if (more <= ALWAYS_FITS - held)
        return true;
    int64_t used = atomic_load_explicit(&memory->meter->used, memory_order_relaxed);
    int64_t limit = atomic_load_explicit(&memory->meter->limit, memory_order_relaxed);
    return more <= limit - used - memory->unreported;
}

void proxy_memory_clear(proxy_memory *memory)
{
    for (size_t size = SMALLEST_BLOCK; size <= LARGEST_BLOCK; size *= 2) {
        for (void *spare = NULL; (spare = take_spare(memory, size));)
            free(spare);
    }
}

void proxy_memory_trim(proxy_memory *memory)
{
    report(memory);
    if (memory->spare_bytes <= SPARE_WHEN_QUIET)
        return;
    proxy_memory_clear(memory);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static bool move_to_larger_block(proxy_bytes *bytes, size_t needed)
{
    size_t capacity = block_size(needed > LARGEST_BLOCK ? needed + needed / 4 : needed);
    char *block = proxy_memory_take(bytes->memory, capacity);
    if (!block)
        return false;
    rsp_text held = proxy_bytes_text(bytes);
    memcpy(block, held.data, held.size);
    proxy_bytes_clear(bytes);
    *bytes = (proxy_bytes){bytes->memory, block, 0, held.size, capacity};
    return true;
}

bool proxy_bytes_grow(proxy_bytes *bytes, size_t extra)
{
    if (bytes->failed)
        return false;
    size_t size = proxy_bytes_size(bytes);
    if (size + extra <= bytes->capacity) {
        memmove(bytes->block, bytes->block + bytes->start, size);
        bytes->start = 0;
        bytes->end = size;
        return true;
    }
    bytes->failed = !move_to_larger_block(bytes, size + extra);
    return !bytes->failed;
}

void proxy_bytes_put_number(proxy_bytes *bytes, uint64_t number, unsigned base)
{
    char digits[20];
    size_t at = sizeof digits;
    do {
        digits[--at] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number > 0);
    proxy_bytes_append(bytes, (rsp_text){digits + at, sizeof digits - at});
}

void proxy_bytes_consume(proxy_bytes *bytes, size_t count)
{
    bytes->start += count;
    if (bytes->start == bytes->end)
        proxy_bytes_clear(bytes);
}

void proxy_bytes_clear(proxy_bytes *bytes)
{
    if (!bytes->block)
        return;
    proxy_memory_give(bytes->memory, bytes->block, bytes->capacity);
    *bytes = (proxy_bytes){.memory = bytes->memory, .failed = bytes->failed};
}
