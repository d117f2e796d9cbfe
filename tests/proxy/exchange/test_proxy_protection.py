"""The budget, the breaker and the limit, as all the proxy's threads share them."""

import contextlib

from support.proxy import PATIENT, Proxy
from support.steps import Gate, answer, hang_up, send, silence, truncated
from support.waiting import eventually, in_parallel

THREADS = {"threads": 4}
TOUCHY = {"retry.attempts": 1, "breaker.min_attempts": 4, "breaker.window": "1m",
          "breaker.open": "1m", "breaker.failure_ratio": "50%"}


@contextlib.contextmanager
def pending(proxy, count, to=None):
    """Callers that have each sent a GET."""
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(proxy.connect(to)) for _ in range(count)]
        for caller in callers:
            caller.send()
        yield callers


def test_threads_spend_one_budget(serve, sidecar):
    server = serve(answer(503, "theirs"))
    proxy = sidecar(server.url, {"breaker.enabled": False, "budget.min": 7, "budget.window": "10m"},
                    THREADS)
    in_parallel(60, lambda _: proxy.ask(), threads=12)
    response = proxy.ask()
    assert len(server.requests) == 61 + 7
    assert (response.ending, response.body) == ((503, "failed", "budget", 1), b"theirs")
    assert response.headers["X-Should-Retry"] == response.headers["Stripe-Should-Retry"] == "false"


def test_an_open_breaker_refuses_on_every_thread(serve, sidecar):
    server = serve(answer(500), hang_up, truncated(), answer(503))
    proxy = sidecar(server.url, TOUCHY, THREADS)
    assert [proxy.ask().status for _ in range(4)] == [500, 502, 502, 503]
    for response in in_parallel(16, lambda _: proxy.ask("POST", body="x")):
        assert response.ending == (503, "failed", "breaker", 0)
        assert 30 < int(response.headers["Retry-After"]) <= 72
        assert (response.headers["X-Should-Retry"], response.json()["reason"]) == (
            "false", "breaker")
    assert len(server.requests) == 4


def test_a_refusal_leaves_the_callers_connection_in_step(serve, sidecar):
    with sidecar(serve(answer(500)).url, TOUCHY).connect() as caller:
        statuses = [caller.ask("POST", body="GET / HTTP/1.1\r\n\r\n").status for _ in range(8)]
    assert statuses == [500] * 4 + [503] * 4


def test_client_errors_and_429_leave_it_closed(serve, sidecar):
    proxy = sidecar(serve(*[answer(429)] * 10, answer(404)).url, TOUCHY)
    assert [proxy.ask().status for _ in range(20)] == [429] * 10 + [404] * 10


def test_callers_that_leave_early_leave_it_closed(serve, sidecar):
    server = serve(*[silence] * 8, answer())
    proxy = sidecar(server.url, TOUCHY)
    with pending(proxy, 8):
        server.wait_for(8)
    eventually(lambda: len(server.ended) == 8)
    assert proxy.ask().status == 200


def test_a_failed_probe_opens_it_again_and_good_ones_close_it(serve, sidecar):
    server = serve(*[answer(500)] * 5, answer())
    proxy = sidecar(server.url, {**TOUCHY, "breaker.open": "1s", "breaker.probes": 2})
    assert [proxy.ask().status for _ in range(5)] == [500] * 4 + [503]
    eventually(lambda: proxy.ask().status == 500)
    assert proxy.ask().ending[2] == "breaker"
    eventually(lambda: proxy.ask().status == 200)
    proxy.ask()
    assert {each.status for each in in_parallel(10, lambda _: proxy.ask())} == {200}


def test_past_the_limit_a_call_is_refused_unsent(serve, sidecar):
    server = serve(silence)
    proxy = sidecar(server.url, {"limit.concurrency": 3}, THREADS)
    with pending(proxy, 3):
        server.wait_for(3)
        for response in in_parallel(8, lambda _: proxy.ask("POST", body="x")):
            assert response.ending == (503, "failed", "overload", 0)
    assert len(server.requests) == 3


def test_a_slot_freed_on_one_thread_wakes_a_call_on_another(serve, sidecar):
    inside, peak = [], []

    def work(exchange):
        inside.append(exchange)
        peak.append(len(inside))
        exchange.pause(0.01)
        inside.remove(exchange)
    proxy = sidecar(serve(send(work, answer())).url,
                    {"limit.concurrency": 2, "timeout.queue": "20s"}, THREADS)
    assert {each.status for each in in_parallel(80, lambda _: proxy.ask(), threads=16)} == {200}
    assert max(peak) <= 2


def test_callers_that_leave_the_queue_take_no_slot_with_them(serve, sidecar):
    gate = Gate()
    server = serve(send(gate, answer()))
    proxy = sidecar(server.url, {"limit.concurrency": 1, "timeout.queue": "20s"}, THREADS)
    with pending(proxy, 1) as (holder,):
        server.wait_for()
        with pending(proxy, 6):
            assert proxy.ask(headers={"Respite-Timeout-Ms": 500}).ending[:2] == (503, "failed")
        eventually(lambda: proxy.metric("respite_calls_total", reason="cancelled") == 6)
        gate.open()
        assert holder.read().status == 200
    assert (proxy.ask().status, len(server.requests)) == (200, 2)


def test_a_slot_is_free_by_the_time_the_caller_has_its_answer(serve, sidecar):
    proxy = sidecar(serve(answer(200, bytes(100000))).url,
                    {"limit.concurrency": 1, "timeout.queue": "1ms"}, THREADS)
    assert {proxy.ask().status for _ in range(100)} == {200}


def test_a_stalled_dependency_does_not_touch_another(serve, programs):
    stalled = serve(silence)
    proxy = Proxy(programs, {"stalled": {"url": stalled.url, "limit.concurrency": 40},
                             "well": {"url": serve(answer()).url}}, PATIENT).start()
    with pending(proxy, 40):
        stalled.wait_for(40)
        assert {proxy.ask(to="well").ending for _ in range(20)} == {(200, None, None, None)}
        assert stalled.ended == []
