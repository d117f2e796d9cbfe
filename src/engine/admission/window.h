/*
 * Counts over a sliding window. Events only add to running totals, which needs no lock; the window
 * notes those totals at the start of each slice of time, and a count is a difference of two.
 */
#ifndef RSP_ENGINE_ADMISSION_WINDOW_H
#define RSP_ENGINE_ADMISSION_WINDOW_H

#include <respite/respite.h>

#define RSP_SLICES 100

/* Totals wrap round, and their differences are still right. */
typedef struct rsp_tally {
    uint32_t calls, healthy;
    uint32_t charges; /* a breaker's failures, or a budget's retries */
} rsp_tally;

typedef struct rsp_window {
    respite_time slice, slice_ends;
    unsigned current;
    rsp_tally marks[RSP_SLICES + 1];
} rsp_window;

/* What has been counted so far stays, and ages at the new pace. */
void rsp_window_set_span(rsp_window *window, respite_time span);

/* Must run before anything that happened at `now` is added to the totals. */
void rsp_window_advance(rsp_window *window, rsp_tally totals, respite_time now);

void rsp_window_forget(rsp_window *window, rsp_tally totals);

/* What was counted in the current slice and the `slices` before it, at most RSP_SLICES. */
rsp_tally rsp_window_count(const rsp_window *window, rsp_tally totals, unsigned slices);

#endif
