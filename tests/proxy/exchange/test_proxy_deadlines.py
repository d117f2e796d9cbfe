"""Every wait has a bound, and a caller's own deadline shortens them."""

import time

import pytest

from support.messages import response_head
from support.steps import answer, send, silence, trickle
from support.waiting import eventually, in_parallel

ONCE = {"retry.attempts": 1}


def ended_at(response, seconds):
    """Never early, and late only by what a busy machine adds. test_examples.c has exact times."""
    return seconds <= response.seconds < seconds + 1.5


def advertised(server):
    return [int(value) for value in server.header("Respite-Timeout-Ms")]


def test_connect_timeout(sidecar, tarpit):
    proxy = sidecar(f"http://{tarpit(connects=False).authority}", {"timeout.connect": "100ms"})
    response = proxy.ask("POST", body="x")
    assert (response.ending, ended_at(response, 0.3)) == ((504, "failed", "attempts", 3), True)
    assert "error=connection_timeout" in response.headers["Proxy-Status"]


def test_headers_timeout(serve, sidecar):
    server = serve(silence)
    response = sidecar(server.url, {"timeout.headers": "300ms"}).ask("POST", body="x")
    assert (response.ending, ended_at(response, 0.3)) == ((504, "unknown", "unsafe", 1), True)
    assert "error=http_response_timeout" in response.headers["Proxy-Status"]
    eventually(lambda: server.ended)


@pytest.mark.parametrize("first, again", [("HTTP/1.1 200 OK\r\n", "A: b\r\n"),
                                          ("", "HTTP/1.1 102 Processing\r\n\r\n")])
def test_a_dripping_head_does_not_extend_it(serve, sidecar, first, again):
    server = serve(send(first, *[again, 0.05] * 400))
    response = sidecar(server.url, {"timeout.headers": "300ms", **ONCE}).ask()
    assert (response.ending, ended_at(response, 0.3)) == ((504, "failed", "attempts", 1), True)


def test_a_stall_before_the_first_body_byte_is_retried(serve, sidecar):
    server = serve(send(response_head(200, {"Content-Length": 1}), silence))
    response = sidecar(server.url, {"timeout.stall": "100ms"}).ask()
    assert (response.ending, response.json()["failure"]) == ((504, "failed", "attempts", 3), "body")


def test_a_stall_inside_the_body_breaks_it_off(serve, sidecar):
    response = sidecar(serve(trickle("ab", 25)).url, {"timeout.stall": "300ms"}).ask()
    assert (response.body, response.whole, ended_at(response, 0.3)) == (b"a", False, True)


def test_progress_resets_the_stall_timeout(serve, sidecar):
    response = sidecar(serve(trickle("x" * 30, 0.05)).url, {"timeout.stall": "1s"}).ask()
    assert (len(response.body), response.whole) == (30, True)


def test_the_attempt_timeout_ends_a_body_that_drips(serve, sidecar):
    server = serve(trickle("x" * 400, 0.05))
    response = sidecar(server.url, {"timeout.attempt": "600ms"}).ask()
    assert (response.whole, ended_at(response, 0.6)) == (False, True)


def test_the_total_ends_the_call(serve, sidecar):
    settings = {"timeout.attempt": "400ms", "timeout.total": "1s", "retry.attempts": 50,
                "budget.enabled": False}
    response = sidecar(serve(silence).url, settings).ask()
    assert response.ending[:3] == (504, "failed", "deadline")
    assert 0.6 <= response.seconds < 2.5  # It stops once too little is left for an attempt.


def test_a_sleep_that_does_not_fit_is_not_slept(serve, sidecar):
    proxy = sidecar(serve(answer(503, "theirs")).url,
                    {"backoff.base": "15s", "backoff.jitter": "none"})
    response = proxy.ask(headers={"Respite-Timeout-Ms": 14000})
    assert (response.ending, response.body) == ((503, "failed", "deadline", 1), b"theirs")
    assert ended_at(response, 0)


def test_the_dependency_is_told_the_headers_timeout(serve, sidecar):
    server = serve(answer())
    sidecar(server.url, {"timeout.headers": "7s"}).ask()
    assert advertised(server) == [7000]


@pytest.mark.parametrize("headers", [
    {"Respite-Timeout-Ms": 6000}, {"grpc-timeout": "6S"}, {"Grpc-Timeout": "6000000u"},
    {"x-envoy-expected-rq-timeout-ms": 6000},
    [("Respite-Timeout-Ms", 9000), ("grpc-timeout", "6000m"), ("Respite-Timeout-Ms", "soon")],
    [("Respite-Timeout-Ms", 6000), ("Respite-Timeout-Ms", 9000)]])
