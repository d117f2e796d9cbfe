/* The plan checker: settings that are each valid, and go wrong together. */
#ifndef CHECK_CHECK_H
#define CHECK_CHECK_H

#include "config/config.h"

#define CHECK_MAX_CHANGES 4
#define CHECK_FAULT_RULE "fault-left-on"

/* One step of a fix: a setting or fact, and its new value as a user would write it. */
typedef struct check_change {
    const char *setting;
    char value[48];
} check_change;

typedef struct check_finding {
    const char *rule;
    const rsp_config_dependency *dependency;
    const rsp_route *route; /* or NULL */
    unsigned line;          /* 0 with no file */
    char *message;          /* the arithmetic, and then the fix */
    /* Together, these clear the finding. There are none where no setting can, as for a cycle. */
    check_change changes[CHECK_MAX_CHANGES];
    size_t change_count;
} check_finding;

/* It borrows from the configuration. */
typedef struct check_report {
    const respite_config *config;
    check_finding *findings; /* in the order of their lines */
    size_t finding_count;
    struct check_graph *graph;
    rsp_unservable refusal;
} check_report;

/* Fails if `accept` names no rule, or memory runs out. Free the report either way. */
respite_code check_run(const respite_config *config, check_report *report, respite_error *error);
void check_report_free(check_report *report);

/* Appends "file:line: dependency: message [rule]", with no line end. */
void check_describe(const check_report *report, const check_finding *finding, rsp_buffer *out);

#endif
