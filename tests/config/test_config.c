/* What a configuration holds once it is read. */
#include "config/fixture.h"

static void assert_setting(const respite_policy *policy, const char *name, const char *expected)
{
    char value[256];
    assert_true(respite_policy_get(policy, name, value, sizeof value) >= 0);
    assert_string_equal(value, expected);
}

static const char layers[] = "defaults:\n"
                             "  timeout: {attempt: 1s, connect: 50ms}\n"
                             "dependencies:\n"
                             "  tax:\n"
                             "  pay:\n"
                             "    retry.attempts: 2\n"
                             "    routes:\n"
                             "      - {prefix: /slow, timeout: {attempt: 20s}}\n";

static void each_layer_overrides_the_last_and_defaults_follow(void **state)
{
    (void)state;
    respite_config *config = config_of(layers);
    assert_string_equal(respite_config_name(config, 1), "pay");
    assert_null(respite_config_name(config, 2));
    assert_setting(respite_config_policy(config, "tax", NULL), "timeout.total", "3.3s");
    assert_setting(respite_config_policy(config, "pay", NULL), "timeout.total", "2.1s");
    const respite_policy *slow = respite_config_route(config, "pay", "GET", "/slow/1", NULL);
    assert_setting(slow, "timeout.total", "40.1s");
    assert_setting(slow, "timeout.headers", "15s");
    assert_setting(slow, "timeout.connect", "50ms");

    const rsp_scope *scope = &config->dependencies[1].routes[0].scope;
    assert_int_equal(rsp_scope_line(scope, "timeout.connect"), 2);
    assert_int_equal(rsp_scope_line(scope, "retry.attempts"), 6);
    assert_int_equal(rsp_scope_line(scope, "timeout.attempt"), 8);
    assert_int_equal(rsp_scope_line(scope, "timeout.total"), 0);

    respite_error error;
    assert_null(respite_config_policy(config, "pai", &error));
    assert_holds(error.message, "did you mean \"pay\"?");
    respite_config_free(config);
}

static void flags_beat_every_layer(void **state)
{
    (void)state;
    respite_policy *flags = respite_policy_new("timeout.attempt=3s", NULL);
    respite_config *config = rsp_config_parse("r.yaml", rsp_text_of(layers), flags, NULL);
    const rsp_scope *scope = &config->dependencies[1].routes[0].scope;
    assert_setting(scope->policy, "timeout.total", "6.1s");
    assert_int_equal(rsp_scope_line(scope, "timeout.attempt"), 0);
    respite_config_free(config);
    respite_policy_free(flags);
}

static void relative_paths_start_at_the_file(void **state)
{
    (void)state;
    respite_config *config = config_of("ledger: keys.db\n"
                                       "admin: unix:admin.sock\n"
                                       "dependencies:\n"
                                       "  a:\n"
                                       "    url: [unix:a.sock, unix:/run/b.sock, 'http://c']\n"
                                       "    tls: {ca: ../ca.pem, cert: /etc/c.pem, key: none}\n");
    const respite_policy *policy = config->dependencies[0].scope.policy;
    assert_string_equal(config->ledger, "etc/keys.db");
    assert_string_equal(config->admin.path, "etc/admin.sock");
    assert_setting(policy, "url", "unix:etc/a.sock,unix:/run/b.sock,http://c");
    assert_string_equal(policy->tls.ca, "etc/../ca.pem");
    assert_string_equal(policy->tls.cert, "/etc/c.pem");
    assert_null(policy->tls.key);

    assert_false(rsp_config_set(config, "ledger", "other.db", NULL));
    assert_string_equal(config->ledger, "other.db");
    respite_config_free(config);

    config = config_of("{ledger: 'postgresql://db/keys', dependencies: {a: }}");
    assert_string_equal(config->ledger, "postgresql://db/keys");
    respite_config_free(config);
}

static void listen_addresses(void **state)
{
    (void)state;
    static const struct {
        const char *text, *host;
        int port;
    } cases[] = {
        {"127.0.0.1:80", "127.0.0.1", 80},
        {"localhost:65535", "localhost", 65535},
        {"[::1]:8000", "::1", 8000},
        {"[fe80::1%lo]:0", "fe80::1%lo", 0},
        {"8000"},
        {":8000"},
        {"::1:8000"},
        {"[::1]"},
        {"[x]:1"},
        {"a:65536"},
        {"a:"},
        {"a:-1"},
        {"http://a:80"},
        {"unix:"},
        {""},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        respite_config *config = rsp_config_single("a", cases[i].text, "http://b", NULL, NULL);
        assert_int_equal(config != NULL, cases[i].host != NULL);
        if (config) {
            assert_string_equal(config->dependencies[0].listen.host, cases[i].host);
            assert_int_equal(config->dependencies[0].listen.port, cases[i].port);
            assert_false(rsp_config_check_servable(config, NULL));
        }
        respite_config_free(config);
    }
}

static void the_proxy_needs_more_than_check_does(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"dependencies:\n a: {url: 'http://a'}", "r.yaml:2: no dependency has a `listen`"},
        {"dependencies:\n a: {listen: 'a:1'}", "r.yaml:2: a: has `listen`, but no `url`"},
        {"admin: a:1\ndependencies:\n a: {listen: 'a:1', url: 'http://a'}",
         "r.yaml:3: a:1 is used twice"},
        {"dependencies:\n a: {listen: 'a:1', url: 'http://a', routes: [{prefix: /a},\n"
         "  {prefix: /b, idempotency.keys: enforce}]}",
         "r.yaml:3: a: `idempotency.keys: enforce` needs a `ledger`"},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        respite_error error;
        respite_config *config = config_of(cases[i][0]);
        assert_int_equal(rsp_config_check_servable(config, &error), RESPITE_ERROR_INVALID);
        assert_holds(error.message, cases[i][1]);
        respite_config_free(config);
    }
}

static void assert_not_leaked(const char *key, const char *value)
{
    rsp_buffer text = {0};
    rsp_buffer_printf(&text, "dependencies: {a: {%s: %s}}", key, value);
    respite_error error = {0};
    respite_config_free(rsp_config_parse("r.yaml", rsp_buffer_text(&text), NULL, &error));
    assert_null(strstr(error.message, "hunter2"));
    assert_null(strstr(error.message, "YAML"));
    rsp_buffer_free(&text);
}

static void no_error_shows_a_value_from_the_environment(void **state)
{
    (void)state;
    static const char *const values[] = {"hunter2", "503,hunter2", "a\"hunter2\" \x01 hunter2",
                                         "http://me:hunter2@host/{id}", "phunter2"};
    static const char *const others[] = {"listen", "calls", "rate", "workers", "server_idle"};
    for (size_t v = 0; v < RSP_COUNT(values); v++) {
        setenv("S", values[v], 1);
        for (size_t i = 0; i < rsp_setting_count + RSP_COUNT(others); i++) {
            const char *key =
                i < rsp_setting_count ? rsp_settings[i].name : others[i - rsp_setting_count];
            assert_not_leaked(key, "'${S}'");
            assert_not_leaked(key, "['${S}']");
        }
        assert_not_leaked("routes", "[{prefix: '${S}'}]");
        assert_not_leaked("routes", "[{methods: '${S}'}]");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_layer_overrides_the_last_and_defaults_follow),
        cmocka_unit_test(flags_beat_every_layer),
        cmocka_unit_test(relative_paths_start_at_the_file),
        cmocka_unit_test(listen_addresses),
        cmocka_unit_test(the_proxy_needs_more_than_check_does),
        cmocka_unit_test(no_error_shows_a_value_from_the_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
