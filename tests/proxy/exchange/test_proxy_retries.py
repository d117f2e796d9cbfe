"""What is tried again, what the caller is told, and when it is asked not to retry."""

import email.utils
import uuid

import pytest

from support.messages import chunk, last_chunk, response_head
from support.ports import refused_url
from support.steps import Gate, answer, echo, hang_up, reset, send, silence, truncated

CHUNKED = {"Transfer-Encoding": "chunked"}
SEND = {"idempotency.keys": "send"}


def forbids_retry(response):
    values = {response.headers[name] for name in ("X-Should-Retry", "Stripe-Should-Retry")}
    assert values in ({"false"}, {None})
    return values == {"false"}


def then(*first):
    return (*first, answer(200))


# The method, the dependency's script, how the call ends, and whether the caller may not retry.
CALLS = {
    **{f"GET {status}": ("GET", then(answer(status)), (200, "succeeded", "ok", 2), False)
       for status in (408, 425, 429, 502, 503, 504)},
    **{f"POST {status}": ("POST", then(answer(status)), (200, "succeeded", "ok", 2), False)
       for status in (408, 425, 429)},
    **{f"POST {status}": ("POST", then(answer(status)), (status, "failed", "not_retryable", 1),
                          False) for status in (301, 307, 308, 400, 409)},
    **{f"{method} lost": (method, then(reset), (200, "succeeded", "ok", 2), False)
       for method in ("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE")},
    **{f"{method} lost": (method, then(hang_up), (502, "unknown", "unsafe", 1), True)
       for method in ("POST", "PATCH")},
    "POST 303": ("POST", then(answer(303)), (303, None, None, None), False),
    "GET 500": ("GET", then(answer(500)), (500, "failed", "not_retryable", 1), False),
    "POST 500": ("POST", then(answer(500)), (500, "unknown", "not_retryable", 1), True),
    "POST 503": ("POST", then(answer(503)), (503, "unknown", "unsafe", 1), True),
    "GET always 503": ("GET", [answer(503)], (503, "failed", "attempts", 3), True),
    "GET always lost": ("GET", [hang_up], (502, "failed", "attempts", 3), True),
    "PUT always lost": ("PUT", [hang_up], (502, "unknown", "attempts", 3), True),
    "POST always 429": ("POST", [answer(429)], (429, "failed", "attempts", 3), True),
    "GET 503 then 404": ("GET", [answer(503), answer(404)], (404, "failed", "not_retryable", 2),
                         True),
    "DELETE lost then 404": ("DELETE", [hang_up, answer(404)],
                             (404, "unknown", "not_retryable", 2), True),
    "PUT lost then 307": ("PUT", [hang_up, answer(307)], (307, "unknown", "not_retryable", 2),
                          True),
    "GET broken before its body": ("GET", then(truncated()), (200, "succeeded", "ok", 2), False),
    "POST broken before its body": ("POST", then(truncated()), (502, "unknown", "unsafe", 1), True),
    "GET told to": ("GET", then(answer(500, headers={"X-Should-Retry": "true"})),
                    (200, "succeeded", "ok", 2), False),
    "GET hint too far": ("GET", then(answer(503, headers={"Retry-After": 3600})),
                         (503, "failed", "retry_after", 1), False),
    "GET hint too far after a retry": (
        "GET", then(answer(503), answer(429, headers={"Retry-After": 3600})),
        (429, "failed", "retry_after", 2), False),
    "GET junk hint": ("GET", then(answer(503, headers={"Retry-After": "-5"})),
                      (200, "succeeded", "ok", 2), False),
}


@pytest.mark.parametrize("name", CALLS)
def test_how_a_call_ends(serve, sidecar, name):
    method, script, ending, forbidden = CALLS[name]
    server = serve(*script)
    response = sidecar(server.url).ask(method, body=None if method in ("GET", "HEAD") else "")
    assert (response.ending, forbids_retry(response)) == (ending, forbidden)
    assert len(server.requests) == (ending[3] or 1)


