/* The plots: for each size, a legend over three panels that share a time axis. */
#include "sim/report/chart.h"

#include <math.h>

#define WIDTH 920
#define LEFT 94
#define RIGHT (WIDTH - 32)
#define PLOT_HEIGHT 150
#define PANEL_HEIGHT (PLOT_HEIGHT + 66)
#define LEGEND_ROW 22

/* Lines take a colour of the Okabe-Ito palette, which colour-blind readers can tell apart. */
static const char *const colours[] = {"#d55e00", "#e69f00", "#0072b2", "#009e73",
                                      "#cc79a7", "#56b4e9", "#8c8c8c"};

static const char style[] =
    "<style>\n"
    ".plots{font:13px system-ui,-apple-system,'Segoe UI',Helvetica,Arial,sans-serif;"
    "--ink:#1f2328;--soft:#59636e;--rule:#e3e7eb;--paper:#fff}\n"
    "@media(prefers-color-scheme:dark){.plots{--ink:#e6edf3;--soft:#9ba6b2;--rule:#2b323b;"
    "--paper:#161b22}}\n"
    ".plots .paper{fill:var(--paper)}.plots text{fill:var(--soft)}\n"
    ".plots .strong{fill:var(--ink);font-weight:600}.plots .grid{stroke:var(--rule)}\n"
    ".plots .axis{stroke:var(--soft)}.plots .fault{fill:#d1242f;opacity:.13}\n"
    ".plots .instant{stroke:#d1242f;stroke-dasharray:3 3}\n"
    "</style>\n";

void sim_write_plot_style(rsp_buffer *out)
{
    rsp_buffer_puts(out, style);
}

const char *sim_colour(size_t policy)
{
    return colours[policy % RSP_COUNT(colours)];
}

typedef struct panel {
    sim_chart chart;
    double top;
    double low, high, step; /* of the vertical axis; for latency, as powers of ten */
} panel;

static bool is_logarithmic(const panel *self)
{
    return self->chart.unit == SIM_UNIT_MILLISECONDS;
}

static panel lay_out(sim_chart chart, double top)
{
    panel self = {.chart = chart, .top = top};
    if (is_logarithmic(&self)) {
        self.low = floor(log10(fmax(chart.least, 0.1)));
        self.high = fmax(ceil(log10(fmax(chart.most, 0.1))), self.low + 1);
        self.step = 1;
    } else {
        self.step = (double)sim_round_up((int64_t)ceil(chart.most / 5));
        self.high = self.step * fmax(ceil(chart.most / self.step), 1);
    }
    return self;
}

static double x_of(const panel *self, respite_time time)
{
    return LEFT + (RIGHT - LEFT) * fmin((double)time / (double)self->chart.span, 1);
}

static double y_of(const panel *self, double level)
{
    return self->top +
           PLOT_HEIGHT * (self->high - fmax(level, self->low)) / (self->high - self->low);
}

static void write_stroke(size_t policy, double width, rsp_buffer *out)
{
    rsp_buffer_printf(out,
                      "fill='none' stroke='%s' stroke-width='%.1f' stroke-linejoin='round' "
                      "stroke-linecap='round'%s",
                      sim_colour(policy), width,
                      policy < RSP_COUNT(colours) ? "" : " stroke-dasharray='5 5'");
}

void sim_write_swatch(size_t policy, double x, double y, rsp_buffer *out)
{
    rsp_buffer_printf(out, "<path d='M%.0f %.0fh18' ", x + 1, y + 5);
    write_stroke(policy, 3, out);
    rsp_buffer_puts(out, "/>");
}

static void write_levels(const panel *self, rsp_buffer *out)
{
    for (int i = 0; self->low + i * self->step <= self->high; i++) {
        double level = self->low + i * self->step;
        rsp_shown label = is_logarithmic(self)
                              ? rsp_show_duration(llround(pow(10, level) * RESPITE_MILLISECOND))
                              : sim_show(level, SIM_UNIT_COUNT);
        rsp_buffer_printf(out,
                          "<path class='%s' d='M%d %.1fH%d'/>"
                          "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
                          i == 0 ? "axis" : "grid", LEFT, y_of(self, level), RIGHT, LEFT - 8,
                          y_of(self, level) + 4, label.text);
    }
}

static void write_times(const panel *self, rsp_buffer *out)
{
    respite_time step = sim_round_up(self->chart.span / 12);
    double bottom = self->top + PLOT_HEIGHT;
    for (respite_time time = 0; time <= self->chart.span; time += step)
        rsp_buffer_printf(out,
                          "<path class='axis' d='M%.1f %.0fv4'/>"
                          "<text x='%.1f' y='%.0f' text-anchor='middle'>%s</text>\n",
                          x_of(self, time), bottom, x_of(self, time), bottom + 18,
                          rsp_show_decimal(time, RESPITE_SECOND).text);
}

static void write_faults(const panel *self, rsp_buffer *out)
{
    const sim_scenario *scenario = self->chart.scenario;
    for (size_t i = 0; i < scenario->fault_count; i++) {
        const sim_fault *fault = &scenario->faults[i];
        double x = x_of(self, fault->start);
        if (fault->stop == fault->start)
            rsp_buffer_printf(out, "<path class='instant' d='M%.1f %.0fv%d'/>\n", x, self->top,
                              PLOT_HEIGHT);
        else
            rsp_buffer_printf(out,
                              "<rect class='fault' x='%.1f' y='%.0f' width='%.1f' height='%d'/>\n",
                              x, self->top, fmax(x_of(self, fault->stop) - x, 2), PLOT_HEIGHT);
    }
}

