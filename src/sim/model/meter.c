/* Peaks, recovery and final rates, in constant memory however long the trial. */
#include "sim/model/meter.h"

#include <math.h>

#define FINAL_SPAN (30 * RESPITE_SECOND)

void sim_meter_init(sim_meter *meter, const sim_scenario *scenario, sim_timeline *timeline)
{
    *meter = (sim_meter){.timeline = timeline,
                         .tick_end = SIM_TICK,
                         .duration = scenario->duration,
                         .faults_end = scenario->fault_count > 0 ? 0 : RESPITE_NEVER,
                         .recovered = RESPITE_NEVER,
                         .final_start = rsp_max(scenario->duration - FINAL_SPAN, 0)};
    for (size_t i = 0; i < scenario->fault_count; i++)
        meter->faults_end = rsp_max(meter->faults_end, scenario->faults[i].stop);
}

static void end_tick(sim_meter *meter)
{
    int64_t tick = meter->tick_end / SIM_TICK;
    const sim_counts *previous = &meter->at_tick[(tick - 1) % SIM_RECOVERY_TICKS];
    sim_counts *oldest = &meter->at_tick[tick % SIM_RECOVERY_TICKS];
    meter->peak_retries = rsp_max(meter->peak_retries, meter->counts.retries - previous->retries);

    int64_t started = meter->counts.started - oldest->started;
    int64_t succeeded = meter->counts.succeeded - oldest->succeeded;
    if (meter->tick_end >= meter->faults_end && succeeded > 0 && 10 * succeeded >= 9 * started)
        meter->recovered = rsp_min(meter->recovered, meter->tick_end);
    *oldest = meter->counts;
    meter->tick_end += SIM_TICK;
}

static void end_ticks(sim_meter *meter, respite_time now)
{
    for (int i = 0; i <= SIM_RECOVERY_TICKS && now >= meter->tick_end; i++)
        end_tick(meter);
    /* After longer with no event every tick of the ring is the same, so more change nothing. */
    if (now >= meter->tick_end)
        meter->tick_end = (now / SIM_TICK + 1) * SIM_TICK;
}

static void pass(sim_meter *meter, respite_time now)
{
    if (now >= meter->tick_end)
        end_ticks(meter, now);
    if (now >= meter->final_start) {
        meter->at_final_start = meter->counts;
        meter->final_start = RESPITE_NEVER;
    }
}

void sim_meter_advance(sim_meter *meter, respite_time now)
{
    pass(meter, now);
    if (now >= meter->interval_end) {
        meter->interval = sim_timeline_at(meter->timeline, now);
        meter->interval_end = (now / meter->timeline->step + 1) * meter->timeline->step;
    }
}

void sim_meter_ended(sim_meter *meter, respite_outcome outcome, bool unrelated, respite_time began,
                     respite_time now)
{
    bool succeeded = outcome == RESPITE_SUCCEEDED;
    meter->counts.ended++;
    meter->counts.succeeded += succeeded;
    meter->counts.unknown += outcome == RESPITE_UNKNOWN;
    meter->counts.unrelated_ended += unrelated;
    meter->counts.unrelated_succeeded += unrelated && succeeded;
    meter->interval->succeeded += succeeded;
    sim_histogram_add(&meter->interval->latency, now - began);
    meter->last_ended = now;
}

static double ratio(int64_t part, int64_t whole)
{
    return whole > 0 ? (double)part / (double)whole : NAN;
}

static double final_rate(const sim_meter *meter, int64_t count)
{
    if (meter->duration == RESPITE_NEVER)
        return NAN;
    return ratio(count, rsp_min(meter->duration, FINAL_SPAN)) * (double)RESPITE_SECOND;
}

static double recovery(const sim_meter *meter, respite_time end)
{
    if (meter->faults_end >= end)
        return NAN;
    if (meter->recovered == RESPITE_NEVER)
        return INFINITY;
    return ratio(meter->recovered - meter->faults_end, RESPITE_SECOND);
}

void sim_meter_finish(sim_meter *meter, double figures[SIM_FIGURE_COUNT])
{
    respite_time end = meter->duration != RESPITE_NEVER ? meter->duration : meter->last_ended;
    pass(meter, end);
    end_tick(meter);

    const sim_counts *counts = &meter->counts;
    const sim_counts *before = &meter->at_final_start;
    figures[SIM_STARTED] = (double)counts->started;
    figures[SIM_SUCCESS] = ratio(counts->succeeded, counts->ended);
    figures[SIM_UNKNOWN] = (double)counts->unknown;
    figures[SIM_CALLS] = (double)counts->sent;
    figures[SIM_AMPLIFICATION] = ratio(counts->sent, counts->started);
    figures[SIM_RETRIES] = (double)counts->retries;
    figures[SIM_HEDGES] = (double)counts->hedges;
    figures[SIM_PEAK_RETRIES] = (double)meter->peak_retries;
    figures[SIM_UNRELATED_SUCCESS] = ratio(counts->unrelated_succeeded, counts->unrelated_ended);
    figures[SIM_FINAL_LOAD] = final_rate(meter, counts->sent - before->sent);
    figures[SIM_FINAL_GOODPUT] = final_rate(meter, counts->succeeded - before->succeeded);
    figures[SIM_RECOVERY] = recovery(meter, end);
    figures[SIM_TIME] = counts->ended > 0 ? ratio(meter->last_ended, RESPITE_MILLISECOND) : NAN;
}
