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

/* A block of order n holds SMALLEST_BLOCK << n bytes. */
static unsigned order_of(size_t size)
{
    return size <= SMALLEST_BLOCK ? 0 : 64 - (unsigned)__builtin_clzll((size - 1) / SMALLEST_BLOCK);
}

static size_t block_size(size_t size)
{
    return size > LARGEST_BLOCK ? size : SMALLEST_BLOCK << order_of(size);
}

static void report(proxy_memory *memory)
{
    atomic_fetch_add_explicit(&memory->meter->used, memory->unreported, memory_order_relaxed);
    memory->unreported = 0;
}

static void count_taken(proxy_memory *memory, size_t size)
{
    memory->unreported += (int64_t)size;
    if (memory->unreported >= REPORT_STEP)
        report(memory);
}

static void count_given(proxy_memory *memory, size_t size)
{
    memory->unreported -= (int64_t)size;
    if (memory->unreported <= -REPORT_STEP)
        report(memory);
}

static void *take_spare(proxy_memory *memory, unsigned order)
{
    struct proxy_spare *spare = memory->spares[order];
    memory->spares[order] = spare->next;
    __builtin_prefetch(spare->next, 1); /* The kernel's work has pushed it out of the cache. */
    memory->spare_bytes -= SMALLEST_BLOCK << order;
    return spare;
}

__attribute__((cold)) static void *take_new(proxy_memory *memory, size_t size)
{
    void *block = malloc(size);
    if (block)
        count_taken(memory, size);
    return block;
}

void *proxy_memory_take(proxy_memory *memory, size_t size)
{
    unsigned order = order_of(size);
    if (size > LARGEST_BLOCK || !memory->spares[order])
        return take_new(memory, block_size(size));
    count_taken(memory, SMALLEST_BLOCK << order);
    return take_spare(memory, order);
}

void proxy_memory_give(proxy_memory *memory, void *block, size_t size)
{
    unsigned order = order_of(size);
    size = block_size(size);
    count_given(memory, size);
    if (size > LARGEST_BLOCK || memory->spare_bytes + size > MAX_SPARE_BYTES) {
        free(block);
        return;
    }
    struct proxy_spare *spare = block;
    spare->next = memory->spares[order];
    memory->spares[order] = spare;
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
    for (unsigned order = 0; order < PROXY_BLOCK_SIZES; order++) {
        while (memory->spares[order])
            free(take_spare(memory, order));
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
    size_t size = proxy_bytes_size(bytes);
    if (bytes->block) {
        memcpy(block, bytes->block + bytes->start, size);
        proxy_memory_give(bytes->memory, bytes->block, bytes->capacity);
    }
    *bytes = (proxy_bytes){bytes->memory, block, 0, size, capacity};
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
