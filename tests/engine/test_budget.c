#include "engine/rig.h"

#define BARE "backoff.base=0s breaker.enabled=false retry.attempts=2 "

/* Plays that many calls, and returns how many had their retry. */
static int retries_among(int calls, respite_result result)
{
    int retries = 0;
    for (int i = 0; i < calls; i++)
        retries += play(result) == RESPITE_REASON_ATTEMPTS;
    return retries;
}

static void an_outage_gets_the_floor_each_window(void **state)
{
    (void)state;
    rig_open(BARE);
    assert_int_equal(retries_among(300, RESPITE_LOST), 10);
    now += 9999 * MS;
    assert_int_equal(play(RESPITE_LOST), RESPITE_REASON_BUDGET);
    now += 101 * MS;
    assert_int_equal(retries_among(300, RESPITE_LOST), 10);
}

static void healthy_answers_earn_retries_and_throttling_does_not(void **state)
{
    (void)state;
    rig_open(BARE "budget.min=0");
    assert_int_equal(retries_among(100, RESPITE_BUSY), 0);
    retries_among(150, RESPITE_HEALTHY);
    retries_among(50, RESPITE_REJECTED);
    assert_int_equal(status().budget_left, 20);
    assert_int_equal(retries_among(100, RESPITE_LOST), 20);
}

static void savings_are_not_spent_in_one_wave(void **state)
{
    (void)state;
    rig_open(BARE "budget.min=0");
    retries_among(1000, RESPITE_HEALTHY);
    now += 2 * SECOND;
    assert_int_equal(retries_among(50, RESPITE_LOST), 5);
}

static void earnings_expire(void **state)
{
    (void)state;
    rig_open(BARE "budget.min=0");
    retries_among(1000, RESPITE_HEALTHY);
    now += 10 * SECOND;
    assert_int_equal(retries_among(50, RESPITE_LOST), 0);
}

static void new_settings_keep_what_was_spent(void **state)
{
    (void)state;
    rig_open(BARE "budget.window=1h");
    retries_among(20, RESPITE_LOST);
    respite_policy *policy = respite_policy_new(BARE "budget.min=15 budget.window=1s", NULL);
    rsp_dependency_reconfigure(dependency, policy);
    respite_policy_free(policy);
    assert_int_equal(retries_among(20, RESPITE_LOST), 5);
    now += 2 * SECOND;
    assert_int_equal(status().budget_left, 15);
}

static void it_can_be_turned_off(void **state)
{
    (void)state;
    rig_open(BARE "budget.enabled=false");
    assert_int_equal(retries_among(300, RESPITE_LOST), 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_outage_gets_the_floor_each_window),
        RIG_TEST(healthy_answers_earn_retries_and_throttling_does_not),
        RIG_TEST(savings_are_not_spent_in_one_wave),
        RIG_TEST(earnings_expire),
        RIG_TEST(new_settings_keep_what_was_spent),
        RIG_TEST(it_can_be_turned_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
