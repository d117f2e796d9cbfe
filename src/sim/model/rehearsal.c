#include "sim/model/rehearsal.h"

#include "base/error.h"
#include "sim/scenario/limits.h"

#include <math.h>
#include <stdlib.h>

/* No call that is quicker than this is late. */
#define NOTICEABLE (100 * RESPITE_MILLISECOND)

/* A harm that is still there in this last part of the run has not ended. */
#define FINAL_STEPS (SIM_HARM_STEPS / 10)

static const struct {
    const char *name;
    sim_fault_kind kind;
} faults[] = {{"outage", SIM_FAULT_REFUSE}, {"stall", SIM_FAULT_PAUSE}};

/* Of the calls to one server. */
typedef struct tally {
    int64_t ended[SIM_HARM_STEPS], harmed[SIM_HARM_STEPS];
    respite_time longest; /* of those that succeeded */
} tally;

typedef struct runner {
    sim_rehearsal *rehearsal;
    sim_progress progress;
    void *context;
    size_t planned; /* episodes */

    sim_episode *episode;
    respite_time step;
    tally tallies[SIM_MAX_SERVERS];

    /* From the group's run with no fault. */
    respite_time late_after[SIM_MAX_SERVERS];
    double usual_share[SIM_MAX_SERVERS];
} runner;

static void observe(size_t server, bool succeeded, respite_time began, respite_time now,
                    void *context)
{
    runner *self = context;
    tally *counts = &self->tallies[server];
    sim_harm *harm = &self->episode->harms[server];
    int64_t step = rsp_min(now / self->step, SIM_HARM_STEPS - 1);
    bool is_late = succeeded && self->episode->fault && now - began > self->late_after[server];
    harm->calls++;
    harm->failed += !succeeded;
    harm->late += is_late;
    counts->ended[step]++;
    counts->harmed[step] += !succeeded || is_late;
    if (succeeded)
        counts->longest = rsp_max(counts->longest, now - began);
}

static void relay_progress(double done, const char *policy, void *context)
{
    (void)policy;
    const runner *self = context;
    const char *dependency = self->episode->dependency;
    self->progress(((double)self->rehearsal->episode_count - 1 + done) / (double)self->planned,
                   dependency ? dependency : "no fault", self->context);
}

/* More than chance would bring, by four standard deviations and a call or two. */
static bool is_clearly_worse(const tally *counts, size_t step, double usual_share)
{
    double expected = usual_share * (double)counts->ended[step];
    return (double)counts->harmed[step] > expected + 4 * sqrt(expected) + (usual_share > 0 ? 2 : 0);
}

static void judge(runner *self, size_t server)
{
    const sim_episode *episode = self->episode;
    const tally *counts = &self->tallies[server];
    sim_harm *harm = &episode->harms[server];
    harm->dependency = episode->group->scenario->servers[server].name;
    if (!episode->fault) {
        self->late_after[server] = rsp_max(2 * counts->longest, NOTICEABLE);
        self->usual_share[server] = (double)harm->failed / fmax((double)harm->calls, 1);
    }
    for (size_t i = 0; i < SIM_HARM_STEPS; i++) {
        respite_time since_fault = (int64_t)(i + 1) * self->step - episode->group->fault_start;
        harm->shares[i] =
            counts->ended[i] > 0 ? (float)counts->harmed[i] / (float)counts->ended[i] : NAN;
        if (episode->fault && since_fault > 0 &&
            is_clearly_worse(counts, i, self->usual_share[server]))
            harm->lasted = i < SIM_HARM_STEPS - FINAL_STEPS ? since_fault : RESPITE_NEVER;
    }
}

static bool play(runner *self, sim_episode planned, respite_error *error)
{
    sim_rehearsal *rehearsal = self->rehearsal;
    sim_scenario *scenario = planned.group->scenario;
    sim_episode *episode = self->episode = &rehearsal->episodes[rehearsal->episode_count++];
    *episode = planned;
    episode->harms = calloc(scenario->server_count, sizeof *episode->harms);
    if (!episode->harms)
        return !rsp_fail_memory(error);
    memset(self->tallies, 0, sizeof self->tallies);
    self->step = scenario->duration / SIM_HARM_STEPS;
    scenario->observer = observe;
    scenario->observer_context = self;
    sim_comparison *comparison =
        sim_compare(scenario, rehearsal->seed, relay_progress, self, error);
    scenario->observer = NULL;
    if (!comparison)
        return false;
    episode->run = comparison->runs[0];
    rehearsal->attempts += comparison->attempts;
    free(comparison);
    for (size_t i = 0; i < scenario->server_count; i++)
        judge(self, i);
    return true;
}

static bool play_group(runner *self, const sim_group *group, const char *only, respite_error *error)
{
    sim_scenario *scenario = group->scenario;
    scenario->fault_count = 0;
    if (!play(self, (sim_episode){group}, error))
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
            if (!play(self, (sim_episode){group, name, faults[i].name}, error))
                return false;
        }
    }
    return true;
}

/* Counts the episodes, and refuses at once what would take too long. */
static respite_code plan(const sim_system *system, const char *only, size_t *episodes,
                         respite_error *error)
{
    double calls = 0;
    for (const sim_group *each = system->groups; each < system->groups + system->group_count;
         each++) {
        size_t runs = 1 + RSP_COUNT(faults) * (only ? 1 : each->scenario->server_count);
        *episodes += runs;
        calls += each->calls * (double)runs;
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
    runner self = {rehearsal, progress, context};
    if (plan(system, only, &self.planned, error))
        return error->code;
    rehearsal->episodes = calloc(self.planned + 1, sizeof *rehearsal->episodes);
    if (!rehearsal->episodes)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < system->group_count; i++) {
        if (!play_group(&self, &system->groups[i], only, error))
            return error->code;
    }
    return RESPITE_OK;
}

void sim_rehearsal_free(sim_rehearsal *rehearsal)
{
    for (size_t i = 0; i < rehearsal->episode_count; i++)
        free(rehearsal->episodes[i].harms);
    free(rehearsal->episodes);
}
