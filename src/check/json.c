/* A report as JSON. Jansson's functions accept the NULL that a failed one returns. */
#include "base/units.h"
#include "check/rules.h"
#include "check/show.h"

#include <jansson.h>

/* Returns `value`, or frees it if one of its parts could not be made. */
static json_t *whole(json_t *value, int failed)
{
    if (!failed)
        return value;
    json_decref(value);
    return NULL;
}

static json_t *milliseconds(respite_time time)
{
    if (time % RESPITE_MILLISECOND == 0)
        return json_integer(time / RESPITE_MILLISECOND);
    return json_real((double)time / (double)RESPITE_MILLISECOND);
}

static json_t *finding_json(const check_finding *finding)
{
    json_t *fix = json_object();
    int failed = 0;
    for (size_t i = 0; i < finding->change_count; i++)
        failed |= json_object_set_new(fix, finding->changes[i].setting,
                                      json_string(finding->changes[i].value));
    return json_pack(
        "{ss ss ss? sI ss so}", "rule", finding->rule, "dependency", finding->dependency->name,
        "route", finding->route ? finding->route->shown : NULL, "line", (json_int_t)finding->line,
        "message", finding->message, "fix", whole(fix, failed));
}

static json_t *route_json(const rsp_route *route, const check_node *node)
{
    const respite_policy *policy = route->scope.policy;
    return json_pack("{ss so so sI}", "route", route->shown, "plan_ms",
                     milliseconds(rsp_policy_plan(policy)), "total_ms",
                     milliseconds(policy->timeout.total), "amplification",
                     (json_int_t)rsp_multiply(node->above, check_arrivals(policy)));
}

static json_t *dependency_json(const rsp_config_dependency *dependency, const check_node *node)
{
    const respite_policy *policy = dependency->scope.policy;
    json_t *routes = json_array();
    int failed = 0;
    for (size_t i = 0; i < dependency->route_count; i++)
        failed |= json_array_append_new(routes, route_json(&dependency->routes[i], node));
    return json_pack("{so so sI so}", "plan_ms", milliseconds(rsp_policy_plan(policy)), "total_ms",
                     milliseconds(policy->timeout.total), "amplification",
                     (json_int_t)check_amplification(node), "routes", whole(routes, failed));
}

static json_t *report_json(const check_report *report)
{
    json_t *findings = json_array();
    json_t *dependencies = json_object();
    int failed = 0;
    for (size_t i = 0; i < report->finding_count; i++)
        failed |= json_array_append_new(findings, finding_json(&report->findings[i]));
    for (size_t i = 0; i < report->config->dependency_count; i++) {
        const rsp_config_dependency *dependency = &report->config->dependencies[i];
        failed |= json_object_set_new(dependencies, dependency->name,
                                      dependency_json(dependency, &report->graph->nodes[i]));
    }
    return whole(json_pack("{so so}", "findings", findings, "dependencies", dependencies), failed);
}

static int append(const char *bytes, size_t size, void *out)
{
    rsp_buffer_append(out, bytes, size);
    return 0;
}

void check_show_json(const check_report *report, rsp_buffer *out)
{
    json_t *json = report_json(report);
    if (json_dump_callback(json, append, out, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) != 0)
        out->failed = true;
    rsp_buffer_puts(out, "\n");
    json_decref(json);
}
