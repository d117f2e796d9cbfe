#include "engine/rig.h"

#define HEDGED (READ | RESPITE_HEDGEABLE)

/* Begins a call, and returns what it does when its hedge is due. */
static respite_step reach_hedge(respite_call *call)
{
    begin_attempt(call, HEDGED);
    assert_int_equal(expect(call, RESPITE_ACTION_WAIT).until, now + 100 * MS);
    now += 100 * MS;
    return respite_poll(call, now);
}

static void the_first_healthy_answer_wins(void **state)
{
    (void)state;
    rig_open("hedge.after=100ms");
    respite_call call;
    assert_int_equal(reach_hedge(&call).lane, 1);
    assert_int_equal(expect(&call, RESPITE_ACTION_WAIT).until, RESPITE_NEVER);
    respite_answered(&call, 1, now);
    assert_false(rsp_lane_is_open(&call, 0));
    assert_int_equal(status().in_flight, 1);
    finish(&call, 1, RESPITE_HEALTHY);
    assert_stopped(&call, RESPITE_SUCCEEDED, RESPITE_REASON_OK);
    assert_int_equal(respite_call_attempts(&call), 2);
    assert_int_equal(status().budget_left, 10); /* 9, and a tenth earned is rounded up */
}

static void a_failed_lane_waits_for_the_other(void **state)
{
    (void)state;
    rig_open("hedge.after=100ms");
    respite_call call;
    reach_hedge(&call);
    finish(&call, 1, RESPITE_BROKEN);
    expect(&call, RESPITE_ACTION_WAIT);
    finish(&call, 0, RESPITE_LOST);
    sleep_and_retry(&call);
    assert_int_equal(expect(&call, RESPITE_ACTION_WAIT).until, RESPITE_NEVER); /* the third of 3 */
    respite_cancel(&call, now);
}

static void a_hedge_needs_budget_a_slot_and_time(void **state)
{
    (void)state;
    const char *const obstacles[] = {"hedge.after=100ms budget.min=0",
                                     "hedge.after=100ms limit.concurrency=1",
                                     "hedge.after=100ms timeout.total=120ms"};
    for (size_t i = 0; i < RSP_COUNT(obstacles); i++) {
        rig_open(obstacles[i]);
        respite_call call;
        assert_int_equal(reach_hedge(&call).action, RESPITE_ACTION_WAIT);
        assert_int_equal(status().in_flight, 1);
        respite_cancel(&call, now);
    }
}

static void a_probe_is_not_hedged(void **state)
{
    (void)state;
    rig_open("hedge.after=100ms breaker.min_attempts=1");
    play(RESPITE_BROKEN);
    now += 6 * SECOND;
    respite_call call;
    assert_int_equal(reach_hedge(&call).action, RESPITE_ACTION_WAIT);
    respite_cancel(&call, now);
}

/* Plays an unhedged call that takes `latency`, and returns when its hedge would have been due. */
static respite_time hedge_delay_of_a_call(respite_time latency)
{
    respite_call call;
    begin_attempt(&call, HEDGED);
    respite_time due = expect(&call, RESPITE_ACTION_WAIT).until;
    respite_time delay = due == RESPITE_NEVER ? due : due - now;
    now += latency;
    finish(&call, 0, RESPITE_HEALTHY);
    return delay;
}

static void a_percentile_needs_samples_and_follows_them(void **state)
{
    (void)state;
    rig_open("hedge.after=p95");
    for (int i = 1; i <= 100; i++)
        assert_int_equal(hedge_delay_of_a_call(i * MS), RESPITE_NEVER);
    assert_in_range(hedge_delay_of_a_call(MS), 95 * MS, 107 * MS);
    for (int i = 0; i < 5000; i++)
        hedge_delay_of_a_call(SECOND);
    for (int i = 0; i < 15000; i++)
        hedge_delay_of_a_call(10 * MS);
    assert_in_range(hedge_delay_of_a_call(MS), 10 * MS, 11250 * RSP_MICROSECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_first_healthy_answer_wins),
        RIG_TEST(a_failed_lane_waits_for_the_other),
        RIG_TEST(a_hedge_needs_budget_a_slot_and_time),
        RIG_TEST(a_probe_is_not_hedged),
        RIG_TEST(a_percentile_needs_samples_and_follows_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
