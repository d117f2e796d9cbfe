/* The body of /status. Jansson's functions accept the NULL of a failed one. */
#include "proxy/admin/page.h"

#include "engine/driver.h"
#include "proxy/telemetry/json.h"

#include <unistd.h>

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

/* ---- State ---- */

static void add_endpoint(const rsp_endpoint_status *status, void *context)
{
    json_t **endpoints = context;
    json_t *endpoint =
        json_pack("{so sI sI sI sI sb}", "endpoint", text_json(status->label), "in_flight",
                  (json_int_t)status->in_flight, "attempts", (json_int_t)status->attempts,
                  "failures", (json_int_t)status->failures, "out_for_ms", in_ms(status->out_for),
                  "down", status->is_down);
    *endpoints = whole(*endpoints, json_array_append_new(*endpoints, endpoint));
}

static json_t *breaker_json(const respite_policy *policy, const rsp_dependency_status *status)
{
    return json_pack("{sb ss sI}", "enabled", policy->breaker.enabled, "state",
                     respite_breaker_state_name(status->breaker), "open_for_ms",
                     in_ms(status->breaker_open_for));
}

static json_t *limit_json(const respite_policy *policy, const rsp_dependency_status *status)
{
    return json_pack("{sI sI sI sI sb so sI}", "concurrency", (json_int_t)policy->limit.concurrency,
                     "in_flight", (json_int_t)status->in_flight, "queued",
                     (json_int_t)status->queued, "current", (json_int_t)status->concurrency_limit,
                     "overloaded", status->overloaded, "rate",
                     status->rate_limit > 0 ? json_real(status->rate_limit) : json_null(),
                     "held_for_ms", in_ms(status->held_for));
}

static json_t *refusing_json(respite_refusal refusal)
{
    if (refusal == RESPITE_REFUSAL_NONE)
        return json_null();
    return json_pack("{ss ss}", "cause", respite_refusal_name(refusal), "detail",
                     rsp_refusal_text(refusal));
}

static json_t *route_json(const rsp_route *route, respite_dependency *dependency, respite_time now)
{
    const respite_policy *policy = route->scope.policy;
    json_t *json = json_pack("{ss}", "route", route->shown);
    int failed = 0;
    if (policy->route.own_breaker || policy->route.own_limits) {
        rsp_dependency_status status = rsp_route_status_at(dependency, policy, now);
        failed |= json_object_set_new(json, "refusing", refusing_json(status.refusing));
        if (policy->route.own_breaker)
            failed |= json_object_set_new(json, "breaker", breaker_json(policy, &status));
        if (policy->route.own_limits)
            failed |= json_object_set_new(json, "limit", limit_json(policy, &status));
    }
    return whole(json, failed | json_object_set_new(json, "policy", policy_json(&route->scope)));
}

static json_t *routes_json(const proxy_service *service, respite_time now)
{
    json_t *routes = json_array();
    int failed = !routes;
    for (size_t i = 0; i < service->config->route_count; i++)
        failed |= json_array_append_new(
            routes, route_json(&service->config->routes[i], service->dependency, now));
    return whole(routes, failed);
}

static json_t *dependency_json(const proxy_service *service, respite_time now)
{
    const rsp_scope *scope = &service->config->scope;
    rsp_dependency_status status = rsp_dependency_status_at(service->dependency, now);
    json_t *endpoints = json_array();
    rsp_endpoints_visit(service->dependency, now, add_endpoint, &endpoints);

    json_t *budget =
        json_pack("{sb so}", "enabled", scope->policy->budget.enabled, "left",
                  status.budget_left < 0 ? json_null() : json_integer(status.budget_left));
    json_t *unknown = json_pack("{sI sI}", "count", (json_int_t)status.unknown_records, "oldest_ms",
                                in_ms(status.oldest_unknown_age));
    return json_pack("{so so so so so so so so so}", "listen",
                     text_json(service->config->listen.shown), "refusing",
                     refusing_json(status.refusing), "budget", budget, "breaker",
                     breaker_json(scope->policy, &status), "limit",
                     limit_json(scope->policy, &status), "endpoints", endpoints, "unknown_records",
                     unknown, "policy", policy_json(scope), "routes", routes_json(service, now));
}

static json_t *process_json(const proxy_view *view)
{
    const respite_config *config = view->snapshot->config;
    return json_pack("{ss sI sb s{sI sI} s{sI sI} so}", "version", respite_version(), "pid",
                     (json_int_t)getpid(), "draining", view->draining, "connections", "open",
                     (json_int_t)view->connections, "max", (json_int_t)config->max_connections,
                     "buffered", "bytes", (json_int_t)view->buffered, "max",
                     (json_int_t)config->max_buffered, "ledger",
                     view->ledger ? rsp_ledger_service_status(view->ledger) : json_null());
}

/* ---- Pieces ---- */

/* Appends an object's members without its braces, each line further in by `margin`. */
static void write_members(json_t *object, const char *margin, rsp_buffer *out)
{
    rsp_buffer text = {0};
    proxy_json_write(object, JSON_INDENT(2) | JSON_EMBED | JSON_REAL_PRECISION(6), &text);
    out->failed |= text.failed;
    const char *line = rsp_buffer_text(&text).data;
    for (const char *end = NULL; *line && (end = strchr(line + 1, '\n')); line = end) {
        rsp_buffer_puts(out, "\n");
        rsp_buffer_puts(out, margin);
        rsp_buffer_append(out, line + 1, (size_t)(end - line - 1));
    }
    rsp_buffer_free(&text);
}

bool proxy_write_status(proxy_page *page, rsp_buffer *out)
{
    const proxy_snapshot *snapshot = page->view.snapshot;
    if (page->piece == 0) {
        rsp_buffer_puts(out, "{");
        write_members(process_json(&page->view), "", out);
        rsp_buffer_puts(out, ",\n  \"dependencies\": {");
    }
    const proxy_service *service = &snapshot->services[page->piece++];
    if (service->dependency) {
        rsp_buffer_puts(out, page->has_items ? "," : "");
        write_members(
            json_pack("{so}", service->config->name, dependency_json(service, respite_now())), "  ",
            out);
        page->has_items = true;
    }
    bool has_more = page->piece < snapshot->config->dependency_count;
    rsp_buffer_puts(out, has_more ? "" : "\n  }\n}\n");
    return has_more;
}
