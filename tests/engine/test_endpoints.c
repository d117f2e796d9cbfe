#include "engine/dependency.h"
#include "engine/rig.h"

#define ENDPOINTS 3

static rsp_endpoint *endpoints[ENDPOINTS];

static void open_with_endpoints(size_t count)
{
    const char *const labels[ENDPOINTS] = {"a", "b", "c"};
    rig_open("breaker.enabled=false budget.enabled=false");
    for (size_t i = 0; i < count; i++)
        endpoints[i] = rsp_endpoint_hold(dependency, labels[i]);
}

static size_t begin_among(respite_call *call, size_t first, size_t count)
{
    begin_attempt(call, READ);
    return first + rsp_choose_endpoint(call, 0, endpoints + first, count, now);
}

static size_t play_among(size_t first, size_t count, respite_result result)
{
    respite_call call;
    size_t chosen = begin_among(&call, first, count);
    finish(&call, 0, result);
    respite_cancel(&call, now);
    return chosen;
}

static void note_if_a(const rsp_endpoint_status *endpoint, void *context)
{
    if (strcmp(endpoint->label, "a") == 0)
        *(rsp_endpoint_status *)context = *endpoint;
}

static rsp_endpoint_status status_of_a(void)
{
    rsp_endpoint_status found = {0};
    rsp_endpoints_visit(dependency, now, note_if_a, &found);
    return found;
}

static void idle_endpoints_share_evenly(void **state)
{
    (void)state;
    open_with_endpoints(3);
    int chosen[ENDPOINTS] = {0};
    for (int i = 0; i < 3000; i++)
        chosen[play_among(0, 3, RESPITE_HEALTHY)]++;
    for (int i = 0; i < ENDPOINTS; i++)
        assert_in_range(chosen[i], 900, 1100);
}

static void the_busiest_is_never_chosen(void **state)
{
    (void)state;
    open_with_endpoints(3);
    respite_call slow;
    begin_among(&slow, 0, 1);
    for (int i = 0; i < 100; i++)
        assert_int_not_equal(play_among(0, 3, RESPITE_HEALTHY), 0);
    respite_cancel(&slow, now);
}

static void a_retry_goes_elsewhere(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        open_with_endpoints(3);
        respite_seed(dependency, seed);
        respite_call call;
        unsigned visited = 1U << begin_among(&call, 0, 3);
        for (int i = 0; i < 2; i++) {
            finish(&call, 0, RESPITE_LOST);
            sleep_and_retry(&call);
            visited |= 1U << rsp_choose_endpoint(&call, 0, endpoints, 3, now);
        }
        assert_int_equal(visited, 7);
        respite_cancel(&call, now);
    }
}

static void once_all_are_tried_a_retry_still_leaves_the_last(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        open_with_endpoints(2);
        respite_seed(dependency, seed);
        respite_call call;
        size_t last = begin_among(&call, 0, 2);
        for (int i = 0; i < 2; i++) {
            finish(&call, 0, RESPITE_LOST);
            sleep_and_retry(&call);
            last = 1 - last;
            assert_int_equal(rsp_choose_endpoint(&call, 0, endpoints, 2, now), last);
        }
        respite_cancel(&call, now);
    }
}

static void a_failing_endpoint_sits_out_for_longer_each_time(void **state)
{
    (void)state;
    open_with_endpoints(2);
    for (int i = 0; i < 4; i++)
        play_among(0, 1, RESPITE_LOST);
    assert_int_equal(status_of_a().out_for, 0);
    const int seconds[] = {1, 2, 4, 8, 16, 30, 30};
    for (size_t i = 0; i < RSP_COUNT(seconds); i++) {
        play_among(0, 1, RESPITE_LOST);
        play_among(0, 1, RESPITE_LOST);
        assert_int_equal(status_of_a().out_for, seconds[i] * SECOND);
        assert_int_equal(play_among(0, 2, RESPITE_HEALTHY), 1);
        now += seconds[i] * SECOND;
    }
    play_among(0, 1, RESPITE_HEALTHY);
    for (int i = 0; i < 5; i++)
        play_among(0, 1, RESPITE_LOST);
    assert_int_equal(status_of_a().out_for, SECOND);
}

