/* The body of /metrics: the engine's, the process's, and then those by route. */
#include "proxy/admin/page.h"

#include "proxy/telemetry/counts.h"

#include <inttypes.h>
#include <stdlib.h>

static void write_heading(const char *name, const char *type, const char *help, rsp_buffer *out)
{
    rsp_buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_dependencies(const proxy_snapshot *snapshot, rsp_buffer *out)
{
    respite_dependency **served = calloc(snapshot->config->dependency_count, sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; served && i < snapshot->config->dependency_count; i++) {
        if (snapshot->services[i].dependency)
            served[count++] = snapshot->services[i].dependency;
    }
    char *text = served ? respite_metrics(served, count) : NULL;
    rsp_buffer_puts(out, text ? text : "");
    out->failed |= !text;
    free(text);
    free(served);
}

static void write_process(const proxy_view *view, rsp_buffer *out)
{
    const struct {
        const char *name, *type, *help;
        int64_t value; /* negative if it does not apply */
    } rows[] = {
        {"respite_proxy_draining", "gauge", "1 once the proxy is shutting down.", view->draining},
        {"respite_proxy_connections", "gauge", "Open connections from callers.", view->connections},
        {"respite_proxy_buffered_bytes", "gauge", "Bytes that count against max_buffered.",
         view->buffered},
        {"respite_proxy_refused_total", "counter",
         "Callers turned away at one of the proxy's own limits.", view->refused},
        {"respite_proxy_reload_failures_total", "counter",
         "Reloads that kept the old configuration.", view->reload_failures},
        {"respite_proxy_upgrade_failures_total", "counter", "Upgrades that kept the old process.",
         view->upgrade_failures},
        {"respite_proxy_log_dropped_total", "counter", "Lines that the access log lost.",
         view->log_lines_dropped},
        {"respite_proxy_spans_dropped_total", "counter", "Spans that no collector took.",
         view->spans_dropped},
        {"respite_ledger_up", "gauge", "1 while the ledger can be read and written.",
         view->ledger ? rsp_ledger_service_is_up(view->ledger) : -1},
    };
    for (size_t i = 0; i < RSP_COUNT(rows); i++) {
        if (rows[i].value < 0)
            continue;
        write_heading(rows[i].name, rows[i].type, rows[i].help, out);
        rsp_buffer_printf(out, "%s %" PRId64 "\n", rows[i].name, rows[i].value);
    }
}

bool proxy_write_metrics(proxy_page *page, rsp_buffer *out)
{
    const proxy_snapshot *snapshot = page->view.snapshot;
    size_t count = snapshot->config->dependency_count, piece = page->piece++;
    if (piece == 0) {
        write_dependencies(snapshot, out);
        write_process(&page->view, out);
    }
    const proxy_route_family *family = &proxy_route_families[piece / count];
    const proxy_service *service = &snapshot->services[piece % count];
    if (piece % count == 0)
        write_heading(family->name, family->type, family->help, out);
    if (service->dependency)
        proxy_counts_write(service->config, service->counts, family, out);
    return page->piece < count * PROXY_ROUTE_FAMILIES;
}
