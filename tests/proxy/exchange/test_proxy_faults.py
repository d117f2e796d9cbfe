"""Faults on purpose, through real connections. test_examples.c has their timing."""

import json

import pytest

from support.databases import states
from support.steps import answer
from support.waiting import eventually

ALWAYS = {"fault.share": "100%", "retry.attempts": 1}
KINDS = {
    "delay": ({"fault.delay": "1m", "timeout.headers": "1s"}, 504, 1),
    "status": ({"fault.status": 500}, 500, 0),
    "request": ({"fault.lose": "request"}, 502, 0),
    "answer": ({"fault.lose": "answer"}, 502, 1),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_marked_and_leaves_a_write_unknown(serve, sidecar, tmp_path, kind):
    settings, status, arrivals = KINDS[kind]
    server, log = serve(answer(201)), tmp_path / "access.log"
    proxy = sidecar(server.url, {**ALWAYS, **settings}, arguments=("--access-log", log))
    assert proxy.ask("POST", body="x").ending[:2] == (status, "unknown")
    [attempt] = json.loads(eventually(log.read_text))["history"]
    assert (attempt["fault"], proxy.metric("respite_faults_injected_total")) == (kind, 1)
    eventually(lambda: len(server.requests) == arrivals)


def test_a_route_can_rehearse_alone(serve, sidecar):
    proxy = sidecar(serve(answer()).url,
                    {"routes": [{"prefix": "/drill", "fault.status": 503, **ALWAYS}]})
    assert [proxy.ask("GET", path).status for path in ("/drill", "/")] == [503, 200]


def test_the_share_is_of_attempts_and_retries_ride_it_out(serve, sidecar):
    server = serve(answer())
    proxy = sidecar(server.url, {"fault.share": "25%", "fault.status": 503, "retry.attempts": 30,
                                 "budget.enabled": False, "breaker.enabled": False,
                                 "limit.adaptive": False})
    with proxy.connect() as caller:
        assert {caller.ask().status for _ in range(150)} == {200}
    assert len(server.requests) == 150
    assert 12 <= proxy.metric("respite_faults_injected_total") <= 110  # 50, with a deviation of 8


def test_a_lost_answer_is_reconciled_and_never_charged_twice(serve, sidecar, tmp_path):
    server, keys = serve(answer(201)), str(tmp_path / "keys.db")
    proxy = sidecar(server.url, {"fault.share": "100%", "fault.lose": "answer",
                                 "idempotency.keys": "enforce", "reconcile.interval": "50ms",
                                 "reconcile.url": serve(answer(200)).url + "/{id}"},
                    {"ledger": keys})
    assert proxy.ask("POST", "/", {"Idempotency-Key": "k"}, "x").ending[:2] == (502, "unknown")
    eventually(lambda: states(keys) == {"k": "done"})
    assert proxy.ask("POST", "/", {"Idempotency-Key": "k"}, "x").ending[1] == "succeeded"
    assert len(server.requests) == 1
