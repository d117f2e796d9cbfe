/* A scenario fitted to a log, and what the simulator makes of the advice. */
#ifndef TUNE_SCENARIO_H
#define TUNE_SCENARIO_H

#include "tune/advice.h"

/* Fills in the advice's effects from runs of about so many calls. They stay unknown on failure. */
void tune_simulate(tune_advice *advice, int64_t calls);

/*
 * Appends a scenario that compares the present settings with those advised, for as many of the
 * busiest groups as a scenario has room for. Returns how many groups with calls it left out.
 */
size_t tune_write_scenario(const tune_advice *advice, size_t count, rsp_buffer *out);

#endif
