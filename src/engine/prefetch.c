/* Hints to the cache, kept here because they depend on how the engine lays out its memory. */
#include "engine/call.h"

static void fetch(const void *start, size_t size)
{
    for (size_t at = 0; at < size; at += RSP_CACHE_LINE)
        __builtin_prefetch((const char *)start + at);
    /* GCC takes a function that only prefetches for one that does nothing, and drops its calls. */
    __asm__ volatile("");
}

void rsp_dependency_prefetch(const respite_dependency *dependency)
{
    fetch(dependency, 1);
    fetch(&dependency->breaker, 1);
    fetch(&dependency->limits, 1);
    fetch(&dependency->limits.adaptive, 1);
    fetch(&dependency->limits.fixed, 1);
}

void rsp_dependency_prefetch_counters(const respite_dependency *dependency)
{
    fetch(&dependency->policy->timeout.total, 1);
    fetch(rsp_counters_nearest(&dependency->counters), 1);
}

void rsp_call_prefetch(const respite_call *call)
{
    fetch(call, sizeof(rsp_call));
}

void rsp_call_prefetch_shared(const respite_call *call)
{
    const rsp_call *self = rsp_call_read(call);
    const _Atomic uint64_t *totals = self->shard->totals;
    rsp_dependency_prefetch(self->dependency);
    fetch(&self->dependency->lock, 1);
    fetch((const void *)totals, RSP_TOTAL_CALLS * sizeof *totals);
    fetch((const void *)&totals[RSP_TOTAL_ATTEMPTS], sizeof *totals * 2 * RSP_RESULT_ROOM);
}
