/* A histogram of microseconds with 64 cells for each power of two. */
#include "sim/model/histogram.h"

#include "base/units.h"

#include <math.h>

#define BITS 6

void sim_histogram_add(sim_histogram *histogram, respite_time duration)
{
    uint64_t micros = (uint64_t)(rsp_min(duration, RSP_DAY) / RSP_MICROSECOND);
    int shift = 63 - __builtin_clzll(micros | 1 << BITS) - BITS;
    histogram->cells[((size_t)shift << BITS) + (micros >> shift)]++;
}

void sim_histogram_merge(sim_histogram *into, const sim_histogram *from)
{
    for (size_t i = 0; i < SIM_HISTOGRAM_CELLS; i++)
        into->cells[i] += from->cells[i];
}

double sim_histogram_cell_ms(size_t index)
{
    int cell = (int)index;
    int shift = cell < 1 << BITS ? 0 : (cell >> BITS) - 1;
    double lowest = ldexp(cell - (shift << BITS), shift);
    return (lowest + (ldexp(1, shift) - 1) / 2) / 1000;
}

double sim_histogram_quantile(const sim_histogram *histogram, double share)
{
    double total = 0;
    for (int i = 0; i < SIM_HISTOGRAM_CELLS; i++)
        total += histogram->cells[i];
    double seen = 0;
    for (int i = 0; i < SIM_HISTOGRAM_CELLS; i++) {
        seen += histogram->cells[i];
        if (seen > 0 && seen >= total * share)
            return sim_histogram_cell_ms((size_t)i);
    }
    return NAN;
}
