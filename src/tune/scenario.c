#include "tune/scenario.h"

#include "policy/settings.h"
#include "sim/model/compare.h"
#include "tune/latency.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SEED 1
#define WRITTEN_CALLS 100000
#define UNKNOWN_RATE 100.0 /* for a log that covers no time */
#define LEAST_RATE 0.1
#define MOST_RATE 20000.0
#define ENOUGH_ERRORS 20 /* to say how often the next attempt meets another */

/* The groups that a scenario is about, each with a server. */
typedef struct model {
    const tune_advice *advice[SIM_MAX_FLEETS];
    char names[SIM_MAX_FLEETS][SIM_MAX_NAME - sizeof "-writes"];
    size_t count, fleets;
} model;

static const struct {
    const char *name, *method;
} kinds[] = {[TUNE_READ] = {"reads", "GET"},
             [TUNE_REPEATABLE] = {"puts", "PUT"},
             [TUNE_ONCE] = {"writes", "POST"}};

static double kind_share(const tune_advice *advice, size_t kind)
{
    const tune_traffic *traffic = &advice->group->traffic;
    double share = tune_share((tune_rate){traffic->counts.sent[kind], tune_traffic_sent(traffic)});
    return share >= 0.01 ? share : 0;
}

static double rate_of(const tune_advice *advice)
{
    double rate = tune_group_rate(advice->dependency, advice->group);
    return rate > 0 ? fmin(fmax(rate, LEAST_RATE), MOST_RATE) : UNKNOWN_RATE;
}

/* A number keeps apart names that are the same once they are made plain and short. */
static void name_server(model *self, const tune_advice *advice)
{
    char *name = self->names[self->count];
    const char *route = advice->group->route;
    snprintf(name, sizeof self->names[0], "%.30s%s%.20s", advice->dependency->name,
             route && *route != '/' ? "-" : "", route ? route : "");
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? *c : (char)(c == name ? 'x' : '-');
    for (char *end = name + strlen(name); end[-1] == '-'; end--)
        end[-1] = '\0';
    for (size_t i = 0; i < self->count; i++) {
        if (strcmp(self->names[i], name) == 0)
            snprintf(name + strlen(name), sizeof "_99", "_%u", (unsigned char)self->count % 100U);
    }
}

static bool add_group(model *self, const tune_advice *advice)
{
    size_t fleets = self->fleets;
    for (size_t kind = 0; kind < TUNE_KIND_COUNT; kind++)
        fleets += kind_share(advice, kind) > 0;
    if (fleets > SIM_MAX_FLEETS)
        return false;
    name_server(self, advice);
    self->advice[self->count++] = advice;
    self->fleets = fleets;
    return true;
}

static rsp_shown show_share(double share)
{
    return rsp_show_ratio(llround(share * RSP_ONE));
}

static rsp_shown show_time(double time)
{
    return rsp_show_duration(llround(fmin(time, RSP_DAY) / RSP_MICROSECOND) * RSP_MICROSECOND);
}

static void write_duration(const model *self, int64_t calls, rsp_buffer *out)
{
    double rate = 0;
    for (size_t i = 0; i < self->count; i++)
        rate += rate_of(self->advice[i]);
    /* Calls still open at the end are not counted, so the run must be far longer than a call. */
    double seconds = fmax((double)calls / rate, 30);
    double trials = ceil(seconds / (12 * 3600));
    rsp_buffer_printf(out, "duration: %s\n",
                      rsp_show_duration(llround(seconds / trials) * RESPITE_SECOND).text);
    if (trials > 1)
        rsp_buffer_printf(out, "trials: %.0f\n", trials);
}

static void write_fleets(const model *self, rsp_buffer *out)
{
    rsp_buffer_puts(out, "\nfleets:\n");
    for (size_t i = 0; i < self->count; i++) {
        for (size_t kind = 0; kind < TUNE_KIND_COUNT; kind++) {
            double rate = rate_of(self->advice[i]) * kind_share(self->advice[i], kind);
            if (rate > 0)
                rsp_buffer_printf(out, "  %s-%s: {rate: %s, calls: {to: '%s', method: %s}}\n",
                                  self->names[i], kinds[kind].name,
                                  rsp_show_decimal(llround(rate * 1000), 1000).text, self->names[i],
                                  kinds[kind].method);
        }
    }
}

