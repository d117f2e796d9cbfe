/* A report for programs. Jansson's functions accept the NULL of one that failed. */
#include "tune/report/report.h"

#include <jansson.h>
#include <math.h>

/* Gives up `value`. On failure it frees `object` too, and returns NULL. */
static json_t *with(json_t *object, const char *name, json_t *value)
{
    if ((name ? json_object_set_new(object, name, value) : json_array_append_new(object, value)) ==
        0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *effect_json(const tune_effect *effect)
{
    if (!effect->is_known)
        return json_null();
    return json_pack("{so so so so so}", "success", number(effect->success), "p99_ms",
                     number(effect->p99_ms), "p999_ms", number(effect->p999_ms), "amplification",
                     number(effect->requests), "total_ms", number(effect->longest_ms));
}

static json_t *traffic_json(const tune_traffic *traffic, const tune_concurrency *concurrency)
{
    const tune_counts *counts = &traffic->counts;
    json_t *attempts = json_array();
    size_t count = TUNE_MAX_ATTEMPTS;
    while (count > 0 && counts->healthy[count - 1].of == 0)
        count--;
    for (size_t i = 0; i < count; i++)
        attempts = with(attempts, NULL,
                        json_pack("{sI sI}", "made", (json_int_t)counts->healthy[i].of, "healthy",
                                  (json_int_t)counts->healthy[i].count));
    return json_pack("{sI sI so so so sI so so}", "calls", (json_int_t)counts->calls, "succeeded",
                     (json_int_t)counts->succeeded, "p50_ms",
                     number(sim_histogram_quantile(&traffic->healthy, 0.5)), "p99_ms",
                     number(sim_histogram_quantile(&traffic->healthy, 0.99)), "p999_ms",
                     number(sim_histogram_quantile(&traffic->healthy, 0.999)), "timed_out",
                     (json_int_t)counts->timed_out, "attempts", attempts, "peak_in_flight",
                     concurrency ? json_integer(concurrency->peak) : json_null());
}

static json_t *changes_json(const tune_advice *advice)
{
    json_t *changes = json_array();
    for (size_t i = 0; i < TUNE_SETTING_COUNT; i++) {
        const tune_change *change = &advice->changes[i];
        const char *name = tune_setting_names[i];
        if (change->is_advised)
            changes = with(changes, NULL,
                           json_pack("{ss ss ss ss so}", "setting", name, "present",
                                     tune_advice_present(advice, name).text, "advised",
                                     change->value.text, "evidence", change->evidence, "simulated",
                                     effect_json(&change->effect)));
    }
    return changes;
}

static json_t *with_advice(json_t *object, const tune_advice *advice)
{
    json_t *settings = json_object();
    tune_assignments all = tune_advice_assignments(advice, TUNE_EVERY_SETTING);
    for (size_t i = 0; i < all.count; i++)
        settings = with(settings, all.items[i].name, json_string(all.items[i].value.text));
    json_t *notes = json_array();
    for (rsp_text rest = rsp_buffer_text(&advice->notes); rest.size > 0;) {
        rsp_text note = rsp_text_split(&rest, '\n');
        notes = with(notes, NULL, json_stringn(note.data, note.size));
    }
    object = with(with(object, "settings", settings), "changes", changes_json(advice));
    object = with(object, "simulated",
                  json_pack("{so so}", "present", effect_json(&advice->before), "advised",
                            effect_json(&advice->after)));
    return with(object, "notes", notes);
}

static json_t *route_json(const tune_advice *advice)
{
    const tune_group *group = advice->group;
    json_t *route = traffic_json(&group->traffic, group->concurrency);
    route = with(route, "route", json_string(group->route));
    route = with(route, "prefix", json_string(tune_group_prefix(group)));
    return with_advice(with(route, "new", json_boolean(group->is_new)), advice);
}

/* `advice` is the dependency's, and then that of each route. */
static json_t *dependency_json(const tune_advice *advice)
{
    const tune_dependency *dependency = advice->dependency;
    json_t *routes = json_array();
    for (size_t i = 1; i < dependency->group_count; i++) {
        if (tune_is_shown(&advice[i]) ||
            tune_advice_assignments(&advice[i], TUNE_EVERY_SETTING).count > 0)
            routes = with(routes, NULL, route_json(&advice[i]));
    }
    json_t *object = traffic_json(&dependency->traffic, &dependency->concurrency);
    return with(with_advice(object, advice), "routes", routes);
}

void tune_write_json(const tune_report *report, rsp_buffer *out)
{
    json_t *dependencies = json_object();
    for (size_t i = 0; i < report->count; i += report->advice[i].dependency->group_count)
        dependencies = with(dependencies, report->advice[i].dependency->name,
                            dependency_json(&report->advice[i]));
    json_t *whole = json_pack("{so sI}", "dependencies", dependencies, "skipped_lines",
                              (json_int_t)report->survey->skipped_lines);
    out->failed |= json_dump_callback(whole, rsp_buffer_write, out, JSON_REAL_PRECISION(6)) != 0;
    rsp_buffer_puts(out, "\n");
    json_decref(whole);
}
