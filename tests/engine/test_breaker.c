#include "engine/rig.h"

#include "base/random.h"

static void play_many(int calls, respite_result result)
{
    for (int i = 0; i < calls; i++)
        assert_int_not_equal(play(result), RESPITE_REASON_BREAKER);
}

static void open_and_wait(void)
{
    play_many(20, RESPITE_LOST);
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_BREAKER);
    assert_in_range(status().breaker_open_for, 4 * SECOND, 6 * SECOND);
    now += status().breaker_open_for;
}

static void it_opens_at_its_ratio(void **state)
{
    (void)state;
    rig_open("retry.attempts=1 breaker.failure_ratio=50%");
    play_many(20, RESPITE_HEALTHY);
    play_many(10, RESPITE_REJECTED);
    play_many(100, RESPITE_BUSY);
    play_many(29, RESPITE_LOST);
    assert_int_equal(status().breaker, RESPITE_BREAKER_CLOSED);
    play(RESPITE_LOST);
    assert_int_equal(status().breaker, RESPITE_BREAKER_OPEN);
}

static void old_failures_are_forgotten(void **state)
{
    (void)state;
    rig_open("retry.attempts=1");
    play_many(19, RESPITE_LOST);
    now += 10 * SECOND;
    play_many(19, RESPITE_LOST);
    assert_int_equal(status().breaker, RESPITE_BREAKER_CLOSED);
}

static void all_probes_must_pass_and_are_judged_at_their_headers(void **state)
{
    (void)state;
    rig_open("retry.attempts=1");
    open_and_wait();
    respite_call probes[3];
    for (int i = 0; i < 3; i++)
        begin_attempt(&probes[i], READ);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_BREAKER);
        respite_answered(&probes[i], 0, now);
    }
    for (int i = 0; i < 3; i++)
        finish(&probes[i], 0, RESPITE_LOST);
    /* It starts from nothing: neither those nor the first twenty failures count. */
    open_and_wait();
}

static void one_failed_probe_opens_it_again(void **state)
{
    (void)state;
    rig_open("retry.attempts=1 breaker.failure_ratio=50%");
    open_and_wait();
    play_many(2, RESPITE_HEALTHY);
    play_many(1, RESPITE_LOST);
    assert_int_equal(status().breaker, RESPITE_BREAKER_OPEN);
}

static void a_lost_or_overdue_probe_frees_its_slot(void **state)
{
    (void)state;
    rig_open("retry.attempts=1 breaker.probes=1");
    open_and_wait();
    respite_call overdue;
    respite_call last;
    play_many(1, RESPITE_BUSY);
    begin_attempt(&overdue, READ);
    respite_cancel(&overdue, now);
    now = begin_attempt(&overdue, READ).until;
    begin_attempt(&last, READ);
    finish(&overdue, 0, RESPITE_HEALTHY);
    assert_int_equal(status().breaker, RESPITE_BREAKER_HALF_OPEN);
    finish(&last, 0, RESPITE_HEALTHY);
    assert_int_equal(status().breaker, RESPITE_BREAKER_CLOSED);
}

static void results_from_before_a_change_are_ignored(void **state)
{
    (void)state;
    rig_open("retry.attempts=1 breaker.probes=1");
    respite_call old[2];
    begin_attempt(&old[0], READ);
    begin_attempt(&old[1], READ);
    open_and_wait();
    play_many(1, RESPITE_BUSY);
    finish(&old[0], 0, RESPITE_LOST);
    finish(&old[1], 0, RESPITE_HEALTHY);
    assert_int_equal(status().breaker, RESPITE_BREAKER_HALF_OPEN);
}

static respite_breaker_state after_a_caller_leaves(respite_time waited, bool answered)
{
    rig_open("breaker.min_attempts=1");
    respite_call call;
    begin_attempt(&call, READ);
    if (answered)
        respite_answered(&call, 0, now);
    now += waited;
    respite_cancel(&call, now);
    return status().breaker;
}

static respite_breaker_state after_a_deadline(respite_time given)
{
    rig_open("breaker.min_attempts=1");
    respite_call call;
    respite_begin_at(&call, dependency, READ, now);
    respite_set_deadline(&call, now + given);
    expect(&call, RESPITE_ACTION_ATTEMPT);
    time_out(&call);
    return status().breaker;
}