@pytest.mark.parametrize("name", ["X-Should-Retry", "Stripe-Should-Retry"])
def test_the_dependency_can_forbid_a_retry(serve, sidecar, name):
    response = sidecar(serve(answer(503, headers={name: "false"})).url).ask()
    assert (response.ending, response.headers[name]) == ((503, "failed", "told_not_to", 1), "false")


def test_an_invitation_makes_nothing_safe_and_is_not_passed_on(serve, sidecar):
    server = serve(answer(503, headers={"X-Should-Retry": "true"}))
    response = sidecar(server.url).ask("POST", body="x")
    assert (response.ending, forbids_retry(response)) == ((503, "unknown", "unsafe", 1), True)


def test_the_lists_can_be_changed(serve, sidecar):
    server = serve(answer(500), answer(200), answer(503), answer(200), hang_up, answer(200))
    proxy = sidecar(server.url, {"retry.on": [500, 503], "retry.unapplied": [503],
                                 "retry.methods": ["GET", "PATCH"]})
    for method in ("GET", "POST", "PATCH"):
        assert proxy.ask(method, body="").ending == (200, "succeeded", "ok", 2)


def test_our_own_answer_is_a_problem_document(sidecar):
    response = sidecar(refused_url()).ask("POST", "/?token=hunter2", body="x")
    assert response.headers["Content-Type"] == "application/problem+json"
    assert "error=connection_refused" in response.headers["Proxy-Status"]
    expected = {"status": 502, "outcome": "failed", "reason": "attempts", "failure": "connect",
                "attempts": 3, "dependency": "api"}
    assert {name: response.json()[name] for name in expected} == expected
    assert response.json()["title"] and b"hunter2" not in response.body


def test_an_earlier_answer_does_not_stand_in_for_a_lost_one(serve, sidecar):
    response = sidecar(serve(answer(503, "stale"), hang_up).url).ask()
    assert (response.status, response.json()["failure"]) == (502, "headers")


def test_the_last_answer_arrives_whole_however_long(serve, sidecar):
    server = serve(*(answer(503, letter * (3 << 20), {"Which": letter}) for letter in "abc"))
    response = sidecar(server.url).ask()
    assert (response.headers["Which"], len(response.body)) == ("c", 3 << 20)
    assert set(response.body) == set(b"c")


def test_a_retry_does_not_wait_for_the_failed_answers_body(serve, sidecar):
    server = serve(send(response_head(503, {"Content-Length": 9}) + b"a", silence), answer())
    response = sidecar(server.url).ask()
    assert (response.status, response.seconds < 10) == (200, True)


def test_no_retry_once_the_caller_has_a_byte(serve, sidecar):
    gate = Gate()
    server = serve(send(response_head(200, {"Content-Length": 9}) + b"a", gate, hang_up), answer())
    with sidecar(server.url).connect() as caller:
        caller.send()
        assert (caller.read_head().status, caller.stream.read(1)) == (200, b"a")
        gate.open()
        assert caller.rest() == b""
    assert len(server.requests) == 1


@pytest.mark.parametrize("headers", [
    [("Retry-After", "0.4")], [("Retry-After-Ms", 400)], [("Retry-After", 0), ("Retry-After", 0.4)],
    [("Date", email.utils.formatdate(1e9, usegmt=True)),
     ("Retry-After", email.utils.formatdate(1e9 + 1, usegmt=True))]])
def test_a_hint_is_a_floor(serve, sidecar, headers):
    server = serve(answer(429, headers=headers), answer())
    assert sidecar(server.url).ask().status == 200
    assert server.intervals()[0] >= 0.4


def test_sleeps_grow(serve, sidecar):
    server = serve(answer(503))
    sidecar(server.url, {"backoff.base": "150ms", "backoff.jitter": "none"}).ask()
    first, second = server.intervals()
    assert (first >= 0.15, second >= 0.3) == (True, True)


