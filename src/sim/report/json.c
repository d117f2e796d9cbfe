/* A comparison or a rehearsal as JSON. */
#include "sim/report/report.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

/* A figure that does not apply, or a recovery that never came, is null. */
static json_t *number(double value)
{
    if (!isfinite(value))
        return json_null();
    return value == floor(value) ? json_integer(llround(value)) : json_real(value);
}

/* Jansson's setters take a NULL for a failure, and pass it on. */
static json_t *unless(int failed, json_t *value)
{
    if (!failed)
        return value;
    json_decref(value);
    return NULL;
}

static json_t *curve_json(const sim_curves *curves, sim_curve curve)
{
    json_t *points = json_array();
    int failed = 0;
    for (size_t i = 0; i < curves->count; i++)
        failed |= json_array_append_new(points, number(curves->points[curve][i]));
    return unless(failed, points);
}

static json_t *timeline_json(const sim_curves *curves)
{
    return json_pack(
        "{so so so so so}", "step_s", number((double)curves->step / (double)RESPITE_SECOND), "load",
        curve_json(curves, SIM_CURVE_LOAD), "goodput", curve_json(curves, SIM_CURVE_GOODPUT),
        "p50_ms", curve_json(curves, SIM_CURVE_P50), "p99_ms", curve_json(curves, SIM_CURVE_P99));
}

/* Adds a run's figures to the object that names it. */
static json_t *run_json(json_t *object, const sim_run *run, bool with_timeline)
{
    int failed = 0;
    for (size_t i = 0; i < SIM_FIGURE_COUNT; i++)
        failed |= json_object_set_new(object, sim_figures[i].name, number(run->figures[i]));
    if (with_timeline)
        failed |= json_object_set_new(object, "timeline", timeline_json(&run->curves));
    return unless(failed, object);
}

/* Frees `root`. */
static void dump(json_t *root, rsp_buffer *out)
{
    char *text = json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    if (text)
        rsp_buffer_printf(out, "%s\n", text);
    out->failed |= !text;
    free(text);
    json_decref(root);
}

void sim_write_json(const sim_comparison *comparison, bool with_timeline, rsp_buffer *out)
{
    const sim_scenario *scenario = comparison->scenario;
    json_t *runs = json_array();
    int failed = 0;
    for (size_t i = 0; i < comparison->run_count; i++)
        failed |= json_array_append_new(
            runs, run_json(json_pack("{ss}", "policy", comparison->runs[i].policy),
                           &comparison->runs[i], with_timeline));
    json_t *root =
        json_pack("{ss sI sI so sI so}", "scenario", scenario->name, "seed",
                  (json_int_t)comparison->seed, "trials", (json_int_t)scenario->trials, "sample",
                  number((double)scenario->sample / (double)RSP_ONE), "attempts",
                  (json_int_t)comparison->attempts, "runs", unless(failed, runs));
    dump(root, out);
}

/* ---- A rehearsal ---- */

static json_t *seconds(respite_time time)
{
    return number(time == RESPITE_NEVER ? INFINITY : (double)time / (double)RESPITE_SECOND);
}

static json_t *impact_json(const sim_impact *impact)
{
    return json_pack("{ss sI sI sI so}", "dependency", impact->dependency, "calls",
                     (json_int_t)impact->calls, "failed", (json_int_t)impact->failed, "late",
                     (json_int_t)impact->late, "for_s", seconds(impact->lasted));
}

static json_t *fault_run_json(const sim_fault_run *run, bool with_timeline)
{
    const sim_group *group = run->group;
    json_t *suffering = json_array();
    int failed = 0;
    for (size_t i = 0; i < group->scenario->server_count; i++) {
        if (run->impacts[i].lasted > 0)
            failed |= json_array_append_new(suffering, impact_json(&run->impacts[i]));
    }
    json_t *object = json_pack("{ss ss so so so}", "dependency", run->dependency, "fault",
                               run->fault, "at_s", seconds(group->fault_start), "for_s",
                               seconds(group->fault_stop - group->fault_start), "suffering",
                               unless(failed, suffering));
    return run_json(object, &run->result, with_timeline);
}

static json_t *assumptions_json(const sim_system *system)
{
    json_t *list = json_array();
    int failed = 0;
    for (size_t i = 0; i < system->assumption_count; i++) {
        const sim_assumption *each = &system->assumptions[i];
        failed |=
            json_array_append_new(list, json_pack("{ss ss ss}", "dependency", each->dependency,
                                                  "fact", each->fact, "assumed", each->text));
    }
    return unless(failed, list);
}

void sim_write_rehearsal_json(const sim_rehearsal *rehearsal, bool with_timeline, rsp_buffer *out)
{
    json_t *healthy = json_array();
    json_t *runs = json_array();
    int failed = 0;
    for (size_t i = 0; i < rehearsal->run_count; i++) {
        const sim_fault_run *run = &rehearsal->runs[i];
        if (run->fault)
            failed |= json_array_append_new(runs, fault_run_json(run, with_timeline));
        for (size_t j = 0; !run->fault && j < run->group->scenario->server_count; j++)
            failed |= json_array_append_new(healthy, impact_json(&run->impacts[j]));
    }
    dump(json_pack("{ss sI sI so so so}", "scenario", rehearsal->system->groups[0].scenario->name,
                   "seed", (json_int_t)rehearsal->seed, "attempts", (json_int_t)rehearsal->attempts,
                   "assumptions", assumptions_json(rehearsal->system), "no_fault", healthy, "runs",
                   unless(failed, runs)),
         out);
}
