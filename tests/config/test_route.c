/* Which route a request takes, however its path is spelled. */
#include "base/random.h"
#include "config/fixture.h"

static void assert_normal(const char *target, const char *expected)
{
    char normal[RSP_MAX_PREFIX + 1];
    normal[rsp_path_normalise(rsp_target_path(rsp_text_of(target)), normal)] = '\0';
    if (strcmp(normal, expected) != 0)
        fail_msg("%s became %s, not %s", target, normal, expected);
}

static void paths_are_normalised(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/", "/"},
        {"", "/"},
        {"/a/b", "/a/b"},
        {"/a/b/", "/a/b/"},
        {"//a///b", "/a/b"},
        {"/a/./b/.", "/a/b/"},
        {"/a/b/..", "/a/"},
        {"/../../a", "/a"},
        {"/a/b/../../c", "/c"},
        {"/a/%2e%2E/b", "/b"},
        {"/a/.../b", "/a/.../b"},
        {"/%61%7e", "/a~"},
        {"/a%2fb", "/a%2Fb"},
        {"/%252F", "/%252F"},
        {"/%zz%4", "/%25zz%254"},
        {"/caf%C3%A9", "/café"},
        {"/a?b=/../c", "/a"},
        {"/a#/../b", "/a"},
        {"http://me:pw@host:1/a/../b?c", "/b"},
        {"HTTP://host", "/"},
        {"http://host?/a", "/"},
        {"/http://host/a", "/http:/host/a"},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++)
        assert_normal(cases[i][0], cases[i][1]);
}

/* The plain way to do it: from the front, with a stack of segments. */
static void push_segment(rsp_buffer *path, const char *name)
{
    if (strcmp(name, "..") == 0 && path->size > 0)
        path->size = (size_t)((char *)memrchr(path->data, '/', path->size) - path->data);
    else if (name[0] != '\0' && name[0] != '.')
        rsp_buffer_printf(path, "/%s", name);
}

static void long_random_paths_agree_with_a_stack(void **state)
{
    (void)state;
    static const char *const pieces[][2] = {
        {"a", "a"},         {"%62cdefghijklmnopqrstuvwxyz", "bcdefghijklmnopqrstuvwxyz"},
        {"x%2fy", "x%2Fy"}, {"", ""},
        {".", "."},         {"..", ".."},
        {".%2E", ".."},
    };
    rsp_random random = {1};
    for (int round = 0; round < 500; round++) {
        rsp_buffer typed = {0};
        rsp_buffer expected = {0};
        for (int64_t n = rsp_random_between(&random, 0, 2000); n > 0; n--) {
            const char *const *piece = pieces[rsp_random_next(&random) % RSP_COUNT(pieces)];
            rsp_buffer_printf(&typed, "/%s", piece[0]);
            push_segment(&expected, piece[1]);
        }
        rsp_buffer_puts(&typed, "/end");
        rsp_buffer_puts(&expected, "/end");
        if (expected.size > RSP_MAX_PREFIX)
            expected.data[RSP_MAX_PREFIX] = '\0';
        assert_normal(typed.data, expected.data);
        rsp_buffer_free(&typed);
        rsp_buffer_free(&expected);
    }
}

static void assert_route(const respite_config *config, const char *method, const char *target,
                         const char *expected)
{
    const rsp_route *route =
        rsp_route_match(&config->dependencies[0], rsp_text_of(method), rsp_text_of(target));
    if (strcmp(route ? route->shown : "none", expected) != 0)
        fail_msg("%s %s took %s, not %s", method, target, route ? route->shown : "none", expected);
}

static void the_first_match_wins(void **state)
{
    (void)state;
    respite_config *config = config_of("dependencies: {a: {routes: [\n"
                                       "  {prefix: /r/, methods: [get, HEAD]}, {prefix: /r/x},\n"
                                       "  {prefix: //caf%c3%a9}, {methods: DELETE}]}}");
    assert_route(config, "GET", "/r/x", "GET,HEAD /r/");
    assert_route(config, "PUT", "/r/xy", "/r/x");
    assert_route(config, "GET", "/r", "none");
    assert_route(config, "GET", "/R/", "none");
    assert_route(config, "GET", "/r/../other", "none");
    assert_route(config, "GET", "/café", "//caf%c3%a9");
    assert_route(config, "DELETE", "*", "DELETE /");
    respite_config_free(config);
}

static void no_spelling_of_a_write_avoids_enforce(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "/v1/charges/",
        "/v1/charges",
        "/v1/%63harges/?a",
        "//v1//charges/",
        "/open/../v1/charges",
        "/open/%2e%2e/v1/charges",
        "http://x/v1/charges/",
        "/V1/Charges/",
        "/v1%2Fcharges/",
        "/v1\\charges/",
        "/v1%5ccharges/",
        "/v1;a=b/charges;c",
        "/open/..;/v1/charges",
        "/open/..%2fv1/charges",
        "/v1//../charges/",
        "//host/v1/charges",
        "/v1/charges/a%2F..%2F..%2Fb",
        "/OPEN;x/..%2FV1\\charges",
    };
    respite_config *config =
        config_of("dependencies: {a: {routes: [{prefix: /open/}, {prefix: /v1/charges/search},\n"
                  "  {prefix: /v1/charges/, idempotency: {keys: enforce}}]}}");
    for (size_t i = 0; i < RSP_COUNT(spellings); i++)
        assert_route(config, "POST", spellings[i], "/v1/charges/");
    assert_route(config, "POST", "/v1/charges/search", "/v1/charges/search");
    assert_route(config, "POST", "/open/a%2Fb;c", "/open/");
    assert_route(config, "POST", "/v1/refunds", "none");
    assert_route(config, "GET", "/V1/Charges/", "none");
    respite_config_free(config);
}

