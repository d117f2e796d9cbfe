#include "engine/rig.h"

static void count_wake(void *context)
{
    ++*(int *)context;
}

static respite_step begin_queued(respite_call *call, int *wakes)
{
    respite_begin_at(call, dependency, 0, now);
    respite_set_context(call, count_wake, wakes);
    return expect(call, RESPITE_ACTION_QUEUE);
}

static void slots_go_to_waiters_in_order(void **state)
{
    (void)state;
    rig_open("limit.concurrency=1 limit.queue=2");
    respite_call calls[3];
    int wakes[3] = {0};
    begin_attempt(&calls[0], 0);
    begin_queued(&calls[1], &wakes[1]);
    begin_queued(&calls[2], &wakes[2]);
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_OVERLOAD);

    finish(&calls[0], 0, RESPITE_HEALTHY);
    assert_true(wakes[1] == 1 && wakes[2] == 0);
    expect(&calls[2], RESPITE_ACTION_QUEUE);
    respite_cancel(&calls[1], now); /* It passes on the slot that it never used. */
    assert_int_equal(wakes[2], 1);
    expect(&calls[2], RESPITE_ACTION_ATTEMPT);
    finish(&calls[2], 0, RESPITE_HEALTHY);
    assert_int_equal(status().in_flight, 0);
}

static void the_wait_ends_at_its_timeout_or_the_deadline(void **state)
{
    (void)state;
    rig_open("limit.concurrency=1");
    respite_call holder;
    respite_call call;
    int wakes = 0;
    begin_attempt(&holder, 0);
    assert_int_equal(begin_queued(&call, &wakes).until, now + 100 * MS);
    now += 100 * MS;
    assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_OVERLOAD);

    respite_begin_at(&call, dependency, 0, now);
    respite_set_deadline(&call, now + 50 * MS);
    now = expect(&call, RESPITE_ACTION_QUEUE).until;
    assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_DEADLINE);
    finish(&holder, 0, RESPITE_HEALTHY);
    assert_true(wakes == 0 && status().queued == 0);
}

static void a_sleeping_call_holds_no_slot_but_a_busy_connection_does(void **state)
{
    (void)state;
    rig_open("limit.concurrency=1 limit.queue=0");
    respite_call call;
    begin_attempt(&call, 0);
    rsp_slot_hold(dependency);
    finish(&call, 0, RESPITE_BUSY);
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_OVERLOAD);
    rsp_slot_free(dependency);
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_OK);
    respite_cancel(&call, now);
}

static void a_raised_limit_serves_the_queue(void **state)
{
    (void)state;
    rig_open("limit.concurrency=1");
    respite_call calls[2];
    int wakes = 0;
    begin_attempt(&calls[0], 0);
    begin_queued(&calls[1], &wakes);
    respite_policy *policy = respite_policy_new("limit.concurrency=2", NULL);
    rsp_dependency_reconfigure(dependency, policy);
    respite_policy_free(policy);
    assert_int_equal(wakes, 1);
    respite_cancel(&calls[0], now);
    respite_cancel(&calls[1], now);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(slots_go_to_waiters_in_order),
        RIG_TEST(the_wait_ends_at_its_timeout_or_the_deadline),
        RIG_TEST(a_sleeping_call_holds_no_slot_but_a_busy_connection_does),
        RIG_TEST(a_raised_limit_serves_the_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
