/* A distribution of delays, as a `latency` fact or a scenario writes it. */
#ifndef RSP_CONFIG_DELAY_H
#define RSP_CONFIG_DELAY_H

#include "config/document.h"

typedef enum rsp_delay_shape {
    RSP_DELAY_FIXED,
    RSP_DELAY_NORMAL,
    RSP_DELAY_EXPONENTIAL,
    RSP_DELAY_LOG_NORMAL,
    RSP_DELAY_MEASURED
} rsp_delay_shape;

#define RSP_MAX_PERCENTILES 32

/* Small, since every dependency and route has room for a delay. */
typedef struct rsp_percentile {
    uint32_t share; /* in millionths */
    float time;     /* in nanoseconds */
} rsp_percentile;

/* All zeros is no delay. */
typedef struct rsp_delay {
    rsp_delay_shape shape;
    respite_time centre; /* the mean; of a log-normal, the median */
    respite_time spread; /* a normal's deviation; a log-normal's 99th percentile */
    respite_time outlier;
    int64_t outlier_share;                           /* in millionths */
    rsp_percentile percentiles[RSP_MAX_PERCENTILES]; /* as measured: from 0% up to 100% */
    size_t percentile_count;
} rsp_delay;

/* Reads 5ms, or a mapping such as {median: 20ms, p99: 120ms}. A NULL entry changes nothing. */
respite_code rsp_entry_delay(const rsp_entry *entry, rsp_delay *delay, respite_error *error);

#endif