static void write_server(const char *name, const tune_traffic *traffic, rsp_buffer *out)
{
    tune_latency latency;
    tune_latency_estimate(&latency, traffic);
    rsp_delay delay = tune_latency_fit(&latency);
    rsp_buffer_printf(out, "  '%s':\n    latency:\n      percentiles:\n", name);
    for (size_t i = 0; i < delay.percentile_count; i++) {
        const rsp_percentile *each = &delay.percentiles[i];
        bool is_assumed = latency.unseen > 0 && each->time > (float)latency.limit;
        rsp_buffer_printf(out, "        %s: %s%s\n", rsp_show_ratio(each->share).text,
                          show_time(each->time).text,
                          is_assumed ? "  # assumed: no attempt waited so long" : "");
    }
}

static void write_passing_errors(const char *name, const tune_traffic *traffic, rsp_buffer *out)
{
    const tune_rate *passing = traffic->counts.passing;
    int64_t errors = 0;
    for (size_t i = 0; i < TUNE_MAX_ERRORS; i++)
        errors += passing[i].count;
    if (passing[0].count == 0)
        return;
    double time = (double)traffic->counts.passing_us * RSP_MICROSECOND / (double)errors;
    rsp_buffer_printf(out, "  - {kind: error, server: '%s', status: %d, latency: %s, share: %s",
                      name, traffic->passing_status >= 400 ? traffic->passing_status : 503,
                      show_time(time).text, show_share(tune_share(passing[0])).text);
    size_t known = 1;
    for (; known < TUNE_MAX_ERRORS && passing[known].of >= ENOUGH_ERRORS; known++)
        rsp_buffer_printf(out, "%s%s", known == 1 ? ", again: [" : ", ",
                          show_share(tune_share(passing[known])).text);
    rsp_buffer_puts(out, known > 1 ? "]}\n" : "}\n");
}

static void write_errors(const char *name, const tune_traffic *traffic, int status, tune_rate rate,
                         rsp_buffer *out)
{
    if (rate.count > 0)
        rsp_buffer_printf(out,
                          "  - {kind: error, server: '%s', status: %d, latency: %s, share: %s}\n",
                          name, (int)rsp_min(status, RSP_STATUS_LIMIT - 1),
                          show_time((double)tune_traffic_quantile(traffic, 0.5)).text,
                          show_share(tune_share(rate)).text);
}

static void write_faults(const model *self, rsp_buffer *out)
{
    rsp_buffer_puts(out, "\nfaults:\n");
    for (size_t i = 0; i < self->count; i++) {
        const tune_traffic *traffic = &self->advice[i]->group->traffic;
        const tune_counts *counts = &traffic->counts;
        write_passing_errors(self->names[i], traffic, out);
        write_errors(self->names[i], traffic, traffic->lasting_status, counts->lasting, out);
        write_errors(self->names[i], traffic, 400, counts->refused, out);
    }
}

/* Each fleet's method already stands for whether its calls may be repeated. */
static bool bears_on_simulation(const rsp_setting *setting)
{
    static const char *const groups[] = {"preset",   "timeout.", "retry.", "backoff.",
                                         "breaker.", "budget.",  "limit.", "hedge."};
    for (size_t i = 0; i < RSP_COUNT(groups); i++) {
        if (strncmp(setting->name, groups[i], strlen(groups[i])) == 0)
            return setting->type != RSP_TYPE_METHODS;
    }
    return false;
}

static void write_settings(const tune_advice *advice, unsigned changes, rsp_buffer *out)
{
    tune_assignments assignments = tune_advice_assignments(advice, changes);
    for (const rsp_setting *setting = rsp_settings; setting < rsp_settings + rsp_setting_count;
         setting++) {
        if (!bears_on_simulation(setting) || !rsp_policy_is_given(advice->present, setting->name) ||
            tune_assignments_have(&assignments, setting->name))
            continue;
        bool is_list = rsp_setting_is_list(setting);
        rsp_buffer_printf(out, "        %s: %s", setting->name, is_list ? "[" : "");
        rsp_policy_show(advice->present, setting, out);
        rsp_buffer_puts(out, is_list ? "]\n" : "\n");
    }
    for (size_t i = 0; i < assignments.count; i++)
        rsp_buffer_printf(out, "        %s: %s\n", assignments.items[i].name,
                          assignments.items[i].value.text);
}

