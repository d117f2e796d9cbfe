/* Each policy's worst case, drawn to scale against its total and its caller's deadline. */
#include "base/units.h"
#include "check/rules.h"
#include "check/show.h"
#include "policy/backoff.h"

#define WIDTH 40

typedef struct drawing {
    const check_subject *subject;
    const check_palette *palette;
    respite_time span; /* what the full width stands for */
    rsp_buffer *out;
} drawing;

/* How many columns a bar from 0 to `time` takes. */
static int columns(const drawing *d, respite_time time)
{
    int count = (int)((double)time / (double)d->span * WIDTH + 0.5);
    return count < 1 ? 1 : count;
}

static void repeat(rsp_buffer *out, const char *text, int count)
{
    for (; count > 0; count--)
        rsp_buffer_puts(out, text);
}

/* However short a sleep is, it gets a column, so that the attempts can be counted. */
static void mark_sleeps(const drawing *d, int width, bool asleep[WIDTH])
{
    const respite_policy *policy = d->subject->policy;
    respite_time now = 0;
    for (int64_t n = 0; n < policy->retry.attempts - 1 && n < WIDTH; n++) {
        now = rsp_add(now, policy->timeout.attempt);
        int from = columns(d, now);
        now = rsp_add(now, rsp_backoff_ceiling(&policy->backoff, n));
        int to = columns(d, now);
        if (from == to && from > 1)
            from--;
        if (asleep[from - 1])
            continue;
        for (int i = from; i < to && i < width - 1; i++)
            asleep[i] = true;
    }
}

static void draw_plan(const drawing *d)
{
    const respite_policy *policy = d->subject->policy;
    respite_time plan = rsp_policy_plan(policy);
    int width = columns(d, plan);
    int cut = plan > policy->timeout.total ? columns(d, policy->timeout.total) : width;
    bool asleep[WIDTH] = {false};
    mark_sleeps(d, width, asleep);

    rsp_buffer_puts(d->out, "  attempts  ");
    for (int i = 0; i < width; i++) {
        const char *awake = i < cut ? "█" : "░";
        rsp_buffer_puts(d->out, asleep[i] ? "·" : awake);
    }
    repeat(d->out, " ", WIDTH + 2 - width);
    check_show_plan(policy, d->out);
    rsp_buffer_puts(d->out, "\n");
}

static void draw_limit(const drawing *d, const char *label, respite_time limit, bool is_met)
{
    int width = columns(d, limit);
    rsp_buffer_printf(d->out, "  %-8s  %s", label, is_met ? d->palette->dim : d->palette->bad);
    repeat(d->out, "─", width - 1);
    rsp_buffer_printf(d->out, "┤%s", d->palette->plain);
    repeat(d->out, " ", WIDTH + 2 - width);
    rsp_buffer_printf(d->out, "%s\n", rsp_show_duration(limit).text);
}

static void note_hedge(const drawing *d)
{
    const respite_policy *policy = d->subject->policy;
    if (!rsp_policy_hedges(policy))
        return;
    rsp_buffer_puts(d->out, "  hedge     after ");
    rsp_policy_show(policy, rsp_setting_find("hedge.after", NULL), d->out);
    if (policy->retry.attempts == 1)
        rsp_buffer_puts(d->out, ", but never: a hedge is an attempt, and retry.attempts is 1\n");
    else
        rsp_buffer_printf(d->out, " a GET or HEAD starts the next of its %s attempts early\n",
                          rsp_show_decimal(policy->retry.attempts, 1).text);
}

static void note_shadow(const drawing *d)
{
    const rsp_route *earlier = check_hiding_route(d->subject);
    if (earlier)
        rsp_buffer_printf(d->out, "  %sunused%s    the route on line %u takes all its requests\n",
                          d->palette->bad, d->palette->plain, earlier->scope.line);
}

static void draw(const check_subject *subject, const check_palette *palette, rsp_buffer *out)
{
    respite_time plan = rsp_policy_plan(subject->policy);
    respite_time total = subject->policy->timeout.total;
    respite_time caller = check_caller_wait(subject);
    drawing d = {subject, palette, rsp_max(plan, total), out};
    if (caller != RESPITE_NEVER)
        d.span = rsp_max(d.span, caller);

    rsp_buffer_printf(out, "%s%s%s", palette->bold, subject->dependency->name, palette->plain);
    if (subject->route)
        rsp_buffer_printf(out, ", route %s", subject->route->shown);
    rsp_buffer_puts(out, "\n");
    draw_plan(&d);
    draw_limit(&d, "total", total, plan <= total);
    if (caller != RESPITE_NEVER)
        draw_limit(&d, "caller", caller, total < caller);
    note_hedge(&d);
    note_shadow(&d);
    rsp_buffer_puts(out, "\n");
}

void check_show_timelines(const check_report *report, const check_palette *palette, rsp_buffer *out)
{
    rsp_buffer_printf(out, "%sWorst cases: █ attempt, · sleep, ░ cut off by the total%s\n\n",
                      palette->dim, palette->plain);
    for (size_t i = 0; i < report->config->dependency_count; i++) {
        const rsp_config_dependency *dependency = &report->config->dependencies[i];
        for (size_t j = 0; j <= dependency->route_count; j++) {
            check_subject subject =
                check_subject_of(report, i, j ? &dependency->routes[j - 1] : NULL);
            draw(&subject, palette, out);
        }
    }
}
