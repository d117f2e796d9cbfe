/*
 * A first-in, first-out queue of small items, stored by value in chunks from a pool. It holds no
 * memory while it is empty. Start from {0}; freeing the pool frees it.
 */
#ifndef SIM_MODEL_FIFO_H
#define SIM_MODEL_FIFO_H

#include "sim/model/pool.h"

#include <stdint.h>

#define SIM_ITEM_SIZE 24
#define SIM_CHUNK_ITEMS 85 /* 2 KiB */

typedef struct sim_chunk {
    struct sim_chunk *next;
    char items[SIM_CHUNK_ITEMS][SIM_ITEM_SIZE];
} sim_chunk;

typedef struct sim_fifo {
    sim_chunk *first, *last;
    uint32_t head, tail; /* places in those two */
    size_t count;
} sim_fifo;

/* Room for a new last item, or NULL if the pool's allowance is spent. */
static inline void *sim_fifo_push(sim_fifo *fifo, sim_pool *chunks)
{
    if (fifo->count == 0 || fifo->tail == SIM_CHUNK_ITEMS) {
        sim_chunk *chunk = sim_pool_take(chunks);
        if (!chunk)
            return NULL;
        chunk->next = NULL;
        *(fifo->count == 0 ? &fifo->first : &fifo->last->next) = chunk;
        fifo->last = chunk;
        fifo->tail = 0;
    }
    fifo->count++;
    return fifo->last->items[fifo->tail++];
}

/* Removes the first item, which can be read until the pool is next used. NULL if there is none. */
static inline const void *sim_fifo_pop(sim_fifo *fifo, sim_pool *chunks)
{
    if (fifo->count == 0)
        return NULL;
    sim_chunk *chunk = fifo->first;
    const void *item = chunk->items[fifo->head++];
    if (--fifo->count == 0 || fifo->head == SIM_CHUNK_ITEMS) {
        fifo->first = chunk->next;
        fifo->head = 0;
        sim_pool_give(chunks, chunk);
    }
    return item;
}

#endif
