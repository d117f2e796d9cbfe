/* Advice as lines to merge into a configuration. */
#include "tune/report/report.h"

#include <ctype.h>

static bool is_plain(rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!isalnum((unsigned char)text.data[i]) && !strchr(i == 0 ? "/" : "/_.-", text.data[i]))
            return false;
    }
    return text.size > 0 && !rsp_text_is_nocase(text, "null");
}

static void write_scalar(rsp_text text, rsp_buffer *out)
{
    const char *quote = is_plain(text) ? "" : "'";
    rsp_buffer_puts(out, quote);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\'')
            rsp_buffer_puts(out, "'");
        rsp_buffer_append(out, &text.data[i], 1);
    }
    rsp_buffer_puts(out, quote);
}

/* Nested, as the manual writes settings. */
static void write_assignments(const tune_assignments *all, int indent, rsp_buffer *out)
{
    for (size_t setting = 0; setting < TUNE_SETTING_COUNT; setting++) {
        const char *group = tune_setting_names[setting];
        size_t size = strcspn(group, ".");
        bool has_heading = false;
        for (const tune_assignment *each = all->items; each < all->items + all->count; each++) {
            if (strncmp(each->name, group, size + 1) != 0)
                continue;
            if (!has_heading)
                rsp_buffer_printf(out, "%*s%.*s:\n", indent, "", (int)size, group);
            has_heading = true;
            rsp_buffer_printf(out, "%*s  %s: %s%s\n", indent, "", each->name + size + 1,
                              each->value.text, each->is_kept ? "  # as it is now" : "");
        }
    }
}

static void write_route(const tune_advice *advice, const tune_assignments *all, rsp_buffer *out)
{
    rsp_buffer_puts(out, "      - prefix: ");
    write_scalar(rsp_text_of(tune_group_prefix(advice->group)), out);
    rsp_buffer_puts(out,
                    advice->group->is_new ? "  # new: put it after your other routes\n" : "\n");
    rsp_text methods = tune_group_methods(advice->group);
    for (const char *start = "        methods: ["; methods.size > 0; start = ", ") {
        rsp_buffer_puts(out, start);
        write_scalar(rsp_text_split(&methods, ','), out);
        rsp_buffer_puts(out, methods.size > 0 ? "" : "]\n");
    }
    write_assignments(all, 8, out);
}

/* `advice` is the dependency's, and then that of each route. */
static void write_dependency(const tune_advice *advice, rsp_buffer *out)
{
    rsp_buffer_puts(out, "  ");
    write_scalar(rsp_text_of(advice->dependency->name), out);
    rsp_buffer_puts(out, ":\n");
    tune_assignments all = tune_advice_assignments(advice, TUNE_EVERY_SETTING);
    write_assignments(&all, 4, out);
    const char *heading = "    routes:\n";
    for (size_t i = 1; i < advice->dependency->group_count; i++) {
        all = tune_advice_assignments(&advice[i], TUNE_EVERY_SETTING);
        if (all.count == 0)
            continue;
        rsp_buffer_puts(out, heading);
        heading = "";
        write_route(&advice[i], &all, out);
    }
}

void tune_write_yaml(const tune_report *report, rsp_buffer *out)
{
    const char *heading = "dependencies:\n";
    for (size_t i = 0; i < report->count; i += report->advice[i].dependency->group_count) {
        unsigned settings = 0;
        for (size_t j = 0; j < report->advice[i].dependency->group_count; j++)
            settings |= tune_advice_settings(&report->advice[i + j]);
        if (settings == 0)
            continue;
        rsp_buffer_puts(out, heading);
        heading = "";
        write_dependency(&report->advice[i], out);
    }
}
