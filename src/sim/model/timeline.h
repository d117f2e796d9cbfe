/* Load, goodput and latency over time, gathered over all the trials of one run. */
#ifndef SIM_MODEL_TIMELINE_H
#define SIM_MODEL_TIMELINE_H

#include "sim/model/histogram.h"

#define SIM_MAX_POINTS 400

typedef enum sim_curve {
    SIM_CURVE_LOAD,    /* attempts a second sent to the watched server */
    SIM_CURVE_GOODPUT, /* the fleets' successful calls a second */
    SIM_CURVE_P50,     /* milliseconds that the calls which ended had taken; NAN with none */
    SIM_CURVE_P99,
    SIM_CURVE_COUNT
} sim_curve;

/* The finished timeline. Point n covers the `step` that starts at n × `step`. */
typedef struct sim_curves {
    respite_time step;
    size_t count;
    double points[SIM_CURVE_COUNT][SIM_MAX_POINTS];
} sim_curves;

typedef struct sim_interval {
    int64_t sent, succeeded;
    sim_histogram latency;
} sim_interval;

typedef struct sim_timeline {
    respite_time duration, step;
    size_t count;
    sim_interval intervals[SIM_MAX_POINTS];
} sim_timeline;

/* The least number, of 1, 2 or 5 times a power of ten, that is not below `value`. */
int64_t sim_round_up(int64_t value);

/* With a `duration` of RESPITE_NEVER, the step doubles whenever the run outgrows it. */
void sim_timeline_init(sim_timeline *timeline, respite_time duration);

/* The interval that holds `time`, which is before the duration. */
sim_interval *sim_timeline_at(sim_timeline *timeline, respite_time time);

/* Doubles the step until it is at least `step`. */
void sim_timeline_coarsen(sim_timeline *timeline, respite_time step);

/* Counts are multiplied by `weight`. `whole` gains every latency. */
void sim_timeline_finish(const sim_timeline *timeline, double weight, sim_curves *curves,
                         sim_histogram *whole);

#endif
