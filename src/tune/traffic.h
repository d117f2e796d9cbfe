/* What some calls came to, in memory that does not grow with their number. Start from {0}. */
#ifndef TUNE_TRAFFIC_H
#define TUNE_TRAFFIC_H

#include "sim/model/histogram.h"
#include "tune/call.h"

#define TUNE_MAX_ERRORS 8 /* of one call, that are told apart */

/* Fewer calls than this have no 99.9th percentile, so they get no advice. */
#define TUNE_ENOUGH_CALLS 1000

typedef enum tune_kind {
    TUNE_READ,       /* it may be hedged */
    TUNE_REPEATABLE, /* any other that may be sent twice */
    TUNE_ONCE,
    TUNE_KIND_COUNT
} tune_kind;

/* How often something happened, of the times that it could have. */
typedef struct tune_rate {
    int64_t count, of;
} tune_rate;

/* Every member is an int64_t, or is made of them, so that counts can be added as an array. */
typedef struct tune_counts {
    int64_t calls, succeeded;
    int64_t sent[TUNE_KIND_COUNT];      /* calls that made an attempt */
    int64_t ran_out[TUNE_MAX_ATTEMPTS]; /* calls that stopped for retry.attempts, at the nth */
    int64_t answered, timed_out, hedges;
    tune_rate healthy[TUNE_MAX_ATTEMPTS]; /* of nth attempts that were not cancelled */
    /* Errors that the policy retries, of attempts whose call had had n of them. */
    tune_rate passing[TUNE_MAX_ERRORS];
    int64_t passing_us; /* the time that those took */
    tune_rate lasting;  /* other errors, of the rest */
    tune_rate refused;  /* 4xx, of healthy attempts */
    tune_rate timed_out_again;
} tune_counts;

typedef struct tune_traffic {
    tune_counts counts;
    sim_histogram healthy;
    sim_histogram unfinished; /* attempts that timed out or were cancelled */
    /* These keep their values when a part is taken away. */
    respite_time longest_timeout, longest_sleep;
    int passing_status, lasting_status; /* of the latest such error; 0 if it had none */
} tune_traffic;

/* `policy` says which requests may be repeated, and which errors are retried. */
void tune_traffic_add(tune_traffic *traffic, const tune_call *call, const respite_policy *policy);

void tune_traffic_merge(tune_traffic *whole, const tune_traffic *part);
void tune_traffic_remove(tune_traffic *whole, const tune_traffic *part);

/* The calls that made an attempt. */
int64_t tune_traffic_sent(const tune_traffic *traffic);

/* The duration that `share` of the healthy attempts did not exceed; 0 if there are none. */
respite_time tune_traffic_quantile(const tune_traffic *traffic, double share);

static inline double tune_share(tune_rate rate)
{
    return rate.of > 0 ? (double)rate.count / (double)rate.of : 0;
}

#endif
