/* A report for people, and for programs. */
#ifndef CHECK_SHOW_H
#define CHECK_SHOW_H

#include "check/check.h"

/* Escape sequences, or "" for each. */
typedef struct check_palette {
    const char *plain, *bold, *dim, *good, *bad;
} check_palette;

/* Each appends whole lines of UTF-8, or nothing if there is nothing to show. */
void check_show_timelines(const check_report *report, const check_palette *palette,
                          rsp_buffer *out);
void check_show_tree(const check_report *report, const check_palette *palette, rsp_buffer *out);
void check_show_findings(const check_report *report, const check_palette *palette, rsp_buffer *out);
void check_show_json(const check_report *report, rsp_buffer *out);

#endif
