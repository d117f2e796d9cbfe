/* When the adaptive limit engages and lets go. tests/sim/test_sim_sweep.py shows how well it
 * steers. */
#include "base/random.h"
#include "engine/rig.h"

#define CALLS 4096

/* One worker that takes requests in turn; or with no `work`, as many as are needed. */
static struct {
    respite_time work, delay, scatter, drift, free_at;
    rsp_random random;
    respite_call calls[CALLS];
    respite_time due[CALLS]; /* when to poll it, or 0 */
    bool answers[CALLS];
    int next, oldest;
    int served, timed_out, refused;
} world;

static void wake(void *context)
{
    *(respite_time *)context = now;
}

static void advance(int i)
{
    respite_call *call = &world.calls[i];
    if (rsp_lane_is_open(call, 0)) {
        respite_ending ending =
            respite_ending_of(world.answers[i] ? RESPITE_HEALTHY : RESPITE_LOST);
        ending.facts |= world.answers[i] ? 0 : RESPITE_FACT_TIMED_OUT;
        respite_finish(call, 0, &ending, now);
        ++*(world.answers[i] ? &world.served : &world.timed_out);
    }
    respite_step step = respite_poll(call, now);
    world.due[i] = step.action == RESPITE_ACTION_STOP ? 0 : step.until;
    world.refused += respite_call_refusal(call) == RESPITE_REFUSAL_ADAPTIVE;
    if (step.action == RESPITE_ACTION_ATTEMPT) {
        world.free_at = rsp_max(world.free_at, now) + world.work;
        respite_time answered =
            world.free_at + world.delay + rsp_random_between(&world.random, 0, world.scatter);
        world.answers[i] = answered <= step.until;
        world.due[i] = rsp_min(answered, step.until);
    }
}

/* Offers `rate` calls a second for `seconds`. */
static void offer(int rate, int seconds)
{
    world.served = world.timed_out = world.refused = 0;
    for (int tick = 0; tick < seconds * 200; tick++, now += 5 * MS) {
        world.delay += world.drift;
        if (tick * rate / 200 != (tick + 1) * rate / 200) {
            int i = world.next++ % CALLS;
            respite_begin_at(&world.calls[i], dependency, 0, now);
            respite_set_context(&world.calls[i], wake, &world.due[i]);
            advance(i);
        }
        for (int n = world.oldest; n < world.next; n++) {
            if (world.due[n % CALLS] != 0 && world.due[n % CALLS] <= now)
                advance(n % CALLS);
            world.oldest += n == world.oldest && world.due[n % CALLS] == 0;
        }
    }
}

static void open_service(const char *settings, respite_time work)
{
    rig_open(settings);
    memset(&world, 0, sizeof world);
    world.work = work;
}

#define SETTINGS "timeout.attempt=1s timeout.headers=1s "

static void it_engages_before_the_timeouts_and_lets_go_after(void **state)
{
    (void)state;
    open_service(SETTINGS, 20 * MS);
    offer(40, 5);
    assert_false(status().overloaded);
    assert_int_equal(status().concurrency_limit, 1024);

    offer(150, 20);
    assert_int_equal(world.timed_out, 0);
    assert_in_range(world.served, 970, 1000);
    assert_in_range(world.refused, 1950, 2030);
    assert_true(status().overloaded && status().refusing == RESPITE_REFUSAL_ADAPTIVE);
    assert_in_range(status().concurrency_limit, 2, 10);

    offer(40, 2);
    offer(40, 12);
    assert_int_equal(world.refused, 0);
    assert_true(!status().overloaded && status().refusing == RESPITE_REFUSAL_NONE);
}

static void it_can_be_turned_off_at_any_time(void **state)
{
    (void)state;
    open_service(SETTINGS, 20 * MS);
    offer(150, 5);
    reconfigure(SETTINGS "limit.adaptive=false breaker.enabled=false");
    offer(150, 5);
    assert_true(world.refused == 0 && world.timed_out > 400);
}

static void slow_is_not_overloaded(void **state)
{
    (void)state;
    open_service(SETTINGS, 0);
    for (world.delay = 5 * MS; world.delay < SECOND; world.delay = world.delay * 3 / 2) {
        offer(200, 1);
        assert_false(status().overloaded);
    }
}

