/* What a long-running service needs: new policies, state, events, a canceller and its own clock. */
#include "engine/rig.h"

#include <pthread.h>

static respite_time read_test_clock(void *context)
{
    return *(respite_time *)context;
}

static void advance_test_clock(respite_time until, void *context)
{
    *(respite_time *)context = until;
}

static int use_test_clock(void **state)
{
    (void)state;
    respite_set_clock(&(respite_clock){read_test_clock, advance_test_clock, &now});
    return 0;
}

static int use_real_clock(void **state)
{
    rig_close(state);
    respite_set_clock(NULL);
    return 0;
}

#define VIRTUAL_TEST(name) cmocka_unit_test_setup_teardown(name, use_test_clock, use_real_clock)

static void blocking_code_runs_in_virtual_time(void **state)
{
    (void)state;
    rig_open("backoff.base=1h backoff.cap=9h backoff.jitter=none limit.rate=1/h timeout.queue=2h");
    respite_time began = respite_now();
    respite_call call;
    for (respite_begin(&call, dependency, 0); respite_next(&call);)
        respite_report(&call, RESPITE_UNSENT);
    assert_int_equal(respite_now() - began, 3 * RSP_HOUR);
    respite_begin(&call, dependency, 0);
    assert_true(respite_next(&call));
    assert_in_range(respite_now() - began, 4 * RSP_HOUR - SECOND, 4 * RSP_HOUR);
    respite_end(&call);
}

static void a_new_policy_keeps_the_state_and_spares_running_calls(void **state)
{
    (void)state;
    rig_open("backoff.base=0s");
    const respite_policy *first = respite_dependency_policy(dependency);
    play(RESPITE_UNSENT);
    respite_call running;
    begin_attempt(&running, READ);
    reconfigure("retry.attempts=1 limit.concurrency=7");
    finish(&running, 0, RESPITE_UNSENT);
    expect(&running, RESPITE_ACTION_ATTEMPT);
    play(RESPITE_HEALTHY);
    assert_int_equal(play(RESPITE_UNSENT), RESPITE_REASON_ATTEMPTS);

    respite_state seen = respite_dependency_state(dependency);
    assert_true(seen.succeeded == 1 && seen.failed == 2 && seen.unknown == 0);
    assert_true(seen.attempts == 6 && seen.retries == 2 && seen.in_flight == 1);
    assert_true(seen.budget_left == 8 && seen.concurrency_limit == 7);
    respite_cancel(&running, now);

    reconfigure("backoff.base=0s");
    assert_ptr_equal(respite_dependency_policy(dependency), first);
}

static void a_policy_that_contradicts_itself_changes_nothing(void **state)
{
    (void)state;
    rig_open("");
    respite_policy *policy = respite_policy_new("limit.concurrency=1 tls.key=key.pem", NULL);
    assert_int_equal(respite_reconfigure(dependency, policy, NULL), RESPITE_ERROR_INVALID);
    assert_int_equal(status().concurrency_limit, 1024);
    respite_policy_free(policy);
}

static void a_forced_breaker_stays_as_it_is_put(void **state)
{
    (void)state;
    rig_open("retry.attempts=1 breaker.enabled=false");
    respite_force_breaker(dependency, RESPITE_BREAKER_FORCED_OPEN);
    reconfigure("retry.attempts=1");
    now += RSP_DAY;
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_BREAKER);
    respite_state seen = respite_dependency_state(dependency);
    assert_true(seen.breaker == RESPITE_BREAKER_OPEN && seen.refusing == RESPITE_REFUSAL_BREAKER);
    assert_int_equal(seen.breaker_mode, RESPITE_BREAKER_FORCED_OPEN);

    respite_force_breaker(dependency, RESPITE_BREAKER_FORCED_CLOSED);
    for (int i = 0; i < 120; i++) {
        if (i == 100)
            respite_force_breaker(dependency, RESPITE_BREAKER_AUTOMATIC);
        assert_int_equal(play(RESPITE_LOST), RESPITE_REASON_ATTEMPTS);
    }
    assert_int_equal(play(RESPITE_LOST), RESPITE_REASON_BREAKER);
}

static void conflicts_cost_neither_budget_nor_health(void **state)
{
    (void)state;
    rig_open("backoff.base=0s retry.attempts=100 budget.min=0 budget.ratio=0%");
    respite_call call;
    for (respite_begin(&call, dependency, 0); respite_next(&call);)
        respite_report(&call, RESPITE_CONFLICT);
    assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_ATTEMPTS);
}

static void write_kind(const respite_event *event, void *context)
{
    char *text = context;
    bool is_relief = event->kind == RESPITE_EVENT_LIMIT && !event->refusal;
    text[strlen(text)] = "ASBsELl"[event->kind + is_relief];
}

static void new_kinds_of_event_go_only_to_those_who_ask(void **state)
{
    (void)state;
    for (int asks = 0; asks < 2; asks++) {
        char kinds[32] = "";
        rig_open("limit.rate=1/s retry.attempts=1");
        if (asks)
            respite_on_events(dependency, ~0U, write_kind, kinds);
        else
            respite_on_event(dependency, write_kind, kinds);
        for (int i = 0; i < 4; i++, now += i == 3 ? 5 * SECOND : 0)
            play(RESPITE_HEALTHY);
        assert_string_equal(kinds, asks ? "sAELEElsAE" : "AA");
    }
}

static void *wait_an_hour(void *canceller)
{
    respite_call call;
    respite_begin(&call, dependency, 0);
    respite_set_canceller(&call, canceller);
    while (respite_next(&call))
        respite_report(&call, RESPITE_UNSENT);
    bool cancelled = respite_end(&call) == RESPITE_FAILED &&
                     respite_call_reason(&call) == RESPITE_REASON_CANCELLED;
    return cancelled ? canceller : NULL;
}

static void a_canceller_ends_sleeps_and_queue_waits(void **state)
{
    (void)state;
    rig_open(
        "backoff.base=1h backoff.cap=1h backoff.jitter=none limit.concurrency=1 timeout.queue=1h");
    respite_canceller *canceller = respite_canceller_new(NULL);
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, wait_an_hour, canceller);
    while (respite_dependency_state(dependency).attempts == 0)
        respite_sleep_until(respite_now() + MS, NULL);
    rsp_slot_hold(dependency);
    pthread_create(&threads[1], NULL, wait_an_hour, canceller);
    while (respite_dependency_state(dependency).queued == 0)
        respite_sleep_until(respite_now() + MS, NULL);

    respite_canceller_fire(canceller);
    for (int i = 0; i < 2; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    assert_non_null(wait_an_hour(canceller));
    assert_int_equal(respite_dependency_state(dependency).attempts, 1);
    respite_canceller_free(canceller);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VIRTUAL_TEST(blocking_code_runs_in_virtual_time),
        VIRTUAL_TEST(a_new_policy_keeps_the_state_and_spares_running_calls),
        VIRTUAL_TEST(a_policy_that_contradicts_itself_changes_nothing),
        VIRTUAL_TEST(a_forced_breaker_stays_as_it_is_put),
        VIRTUAL_TEST(conflicts_cost_neither_budget_nor_health),
        VIRTUAL_TEST(new_kinds_of_event_go_only_to_those_who_ask),
        RIG_TEST(a_canceller_ends_sleeps_and_queue_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
