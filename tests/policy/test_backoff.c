#include "engine/rig.h"

#include "policy/backoff.h"

#define DRAWS 100000
#define BINS 10

static rsp_backoff_policy with_jitter(rsp_jitter jitter)
{
    return (rsp_backoff_policy){100 * MS, 20 * SECOND, 2 * RSP_ONE, jitter};
}

/* Chi-squared with nine degrees of freedom passes 27.9 once in a thousand seeds. */
static void assert_uniform(rsp_jitter jitter, int64_t n, respite_time low, respite_time high)
{
    rsp_backoff_policy backoff = with_jitter(jitter);
    rsp_random random = {42};
    double bins[BINS] = {0};
    for (int i = 0; i < DRAWS; i++) {
        respite_time sleep = rsp_backoff_draw(&backoff, n, SECOND, &random);
        assert_in_range(sleep, low, high);
        bins[(sleep - low) * BINS / (high - low + 1)]++;
    }
    const double expected = (double)DRAWS / BINS;
    double chi_squared = 0;
    for (int i = 0; i < BINS; i++)
        chi_squared += (bins[i] - expected) * (bins[i] - expected) / expected;
    assert_true(chi_squared < 27.9);
}

static void each_jitter_is_uniform_on_its_range(void **state)
{
    (void)state;
    assert_uniform(RSP_JITTER_FULL, 3, 0, 800 * MS);
    assert_uniform(RSP_JITTER_FULL, 5, 0, 3200 * MS);
    assert_uniform(RSP_JITTER_FULL, 1025, 0, 20 * SECOND);
    assert_uniform(RSP_JITTER_EQUAL, 3, 400 * MS, 800 * MS);
    assert_uniform(RSP_JITTER_DECORRELATED, 0, 100 * MS, 300 * MS);
    assert_uniform(RSP_JITTER_DECORRELATED, 4, 100 * MS, 3 * SECOND);
}

static void no_sleep_overflows_or_passes_its_ceiling(void **state)
{
    (void)state;
    rsp_random random = {1};
    for (int round = 0; round < 200; round++) {
        rsp_backoff_policy backoff = {
            .base = rsp_random_between(&random, 1, 3650 * RSP_DAY >> (round % 50)),
            .cap = rsp_random_between(&random, 1, 3650 * RSP_DAY >> (round % 31)),
            .multiplier = rsp_random_between(&random, RSP_ONE, 100 * RSP_ONE),
            .jitter = (rsp_jitter)(round % 4)};
        respite_time sleep = 0;
        respite_time sum = 0;
        for (int64_t n = 0; n <= 1025; n++) {
            respite_time ceiling = rsp_backoff_ceiling(&backoff, n);
            sleep = rsp_backoff_draw(&backoff, n, sleep, &random);
            assert_in_range(ceiling, 1, backoff.cap);
            assert_in_range(sleep, 0, ceiling);
            sum = rsp_add(sum, ceiling);
        }
        assert_int_equal(rsp_backoff_sum(&backoff, 1026), sum);
    }
}

static void without_jitter_it_doubles_to_the_cap(void **state)
{
    (void)state;
    rsp_backoff_policy backoff = with_jitter(RSP_JITTER_NONE);
    assert_int_equal(rsp_backoff_draw(&backoff, 0, 0, NULL), 100 * MS);
    assert_int_equal(rsp_backoff_draw(&backoff, 7, 0, NULL), 12800 * MS);
    assert_int_equal(rsp_backoff_draw(&backoff, 64, 0, NULL), 20 * SECOND);
    assert_int_equal(rsp_backoff_draw(&backoff, 1025, 0, NULL), 20 * SECOND);
    backoff.base = 0;
    assert_int_equal(rsp_backoff_draw(&backoff, 1025, 0, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_jitter_is_uniform_on_its_range),
        RIG_TEST(no_sleep_overflows_or_passes_its_ceiling),
        RIG_TEST(without_jitter_it_doubles_to_the_cap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
