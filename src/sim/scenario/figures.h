/* The figures that every run yields. JSON, tables and a scenario's `figures` share their names. */
#ifndef SIM_SCENARIO_FIGURES_H
#define SIM_SCENARIO_FIGURES_H

#include "base/units.h"

typedef enum sim_figure {
    SIM_CLIENTS,
    SIM_STARTED,
    SIM_SUCCESS,
    SIM_UNKNOWN,
    SIM_CALLS,
    SIM_AMPLIFICATION,
    SIM_RETRIES,
    SIM_HEDGES,
    SIM_PEAK_RETRIES,
    SIM_PEAK_WORKERS,
    SIM_PEAK_QUEUE,
    SIM_UNRELATED_SUCCESS,
    SIM_FINAL_LOAD,
    SIM_FINAL_GOODPUT,
    SIM_RECOVERY,
    SIM_P50,
    SIM_P99,
    SIM_P999,
    SIM_TIME,
    SIM_FIGURE_COUNT
} sim_figure;

typedef enum sim_unit {
    SIM_UNIT_COUNT, /* these two grow with the fleet, so a sample's are scaled up */
    SIM_UNIT_PER_SECOND,
    SIM_UNIT_SHARE,
    SIM_UNIT_TIMES,
    SIM_UNIT_SECONDS,
    SIM_UNIT_MILLISECONDS
} sim_unit;

typedef struct sim_figure_row {
    const char *name;
    const char *heading;
    sim_unit unit;
    const char *meaning;
} sim_figure_row;

extern const sim_figure_row sim_figures[SIM_FIGURE_COUNT];

/* A value for people. NAN is a figure that does not apply, and INFINITY is "never". */
rsp_shown sim_show(double value, sim_unit unit);

#endif
