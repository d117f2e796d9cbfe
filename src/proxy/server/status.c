/* The bodies of /status and /metrics. Jansson's functions accept the NULL of a failed one. */
#include "proxy/server/status.h"

#include "base/units.h"
#include "engine/driver.h"
#include "ledger/service/service.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

/* Returns `value`, or frees it if one of its parts could not be made. */
static json_t *whole(json_t *value, int failed)
{
    if (!failed)
        return value;
    json_decref(value);
    return NULL;
}

static json_int_t in_ms(respite_time time)
{
    return time / RESPITE_MILLISECOND;
}

/* A flag or a path may be any bytes, and JSON cannot hold those. */
static json_t *text_json(const char *text)
{
    json_t *string = json_string(text);
    return string ? string : json_string("(not UTF-8)");
}

/* ---- Policies ---- */

/* A number cannot be a secret, but text from the environment may be. */
static bool is_hidden(const rsp_scope *scope, size_t row)
{
    return scope->origins.from_environment[row] && rsp_settings[row].type >= RSP_TYPE_PATH;
}

static json_t *policy_json(const rsp_scope *scope)
{
    json_t *policy = json_object();
    rsp_buffer value = {0};
    int failed = 0;
    for (size_t i = 0; i < rsp_setting_count; i++) {
        rsp_buffer_clear(&value);
        if (is_hidden(scope, i))
            rsp_buffer_puts(&value, "***");
        else
            rsp_policy_show(scope->policy, &rsp_settings[i], &value);
        failed |= value.failed;
        failed |= json_object_set_new(policy, rsp_settings[i].name,
                                      text_json(rsp_buffer_text(&value).data));
    }
    rsp_buffer_free(&value);
    return whole(policy, failed);
}

static json_t *routes_json(const rsp_config_dependency *dependency)
{
    json_t *routes = json_array();
    int failed = !routes;
    for (size_t i = 0; i < dependency->route_count; i++) {
        const rsp_route *route = &dependency->routes[i];
        failed |= json_array_append_new(routes, json_pack("{ss so}", "route", route->shown,
                                                          "policy", policy_json(&route->scope)));
    }
    return whole(routes, failed);
}

/* ---- State ---- */

static void add_endpoint(const rsp_endpoint_status *status, void *context)
{
    json_t **endpoints = context;
    json_t *endpoint =
        json_pack("{so sI sI sI sI}", "endpoint", text_json(status->label), "in_flight",
                  (json_int_t)status->in_flight, "attempts", (json_int_t)status->attempts,
                  "failures", (json_int_t)status->failures, "out_for_ms", in_ms(status->out_for));
    *endpoints = whole(*endpoints, json_array_append_new(*endpoints, endpoint));
}

static json_t *dependency_json(const rsp_config_dependency *configured,
                               respite_dependency *dependency, respite_time now)
{
    const respite_policy *policy = configured->scope.policy;
    rsp_dependency_status status = rsp_dependency_status_at(dependency, now);
    json_t *endpoints = json_array();
    rsp_endpoints_visit(dependency, now, add_endpoint, &endpoints);

    json_t *budget =
        json_pack("{sb so}", "enabled", policy->budget.enabled, "left",
                  status.budget_left < 0 ? json_null() : json_integer(status.budget_left));
    json_t *breaker = json_pack("{sb ss sI}", "enabled", policy->breaker.enabled, "state",
                                respite_breaker_state_name(status.breaker), "open_for_ms",
                                in_ms(status.breaker_open_for));
    json_t *limit =
        json_pack("{sI sI sI}", "concurrency", (json_int_t)policy->limit.concurrency, "in_flight",
                  (json_int_t)status.in_flight, "queued", (json_int_t)status.queued);
    json_t *unknown = json_pack("{sI sI}", "count", (json_int_t)status.unknown_records, "oldest_ms",
                                in_ms(status.oldest_unknown_age));
    const char *listen = configured->listen.shown;
    return json_pack("{so so so so so so so so}", "listen", text_json(listen ? listen : ""),
                     "budget", budget, "breaker", breaker, "limit", limit, "endpoints", endpoints,
                     "unknown_records", unknown, "policy", policy_json(&configured->scope),
                     "routes", routes_json(configured));
}

static json_t *dependencies_json(const proxy_view *view, respite_time now)
{
    json_t *dependencies = json_object();
    int failed = 0;
    for (size_t i = 0; i < view->snapshot->config->dependency_count; i++) {
        const rsp_config_dependency *configured = &view->snapshot->config->dependencies[i];
        if (view->snapshot->services[i].dependency)
            failed |= json_object_set_new(
                dependencies, configured->name,
                dependency_json(configured, view->snapshot->services[i].dependency, now));
    }
    return whole(dependencies, failed);
}

static void append_taken(rsp_buffer *out, char *text)
{
    rsp_buffer_puts(out, text ? text : "");
    out->failed |= !text;
    free(text);
}

void proxy_status_json(const proxy_view *view, rsp_buffer *out)
{
    json_t *status = json_pack(
        "{ss sb s{sI sI} s{sI sI} so so}", "version", respite_version(), "draining", view->draining,
        "connections", "open", (json_int_t)view->connections, "max",
        (json_int_t)view->snapshot->config->max_connections, "buffered", "bytes",
        (json_int_t)view->buffered, "max", (json_int_t)view->snapshot->config->max_buffered,
        "ledger", view->ledger ? rsp_ledger_service_status(view->ledger) : json_null(),
        "dependencies", dependencies_json(view, respite_now()));
    append_taken(out, json_dumps(status, JSON_INDENT(2)));
    json_decref(status);
}

/* ---- Metrics ---- */

static char *dependency_metrics(const proxy_view *view)
{
    respite_dependency **served = calloc(view->snapshot->config->dependency_count, sizeof(void *));
    if (!served)
        return NULL;
    size_t count = 0;
    for (size_t i = 0; i < view->snapshot->config->dependency_count; i++)
        if (view->snapshot->services[i].dependency)
            served[count++] = view->snapshot->services[i].dependency;
    char *text = respite_metrics(served, count);
    free(served);
    return text;
}

void proxy_status_metrics(const proxy_view *view, rsp_buffer *out)
{
    const struct {
        const char *name, *type, *help;
        int64_t value;
    } rows[] = {
        {"draining", "gauge", "1 once the proxy is shutting down.", view->draining},
        {"connections", "gauge", "Open connections from callers.", view->connections},
        {"buffered_bytes", "gauge", "Bytes that count against max_buffered.", view->buffered},
        {"refused_total", "counter", "Callers turned away at one of the proxy's own limits.",
         view->refused},
        {"reload_failures_total", "counter", "Reloads that kept the old configuration.",
         view->reload_failures},
        {"log_dropped_total", "counter", "Lines that the access log lost.",
         view->log_lines_dropped},
    };
    append_taken(out, dependency_metrics(view));
    for (size_t i = 0; i < RSP_COUNT(rows); i++) {
        rsp_buffer_printf(out, "# HELP respite_proxy_%s %s\n", rows[i].name, rows[i].help);
        rsp_buffer_printf(out, "# TYPE respite_proxy_%s %s\n", rows[i].name, rows[i].type);
        rsp_buffer_printf(out, "respite_proxy_%s %" PRId64 "\n", rows[i].name, rows[i].value);
    }
}
