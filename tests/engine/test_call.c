#include "engine/rig.h"

static void finish_with(respite_call *call, unsigned facts, respite_time retry_after)
{
    respite_ending ending = {RESPITE_FAILURE_STATUS, facts, retry_after};
    respite_finish(call, 0, &ending, now);
}

static respite_step begin_with_deadline(respite_call *call, unsigned flags, respite_time given)
{
    respite_begin_at(call, dependency, flags, now);
    respite_set_deadline(call, now + given);
    return respite_poll(call, now);
}

static void each_result_ends_as_it_should(void **state)
{
    (void)state;
    const struct {
        unsigned flags;
        respite_result result;
        unsigned attempts;
        respite_outcome outcome;
        respite_reason reason;
    } cases[] = {
        {0, RESPITE_HEALTHY, 1, RESPITE_SUCCEEDED, RESPITE_REASON_OK},
        {0, RESPITE_LOST, 1, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE},
        {0, RESPITE_UNSENT, 3, RESPITE_FAILED, RESPITE_REASON_ATTEMPTS},
        {0, RESPITE_BUSY, 3, RESPITE_FAILED, RESPITE_REASON_ATTEMPTS},
        {0, RESPITE_REJECTED, 1, RESPITE_FAILED, RESPITE_REASON_NOT_RETRYABLE},
        {0, RESPITE_BROKEN, 1, RESPITE_UNKNOWN, RESPITE_REASON_NOT_RETRYABLE},
        {0, (respite_result)99, 1, RESPITE_UNKNOWN, RESPITE_REASON_NOT_RETRYABLE},
        {RESPITE_REPEATABLE, RESPITE_LOST, 3, RESPITE_UNKNOWN, RESPITE_REASON_ATTEMPTS},
        {READ, RESPITE_LOST, 3, RESPITE_FAILED, RESPITE_REASON_ATTEMPTS},
        {RESPITE_READ_ONLY, RESPITE_LOST, 1, RESPITE_FAILED, RESPITE_REASON_UNSAFE},
        {RESPITE_IN_DOUBT, RESPITE_HEALTHY, 0, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE},
        {RESPITE_IN_DOUBT | RESPITE_REPEATABLE, RESPITE_REJECTED, 1, RESPITE_UNKNOWN,
         RESPITE_REASON_NOT_RETRYABLE},
        {RESPITE_IN_DOUBT | RESPITE_REPEATABLE, RESPITE_HEALTHY, 1, RESPITE_SUCCEEDED,
         RESPITE_REASON_OK},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        rig_open("backoff.base=0s");
        respite_call call;
        for (respite_begin(&call, dependency, cases[i].flags); respite_next(&call);)
            respite_report(&call, cases[i].result);
        assert_stopped(&call, cases[i].outcome, cases[i].reason);
        assert_int_equal(respite_call_attempts(&call), cases[i].attempts);
    }
}

static void leaving_the_loop_early_is_unknown_and_frees_the_slot(void **state)
{
    (void)state;
    rig_open("");
    respite_call call;
    respite_begin(&call, dependency, 0);
    assert_true(respite_next(&call));
    assert_in_range(respite_ms_left(&call), 1, 2000);
    assert_int_equal(respite_end(&call), RESPITE_UNKNOWN);
    assert_stopped(&call, RESPITE_UNKNOWN, RESPITE_REASON_CANCELLED);
    assert_int_equal(status().in_flight, 0);

    respite_begin(&call, dependency, 0);
    assert_true(respite_next(&call));
    assert_false(respite_next(&call));
    assert_stopped(&call, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE);
}

static void doubt_outlasts_later_failures(void **state)
{
    (void)state;
    rig_open("");
    respite_call call;
    begin_attempt(&call, RESPITE_REPEATABLE);
    finish(&call, 0, RESPITE_LOST);
    sleep_and_retry(&call);
    finish(&call, 0, RESPITE_REJECTED);
    assert_stopped(&call, RESPITE_UNKNOWN, RESPITE_REASON_NOT_RETRYABLE);
}

