"""Several endpoints, and hedging."""

import json
import time

import pytest

from support.messages import chunk, last_chunk, response_head
from support.ports import refused_url
from support.steps import Gate, answer, hang_up, send, silence, trickle
from support.waiting import eventually, in_parallel

UNGUARDED = {"budget.enabled": False, "breaker.enabled": False}
HEDGED = {"hedge.after": "100ms"}


def test_each_endpoint_gets_a_share_under_its_own_host(serve, sidecar, authority):
    servers = [serve(answer()), serve(answer(), host="::1"),
               serve(answer(), tls=authority.server())]
    proxy = sidecar([server.url for server in servers], {"tls.ca": authority.cert})
    assert {proxy.ask().status for _ in range(120)} == {200}
    for server in servers:
        assert (len(server.requests) > 10, set(server.header("Host"))) == (True, {server.authority})
        assert server.authority in proxy.metrics()
        assert server.authority in json.dumps(proxy.status())


def test_the_less_busy_of_two_is_chosen(serve, sidecar):
    stuck, quick = serve(silence), serve(answer())
    proxy = sidecar([stuck.url, quick.url], top={"threads": 2})
    with proxy.connect() as caller:
        while not stuck.requests:
            served = len(quick.requests)
            caller.send()
            eventually(lambda: stuck.requests or (len(quick.requests) > served and caller.read()))
        assert {proxy.ask().status for _ in range(30)} == {200}
        assert len(stuck.requests) == 1


def test_a_call_tries_every_endpoint_before_any_twice(serve, sidecar):
    servers = [serve(answer(429)) for _ in range(3)]
    proxy = sidecar([server.url for server in servers], UNGUARDED)
    for _ in range(10):
        proxy.ask()
    assert [len(server.requests) for server in servers] == [10] * 3


def test_a_lost_write_does_not_go_elsewhere(serve, sidecar):
    servers = [serve(hang_up), serve(hang_up)]
    assert sidecar([each.url for each in servers]).ask("POST", body="x").ending[1] == "unknown"
    assert sum(len(server.requests) for server in servers) == 1


def test_a_failing_endpoint_sits_out_and_returns(serve, sidecar):
    sick, well = serve(*[answer(503)] * 5, answer(200, "back")), serve(answer())
    proxy = sidecar([sick.url, well.url], UNGUARDED)
    eventually(lambda: proxy.ask().body == b"back")
    assert sick.intervals()[4] >= 0.99
    assert sum(proxy.ask().body == b"back" for _ in range(60)) > 10


def test_the_last_endpoint_never_sits_out(serve, sidecar):
    servers = [serve(answer(500)), serve(answer(500))]
    proxy = sidecar([server.url for server in servers], UNGUARDED)
    assert {proxy.ask().status for _ in range(30)} == {500}


def test_no_get_fails_when_an_endpoint_dies_under_load(serve, sidecar):
    servers = [serve(answer(delay=0.002)) for _ in range(3)]
    proxy = sidecar([server.url for server in servers], top={"threads": 2})
    statuses = in_parallel(400, lambda n: servers[0].close() if n == 150 else proxy.ask().status, 6)
    assert set(statuses) == {200, None}


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_hedge_wins_and_the_loser_is_cancelled(serve, sidecar, method):
    server = serve(silence, answer(200, "hedge"))
    response = sidecar(server.url, HEDGED).ask(method)
    assert (response.ending, 0.1 <= response.seconds < 10) == ((200, "succeeded", "ok", 2), True)
    assert sorted(server.header("Respite-Attempt"), key=str) == ["2", None]
    eventually(lambda: server.ended, 10)


def test_the_first_attempt_can_still_win(serve, sidecar):
    gate = Gate()
    server = serve(send(gate, answer(200, "first")), send(lambda _: gate.open(), silence))
    assert sidecar(server.url, HEDGED).ask().body == b"first"
    eventually(lambda: server.ended, 10)


@pytest.mark.parametrize("failure", [answer(503, "no"), answer(500), answer(429), hang_up],
                         ids=["503", "500", "429", "lost"])
