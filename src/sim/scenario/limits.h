/* How much a scenario may ask for. */
#ifndef SIM_SCENARIO_LIMITS_H
#define SIM_SCENARIO_LIMITS_H

#include "sim/scenario/scenario.h"

/* These depend on how the policies behave, so they are checked as the trials run. */
#define SIM_MAX_MEMORY ((size_t)2 << 30) /* calls, requests and events in one trial */
#define SIM_MAX_ATTEMPTS INT64_C(500000000)

#define SIM_MAX_CALLS 200e6 /* at every layer, over all the runs of one command */

/* Refuses a scenario that can be seen to be too large without running it. */
respite_code sim_check_limits(const sim_scenario *scenario, respite_error *error);

#endif
