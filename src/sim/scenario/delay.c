/* The distributions that delays are drawn from. */
#include "sim/scenario/delay.h"

#include "base/units.h"

#include <math.h>

/* How many deviations a normal distribution's 99th percentile lies above its mean. */
#define P99_DEVIATIONS 2.3263478740408408

/* Uniform on (0, 1], so that its logarithm is finite. */
static double uniform(rsp_random *random)
{
    return (double)((rsp_random_next(random) >> 11) + 1) * 0x1p-53;
}

/* By the Box-Muller transform. */
static double standard_normal(rsp_random *random)
{
    double radius = sqrt(-2 * log(uniform(random)));
    return radius * cos(2 * M_PI * uniform(random));
}

static double log_deviation(const rsp_delay *delay)
{
    return log((double)delay->spread / (double)delay->centre) / P99_DEVIATIONS;
}

double sim_exponential(double mean, rsp_random *random)
{
    return -mean * log(uniform(random));
}

bool sim_chance(int64_t share, rsp_random *random)
{
    return share >= RSP_ONE || (share > 0 && rsp_random_between(random, 0, RSP_ONE - 1) < share);
}

double sim_delay_at(const rsp_delay *delay, double share)
{
    const rsp_percentile *low = delay->percentiles;
    double millionths = share * RSP_ONE;
    while (low[1].share < millionths)
        low++;
    double along = (millionths - low->share) / (low[1].share - low->share);
    return low->time + along * ((double)low[1].time - low->time);
}

static double measured_mean(const rsp_delay *delay)
{
    double sum = 0;
    for (size_t i = 1; i < delay->percentile_count; i++) {
        const rsp_percentile *high = &delay->percentiles[i];
        sum += ((double)high->time + high[-1].time) / 2 * (high->share - high[-1].share);
    }
    return sum / RSP_ONE;
}

static double draw_usual(const rsp_delay *delay, rsp_random *random)
{
    double centre = (double)delay->centre;
    switch (delay->shape) {
    case RSP_DELAY_NORMAL:
        return fabs(centre + (double)delay->spread * standard_normal(random));
    case RSP_DELAY_EXPONENTIAL:
        return sim_exponential(centre, random);
    case RSP_DELAY_LOG_NORMAL:
        return centre * exp(log_deviation(delay) * standard_normal(random));
    case RSP_DELAY_MEASURED:
        return sim_delay_at(delay, uniform(random));
    default:
        return centre;
    }
}

respite_time sim_delay_draw(const rsp_delay *delay, rsp_random *random)
{
    if (sim_chance(delay->outlier_share, random))
        return delay->outlier;
    double drawn = draw_usual(delay, random);
    return drawn < (double)RSP_DAY ? (respite_time)drawn : RSP_DAY;
}

static double usual_mean(const rsp_delay *delay)
{
    double centre = (double)delay->centre;
    double spread = (double)delay->spread;
    if (delay->shape == RSP_DELAY_MEASURED)
        return measured_mean(delay);
    if (delay->shape == RSP_DELAY_LOG_NORMAL)
        return centre * exp(pow(log_deviation(delay), 2) / 2);
    if (delay->shape != RSP_DELAY_NORMAL || delay->spread == 0)
        return centre;
    /* Negative draws are folded over, which raises the mean. */
    double z = centre / (spread * M_SQRT2);
    return spread * sqrt(2 / M_PI) * exp(-z * z) + centre * erf(z);
}

double sim_delay_mean(const rsp_delay *delay)
{
    double share = (double)delay->outlier_share / (double)RSP_ONE;
    return usual_mean(delay) * (1 - share) + (double)delay->outlier * share;
}
