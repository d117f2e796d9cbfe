/* A report as one page, with no script and nothing to fetch. */
#include "tune/report/report.h"

#include "sim/report/chart.h"
#include "tune/latency.h"

#include <math.h>

#define WIDTH 920
#define LEFT 70
#define RIGHT (WIDTH - 32)
#define TOP 64
#define BOTTOM 264
#define DECADES 4 /* of the share, down to one in 10,000 */

enum { PRESENT, ADVISED = 3, CURVE = 2 }; /* the colours of those policies in a simulation */

/* The share of attempts that are still waiting, against time. Both axes are logarithmic. */
typedef struct plot {
    double low, high; /* powers of ten, of milliseconds */
} plot;

static double power_of(respite_time time)
{
    return log10((double)rsp_max(time, RSP_MICROSECOND) / RESPITE_MILLISECOND);
}

static double x_of(const plot *self, double power)
{
    return LEFT + (RIGHT - LEFT) * (fmax(power, self->low) - self->low) / (self->high - self->low);
}

static double y_of(double share)
{
    return TOP + (BOTTOM - TOP) * fmin(-log10(fmax(share, 1e-9)) / DECADES, 1);
}

static void write_axes(const plot *self, rsp_buffer *out)
{
    for (int i = 0; i <= DECADES; i++) {
        double share = pow(10, -i);
        rsp_buffer_printf(out,
                          "<path class='%s' d='M%d %.1fH%d'/>"
                          "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
                          i == DECADES ? "axis" : "grid", LEFT, y_of(share), RIGHT, LEFT - 8,
                          y_of(share) + 4, rsp_show_ratio(llround(share * RSP_ONE)).text);
    }
    for (int power = (int)self->low; power <= (int)self->high; power++)
        rsp_buffer_printf(out,
                          "<path class='grid' d='M%.1f %dV%d'/>"
                          "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n",
                          x_of(self, power), TOP, BOTTOM + 4, x_of(self, power), BOTTOM + 20,
                          rsp_show_duration(llround(pow(10, power) * RESPITE_MILLISECOND)).text);
}

static void write_curve(const plot *self, const tune_latency *latency, rsp_buffer *out)
{
    rsp_buffer_printf(out, "<path class='curve' d='M%d %d", LEFT, TOP);
    for (size_t i = 1; i < SIM_HISTOGRAM_CELLS; i++) {
        if (latency->ended[i] > latency->ended[i - 1])
            rsp_buffer_printf(out, "H%.1fV%.1f", x_of(self, log10(sim_histogram_cell_ms(i))),
                              y_of(1 - latency->ended[i]));
    }
    rsp_buffer_printf(out, "H%.1f' fill='none' stroke='%s' stroke-width='2.5'/>\n",
                      x_of(self, power_of(latency->limit)), sim_colour(CURVE));
}

static void write_timeout(const plot *self, const char *name, respite_time timeout, size_t colour,
                          bool is_longer, rsp_buffer *out)
{
    double x = x_of(self, power_of(timeout));
    int top = is_longer ? TOP - 20 : TOP - 4; /* so that no line crosses a label */
    rsp_buffer_printf(out,
                      "<path d='M%.1f %dV%d' stroke='%s' stroke-width='2' stroke-dasharray='5 4'/>"
                      "<text class='strong' x='%.1f' y='%d' text-anchor='end'>%s %s</text>\n",
                      x, top - 10, BOTTOM, sim_colour(colour), x - 6, top, name,
                      rsp_show_duration(timeout).text);
}

