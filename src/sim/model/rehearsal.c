#include "sim/model/rehearsal.h"

#include "base/error.h"
#include "sim/scenario/limits.h"

#include <math.h>
#include <stdlib.h>

/* No call that is quicker than this is late. */
#define NOTICEABLE (100 * RESPITE_MILLISECOND)

/* An impact that is still there in this last part of the run has not ended. */
#define FINAL_STEPS (SIM_IMPACT_STEPS / 10)

static const struct {
    const char *name;
    sim_fault_kind kind;
} faults[] = {{"outage", SIM_FAULT_REFUSE}, {"stall", SIM_FAULT_PAUSE}};

/* Of the calls to one server. */
typedef struct step_counts {
    int64_t ended[SIM_IMPACT_STEPS], bad[SIM_IMPACT_STEPS];
    respite_time longest; /* of those that succeeded */
} step_counts;

typedef struct rehearser {
    sim_rehearsal *rehearsal;
    sim_progress progress;
    void *context;
    size_t planned; /* runs */

    sim_fault_run *run;
    respite_time step;
    step_counts counts[SIM_MAX_SERVERS];

    /* From the group's run with no fault. */
    respite_time late_after[SIM_MAX_SERVERS];
    double usual_share[SIM_MAX_SERVERS];
} rehearser;

static void observe(size_t server, bool succeeded, respite_time began, respite_time now,
                    void *context)
{
    rehearser *self = context;
    step_counts *counts = &self->counts[server];
    sim_impact *impact = &self->run->impacts[server];
    int64_t step = rsp_min(now / self->step, SIM_IMPACT_STEPS - 1);
    bool is_late = succeeded && self->run->fault && now - began > self->late_after[server];
    impact->calls++;
    impact->failed += !succeeded;
    impact->late += is_late;
    counts->ended[step]++;
    counts->bad[step] += !succeeded || is_late;
    if (succeeded)
        counts->longest = rsp_max(counts->longest, now - began);
}

static void relay_progress(double done, const char *policy, void *context)
{
    (void)policy;
    const rehearser *self = context;
    const char *dependency = self->run->dependency;
    self->progress(((double)self->rehearsal->run_count - 1 + done) / (double)self->planned,
                   dependency ? dependency : "no fault", self->context);
}

/* More than chance would bring, by four standard deviations and a call or two. */
static bool is_clearly_worse(const step_counts *counts, size_t step, double usual_share)
{
    double expected = usual_share * (double)counts->ended[step];
    return (double)counts->bad[step] > expected + 4 * sqrt(expected) + (usual_share > 0 ? 2 : 0);
}

static void judge(rehearser *self, size_t server)
{
    const sim_fault_run *run = self->run;
    const step_counts *counts = &self->counts[server];
    sim_impact *impact = &run->impacts[server];
    impact->dependency = run->group->scenario->servers[server].name;
    if (!run->fault) {
        self->late_after[server] = rsp_max(2 * counts->longest, NOTICEABLE);
        self->usual_share[server] = (double)impact->failed / fmax((double)impact->calls, 1);
    }
    for (size_t i = 0; i < SIM_IMPACT_STEPS; i++) {
        respite_time since_fault = (int64_t)(i + 1) * self->step - run->group->fault_start;
        impact->shares[i] =
            counts->ended[i] > 0 ? (float)counts->bad[i] / (float)counts->ended[i] : NAN;
        if (run->fault && since_fault > 0 && is_clearly_worse(counts, i, self->usual_share[server]))
            impact->lasted = i < SIM_IMPACT_STEPS - FINAL_STEPS ? since_fault : RESPITE_NEVER;
    }
}

static bool play(rehearser *self, sim_fault_run planned, respite_error *error)
{
    sim_rehearsal *rehearsal = self->rehearsal;
    sim_scenario *scenario = planned.group->scenario;
    sim_fault_run *run = self->run = &rehearsal->runs[rehearsal->run_count++];
    *run = planned;
    run->impacts = calloc(scenario->server_count, sizeof *run->impacts);
    if (!run->impacts)
        return !rsp_fail_memory(error);
    memset(self->counts, 0, sizeof self->counts);
    self->step = scenario->duration / SIM_IMPACT_STEPS;
    scenario->observer = observe;
    scenario->observer_context = self;
    sim_comparison *comparison =
        sim_compare(scenario, rehearsal->seed, relay_progress, self, error);
    scenario->observer = NULL;
    if (!comparison)
        return false;
    run->result = comparison->runs[0];
    rehearsal->attempts += comparison->attempts;
    free(comparison);
    for (size_t i = 0; i < scenario->server_count; i++)
        judge(self, i);
    return true;
}

static bool play_group(rehearser *self, const sim_group *group, const char *only,
                       respite_error *error)
{
    sim_scenario *scenario = group->scenario;
    scenario->fault_count = 0;
    if (!play(self, (sim_fault_run){group}, error))
        return false;
    scenario->fault_count = 1;
    for (size_t server = 0; server < scenario->server_count; server++) {
        const char *name = scenario->servers[server].name;
        for (size_t i = 0; i < RSP_COUNT(faults) && (!only || strcmp(only, name) == 0); i++) {
            scenario->watched = server;
            scenario->faults[0] = (sim_fault){.kind = faults[i].kind,
                                              .server = server,
                                              .start = group->fault_start,
                                              .stop = group->fault_stop,
                                              .share = RSP_ONE};
            if (!play(self, (sim_fault_run){group, name, faults[i].name}, error))
                return false;
        }
    }
    return true;
}

/* Counts the runs, and refuses at once what would take too long. */
static respite_code plan(const sim_system *system, const char *only, size_t *runs,
                         respite_error *error)
{
    double calls = 0;
    for (const sim_group *each = system->groups; each < system->groups + system->group_count;
         each++) {
        size_t count = 1 + RSP_COUNT(faults) * (only ? 1 : each->scenario->server_count);
        *runs += count;
        calls += each->calls * (double)count;
        if (sim_check_limits(each->scenario, error))
            return error->code;
    }
    if (calls <= SIM_MAX_CALLS)
        return RESPITE_OK;
    return rsp_fail(error, RESPITE_ERROR_INVALID,
                    "%s: these runs make %s calls, and the limit is %s: give `rate` for one "
                    "instance, or choose one --dependency",
                    system->config->path, sim_show(fmin(calls, 1e18), SIM_UNIT_COUNT).text,
                    sim_show(SIM_MAX_CALLS, SIM_UNIT_COUNT).text);
}

respite_code sim_rehearse(sim_rehearsal *rehearsal, const char *only, sim_progress progress,
                          void *context, respite_error *error)
{
    const sim_system *system = rehearsal->system;
    rehearser self = {rehearsal, progress, context};
    if (plan(system, only, &self.planned, error))
        return error->code;
    rehearsal->runs = calloc(self.planned + 1, sizeof *rehearsal->runs);
    if (!rehearsal->runs)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < system->group_count; i++) {
        if (!play_group(&self, &system->groups[i], only, error))
            return error->code;
    }
    return RESPITE_OK;
}

void sim_rehearsal_free(sim_rehearsal *rehearsal)
{
    for (size_t i = 0; i < rehearsal->run_count; i++)
        free(rehearsal->runs[i].impacts);
    free(rehearsal->runs);
}
