#include "tune/tune.h"

#include "tune/amend.h"
#include "tune/scenario.h"

#include <stdlib.h>

/* The calls of each simulated run, which the groups share out; and the fewest that one gets. */
#define SIMULATED_CALLS 200000
#define FEWEST_SIMULATED_CALLS 5000

#define GAIN 0.8 /* what a change must bring a figure down to, to be worth its load */

static respite_code advise_each(tune_report *report, respite_error *error)
{
    for (size_t i = 0; i < report->survey->dependency_count; i++) {
        const tune_dependency *dependency = report->survey->dependencies[i];
        const tune_advice *parent = &report->advice[report->count];
        for (size_t j = 0; j < dependency->group_count; j++) {
            tune_advice *advice = &report->advice[report->count++];
            *advice = (tune_advice){dependency, dependency->groups[j], j > 0 ? parent : NULL};
            if (j == 0 && report->survey->config && !dependency->configured)
                rsp_buffer_puts(&advice->notes, "It is not in the configuration, so its present "
                                                "settings are guessed from the log.\n");
            respite_code code = tune_advise(advice, error);
            if (code)
                return code;
        }
    }
    return RESPITE_OK;
}

/* The rules do not know the budget, the breaker or the total. The engine does. */
static void withhold_useless(tune_advice *advice)
{
    const tune_effect *before = &advice->before;
    const tune_change *hedge = &advice->changes[TUNE_HEDGE];
    const tune_change *attempts = &advice->changes[TUNE_ATTEMPTS];
    if (!before->is_known)
        return;
    if (hedge->is_advised && hedge->effect.p99_ms > GAIN * before->p99_ms &&
        hedge->effect.p999_ms > GAIN * before->p999_ms)
        tune_advice_withhold(advice, TUNE_HEDGE, "in simulation it hardly shortens the tail");

    const tune_traffic *traffic = &advice->group->traffic;
    tune_rate ran_out = {0, tune_traffic_sent(traffic)};
    for (size_t i = 0; i < TUNE_MAX_ATTEMPTS; i++)
        ran_out.count += traffic->counts.ran_out[i];
    if (attempts->is_advised && attempts->number > advice->present->retry.attempts &&
        attempts->effect.success - before->success < (1 - GAIN) * tune_share(ran_out))
        tune_advice_withhold(advice, TUNE_ATTEMPTS,
                             "in simulation the budget or the total leaves it little to gain");
}

/* Simulates each group whose advice has changed since it last was. */
static void simulate(tune_report *report)
{
    int64_t changed = 0;
    for (size_t i = 0; i < report->count; i++)
        changed += report->advice[i].simulated_settings != 0 ||
                   tune_advice_settings(&report->advice[i]) != 0;
    for (tune_advice *advice = report->advice; advice < report->advice + report->count; advice++) {
        if (tune_advice_settings(advice) == advice->simulated_settings)
            continue;
        advice->simulated_settings = tune_advice_settings(advice);
        /* A run much longer than the log would only be exact about the log's own chance. */
        int64_t calls = rsp_min(SIMULATED_CALLS / rsp_max(changed, 1),
                                2 * tune_traffic_sent(&advice->group->traffic));
        tune_simulate(advice, rsp_max(calls, FEWEST_SIMULATED_CALLS));
    }
}

respite_code tune_run(const tune_survey *survey, const rsp_document *document, tune_report *report,
                      respite_error *error)
{
    *report = (tune_report){survey};
    report->advice = calloc(TUNE_MAX_GROUPS - survey->group_room, sizeof *report->advice);
    if (!report->advice)
        return rsp_fail_memory(error);
    respite_code code = advise_each(report, error);
    if (code)
        return code;
    simulate(report);
    for (size_t i = 0; i < report->count; i++)
        withhold_useless(&report->advice[i]);
    if (document)
        code =
            tune_withhold_conflicts(report->advice, report->count, document, survey->config, error);
    simulate(report);
    return code;
}

void tune_report_free(tune_report *report)
{
    for (size_t i = 0; i < report->count; i++)
        tune_advice_free(&report->advice[i]);
    free(report->advice);
}
