/* What the terminal's charts and the plots have in common. */
#ifndef SIM_REPORT_CHART_H
#define SIM_REPORT_CHART_H

#include "sim/report/report.h"

#define SIM_CHART_COUNT 3

/* One curve of every policy at one size, on shared axes. */
typedef struct sim_chart {
    const sim_scenario *scenario;
    const sim_run *runs; /* one for each policy */
    sim_curve curve;
    sim_unit unit;
    const char *title;
    respite_time span;
    double least, most; /* of the values; both 0 if there are none */
} sim_chart;

/* Load, goodput and latency, for an `index` of 0, 1 and 2. */
sim_chart sim_chart_of(const sim_comparison *comparison, size_t size, size_t index);

/* What the values are, such as "attempts a second sent to db". */
void sim_write_subtitle(const sim_chart *chart, rsp_buffer *out);

/* Such as "pause at db from 20s to 30s". */
void sim_write_fault(const sim_scenario *scenario, const sim_fault *fault, rsp_buffer *out);

/* A sentence or two on the seed, the trials and the sample. */
void sim_write_provenance(const sim_comparison *comparison, rsp_buffer *out);

/* About how many columns UTF-8 text takes. */
size_t sim_columns(rsp_text text);

/* Appends a paragraph, in lines that fit a terminal. */
void sim_write_wrapped(rsp_text rest, rsp_buffer *out);

/* One character of a terminal's chart, for a height from 0 to 1, or NAN. */
const char *sim_bar(double height);

/* Appends text so that it stays text in HTML and SVG. */
void sim_write_escaped(rsp_text text, rsp_buffer *out);

/* The same for what `scratch` holds, which it frees. */
void sim_take_escaped(rsp_buffer *scratch, rsp_buffer *out);

/* The start of a page, with its styles; the styles of an SVG of class `plots`; a policy's colour.
 */
void sim_write_page_head(rsp_buffer *out);
void sim_write_plot_style(rsp_buffer *out);
const char *sim_colour(size_t policy);

void sim_write_element(const char *tag, const char *text, rsp_buffer *out);

/* A short piece of a policy's line, as an element of SVG whose top left corner is at (x, y). */
void sim_write_swatch(size_t policy, double x, double y, rsp_buffer *out);

#endif