static void write_policy(const model *self, const char *name, unsigned changes, rsp_buffer *out)
{
    rsp_buffer_printf(out, "  %s:\n    dependencies:\n", name);
    for (size_t i = 0; i < self->count; i++) {
        rsp_buffer_printf(out, "      '%s':\n", self->names[i]);
        write_settings(self->advice[i], changes, out);
    }
}

static void write_model(const model *self, int64_t calls, rsp_buffer *out)
{
    rsp_buffer_puts(out, "about: The rates, latency and errors of an access log, as one proxy saw "
                         "them. A log does not show capacity, so the servers have no limit.\n"
                         "figures: [success, p50_ms, p99_ms, p999_ms, amplification]\n");
    write_duration(self, calls, out);
    write_fleets(self, out);
    rsp_buffer_puts(out, "\nservers:\n");
    for (size_t i = 0; i < self->count; i++)
        write_server(self->names[i], &self->advice[i]->group->traffic, out);
    write_faults(self, out);
    rsp_buffer_puts(out, "\npolicies:\n");
    write_policy(self, "present", 0, out);
    write_policy(self, "advised", TUNE_EVERY_SETTING, out);
}

static const tune_advice *busiest_left(const tune_advice *advice, size_t count, const model *self)
{
    const tune_advice *busiest = NULL;
    int64_t most = 0;
    for (const tune_advice *each = advice; each < advice + count; each++) {
        bool is_in = false;
        for (size_t i = 0; i < self->count; i++)
            is_in |= self->advice[i] == each;
        if (!is_in && tune_traffic_sent(&each->group->traffic) > most) {
            busiest = each;
            most = tune_traffic_sent(&each->group->traffic);
        }
    }
    return busiest;
}

size_t tune_write_scenario(const tune_advice *advice, size_t count, rsp_buffer *out)
{
    model self = {0};
    const tune_advice *next = busiest_left(advice, count, &self);
    while (next && add_group(&self, next))
        next = busiest_left(advice, count, &self);
    if (self.count > 0)
        write_model(&self, WRITTEN_CALLS, out);
    size_t with_calls = 0;
    for (size_t i = 0; i < count; i++)
        with_calls += tune_traffic_sent(&advice[i].group->traffic) > 0;
    return with_calls - self.count;
}

static tune_effect effect_of(const sim_comparison *comparison, size_t policy)
{
    const double *figures = comparison->runs[policy].figures;
    respite_time total = comparison->scenario->policies[policy].towards[0]->timeout.total;
    return (tune_effect){true,
                         figures[SIM_SUCCESS],
                         figures[SIM_P99],
                         figures[SIM_P999],
                         figures[SIM_AMPLIFICATION],
                         (double)total / RESPITE_MILLISECOND};
}

static void ignore_progress(double done, const char *policy, void *context)
{
    (void)done, (void)policy, (void)context;
}

void tune_simulate(tune_advice *advice, int64_t calls)
{
    model self = {0};
    add_group(&self, advice);
    rsp_buffer text = {0};
    write_model(&self, calls, &text);
    tune_effect *effects[TUNE_SETTING_COUNT + 2] = {&advice->before, &advice->after};
    size_t count = 2;
    bool has_several = __builtin_popcount(tune_advice_settings(advice)) > 1;
    for (size_t i = 0; has_several && i < TUNE_SETTING_COUNT; i++) {
        if (advice->changes[i].is_advised) {
            write_policy(&self, tune_setting_names[i], 1U << i, &text);
            effects[count++] = &advice->changes[i].effect;
        }
    }

    respite_error error = {.message = "out of memory"};
    sim_scenario *scenario =
        text.failed ? NULL
                    : sim_scenario_parse("the fitted scenario", rsp_buffer_text(&text), &error);
    sim_comparison *comparison =
        scenario ? sim_compare(scenario, SEED, ignore_progress, NULL, &error) : NULL;
    for (size_t i = 0; i < count; i++)
        *effects[i] = comparison ? effect_of(comparison, i) : (tune_effect){0};
    for (size_t i = 0; !has_several && i < TUNE_SETTING_COUNT; i++)
        advice->changes[i].effect = advice->after;
    if (!comparison)
        rsp_buffer_printf(&advice->notes, "It could not be simulated: %s.\n", error.message);
    free(comparison);
    sim_scenario_free(scenario);
    rsp_buffer_free(&text);
}
