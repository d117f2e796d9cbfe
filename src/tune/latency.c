/*
 * The Kaplan-Meier estimate. An attempt that was cut short at some time would have ended as the
 * attempts did that got past that time, so its weight passes to them.
 */
#include "tune/latency.h"

#include "sim/scenario/delay.h"

#include <math.h>

#define GOOD_FIT 0.02 /* the largest error in a percentile, as a ratio's logarithm */

static respite_time cell_time(size_t cell)
{
    return llround(sim_histogram_cell_ms(cell) * RESPITE_MILLISECOND);
}

static double ended_by(const tune_latency *latency, respite_time time)
{
    double share = 0;
    for (size_t i = 0; i < SIM_HISTOGRAM_CELLS && cell_time(i) <= time; i++)
        share = latency->ended[i];
    return share;
}

void tune_latency_estimate(tune_latency *latency, const tune_traffic *traffic)
{
    double waiting = 0;
    for (size_t i = 0; i < SIM_HISTOGRAM_CELLS; i++)
        waiting += (double)traffic->healthy.cells[i] + traffic->unfinished.cells[i];

    *latency = (tune_latency){.unseen = 1};
    for (size_t i = 0; i < SIM_HISTOGRAM_CELLS; i++) {
        if (waiting > 0) {
            latency->unseen *= 1 - traffic->healthy.cells[i] / waiting;
            latency->limit = cell_time(i);
        }
        latency->ended[i] = 1 - latency->unseen;
        waiting -= (double)traffic->healthy.cells[i] + traffic->unfinished.cells[i];
    }
    respite_time half = latency->limit / 2;
    if (latency->unseen > 0 && half > 0)
        latency->hazard = log((1 - ended_by(latency, half)) / latency->unseen) / (double)half;
}

respite_time tune_latency_quantile(const tune_latency *latency, double share)
{
    size_t low = 0;
    size_t high = SIM_HISTOGRAM_CELLS;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (latency->ended[middle] > 0 && latency->ended[middle] >= share)
            high = middle;
        else
            low = middle + 1;
    }
    if (low < SIM_HISTOGRAM_CELLS)
        return cell_time(low);
    double beyond = log(latency->unseen / fmax(1 - share, 1e-7)) / latency->hazard;
    beyond = latency->hazard > 0 ? fmax(fmin(beyond, RSP_HOUR), 0) : RSP_HOUR;
    return rsp_min(latency->limit + llround(beyond), RSP_DAY);
}

static rsp_percentile percentile(const tune_latency *latency, int64_t share)
{
    respite_time time = tune_latency_quantile(latency, (double)share / RSP_ONE);
    return (rsp_percentile){(uint32_t)share, (float)rsp_max(time, RSP_MICROSECOND)};
}

/* The shares at which a fit is judged: every thousandth, and finer towards the tail. */
static int64_t next_share(int64_t share)
{
    return share + rsp_min(RSP_ONE / 1000, (RSP_ONE - share) / 50);
}

/* Its share is 0 if the fit is good everywhere. The last few samples are too random to follow. */
static rsp_percentile worst_fitted(const tune_latency *latency, const rsp_delay *delay)
{
    rsp_percentile worst = {0};
    double worst_error = GOOD_FIT;
    for (int64_t share = RSP_ONE / 100; share < RSP_ONE - 200; share = next_share(share)) {
        rsp_percentile real = percentile(latency, share);
        double error = fabs(log(sim_delay_at(delay, (double)share / RSP_ONE) / real.time));
        if (error > worst_error) {
            worst = real;
            worst_error = error;
        }
    }
    return worst;
}

rsp_delay tune_latency_fit(const tune_latency *latency)
{
    rsp_delay delay = {.shape = RSP_DELAY_MEASURED,
                       .percentiles = {percentile(latency, 0), percentile(latency, RSP_ONE)},
                       .percentile_count = 2};
    while (delay.percentile_count < RSP_MAX_PERCENTILES) {
        rsp_percentile added = worst_fitted(latency, &delay);
        if (added.share == 0)
            break;
        size_t at = delay.percentile_count++;
        for (; delay.percentiles[at - 1].share > added.share; at--)
            delay.percentiles[at] = delay.percentiles[at - 1];
        delay.percentiles[at] = added;
    }
    return delay;
}
