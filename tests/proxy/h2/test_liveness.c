/* When a dependency is sent a PING, in virtual time, against a model of gRPC's server. */
#include "engine/rig.h"

#include "base/units.h"
#include "proxy/h2/liveness.h"

#include <stdlib.h>

static void silence_retires_a_connection_and_then_drops_it(void **state)
{
    (void)state;
    proxy_h2_liveness liveness = proxy_h2_liveness_start(SECOND);
    proxy_h2_liveness_asked(&liveness, 2 * SECOND);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 2900 * MS), PROXY_H2_WAIT);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 3 * SECOND), PROXY_H2_PING);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 3900 * MS), PROXY_H2_WAIT);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 4 * SECOND), PROXY_H2_RETIRE);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 23 * SECOND), PROXY_H2_DROP);
    proxy_h2_liveness_heard(&liveness, 23 * SECOND);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 24 * SECOND), PROXY_H2_WAIT);
}

static void a_stream_that_only_waits_is_checked_too(void **state)
{
    (void)state;
    proxy_h2_liveness liveness = proxy_h2_liveness_start(SECOND);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 10 * SECOND), PROXY_H2_WAIT);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 11 * SECOND), PROXY_H2_PING);
    proxy_h2_liveness_heard(&liveness, 11 * SECOND);
    proxy_h2_liveness_acknowledged(&liveness, 11 * SECOND);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 5 * RSP_MINUTE), PROXY_H2_WAIT);
    assert_int_equal(proxy_h2_liveness_advise(&liveness, 6 * RSP_MINUTE), PROXY_H2_PING);
}

static void a_lost_hedge_casts_doubt_only_where_no_ping_can_tell(void **state)
{
    (void)state;
    proxy_h2_liveness liveness = proxy_h2_liveness_start(SECOND);
    assert_false(proxy_h2_liveness_is_doubted(&liveness, true, SECOND));
    proxy_h2_liveness_asked(&liveness, SECOND);
    assert_true(proxy_h2_liveness_is_doubted(&liveness, true, SECOND));
    assert_false(proxy_h2_liveness_is_doubted(&liveness, false, SECOND));
    proxy_h2_liveness_acknowledged(&liveness, SECOND);
    assert_true(proxy_h2_liveness_is_doubted(&liveness, false, SECOND));
}

/* It allows one PING in five minutes, unless it has sent headers or data since the last. */
static void a_grpc_server_never_finds_a_ping_too_early(void **state)
{
    (void)state;
    unsigned seed = 1, pings = 0;
    respite_time allowed_at = 0;
    proxy_h2_liveness liveness = proxy_h2_liveness_start(SECOND);
    for (respite_time at = SECOND; at < RSP_DAY; at += 250 * MS) {
        bool answers = rand_r(&seed) % 1000 == 0;
        if (rand_r(&seed) % 20 == 0)
            proxy_h2_liveness_asked(&liveness, at);
        bool pinged = proxy_h2_liveness_advise(&liveness, at) == PROXY_H2_PING;
        if (answers || (pinged && rand_r(&seed) % 2 == 0)) { /* which may cross our PING */
            allowed_at = answers && !pinged ? 0 : allowed_at;
            proxy_h2_liveness_heard(&liveness, at);
            proxy_h2_liveness_answered(&liveness);
        }
        if (!pinged)
            continue;
        assert_true(at >= allowed_at);
        allowed_at = at + 5 * RSP_MINUTE;
        pings++;
        proxy_h2_liveness_heard(&liveness, at);
        proxy_h2_liveness_acknowledged(&liveness, at);
    }
    assert_in_range(pings, 24 * 60 / 6, 24 * 60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(silence_retires_a_connection_and_then_drops_it),
        cmocka_unit_test(a_stream_that_only_waits_is_checked_too),
        cmocka_unit_test(a_lost_hedge_casts_doubt_only_where_no_ping_can_tell),
        cmocka_unit_test(a_grpc_server_never_finds_a_ping_too_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
