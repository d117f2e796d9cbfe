/* The table of figures, and how their values are written. */
#include "sim/scenario/figures.h"

#include <math.h>
#include <stdio.h>

const sim_figure_row sim_figures[SIM_FIGURE_COUNT] = {
    [SIM_CLIENTS] = {"clients", "clients", SIM_UNIT_COUNT, "Instances in all fleets"},
    [SIM_STARTED] = {"started", "calls started", SIM_UNIT_COUNT, "Calls that the fleets began"},
    [SIM_SUCCESS] = {"success", "success", SIM_UNIT_SHARE,
                     "Of the fleets' calls that ended, those that succeeded"},
    [SIM_UNKNOWN] = {"unknown", "unknown", SIM_UNIT_COUNT,
                     "The fleets' writes that may or may not have been applied"},
    [SIM_CALLS] = {"calls", "requests", SIM_UNIT_COUNT, "Attempts sent to the watched server"},
    [SIM_AMPLIFICATION] = {"amplification", "amplification", SIM_UNIT_TIMES,
                           "Attempts sent to the watched server for each call that a fleet began"},
    [SIM_RETRIES] = {"retries", "retries", SIM_UNIT_COUNT, "Retries at every layer"},
    [SIM_HEDGES] = {"hedges", "hedges", SIM_UNIT_COUNT, "Hedges at every layer"},
    [SIM_PEAK_RETRIES] = {"peak_retries_per_100ms", "peak retries/100ms", SIM_UNIT_COUNT,
                          "The most retries in one tenth of a second"},
    [SIM_PEAK_WORKERS] = {"peak_workers", "peak workers", SIM_UNIT_COUNT,
                          "The most workers busy at the server that the first fleet calls"},
    [SIM_PEAK_QUEUE] = {"peak_queue", "peak queue", SIM_UNIT_COUNT,
                        "The most requests queued at the watched server"},
    [SIM_UNRELATED_SUCCESS] = {"unrelated_success", "unrelated success", SIM_UNIT_SHARE,
                               "Success of calls begun during a fault that had no need of the "
                               "watched server"},
    [SIM_FINAL_LOAD] = {"final_load", "final load", SIM_UNIT_PER_SECOND,
                        "Attempts a second sent to the watched server, over the last 30 s"},
    [SIM_FINAL_GOODPUT] = {"final_goodput", "final goodput", SIM_UNIT_PER_SECOND,
                           "The fleets' successful calls a second, over the last 30 s"},
    [SIM_RECOVERY] = {"recovery_s", "recovery", SIM_UNIT_SECONDS,
                      "From the last fault's end until, over 5 s, successes reach 90% of the "
                      "calls begun"},
    [SIM_P50] = {"p50_ms", "p50", SIM_UNIT_MILLISECONDS,
                 "Median time that the fleets' calls took, however they ended"},
    [SIM_P99] = {"p99_ms", "p99", SIM_UNIT_MILLISECONDS, "One call in 100 took longer"},
    [SIM_P999] = {"p999_ms", "p99.9", SIM_UNIT_MILLISECONDS, "One call in 1,000 took longer"},
    [SIM_TIME] = {"time_ms", "last call ends", SIM_UNIT_MILLISECONDS,
                  "When the last of the fleets' calls ended"},
};

/* Writes 1234567 as 1,234,567, and returns the length. */
static size_t write_thousands(char *text, double value)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%lld", llround(value));
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0)
            text[size++] = ',';
        text[size++] = digits[i];
    }
    return size;
}

static rsp_shown show_number(double value, int decimals, const char *suffix)
{
    rsp_shown shown = {{0}};
    size_t size = decimals > 0 ? (size_t)snprintf(shown.text, 24, "%.*f", decimals, value)
                               : write_thousands(shown.text, value);
    snprintf(shown.text + size, sizeof shown.text - size, "%s", suffix);
    return shown;
}

rsp_shown sim_show(double value, sim_unit unit)
{
    if (isnan(value))
        return (rsp_shown){"-"};
    if (isinf(value))
        return (rsp_shown){"never"};
    switch (unit) {
    case SIM_UNIT_PER_SECOND:
        return show_number(value, value > 0 && value < 10 ? 1 : 0, "/s");
    case SIM_UNIT_SHARE:
        /* Rounded down, so that 100% means all. */
        return show_number(floor(value * 1000) / 10, value < 1 ? 1 : 0, "%");
    case SIM_UNIT_TIMES:
        return show_number(value, 2, "×");
    case SIM_UNIT_SECONDS:
        return rsp_show_elapsed(llround(value * (double)RESPITE_SECOND));
    case SIM_UNIT_MILLISECONDS:
        return rsp_show_elapsed(llround(value * (double)RESPITE_MILLISECOND));
    default:
        return show_number(value, 0, "");
    }
}
