/* A comparison as JSON. */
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

static json_t *run_json(const sim_run *run, bool with_timeline)
{
    json_t *object = json_pack("{ss}", "policy", run->policy);
    int failed = 0;
    for (size_t i = 0; i < SIM_FIGURE_COUNT; i++)
        failed |= json_object_set_new(object, sim_figures[i].name, number(run->figures[i]));
    if (with_timeline)
        failed |= json_object_set_new(object, "timeline", timeline_json(&run->curves));
    return unless(failed, object);
}

void sim_write_json(const sim_comparison *comparison, bool with_timeline, rsp_buffer *out)
{
    const sim_scenario *scenario = comparison->scenario;
    json_t *runs = json_array();
    int failed = 0;
    for (size_t i = 0; i < comparison->run_count; i++)
        failed |= json_array_append_new(runs, run_json(&comparison->runs[i], with_timeline));
    json_t *root =
        json_pack("{ss sI sI so sI so}", "scenario", scenario->name, "seed",
                  (json_int_t)comparison->seed, "trials", (json_int_t)scenario->trials, "sample",
                  number((double)scenario->sample / (double)RSP_ONE), "attempts",
                  (json_int_t)comparison->attempts, "runs", unless(failed, runs));
    char *text = json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    if (text)
        rsp_buffer_printf(out, "%s\n", text);
    out->failed |= !text;
    free(text);
    json_decref(root);
}
