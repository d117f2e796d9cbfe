/* Durations of up to a day, counted to within 1% or a microsecond. Start from {0}. */
#ifndef SIM_MODEL_HISTOGRAM_H
#define SIM_MODEL_HISTOGRAM_H

#include <respite/respite.h>

#define SIM_HISTOGRAM_CELLS 2048

typedef struct sim_histogram {
    uint32_t cells[SIM_HISTOGRAM_CELLS];
} sim_histogram;

void sim_histogram_add(sim_histogram *histogram, respite_time duration);
void sim_histogram_merge(sim_histogram *into, const sim_histogram *from);

/* The middle of a cell. */
double sim_histogram_cell_ms(size_t index);

/* In milliseconds, the duration that `share` of them do not exceed. NAN if there are none. */
double sim_histogram_quantile(const sim_histogram *histogram, double share);

#endif
