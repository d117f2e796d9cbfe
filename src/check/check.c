/* Asks every rule about every dependency and route, and gathers the findings. */
#include "check/check.h"

#include "check/fixes.h"
#include "check/rules.h"

#include <stdlib.h>

/* What a rule says of one subject. Its line is 0 where the value at fault is a default. */
typedef struct verdict {
    bool holds;
    check_finding finding;
    rsp_buffer text;
} verdict;

static void judge(const check_rule *rule, const check_subject *subject, verdict *v)
{
    rsp_buffer_clear(&v->text);
    v->finding = (check_finding){rule->name, subject->dependency, subject->route};
    v->holds = !rsp_list_has(&subject->scope->accept, rsp_text_of(rule->name)) &&
               rule->holds(subject, &v->finding, &v->text);
    check_show_changes(&v->finding, &v->text);
}

/* A route that only inherits its dependency's fault is mended along with it. */
static bool is_inherited(const verdict *route, const verdict *dependency)
{
    return dependency->holds && route->finding.line == dependency->finding.line &&
           rsp_text_is(rsp_buffer_text(&route->text), rsp_buffer_text(&dependency->text).data);
}

/* Sets `failed` on the findings if memory ran out. */
static void record(const verdict *v, const rsp_scope *scope, rsp_buffer *findings)
{
    check_finding finding = v->finding;
    if (finding.line == 0)
        finding.line = scope->line;
    finding.message = v->text.failed ? NULL : strdup(v->text.data);
    findings->failed |= !finding.message;
    rsp_buffer_append(findings, &finding, sizeof finding);
    if (findings->failed)
        free(finding.message);
}

static void apply_rule(const check_report *report, const check_rule *rule, size_t index,
                       rsp_buffer *findings)
{
    verdict own = {0};
    verdict routed = {0};
    const check_subject whole = check_subject_of(report, index, NULL);
    judge(rule, &whole, &own);
    if (own.holds)
        record(&own, whole.scope, findings);
    for (size_t i = 0; i < whole.dependency->route_count; i++) {
        const check_subject part = check_subject_of(report, index, &whole.dependency->routes[i]);
        judge(rule, &part, &routed);
        if (routed.holds && (routed.text.failed || !is_inherited(&routed, &own)))
            record(&routed, part.scope, findings);
    }
    rsp_buffer_free(&own.text);
    rsp_buffer_free(&routed.text);
}

static int compare(uintptr_t a, uintptr_t b)
{
    return (a > b) - (a < b);
}

static int compare_findings(const void *left, const void *right)
{
    const check_finding *a = left;
    const check_finding *b = right;
    int order = compare(a->line, b->line);
    if (order == 0)
        order = compare((uintptr_t)a->dependency, (uintptr_t)b->dependency);
    if (order == 0)
        order = compare((uintptr_t)a->route, (uintptr_t)b->route);
    return order != 0 ? order : strcmp(a->rule, b->rule);
}

static respite_code vet_accepted(const respite_config *config, const rsp_scope *scope,
                                 respite_error *error)
{
    for (size_t i = 0; i < scope->accept.count; i++) {
        rsp_nearest nearest = {.typed = scope->accept.items[i]};
        size_t rule = 0;
        for (; rule < check_rule_count && strcmp(check_rules[rule].name, nearest.typed) != 0;
             rule++)
            rsp_nearest_offer(&nearest, check_rules[rule].name);
        if (rule < check_rule_count)
            continue;
        const char *close = rsp_nearest_if_close(&nearest);
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s:%u: accept: check has no rule %s%s%s%s",
                        config->path, scope->accept_line,
                        rsp_quote(rsp_text_of(nearest.typed)).text, close ? "; did you mean " : "",
                        close ? close : "", close ? "?" : "");
    }
    return RESPITE_OK;
}

static respite_code vet_all_accepted(const respite_config *config, respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; !code && i < config->dependency_count; i++) {
        const rsp_config_dependency *dependency = &config->dependencies[i];
        code = vet_accepted(config, &dependency->scope, error);
        for (size_t j = 0; !code && j < dependency->route_count; j++)
            code = vet_accepted(config, &dependency->routes[j].scope, error);
    }
    return code;
}

respite_code check_run(const respite_config *config, check_report *report, respite_error *error)
{
    *report = (check_report){.config = config, .graph = check_graph_new(config)};
    if (!report->graph || rsp_config_find_unservable(config, &report->refusal) != RESPITE_OK)
        return rsp_fail_memory(error);
    if (vet_all_accepted(config, error) != RESPITE_OK)
        return RESPITE_ERROR_INVALID;
    rsp_buffer findings = {0};
    for (size_t i = 0; i < config->dependency_count; i++)
        for (size_t j = 0; j < check_rule_count; j++)
            apply_rule(report, &check_rules[j], i, &findings);
    report->findings = (void *)findings.data;
    report->finding_count = findings.size / sizeof(check_finding);
    if (report->findings)
        qsort(report->findings, report->finding_count, sizeof(check_finding), compare_findings);
    return findings.failed ? rsp_fail_memory(error) : RESPITE_OK;
}

void check_report_free(check_report *report)
{
    for (size_t i = 0; i < report->finding_count; i++)
        free(report->findings[i].message);
    free(report->findings);
    free(report->graph);
    *report = (check_report){0};
}
