/* The ranges of charts, and the words around them. */
#include "sim/report/chart.h"

#include <inttypes.h>
#include <math.h>

#define PAGE_WIDTH 80

sim_chart sim_chart_of(const sim_comparison *comparison, size_t size, size_t index)
{
    static const sim_chart kinds[SIM_CHART_COUNT] = {
        {.curve = SIM_CURVE_LOAD, .unit = SIM_UNIT_PER_SECOND, .title = "Offered load"},
        {.curve = SIM_CURVE_GOODPUT, .unit = SIM_UNIT_PER_SECOND, .title = "Goodput"},
        {.curve = SIM_CURVE_P99, .unit = SIM_UNIT_MILLISECONDS, .title = "Latency"}};
    sim_chart chart = kinds[index];
    chart.scenario = comparison->scenario;
    chart.runs = sim_runs_at(comparison, size);
    chart.span = RESPITE_MILLISECOND;
    double least = INFINITY;
    for (size_t policy = 0; policy < chart.scenario->policy_count; policy++) {
        const sim_curves *curves = &chart.runs[policy].curves;
        chart.span = rsp_max(chart.span, curves->step * (int64_t)curves->count);
        for (size_t i = 0; i < curves->count; i++) {
            least = fmin(least, curves->points[chart.curve][i]);
            chart.most = fmax(chart.most, curves->points[chart.curve][i]);
        }
    }
    chart.least = fmin(least, chart.most);
    chart.span = rsp_min(chart.span, chart.scenario->duration);
    return chart;
}

void sim_write_subtitle(const sim_chart *chart, rsp_buffer *out)
{
    if (chart->curve == SIM_CURVE_LOAD)
        rsp_buffer_printf(out, "attempts a second sent to %s",
                          chart->scenario->servers[chart->scenario->watched].name);
    else if (chart->curve == SIM_CURVE_GOODPUT)
        rsp_buffer_puts(out, "successful calls a second");
    else
        rsp_buffer_puts(out, "p99 of all calls, on a logarithmic scale");
}

void sim_write_fault(const sim_scenario *scenario, const sim_fault *fault, rsp_buffer *out)
{
    rsp_buffer_printf(out, "%s: %s", scenario->servers[fault->server].name,
                      sim_fault_names[fault->kind]);
    if (fault->share < RSP_ONE)
        rsp_buffer_printf(out, " for %s of requests", rsp_show_ratio(fault->share).text);
    if (fault->replica > 0)
        rsp_buffer_printf(out, " on replica %" PRId64, fault->replica);
    rsp_buffer_printf(out, " %s %s", fault->stop == fault->start ? "at" : "from",
                      rsp_show_duration(fault->start).text);
    if (fault->stop != fault->start && fault->stop != RESPITE_NEVER)
        rsp_buffer_printf(out, " to %s", rsp_show_duration(fault->stop).text);
}

void sim_write_provenance(const sim_comparison *comparison, rsp_buffer *out)
{
    const sim_scenario *scenario = comparison->scenario;
    if (scenario->sample < RSP_ONE)
        rsp_buffer_printf(out,
                          "%s of the instances were simulated, with capacity in proportion, and "
                          "counts are scaled up; --full runs them all. ",
                          rsp_show_ratio(scenario->sample).text);
    if (scenario->trials > 1)
        rsp_buffer_printf(out, "Figures are means of %" PRId64 " trials. ", scenario->trials);
    rsp_buffer_printf(out, "%s attempts, seed %" PRIu64 ".",
                      sim_show((double)comparison->attempts, SIM_UNIT_COUNT).text,
                      comparison->seed);
}

size_t sim_columns(rsp_text text)
{
    size_t columns = 0;
    for (size_t i = 0; i < text.size; i++)
        columns += (text.data[i] & 0xc0) != 0x80;
    return columns;
}

void sim_write_wrapped(rsp_text rest, rsp_buffer *out)
{
    for (size_t column = 0; rest.size > 0;) {
        rsp_text word = rsp_text_split(&rest, ' ');
        bool fits = column + 1 + sim_columns(word) <= PAGE_WIDTH;
        if (column > 0)
            rsp_buffer_puts(out, fits ? " " : "\n");
        column = (column > 0 && fits ? column + 1 : 0) + sim_columns(word);
        rsp_buffer_append(out, word.data, word.size);
    }
}

const char *sim_bar(double height)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (isnan(height))
        return " ";
    return height == 0 ? "·" : bars[lround(fmax(height * 8, 1)) - 1];
}

void sim_write_escaped(rsp_text text, rsp_buffer *out)
{
    for (size_t i = 0; i < text.size; i++) {
        if (strchr("<>&\"'", text.data[i]))
            rsp_buffer_printf(out, "&#%d;", text.data[i]);
        else
            rsp_buffer_append(out, &text.data[i], 1);
    }
}

void sim_write_element(const char *tag, const char *text, rsp_buffer *out)
{
    rsp_buffer_printf(out, "<%s>", tag);
    sim_write_escaped(rsp_text_of(text), out);
    rsp_buffer_printf(out, "</%s>\n", tag);
}

void sim_take_escaped(rsp_buffer *scratch, rsp_buffer *out)
{
    sim_write_escaped(rsp_buffer_text(scratch), out);
    out->failed |= scratch->failed;
    rsp_buffer_free(scratch);
}
