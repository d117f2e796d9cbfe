"""Which connections to a dependency are used again, and for how long."""

import os
import signal
import threading
import time

import pytest

from support.messages import response_head
from support.steps import Gate, answer, chunked, echo, hang_up, send, silence
from support.waiting import eventually, in_parallel

OK = response_head(200, {"Content-Length": 2}) + b"ok"


def connections(server):
    return [request.connection for request in server.requests]


def test_callers_share_a_connection_whatever_the_answer(serve, sidecar):
    server = serve(answer(200, "a"), chunked("b"), answer(404, "c"), answer(500, "d"), answer())
    proxy = sidecar(server.url)
    assert [proxy.ask().status for _ in range(5)] == [200, 200, 404, 500, 200]
    assert server.connections == 1


@pytest.mark.parametrize("step", [
    send(OK + b"!"),
    send(OK + response_head(200, {"Content-Length": 5}) + b"stale"),
    send(response_head(200, {"Content-Length": 2, "Connection": "close"}) + b"ok"),
    send(OK.replace(b"HTTP/1.1", b"HTTP/1.0")),
], ids=["a spare byte", "a spare answer", "close", "HTTP/1.0"])
def test_a_doubtful_connection_is_not_pooled(serve, sidecar, step):
    server = serve(step, echo)
    proxy = sidecar(server.url)
    assert [proxy.ask("GET", "/mine").body for _ in range(2)] == [b"ok", b"/mine"]
    assert connections(server) == [1, 2]


def test_an_idle_connection_that_speaks_is_dropped(serve, sidecar):
    gate = Gate()
    server = serve(send(OK, gate, answer(408)), echo)
    proxy = sidecar(server.url)
    proxy.ask()
    gate.open()
    eventually(lambda: server.ended)
    assert proxy.ask("POST", body="mine").ending == (200, None, None, None)


def test_a_late_answer_goes_to_nobody_else(serve, sidecar):
    gate = Gate()
    server = serve(send(gate, answer(200, "late")), echo)
    proxy = sidecar(server.url, {"timeout.headers": "1s", "retry.attempts": 1})
    assert proxy.ask().status == 504
    gate.open()
    assert proxy.ask("GET", "/mine").body == b"/mine"


def test_a_connection_that_switched_protocols_goes_to_nobody_else(serve, sidecar):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    gate, switched = Gate(), threading.Event()
    server = serve(send(gate, response_head(101, upgrade), lambda _: switched.set()), echo)
    proxy = sidecar(server.url)
    with proxy.connect() as caller:
        caller.send(headers=upgrade)
        server.wait_for()
        # So that it learns in one round that the caller has left, and that the 101 has come.
        proxy.process.signal(signal.SIGSTOP)
        os.waitpid(proxy.process.pid, os.WUNTRACED)
    gate.open()
    eventually(switched.is_set)
    proxy.process.signal(signal.SIGCONT)
    eventually(lambda: proxy.metric("respite_calls_total"))
    assert (proxy.ask("GET", "/mine").body, connections(server)) == (b"/mine", [1, 2])


def test_the_idle_timeout_closes_a_connection_unasked(serve, sidecar):
    server = serve(answer())
    sidecar(server.url, {"timeout.idle": "200ms"}).ask()
    eventually(lambda: server.ended, 10)


def test_the_servers_keep_alive_shortens_it(serve, sidecar):
    server = serve(answer(headers={"Keep-Alive": "timeout=1, max=100"}))
    proxy = sidecar(server.url)
    proxy.ask()
    time.sleep(1.05)
    proxy.ask()
    assert connections(server) == [1, 2]


@pytest.mark.parametrize("method, expected", [("GET", [1, 1]), ("POST", [1, 2])])
def test_only_a_repeatable_request_takes_a_cold_connection(serve, sidecar, method, expected):
    server = serve(answer())
    proxy = sidecar(server.url)
    proxy.ask()
    time.sleep(1.1)
    proxy.ask(method, body="")
    assert connections(server) == expected


def test_a_pooled_connection_that_dies_counts_as_an_attempt(serve, sidecar):
    server = serve(answer(), hang_up, answer())
    proxy = sidecar(server.url, {"retry.attempts": 1})
    proxy.ask()
    assert (proxy.ask().ending, len(server.requests)) == ((502, "failed", "attempts", 1), 2)


def pool_of_five(serve, sidecar):
    gate = Gate()
    server = serve(send(gate, answer()))
    proxy = sidecar(server.url)
    in_parallel(6, lambda n: proxy.ask() if n else (server.wait_for(5), gate.open()))
    return server, proxy


@pytest.mark.parametrize("stale", [hang_up, answer(408), answer(503)], ids=["closed", "408", "503"])
def test_a_retry_does_not_take_another_stale_connection(serve, sidecar, stale):
    server, proxy = pool_of_five(serve, sidecar)
    server.script(lambda exchange: (stale if exchange.request.connection <= 5 else echo)(exchange))
    assert proxy.ask().ending == (200, "succeeded", "ok", 2)


def test_a_retry_after_a_429_keeps_to_the_pool(serve, sidecar):
    server, proxy = pool_of_five(serve, sidecar)
    server.script(answer(429), answer())
    assert (proxy.ask().ending, server.connections) == ((200, "succeeded", "ok", 2), 5)


def test_a_surplus_of_idle_connections_closes(serve, sidecar):
    gate = Gate()
    server = serve(send(gate, answer()))
    proxy = sidecar(server.url, {"limit.idle_connections": 3})
    in_parallel(11, lambda n: proxy.ask() if n else (server.wait_for(10), gate.open()))
    eventually(lambda: len(server.ended) >= 7, 10)
    time.sleep(0.3)
    assert len(server.ended) == 7


def test_descriptors_come_back_after_every_kind_of_ending(serve, sidecar):
    server = serve(answer(close=True))
    proxy = sidecar(server.url, {"timeout.headers": "200ms", "timeout.idle": "100ms",
                                 "breaker.enabled": False})
    proxy.ask()
    before = proxy.process.descriptors()
    for step in (answer(), answer(503), hang_up, silence, send("junk\r\n")):
        server.script(step)
        in_parallel(8, lambda _: proxy.ask())
        with proxy.connect() as caller:
            caller.send()
    eventually(lambda: proxy.process.descriptors() <= before)


def test_threads_never_mix_up_answers(serve, sidecar):
    proxy = sidecar(serve(echo).url, top={"threads": 4})

    def converse(n):
        with proxy.connect() as caller:
            bodies = [f"{n}-{turn};".encode() * (turn * 97 + 1) for turn in range(40)]
            return all(caller.ask("PUT", body=body).body == body for body in bodies)
    assert all(in_parallel(16, converse))
