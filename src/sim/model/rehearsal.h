/* Fails each dependency of a system in turn, and watches the calls to every one of them. */
#ifndef SIM_MODEL_REHEARSAL_H
#define SIM_MODEL_REHEARSAL_H

#include "sim/model/compare.h"
#include "sim/scenario/system.h"

#define SIM_IMPACT_STEPS 120

/* How the calls to one dependency fared in one run. */
typedef struct sim_impact {
    const char *dependency;
    int64_t calls, failed; /* that ended */
    int64_t late;          /* succeeded, but took over twice the longest of a run with no fault */
    /*
     * From the fault's start until the last step that was clearly worse than with no fault. 0 if
     * none was, and RESPITE_NEVER if that had not ended.
     */
    respite_time lasted;
    float shares[SIM_IMPACT_STEPS]; /* of the calls that ended in each step, those failed or late */
} sim_impact;

typedef struct sim_fault_run {
    const sim_group *group;
    const char *dependency, *fault; /* "outage" or "stall"; both NULL for the run with no fault */
    sim_run result;                 /* in which `dependency` is the watched server */
    sim_impact *impacts;            /* one for each of the group's servers */
} sim_fault_run;

typedef struct sim_rehearsal {
    const sim_system *system; /* borrowed */
    uint64_t seed;
    int64_t attempts;
    sim_fault_run *runs; /* for each group: the run with no fault, and then the others */
    size_t run_count;
} sim_rehearsal;

/* Start with `system` and `seed`. `only` is the one dependency to fail, or NULL. Always free it. */
respite_code sim_rehearse(sim_rehearsal *rehearsal, const char *only, sim_progress progress,
                          void *context, respite_error *error);

void sim_rehearsal_free(sim_rehearsal *rehearsal);

#endif
