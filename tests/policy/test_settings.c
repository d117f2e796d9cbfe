#include "engine/rig.h"

#include "policy/settings.h"

static void assert_value(const char *settings, const char *name, const char *expected)
{
    char value[256];
    rig_open(settings);
    assert_true(
        respite_policy_get(respite_dependency_policy(dependency), name, value, sizeof value) >= 0);
    assert_string_equal(value, expected);
}

static respite_error refusal_of(const char *settings)
{
    respite_error error = {0};
    assert_null(respite_open("test", settings, &error));
    assert_int_equal(error.code, RESPITE_ERROR_INVALID);
    return error;
}

static void defaults_follow_from_each_other(void **state)
{
    (void)state;
    assert_value(NULL, "timeout.total", "6.3s");
    assert_value("", "timeout.headers", "1.5s");
    assert_value("", "retry.min_time", "500ms");
    assert_value("timeout.headers=1s", "timeout.stall", "1s");
    assert_value("timeout.total=1s", "timeout.attempt", "1s");
    assert_value("timeout.total=1s", "timeout.headers", "750ms");
    assert_value("timeout.total=1m", "timeout.attempt", "2s");
    assert_value("timeout.total=1s timeout.attempt=3s", "timeout.attempt", "3s");
    assert_value("retry.attempts=1", "timeout.total", "2s");
    assert_value("retry.attempts=1000000 timeout.attempt=3650d", "timeout.total", "36500d");
}

static void a_preset_yields_to_what_is_given_in_any_order(void **state)
{
    (void)state;
    assert_value("preset=internet", "timeout.total", "1m33s");
    assert_value("preset=stream", "timeout.headers", "1m");
    assert_value("preset=job", "timeout.connect", "300ms");
    assert_value("timeout.attempt=1s preset=job", "timeout.attempt", "1s");
    assert_value("preset=job timeout.attempt=1s", "timeout.attempt", "1s");
}

static void values_as_people_write_them(void **state)
{
    (void)state;
    assert_value("timeout.attempt=1.5 s\n retry.attempts=2", "timeout.attempt", "1.5s");
    assert_value("retry.on=503, 500", "retry.on", "500,503");
    assert_value("retry.on= retry.attempts=2", "retry.on", "");
    assert_value("retry.methods=get,Post", "retry.methods", "GET,POST");
    assert_value("hedge.after=p99.9", "hedge.after", "p99.9");
    assert_value("tls.ca=\"my ca=1.pem\" tls.verify=no", "tls.ca", "my ca=1.pem");
    assert_value("url=http://[::1]:80,unix:/run/a", "url", "http://[::1]:80,unix:/run/a");
}

static void statuses_rates_and_codes(void **state)
{
    (void)state;
    assert_value("retry.on=429,500-502", "retry.on", "429,500,501,502");
    assert_value("limit.rate=600/m", "limit.rate", "600/m");
    assert_value("limit.rate=auto", "limit.rate", "auto");
    assert_value("", "breaker.failure_ratio", "auto");
    assert_value("grpc.retry_on=unavailable,ABORTED", "grpc.retry_on", "ABORTED,UNAVAILABLE");

    rig_open("retry.on=5XX");
    const rsp_statuses *on = &respite_dependency_policy(dependency)->retry.on;
    for (int status = 400; status < 600; status++)
        assert_int_equal(rsp_statuses_have(on, status), status >= 500);
}

static void settings_that_contradict_or_mean_nothing_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"retry.on=504-500", "retry.on"},
        {"retry.on=2xx", "retry.on"},
        {"limit.rate=0/s", "limit.rate"},
        {"limit.rate=100", "limit.rate"},
        {"grpc.retry_on=OK", "grpc.retry_on"},
        {"health.path=healthz", "health.path"},
        {"backup=http://b", "backup: needs url"},
        {"url=http://a backup=http://a", "cannot also be in url"},
        {"listen_tls.client_ca=ca.pem", "needs listen_tls.cert"},
        {"idempotency.keys=send idempotency.source=/id", "the name of a header"},
        {"fault.share=1%", "needs fault.delay"},
        {"fault.status=409", "408, 429 or a 5xx"},
        {"fault.status=503 fault.lose=answer", "cannot also have fault.status"},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        respite_error error = refusal_of(cases[i][0]);
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], error.message);
    }
}

