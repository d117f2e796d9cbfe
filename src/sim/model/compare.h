/* Runs a scenario under each of its policies. */
#ifndef SIM_MODEL_COMPARE_H
#define SIM_MODEL_COMPARE_H

#include "sim/model/timeline.h"
#include "sim/scenario/scenario.h"

/* One policy at one size: means over the trials, with a sample's counts scaled up. */
typedef struct sim_run {
    const char *policy;
    double figures[SIM_FIGURE_COUNT];
    sim_curves curves;
} sim_run;

typedef struct sim_comparison {
    const sim_scenario *scenario; /* borrowed */
    uint64_t seed;
    int64_t attempts; /* that were really simulated */
    size_t run_count;
    sim_run runs[]; /* every policy at the first size, then at the next */
} sim_comparison;

/* Told many times a second how much is done, from 0 to 1. */
typedef void (*sim_progress)(double done, const char *policy, void *context);

/* The same seed gives the same result, which the caller free()s. NULL on failure. */
sim_comparison *sim_compare(const sim_scenario *scenario, uint64_t seed, sim_progress progress,
                            void *context, respite_error *error);

/* The first of the runs at one size. */
static inline const sim_run *sim_runs_at(const sim_comparison *comparison, size_t size)
{
    return &comparison->runs[size * comparison->scenario->policy_count];
}

#endif
