/* Scenarios built from a configuration's own `calls` and facts, for `respite sim -c`. */
#ifndef SIM_SCENARIO_SYSTEM_H
#define SIM_SCENARIO_SYSTEM_H

#include "config/config.h"
#include "sim/scenario/scenario.h"

#define SIM_MAX_DEPENDENCIES 1000

/* A fact that the file lacks, or that could not be taken as it stands. */
typedef struct sim_assumption {
    const char *dependency, *fact;
    char text[SIM_NAME_SIZE + 128]; /* what was simulated in its place */
} sim_assumption;

/* Dependencies that `calls` join. A fault in one group cannot reach another. */
typedef struct sim_group {
    sim_scenario *scenario; /* with a server for each, one policy, and no fault yet */
    respite_time fault_start, fault_stop;
    double calls; /* that one run makes, over all layers */
} sim_group;

typedef struct sim_system {
    const respite_config *config; /* borrowed */
    sim_group *groups;
    size_t group_count;
    sim_assumption *assumptions;
    size_t assumption_count;
} sim_system;

/* With a name in `only`, it builds just that dependency's group. Free `system` always. */
respite_code sim_system_build(sim_system *system, const respite_config *config, const char *only,
                              respite_error *error);

void sim_system_free(sim_system *system);

#endif
