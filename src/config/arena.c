/* Many small allocations that are freed together. */
#include "config/arena.h"

#include <stdint.h>
#include <stdlib.h>

#define BLOCK_SIZE (16 * (size_t)1024)

struct rsp_arena_block {
    struct rsp_arena_block *older;
    uint64_t words[];
};

void *rsp_arena_take(rsp_arena *arena, size_t size)
{
    size = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    if (!arena->block || size > arena->capacity - arena->used) {
        size_t capacity = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        struct rsp_arena_block *block = calloc(1, sizeof *block + capacity);
        if (!block)
            return NULL;
        block->older = arena->block;
        *arena = (rsp_arena){.block = block, .capacity = capacity};
    }
    void *memory = (char *)arena->block->words + arena->used;
    arena->used += size;
    return memory;
}

char *rsp_arena_copy(rsp_arena *arena, rsp_text text)
{
    char *copy = rsp_arena_take(arena, text.size + 1);
    return copy ? memcpy(copy, text.data, text.size) : NULL;
}

void rsp_arena_free(rsp_arena *arena)
{
    while (arena->block) {
        struct rsp_arena_block *older = arena->block->older;
        free(arena->block);
        arena->block = older;
    }
}