static void the_first_reason_that_holds_is_given(void **state)
{
    (void)state;
    const unsigned told = RESPITE_FACT_TOLD_NOT_TO;
    const unsigned transient = RESPITE_FACT_TRANSIENT;
    const unsigned facts[] = {told | RESPITE_FACT_SPENT | RESPITE_FACT_ABANDONED,
                              told | RESPITE_FACT_SPENT, transient | told | RESPITE_FACT_SPENT,
                              transient | told, transient};
    rig_open("retry.attempts=1");
    for (unsigned i = 0; i < RSP_COUNT(facts); i++) {
        respite_call call;
        begin_attempt(&call, READ);
        finish_with(&call, facts[i], RSP_HOUR);
        assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_CANCELLED + i);
    }
}

static void a_hint_is_a_floor_under_the_draw(void **state)
{
    (void)state;
    rig_open("backoff.jitter=none");
    respite_call call;
    begin_attempt(&call, 0);
    finish_with(&call, RESPITE_FACT_TRANSIENT, SECOND);
    assert_int_equal(expect(&call, RESPITE_ACTION_SLEEP).until, now + 1100 * MS);
    sleep_and_retry(&call);
    finish_with(&call, RESPITE_FACT_TRANSIENT, RESPITE_NEVER);
    assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_RETRY_AFTER);
}

static void a_retry_that_cannot_finish_is_not_slept_for(void **state)
{
    (void)state;
    rig_open("timeout.total=2s backoff.jitter=none");
    respite_call call;
    begin_attempt(&call, 0);
    now += 1400 * MS;
    finish(&call, 0, RESPITE_BUSY);
    sleep_and_retry(&call);
    finish(&call, 0, RESPITE_BUSY);
    assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_DEADLINE);
    assert_false(rsp_call_met_callers_deadline(&call));
}

static void the_margin_is_at_most_a_tenth(void **state)
{
    (void)state;
    rig_open("");
    respite_call call;
    assert_int_equal(begin_with_deadline(&call, 0, SECOND).until, now + 950 * MS);
    respite_cancel(&call, now);
    assert_int_equal(begin_with_deadline(&call, 0, 100 * MS).until, now + 90 * MS);
    respite_cancel(&call, now);
}

static void a_first_attempt_needs_some_time(void **state)
{
    (void)state;
    respite_call call;
    rig_open("");
    const respite_time too_little[] = {11 * MS, 0, -RSP_DAY};
    for (size_t i = 0; i < RSP_COUNT(too_little); i++) {
        begin_with_deadline(&call, 0, too_little[i]);
        assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_DEADLINE);
        assert_true(rsp_call_met_callers_deadline(&call));
    }
    rig_open("retry.min_time=1s");
    assert_int_equal(begin_with_deadline(&call, 0, SECOND).action, RESPITE_ACTION_STOP);
    rig_open("timeout.attempt=5ms retry.attempts=1");
    assert_int_equal(begin_attempt(&call, 0).until, now + 5 * MS);
    respite_cancel(&call, now);
}

static void an_attempt_cut_by_the_caller_says_deadline(void **state)
{
    (void)state;
    rig_open("retry.attempts=1");
    respite_call call;
    begin_with_deadline(&call, 0, SECOND);
    time_out(&call);
    assert_stopped(&call, RESPITE_UNKNOWN, RESPITE_REASON_DEADLINE);
    begin_with_deadline(&call, 0, RSP_MINUTE);
    time_out(&call);
    assert_stopped(&call, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE);
}

static void handing_on_lifts_a_header_deadline_and_ends_retries(void **state)
{
    (void)state;
    rig_open("");
    respite_call call;
    begin_with_deadline(&call, READ | RESPITE_DEADLINE_ENDS_AT_ANSWER, SECOND);
    assert_int_equal(rsp_phase_deadline(&call, 0, RSP_PHASE_CONNECT, now), now + 300 * MS);
    assert_int_equal(rsp_phase_deadline(&call, 0, RSP_PHASE_HEADERS, now), now + 950 * MS);
    respite_hand_on(&call);
    assert_int_equal(respite_attempt_deadline(&call, 0), now + 2 * SECOND);
    finish(&call, 0, RESPITE_LOST);
    assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_UNSAFE);
}

typedef struct diary {
    respite_event events[8];
    size_t count;
} diary;

static void write_down(const respite_event *event, void *context)
{
    diary *book = context;
    book->events[book->count++] = *event;
    status(); /* This would deadlock if a lock were held. */
}

