/* Where a command that makes one call gets its policy, and its caller's deadline. */
#include "cli/policy_source.h"

#include "config/config.h"
#include "http/names.h"
#include "http/route.h"
#include "policy/settings.h"

#include <respite/http.h>

#include <stdlib.h>

/* Copies a string that may be NULL. Returns false if memory ran out. */
static bool copy(const char *string, char **kept)
{
    *kept = string ? strdup(string) : NULL;
    return *kept || !string;
}

static respite_code from_preset(const cli_policy_source *source, cli_policy *loaded,
                                respite_error *error)
{
    loaded->policy = respite_policy_new(NULL, error);
    if (!loaded->policy || !copy(source->dependency, &loaded->dependency))
        return rsp_fail_memory(error);
    respite_code code = respite_policy_set(loaded->policy, "preset", source->preset, error);
    return code == RESPITE_OK ? rsp_policy_overlay(loaded->policy, source->flags, error) : code;
}

static const respite_policy *find_policy(const cli_policy_source *source,
                                         const respite_config *config, const char *name,
                                         respite_error *error)
{
    const respite_policy *policy = respite_config_policy(config, name, error);
    if (!policy || !source->target)
        return policy;
    rsp_text path = rsp_text_of(source->target);
    if (source->is_from_url)
        path = rsp_routed_path(policy, rsp_text_of(source->method), path);
    return respite_config_route(config, name, source->method, path.data, error);
}

static respite_code from_config(const cli_policy_source *source, const respite_config *config,
                                cli_policy *loaded, respite_error *error)
{
    if (!source->dependency && config->dependency_count > 1)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "%s has %zu dependencies: choose one, as in --dependency %s", source->file,
                        config->dependency_count, config->dependencies[0].name);
    const char *name = source->dependency ? source->dependency : config->dependencies[0].name;
    const respite_policy *policy = find_policy(source, config, name, error);
    if (!policy)
        return RESPITE_ERROR_INVALID;
    loaded->policy = respite_policy_copy(policy, error);
    if (!loaded->policy || !copy(name, &loaded->dependency) ||
        !copy(config->ledger, &loaded->ledger))
        return rsp_fail_memory(error);
    return RESPITE_OK;
}

static respite_code from_file(const cli_policy_source *source, cli_policy *loaded,
                              respite_error *error)
{
    respite_config *config = rsp_config_load(source->file, source->flags, error);
    respite_code code = config ? from_config(source, config, loaded, error) : RESPITE_ERROR_INVALID;
    respite_config_free(config);
    return code;
}

respite_code cli_policy_load(const cli_policy_source *source, cli_policy *loaded,
                             respite_error *error)
{
    *loaded = (cli_policy){0};
    respite_code code =
        source->file ? from_file(source, loaded, error) : from_preset(source, loaded, error);
    if (code == RESPITE_OK)
        code = respite_policy_set(loaded->policy, "budget.enabled", "false", error);
    if (code == RESPITE_OK)
        code = respite_policy_set(loaded->policy, "breaker.enabled", "false", error);
    if (code == RESPITE_OK)
        code = rsp_policy_check(loaded->policy, error);
    if (code != RESPITE_OK)
        cli_policy_free(loaded);
    return code;
}

void cli_policy_free(cli_policy *loaded)
{
    respite_policy_free(loaded->policy);
    free(loaded->dependency);
    free(loaded->ledger);
    *loaded = (cli_policy){0};
}

respite_time cli_callers_deadline(respite_time now)
{
    const char *value = getenv(CLI_TIMEOUT_VARIABLE);
    return value ? respite_read_deadline(RESPITE_NEVER, RSP_HEADER_TIMEOUT, value, now)
                 : RESPITE_NEVER;
}
