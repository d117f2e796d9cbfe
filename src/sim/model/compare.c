/* Runs the trials of each policy at each size, and averages them. */
#include "sim/model/compare.h"

#include "base/error.h"
#include "sim/model/world.h"
#include "sim/scenario/limits.h"

#include <math.h>
#include <stdlib.h>

#define EVENTS_BETWEEN_REPORTS 100000

typedef struct runner {
    sim_comparison *comparison;
    sim_progress progress;
    void *context;
    respite_error *error;
    const sim_policy *policy;
    size_t size;
    int64_t trial;
    double sums[SIM_FIGURE_COUNT], known[SIM_FIGURE_COUNT];
    sim_timeline *timeline;
    sim_timeline timelines[]; /* one for each policy, at the current size */
} runner;

static void report_progress(const runner *self, const sim_world *world)
{
    const sim_scenario *scenario = self->comparison->scenario;
    respite_time span = scenario->duration;
    if (span == RESPITE_NEVER)
        span = scenario->fleets[0].stop;
    double of_trial = fmin((double)world->now / (double)span, 1);
    double of_run = ((double)self->trial + of_trial) / (double)scenario->trials;
    double runs = (double)(scenario->size_count * scenario->policy_count);
    self->progress(((double)self->comparison->run_count + of_run) / runs, self->policy->name,
                   self->context);
}

static bool has_attempts_left(const runner *self, const sim_world *world)
{
    return self->comparison->attempts + world->attempts <= SIM_MAX_ATTEMPTS;
}

static bool ended_within_limits(const runner *self, const sim_world *world)
{
    const char *problem = NULL;
    if (world->allowance.spent)
        problem = "its calls and queues have outgrown memory, of which the limit is 2 GiB; bound "
                  "the queues, or set `sample`";
    else if (!has_attempts_left(self, world))
        problem = "the comparison has passed its limit of 500,000,000 attempts";
    else if (world->now > SIM_MAX_DURATION)
        problem = "calls are still open after a day, which is the limit; set `duration`";
    if (problem)
        rsp_fail(self->error, RESPITE_ERROR_INVALID, "%s: under policy %s, at %s: %s",
                 world->scenario->path, self->policy->name, rsp_show_elapsed(world->now).text,
                 problem);
    return !problem;
}

static void add_figures(runner *self, sim_world *world)
{
    double figures[SIM_FIGURE_COUNT] = {0};
    sim_world_measure(world, figures);
    for (size_t i = 0; i < SIM_FIGURE_COUNT; i++) {
        if (!isnan(figures[i])) {
            self->sums[i] += figures[i];
            self->known[i]++;
        }
    }
    self->comparison->attempts += world->attempts;
}

static bool run_trial(runner *self, uint64_t seed)
{
    sim_world *world = sim_world_new(self->comparison->scenario, self->policy, self->size, seed,
                                     self->timeline, self->error);
    if (!world)
        return false;
    do
        report_progress(self, world);
    while (sim_world_run(world, EVENTS_BETWEEN_REPORTS) && has_attempts_left(self, world));
    bool ended = ended_within_limits(self, world);
    if (ended)
        add_figures(self, world);
    sim_world_free(world);
    return ended;
}

static double scale_of(const sim_scenario *scenario)
{
    return (double)RSP_ONE / (double)scenario->sample;
}

static void summarise(const runner *self, sim_run *run)
{
    const sim_scenario *scenario = self->comparison->scenario;
    for (size_t i = 0; i < SIM_FIGURE_COUNT; i++) {
        bool grows =
            sim_figures[i].unit == SIM_UNIT_COUNT || sim_figures[i].unit == SIM_UNIT_PER_SECOND;
        run->figures[i] = self->known[i] > 0 ? self->sums[i] / self->known[i] : NAN;
        run->figures[i] *= grows ? scale_of(scenario) : 1;
    }
    run->policy = self->policy->name;
}

/* Peaks can be compared only over intervals of one length, so all take the longest. */
static void finish_timelines(runner *self, sim_run *runs)
{
    const sim_scenario *scenario = self->comparison->scenario;
    respite_time step = 0;
    for (size_t i = 0; i < scenario->policy_count; i++)
        step = rsp_max(step, self->timelines[i].step);
    for (size_t i = 0; i < scenario->policy_count; i++) {
        sim_histogram latency = {{0}};
        sim_timeline_coarsen(&self->timelines[i], step);
        sim_timeline_finish(&self->timelines[i], scale_of(scenario) / (double)scenario->trials,
                            &runs[i].curves, &latency);
        runs[i].figures[SIM_P50] = sim_histogram_quantile(&latency, 0.5);
        runs[i].figures[SIM_P99] = sim_histogram_quantile(&latency, 0.99);
        runs[i].figures[SIM_P999] = sim_histogram_quantile(&latency, 0.999);
    }
}

static bool run_next(runner *self)
{
    sim_comparison *comparison = self->comparison;
    const sim_scenario *scenario = comparison->scenario;
    self->policy = &scenario->policies[comparison->run_count % scenario->policy_count];
    self->size = comparison->run_count / scenario->policy_count;
    memset(self->sums, 0, sizeof self->sums);
    memset(self->known, 0, sizeof self->known);
    self->timeline = &self->timelines[self->policy - scenario->policies];
    sim_timeline_init(self->timeline, scenario->duration);
    /* Each policy starts from the same seeds, so that luck does not set them apart. */
    rsp_random seeds = {comparison->seed};
    for (self->trial = 0; self->trial < scenario->trials; self->trial++)
        if (!run_trial(self, rsp_random_next(&seeds)))
            return false;
    summarise(self, &comparison->runs[comparison->run_count++]);
    if (comparison->run_count % scenario->policy_count == 0)
        finish_timelines(self, &comparison->runs[self->size * scenario->policy_count]);
    return true;
}

sim_comparison *sim_compare(const sim_scenario *scenario, uint64_t seed, sim_progress progress,
                            void *context, respite_error *error)
{
    if (sim_check_limits(scenario, error) != RESPITE_OK)
        return NULL;
    size_t runs = scenario->size_count * scenario->policy_count;
    sim_comparison *comparison = calloc(1, sizeof *comparison + runs * sizeof(sim_run));
    runner *self = calloc(1, sizeof *self + scenario->policy_count * sizeof(sim_timeline));
    bool ok = comparison && self;
    if (ok) {
        comparison->scenario = scenario;
        comparison->seed = seed;
        self->comparison = comparison;
        self->progress = progress;
        self->context = context;
        self->error = error;
    } else {
        rsp_fail_memory(error);
    }
    while (ok && comparison->run_count < runs)
        ok = run_next(self);
    free(self);
    if (ok)
        return comparison;
    free(comparison);
    return NULL;
}