static void only_a_patient_callers_loss_counts(void **state)
{
    (void)state;
    assert_int_equal(after_a_caller_leaves(749 * MS, false), RESPITE_BREAKER_CLOSED);
    assert_int_equal(after_a_caller_leaves(750 * MS, false), RESPITE_BREAKER_OPEN);
    assert_int_equal(after_a_caller_leaves(1900 * MS, true), RESPITE_BREAKER_CLOSED);
    assert_int_equal(after_a_deadline(799 * MS), RESPITE_BREAKER_CLOSED);
    assert_int_equal(after_a_deadline(800 * MS), RESPITE_BREAKER_OPEN);
}

static void new_settings_cannot_leave_it_stuck(void **state)
{
    (void)state;
    const char *const changes[] = {"breaker.probes=2", "breaker.enabled=false"};
    for (size_t i = 0; i < RSP_COUNT(changes); i++) {
        rig_open("retry.attempts=1");
        open_and_wait();
        play_many(2, RESPITE_HEALTHY);
        respite_policy *policy = respite_policy_new(changes[i], NULL);
        rsp_dependency_reconfigure(dependency, policy);
        respite_policy_free(policy);
        assert_int_equal(status().breaker, RESPITE_BREAKER_CLOSED);
    }
}

static void by_default_it_stays_closed_while_a_tenth_succeed(void **state)
{
    (void)state;
    rig_open("retry.attempts=1");
    rsp_random random = {1};
    play_many(100, RESPITE_HEALTHY);
    for (int i = 0; i < 50000; i++, now += 10 * MS)
        play_many(1, rsp_random_between(&random, 0, 9) == 0 ? RESPITE_HEALTHY : RESPITE_LOST);
}

static int failures_until_open(const char *settings, respite_time gap)
{
    rig_open(settings);
    for (int i = 0; i < 3000; i++, now += gap)
        play(RESPITE_HEALTHY);
    int failures = 0;
    for (; play(RESPITE_LOST) != RESPITE_REASON_BREAKER; now += gap)
        failures++;
    return failures;
}

static void by_default_it_opens_for_the_dead_as_soon_as_at_half(void **state)
{
    (void)state;
    for (respite_time gap = 4 * MS; gap < 500 * MS; gap *= 3)
        assert_int_equal(failures_until_open("retry.attempts=1", gap),
                         failures_until_open("retry.attempts=1 breaker.failure_ratio=50%", gap));
}

static void streams_that_are_cut_together_are_one_failure(void **state)
{
    (void)state;
    rig_open("preset=stream retry.attempts=1");
    respite_call streams[40];
    for (int round = 0; round < 2; round++, now += SECOND) {
        assert_int_equal(status().breaker, RESPITE_BREAKER_CLOSED);
        for (size_t i = 0; i < RSP_COUNT(streams); i++) {
            begin_attempt(&streams[i], READ);
            respite_answered(&streams[i], 0, now);
        }
        now += SECOND;
        for (size_t i = 0; i < RSP_COUNT(streams); i++)
            finish(&streams[i], 0, RESPITE_LOST);
    }
    /* Those that began after the first cut broke too, so it is dead after all. */
    assert_int_equal(status().breaker, RESPITE_BREAKER_OPEN);
}

static void by_default_a_healthy_answer_among_failures_closes_it(void **state)
{
    (void)state;
    rig_open("retry.attempts=1");
    respite_call slow;
    open_and_wait();
    begin_attempt(&slow, READ);
    play_many(1, RESPITE_LOST);
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_BREAKER);
    finish(&slow, 0, RESPITE_HEALTHY);
    assert_int_equal(status().breaker, RESPITE_BREAKER_CLOSED);

    rig_open("retry.attempts=1");
    begin_attempt(&slow, READ);
    play_many(20, RESPITE_LOST);
    assert_int_equal(status().breaker, RESPITE_BREAKER_OPEN);
    finish(&slow, 0, RESPITE_HEALTHY);
    play_many(100, RESPITE_LOST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(it_opens_at_its_ratio),
        RIG_TEST(old_failures_are_forgotten),
        RIG_TEST(all_probes_must_pass_and_are_judged_at_their_headers),
        RIG_TEST(one_failed_probe_opens_it_again),
        RIG_TEST(a_lost_or_overdue_probe_frees_its_slot),
        RIG_TEST(results_from_before_a_change_are_ignored),
        RIG_TEST(only_a_patient_callers_loss_counts),
        RIG_TEST(new_settings_cannot_leave_it_stuck),
        RIG_TEST(by_default_it_stays_closed_while_a_tenth_succeed),
        RIG_TEST(by_default_it_opens_for_the_dead_as_soon_as_at_half),
        RIG_TEST(streams_that_are_cut_together_are_one_failure),
        RIG_TEST(by_default_a_healthy_answer_among_failures_closes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
