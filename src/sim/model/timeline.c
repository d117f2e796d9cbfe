/* Cuts a run into at most SIM_MAX_POINTS equal intervals. */
#include "sim/model/timeline.h"

#include "base/units.h"

int64_t sim_round_up(int64_t value)
{
    int64_t power = 1;
    while (5 * power < value)
        power *= 10;
    return power >= value ? power : power * (2 * power >= value ? 2 : 5);
}

void sim_timeline_init(sim_timeline *timeline, respite_time duration)
{
    memset(timeline, 0, sizeof *timeline);
    timeline->duration = duration;
    timeline->step = RESPITE_MILLISECOND;
    if (duration != RESPITE_NEVER) {
        timeline->step = sim_round_up(rsp_max((duration - 1) / SIM_MAX_POINTS + 1, timeline->step));
        timeline->count = (size_t)((duration - 1) / timeline->step + 1);
    }
}

static void double_step(sim_timeline *timeline)
{
    for (size_t i = 1; i < timeline->count; i++) {
        sim_interval *from = &timeline->intervals[i];
        sim_interval *into = &timeline->intervals[i / 2];
        into->sent += from->sent;
        into->succeeded += from->succeeded;
        sim_histogram_merge(&into->latency, &from->latency);
        memset(from, 0, sizeof *from);
    }
    timeline->step *= 2;
    timeline->count = (timeline->count + 1) / 2;
}

void sim_timeline_coarsen(sim_timeline *timeline, respite_time step)
{
    while (timeline->step < step)
        double_step(timeline);
}

sim_interval *sim_timeline_at(sim_timeline *timeline, respite_time time)
{
    sim_timeline_coarsen(timeline, time / SIM_MAX_POINTS + 1);
    size_t index = (size_t)(time / timeline->step);
    if (index >= timeline->count)
        timeline->count = index + 1;
    return &timeline->intervals[index];
}

void sim_timeline_finish(const sim_timeline *timeline, double weight, sim_curves *curves,
                         sim_histogram *whole)
{
    curves->step = timeline->step;
    curves->count = timeline->count;
    for (size_t i = 0; i < timeline->count; i++) {
        const sim_interval *interval = &timeline->intervals[i];
        respite_time span =
            rsp_min(timeline->step, timeline->duration - (int64_t)i * timeline->step);
        double per_second = weight * (double)RESPITE_SECOND / (double)span;
        curves->points[SIM_CURVE_LOAD][i] = (double)interval->sent * per_second;
        curves->points[SIM_CURVE_GOODPUT][i] = (double)interval->succeeded * per_second;
        curves->points[SIM_CURVE_P50][i] = sim_histogram_quantile(&interval->latency, 0.5);
        curves->points[SIM_CURVE_P99][i] = sim_histogram_quantile(&interval->latency, 0.99);
        sim_histogram_merge(whole, &interval->latency);
    }
}