@pytest.mark.parametrize("loser", [0, 1])
def test_a_failure_waits_for_the_other_attempt(serve, sidecar, failure, loser):
    hedged = Gate()
    steps = [answer(200, "good", delay=0.3)] * 2
    steps[loser] = failure
    server = serve(send(hedged, steps[0]), send(lambda _: hedged.open(), steps[1]))
    assert sidecar(server.url, {**HEDGED, "retry.attempts": 2}).ask().body == b"good"


def test_when_both_fail_the_caller_gets_the_later_answer(serve, sidecar):
    hedged = Gate()
    server = serve(send(hedged, answer(503, "late", delay=0.5)),
                   send(lambda _: hedged.open(), answer(503, "soon")))
    response = sidecar(server.url, {**HEDGED, "retry.attempts": 2}).ask()
    assert (response.ending, response.body) == ((503, "failed", "attempts", 2), b"late")


def test_two_answers_at_once_are_not_mixed(serve, sidecar):
    def racer(letter):
        return send(response_head(200, {"Transfer-Encoding": "chunked"}),
                    *[chunk(letter * 100), 0.001] * 5, last_chunk())
    server = serve(answer())
    proxy = sidecar(server.url, {"hedge.after": "5ms", **UNGUARDED})
    for turn in range(30):
        server.script(send(0.004 + turn / 10000, racer("a")), racer("b"))
        assert proxy.ask().body in (b"a" * 500, b"b" * 500)


def test_a_hedge_goes_to_another_endpoint(serve, sidecar):
    stuck, quick = serve(silence), serve(answer())
    proxy = sidecar([stuck.url, quick.url], {**HEDGED, **UNGUARDED, "retry.attempts": 2})
    assert {proxy.ask(headers={"N": n}).status for n in range(12)} == {200}
    assert len(set(stuck.header("N"))) == len(stuck.requests)


def test_a_hedge_overtakes_a_connect_that_hangs(serve, sidecar, tarpit):
    urls = [f"http://{tarpit(connects=False).authority}", serve(answer()).url]
    proxy = sidecar(urls, {**HEDGED, **UNGUARDED})
    assert all(each.status == 200 and each.seconds < 8 for each in (proxy.ask() for _ in range(8)))


def test_a_hedge_that_cannot_connect_does_no_harm(serve, sidecar):
    proxy = sidecar([refused_url(), serve(answer(delay=0.2)).url], {**HEDGED, **UNGUARDED})
    assert {proxy.ask().status for _ in range(6)} == {200}


@pytest.mark.parametrize("method, settings", [
    ("POST", {"idempotency.keys": "send"}), ("DELETE", {}), ("OPTIONS", {}),
    ("GET", {"retry.attempts": 1}), ("GET", {"budget.min": 0}), ("GET", {"limit.concurrency": 1}),
    ("GET", {"hedge.after": "p95"})])
def test_when_there_is_no_hedge(serve, sidecar, method, settings):
    server = serve(answer(delay=0.35))
    response = sidecar(server.url, {**HEDGED, **settings}).ask(method)
    assert (response.status, len(server.requests)) == (200, 1)


def test_an_answer_under_way_is_not_hedged(serve, sidecar):
    server = serve(trickle("ab", 1.3))
    assert sidecar(server.url, {"hedge.after": "1s"}).ask().body == b"ab"
    assert len(server.requests) == 1


def test_a_percentile_hedges_once_it_has_its_samples(serve, sidecar):
    server = serve(answer())
    proxy = sidecar(server.url, {"hedge.after": "p95", **UNGUARDED})
    for _ in range(110):
        proxy.ask()
    server.script(silence, answer())
    response = proxy.ask()
    assert (response.ending[:3], response.seconds < 10) == ((200, "succeeded", "ok"), True)


def test_a_caller_that_leaves_cancels_both_and_no_third_starts(serve, sidecar):
    server = serve(silence)
    with sidecar(server.url, HEDGED).connect() as caller:
        caller.send()
        server.wait_for(2)
        time.sleep(0.3)
    eventually(lambda: len(server.ended) == 2, 10)
    assert len(server.requests) == 2
