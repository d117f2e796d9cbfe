/* A comparison, written out for people and for programs. Each function appends to `out`. */
#ifndef SIM_REPORT_REPORT_H
#define SIM_REPORT_REPORT_H

#include "base/buffer.h"
#include "sim/model/rehearsal.h"

/* Escape sequences, or all "" for plain text. */
typedef struct sim_palette {
    const char *plain, *bold, *dim, *alarm;
} sim_palette;

/* The table, and a small chart of each curve. */
void sim_write_text(const sim_comparison *comparison, const sim_palette *palette, rsp_buffer *out);

void sim_write_json(const sim_comparison *comparison, bool with_timeline, rsp_buffer *out);

/* The plots, as one picture that stands alone. */
void sim_write_svg(const sim_comparison *comparison, rsp_buffer *out);

/* One page that needs nothing else: the table, the plots and the settings. */
void sim_write_html(const sim_comparison *comparison, rsp_buffer *out);

/* The same three for `sim -c`. */
void sim_write_rehearsal_text(const sim_rehearsal *rehearsal, const sim_palette *palette,
                              rsp_buffer *out);
void sim_write_rehearsal_json(const sim_rehearsal *rehearsal, bool with_timeline, rsp_buffer *out);
void sim_write_rehearsal_html(const sim_rehearsal *rehearsal, rsp_buffer *out);

#endif
