/* Random lengths of time: a server's latency, a network's, and the gaps between calls. */
#ifndef SIM_SCENARIO_DELAY_H
#define SIM_SCENARIO_DELAY_H

#include "base/random.h"

typedef enum sim_shape { SIM_FIXED, SIM_NORMAL, SIM_EXPONENTIAL, SIM_LOG_NORMAL } sim_shape;

/* All zeros is no delay. */
typedef struct sim_delay {
    sim_shape shape;
    respite_time centre; /* the mean; of a log-normal, the median */
    respite_time spread; /* a normal's deviation; a log-normal's 99th percentile */
    respite_time outlier;
    int64_t outlier_share; /* in millionths */
} sim_delay;

respite_time sim_delay_draw(const sim_delay *delay, rsp_random *random);

/* In nanoseconds. */
double sim_delay_mean(const sim_delay *delay);

double sim_exponential(double mean, rsp_random *random);

/* True as often as `share`, in millionths. */
bool sim_chance(int64_t share, rsp_random *random);

#endif
