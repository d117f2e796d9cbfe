#include "engine/latency.h"

#include "base/units.h"

#define STEP_BITS 3
#define STEPS (1 << STEP_BITS)
#define FEWEST_SAMPLES 100

/* At this many samples all counts are halved, so that old answers fade. */
#define MOST_SAMPLES 4000

static int bucket_of(respite_time sample)
{
    int64_t microseconds = rsp_max(sample, 0) / RSP_MICROSECOND;
    int shift = 0;
    while (microseconds >> shift >= 2 * STEPS)
        shift++;
    return (int)rsp_min(shift * STEPS + (microseconds >> shift), RSP_LATENCY_BUCKETS - 1);
}

static respite_time upper_bound(int bucket)
{
    int shift = bucket < 2 * STEPS ? 0 : bucket / STEPS - 1;
    return ((int64_t)(bucket - shift * STEPS + 1) << shift) * RSP_MICROSECOND;
}

static void fade(rsp_latency *latency)
{
    latency->samples = 0;
    for (int i = 0; i < RSP_LATENCY_BUCKETS; i++) {
        latency->buckets[i] /= 2;
        latency->samples += latency->buckets[i];
    }
}

void rsp_latency_add(rsp_latency *latency, respite_time sample)
{
    latency->buckets[bucket_of(sample)]++;
    if (++latency->samples == MOST_SAMPLES)
        fade(latency);
}

respite_time rsp_latency_percentile(const rsp_latency *latency, int64_t millionths)
{
    if (latency->samples < FEWEST_SAMPLES)
        return RESPITE_NEVER;
    int bucket = 0;
    int64_t below = latency->buckets[0];
    while (below * RSP_ONE < millionths * latency->samples)
        below += latency->buckets[++bucket];
    return upper_bound(bucket);
}
