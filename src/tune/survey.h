/* The calls of some logs, by dependency and route. */
#ifndef TUNE_SURVEY_H
#define TUNE_SURVEY_H

#include "tune/concurrency.h"
#include "tune/prefixes.h"

#define TUNE_MAX_GROUPS 25000

/* The calls that one policy governs: a route's, or those of a dependency that take no route. */
typedef struct tune_group {
    char *route; /* as the log names it, such as "GET,HEAD /reports/"; or NULL */
    bool is_new; /* the route is not there yet: its prefix stands apart */
    /* Its settings in the configuration, or NULL. A new route has its dependency's. */
    const rsp_scope *scope;
    tune_traffic traffic;
    tune_concurrency *concurrency; /* NULL for a new route */
} tune_group;

typedef struct tune_dependency {
    char *name;
    const rsp_config_dependency *configured; /* or NULL */
    /* The first has no route. The configuration's routes come next, in its order. */
    tune_group **groups;
    size_t group_count;
    tune_prefix *prefixes;        /* of the first group */
    tune_traffic traffic;         /* of all groups */
    tune_concurrency concurrency; /* the same */
} tune_dependency;

typedef struct tune_survey {
    const respite_config *config; /* borrowed; or NULL */
    respite_policy *defaults;
    tune_dependency **dependencies; /* by name */
    size_t dependency_count;
    int64_t calls, skipped_lines;
    size_t group_room, prefix_room;
} tune_survey;

/* With a configuration, a call goes to the route that it would take now, whichever it took then. */
respite_code tune_survey_init(tune_survey *survey, const respite_config *config,
                              respite_error *error);

respite_code tune_survey_add(tune_survey *survey, const tune_call *call, respite_error *error);
void tune_survey_end_log(tune_survey *survey);

/* After the last log: adds up each dependency, and splits off the prefixes that stand apart. */
respite_code tune_survey_finish(tune_survey *survey, respite_error *error);

/* Also after a failure. */
void tune_survey_free(tune_survey *survey);

/* Calls a second through one proxy; 0 if the logs cover no time. */
double tune_group_rate(const tune_dependency *dependency, const tune_group *group);

/* The two parts of its route's name. There may be no methods. */
rsp_text tune_group_methods(const tune_group *group);
const char *tune_group_prefix(const tune_group *group);

#endif
