#include "engine/admission/counters.h"

#include "base/units.h"

#include <sched.h>
#include <stdlib.h>

#define MAX_SHARDS 16
#define MS RESPITE_MILLISECOND

const respite_time rsp_duration_bounds[RSP_DURATION_BUCKETS] = {
    1 * MS,    5 * MS,    10 * MS,   25 * MS,    50 * MS,    100 * MS,   250 * MS,      500 * MS,
    1000 * MS, 2500 * MS, 5000 * MS, 10000 * MS, 30000 * MS, 60000 * MS, RESPITE_NEVER,
};

/* Enough that the CPUs which this thread may use have one each, if they are neighbours. */
static unsigned shards_wanted(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return MAX_SHARDS;
    unsigned count = 2;
    while (count < MAX_SHARDS && count < (unsigned)CPU_COUNT(&cpus))
        count *= 2;
    return count;
}

bool rsp_counters_init(rsp_counters *counters)
{
    counters->count = shards_wanted();
    size_t size = counters->count * sizeof(rsp_shard);
    counters->shards = aligned_alloc(RSP_CACHE_LINE, size);
    if (counters->shards)
        memset(counters->shards, 0, size);
    return counters->shards != NULL;
}

void rsp_counters_free(rsp_counters *counters)
{
    free(counters->shards);
}

rsp_shard *rsp_counters_nearest(const rsp_counters *counters)
{
    return &counters->shards[(unsigned)sched_getcpu() & (counters->count - 1)];
}

uint64_t rsp_counters_sum(const rsp_counters *counters, unsigned total)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < counters->count; i++)
        sum += atomic_load_explicit(&counters->shards[i].totals[total], memory_order_relaxed);
    return sum;
}

void rsp_count_duration(rsp_shard *shard, respite_time duration)
{
    unsigned bucket = 0;
    while (duration > rsp_duration_bounds[bucket])
        bucket++;
    rsp_count(shard, RSP_TOTAL_DURATIONS + bucket, 1);
    rsp_count(shard, RSP_TOTAL_MICROSECONDS, (uint64_t)(rsp_max(duration, 0) / RSP_MICROSECOND));
}
