#include "engine/rig.h"

#include <stdlib.h>

static void assert_has(const char *text, const char *line)
{
    if (!strstr(text, line))
        fail_msg("missing: %s", line);
}

static void calls_and_attempts_are_counted_by_kind(void **state)
{
    (void)state;
    rig_open("backoff.base=0s retry.attempts=7");
    play(RESPITE_UNSENT);
    respite_call call;
    begin_attempt(&call, 0);
    now += 30 * MS;
    finish(&call, 0, RESPITE_LOST);

    char *text = respite_metrics(&dependency, 1);
    assert_has(
        text,
        "respite_calls_total{dependency=\"test\",outcome=\"failed\",reason=\"attempts\"} 1\n");
    assert_has(text, "outcome=\"unknown\",reason=\"unsafe\"} 1\n");
    assert_has(text, "attempt=\"4\",result=\"connect\"} 1\n");
    assert_has(text, "attempt=\"5+\",result=\"connect\"} 3\n");
    assert_has(text, "le=\"0.025\"} 1\n");
    assert_has(text, "le=\"0.05\"} 2\n");
    assert_has(text, "respite_call_duration_seconds_sum{dependency=\"test\"} 0.03\n");
    assert_has(text, "state=\"closed\"} 1\n");
    free(text);
}

static void names_stay_text_and_families_stay_together(void **state)
{
    (void)state;
    rig_open("");
    respite_dependency *both[] = {dependency,
                                  respite_open("a\"}\n\\", "budget.enabled=false", NULL)};
    char *text = respite_metrics(both, 2);
    assert_has(text, "respite_queued{dependency=\"test\"} 0\n"
                     "respite_queued{dependency=\"a\\\"}\\n\\\\\"} 0\n");
    assert_has(text, "respite_budget_left{dependency=\"test\"} 10\n# HELP");
    free(text);
    respite_close(both[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(calls_and_attempts_are_counted_by_kind),
        RIG_TEST(names_stay_text_and_families_stay_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
