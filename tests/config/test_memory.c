/* Each allocation fails in turn: the result is the right one, or an error that says why. */
#include "config/fixture.h"
#include "support/failing_alloc.h"

#include <stdio.h>
#include <unistd.h>

static const char everything[] =
    "admin: unix:admin.sock\n"
    "ledger: keys.db\n"
    "defaults: &shared {timeout: {attempt: 1s}, tls: {ca: ca.pem}}\n"
    "dependencies:\n"
    "  tax: {<<: *shared, calls: [pay]}\n"
    "  pay:\n"
    "    listen: '[::1]:8002'\n"
    "    url: [unix:pay.sock, 'http://b']\n"
    "    routes:\n"
    "      - prefix: /v1/charges\n"
    "        methods: [POST, PATCH]\n"
    "        idempotency: {keys: enforce}\n"
    "        reconcile: {url: 'http://b/{id}', headers: ['Authorization: ${TOKEN}']}\n";

static void loading_a_file(void **state)
{
    (void)state;
    char path[] = "/tmp/respite-config-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, everything, strlen(everything)), strlen(everything));
    close(file);
    setenv("TOKEN", "t", 1);

    long n = 0;
    for (; n == 0 || allocation_has_failed(); n++) {
        respite_error error = {0};
        fail_allocation(n);
        respite_config *config = respite_config_load(path, &error);
        if (config && rsp_config_check_servable(config, &error) == RESPITE_OK) {
            const respite_policy *policy =
                respite_config_route(config, "pay", "POST", "/v1/charges", NULL);
            assert_string_equal(policy->reconcile.headers.items[0], "Authorization: t");
            assert_string_equal(policy->url.items[0], "unix:/tmp/pay.sock");
        }
        assert_int_equal(error.code, allocation_has_failed() ? RESPITE_ERROR_MEMORY : RESPITE_OK);
        respite_config_free(config);
    }
    fail_allocation(NO_ALLOCATION);
    unlink(path);
    assert_true(n > 50);
}

static void building_one_from_flags(void **state)
{
    (void)state;
    respite_policy *flags = respite_policy_new("idempotency.scope=X-Tenant", NULL);
    for (long n = 0; n == 0 || allocation_has_failed(); n++) {
        respite_error error = {0};
        fail_allocation(n);
        respite_config *config = rsp_config_single("a", "a:1", "http://b", flags, &error);
        if (config && rsp_config_set(config, "ledger", "keys.db", &error) == RESPITE_OK)
            assert_string_equal(config->ledger, "keys.db");
        assert_int_equal(error.code, allocation_has_failed() ? RESPITE_ERROR_MEMORY : RESPITE_OK);
        respite_config_free(config);
    }
    fail_allocation(NO_ALLOCATION);
    respite_policy_free(flags);
}

static void matching_a_route_allocates_nothing(void **state)
{
    (void)state;
    setenv("TOKEN", "t", 1);
    respite_config *config = config_of(everything);
    fail_allocation(0);
    const respite_policy *policy =
        respite_config_route(config, "pay", "POST", "/V1;/charges", NULL);
    assert_false(allocation_has_failed());
    fail_allocation(NO_ALLOCATION);
    assert_int_equal(policy->idempotency.keys, RSP_KEYS_ENFORCE);
    respite_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_a_file),
        cmocka_unit_test(building_one_from_flags),
        cmocka_unit_test(matching_a_route_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
