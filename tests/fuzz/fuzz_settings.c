/*
 * Lines of NAME=VALUE. A refused value changes nothing and is explained, an accepted one reads back
 * as it is shown, and no policy has a wait without a bound.
 */
#include "fuzz/fuzz.h"
#include "policy/settings.h"

static char *describe(const respite_policy *policy)
{
    rsp_buffer out = {0};
    for (size_t i = 0; i < rsp_setting_count; i++) {
        rsp_policy_show(policy, &rsp_settings[i], &out);
        rsp_buffer_puts(&out, "\n");
    }
    return rsp_buffer_take(&out);
}

static void require_alike(const respite_policy *a, const respite_policy *b)
{
    char *first = describe(a);
    char *second = describe(b);
    REQUIRE(first && second && strcmp(first, second) == 0);
    free(first);
    free(second);
}

static void require_bounded(const respite_policy *policy)
{
    const respite_time waits[] = {
        policy->timeout.queue,   policy->timeout.dns,     policy->timeout.connect,
        policy->timeout.tls,     policy->timeout.headers, policy->timeout.stall,
        policy->timeout.attempt, policy->timeout.total,   policy->timeout.idle,
        policy->timeout.ledger,
    };
    for (size_t i = 0; i < RSP_COUNT(waits); i++)
        REQUIRE(waits[i] > 0 && waits[i] < RESPITE_NEVER);
    REQUIRE(policy->retry.attempts >= 1 && rsp_policy_plan(policy) >= policy->timeout.attempt);
}

static bool may_be_masked(const rsp_setting *setting)
{
    return setting->type == RSP_TYPE_HEADERS || setting->type == RSP_TYPE_URL_TEMPLATE;
}

static void require_round_trip(respite_policy *policy, const rsp_setting *setting)
{
    rsp_buffer shown = {0};
    rsp_buffer again = {0};
    rsp_policy_show(policy, setting, &shown);
    const char *value = rsp_buffer_text(&shown).data;
    REQUIRE(respite_policy_set(policy, setting->name, value, NULL) == RESPITE_OK);
    rsp_policy_show(policy, setting, &again);
    REQUIRE(fuzz_same(rsp_buffer_text(&shown), rsp_buffer_text(&again)));
    rsp_buffer_free(&shown);
    rsp_buffer_free(&again);
}

static bool try_line(respite_policy *policy, rsp_text line)
{
    char *name = fuzz_string(rsp_text_split(&line, '='));
    char *value = fuzz_string(line);
    respite_error error = {0};
    bool accepted = respite_policy_set(policy, name, value, &error) == RESPITE_OK;
    if (!accepted)
        REQUIRE(error.message[0] && rsp_text_is_field_value(rsp_text_of(error.message)));
    else if (!may_be_masked(rsp_setting_find(name, NULL)))
        require_round_trip(policy, rsp_setting_find(name, NULL));
    require_bounded(policy);
    free(name);
    free(value);
    return accepted;
}

/* Stops at the first line that is refused. */
static void try_lines(respite_policy *policy, rsp_text rest)
{
    while (rest.size > 0) {
        rsp_text line = rsp_text_split(&rest, '\n');
        respite_policy *before = respite_policy_copy(policy, NULL);
        REQUIRE(before);
        if (!try_line(policy, line)) {
            require_alike(policy, before);
            rest.size = 0;
        }
        respite_policy_free(before);
    }
}

static void try_as_one_string(rsp_text text)
{
    char *string = fuzz_string(text);
    respite_policy *policy = respite_policy_new(string, NULL);
    if (policy)
        require_bounded(policy);
    respite_policy_free(policy);
    free(string);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    respite_policy *policy = respite_policy_new("", NULL);
    REQUIRE(policy);
    try_lines(policy, fuzz_text(data, size));
    respite_policy_free(policy);
    try_as_one_string(fuzz_text(data, size));
    return 0;
}