static void timeouts_that_later_answers_overtake_are_no_queue(void **state)
{
    (void)state;
    open_service("timeout.attempt=1.5s timeout.headers=1.5s", 0);
    world.delay = 20 * MS;
    offer(100, 5);
    world.delay = 950 * MS;
    world.scatter = 1900 * MS;
    offer(100, 40);
    assert_true(world.refused == 0 && world.timed_out > 2000);
}

static void a_light_caller_whose_answers_straddle_the_timeout_keeps_most(void **state)
{
    (void)state;
    int served[2] = {0};
    for (unsigned run = 0; run < 40; run++) {
        open_service(run % 2 ? SETTINGS : SETTINGS "limit.adaptive=false", 0);
        world.random.state = run / 2;
        world.delay = 20 * MS;
        offer(2, 10);
        world.delay = 500 * MS;
        world.scatter = SECOND;
        offer(2, 90);
        served[run % 2] += world.served;
    }
    assert_in_range(served[0], 1650, 1950);
    assert_in_range(served[1], served[0] * 9 / 10, served[0] * 11 / 10);
}

static void a_burst_that_fits_in_the_timeout_is_left_alone(void **state)
{
    (void)state;
    open_service(SETTINGS, 8 * MS);
    offer(200, 1);
    offer(100, 5);
    assert_false(status().overloaded);
}

static void callers_that_leave_together_are_no_overload(void **state)
{
    (void)state;
    for (respite_time slow = 3 * MS; slow < SECOND; slow *= 4) {
        open_service("", 0);
        for (int round = 0; round < 200; round++) {
            for (int i = 0; i < 64; i++)
                begin_attempt(&world.calls[i], READ);
            now += round < 100 ? MS / 2 : slow;
            for (int i = 0; i < 64; i++) {
                if (round < 199)
                    finish(&world.calls[i], 0, RESPITE_HEALTHY);
                respite_cancel(&world.calls[i], now);
            }
        }
        assert_false(status().overloaded);
    }
}

static void one_attempt_at_a_time_is_never_refused(void **state)
{
    (void)state;
    rig_open("retry.attempts=1");
    for (int i = 0; i < 100; i++) {
        respite_call call;
        begin_attempt(&call, READ);
        time_out(&call);
    }
}

static void a_dependency_that_hangs_is_left_to_the_breaker(void **state)
{
    (void)state;
    open_service(SETTINGS, 0);
    offer(50, 15);
    world.delay = RSP_HOUR;
    offer(50, 7);
    assert_true(status().breaker == RESPITE_BREAKER_OPEN && !status().overloaded);
}

static void a_light_caller_is_not_held_back_after_a_hang(void **state)
{
    (void)state;
    open_service("timeout.attempt=3s", 0);
    offer(1, 10);
    world.delay = RSP_HOUR;
    offer(1, 120);
    assert_true(status().overloaded);
    world.delay = 0;
    offer(1, 10);
    offer(1, 60);
    assert_int_equal(world.served, 60);
}

static void it_lets_go_when_draining_does_not_help(void **state)
{
    (void)state;
    open_service(SETTINGS, 0);
    offer(100, 1);
    world.drift = 950 * MS / 1000;
    offer(100, 5);
    world.drift = 0;
    offer(100, 1);
    assert_true(status().overloaded);
    offer(100, 5);
    offer(100, 30);
    assert_int_equal(world.refused, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(it_engages_before_the_timeouts_and_lets_go_after),
        RIG_TEST(it_can_be_turned_off_at_any_time),
        RIG_TEST(slow_is_not_overloaded),
        RIG_TEST(timeouts_that_later_answers_overtake_are_no_queue),
        RIG_TEST(a_light_caller_whose_answers_straddle_the_timeout_keeps_most),
        RIG_TEST(a_burst_that_fits_in_the_timeout_is_left_alone),
        RIG_TEST(callers_that_leave_together_are_no_overload),
        RIG_TEST(one_attempt_at_a_time_is_never_refused),
        RIG_TEST(a_dependency_that_hangs_is_left_to_the_breaker),
        RIG_TEST(a_light_caller_is_not_held_back_after_a_hang),
        RIG_TEST(it_lets_go_when_draining_does_not_help),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
