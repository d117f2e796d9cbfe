/* A rehearsal for people, on a terminal and as a page: who suffers from each fault, and how long.
 */
#include "sim/report/chart.h"

#include <inttypes.h>
#include <math.h>

#define CHART_WIDTH 30
#define STEPS_IN_COLUMN (SIM_IMPACT_STEPS / CHART_WIDTH)
#define STRIP_HEIGHT 20

#define ABOUT                                                                                      \
    "Each dependency fails in turn: in an outage it refuses connections, and in a stall it takes " \
    "requests but starts none. A call is late if it succeeds in over twice the longest time that " \
    "it takes with no fault."

#define MODEL                                                                                      \
    "Each dependency is one server with a queue of any length, and one instance of each caller."

/* ---- What both say ---- */

enum { CALLS, FAILED, LATE, LASTED, COLUMNS };

static const char *const headings[COLUMNS] = {"calls", "failed", "late", "suffer for"};

static rsp_shown cell(const sim_impact *impact, int column)
{
    const int64_t counts[] = {
        [CALLS] = impact->calls, [FAILED] = impact->failed, [LATE] = impact->late};
    if (column != LASTED)
        return sim_show((double)counts[column], SIM_UNIT_COUNT);
    if (impact->lasted == RESPITE_NEVER)
        return (rsp_shown){"for good"};
    return impact->lasted > 0 ? rsp_show_elapsed(impact->lasted) : (rsp_shown){"-"};
}

/* With no fault, any failure is news. */
static bool is_shown(const sim_fault_run *run, const sim_impact *impact)
{
    return run->fault ? impact->lasted > 0 : impact->failed > 0;
}

static size_t count_shown(const sim_fault_run *run)
{
    size_t count = 0;
    for (size_t i = 0; i < run->group->scenario->server_count; i++)
        count += is_shown(run, &run->impacts[i]);
    return count;
}

static void write_title(const sim_fault_run *run, rsp_buffer *out)
{
    if (!run->fault) {
        rsp_buffer_puts(out, "With no fault at all");
        return;
    }
    rsp_buffer_printf(out, "%s: %s for %s", run->dependency, run->fault,
                      rsp_show_duration(run->group->fault_stop - run->group->fault_start).text);
    if (count_shown(run) == 0)
        rsp_buffer_puts(out, "; no call is clearly worse off");
}

static void write_provenance(const sim_rehearsal *rehearsal, rsp_buffer *out)
{
    rsp_buffer_printf(out, "%s attempts, seed %" PRIu64 ".",
                      sim_show((double)rehearsal->attempts, SIM_UNIT_COUNT).text, rehearsal->seed);
}

static bool is_in_fault(const sim_fault_run *run, size_t step)
{
    const sim_group *group = run->group;
    respite_time start = group->scenario->duration / SIM_IMPACT_STEPS * (int64_t)step;
    return run->fault && start >= group->fault_start && start < group->fault_stop;
}

/* ---- The terminal ---- */

static int name_width(const sim_rehearsal *rehearsal)
{
    size_t width = strlen("calls to");
    const sim_system *system = rehearsal->system;
    for (const sim_group *each = system->groups; each < system->groups + system->group_count;
         each++) {
        for (size_t i = 0; i < each->scenario->server_count; i++) {
            size_t needed = sim_columns(rsp_text_of(each->scenario->servers[i].name));
            width = needed > width ? needed : width;
        }
    }
    return (int)width;
}

static void print_name(const char *name, int width, rsp_buffer *out)
{
    rsp_buffer_printf(out, "  %s%*s", name, width - (int)sim_columns(rsp_text_of(name)), "");
}

static void print_impact(const sim_impact *impact, int width, rsp_buffer *out)
{
    print_name(impact->dependency, width, out);
    for (int column = 0; column < COLUMNS; column++)
        rsp_buffer_printf(out, column == LASTED ? " %11s  " : " %8s", cell(impact, column).text);
    for (size_t column = 0; column < CHART_WIDTH; column++) {
        double worst = NAN;
        for (size_t i = 0; i < STEPS_IN_COLUMN; i++)
            worst = fmax(worst, impact->shares[column * STEPS_IN_COLUMN + i]);
        rsp_buffer_puts(out, sim_bar(worst));
    }
    rsp_buffer_puts(out, "\n");
}

static void print_run(const sim_fault_run *run, int width, const sim_palette *palette,
                      rsp_buffer *out)
{
    rsp_buffer_printf(out, "\n%s%s", palette->bold, run->fault ? "" : palette->alarm);
    write_title(run, out);
    rsp_buffer_printf(out, "%s\n", palette->plain);
    if (count_shown(run) == 0)
        return;
    rsp_buffer_puts(out, palette->dim);
    print_name("calls to", width, out);
    for (int column = 0; column < COLUMNS; column++)
        rsp_buffer_printf(out, column == LASTED ? " %11s  " : " %8s", headings[column]);
    for (size_t column = 0; column < CHART_WIDTH; column++)
        rsp_buffer_puts(out, is_in_fault(run, column * STEPS_IN_COLUMN) ? "━" : "─");
    rsp_buffer_printf(out, "%s\n", palette->plain);
    for (size_t i = 0; i < run->group->scenario->server_count; i++) {
        if (is_shown(run, &run->impacts[i]))
            print_impact(&run->impacts[i], width, out);
    }
}

