/* How long the dependency takes, counting the attempts that did not wait to find out. */
#ifndef TUNE_LATENCY_H
#define TUNE_LATENCY_H

#include "tune/traffic.h"

typedef struct tune_latency {
    /* For each cell of the histogram, the share of attempts that would have ended by then. */
    double ended[SIM_HISTOGRAM_CELLS];
    double unseen;      /* the share that would outlast every attempt of the log */
    respite_time limit; /* the longest of those attempts */
    /* The rate at which attempts were still ending as they neared it, for each nanosecond. */
    double hazard;
} tune_latency;

void tune_latency_estimate(tune_latency *latency, const tune_traffic *traffic);

/* Among the unseen, this assumes that `hazard` goes on, and gives at most an hour past `limit`. */
respite_time tune_latency_quantile(const tune_latency *latency, double share);

/* The few percentiles that say the most about it, for the simulator. */
rsp_delay tune_latency_fit(const tune_latency *latency);

#endif
