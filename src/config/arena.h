/* Many small allocations that are freed together. Start from {0}. */
#ifndef RSP_CONFIG_ARENA_H
#define RSP_CONFIG_ARENA_H

#include "base/text.h"

typedef struct rsp_arena {
    struct rsp_arena_block *block;
    size_t used, capacity; /* of the newest block */
} rsp_arena;

/* Each returns NULL if memory ran out. The memory is zeroed, and a copy ends in a NUL. */
void *rsp_arena_take(rsp_arena *arena, size_t size);
char *rsp_arena_copy(rsp_arena *arena, rsp_text text);

void rsp_arena_free(rsp_arena *arena);

#endif