static void write_line(const panel *self, size_t policy, rsp_buffer *out)
{
    const sim_run *run = &self->chart.runs[policy];
    rsp_buffer_puts(out, "<path class='curve' d='");
    bool drawing = false;
    for (size_t i = 0; i < run->curves.count; i++) {
        double value = run->curves.points[self->chart.curve][i];
        /* After a gap, "h0" leaves a dot even if no line follows. */
        if (!isnan(value))
            rsp_buffer_printf(out, drawing ? "L%.1f %.1f" : "M%.1f %.1fh0",
                              x_of(self, run->curves.step * (int64_t)(2 * i + 1) / 2),
                              y_of(self, is_logarithmic(self) ? log10(value) : value));
        drawing = !isnan(value);
    }
    rsp_buffer_puts(out, "' ");
    /* Each line is thinner than the one beneath it, so that lines which coincide both show. */
    write_stroke(policy,
                 1.6 + 3 * (1 - (double)(policy + 1) / (double)self->chart.scenario->policy_count),
                 out);
    rsp_buffer_puts(out, "><title>");
    sim_write_escaped(rsp_text_of(run->policy), out);
    rsp_buffer_puts(out, "</title></path>\n");
}

static void write_panel(const panel *self, rsp_buffer *out)
{
    rsp_buffer_printf(out, "<text x='%d' y='%.0f'><tspan class='strong'>%s</tspan><tspan dx='8'>",
                      LEFT, self->top - 12, self->chart.title);
    rsp_buffer subtitle = {0};
    sim_write_subtitle(&self->chart, &subtitle);
    sim_take_escaped(&subtitle, out);
    rsp_buffer_puts(out, "</tspan></text>\n");
    write_faults(self, out);
    write_levels(self, out);
    write_times(self, out);
    for (size_t policy = 0; policy < self->chart.scenario->policy_count; policy++)
        write_line(self, policy, out);
}

typedef struct cursor {
    double x, y;
} cursor;

/* Writes a legend's label, on a new row if need be, and returns the place for its swatch. */
static cursor write_label(cursor *next, const char *label, rsp_buffer *out)
{
    double width = 48 + 7.6 * (double)sim_columns(rsp_text_of(label));
    if (next->x > LEFT && next->x + width > WIDTH)
        *next = (cursor){LEFT, next->y + LEGEND_ROW};
    cursor swatch = *next;
    rsp_buffer_printf(out, "<text class='strong' x='%.0f' y='%.0f'>", swatch.x + 26, swatch.y + 9);
    sim_write_escaped(rsp_text_of(label), out);
    rsp_buffer_puts(out, "</text>\n");
    next->x += width;
    return swatch;
}

/* Returns the height at which it ends, as does write_size(). */
static double write_legend(const sim_scenario *scenario, double top, rsp_buffer *out)
{
    cursor next = {LEFT, top};
    rsp_buffer_puts(out, "<g class='legend'>");
    for (size_t policy = 0; policy < scenario->policy_count; policy++) {
        cursor at = write_label(&next, scenario->policies[policy].name, out);
        sim_write_swatch(policy, at.x, at.y, out);
    }
    if (scenario->fault_count > 0) {
        cursor at = write_label(&next, "fault", out);
        rsp_buffer_printf(out, "<rect class='fault' x='%.0f' y='%.0f' width='20' height='14'/>",
                          at.x, at.y - 2);
    }
    rsp_buffer_puts(out, "</g>\n");
    return next.y + LEGEND_ROW;
}

static double write_size(const sim_comparison *comparison, size_t size, double top, rsp_buffer *out)
{
    if (comparison->scenario->size_count > 1) {
        double clients = sim_runs_at(comparison, size)->figures[SIM_CLIENTS];
        rsp_buffer_printf(out,
                          "<text class='strong' x='%d' y='%.0f' font-size='17'>%s clients</text>\n",
                          LEFT, top + 14, sim_show(clients, SIM_UNIT_COUNT).text);
        top += 30;
    }
    top = write_legend(comparison->scenario, top, out);
    for (size_t i = 0; i < SIM_CHART_COUNT; i++) {
        panel self = lay_out(sim_chart_of(comparison, size, i), top + 34);
        write_panel(&self, out);
        top += PANEL_HEIGHT;
    }
    rsp_buffer_printf(out, "<text x='%d' y='%.0f' text-anchor='middle'>time in seconds</text>\n",
                      (LEFT + RIGHT) / 2, top + 6);
    return top + 26;
}

void sim_write_svg(const sim_comparison *comparison, rsp_buffer *out)
{
    rsp_buffer body = {0};
    double height = 24;
    for (size_t size = 0; size < comparison->scenario->size_count; size++)
        height = write_size(comparison, size, height, &body);
    rsp_buffer_printf(out,
                      "<svg xmlns='http://www.w3.org/2000/svg' class='plots' role='img' width='%d' "
                      "height='%.0f' viewBox='0 0 %d %.0f' aria-label='Load, goodput and latency "
                      "over time in ",
                      WIDTH, height, WIDTH, height);
    sim_write_escaped(rsp_text_of(comparison->scenario->name), out);
    rsp_buffer_printf(out, "'>\n%s<rect class='paper' width='100%%' height='100%%' rx='10'/>\n",
                      style);
    rsp_buffer_printf(out, "%s</svg>\n", rsp_buffer_text(&body).data);
    out->failed |= body.failed;
    rsp_buffer_free(&body);
}
