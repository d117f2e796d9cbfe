/*
 * What a dependency's calls share. A healthy call takes no lock: it adds to counters, reads the
 * breaker's era, and takes and returns a slot. Failures, probes, retries and queues take `lock`.
 */
#ifndef RSP_ENGINE_DEPENDENCY_H
#define RSP_ENGINE_DEPENDENCY_H

#include "engine/budget.h"
#include "engine/endpoint.h"
#include "engine/latency.h"
#include "engine/limit.h"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps written lines apart. */
struct respite_dependency {
    /* Read by every call, and seldom written. */
    char *name;
    respite_policy *policy;
    rsp_counters counters;
    respite_listener listener;
    void *listener_context;
    _Atomic(rsp_attachment *) attachment;
    _Atomic respite_time next_slice; /* when a window next needs to advance */
    uint32_t forks;                  /* slots taken before the latest fork are void */
    rsp_breaker breaker;

    rsp_limit limit;

    _Alignas(RSP_CACHE_LINE) pthread_mutex_t lock;
    rsp_random random;
    rsp_budget budget;
    rsp_endpoints endpoints;
    rsp_latency latency;
    int64_t unknown_records;
    respite_time oldest_unknown_age;

    LIST_ENTRY(respite_dependency) link; /* among all that are open */
};

void rsp_dependency_advance(respite_dependency *dependency, respite_time now);

/* Brings the windows up to `now`, before anything is counted or read. */
static inline void rsp_dependency_tick(respite_dependency *dependency, respite_time now)
{
    if (now >= atomic_load_explicit(&dependency->next_slice, memory_order_acquire))
        rsp_dependency_advance(dependency, now);
}

static inline void rsp_dependency_lock(respite_dependency *dependency)
{
    pthread_mutex_lock(&dependency->lock);
}

static inline void rsp_dependency_unlock(respite_dependency *dependency)
{
    pthread_mutex_unlock(&dependency->lock);
}

#endif
