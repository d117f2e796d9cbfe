/* A comparison as one page, with no script and nothing to fetch. */
#include "sim/report/chart.h"

#include "policy/settings.h"

static const char head[] =
    "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width,initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--ink:#1f2328;--soft:#59636e;--rule:#d8dee4;--paper:#fff;"
    "--desk:#f6f8fa}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6edf3;--soft:#9ba6b2;--rule:#30363d;"
    "--paper:#161b22;--desk:#0d1117}}\n"
    "body{max-width:920px;margin:0 auto;padding:40px 20px;background:var(--desk);color:var(--ink);"
    "font:15px/1.55 system-ui,-apple-system,'Segoe UI',Helvetica,Arial,sans-serif;"
    "overflow-wrap:break-word}\n"
    "h1{margin:0;font-size:32px;line-height:1.2}h2{margin:32px 0 10px;font-size:18px}\n"
    "header p{max-width:46em;margin:8px 0 24px;font-size:16px}\n"
    "small,dl,footer,li{color:var(--soft);font-size:13px}footer{margin-top:32px}\n"
    ".card{background:var(--paper);border:1px solid var(--rule);border-radius:10px;"
    "overflow-x:auto}\n"
    ".plots{display:block;width:100%;min-width:640px;height:auto}\n"
    ".plots .curve:hover{stroke-width:5}\n"
    "table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:9px 18px;text-align:right;white-space:nowrap}\n"
    "thead th{color:var(--soft);font-size:13px}tbody tr{border-top:1px solid var(--rule)}\n"
    "th:first-child{text-align:left}th svg{margin-right:8px}\n"
    "dl,ul{margin:12px 18px;padding:0;list-style:none}dt{display:inline;font-weight:600}\n"
    "dd{display:inline;margin:0}\n"
    ".settings td{width:100%;text-align:left;white-space:normal;padding-left:0}\n"
    ".settings tr:first-child{border:0}\n"
    "code{display:inline-block;margin:2px 0;padding:1px 7px;border-radius:5px;"
    "background:var(--desk);font-size:12.5px}\n"
    "</style>\n";

void sim_write_page_head(rsp_buffer *out)
{
    rsp_buffer_puts(out, head);
}

static void begin_row(const sim_scenario *scenario, size_t policy, rsp_buffer *out)
{
    rsp_buffer_puts(out, "<tr><th scope='row'><svg width='20' height='10' aria-hidden='true'>");
    sim_write_swatch(policy, 0, 0, out);
    rsp_buffer_puts(out, "</svg>");
    sim_write_escaped(rsp_text_of(scenario->policies[policy].name), out);
    rsp_buffer_puts(out, "</th>");
}

static void write_table(const sim_comparison *comparison, rsp_buffer *out)
{
    const sim_scenario *scenario = comparison->scenario;
    sim_figure columns[SIM_FIGURE_COUNT + 1] = {SIM_CLIENTS};
    size_t count = scenario->size_count > 1;
    for (size_t i = 0; i < scenario->shown_count; i++)
        columns[count++] = scenario->shown[i];

    rsp_buffer_puts(out, "<div class='card'><table class='figures'>\n<thead><tr><th>policy</th>");
    for (size_t i = 0; i < count; i++)
        sim_write_element("th", sim_figures[columns[i]].heading, out);
    rsp_buffer_puts(out, "</tr></thead>\n<tbody>\n");
    for (size_t run = 0; run < comparison->run_count; run++) {
        const double *figures = comparison->runs[run].figures;
        begin_row(scenario, run % scenario->policy_count, out);
        for (size_t i = 0; i < count; i++)
            sim_write_element(
                "td", sim_show(figures[columns[i]], sim_figures[columns[i]].unit).text, out);
        rsp_buffer_puts(out, "</tr>\n");
    }
    rsp_buffer_puts(out, "</tbody></table></div>\n<dl>\n");
    for (size_t i = 0; i < count; i++) {
        rsp_buffer_printf(out, "<div><dt>%s:</dt> ", sim_figures[columns[i]].heading);
        sim_write_element("dd", sim_figures[columns[i]].meaning, out);
        rsp_buffer_puts(out, "</div>");
    }
    rsp_buffer_puts(out, "</dl>\n");
}

static void write_plots(const sim_comparison *comparison, rsp_buffer *out)
{
    const sim_scenario *scenario = comparison->scenario;
    rsp_buffer_puts(out, "<h2>Over time</h2>\n<div class='card'>\n");
    sim_write_svg(comparison, out);
    rsp_buffer_puts(out, "</div>\n<ul>\n");
    for (size_t i = 0; i < scenario->fault_count; i++) {
        rsp_buffer fault = {0};
        sim_write_fault(scenario, &scenario->faults[i], &fault);
        rsp_buffer_puts(out, "<li>Fault at ");
        sim_take_escaped(&fault, out);
        rsp_buffer_puts(out, "</li>\n");
    }
    rsp_buffer_puts(out, "</ul>\n");
}

/* Addresses, paths and headers play no part in a simulation, and a page gets passed around. */
static bool is_worth_showing(const respite_policy *policy, const rsp_setting *setting)
{
    return rsp_policy_is_given(policy, setting->name) &&
           (setting->type <= RSP_TYPE_HEDGE || setting->type == RSP_TYPE_STATUSES ||
            setting->type == RSP_TYPE_METHODS);
}

static void write_settings(const sim_policy *compared, size_t server, rsp_buffer *out)
{
    const respite_policy *policy = compared->towards[server];
    size_t before = out->size;
    for (const rsp_setting *setting = rsp_settings; setting < rsp_settings + rsp_setting_count;
         setting++) {
        if (!is_worth_showing(policy, setting))
            continue;
        rsp_buffer value = {0};
        rsp_policy_show(policy, setting, &value);
        rsp_buffer_printf(out, "<code>%s: ", setting->name);
        sim_take_escaped(&value, out);
        rsp_buffer_puts(out, "</code>\n");
    }
    if (out->size == before)
        rsp_buffer_puts(out, "<small>Respite's defaults</small>\n");
    if (compared->behaviour[server].drop_expired)
        rsp_buffer_puts(out, "<small>and the server drops expired work</small>\n");
}

static void write_policies(const sim_scenario *scenario, rsp_buffer *out)
{
    rsp_buffer_puts(out, "<h2>Settings towards ");
    sim_write_escaped(rsp_text_of(scenario->servers[scenario->watched].name), out);
    rsp_buffer_puts(out, "</h2>\n<div class='card'><table class='settings'><tbody>\n");
    for (size_t i = 0; i < scenario->policy_count; i++) {
        begin_row(scenario, i, out);
        rsp_buffer_puts(out, "<td>");
        write_settings(&scenario->policies[i], scenario->watched, out);
        rsp_buffer_puts(out, "</td></tr>\n");
    }
    rsp_buffer_puts(out, "</tbody></table></div>\n");
}

void sim_write_html(const sim_comparison *comparison, rsp_buffer *out)
{
    const sim_scenario *scenario = comparison->scenario;
    sim_write_page_head(out);
    sim_write_element("title", scenario->name, out);
    rsp_buffer_puts(out, "<header><small>respite sim</small>\n");
    sim_write_element("h1", scenario->name, out);
    sim_write_element("p", scenario->about, out);
    rsp_buffer_puts(out, "</header>\n");
    write_table(comparison, out);
    write_plots(comparison, out);
    write_policies(scenario, out);
    rsp_buffer_puts(out, "<footer>");
    sim_write_provenance(comparison, out);
    rsp_buffer_printf(out, " Simulated by Respite %s.</footer>\n</html>\n", respite_version());
}
