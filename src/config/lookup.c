/* Finding dependencies and their policies in a configuration. */
#include "config/route.h"

#include <stdio.h>
#include <stdlib.h>

static int compare_name(const void *name, const void *dependency)
{
    return strcmp(name, (*(rsp_config_dependency *const *)dependency)->name);
}

rsp_suggestion rsp_config_suggest(const respite_config *config, const char *typed)
{
    rsp_nearest nearest = {.typed = typed};
    for (size_t i = 0; i < config->dependency_count; i++)
        rsp_nearest_offer(&nearest, config->dependencies[i].name);
    rsp_suggestion suggestion = {""};
    if (rsp_nearest_if_close(&nearest))
        snprintf(suggestion.text, sizeof suggestion.text, "; did you mean \"%s\"?", nearest.best);
    return suggestion;
}

const rsp_config_dependency *rsp_config_find(const respite_config *config, const char *name,
                                             respite_error *error)
{
    rsp_config_dependency *const *found = bsearch(name, config->by_name, config->dependency_count,
                                                  sizeof(rsp_config_dependency *), compare_name);
    if (found)
        return *found;
    if (error)
        rsp_fail(error, RESPITE_ERROR_INVALID, "%s has no dependency %s%s",
                 config->path ? config->path : "the configuration",
                 rsp_quote(rsp_text_of(name)).text, rsp_config_suggest(config, name).text);
    return NULL;
}

const char *respite_config_name(const respite_config *config, size_t index)
{
    return config && index < config->dependency_count ? config->dependencies[index].name : NULL;
}

const respite_policy *respite_config_policy(const respite_config *config, const char *name,
                                            respite_error *error)
{
    if (!config || !name) {
        rsp_fail(error, RESPITE_ERROR_INVALID, "a configuration and a name are needed");
        return NULL;
    }
    const rsp_config_dependency *dependency = rsp_config_find(config, name, error);
    return dependency ? dependency->scope.policy : NULL;
}

const respite_policy *respite_config_route(const respite_config *config, const char *name,
                                           const char *method, const char *target,
                                           respite_error *error)
{
    if (!config || !name || !method || !target) {
        rsp_fail(error, RESPITE_ERROR_INVALID,
                 "a configuration, a name, a method and a target are needed");
        return NULL;
    }
    const rsp_config_dependency *dependency = rsp_config_find(config, name, error);
    if (!dependency)
        return NULL;
    return rsp_route_policy(dependency,
                            rsp_route_match(dependency, rsp_text_of(method), rsp_text_of(target)));
}