def test_the_least_deadline_is_passed_on_less_the_margin(serve, sidecar, headers):
    server = serve(answer())
    sidecar(server.url).ask(headers=headers)
    assert 4000 < advertised(server)[0] <= 5950


def test_junk_is_ignored_and_nothing_lengthens_the_policy(serve, sidecar):
    server = serve(answer())
    proxy = sidecar(server.url, {"timeout.headers": "7s"})
    for value in ("", "soon", "-1", "1e3", "10 ms", "600000", "9" * 40):
        assert proxy.ask(headers={"Respite-Timeout-Ms": value}).status == 200
    for value in ("5", "5s", "S", "99999999H"):
        assert proxy.ask(headers={"grpc-timeout": value}).status == 200
    assert set(advertised(server)) == {7000}


def test_each_retry_is_told_what_is_left(serve, sidecar):
    server = serve(answer(503, delay=0.3), answer())
    sidecar(server.url).ask(headers={"Respite-Timeout-Ms": 10000})
    first, second = advertised(server)
    assert second <= first - 300


@pytest.mark.parametrize("milliseconds", [0, 5])
def test_nothing_is_sent_for_a_caller_with_no_time(serve, sidecar, milliseconds):
    server = serve(answer())
    response = sidecar(server.url).ask("POST", "/", {"Respite-Timeout-Ms": milliseconds}, "x")
    assert (response.ending, server.requests) == ((503, "failed", "deadline", 0), [])


def test_the_caller_hears_503_before_its_deadline(serve, sidecar):
    proxy = sidecar(serve(silence).url, {"timeout.margin": "1s"})
    read, write = in_parallel(
        2, lambda n: proxy.ask(("GET", "POST")[n], "/", {"Respite-Timeout-Ms": 8000}, ""))
    assert read.ending == (503, "failed", "deadline", 1)
    assert write.ending == (503, "unknown", "deadline", 1)
    # The margin is at most a tenth of what it gave, and has to cover a busy machine here.
    assert 7.2 <= read.seconds < 8 and 7.2 <= write.seconds < 8


def test_the_callers_deadline_cuts_a_connect(sidecar, tarpit):
    proxy = sidecar(f"http://{tarpit(connects=False).authority}")
    response = proxy.ask("POST", "/", {"Respite-Timeout-Ms": 500}, "x")
    assert (response.ending, ended_at(response, 0.45)) == ((503, "failed", "deadline", 1), True)


def test_the_callers_deadline_ends_with_the_headers(serve, sidecar):
    response = sidecar(serve(trickle("ab", 1.5)).url).ask(headers={"Respite-Timeout-Ms": 1200})
    assert (response.body, response.whole) == (b"ab", True)


def test_a_deadline_does_not_carry_over_to_the_next_request(serve, sidecar):
    with sidecar(serve(answer(), answer(delay=1)).url).connect() as caller:
        caller.ask(headers={"Respite-Timeout-Ms": 800})
        assert caller.ask().status == 200


def test_a_caller_that_leaves_cancels_the_attempt(serve, sidecar):
    server = serve(silence)
    proxy = sidecar(server.url)
    with proxy.connect() as caller:
        caller.send()
        server.wait_for()
    eventually(lambda: server.ended, 10)
    eventually(lambda: proxy.metric("respite_calls_total", reason="cancelled") == 1)
    assert len(server.requests) == 1


def test_a_caller_that_leaves_cancels_the_sleep(serve, sidecar):
    server = serve(answer(503))
    proxy = sidecar(server.url, {"backoff.base": "15s", "backoff.jitter": "none"})
    with proxy.connect() as caller:
        caller.send()
        eventually(lambda: proxy.metric("respite_attempts_total"))
    eventually(lambda: proxy.metric("respite_calls_total", reason="cancelled") == 1, 10)


def test_ten_seconds_for_a_head_and_longer_between_requests(serve, sidecar):
    proxy = sidecar(serve(answer()).url)
    with proxy.connect() as slow, proxy.connect() as resting:
        resting.ask()
        began = time.monotonic()
        slow.write("GET / HTTP/1.1\r\n")
        for _ in range(8):
            time.sleep(1)
            slow.write("A: b\r\n")
        assert (slow.read().status, 9.9 < time.monotonic() - began < 17) == (408, True)
        assert resting.ask().status == 200
