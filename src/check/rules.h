/* The rules, and the subject that each is asked about. */
#ifndef CHECK_RULES_H
#define CHECK_RULES_H

#include "check/check.h"
#include "check/graph.h"

/* A dependency, or one of its routes. */
typedef struct check_subject {
    const check_report *report;
    const rsp_config_dependency *dependency;
    const rsp_route *route; /* or NULL */
    const rsp_scope *scope;
    const respite_policy *policy;
    const check_node *node;
} check_subject;

check_subject check_subject_of(const check_report *report, size_t index, const rsp_route *route);

/* How long its caller waits, by `caller_deadline` or by `calls`; or RESPITE_NEVER. */
respite_time check_caller_wait(const check_subject *subject);

/* An earlier route that takes every request that this one would; or NULL. */
const rsp_route *check_hiding_route(const check_subject *subject);

/* Appends the sum behind rsp_policy_plan(), such as "3 × 2s + 300ms of sleep = 6.3s". */
void check_show_plan(const respite_policy *policy, rsp_buffer *out);

/* Appends a product of attempts, which may have overflowed. */
void check_show_product(int64_t product, rsp_buffer *out);

typedef struct check_rule {
    const char *name;
    /*
     * If it holds, this explains why in `text`, and gives `finding` its changes, and the line that
     * set the value at fault if one did.
     */
    bool (*holds)(const check_subject *subject, check_finding *finding, rsp_buffer *text);
} check_rule;

extern const check_rule check_rules[];
extern const size_t check_rule_count;

#endif
