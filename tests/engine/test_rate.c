/* limit.rate: a set rate, hints that hold every call, quotas, and a rate that is learnt. */
#include "engine/rig.h"

static respite_step ask(respite_call *call)
{
    respite_begin_at(call, dependency, READ, now);
    return respite_poll(call, now);
}

static void answer(respite_result result, respite_time hint, uint32_t quota_left, uint32_t quota_ms)
{
    respite_call call;
    respite_ending ending = respite_ending_of(result);
    ending.retry_after = hint;
    ending.quota_left = quota_left;
    ending.quota_ms = quota_ms;
    begin_attempt(&call, READ);
    respite_finish(&call, 0, &ending, now);
    respite_cancel(&call, now);
}

static void turns_are_evenly_spread_and_not_saved_up(void **state)
{
    (void)state;
    rig_open("limit.rate=600/m timeout.queue=250ms");
    respite_call calls[3];
    now = 0;
    play(RESPITE_HEALTHY);
    assert_int_equal(ask(&calls[0]).action, RESPITE_ACTION_QUEUE);
    respite_cancel(&calls[0], now);
    now += RSP_MINUTE;
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_OK);
    respite_time began = now;
    for (int i = 0; i < 3; i++)
        assert_int_equal(ask(&calls[i]).action, RESPITE_ACTION_QUEUE);
    for (int i = 0; i < 2; i++) {
        now = expect(&calls[i], RESPITE_ACTION_QUEUE).until;
        assert_int_equal(now, began + (80 + 100 * i) * MS);
        expect(&calls[i], RESPITE_ACTION_ATTEMPT);
        finish(&calls[i], 0, RESPITE_HEALTHY);
    }
    /* Its turn would come too late, so it does not wait for it. */
    assert_stopped(&calls[2], RESPITE_FAILED, RESPITE_REASON_OVERLOAD);
    assert_int_equal(respite_call_refusal(&calls[2]), RESPITE_REFUSAL_RATE);
}

static void a_hint_holds_every_call_unless_the_rate_is_off(void **state)
{
    (void)state;
    rig_open("");
    answer(RESPITE_BUSY, 30 * SECOND, 0, 0);
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_OK);

    const char *const rates[] = {"limit.rate=auto", "limit.rate=1000/s"};
    for (size_t i = 0; i < RSP_COUNT(rates); i++) {
        respite_call call;
        rig_open(rates[i]);
        answer(RESPITE_BUSY, 30 * SECOND, 0, 0);
        now += 10 * SECOND;
        ask(&call);
        assert_stopped(&call, RESPITE_FAILED, RESPITE_REASON_RETRY_AFTER);
        assert_int_equal(rsp_call_retry_after(&call, now), 20 * SECOND);
        assert_int_equal(status().held_for, 20 * SECOND);

        now += 18 * SECOND;
        assert_in_range(ask(&call).until, now + 2 * SECOND, now + 2100 * MS);
        sleep_and_retry(&call);
        respite_cancel(&call, now);
    }
}

static void a_quota_is_used_up_and_not_overdrawn(void **state)
{
    (void)state;
    rig_open("limit.rate=auto");
    answer(RESPITE_HEALTHY, 0, 3, 60000);
    for (int i = 0; i < 3; i++)
        assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_OK);
    assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_RETRY_AFTER);
    now += RSP_MINUTE;
    for (int i = 0; i < 10; i++)
        assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_OK);
}

typedef struct tally {
    int64_t accepted, throttled;
} tally;

/* Offers 3 times as much for `seconds` to a server that takes `allowed` in each `window`. */
static tally offer(int64_t allowed, respite_time window, bool hints, int64_t seconds)
{
    tally total = {0};
    int64_t used = 0;
    respite_time gap = window / allowed / 3;
    for (respite_time end = now + seconds * SECOND; now < end; now += gap) {
        used = now / window == (now - gap) / window ? used : 0;
        respite_call call;
        if (ask(&call).action == RESPITE_ACTION_ATTEMPT) {
            bool fits = ++used <= allowed;
            respite_ending ending = respite_ending_of(fits ? RESPITE_HEALTHY : RESPITE_BUSY);
            ending.retry_after = hints && !fits ? window - now % window : 0;
            respite_finish(&call, 0, &ending, now);
            total.accepted += fits;
            total.throttled += !fits;
        }
        respite_cancel(&call, now);
    }
    return total;
}

static void an_unspoken_rate_is_learnt_and_follows_a_change(void **state)
{
    (void)state;
    const struct {
        int64_t allowed;
        respite_time window;
        bool hints;
    } servers[] = {{10, 200 * MS, false}, {3, SECOND, false},       {200, SECOND, false},
                   {50, SECOND, true},    {100, 10 * SECOND, true}, {100, 10 * SECOND, false}};
    for (size_t i = 0; i < RSP_COUNT(servers); i++) {
        rig_open("limit.rate=auto retry.attempts=1 timeout.queue=1m timeout.attempt=1m");
        for (int64_t times = 1; times <= 2; times++) {
            int64_t allowed = times * servers[i].allowed;
            int64_t most = allowed * 60 * SECOND / servers[i].window;
            offer(allowed, servers[i].window, servers[i].hints,
                  20 + 10 * servers[i].window / SECOND);
            tally late = offer(allowed, servers[i].window, servers[i].hints, 60);
            assert_in_range(late.accepted, most * 8 / 10, most + allowed);
            assert_in_range(late.throttled, 0, most / 8);
        }
    }
}

static void a_pause_is_not_taken_for_a_low_rate(void **state)
{
    (void)state;
    for (respite_time hint = 0; hint <= RSP_MINUTE; hint += RSP_MINUTE) {
        rig_open("limit.rate=auto retry.attempts=1");
        for (int i = 0; i < 3; i++) {
            answer(RESPITE_BUSY, hint, 0, 0);
            if (hint == 0)
                answer(RESPITE_HEALTHY, 0, 0, 0);
            now += RSP_MINUTE;
        }
        for (int i = 0; i < 10; i++)
            assert_int_equal(play(RESPITE_HEALTHY), RESPITE_REASON_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(turns_are_evenly_spread_and_not_saved_up),
        RIG_TEST(a_hint_holds_every_call_unless_the_rate_is_off),
        RIG_TEST(a_quota_is_used_up_and_not_overdrawn),
        RIG_TEST(an_unspoken_rate_is_learnt_and_follows_a_change),
        RIG_TEST(a_pause_is_not_taken_for_a_low_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
