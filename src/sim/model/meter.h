/* Watches one trial, and works out its figures. */
#ifndef SIM_MODEL_METER_H
#define SIM_MODEL_METER_H

#include "sim/model/timeline.h"
#include "sim/scenario/scenario.h"

#define SIM_TICK (100 * RESPITE_MILLISECOND)
#define SIM_RECOVERY_TICKS 50

/* Totals since the trial began. */
typedef struct sim_counts {
    int64_t started, ended, succeeded, unknown; /* the fleets' calls */
    int64_t unrelated_ended, unrelated_succeeded;
    int64_t sent;            /* to the watched server */
    int64_t retries, hedges; /* at every layer */
} sim_counts;

typedef struct sim_meter {
    sim_counts counts;
    sim_timeline *timeline;
    sim_interval *interval;
    respite_time interval_end, tick_end;
    sim_counts at_tick[SIM_RECOVERY_TICKS]; /* a ring: as they stood when each tick began */
    int64_t peak_retries;
    respite_time duration, faults_end, recovered, last_ended;
    respite_time final_start; /* of the last 30 s; RESPITE_NEVER once it has come */
    sim_counts at_final_start;
} sim_meter;

void sim_meter_init(sim_meter *meter, const sim_scenario *scenario, sim_timeline *timeline);

/* Call it before counting anything at a new time. */
void sim_meter_advance(sim_meter *meter, respite_time now);

static inline void sim_meter_sent(sim_meter *meter)
{
    meter->counts.sent++;
    meter->interval->sent++;
}

/* A fleet's call has ended. It is `unrelated` as SIM_UNRELATED_SUCCESS means it. */
void sim_meter_ended(sim_meter *meter, respite_outcome outcome, bool unrelated, respite_time began,
                     respite_time now);

/* Sets those of `figures` that follow from the counts. */
void sim_meter_finish(sim_meter *meter, double figures[SIM_FIGURE_COUNT]);

#endif
