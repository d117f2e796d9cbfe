/* Random lengths of time: a server's latency, a network's, and the gaps between calls. */
#ifndef SIM_SCENARIO_DELAY_H
#define SIM_SCENARIO_DELAY_H

#include "base/random.h"
#include "config/delay.h"

respite_time sim_delay_draw(const rsp_delay *delay, rsp_random *random);

/* In nanoseconds. */
double sim_delay_mean(const rsp_delay *delay);

/* The same, at a share from 0 to 1 of a measured delay. */
double sim_delay_at(const rsp_delay *delay, double share);

double sim_exponential(double mean, rsp_random *random);

/* True as often as `share`, in millionths. */
bool sim_chance(int64_t share, rsp_random *random);

#endif
