"""The model, against answers that can be worked out on paper."""

import json
import math

import pytest
from pytest import approx

UNGUARDED = {"budget.enabled": False, "breaker.enabled": False}
ONCE = {**UNGUARDED, "retry.attempts": 1, "timeout.attempt": "1h"}


@pytest.fixture
def play(respite, tmp_path):
    """Runs one policy, with a fleet that calls the server `s`, and returns its figures."""
    def run(fleet, server, policy=ONCE, faults=(), others=None, **top):
        scenario = {"fleets": {"f": {"calls": "s", **fleet}},
                    "servers": {"s": server, **(others or {})},
                    "faults": [{"server": "s", **fault} for fault in faults],
                    "policies": {"p": policy}, **top}
        (tmp_path / "s.yaml").write_text(json.dumps(scenario))
        done = respite("sim", "s.yaml", "--timeline")
        assert done.code == 0, done
        return done.json()["runs"][0]
    return run


def test_one_worker_is_an_m_m_1_queue(play):
    # The time in the system is exponential, at the service rate less the arrival rate.
    run = play({"rate": 50}, {"workers": 1, "latency": {"exponential": "10ms"}}, duration="1h")
    assert run["started"] == approx(50 * 3600, rel=0.01)
    assert run["p50_ms"] == approx(1000 * math.log(2) / 50, rel=0.04)
    assert run["p99_ms"] == approx(1000 * math.log(100) / 50, rel=0.06)


def test_no_queue_loses_what_erlang_says(play):
    blocked = 1.0
    for workers in range(1, 11):
        blocked = 10 * blocked / (workers + 10 * blocked)
    run = play({"rate": 100}, {"workers": 10, "queue": 0, "latency": "100ms"}, duration="20m")
    assert 1 - run["success"] == approx(blocked, rel=0.03)
    assert (run["peak_workers"], run["peak_queue"]) == (10, 0)


def test_a_bounded_queue_turns_the_rest_away(play):
    run = play({"burst": 10}, {"workers": 2, "queue": 4, "latency": "1s", "network": "5ms"})
    assert (run["success"], run["peak_queue"], run["time_ms"]) == (0.6, 4, 3010)


def test_capacity_is_what_an_overloaded_server_serves(play):
    run = play({"rate": 400}, {"capacity": 200, "queue": 20, "latency": "50ms"}, duration="1m")
    assert (run["peak_workers"], run["final_goodput"]) == (10, approx(200, abs=1))


def test_a_log_normal_has_its_median_and_p99(play):
    run = play({"rate": 500}, {"latency": {"median": "10ms", "p99": "80ms"}}, duration="200s")
    assert (run["p50_ms"], run["p99_ms"]) == approx((10, 80), rel=0.04)


def test_the_engine_times_attempts_and_sleeps(play):
    policy = {"timeout.attempt": "2s", "backoff.jitter": "none"}
    run = play({"burst": 1}, {}, policy, [{"kind": "swallow"}])
    assert (run["calls"], run["retries"], run["time_ms"]) == (3, 2, 3 * 1500 + 100 + 200)


def test_retry_after_is_obeyed(play):
    fault = {"kind": "error", "status": 429, "retry_after": "1s", "for": "500ms"}
    run = play({"burst": 1}, {}, {"backoff.jitter": "none"}, [fault])
    assert (run["calls"], run["success"], run["time_ms"]) == (2, 1, 1100)


@pytest.mark.parametrize("kind, keys, calls, unknown", [
    ("swallow", "none", 1, 1), ("error", "none", 1, 1), ("refuse", "none", 3, 0),
    ("swallow", "send", 3, 1), ("swallow", "enforce", 1, 1)])
def test_a_post_is_retried_only_where_that_is_safe(play, kind, keys, calls, unknown):
    fleet = {"burst": 1, "calls": {"to": "s", "method": "POST"}}
    run = play(fleet, {}, {"idempotency.keys": keys}, [{"kind": kind}])
    assert (run["calls"], run["unknown"]) == (calls, unknown)


def test_a_share_of_errors_makes_a_geometric_series(play):
    run = play({"rate": 1000}, {}, UNGUARDED, [{"kind": "error", "share": "50%"}], duration="1m")
    assert (run["amplification"], run["success"]) == approx((1.75, 0.875), rel=0.01)


def test_each_instance_has_its_own_budget(play):
    run = play({"instances": 7, "burst": 100}, {}, {"breaker.enabled": False},
               [{"kind": "error"}])
    assert run["retries"] == 7 * 10


