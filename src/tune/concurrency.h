/* The most calls that were in flight at once, from lines in the order that the calls ended. */
#ifndef TUNE_CONCURRENCY_H
#define TUNE_CONCURRENCY_H

#include <respite/respite.h>

#define TUNE_INSTANTS 2048

/* A time at which a call ended. The peak is always at one of those. */
typedef struct tune_instant {
    respite_time time;
    uint32_t first_of, last_of; /* the calls for which it is the first, and the last, in flight */
} tune_instant;

/* Start from {0}. Read `peak` and `span` after tune_concurrency_flush(). */
typedef struct tune_concurrency {
    int64_t peak;
    respite_time span; /* that the logs cover, each counted by itself */

    tune_instant ring[TUNE_INSTANTS];
    size_t oldest, count;
    int64_t open;      /* calls in flight just before the oldest instant */
    double mean;       /* of recent durations */
    respite_time from; /* the first instant since the last flush */
} tune_concurrency;

void tune_concurrency_add(tune_concurrency *self, respite_time ended, respite_time duration);

/* Ends one proxy's log: the calls of another were not in flight through the same limit. */
void tune_concurrency_flush(tune_concurrency *self);

#endif
