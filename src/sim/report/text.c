/* A comparison for the terminal: a table, and a line of small bars for each curve. */
#include "sim/report/chart.h"

#include <math.h>

#define CHART_WIDTH 60

typedef struct page {
    const sim_comparison *comparison;
    const sim_palette *palette;
    rsp_buffer *out;
    size_t name_width;
} page;

static size_t columns_of(const char *text)
{
    return sim_columns(rsp_text_of(text));
}

static void write_name(const page *self, const char *name)
{
    rsp_buffer_printf(self->out, "  %s%*s", name, (int)(self->name_width - columns_of(name)), "");
}

static rsp_shown cell(const sim_run *run, sim_figure figure)
{
    return sim_show(run->figures[figure], sim_figures[figure].unit);
}

static void write_cell(const page *self, sim_figure figure, const char *text)
{
    size_t width = columns_of(sim_figures[figure].heading);
    for (size_t i = 0; i < self->comparison->run_count; i++) {
        size_t needed = columns_of(cell(&self->comparison->runs[i], figure).text);
        width = needed > width ? needed : width;
    }
    rsp_buffer_printf(self->out, "   %*s%s", (int)(width - columns_of(text)), "", text);
}

static void write_table(const page *self, const sim_run *runs)
{
    const sim_scenario *scenario = self->comparison->scenario;
    rsp_buffer_printf(self->out, "\n%s", self->palette->bold);
    write_name(self, "policy");
    for (size_t i = 0; i < scenario->shown_count; i++)
        write_cell(self, scenario->shown[i], sim_figures[scenario->shown[i]].heading);
    rsp_buffer_printf(self->out, "%s\n", self->palette->plain);
    for (const sim_run *run = runs; run < runs + scenario->policy_count; run++) {
        write_name(self, run->policy);
        for (size_t i = 0; i < scenario->shown_count; i++)
            write_cell(self, scenario->shown[i], cell(run, scenario->shown[i]).text);
        rsp_buffer_puts(self->out, "\n");
    }
}

static respite_time column_start(const sim_chart *chart, int column)
{
    return chart->span * column / CHART_WIDTH;
}

/* The mean of the points that a column touches, or NAN if none has a value. */
static double column_value(const sim_chart *chart, const sim_curves *curves, int column)
{
    size_t first = (size_t)(column_start(chart, column) / curves->step);
    size_t last = (size_t)((column_start(chart, column + 1) - 1) / curves->step);
    double sum = 0;
    double count = 0;
    for (size_t i = first; i <= last && i < curves->count; i++) {
        if (!isnan(curves->points[chart->curve][i])) {
            sum += curves->points[chart->curve][i];
            count++;
        }
    }
    return count > 0 ? sum / count : NAN;
}

static double tallest_column(const sim_chart *chart)
{
    double tallest = 0;
    for (size_t policy = 0; policy < chart->scenario->policy_count; policy++)
        for (int column = 0; column < CHART_WIDTH; column++)
            tallest = fmax(tallest, column_value(chart, &chart->runs[policy].curves, column));
    return tallest;
}

static const char *bar(const sim_chart *chart, double value, double tallest)
{
    if (isnan(value) || value == 0)
        return sim_bar(value);
    double height = value / tallest;
    if (chart->unit == SIM_UNIT_MILLISECONDS) {
        double bottom = fmin(fmax(chart->least, 0.1), tallest / 10);
        height = log(fmax(value / bottom, 1)) / log(tallest / bottom);
    }
    return sim_bar(fmax(height, 0.01));
}

