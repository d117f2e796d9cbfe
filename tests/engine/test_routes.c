/* A route's own breaker and limits, and priorities. */
#include "config/fixture.h"
#include "engine/rig.h"

#include <stdio.h>

static respite_config *config;

static void configure(const char *routes)
{
    char text[512];
    snprintf(text, sizeof text,
             "dependencies: {api: {url: 'http://api', retry.attempts: 1, limit.concurrency: 2,"
             " limit.queue: 2, routes: [%s]}}",
             routes);
    respite_config_free(config);
    config = config_of(text);
    assert_int_equal(
        respite_reconfigure(dependency, respite_config_policy(config, "api", NULL), NULL),
        RESPITE_OK);
}

static int close_all(void **state)
{
    respite_config_free(config);
    config = NULL;
    return rig_close(state);
}

static respite_action ask(respite_call *call, const char *path)
{
    respite_begin_at(call, dependency, READ, now);
    respite_set_policy(call, respite_config_route(config, "api", "GET", path, NULL));
    return respite_poll(call, now).action;
}

static respite_reason play_at(const char *path, respite_result result)
{
    respite_call call;
    ask(&call, path);
    finish(&call, 0, result);
    respite_cancel(&call, now);
    return respite_call_reason(&call);
}

static void a_routes_breaker_is_its_own_and_outlasts_a_reload(void **state)
{
    (void)state;
    rig_open("");
    configure("{prefix: /a, breaker.min_attempts: 3}");
    for (int i = 0; i < 3; i++)
        assert_int_equal(play_at("/a", RESPITE_LOST), RESPITE_REASON_ATTEMPTS);
    configure("{prefix: /b, breaker.min_attempts: 3}, {prefix: /a, breaker.min_attempts: 9}");
    assert_int_equal(play_at("/a", RESPITE_HEALTHY), RESPITE_REASON_BREAKER);
    assert_int_equal(play_at("/b", RESPITE_HEALTHY), RESPITE_REASON_OK);
    assert_int_equal(play_at("/", RESPITE_HEALTHY), RESPITE_REASON_OK);
    respite_force_breaker(dependency, RESPITE_BREAKER_FORCED_OPEN);
    assert_int_equal(play_at("/b", RESPITE_HEALTHY), RESPITE_REASON_BREAKER);
}

static void a_routes_limit_stands_under_the_ceiling(void **state)
{
    (void)state;
    rig_open("");
    configure("{prefix: /narrow, limit.concurrency: 1}, {prefix: /wide, limit.concurrency: 50}");
    respite_call calls[4];
    assert_int_equal(ask(&calls[0], "/narrow"), RESPITE_ACTION_ATTEMPT);
    assert_int_equal(ask(&calls[1], "/narrow"), RESPITE_ACTION_QUEUE);
    assert_int_equal(ask(&calls[2], "/wide"), RESPITE_ACTION_ATTEMPT);
    assert_int_equal(ask(&calls[3], "/wide"), RESPITE_ACTION_QUEUE);
    assert_true(status().in_flight == 2 && status().queued == 2);
    finish(&calls[0], 0, RESPITE_HEALTHY);
    expect(&calls[1], RESPITE_ACTION_QUEUE);
    expect(&calls[3], RESPITE_ACTION_ATTEMPT);
    for (int i = 1; i < 4; i++)
        respite_cancel(&calls[i], now);
    assert_true(status().in_flight == 0 && status().queued == 0);
    assert_int_equal(play_at("/narrow", RESPITE_HEALTHY), RESPITE_REASON_OK);
}

static void lower_priorities_wait_longer_and_are_refused_first(void **state)
{
    (void)state;
    rig_open("");
    configure("{prefix: /low, limit.priority: low}, {prefix: /high, limit.priority: high}");
    const char *const paths[] = {"/", "/", "/low", "/", "/high"};
    respite_call calls[5];
    for (int i = 0; i < 5; i++)
        assert_int_equal(ask(&calls[i], paths[i]),
                         i < 2 ? RESPITE_ACTION_ATTEMPT : RESPITE_ACTION_QUEUE);
    assert_stopped(&calls[2], RESPITE_FAILED, RESPITE_REASON_OVERLOAD);
    finish(&calls[0], 0, RESPITE_HEALTHY);
    expect(&calls[3], RESPITE_ACTION_QUEUE);
    expect(&calls[4], RESPITE_ACTION_ATTEMPT);
    for (int i = 0; i < 5; i++)
        respite_cancel(&calls[i], now);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_routes_breaker_is_its_own_and_outlasts_a_reload, close_all),
        cmocka_unit_test_teardown(a_routes_limit_stands_under_the_ceiling, close_all),
        cmocka_unit_test_teardown(lower_priorities_wait_longer_and_are_refused_first, close_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
