/*
 * Objects of one size, millions of them, under a limit on memory that several pools share.
 *
 * An object that is given back keeps its address and all but its first word, until the pool is
 * freed. So an event may safely look at its subject to learn that it has gone.
 */
#ifndef SIM_MODEL_POOL_H
#define SIM_MODEL_POOL_H

#include <stdbool.h>
#include <stddef.h>

#define SIM_CACHE_LINE 64

typedef struct sim_allowance {
    size_t left; /* bytes */
    bool spent;  /* something was refused */
} sim_allowance;

/* Set the first two members, and leave the rest zero. */
typedef struct sim_pool {
    size_t object_size;
    sim_allowance *allowance;
    struct sim_block *blocks; /* the newest first */
    void *spare;              /* those given back, linked by their first word */
} sim_pool;

void *sim_pool_take_fresh(sim_pool *pool);

/* The object is not cleared. NULL if the allowance is spent. */
static inline void *sim_pool_take(sim_pool *pool)
{
    void *object = pool->spare;
    if (!object)
        return sim_pool_take_fresh(pool);
    pool->spare = *(void **)object;
    return object;
}

static inline void sim_pool_give(sim_pool *pool, void *object)
{
    *(void **)object = pool->spare;
    pool->spare = object;
}

/* Visits every object that was ever taken, whether or not it has been given back. */
void sim_pool_visit(sim_pool *pool, void (*visit)(void *object, void *context), void *context);

void sim_pool_free(sim_pool *pool);

#endif