void sim_write_rehearsal_text(const sim_rehearsal *rehearsal, const sim_palette *palette,
                              rsp_buffer *out)
{
    const sim_system *system = rehearsal->system;
    int width = name_width(rehearsal);
    rsp_buffer_printf(out, "%s%s%s\n", palette->bold, system->groups[0].scenario->name,
                      palette->plain);
    sim_write_wrapped(rsp_text_of(ABOUT), out);
    rsp_buffer_puts(out, "\n");
    for (size_t i = 0; i < rehearsal->run_count; i++) {
        if (rehearsal->runs[i].fault || count_shown(&rehearsal->runs[i]) > 0)
            print_run(&rehearsal->runs[i], width, palette, out);
    }
    if (system->assumption_count > 0)
        rsp_buffer_printf(out, "\n%sAssumed, for want of facts%s\n", palette->bold, palette->plain);
    for (size_t i = 0; i < system->assumption_count; i++) {
        const sim_assumption *each = &system->assumptions[i];
        print_name(each->dependency, width, out);
        rsp_buffer_printf(out, "  %s: %s\n", each->fact, each->text);
    }
    rsp_buffer_printf(out, "\n%s", palette->dim);
    sim_write_wrapped(rsp_text_of("Bars show the share of calls that fail or are late, and ━ the "
                                  "fault. " MODEL),
                      out);
    rsp_buffer_puts(out, "\n");
    write_provenance(rehearsal, out);
    rsp_buffer_printf(out, "%s\n", palette->plain);
}

/* ---- The page ---- */

static void draw_strip(const sim_fault_run *run, const sim_impact *impact, rsp_buffer *out)
{
    rsp_buffer_printf(out,
                      "<svg width='%d' height='%d' viewBox='0 0 %d %d' preserveAspectRatio='none' "
                      "role='img' aria-label='failed or late calls over time'>"
                      "<path fill='#8884' d='M0 %dh%dv1H0z",
                      2 * SIM_IMPACT_STEPS, STRIP_HEIGHT + 4, SIM_IMPACT_STEPS, STRIP_HEIGHT + 4,
                      STRIP_HEIGHT, SIM_IMPACT_STEPS);
    for (size_t i = 0; i < SIM_IMPACT_STEPS; i++) {
        if (is_in_fault(run, i))
            rsp_buffer_printf(out, "M%zu %dh1v3h-1z", i, STRIP_HEIGHT + 1);
    }
    rsp_buffer_printf(out, "'/><path fill='%s' d='M0 0", sim_colour(0));
    for (size_t i = 0; i < SIM_IMPACT_STEPS; i++) {
        if (impact->shares[i] > 0)
            rsp_buffer_printf(out, "M%zu %dv-%.0fh1V%dz", i, STRIP_HEIGHT,
                              ceil((double)impact->shares[i] * STRIP_HEIGHT), STRIP_HEIGHT);
    }
    rsp_buffer_puts(out, "'/></svg>");
}

static void write_table(const sim_fault_run *run, rsp_buffer *out)
{
    rsp_buffer_puts(out, "<div class='card'><table>\n<thead><tr><th>calls to</th>");
    for (int column = 0; column < COLUMNS; column++)
        sim_write_element("th", headings[column], out);
    rsp_buffer_puts(out, "<th>failed or late, over time</th></tr></thead>\n<tbody>\n");
    for (size_t i = 0; i < run->group->scenario->server_count; i++) {
        const sim_impact *impact = &run->impacts[i];
        if (!is_shown(run, impact))
            continue;
        rsp_buffer_puts(out, "<tr>");
        sim_write_element("th", impact->dependency, out);
        for (int column = 0; column < COLUMNS; column++)
            sim_write_element("td", cell(impact, column).text, out);
        rsp_buffer_puts(out, "<td>");
        draw_strip(run, impact, out);
        rsp_buffer_puts(out, "</td></tr>\n");
    }
    rsp_buffer_puts(out, "</tbody></table></div>\n");
}

static void write_assumptions(const sim_system *system, rsp_buffer *out)
{
    rsp_buffer_puts(out, "<h2>Assumed</h2>\n<ul><li>" MODEL "</li>\n");
    for (size_t i = 0; i < system->assumption_count; i++) {
        const sim_assumption *each = &system->assumptions[i];
        rsp_buffer line = {0};
        rsp_buffer_printf(&line, "%s, %s: %s", each->dependency, each->fact, each->text);
        rsp_buffer_puts(out, "<li>");
        sim_take_escaped(&line, out);
        rsp_buffer_puts(out, "</li>\n");
    }
    rsp_buffer_puts(out, "</ul>\n");
}

void sim_write_rehearsal_html(const sim_rehearsal *rehearsal, rsp_buffer *out)
{
    const char *name = rehearsal->system->groups[0].scenario->name;
    sim_write_page_head(out);
    sim_write_element("title", name, out);
    rsp_buffer_puts(out, "<header><small>respite sim</small>\n");
    sim_write_element("h1", name, out);
    rsp_buffer_puts(out, "<p>" ABOUT "</p></header>\n");
    for (size_t i = 0; i < rehearsal->run_count; i++) {
        const sim_fault_run *run = &rehearsal->runs[i];
        rsp_buffer title = {0};
        if (!run->fault && count_shown(run) == 0)
            continue;
        write_title(run, &title);
        rsp_buffer_puts(out, "<h2>");
        sim_take_escaped(&title, out);
        rsp_buffer_puts(out, "</h2>\n");
        if (count_shown(run) > 0)
            write_table(run, out);
    }
    write_assumptions(rehearsal->system, out);
    rsp_buffer_puts(out, "<footer>");
    write_provenance(rehearsal, out);
    rsp_buffer_printf(out, " Simulated by Respite %s.</footer>\n</html>\n", respite_version());
}
