/* limit.adaptive. */
#ifndef RSP_ENGINE_ADAPTIVE_H
#define RSP_ENGINE_ADAPTIVE_H

#include "engine/limit.h"

typedef struct rsp_adaptive {
    atomic_bool is_engaged;
    rsp_limit limit;
} rsp_adaptive;

static inline bool rsp_adaptive_is_engaged(const rsp_adaptive *adaptive)
{
    return atomic_load_explicit(&adaptive->is_engaged, memory_order_relaxed);
}

static inline void rsp_adaptive_configure(rsp_adaptive *adaptive, const rsp_limit_policy *policy)
{
    adaptive->limit.queue_size = policy->queue;
}

#endif
