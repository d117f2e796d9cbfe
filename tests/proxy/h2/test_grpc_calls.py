"""gRPC calls are judged by their status, and have deadlines, hedges and keys."""

import queue
import threading
import time

import grpc
import pytest
from grpc import StatusCode as Code

from support import http2
from support.http2 import GRPC, grpc_message, hold, reply
from support.ports import refused_url
from support.waiting import eventually

READS = {"retry.methods": ["POST"]}
ANSWER = {"content-type": "application/grpc"}
HEALTH = "/grpc.health.v1.Health/Check"
KEY = [("idempotency-key", "k1")]
OK = reply(200, grpc_message(b"ok"), ANSWER, {"grpc-status": 0})


@pytest.fixture
def do(channel):
    return lambda proxy, kind="unary_unary": getattr(channel(proxy), kind)("/shop.Shop/Do")


@pytest.fixture
def shop(serve_grpc):
    return lambda handle, kind="unary_unary": serve_grpc(
        "shop.Shop", Do=getattr(grpc, f"{kind}_rpc_method_handler")(handle))


def verdict(call):
    return call.code(), dict(call.trailing_metadata()).get("respite-outcome")


def test_a_failure_in_the_trailers_counts_towards_the_breaker(shop, sidecar, do):
    arrivals = []

    def handle(request, context):
        arrivals.append(request)
        context.send_initial_metadata([("said", "first")])
        context.abort(Code.INTERNAL, "late")
    method = do(sidecar(shop(handle)))
    verdicts = [verdict(method.future(b"x")) for _ in range(25)]
    assert verdicts == [(Code.INTERNAL, "unknown")] * 20 + [(Code.UNAVAILABLE, "failed")] * 5
    assert len(arrivals) == 20


def test_trailers_only_stays_one_frame(serve2, sidecar, call2):
    server = serve2(reply(200, headers={**ANSWER, "grpc-status": 5}))
    for url, code in ((server.url, "5"), (refused_url(), "14")):
        got = call2(sidecar(url)).ask("POST", "/shop.Shop/Do", GRPC, grpc_message())
        assert (got.frames, got.whole, got.status) == (1, True, 200)
        assert (got.headers["grpc-status"], got.headers["respite-outcome"]) == (code, "failed")
    assert server.requests[0].headers["te"] == "trailers"


def test_a_retry_says_which_it_is(serve2, sidecar, do):
    server = serve2(reply(200, headers={**ANSWER, "grpc-status": 14}), OK)
    message, call = do(sidecar(server.url, READS)).with_call(b"x")
    assert (message, dict(call.trailing_metadata())["respite-attempts"]) == (b"ok", "2")
    assert [each.headers["grpc-previous-rpc-attempts"] for each in server.requests] == [None, "1"]


def test_a_hedge_wins_and_the_loser_is_cancelled(serve2, sidecar, do):
    server = serve2(hold, OK)
    assert do(sidecar(server.url, {**READS, "hedge.after": "20ms"}))(b"x") == b"ok"
    eventually(lambda: server.requests[0].reset == http2.CANCEL or server.connections[0].closed)


@pytest.mark.parametrize("step", [
    lambda stream: stream.cancel(http2.INTERNAL_ERROR),
    lambda stream: stream.connection.close(),
    reply(200, grpc_message(b"ok"), ANSWER),
    reply(503),
], ids=["reset", "closed", "no-status", "gateway"])
def test_a_lost_write_is_never_unavailable_to_a_client_that_would_retry(serve2, sidecar, do, step):
    call = do(sidecar(serve2(step).url)).future(b"x")
    assert verdict(call)[1] == "unknown"
    assert dict(call.trailing_metadata())["grpc-retry-pushback-ms"] == "-1"


def test_thirty_minutes_reach_a_stream_as_thirty_minutes(serve2, proxy, call2):
    server = serve2(OK)
    call2(proxy(server.url, {"preset": "stream"})).ask(
        "POST", "/shop.Shop/Do", {**GRPC, "grpc-timeout": "30M"}, grpc_message())
    timeout = server.requests[0].headers["grpc-timeout"]
    assert timeout[-1] == "m" and 1770_000 < int(timeout[:-1]) < 1800_000


def test_a_deadline_ends_a_stream_that_has_begun(serve2, sidecar, call2):
    server = serve2(reply(200, grpc_message(b"one"), ANSWER, end=False))
    got = call2(sidecar(server.url)).ask("POST", "/shop.Shop/Do", {**GRPC, "grpc-timeout": "1S"},
                                         grpc_message())
    assert (got.body, got.trailers["grpc-status"]) == (grpc_message(b"one"), "4")


def test_quiet_calls_never_earn_too_many_pings(shop, sidecar, do):
    """Each request that meets silence would prompt a PING, and the fourth would end them all."""
    released = threading.Event()
    method = do(sidecar(shop(lambda *_: released.wait(30) and b"ok"), {"limit.adaptive": False}))
    calls = []
    for _ in range(4):
        calls.append(method.future(b"x"))
        time.sleep(1.4)
    released.set()
    assert [call.result() for call in calls] == [b"ok"] * 4


def test_a_replay_keeps_its_trailers_over_either_version(shop, sidecar, do, tmp_path):
    charges = []

    def charge(request, context):
        charges.append(request)
        context.set_trailing_metadata([("receipt", str(len(charges)))])
        return b"charged"
    proxy = sidecar(shop(charge), {"idempotency.keys": "enforce"},
                    {"ledger": f"{tmp_path}/keys.db"})
    method = do(proxy)
    for _ in range(2):
        message, call = method.with_call(b"49.99", metadata=KEY)
        assert (message, dict(call.trailing_metadata())["receipt"]) == (b"charged", "1")
    old = proxy.ask("POST", "/shop.Shop/Do", [*GRPC.items(), *KEY], grpc_message(b"49.99"))
    assert (old.body, old.trailers["grpc-status"], old.trailers["receipt"]) == (
        grpc_message(b"charged"), "0", "1")
    assert method.future(b"50.00", metadata=KEY).code() == Code.FAILED_PRECONDITION
    assert method.future(b"49.99").code() == Code.INVALID_ARGUMENT
    outgoing = queue.Queue()
    for message in (b"a", b"b"):
        outgoing.put(message)
    stream = do(proxy, "stream_unary").future(iter(outgoing.get, None),
                                              metadata=[("idempotency-key", "k2")])
    assert (stream.code(), charges) == (Code.UNIMPLEMENTED, [b"49.99"])
    outgoing.put(None)


def test_an_endpoint_that_is_not_serving_gets_no_calls(serve2, sidecar, do):
    def server_that_says(health):
        checked = reply(200, grpc_message(bytes([8, health])), ANSWER, {"grpc-status": 0})
        return serve2(lambda each: (checked if each.headers[":path"] == HEALTH else OK)(each))
    serving, not_serving = server_that_says(1), server_that_says(2)
    method = do(sidecar([serving.url, not_serving.url],
                        {"health.path": HEALTH, "health.interval": "100ms"}))
    assert not_serving.wait_for(3).body == grpc_message()
    assert [method(b"x") for _ in range(20)] == [b"ok"] * 20
    assert {each.headers[":path"] for each in not_serving.requests} == {HEALTH}