static void no_spelling_borrows_a_route_that_is_exempt(void **state)
{
    (void)state;
    respite_config *config = config_of("dependencies: {a: {idempotency.keys: enforce,\n"
                                       "  routes: [{prefix: /open/, idempotency.keys: none}]}}");
    assert_route(config, "POST", "/open/a", "/open/");
    assert_route(config, "POST", "/open/..;/charges", "none");
    assert_route(config, "PATCH", "/open/..%2Fcharges", "none");
    respite_config_free(config);
}

static const char guarded[] = "dependencies: {a: {url: 'http://a', routes: [\n"
                              "  {prefix: /pay, idempotency.keys: enforce, timeout.attempt: 1s},\n"
                              "  {prefix: /own, breaker.open: 1s},\n"
                              "  {prefix: /low, limit.priority: low}]}}";

static void a_copy_of_a_policy_follows_its_routes(void **state)
{
    (void)state;
    respite_config *config = config_of(guarded);
    respite_policy *copy = respite_policy_copy(respite_config_policy(config, "a", NULL), NULL);
    respite_config_free(config);
    assert_int_equal(respite_policy_set(copy, "retry.attempts", "7", NULL), RESPITE_OK);

    rsp_request_policy chosen;
    rsp_request_policy_choose(&chosen, copy, NULL, rsp_text_of("POST"), rsp_text_of("/pay/1"));
    assert_int_equal(chosen.policy->idempotency.keys, RSP_KEYS_ENFORCE);
    assert_int_equal(chosen.policy->retry.attempts, 7);
    assert_true(copy->routes[1].policy->route.own_breaker);
    assert_false(copy->routes[1].policy->route.own_limits);
    assert_false(copy->routes[2].policy->route.own_limits);
    respite_policy_free(copy);
}

static void a_calls_own_policy_keeps_the_guards_that_it_does_not_set(void **state)
{
    (void)state;
    respite_config *config = config_of(guarded);
    const respite_policy *usual = respite_config_policy(config, "a", NULL);
    respite_policy *own = respite_policy_new("timeout.attempt=10s", NULL);
    rsp_request_policy chosen;
    rsp_request_policy_choose(&chosen, usual, own, rsp_text_of("POST"), rsp_text_of("/pay"));
    assert_int_equal(chosen.policy->timeout.attempt, 10 * RESPITE_SECOND);
    assert_int_equal(chosen.policy->idempotency.keys, RSP_KEYS_ENFORCE);
    assert_string_equal(chosen.policy->url.items[0], "http://a");

    assert_int_equal(respite_policy_set(own, "idempotency.keys", "none", NULL), RESPITE_OK);
    rsp_request_policy_choose(&chosen, usual, own, rsp_text_of("POST"), rsp_text_of("/pay"));
    assert_int_equal(chosen.policy->idempotency.keys, RSP_KEYS_NONE);
    respite_policy_free(own);
    respite_config_free(config);
}

static void reconfigure_from(respite_dependency *dependency, const char *prefix, const char *method)
{
    setenv("PREFIX", prefix, 1);
    setenv("METHOD", method, 1);
    respite_config *config =
        config_of("dependencies: {a: {routes: [{prefix: '${PREFIX}', methods: '${METHOD}'}]}}");
    assert_int_equal(
        respite_reconfigure(dependency, respite_config_policy(config, "a", NULL), NULL),
        RESPITE_OK);
    respite_config_free(config);
    assert_non_null(rsp_route_find(respite_dependency_policy(dependency), rsp_text_of(method),
                                   rsp_text_of(prefix)));
}

static void a_route_that_only_the_environment_changed_is_a_new_one(void **state)
{
    (void)state;
    respite_dependency *dependency = respite_open("a", NULL, NULL);
    reconfigure_from(dependency, "/old", "POST");
    reconfigure_from(dependency, "/new", "POST");
    reconfigure_from(dependency, "/new", "PUT");
    respite_close(dependency);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_normalised),
        cmocka_unit_test(long_random_paths_agree_with_a_stack),
        cmocka_unit_test(the_first_match_wins),
        cmocka_unit_test(a_route_that_only_the_environment_changed_is_a_new_one),
        cmocka_unit_test(no_spelling_of_a_write_avoids_enforce),
        cmocka_unit_test(no_spelling_borrows_a_route_that_is_exempt),
        cmocka_unit_test(a_copy_of_a_policy_follows_its_routes),
        cmocka_unit_test(a_calls_own_policy_keeps_the_guards_that_it_does_not_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
