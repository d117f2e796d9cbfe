/*
 * What a dependency's calls share. A healthy call takes no lock: it adds to counters, reads the
 * breaker's epoch, and takes and returns a slot. Failures, probes, retries, queues and rate limits
 * take `lock`.
 */
#ifndef RSP_ENGINE_DEPENDENCY_H
#define RSP_ENGINE_DEPENDENCY_H

#include "engine/admission/budget.h"
#include "engine/admission/route.h"
#include "engine/endpoint.h"
#include "engine/latency.h"

/* A policy that has been in force. Calls and users may still point to it. */
typedef struct rsp_kept_policy {
    respite_policy *policy;
    struct rsp_kept_policy *older;
} rsp_kept_policy;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps written lines apart. */
struct respite_dependency {
    /* Read by every call, and seldom written. */
    _Atomic(const respite_policy *) policy;
    rsp_counters counters;
    _Atomic respite_time next_slice; /* when a window next needs to advance */
    uint32_t forks;                  /* slots taken before the latest fork are void */
    unsigned event_kinds;            /* a bit for each that the listener wants */
    rsp_routes routes;
    _Atomic(rsp_attachment *) attachment;
    rsp_breaker breaker;

    rsp_limits limits;

    _Alignas(RSP_CACHE_LINE) pthread_mutex_t lock;
    rsp_random random;
    _Atomic uint64_t choices; /* the state of a second generator, which needs no lock */
    rsp_budget budget;
    rsp_endpoints endpoints;
    rsp_latency latency;
    int64_t unknown_records;
    respite_time oldest_unknown_age;

    char *name;
    respite_listener listener;
    void *listener_context;
    rsp_kept_policy *policies;
    LIST_ENTRY(respite_dependency) link; /* among all that are open */
};

/* Whether a name function's result is a name, rather than its answer to a value past the last. */
bool rsp_is_name(const char *name);

void rsp_dependency_advance(respite_dependency *dependency, respite_time now);

/* Brings the windows up to `now`, before anything is counted or read. */
static inline void rsp_dependency_tick(respite_dependency *dependency, respite_time now)
{
    if (now >= atomic_load_explicit(&dependency->next_slice, memory_order_acquire))
        rsp_dependency_advance(dependency, now);
}

/* Seeds both generators. It needs the lock. */
void rsp_dependency_seed(respite_dependency *dependency, uint64_t seed);

/* The breaker and the limits that calls under `policy` meet. */
void rsp_dependency_select(respite_dependency *dependency, const respite_policy *policy,
                           rsp_breaker **breaker, rsp_limits **limits);

static inline void rsp_dependency_lock(respite_dependency *dependency)
{
    pthread_mutex_lock(&dependency->lock);
}

static inline void rsp_dependency_unlock(respite_dependency *dependency)
{
    pthread_mutex_unlock(&dependency->lock);
}

#endif
