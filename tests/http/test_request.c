/* Keys, deadlines, and which requests may be repeated. */
#include "engine/rig.h"

#include "http/request.h"

#include <respite/http.h>

static unsigned flags_of(const char *settings, const char *method, bool has_key, bool claimed)
{
    rig_open(settings);
    rsp_request_traits traits = {rsp_text_of(method), has_key, claimed};
    return rsp_classify_request(respite_dependency_policy(dependency), &traits).flags;
}

static void what_is_repeatable(void **state)
{
    (void)state;
    assert_int_equal(flags_of("", "GET", false, false), READ | RESPITE_HEDGEABLE);
    assert_int_equal(flags_of("", "OPTIONS", false, false), READ);
    assert_int_equal(flags_of("", "DELETE", false, false), RESPITE_REPEATABLE);
    assert_int_equal(flags_of("", "get", false, false), 0);
    assert_int_equal(flags_of("", "POST", true, false), RSP_KEYED);
    assert_int_equal(flags_of("idempotency.keys=send", "POST", false, false), 0);
    assert_int_equal(flags_of("idempotency.keys=send", "POST", true, false),
                     RSP_KEYED | RESPITE_REPEATABLE);
    assert_int_equal(
        flags_of("idempotency.keys=send idempotency.methods=POST", "PATCH", true, false),
        RSP_KEYED);
    assert_int_equal(flags_of("retry.methods=POST", "POST", true, true), RSP_KEYED);
}

static void deadlines(void **state)
{
    (void)state;
    const struct {
        const char *name, *value;
        respite_time deadline;
    } cases[] = {
        {"respite-timeout-ms", "250", 250 * MS},
        {"Respite-Timeout-Ms", "0", 0},
        {"Respite-Timeout-Ms", "900, 200", 200 * MS},
        {"X-Envoy-Expected-Rq-Timeout-Ms", "15", 15 * MS},
        {"grpc-timeout", "2M", 2 * RSP_MINUTE},
        {"grpc-timeout", "2m", 2 * MS},
        {"grpc-timeout", "99999999H", RSP_HOUR},
        {"grpc-timeout", "123456789n", RSP_HOUR},
        {"grpc-timeout", "2s", RSP_HOUR},
        {"Respite-Timeout-Ms", "1,000", RSP_HOUR},
        {"Respite-Timeout-Ms", "-5", RSP_HOUR},
        {"Respite-Timeout-Ms", "", RSP_HOUR},
        {"Respite-Timeout-Ms", "99999999999999999999999", RSP_HOUR},
        {"Content-Length", "5", RSP_HOUR},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++)
        assert_int_equal(respite_read_deadline(7 + RSP_HOUR, cases[i].name, cases[i].value, 7),
                         7 + cases[i].deadline);
}

static void the_server_is_told_the_shorter_wait(void **state)
{
    (void)state;
    rig_open("");
    respite_call call;
    begin_attempt(&call, 0);
    assert_int_equal(rsp_advertised_timeout_ms(&call, 0, now), 1500);
    assert_int_equal(rsp_advertised_timeout_ms(&call, 0, now + 1800 * MS), 200);
    assert_int_equal(rsp_advertised_timeout_ms(&call, 0, now + 3 * SECOND), 1);
    respite_cancel(&call, now);
}

static void a_write_takes_only_a_fresh_connection(void **state)
{
    (void)state;
    rig_open("");
    const respite_policy *policy = respite_dependency_policy(dependency);
    assert_int_equal(rsp_idle_limit(policy, READ, RESPITE_NEVER), 90 * SECOND);
    assert_int_equal(rsp_idle_limit(policy, READ, 5 * SECOND), 4 * SECOND);
    assert_int_equal(rsp_idle_limit(policy, 0, RESPITE_NEVER), SECOND);
}

static void keys(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"abc", "abc"},
        {" \"abc\"\t", "abc"},
        {"\"a\\\"b\\\\\"", "a\"b\\"},
        {"a/b?c'--", "a/b?c'--"},
        {"\" \"", " "},
        {"\"a, b\"", "a, b"},
        {"", ""},
        {"\"\"", ""},
        {"\"open", ""},
        {"\"a\"b", ""},
        {"\"a\\n\"", ""},
        {"\"a\\", ""},
        {"a\r\nb", ""},
        {"a\n", ""},
        {"caf\xc3\xa9", ""},
        {"a, b", ""},
    };
    char key[RESPITE_KEY_SIZE];
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        respite_code code = respite_read_key(cases[i][0], strlen(cases[i][0]), key, NULL);
        assert_int_equal(code, *cases[i][1] ? RESPITE_OK : RESPITE_ERROR_INVALID);
        assert_string_equal(key, cases[i][1]);
    }
}

static void a_key_may_be_255_bytes(void **state)
{
    (void)state;
    char key[RESPITE_KEY_SIZE];
    char value[258];
    memset(value, 'k', sizeof value);
    assert_int_equal(respite_read_key(value, 255, key, NULL), RESPITE_OK);
    assert_int_equal(respite_read_key(value, 256, key, NULL), RESPITE_ERROR_INVALID);
    value[0] = value[257] = '"';
    assert_int_equal(respite_read_key(value, 258, key, NULL), RESPITE_ERROR_INVALID);
    value[256] = '"';
    assert_int_equal(respite_read_key(value, 257, key, NULL), RESPITE_OK);
}

static void a_new_key_is_a_uuid_of_version_4(void **state)
{
    (void)state;
    char key[RESPITE_KEY_SIZE];
    assert_int_equal(respite_new_key(key, NULL), RESPITE_OK);
    assert_int_equal(strspn(key, "0123456789abcdef-"), 36);
    assert_memory_equal(key + 13, "-4", 2);
    assert_non_null(strchr("89ab", key[19]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(what_is_repeatable),
        RIG_TEST(deadlines),
        RIG_TEST(the_server_is_told_the_shorter_wait),
        RIG_TEST(a_write_takes_only_a_fresh_connection),
        RIG_TEST(keys),
        RIG_TEST(a_key_may_be_255_bytes),
        RIG_TEST(a_new_key_is_a_uuid_of_version_4),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
