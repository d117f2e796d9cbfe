/* The blocks behind a pool. They double in size, so that a small run pays for a small one. */
#include "sim/model/pool.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>

#define FIRST_BLOCK ((size_t)16 * 1024)
#define HUGE_PAGE ((size_t)2 * 1024 * 1024)

typedef struct sim_block {
    struct sim_block *next;
    size_t size; /* of the whole block */
    size_t used; /* of `objects` */
    alignas(SIM_CACHE_LINE) char objects[];
} sim_block;

static sim_block *allocate_block(size_t size)
{
    if (size < HUGE_PAGE)
        return aligned_alloc(SIM_CACHE_LINE, size);
    /* Events land all over a large pool. With small pages each would miss the TLB. */
    sim_block *block = aligned_alloc(HUGE_PAGE, size);
    if (block)
        madvise(block, size, MADV_HUGEPAGE);
    return block;
}

static bool grow(sim_pool *pool)
{
    size_t size = pool->blocks ? pool->blocks->size * 2 : FIRST_BLOCK;
    if (size > 8 * HUGE_PAGE)
        size = 8 * HUGE_PAGE;
    sim_block *block = size <= pool->allowance->left ? allocate_block(size) : NULL;
    if (!block) {
        pool->allowance->spent = true;
        return false;
    }
    pool->allowance->left -= size;
    *block = (sim_block){.next = pool->blocks, .size = size};
    pool->blocks = block;
    return true;
}

void *sim_pool_take_fresh(sim_pool *pool)
{
    const sim_block *newest = pool->blocks;
    bool fits = newest && sizeof *newest + newest->used + pool->object_size <= newest->size;
    if (!fits && !grow(pool))
        return NULL;
    void *object = pool->blocks->objects + pool->blocks->used;
    pool->blocks->used += pool->object_size;
    return object;
}

void sim_pool_visit(sim_pool *pool, void (*visit)(void *object, void *context), void *context)
{
    for (sim_block *block = pool->blocks; block; block = block->next)
        for (size_t at = 0; at < block->used; at += pool->object_size)
            visit(block->objects + at, context);
}

void sim_pool_free(sim_pool *pool)
{
    while (pool->blocks) {
        sim_block *block = pool->blocks;
        pool->blocks = block->next;
        pool->allowance->left += block->size;
        free(block);
    }
    pool->spare = NULL;
}