static void events_tell_the_story(void **state)
{
    (void)state;
    diary book = {0};
    rig_open("backoff.jitter=none breaker.min_attempts=2");
    respite_on_event(dependency, write_down, &book);
    respite_call call;
    begin_attempt(&call, 0);
    now += 7 * MS;
    finish(&call, 0, RESPITE_UNSENT);
    sleep_and_retry(&call);
    finish(&call, 0, RESPITE_UNSENT);
    assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_BREAKER);

    assert_int_equal(book.count, 4);
    assert_int_equal(book.events[0].duration, 7 * MS);
    assert_int_equal(book.events[1].kind, RESPITE_EVENT_SLEEP);
    assert_int_equal(book.events[1].duration, 100 * MS);
    assert_int_equal(book.events[2].attempt, 2);
    assert_int_equal(book.events[3].breaker, RESPITE_BREAKER_OPEN);
    assert_string_equal(book.events[3].dependency, "test");
}

static respite_time gives_up_after(const char *settings, unsigned flags, respite_call *call)
{
    rig_open(settings);
    respite_time began = now;
    begin_attempt(call, flags);
    for (;;) {
        now += MS;
        finish(call, 0, RESPITE_UNSENT);
        if (respite_poll(call, now).action == RESPITE_ACTION_STOP)
            return now - began;
        sleep_and_retry(call);
    }
}

#define WAITING                                                                                    \
    "preset=job timeout.total=12s retry.attempts=999 budget.enabled=false breaker.enabled=false "  \
    "backoff.jitter=none "

static void attempts_that_fail_at_once_go_on_until_the_time_is_all_but_spent(void **state)
{
    (void)state;
    respite_call call;
    assert_in_range(gives_up_after(WAITING "backoff.cap=100ms", READ, &call), 11500 * MS,
                    12 * SECOND);
    assert_in_range(gives_up_after(WAITING, READ, &call), 11500 * MS, 12 * SECOND);
    /* The deadline could leave a write unknown, so it keeps its margin, as does one that is set. */
    assert_in_range(gives_up_after(WAITING "backoff.cap=100ms", 0, &call), 8900 * MS,
                    9 * SECOND + MS);
    assert_in_range(gives_up_after(WAITING "backoff.cap=100ms retry.min_time=2s", READ, &call),
                    9900 * MS, 10 * SECOND + MS);
}

static void within_a_retry_only_what_never_arrived_is_retried(void **state)
{
    (void)state;
    rig_open("hedge.after=10ms");
    respite_call call;
    begin_attempt(&call, READ | RESPITE_HEDGEABLE | RESPITE_WITHIN_RETRY);
    assert_true(rsp_lane_marks_retry(&call, 0));
    assert_int_equal(expect(&call, RESPITE_ACTION_WAIT).until, RESPITE_NEVER);
    finish(&call, 0, RESPITE_UNSENT);
    sleep_and_retry(&call);
    finish(&call, 0, RESPITE_BUSY);
    assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_TOLD_NOT_TO);

    for (int nested = 0; nested < 2; nested++) {
        rig_open(nested ? "retry.nested=true" : "");
        begin_attempt(&call, nested ? RESPITE_WITHIN_RETRY : 0);
        assert_false(rsp_lane_marks_retry(&call, 0));
        finish(&call, 0, RESPITE_BUSY);
        sleep_and_retry(&call);
        assert_int_equal(rsp_lane_marks_retry(&call, 0), !nested);
        respite_cancel(&call, now);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_result_ends_as_it_should),
        RIG_TEST(leaving_the_loop_early_is_unknown_and_frees_the_slot),
        RIG_TEST(doubt_outlasts_later_failures),
        RIG_TEST(the_first_reason_that_holds_is_given),
        RIG_TEST(a_hint_is_a_floor_under_the_draw),
        RIG_TEST(a_retry_that_cannot_finish_is_not_slept_for),
        RIG_TEST(the_margin_is_at_most_a_tenth),
        RIG_TEST(a_first_attempt_needs_some_time),
        RIG_TEST(an_attempt_cut_by_the_caller_says_deadline),
        RIG_TEST(handing_on_lifts_a_header_deadline_and_ends_retries),
        RIG_TEST(events_tell_the_story),
        RIG_TEST(attempts_that_fail_at_once_go_on_until_the_time_is_all_but_spent),
        RIG_TEST(within_a_retry_only_what_never_arrived_is_retried),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
