/* The simulator's data structures, at sizes and edges that no scenario aims for. */
#include "base/units.h"
#include "sim/model/event_queue.h"
#include "sim/model/timeline.h"
#include "sim/scenario/delay.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void assert_near(double value, double expected, double share)
{
    if (!(fabs(value - expected) <= share * expected))
        fail_msg("%g is not within %g%% of %g", value, share * 100, expected);
}

/* Delays of every magnitude, many of them zero or alike. */
static respite_time any_delay(rsp_random *random)
{
    return rsp_random_between(random, 0, 3) << rsp_random_between(random, 0, 44);
}

static void preview(const sim_event *events, size_t count)
{
    assert_true(count > 1 && events[count - 1].ticket > 0);
}

static void queue_keeps_time_and_then_order_of_adding(void **state)
{
    (void)state;
    sim_allowance allowance = {.left = SIZE_MAX};
    sim_pool chunks = {sizeof(sim_chunk), &allowance};
    static sim_event_queue queue;
    queue.chunks = &chunks;
    queue.preview = preview;
    rsp_random random = {1};
    uint32_t added = 0;
    uint32_t taken = 0;
    sim_event last = {0};
    do {
        for (int i = 0; i < 3 && added < 300000; i++)
            sim_event_queue_add(&queue, (sim_event){last.time + any_delay(&random), NULL, ++added});
        const sim_event *next = sim_event_queue_take(&queue);
        assert_non_null(next);
        assert_true(next->time > last.time ||
                    (next->time == last.time && next->ticket > last.ticket));
        last = *next;
    } while (++taken < added);
    assert_null(sim_event_queue_take(&queue));
    sim_pool_free(&chunks);
}

static void fifo_stops_at_its_allowance_and_loses_nothing(void **state)
{
    (void)state;
    sim_allowance allowance = {.left = 100000};
    sim_pool chunks = {sizeof(sim_chunk), &allowance};
    sim_fifo fifo = {0};
    for (int round = 0; round < 2; round++) {
        uint32_t count = 0;
        for (uint32_t *item; (item = sim_fifo_push(&fifo, &chunks));)
            *item = count++;
        assert_true(allowance.spent);
        assert_in_range(fifo.count, 1000, 100000 / SIM_ITEM_SIZE);
        for (uint32_t i = 0; i < count; i++)
            assert_int_equal(*(const uint32_t *)sim_fifo_pop(&fifo, &chunks), i);
        assert_null(sim_fifo_pop(&fifo, &chunks));
    }
    sim_pool_free(&chunks);
    assert_int_equal(allowance.left, 100000);
}

static void histogram_is_true_to_one_percent_up_to_a_day(void **state)
{
    (void)state;
    for (respite_time time = RSP_DAY; time > 200 * RSP_MICROSECOND; time -= time / 17) {
        sim_histogram histogram = {{0}};
        assert_true(isnan(sim_histogram_quantile(&histogram, 0.5)));
        sim_histogram_add(&histogram, time);
        assert_near(sim_histogram_quantile(&histogram, 0.5), (double)time / 1e6, 0.01);
    }
}

static void timeline_keeps_its_counts_as_its_step_grows(void **state)
{
    (void)state;
    static sim_timeline timeline;
    sim_timeline_init(&timeline, RESPITE_NEVER);
    for (respite_time time = 0; time < 4096 * RESPITE_MILLISECOND; time += RESPITE_MILLISECOND)
        sim_timeline_at(&timeline, time)->sent++;
    sim_curves curves;
    sim_histogram latency = {{0}};
    sim_timeline_finish(&timeline, 1, &curves, &latency);
    assert_int_equal(curves.step, 16 * RESPITE_MILLISECOND);
    assert_int_equal(curves.count, 256);
    for (size_t i = 0; i < curves.count; i++)
        assert_near(curves.points[SIM_CURVE_LOAD][i], 1000, 1e-9);
}

/* `capacity` relies on these means. */
static void delays_have_the_means_that_they_claim(void **state)
{
    (void)state;
    const rsp_delay delays[] = {{RSP_DELAY_FIXED, 1000, 0, 100000, RSP_ONE / 10},
                                {RSP_DELAY_NORMAL, 1000, 2000},
                                {RSP_DELAY_EXPONENTIAL, 1000},
                                {RSP_DELAY_LOG_NORMAL, 1000, 10000}};
    rsp_random random = {1};
    for (size_t i = 0; i < RSP_COUNT(delays); i++) {
        double sum = 0;
        for (int draw = 0; draw < 200000; draw++)
            sum += (double)sim_delay_draw(&delays[i], &random);
        assert_near(sum / 200000, sim_delay_mean(&delays[i]), 0.02);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queue_keeps_time_and_then_order_of_adding),
        cmocka_unit_test(fifo_stops_at_its_allowance_and_loses_nothing),
        cmocka_unit_test(histogram_is_true_to_one_percent_up_to_a_day),
        cmocka_unit_test(timeline_keeps_its_counts_as_its_step_grows),
        cmocka_unit_test(delays_have_the_means_that_they_claim)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
