"""The engine's means of keeping a dependency serving, as they reach callers of the proxy."""

import pytest

from support.steps import Gate, answer, reset, send, silence
from support.waiting import eventually, in_parallel


@pytest.mark.parametrize("stale", [reset, silence, answer(408)], ids=["reset", "silence", "408"])
def test_after_one_stale_connection_a_call_takes_a_new_one(serve, sidecar, stale):
    gate = Gate()
    server = serve(send(gate, answer()))
    proxy = sidecar(server.url, {"routes": [{"prefix": "/next", "timeout.headers": "1s"}]})
    in_parallel(5, lambda n: proxy.ask() if n else (server.wait_for(4), gate.open()))
    server.script(lambda each: (stale if each.request.connection <= 4 else answer())(each))
    assert proxy.ask("GET", "/next").ending == (200, "succeeded", "ok", 2)


def test_a_5xx_is_retried_on_a_new_connection(serve, sidecar):
    server = serve(answer(503), answer())
    assert sidecar(server.url).ask().status == 200
    assert [request.connection for request in server.requests] == [1, 2]


@pytest.mark.parametrize("nested, arrivals", [(False, 7), (True, 27)])
def test_retries_add_up_along_a_chain_of_services(serve, sidecar, nested, arrivals):
    def guarded(server):
        return sidecar(server.url, {"retry.nested": nested, "budget.enabled": False,
                                    "breaker.enabled": False, "limit.adaptive": False})

    def service(next_hop):
        def step(exchange):
            next_hop.ask(headers={"baggage": exchange.request.headers["baggage"]})
            answer(502)(exchange)
        return serve(step)

    last = serve(answer(503))
    guarded(service(guarded(service(guarded(last))))).ask(headers={"baggage": "plan=gold"})
    marks = {"plan=gold"} if nested else {"plan=gold", "plan=gold,respite.retry=1"}
    assert (len(last.requests), set(last.header("baggage"))) == (arrivals, marks)


def test_a_routes_own_breaker_shuts_that_route_alone(serve, sidecar):
    server = serve(answer(500), answer(500), answer())
    proxy = sidecar(server.url, {"routes": [{"prefix": "/reports", "breaker.min_attempts": 2,
                                             "breaker.open": "1m"}]})
    refused = [proxy.ask("GET", "/reports") for _ in range(3)][-1]
    assert refused.ending == (503, "failed", "breaker", 0)
    assert (int(refused.headers["Retry-After"]) > 30, proxy.ask().status) == (True, 200)


def test_a_routes_own_limit_refuses_that_route_alone(serve, sidecar):
    server = serve(silence, answer())
    proxy = sidecar(server.url, {"timeout.queue": "10ms",
                                 "routes": [{"prefix": "/reports", "limit.concurrency": 1}]})
    with proxy.connect() as slow:
        slow.send("GET", "/reports")
        server.wait_for()
        refused = proxy.ask("GET", "/reports")
        assert (refused.ending, proxy.ask().status) == ((503, "failed", "overload", 0), 200)
    assert "limit.concurrency" in refused.json()["detail"]


def test_a_higher_priority_leaves_the_queue_first(serve, sidecar):
    gate = Gate()
    server = serve(send(gate, answer()))
    proxy = sidecar(server.url, {"limit.concurrency": 1, "timeout.queue": "20s",
                                 "routes": [{"prefix": "/pay", "limit.priority": "high"}]})
    with proxy.connect() as first, proxy.connect() as crawl, proxy.connect() as pay:
        first.send()
        server.wait_for()
        for queued, (caller, target) in enumerate([(crawl, "/crawl"), (pay, "/pay")], 1):
            caller.send("GET", target)
            eventually(lambda: proxy.metric("respite_queued") == queued)
        gate.open()
        assert [caller.read().status for caller in (first, crawl, pay)] == [200] * 3
    assert [request.target for request in server.requests] == ["/", "/pay", "/crawl"]


def test_one_hint_holds_other_calls_which_are_told_what_is_left(serve, sidecar):
    server = serve(answer(429, headers={"RateLimit": '"day";r=0;t=600'}))
    proxy = sidecar(server.url, {"limit.rate": "auto"})
    assert proxy.ask().ending == (429, "failed", "retry_after", 1)
    held = proxy.ask("POST", body="x")
    assert (held.ending, len(server.requests)) == ((503, "failed", "retry_after", 0), 1)
    assert 580 < int(held.headers["Retry-After"]) <= 600 and "X-Should-Retry" not in held.headers