def test_queued_calls_are_woken_by_a_free_slot(play):
    policy = {**ONCE, "limit.concurrency": 2, "timeout.queue": "25ms"}
    run = play({"burst": 10}, {"latency": "10ms"}, policy)
    assert (run["success"], run["peak_workers"], run["time_ms"]) == (0.6, 2, 30)


def test_a_reset_breaks_working_and_queued_requests(play):
    policy = {**ONCE, "retry.attempts": 2, "backoff.base": "0s"}
    run = play({"burst": 5}, {"workers": 2, "latency": "1s"}, policy,
               [{"kind": "reset", "at": "500ms"}])
    assert (run["peak_retries_per_100ms"], run["success"], run["time_ms"]) == (5, 1, 3500)


@pytest.mark.parametrize("drops, workers", [(False, 50), (True, 0)])
def test_expired_work_is_dropped_only_if_the_server_reads_deadlines(play, drops, workers):
    run = play({"burst": 50}, {"latency": "1s", "drop_expired": drops},
               {**ONCE, "timeout.attempt": "1s"}, [{"kind": "pause", "for": "2s"}], duration="5s")
    assert run["peak_workers"] == workers


def test_a_servers_timeout_frees_its_worker_and_cancels_its_call(play):
    run = play({"burst": 2}, {"workers": 1, "timeout": "1s", "calls": "deep"},
               {**ONCE, "dependencies": {"deep": {"limit.concurrency": 1}}},
               others={"deep": {"latency": "1m"}}, watch="deep")
    assert (run["success"], run["calls"], run["time_ms"]) == (0, 2, 2000)


def test_a_deadline_is_passed_down_the_chain(play):
    policy = {**ONCE, "dependencies": {"s": {"timeout.attempt": "1s", "timeout.headers": "1s"}}}
    run = play({"burst": 1}, {"drop_expired": True, "calls": "deep"}, policy,
               others={"deep": {"latency": "1m"}})
    assert run["time_ms"] == 1000 - 50


def test_a_servers_calls_come_one_after_another(play):
    run = play({"burst": 1}, {"latency": "1ms", "calls": ["a", "b", "a"]},
               others={"a": {"latency": "10ms"}, "b": {"latency": "100ms"}}, watch="a")
    assert (run["calls"], run["time_ms"]) == (2, 121)


@pytest.mark.parametrize("server, nested, requests", [
    ({}, False, 7), ({}, True, 27), ({"baggage": False}, False, 27),
    ({"one_layer": False}, False, 27), ({"one_layer": True}, False, 3)])
def test_three_layers_of_retries(play, server, nested, requests):
    run = play({"burst": 1}, {"calls": "b", **server},
               {**UNGUARDED, "backoff.base": "0s", "retry.nested": nested},
               [{"kind": "error", "server": "c"}],
               {"b": {"calls": "c", **server}, "c": {}})
    assert run["calls"] == requests


def test_a_dead_replica_is_avoided(play):
    run = play({"rate": 200}, {"replicas": 3, "latency": "10ms"}, {},
               [{"kind": "refuse", "replica": 2, "at": "5s"}], duration="1m")
    assert run["success"] == 1
    assert 5 <= run["retries"] < 50


def test_a_hedge_goes_to_the_other_replica(play):
    run = play({"instances": 40, "burst": 1}, {"replicas": 2, "latency": "10ms"},
               {"hedge.after": "50ms"}, [{"kind": "swallow", "replica": 1}])
    assert (run["success"], run["retries"], run["time_ms"]) == (1, 0, 60)
    assert 10 < run["hedges"] < 30


def test_recovery_is_the_lag_of_a_five_second_mean(play):
    run = play({"rate": 500}, {}, ONCE, [{"kind": "error", "at": "10s", "for": "10s"}],
               duration="1m")
    assert run["recovery_s"] == approx(4.5, abs=0.25)
    timeline = run["timeline"]
    idle = [i * timeline["step_s"] for i, rate in enumerate(timeline["goodput"]) if rate == 0]
    assert (idle[0], idle[-1] + timeline["step_s"]) == (10, 20)


def test_a_sample_is_scaled_up(play):
    run = play({"instances": 100, "burst": 2}, {"workers": 50, "latency": "1s"}, sample="10%")
    assert (run["clients"], run["calls"], run["peak_workers"]) == (100, 200, 50)
    assert run["time_ms"] == 4000


def test_instant_failures_do_not_recurse(play):
    policy = {**UNGUARDED, "retry.attempts": 200000, "backoff.base": "0s"}
    assert play({"burst": 1}, {}, policy, [{"kind": "error"}])["calls"] == 200000
