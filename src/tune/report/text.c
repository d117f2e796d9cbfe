/* A report for the terminal. */
#include "tune/report/report.h"

#include "sim/report/chart.h"

#define WIDTH 96

/* Appends each line of `text` at an indent, broken at spaces to fit, and empties `text`. */
static void write_wrapped(rsp_buffer *text, int indent, rsp_buffer *out)
{
    for (rsp_text lines = rsp_buffer_text(text); lines.size > 0;) {
        size_t column = 0;
        for (rsp_text words = rsp_text_split(&lines, '\n'); words.size > 0;) {
            rsp_text word = rsp_text_split(&words, ' ');
            if (column > 0 && column + 1 + sim_columns(word) > WIDTH) {
                rsp_buffer_puts(out, "\n");
                column = 0;
            }
            int gap = column == 0 ? indent : 1;
            rsp_buffer_printf(out, "%*s%.*s", gap, "", RSP_TEXT_ARGS(word));
            column += (size_t)gap + sim_columns(word);
        }
        rsp_buffer_puts(out, "\n");
    }
    out->failed |= text->failed;
    rsp_buffer_free(text);
}

static void write_changes(const tune_advice *advice, const sim_palette *palette, rsp_buffer *out)
{
    rsp_buffer text = {0};
    for (tune_setting setting = 0; setting < TUNE_SETTING_COUNT; setting++) {
        const tune_change *change = &advice->changes[setting];
        if (!change->is_advised)
            continue;
        rsp_buffer_printf(out, "\n  %s", palette->bold);
        tune_write_change(advice, setting, out);
        rsp_buffer_printf(out, "%s\n", palette->plain);
        rsp_buffer_printf(&text, "%s\n", change->evidence);
        if (change->effect.is_known) {
            rsp_buffer_puts(&text, "Simulated: ");
            tune_write_effect(&advice->before, &change->effect, &text);
        }
        write_wrapped(&text, 4, out);
    }
    if (__builtin_popcount(tune_advice_settings(advice)) > 1 && advice->after.is_known) {
        rsp_buffer_puts(&text, "\nTogether: ");
        tune_write_effect(&advice->before, &advice->after, &text);
        write_wrapped(&text, 2, out);
    }
}

static void write_group(const tune_advice *advice, const sim_palette *palette, rsp_buffer *out)
{
    rsp_buffer text = {0};
    rsp_buffer_puts(out, palette->bold);
    tune_write_title(advice, out);
    rsp_buffer_printf(out, "%s\n", palette->plain);
    tune_write_facts(advice, &text);
    write_wrapped(&text, 2, out);
    write_changes(advice, palette, out);
    if (advice->notes.size > 0)
        rsp_buffer_printf(&text, "\n%s", advice->notes.data);
    write_wrapped(&text, 2, out);
    rsp_buffer_puts(out, "\n");
}

static bool has_enough_calls(const tune_report *report)
{
    for (size_t i = 0; i < report->count; i++) {
        if (tune_traffic_sent(&report->advice[i].group->traffic) >= TUNE_ENOUGH_CALLS)
            return true;
    }
    return false;
}

void tune_write_text(const tune_report *report, const sim_palette *palette, rsp_buffer *out)
{
    for (size_t i = 0; i < report->count; i++) {
        if (tune_is_shown(&report->advice[i]))
            write_group(&report->advice[i], palette, out);
    }
    rsp_buffer text = {0};
    tune_write_provenance(report, &text);
    write_wrapped(&text, 0, out);

    tune_write_yaml(report, &text);
    if (text.size > 0)
        rsp_buffer_printf(out, "\n%s# Merge this into your configuration.%s\n%s", palette->dim,
                          palette->plain, text.data);
    else
        rsp_buffer_puts(out, has_enough_calls(report) ? "There is nothing to change.\n"
                                                      : "There are too few calls to advise on.\n");
    out->failed |= text.failed;
    rsp_buffer_free(&text);
}