static void the_last_one_never_sits_out(void **state)
{
    (void)state;
    open_with_endpoints(2);
    for (int i = 0; i < 5; i++)
        play_among(1, 1, RESPITE_LOST);
    for (int i = 0; i < 20; i++)
        assert_int_equal(play_among(0, 2, RESPITE_LOST), 0);
    assert_int_equal(status_of_a().out_for, 0);
}

static void a_dropped_endpoint_lasts_as_long_as_its_attempts(void **state)
{
    (void)state;
    open_with_endpoints(1);
    respite_call call;
    begin_among(&call, 0, 1);
    rsp_endpoint_drop(dependency, endpoints[0]);
    assert_int_equal(status_of_a().in_flight, 1);
    finish(&call, 0, RESPITE_HEALTHY);
    assert_null(status_of_a().label);
}

/* Where the attempts of a call go, when "c" is the backup and they end with `results`. */
static void assert_visits(unsigned flags, const char *expected, const respite_result results[3])
{
    char visited[4] = "";
    respite_call call;
    begin_attempt(&call, flags);
    for (size_t i = 0; i < strlen(expected); i++) {
        if (i > 0)
            sleep_and_retry(&call);
        visited[i] = "mmb"[rsp_choose_endpoint_or_backup(&call, 0, endpoints, 3, 1, now)];
        finish(&call, 0, results[i]);
    }
    respite_cancel(&call, now);
    assert_string_equal(visited, expected);
}

static void check_twice(size_t index, bool passed)
{
    assert_false(rsp_endpoint_checked(dependency, endpoints[index], passed));
    assert_true(rsp_endpoint_checked(dependency, endpoints[index], passed));
}

static void a_backup_comes_last_and_never_takes_a_doubtful_write(void **state)
{
    (void)state;
    const respite_result busy[] = {RESPITE_BUSY, RESPITE_BUSY, RESPITE_BUSY};
    const respite_result lost[] = {RESPITE_LOST, RESPITE_BUSY, RESPITE_BUSY};
    open_with_endpoints(3);
    assert_visits(0, "mmb", busy);
    assert_visits(READ, "mmb", lost);
    assert_visits(RESPITE_REPEATABLE, "mmm", lost);
    assert_visits(RESPITE_REPEATABLE | RESPITE_IN_DOUBT, "mmm", busy);
    check_twice(0, false);
    check_twice(1, false);
    assert_visits(RSP_KEYED, "mmm", busy);
    assert_visits(READ, "bbb", busy);

    respite_call call;
    begin_attempt(&call, RESPITE_REPEATABLE);
    assert_int_equal(rsp_choose_endpoint_or_backup(&call, 0, endpoints, 3, 1, now), 2);
    finish(&call, 0, RESPITE_LOST);
    check_twice(0, true);
    sleep_and_retry(&call);
    assert_int_equal(rsp_choose_endpoint_or_backup(&call, 0, endpoints, 3, 1, now), 2);
    respite_cancel(&call, now);
    assert_visits(READ, "m", busy);
}

/* A read that finds "a" dead, and its backup "b" as given. Time stands still. */
static respite_reason read_with_backup(respite_result at_backup)
{
    respite_call call;
    respite_begin_at(&call, dependency, READ, now);
    while (respite_poll(&call, now).action == RESPITE_ACTION_ATTEMPT) {
        size_t chosen = rsp_choose_endpoint_or_backup(&call, 0, endpoints, 2, 1, now);
        finish(&call, 0, chosen == 0 ? RESPITE_UNSENT : at_backup);
    }
    return respite_call_reason(&call);
}

static void the_breaker_does_not_shut_out_a_healthy_backup(void **state)
{
    (void)state;
    open_with_endpoints(2);
    reconfigure("backoff.base=0s");
    respite_call burst[50];
    for (size_t i = 0; i < RSP_COUNT(burst); i++) {
        begin_attempt(&burst[i], READ);
        rsp_choose_endpoint_or_backup(&burst[i], 0, endpoints, 2, 1, now);
    }
    for (size_t i = 0; i < RSP_COUNT(burst); i++) {
        finish(&burst[i], 0, RESPITE_UNSENT);
        respite_cancel(&burst[i], now);
    }
    assert_int_equal(read_with_backup(RESPITE_HEALTHY), RESPITE_REASON_OK);

    now += 2 * RSP_MINUTE;
    for (int i = 0; i < 20; i++)
        read_with_backup(RESPITE_UNSENT);
    assert_int_equal(status().breaker, RESPITE_BREAKER_OPEN);
    now += RSP_MINUTE;
    assert_int_equal(read_with_backup(RESPITE_HEALTHY), RESPITE_REASON_OK);
}

