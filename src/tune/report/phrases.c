/* What the text and the page both say. */
#include "tune/report/report.h"

#include <math.h>

#define SHOW(value, unit) sim_show((double)(value), unit).text

/* To a hundredth of a point, since retries are about the last of those. */
static rsp_shown show_success(double share)
{
    return rsp_show_ratio(llround(floor(share * 10000 + 1e-6)) * (RSP_ONE / 10000));
}

void tune_write_title(const tune_advice *advice, rsp_buffer *out)
{
    const tune_group *group = advice->group;
    rsp_buffer_puts(out, advice->dependency->name);
    if (group->route)
        rsp_buffer_printf(out, " %s%s", group->route,
                          group->is_new ? ", whose latency stands apart" : "");
    else if (group->traffic.counts.calls < advice->dependency->traffic.counts.calls)
        rsp_buffer_puts(out, ", other paths");
}

static void write_calls(const tune_advice *advice, rsp_buffer *out)
{
    const tune_group *group = advice->group;
    const tune_counts *counts = &group->traffic.counts;
    rsp_buffer_printf(out, "Calls: %s, of which %s succeeded", SHOW(counts->calls, SIM_UNIT_COUNT),
                      show_success(tune_share((tune_rate){counts->succeeded, counts->calls})).text);
    double rate = tune_group_rate(advice->dependency, group);
    if (rate > 0)
        rsp_buffer_printf(out, "; %s", SHOW(rate, SIM_UNIT_PER_SECOND));
    if (group->concurrency)
        rsp_buffer_printf(out, "; at most %s in flight",
                          SHOW(group->concurrency->peak, SIM_UNIT_COUNT));
    else if (!group->route)
        rsp_buffer_printf(out, "; at most %s in flight%s",
                          SHOW(advice->dependency->concurrency.peak, SIM_UNIT_COUNT),
                          counts->calls < advice->dependency->traffic.counts.calls ? " on all paths"
                                                                                   : "");
    rsp_buffer_puts(out, "\n");
}

static void write_latency(const tune_traffic *traffic, rsp_buffer *out)
{
    static const struct {
        const char *name;
        double share;
    } shown[] = {
        {"Healthy attempts: p50", 0.5}, {", p99", 0.99}, {", p99.9", 0.999}, {", most", 1}};
    if (traffic->counts.answered == 0)
        rsp_buffer_puts(out, "Healthy attempts: none");
    for (size_t i = 0; traffic->counts.answered > 0 && i < RSP_COUNT(shown); i++)
        rsp_buffer_printf(out, "%s %s", shown[i].name,
                          rsp_show_elapsed(tune_traffic_quantile(traffic, shown[i].share)).text);
    if (traffic->counts.timed_out > 0)
        rsp_buffer_printf(out, "; %s timed out", SHOW(traffic->counts.timed_out, SIM_UNIT_COUNT));
    rsp_buffer_puts(out, "\n");
}

void tune_write_facts(const tune_advice *advice, rsp_buffer *out)
{
    const tune_traffic *traffic = &advice->group->traffic;
    write_calls(advice, out);
    write_latency(traffic, out);
    for (size_t i = 0; i < TUNE_MAX_ATTEMPTS; i++) {
        tune_rate healthy = traffic->counts.healthy[i];
        if (healthy.of > 0)
            rsp_buffer_printf(out, "Attempt %zu: %s of %s were healthy\n", i + 1,
                              show_success(tune_share(healthy)).text,
                              SHOW(healthy.of, SIM_UNIT_COUNT));
    }
}

void tune_write_change(const tune_advice *advice, tune_setting setting, rsp_buffer *out)
{
    const char *name = tune_setting_names[setting];
    rsp_buffer_printf(out, "%s: %s → %s", name, tune_advice_present(advice, name).text,
                      advice->changes[setting].value.text);
}

void tune_write_effect(const tune_effect *before, const tune_effect *after, rsp_buffer *out)
{
    rsp_buffer_printf(
        out, "success %s → %s, p99 %s → %s, p99.9 %s → %s, load %s → %s",
        show_success(before->success).text, show_success(after->success).text,
        SHOW(before->p99_ms, SIM_UNIT_MILLISECONDS), SHOW(after->p99_ms, SIM_UNIT_MILLISECONDS),
        SHOW(before->p999_ms, SIM_UNIT_MILLISECONDS), SHOW(after->p999_ms, SIM_UNIT_MILLISECONDS),
        SHOW(before->requests, SIM_UNIT_TIMES), SHOW(after->requests, SIM_UNIT_TIMES));
    if (llround(after->longest_ms) != llround(before->longest_ms))
        rsp_buffer_printf(out, "; a stall holds a call %s → %s",
                          SHOW(before->longest_ms, SIM_UNIT_MILLISECONDS),
                          SHOW(after->longest_ms, SIM_UNIT_MILLISECONDS));
}

void tune_write_provenance(const tune_report *report, rsp_buffer *out)
{
    const tune_survey *survey = report->survey;
    rsp_buffer_printf(out, "Read %s calls", SHOW(survey->calls, SIM_UNIT_COUNT));
    if (survey->skipped_lines > 0)
        rsp_buffer_printf(out, ", and skipped %s other line%s",
                          SHOW(survey->skipped_lines, SIM_UNIT_COUNT),
                          survey->skipped_lines > 1 ? "s" : "");
    rsp_buffer_puts(out, ".");
    if (!survey->config)
        rsp_buffer_puts(out, " Present settings are guessed from the log, and routes may inherit "
                             "advice that is not for them: give -c FILE to have both checked.");
}
