/*
 * The call chains as a tree. Each dependency appears once, under the caller that amplifies it most,
 * so the drawing grows with the dependencies and not with the paths between them.
 */
#include "check/rules.h"
#include "check/show.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEEPEST_INDENT 16
#define NAMES_SHOWN 5

typedef struct branch {
    size_t first_child, next_sibling;
} branch;

typedef struct drawing {
    const check_report *report;
    const check_palette *palette;
    const check_node *nodes;
    branch *branches;
    bool continues[DEEPEST_INDENT + 1]; /* whether the branch at each depth has more below */
    rsp_buffer *out;
} drawing;

static const char *name_of(const drawing *d, size_t index)
{
    return d->report->config->dependencies[index].name;
}

static void link_branches(const drawing *d, size_t count)
{
    for (size_t i = 0; i < count; i++)
        d->branches[i] = (branch){CHECK_NOBODY, CHECK_NOBODY};
    for (size_t i = count; i-- > 0;) {
        if (d->nodes[i].via != CHECK_NOBODY) {
            d->branches[i].next_sibling = d->branches[d->nodes[i].via].first_child;
            d->branches[d->nodes[i].via].first_child = i;
        }
    }
}

static void draw_indent(drawing *d, size_t index, size_t depth)
{
    for (size_t i = 1; i < depth && i <= DEEPEST_INDENT; i++)
        rsp_buffer_puts(d->out, d->continues[i] ? "│  " : "   ");
    if (depth > DEEPEST_INDENT) {
        rsp_buffer_printf(d->out, "… %s → ", name_of(d, d->nodes[index].via));
    } else if (depth > 0) {
        d->continues[depth] = d->branches[index].next_sibling != CHECK_NOBODY;
        rsp_buffer_puts(d->out, d->continues[depth] ? "├─ " : "└─ ");
    }
}

/* The callees that are drawn somewhere else. */
static void draw_other_calls(const drawing *d, size_t index)
{
    const rsp_config_dependency *dependency = &d->report->config->dependencies[index];
    size_t found = 0;
    for (size_t i = 0; i < dependency->call_count; i++) {
        size_t callee = dependency->calls[i].index;
        if (d->nodes[callee].via == index || ++found > NAMES_SHOWN)
            continue;
        rsp_buffer_printf(d->out, "%s%s%s", found == 1 ? "; also calls " : ", ", name_of(d, callee),
                          d->nodes[callee].component == d->nodes[index].component ? " (a cycle)"
                                                                                  : "");
    }
    if (found > NAMES_SHOWN)
        rsp_buffer_printf(d->out, " and %zu more", found - NAMES_SHOWN);
}

static void draw_node(drawing *d, size_t index, size_t depth)
{
    const check_node *node = &d->nodes[index];
    const check_palette *palette = d->palette;
    draw_indent(d, index, depth);
    rsp_buffer_printf(d->out, "%s%s%s  ", palette->bold, name_of(d, index), palette->plain);
    if (node->above > 1 && node->attempts > 1)
        rsp_buffer_puts(d->out, palette->bad);
    if (depth > 0) {
        check_show_product(node->above, d->out);
        rsp_buffer_printf(d->out, " × %" PRId64 " = ", node->attempts);
    }
    check_show_product(check_amplification(node), d->out);
    rsp_buffer_puts(d->out, palette->plain);
    draw_other_calls(d, index);
    rsp_buffer_puts(d->out, "\n");
}

static void draw_from(drawing *d, size_t index)
{
    size_t depth = 0;
    while (index != CHECK_NOBODY) {
        draw_node(d, index, depth);
        if (d->branches[index].first_child != CHECK_NOBODY) {
            index = d->branches[index].first_child;
            depth++;
            continue;
        }
        for (; depth > 0 && d->branches[index].next_sibling == CHECK_NOBODY; depth--)
            index = d->nodes[index].via;
        index = d->branches[index].next_sibling;
    }
}

void check_show_tree(const check_report *report, const check_palette *palette, rsp_buffer *out)
{
    size_t count = report->graph->count;
    drawing d = {report, palette, report->graph->nodes, calloc(count, sizeof(branch)), .out = out};
    if (!d.branches) {
        out->failed = true;
        return;
    }
    link_branches(&d, count);
    size_t roots = 0;
    for (size_t i = 0; i < count; i++) {
        if (d.nodes[i].via != CHECK_NOBODY || report->config->dependencies[i].call_count == 0)
            continue;
        if (roots++ == 0)
            rsp_buffer_printf(out, "%sCall chains: the requests that one call can become%s\n\n",
                              palette->dim, palette->plain);
        draw_from(&d, i);
    }
    rsp_buffer_puts(out, roots > 0 ? "\n" : "");
    free(d.branches);
}