static void write_chart(const page *self, const sim_chart *chart)
{
    double tallest = tallest_column(chart);
    rsp_buffer_printf(self->out, "\n  %s%s%s  %s", self->palette->bold, chart->title,
                      self->palette->plain, self->palette->dim);
    sim_write_subtitle(chart, self->out);
    if (tallest > 0)
        rsp_buffer_printf(self->out, "; █ is %s", sim_show(tallest, chart->unit).text);
    rsp_buffer_printf(self->out, "%s\n", self->palette->plain);
    for (size_t policy = 0; policy < chart->scenario->policy_count; policy++) {
        const sim_run *run = &chart->runs[policy];
        write_name(self, run->policy);
        rsp_buffer_puts(self->out, "  ");
        for (int column = 0; column < CHART_WIDTH; column++)
            rsp_buffer_puts(self->out,
                            bar(chart, column_value(chart, &run->curves, column), tallest));
        rsp_buffer_puts(self->out, "\n");
    }
}

static bool has_fault(const sim_chart *chart, int column)
{
    const sim_scenario *scenario = chart->scenario;
    for (const sim_fault *fault = scenario->faults;
         fault < scenario->faults + scenario->fault_count; fault++)
        if (fault->start < column_start(chart, column + 1) &&
            rsp_max(fault->stop, fault->start + 1) > column_start(chart, column))
            return true;
    return false;
}

static void write_axis(const page *self, const sim_chart *chart)
{
    const sim_palette *palette = self->palette;
    write_name(self, "");
    rsp_buffer_puts(self->out, "  ");
    for (int column = 0; column < CHART_WIDTH; column++) {
        bool faulty = has_fault(chart, column);
        if (column == 0 || faulty != has_fault(chart, column - 1))
            rsp_buffer_printf(self->out, "%s%s", palette->plain,
                              faulty ? palette->alarm : palette->dim);
        rsp_buffer_puts(self->out, faulty ? "━" : "─");
    }
    rsp_buffer_printf(self->out, "%s\n", palette->plain);
    write_name(self, "");
    rsp_buffer_printf(self->out, "  0s%*s\n", CHART_WIDTH - 2, rsp_show_elapsed(chart->span).text);
    for (size_t i = 0; i < chart->scenario->fault_count; i++) {
        write_name(self, "");
        rsp_buffer_printf(self->out, "  %s━%s ", palette->alarm, palette->plain);
        sim_write_fault(chart->scenario, &chart->scenario->faults[i], self->out);
        rsp_buffer_puts(self->out, "\n");
    }
}

/* Of several sizes only the last is drawn, so that the tables stay on the screen. */
static void write_charts(const page *self, size_t size)
{
    sim_chart chart;
    for (size_t i = 0; i < SIM_CHART_COUNT; i++) {
        chart = sim_chart_of(self->comparison, size, i);
        write_chart(self, &chart);
    }
    write_axis(self, &chart);
}

static void write_footer(const page *self)
{
    rsp_buffer note = {0};
    sim_write_provenance(self->comparison, &note);
    rsp_buffer_printf(self->out, "\n%s", self->palette->dim);
    sim_write_wrapped(rsp_buffer_text(&note), self->out);
    rsp_buffer_printf(self->out, "%s\n", self->palette->plain);
    self->out->failed |= note.failed;
    rsp_buffer_free(&note);
}

void sim_write_text(const sim_comparison *comparison, const sim_palette *palette, rsp_buffer *out)
{
    const sim_scenario *scenario = comparison->scenario;
    page self = {comparison, palette, out, columns_of("policy")};
    for (size_t i = 0; i < scenario->policy_count; i++)
        if (columns_of(scenario->policies[i].name) > self.name_width)
            self.name_width = columns_of(scenario->policies[i].name);

    rsp_buffer_printf(out, "%s%s%s\n", palette->bold, scenario->name, palette->plain);
    sim_write_wrapped(rsp_text_of(scenario->about), out);
    rsp_buffer_puts(out, scenario->about[0] ? "\n" : "");
    for (size_t size = 0; size < scenario->size_count; size++) {
        const sim_run *runs = sim_runs_at(comparison, size);
        if (scenario->size_count > 1)
            rsp_buffer_printf(out, "\n%s%s clients%s", palette->bold, cell(runs, SIM_CLIENTS).text,
                              palette->plain);
        write_table(&self, runs);
    }
    write_charts(&self, scenario->size_count - 1);
    write_footer(&self);
}