static void health_checks_count_in_a_row_and_with_all_out_all_are_used(void **state)
{
    (void)state;
    open_with_endpoints(2);
    for (int i = 0; i < 6; i++)
        assert_false(rsp_endpoint_checked(dependency, endpoints[0], i % 2));
    check_twice(0, false);
    unsigned visited[2] = {0};
    for (int i = 0; i < 40; i++) {
        if (i == 20)
            check_twice(1, false);
        visited[i / 20] |= 1U << play_among(0, 2, RESPITE_HEALTHY);
    }
    assert_true(visited[0] == 2 && visited[1] == 3 && status_of_a().is_down);
    reconfigure("");
    assert_false(status_of_a().is_down);
}

static void endpoints_that_fail_alike_stay_in(void **state)
{
    (void)state;
    open_with_endpoints(2);
    for (size_t i = 0; i < 20; i++)
        play_among(i % 2, 1, RESPITE_LOST);
    assert_int_equal(status_of_a().out_for, 0);
}

static bool retry_is_fresh(unsigned facts, int status, size_t retried_at, bool multiplexed)
{
    respite_call call;
    begin_among(&call, 0, 1);
    assert_false(rsp_lane_wants_new_connection(&call, 0, multiplexed));
    respite_ending ending = {status ? RESPITE_FAILURE_STATUS : RESPITE_FAILURE_HEADERS,
                             facts | RESPITE_FACT_TRANSIENT, .status = status};
    respite_finish(&call, 0, &ending, now);
    sleep_and_retry(&call);
    rsp_choose_endpoint(&call, 0, endpoints + retried_at, 1, now);
    bool is_fresh = rsp_lane_wants_new_connection(&call, 0, multiplexed);
    respite_cancel(&call, now);
    return is_fresh;
}

static void some_retries_take_a_new_connection(void **state)
{
    (void)state;
    open_with_endpoints(2);
    assert_true(retry_is_fresh(RSP_FACT_REUSED, 0, 1, true));
    assert_true(retry_is_fresh(RSP_FACT_REUSED, 408, 0, false));
    assert_true(retry_is_fresh(0, 503, 0, false));
    assert_false(retry_is_fresh(0, 0, 0, false));
    assert_false(retry_is_fresh(RSP_FACT_REUSED, 429, 0, false));
    assert_false(retry_is_fresh(RSP_FACT_REUSED, 503, 1, false));
    assert_false(retry_is_fresh(RSP_FACT_REUSED, 503, 0, true));
}

/* The lock is held throughout, so a call that wanted it would hang the test. */
static void a_healthy_call_takes_no_lock(void **state)
{
    (void)state;
    open_with_endpoints(3);
    reconfigure("limit.rate=auto");
    play(RESPITE_HEALTHY);
    rsp_dependency_lock(dependency);
    for (size_t i = 0; i < 90; i++, now += MS) /* the windows take it to slide, every 100 ms */
        play_among(0, 1 + i % 3, RESPITE_HEALTHY);
    rsp_dependency_unlock(dependency);
    assert_int_equal(status().in_flight, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(idle_endpoints_share_evenly),
        RIG_TEST(the_busiest_is_never_chosen),
        RIG_TEST(a_retry_goes_elsewhere),
        RIG_TEST(once_all_are_tried_a_retry_still_leaves_the_last),
        RIG_TEST(a_failing_endpoint_sits_out_for_longer_each_time),
        RIG_TEST(the_last_one_never_sits_out),
        RIG_TEST(a_dropped_endpoint_lasts_as_long_as_its_attempts),
        RIG_TEST(a_backup_comes_last_and_never_takes_a_doubtful_write),
        RIG_TEST(the_breaker_does_not_shut_out_a_healthy_backup),
        RIG_TEST(health_checks_count_in_a_row_and_with_all_out_all_are_used),
        RIG_TEST(endpoints_that_fail_alike_stay_in),
        RIG_TEST(some_retries_take_a_new_connection),
        RIG_TEST(a_healthy_call_takes_no_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