static void write_plot(const tune_advice *advice, rsp_buffer *out)
{
    tune_latency latency;
    tune_latency_estimate(&latency, &advice->group->traffic);
    const tune_change *change = &advice->changes[TUNE_TIMEOUT];
    respite_time present = advice->present->timeout.attempt;
    respite_time advised = change->is_advised ? change->number : present;
    respite_time quickest = tune_latency_quantile(&latency, 0.01);
    plot self = {floor(power_of(rsp_min(quickest, rsp_min(present, advised) / 10))),
                 ceil(power_of(rsp_max(latency.limit, rsp_max(present, advised))))};

    rsp_buffer_printf(out,
                      "<div class='card'><svg class='plots' viewBox='0 0 %d %d' role='img'>\n"
                      "<text class='strong' x='18' y='24'>Share of attempts that take longer than "
                      "each time, and timeout.attempt</text>\n",
                      WIDTH, BOTTOM + 34);
    write_axes(&self, out);
    write_curve(&self, &latency, out);
    write_timeout(&self, "present", present, PRESENT, present >= advised, out);
    if (change->is_advised)
        write_timeout(&self, "proposed", advised, ADVISED, advised > present, out);
    rsp_buffer_puts(out, "</svg></div>\n");
}

static void write_lines(rsp_text lines, rsp_buffer *out)
{
    rsp_buffer_puts(out, "<ul>\n");
    while (lines.size > 0) {
        rsp_buffer_puts(out, "<li>");
        sim_write_escaped(rsp_text_split(&lines, '\n'), out);
        rsp_buffer_puts(out, "</li>\n");
    }
    rsp_buffer_puts(out, "</ul>\n");
}

static void write_change(const tune_advice *advice, tune_setting setting, rsp_buffer *out)
{
    const tune_change *change = &advice->changes[setting];
    rsp_buffer text = {0};
    rsp_buffer_puts(out, "<p><b>");
    tune_write_change(advice, setting, &text);
    sim_take_escaped(&text, out);
    rsp_buffer_puts(out, "</b><br>\n");
    sim_write_escaped(rsp_text_of(change->evidence), out);
    if (change->effect.is_known) {
        rsp_buffer_puts(out, "<br>\n<small>Simulated: ");
        tune_write_effect(&advice->before, &change->effect, out);
        rsp_buffer_puts(out, "</small>");
    }
    rsp_buffer_puts(out, "</p>\n");
}

static void write_group(const tune_advice *advice, rsp_buffer *out)
{
    rsp_buffer text = {0};
    rsp_buffer_puts(out, "<h2>");
    tune_write_title(advice, &text);
    sim_take_escaped(&text, out);
    rsp_buffer_puts(out, "</h2>\n");
    if (advice->group->traffic.counts.answered > 0)
        write_plot(advice, out);
    tune_write_facts(advice, &text);
    rsp_buffer_puts(&text, rsp_buffer_text(&advice->notes).data);
    write_lines(rsp_buffer_text(&text), out);
    out->failed |= text.failed;
    rsp_buffer_free(&text);
    for (tune_setting setting = 0; setting < TUNE_SETTING_COUNT; setting++) {
        if (advice->changes[setting].is_advised)
            write_change(advice, setting, out);
    }
}

void tune_write_html(const tune_report *report, rsp_buffer *out)
{
    sim_write_page_head(out);
    sim_write_plot_style(out);
    rsp_buffer_puts(out, "<title>respite tune</title>\n<header><small>respite tune</small>\n"
                         "<h1>Latency and advice</h1>\n<p>");
    tune_write_provenance(report, out);
    rsp_buffer_puts(out, "</p></header>\n");
    for (size_t i = 0; i < report->count; i++) {
        if (tune_is_shown(&report->advice[i]))
            write_group(&report->advice[i], out);
    }
    rsp_buffer yaml = {0};
    tune_write_yaml(report, &yaml);
    if (yaml.size > 0 || yaml.failed) {
        rsp_buffer_puts(out, "<h2>To merge into your configuration</h2>\n"
                             "<pre class='card' style='padding:14px 18px'>");
        sim_take_escaped(&yaml, out);
        rsp_buffer_puts(out, "</pre>\n");
    }
    rsp_buffer_printf(out, "<footer>Written by Respite %s.</footer>\n</html>\n", respite_version());
}
