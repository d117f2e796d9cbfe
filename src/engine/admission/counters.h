/* A dependency's running totals. Each CPU adds to a shard of its own, and a reader sums them. */
#ifndef RSP_ENGINE_ADMISSION_COUNTERS_H
#define RSP_ENGINE_ADMISSION_COUNTERS_H

#include <respite/respite.h>

#include <stdatomic.h>

#define RSP_CACHE_LINE 64

/* Room for each enumeration, with some to spare. names.c checks that what it names will fit. */
#define RSP_OUTCOME_ROOM 3
#define RSP_REASON_ROOM 16
#define RSP_REFUSAL_ROOM 8
#define RSP_RESULT_ROOM 12

/* An attempt's result is a respite_failure, or this for one that was called off. */
#define RSP_RESULT_CANCELLED (RSP_RESULT_ROOM - 1)

/* The last row is for the fifth attempt and all later ones. */
#define RSP_ATTEMPT_ROWS 5

/* The last bucket has no upper bound. */
#define RSP_DURATION_BUCKETS 15
extern const respite_time rsp_duration_bounds[RSP_DURATION_BUCKETS];

enum {
    RSP_TOTAL_BEGUN,
    /* A healthy attempt is in one of these two, so that it costs one addition. */
    RSP_TOTAL_HEALTHY_FOR_BREAKER,
    RSP_TOTAL_HEALTHY_OTHERS, /* probes, a route breaker's, and those from an earlier state */
    RSP_TOTAL_HEDGES,
    RSP_TOTAL_REPLAYS,
    RSP_TOTAL_MICROSECONDS,
    RSP_TOTAL_DURATIONS,
    RSP_TOTAL_CALLS = RSP_TOTAL_DURATIONS + RSP_DURATION_BUCKETS,
    RSP_TOTAL_ATTEMPTS = RSP_TOTAL_CALLS + RSP_OUTCOME_ROOM * RSP_REASON_ROOM,
    RSP_TOTAL_REFUSALS = RSP_TOTAL_ATTEMPTS + RSP_ATTEMPT_ROWS * RSP_RESULT_ROOM,
    RSP_TOTALS = RSP_TOTAL_REFUSALS + RSP_REFUSAL_ROOM
};

typedef struct rsp_shard {
    _Alignas(RSP_CACHE_LINE) _Atomic uint64_t totals[RSP_TOTALS];
} rsp_shard;

typedef struct rsp_counters {
    rsp_shard *shards;
    unsigned count; /* a power of two */
} rsp_counters;

bool rsp_counters_init(rsp_counters *counters);
void rsp_counters_free(rsp_counters *counters);

/* Any shard is correct. This one is the least likely to be in another CPU's cache. */
rsp_shard *rsp_counters_nearest(const rsp_counters *counters);

uint64_t rsp_counters_sum(const rsp_counters *counters, unsigned total);

static inline void rsp_count(rsp_shard *shard, unsigned total, uint64_t amount)
{
    atomic_fetch_add_explicit(&shard->totals[total], amount, memory_order_relaxed);
}

static inline unsigned rsp_total_of_calls(respite_outcome outcome, respite_reason reason)
{
    return RSP_TOTAL_CALLS + outcome * RSP_REASON_ROOM + reason;
}

static inline unsigned rsp_total_of_attempts(unsigned number, unsigned result)
{
    unsigned row = number < RSP_ATTEMPT_ROWS ? number - 1 : RSP_ATTEMPT_ROWS - 1;
    return RSP_TOTAL_ATTEMPTS + row * RSP_RESULT_ROOM + result;
}

void rsp_count_duration(rsp_shard *shard, respite_time duration);

#endif
