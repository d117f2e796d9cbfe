/* client-cases NAME URL...: runs one case. */
#include "client/cases.h"
#include "policy/settings.h"

#include <respite/config.h>

#include <stdio.h>

char **arguments;

static respite_dependency *open_configured(const char *path)
{
    respite_error error;
    respite_config *config = respite_config_load(path, &error);
    const respite_policy *policy = config ? respite_config_policy(config, "api", &error) : NULL;
    respite_dependency *dependency = policy ? respite_open_policy("api", policy, &error) : NULL;
    respite_config_free(config);
    if (!dependency)
        fail_msg("%s", error.message);
    return dependency;
}

respite_dependency *open_patient(const char *settings)
{
    if (settings[0] == '@')
        return open_configured(settings + 1);
    respite_error error;
    respite_policy *policy = respite_policy_new(
        "timeout.attempt=20s timeout.connect=10s timeout.tls=10s timeout.dns=10s "
        "timeout.ledger=10s retry.min_time=1ms backoff.base=1ms",
        NULL);
    respite_policy *changes = respite_policy_new(settings, &error);
    if (!changes || rsp_policy_overlay(policy, changes, &error))
        fail_msg("%s", error.message);
    respite_dependency *dependency = respite_open_policy("test", policy, &error);
    if (!dependency)
        fail_msg("%s", error.message);
    respite_policy_free(changes);
    respite_policy_free(policy);
    return dependency;
}

int expect(respite_dependency *dependency, respite_request request, respite_outcome outcome,
           respite_reason reason)
{
    respite_response response;
    respite_outcome got = respite_perform(dependency, &request, &response);
    if (got != outcome || response.reason != reason)
        fail_msg("%s (%s): %s %s", respite_outcome_name(got), respite_reason_name(response.reason),
                 response.error.message, response.attempt_count ? response.attempts[0].detail : "");
    int status = response.status;
    respite_response_free(&response);
    return status;
}

void expect_success(respite_dependency *dependency, respite_request request)
{
    expect(dependency, request, RESPITE_SUCCEEDED, RESPITE_REASON_OK);
}

respite_request post(void)
{
    return (respite_request){.url = URL, .body = "pay", .body_size = 3};
}

int main(int argc, char **argv)
{
    const struct CMUnitTest *lists[] = {perform_cases, pool_cases, handle_cases, memory_cases,
                                        script_cases};
    arguments = argv + 2;
    for (size_t i = 0; argc > 2 && i < sizeof lists / sizeof(void *); i++) {
        for (const struct CMUnitTest *test = lists[i]; test->name; test++) {
            const struct CMUnitTest one[] = {*test};
            if (strcmp(test->name, argv[1]) == 0)
                return cmocka_run_group_tests(one, NULL, NULL);
        }
    }
    fputs("usage: client-cases NAME URL...\n", stderr);
    return 2;
}
