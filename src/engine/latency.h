/* A running histogram of the time to an answer, for hedging at a percentile. Not thread-safe. */
#ifndef RSP_ENGINE_LATENCY_H
#define RSP_ENGINE_LATENCY_H

#include <respite/respite.h>

/* Eight buckets to each doubling, from a microsecond to over an hour. */
#define RSP_LATENCY_BUCKETS 248

typedef struct rsp_latency {
    uint32_t samples;
    uint16_t buckets[RSP_LATENCY_BUCKETS];
} rsp_latency;

void rsp_latency_add(rsp_latency *latency, respite_time sample);

/* At most an eighth above the true percentile; RESPITE_NEVER with too few samples to say. */
respite_time rsp_latency_percentile(const rsp_latency *latency, int64_t millionths);

#endif
