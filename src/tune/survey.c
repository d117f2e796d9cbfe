#include "tune/survey.h"

#include "config/route.h"

#include <stdlib.h>

#define MAX_PREFIXES 1000 /* of 18 KiB each */
#define MAX_NEW_ROUTES 4  /* of one dependency */

respite_code tune_survey_init(tune_survey *survey, const respite_config *config,
                              respite_error *error)
{
    *survey = (tune_survey){.config = config,
                            .defaults = respite_policy_new(NULL, error),
                            .group_room = TUNE_MAX_GROUPS,
                            .prefix_room = MAX_PREFIXES};
    return survey->defaults ? RESPITE_OK : RESPITE_ERROR_MEMORY;
}

static tune_group *add_group(tune_survey *survey, tune_dependency *dependency, const char *route,
                             const rsp_scope *scope, respite_error *error)
{
    if (survey->group_room == 0) {
        rsp_fail(error, RESPITE_ERROR_INVALID,
                 "the logs are past the limit of %d dependencies and routes", TUNE_MAX_GROUPS);
        return NULL;
    }
    survey->group_room--;
    tune_group **groups =
        reallocarray(dependency->groups, dependency->group_count + 1, sizeof(tune_group *));
    if (groups)
        dependency->groups = groups;
    tune_group *group = groups ? calloc(1, sizeof *group) : NULL;
    if (!group || (route && !(group->route = strdup(route)))) {
        free(group);
        rsp_fail_memory(error);
        return NULL;
    }
    group->scope = scope;
    return groups[dependency->group_count++] = group;
}

static bool add_first_groups(tune_survey *survey, tune_dependency *dependency, respite_error *error)
{
    const rsp_config_dependency *configured = dependency->configured;
    if (!add_group(survey, dependency, NULL, configured ? &configured->scope : NULL, error))
        return false;
    for (size_t i = 0; configured && i < configured->route_count; i++) {
        const rsp_route *route = &configured->routes[i];
        if (!add_group(survey, dependency, route->shown, &route->scope, error))
            return false;
    }
    return true;
}

static tune_dependency *add_dependency(tune_survey *survey, size_t at, const char *name,
                                       respite_error *error)
{
    size_t count = survey->dependency_count;
    tune_dependency **all =
        reallocarray(survey->dependencies, count + 1, sizeof(tune_dependency *));
    if (all)
        survey->dependencies = all;
    tune_dependency *added = all ? calloc(1, sizeof *added) : NULL;
    if (!added || !(added->name = strdup(name))) {
        free(added);
        rsp_fail_memory(error);
        return NULL;
    }
    memmove(all + at + 1, all + at, (count - at) * sizeof(tune_dependency *));
    all[at] = added;
    survey->dependency_count++;
    added->configured = survey->config ? rsp_config_find(survey->config, name, NULL) : NULL;
    return add_first_groups(survey, added, error) ? added : NULL;
}

static tune_dependency *dependency_of(tune_survey *survey, const char *name, respite_error *error)
{
    size_t low = 0;
    size_t high = survey->dependency_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = strcmp(survey->dependencies[middle]->name, name);
        if (order == 0)
            return survey->dependencies[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return add_dependency(survey, low, name, error);
}

static tune_group *group_of(tune_survey *survey, tune_dependency *dependency, const tune_call *call,
                            respite_error *error)
{
    const rsp_config_dependency *configured = dependency->configured;
    if (configured) {
        const rsp_route *route =
            rsp_route_match(configured, rsp_text_of(call->method), rsp_text_of(call->path));
        return dependency->groups[route ? route - configured->routes + 1 : 0];
    }
    if (!*call->route)
        return dependency->groups[0];
    for (size_t i = 1; i < dependency->group_count; i++) {
        if (strcmp(dependency->groups[i]->route, call->route) == 0)
            return dependency->groups[i];
    }
    return add_group(survey, dependency, call->route, NULL, error);
}

respite_code tune_survey_add(tune_survey *survey, const tune_call *call, respite_error *error)
{
    tune_dependency *dependency = dependency_of(survey, call->dependency, error);
    tune_group *group = dependency ? group_of(survey, dependency, call, error) : NULL;
    if (!group)
        return error->code;
    survey->calls++;
    const respite_policy *policy = group->scope ? group->scope->policy : survey->defaults;
    tune_traffic_add(&group->traffic, call, policy);
    tune_concurrency_add(&dependency->concurrency, call->ended, call->duration);
    if (!group->route)
        return tune_prefixes_add(&dependency->prefixes, call, policy, &survey->prefix_room)
                   ? RESPITE_OK
                   : rsp_fail_memory(error);
    if (!group->concurrency && !(group->concurrency = calloc(1, sizeof *group->concurrency)))
        return rsp_fail_memory(error);
    tune_concurrency_add(group->concurrency, call->ended, call->duration);
    return RESPITE_OK;
}

void tune_survey_end_log(tune_survey *survey)
{
    for (size_t i = 0; i < survey->dependency_count; i++) {
        tune_dependency *dependency = survey->dependencies[i];
        tune_concurrency_flush(&dependency->concurrency);
        for (size_t j = 0; j < dependency->group_count; j++) {
            if (dependency->groups[j]->concurrency)
                tune_concurrency_flush(dependency->groups[j]->concurrency);
        }
    }
}

static bool add_new_routes(tune_survey *survey, tune_dependency *dependency, respite_error *error)
{
    tune_group *rest = dependency->groups[0];
    char prefix[TUNE_PREFIX_SIZE];
    tune_traffic apart;
    for (int i = 0; i < MAX_NEW_ROUTES &&
                    tune_prefixes_split(dependency->prefixes, &rest->traffic, prefix, &apart);
         i++) {
        tune_group *group = add_group(survey, dependency, prefix, rest->scope, error);
        if (!group)
            return false;
        group->is_new = true;
        group->traffic = apart;
    }
    return true;
}

respite_code tune_survey_finish(tune_survey *survey, respite_error *error)
{
    for (size_t i = 0; i < survey->dependency_count; i++) {
        tune_dependency *dependency = survey->dependencies[i];
        for (size_t j = 0; j < dependency->group_count; j++)
            tune_traffic_merge(&dependency->traffic, &dependency->groups[j]->traffic);
        if (!add_new_routes(survey, dependency, error))
            return error->code;
    }
    return RESPITE_OK;
}

static void free_dependency(tune_dependency *dependency)
{
    for (size_t i = 0; i < dependency->group_count; i++) {
        free(dependency->groups[i]->route);
        free(dependency->groups[i]->concurrency);
        free(dependency->groups[i]);
    }
    tune_prefixes_free(dependency->prefixes);
    free(dependency->groups);
    free(dependency->name);
    free(dependency);
}

void tune_survey_free(tune_survey *survey)
{
    for (size_t i = 0; i < survey->dependency_count; i++)
        free_dependency(survey->dependencies[i]);
    free(survey->dependencies);
    respite_policy_free(survey->defaults);
}

double tune_group_rate(const tune_dependency *dependency, const tune_group *group)
{
    double seconds = (double)dependency->concurrency.span / RESPITE_SECOND;
    return seconds > 0 ? (double)tune_traffic_sent(&group->traffic) / seconds : 0;
}

rsp_text tune_group_methods(const tune_group *group)
{
    size_t size = strcspn(group->route, " /$");
    return (rsp_text){group->route, group->route[size] == ' ' ? size : 0};
}

const char *tune_group_prefix(const tune_group *group)
{
    size_t size = tune_group_methods(group).size;
    return group->route + (size > 0 ? size + 1 : 0);
}