static void a_comma_may_be_part_of_a_header(void **state)
{
    (void)state;
    rig_open("reconcile.headers=Accept: a/b, c/d,X-Token: t");
    rsp_list headers = respite_dependency_policy(dependency)->reconcile.headers;
    assert_int_equal(headers.count, 2);
    assert_string_equal(headers.items[0], "Accept: a/b, c/d");
}

static void mistakes_name_their_cause(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"timeout.conect=1s", "did you mean timeout.connect?"},
        {"attempts=2", "did you mean retry.attempts?"},
        {"timeout.attempt=2", "timeout.attempt: \"2\" needs a unit"},
        {"timeout.total=0s", "timeout.total: \"0s\" is out of range"},
        {"retry.attempts=-1", "retry.attempts: \"-1\" is out of range, which is 1 to"},
        {"budget.ratio=10", "budget.ratio: \"10\" is out of range, which is 0% to 100%"},
        {"backoff.jitter=some", "full, equal, decorrelated, none"},
        {"retry.on=503,200", "retry.on: \"200\""},
        {"reconcile.absent=500", "reconcile.absent"},
        {"hedge.after=p100", "percentile"},
        {"reconcile.url=http://a/charges", "must contain {id}"},
        {"reconcile.url=http://{id}.a/", "not in its host"},
        {"reconcile.id=order_id", "JSON pointer"},
        {"url=payments:80", "must start with http://"},
        {"url=http://a:99999", "port"},
        {"retry.attempts 2", "expected name=value"},
        {"retry.attempts=2 retry.attempts=3", "retry.attempts: given twice"},
        {"tls.ca=\"open", "closing quote"},
        {"tls.key=key.pem", "needs tls.cert"},
        {"retry.min_time=5s timeout.total=1s", "would let no attempt start"},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        respite_error error = refusal_of(cases[i][0]);
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], error.message);
    }
}

static void secrets_are_never_shown(void **state)
{
    (void)state;
    assert_value("reconcile.headers=Authorization: hunter2", "reconcile.headers",
                 "Authorization: ***");
    assert_value("reconcile.url=http://a/{id}?token=hunter2", "reconcile.url", "http://a/{id}?***");
    assert_null(strstr(refusal_of("url=http://me:hunter2@a/").message, "hunter2"));
    assert_null(strstr(refusal_of("reconcile.headers=Bearer hunter2").message, "hunter2"));
    assert_null(strstr(refusal_of("reconcile.headers=A: hunter2\r\nB").message, "hunter2"));
}

static void an_overlay_brings_only_what_was_given(void **state)
{
    (void)state;
    respite_policy *file = respite_policy_new("timeout.attempt=1s retry.methods=GET", NULL);
    respite_policy *flags = respite_policy_new("retry.attempts=1 idempotency.scope=X-Tenant", NULL);
    assert_int_equal(rsp_policy_overlay(file, flags, NULL), RESPITE_OK);
    respite_policy_free(flags);
    assert_int_equal(respite_policy_set(file, "retry.methods", "PUT,no way", NULL),
                     RESPITE_ERROR_INVALID);
    assert_int_equal(file->timeout.total, SECOND);
    assert_string_equal(file->retry.methods.items[0], "GET");
    assert_string_equal(file->idempotency.scope.items[0], "X-Tenant");
    respite_policy_free(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(defaults_follow_from_each_other),
        RIG_TEST(a_preset_yields_to_what_is_given_in_any_order),
        RIG_TEST(values_as_people_write_them),
        RIG_TEST(statuses_rates_and_codes),
        RIG_TEST(settings_that_contradict_or_mean_nothing_are_refused),
        RIG_TEST(a_comma_may_be_part_of_a_header),
        RIG_TEST(mistakes_name_their_cause),
        RIG_TEST(secrets_are_never_shown),
        RIG_TEST(an_overlay_brings_only_what_was_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
