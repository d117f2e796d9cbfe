/* Findings, as a compiler would print them. */
#include "check/show.h"

static void describe(const check_report *report, const check_finding *finding,
                     const check_palette *palette, rsp_buffer *out)
{
    rsp_buffer_puts(out, palette->bold);
    if (report->config->path)
        rsp_buffer_printf(out, "%s:%u: ", report->config->path, finding->line);
    rsp_buffer_puts(out, finding->dependency->name);
    if (finding->route)
        rsp_buffer_printf(out, ", route %s", finding->route->shown);
    rsp_buffer_printf(out, ":%s %s %s[%s]%s", palette->plain, finding->message, palette->bad,
                      finding->rule, palette->plain);
}

void check_describe(const check_report *report, const check_finding *finding, rsp_buffer *out)
{
    describe(report, finding, &(check_palette){"", "", "", "", ""}, out);
}

void check_show_findings(const check_report *report, const check_palette *palette, rsp_buffer *out)
{
    for (size_t i = 0; i < report->finding_count; i++) {
        describe(report, &report->findings[i], palette, out);
        rsp_buffer_puts(out, "\n");
    }
}
