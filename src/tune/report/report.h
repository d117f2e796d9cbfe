/* A report, written out for people and for programs. Each function appends to `out`. */
#ifndef TUNE_REPORT_REPORT_H
#define TUNE_REPORT_REPORT_H

#include "sim/report/report.h"
#include "tune/tune.h"

void tune_write_text(const tune_report *report, const sim_palette *palette, rsp_buffer *out);
void tune_write_json(const tune_report *report, rsp_buffer *out);

/* One page that needs nothing else, with a plot of each group's latency. */
void tune_write_html(const tune_report *report, rsp_buffer *out);

/* The advice as configuration. Nothing, if there is none. */
void tune_write_yaml(const tune_report *report, rsp_buffer *out);

/* ---- Phrases that the text and the page share ---- */

/* Whether it has a section. A configured route with no calls has none. */
static inline bool tune_is_shown(const tune_advice *advice)
{
    return advice->group->traffic.counts.calls > 0;
}

/* "pricing", or "pricing /reports/ (a new route)". */
void tune_write_title(const tune_advice *advice, rsp_buffer *out);

/* A line each on its calls, its latency and its attempts. */
void tune_write_facts(const tune_advice *advice, rsp_buffer *out);

/* "timeout.attempt: 2s → 400ms". */
void tune_write_change(const tune_advice *advice, tune_setting setting, rsp_buffer *out);

/* "success 99% → 99.9%, p99 …". */
void tune_write_effect(const tune_effect *before, const tune_effect *after, rsp_buffer *out);

/* What was read, and what was assumed. */
void tune_write_provenance(const tune_report *report, rsp_buffer *out);

#endif
