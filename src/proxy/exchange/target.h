/* One dependency, as one thread's exchanges reach it. */
#ifndef PROXY_EXCHANGE_TARGET_H
#define PROXY_EXCHANGE_TARGET_H

#include "config/config.h"
#include "proxy/exchange/stream.h"

#include <stdatomic.h>

typedef struct proxy_target {
    proxy_connector connector;
    const rsp_config_dependency *config;
    respite_dependency *dependency;
    struct proxy_route_counts *const *counts; /* by a policy's route.number; or NULL */
    atomic_uint *warned; /* shared by all threads, from 0: the advice that has been logged */
    /* Each exchange holds it, and so all of the above, from its start to its end. */
    void (*hold)(struct proxy_target *target);
    void (*drop)(struct proxy_target *target);
} proxy_target;

typedef enum proxy_advice {
    PROXY_ADVICE_IDENTITY = 1 << 0,
    PROXY_ADVICE_REPEATABLE = 1 << 1
} proxy_advice;

static inline bool proxy_target_was_advised(const proxy_target *target, proxy_advice advice)
{
    return (atomic_load(target->warned) & advice) != 0;
}

/* True once for each advice, on whichever thread asks first. */
static inline bool proxy_target_takes_advice(const proxy_target *target, proxy_advice advice)
{
    return !proxy_target_was_advised(target, advice) &&
           !(atomic_fetch_or(target->warned, advice) & advice);
}

#endif