@pytest.mark.parametrize("chunks", [False, True])
@pytest.mark.parametrize("size, ending", [(4096, (200, "succeeded", "ok", 2)),
                                          (4097, (503, "unknown", "unsafe", 1))])
def test_only_a_body_within_the_buffer_is_sent_again(serve, sidecar, size, ending, chunks):
    server = serve(answer(503), answer())
    body = (bytes(range(256)) * 17)[:size]
    framing = (CHUNKED, chunk(body) + last_chunk()) if chunks else ({}, body)
    assert sidecar(server.url, {"retry.buffer": "4KiB"}).ask("PUT", "/", *framing).ending == ending
    assert {request.body for request in server.requests} == {body}


def test_a_streamed_body_is_not_resent_even_when_nothing_was_applied(serve, sidecar):
    server = serve(answer(429), answer())
    response = sidecar(server.url, {"retry.buffer": "1KiB"}).ask("PUT", body=bytes(1 << 20))
    assert (response.ending[:2], len(server.requests)) == ((429, "failed"), 1)


def test_a_streamed_body_waits_out_a_refused_connection(serve, sidecar):
    proxy = sidecar([refused_url(), serve(echo).url], {"retry.buffer": "1KiB"})
    body = bytes(range(256)) * 8192
    assert all(proxy.ask("POST", body=body).body == body for _ in range(8))


def test_each_call_gets_one_fresh_key(serve, sidecar):
    server = serve(answer(503), answer(201))
    proxy = sidecar(server.url, SEND)
    first, second = (proxy.ask(method, body="x").headers["Idempotency-Key"]
                     for method in ("POST", "PATCH"))
    assert (uuid.UUID(first).version, first != second) == (4, True)
    assert proxy.ask("PUT", body="x").headers["Idempotency-Key"] is None
    assert server.header("Idempotency-Key") == [first, first, second, None]


def test_the_key_comes_back_with_an_unknown_outcome(serve, sidecar):
    server = serve(hang_up)
    response = sidecar(server.url, SEND).ask("POST", body="x")
    assert response.ending == (502, "unknown", "attempts", 3)
    assert server.header("Idempotency-Key") == [response.headers["Idempotency-Key"]] * 3


def test_the_callers_key_is_sent_as_written(serve, sidecar):
    server = serve(hang_up, answer(201))
    sidecar(server.url, SEND).ask("POST", "/", {"idempotency-key": '"a b"'}, "x")
    assert server.header("Idempotency-Key") == ['"a b"'] * 2


def test_an_empty_key_gives_way_to_a_real_one(serve, sidecar):
    server = serve(hang_up, answer(201))
    response = sidecar(server.url, SEND).ask("POST", "/", {"Idempotency-Key": ""}, "x")
    assert len(response.headers["Idempotency-Key"]) >= 16
    assert server.header("Idempotency-Key") == [response.headers["Idempotency-Key"]] * 2


@pytest.mark.parametrize("script, ending", [
    ([answer(409)], (409, "failed", "not_retryable", 1)),
    (then(hang_up, answer(409)), (200, "succeeded", "ok", 3)),
    ([answer(409, headers={"Retry-After": 0.01})], (409, "unknown", "attempts", 3)),
], ids=["a plain conflict", "after a perhaps", "with a hint"])
def test_a_keyed_409(serve, sidecar, script, ending):
    assert sidecar(serve(*script).url, SEND).ask("POST", body="x").ending == ending


def test_unknown_travels_up_a_chain(serve, sidecar):
    server = serve(hang_up, answer(412))
    response = sidecar(sidecar(server.url).url).ask("PUT", body="x")
    assert (response.ending[:2], len(server.requests)) == ((412, "unknown"), 2)


def test_three_layers_retry_as_one(serve, sidecar):
    server = serve(hang_up)
    response = sidecar(sidecar(sidecar(server.url).url).url).ask()
    assert (response.ending, len(server.requests)) == ((502, "failed", "told_not_to", 1), 3)
