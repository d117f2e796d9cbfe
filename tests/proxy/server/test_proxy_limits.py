"""Past each stated limit a caller is refused at once, and the proxy goes on serving."""

import contextlib

import pytest

from support.messages import chunk, last_chunk, request_bytes
from support.steps import Gate, answer, echo, send
from support.waiting import eventually

LIMIT = 64 << 10


def head_of(size):
    return request_bytes(headers={"Pad": "x" * (size - len(request_bytes(headers={"Pad": ""})))})


def serves(proxy):
    with contextlib.suppress(OSError):
        return proxy.ask().status == 200


@pytest.mark.parametrize("head, statuses", [
    (head_of(LIMIT), {200}), (head_of(LIMIT + 100), {431}), (head_of(4 << 20), {431}),
    (head_of(2 * LIMIT)[:-4], {431}), (request_bytes(headers=[("a", "")] * 20000), {431}),
    (request_bytes(headers={"Pad": " " * 2 * LIMIT}), {431}),
    (request_bytes("GET", "/" + "x" * 2 * LIMIT), {414, 431}),
], ids=["at the limit", "just over", "far over", "unfinished", "many", "blank", "target"])
def test_the_size_of_a_head(serve, sidecar, head, statuses):
    proxy = sidecar(serve(answer()).url)
    with proxy.connect() as caller:
        caller.write(head)
        assert caller.read().status in statuses
    assert serves(proxy)


def test_the_limit_is_for_each_head(serve, sidecar):
    with sidecar(serve(answer()).url).connect() as caller:
        caller.write(head_of(LIMIT - 1000) * 4)
        assert [caller.read().status for _ in range(4)] == [200] * 4


def test_trailers_have_a_limit_too(serve, sidecar):
    server = serve(answer())
    body = chunk("a") + last_chunk({"Pad": "x" * 4 * LIMIT})
    response = sidecar(server.url).ask("POST", "/", {"Transfer-Encoding": "chunked"}, body)
    assert response.status in (400, 431)
    assert not any(request.whole for request in server.requests)


def test_connections(serve, sidecar):
    proxy = sidecar(serve(answer()).url, top={"max_connections": 8, "threads": 2})
    eventually(lambda: serves(proxy))
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(proxy.connect()) for _ in range(12)]
        responses = [caller.ask() for caller in callers]
        statuses = [response.status for response in responses]
        assert set(statuses) == {200, 503} and 6 <= statuses.count(200) <= 8
        assert responses[statuses.index(503)].ending[1:3] == ("failed", "overload")
        assert callers[statuses.index(200)].ask().status == 200
    eventually(lambda: serves(proxy))


def test_descriptors(serve, sidecar):
    proxy = sidecar(serve(answer()).url, under=["prlimit", "--nofile=64:64"])
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(proxy.connect()) for _ in range(100)]
        statuses = [caller.ask().status for caller in reversed(callers)]
        assert 503 in statuses and set(statuses) <= {200, 502, 503}
    eventually(lambda: serves(proxy), 3)  # Sooner than an open breaker would allow.


def test_buffered_bytes(serve, sidecar):
    gate = Gate()
    server = serve(send(gate, echo))
    proxy = sidecar(server.url, {"idempotency.keys": "enforce"},
                    {"max_buffered": "1MiB", "ledger": "keys.db"})
    body = bytes(700 << 10)
    with proxy.connect() as first:
        first.send("POST", "/", {"Idempotency-Key": "first"}, body)
        server.wait_for()
        refused = proxy.ask("POST", "/", {"Idempotency-Key": "second"}, body)
        assert refused.ending == (503, "failed", "overload", 0)
        server.script(answer(201))
        gate.open()
        assert len(first.read().body) == len(body)
    eventually(lambda: proxy.ask("POST", "/", {"Idempotency-Key": "second"}, body).status == 201)


def test_abandoned_uploads_give_their_bytes_back(serve, sidecar):
    server = serve(answer())
    proxy = sidecar(server.url, top={"max_buffered": "1MiB"})
    before = proxy.process.descriptors()
    for _ in range(10):
        with proxy.connect() as caller:
            caller.send("PUT", "/", {"Content-Length": 600 << 10}, bytes(500 << 10))
    eventually(lambda: serves(proxy) and proxy.process.descriptors() <= before + 2)
    server.script(answer(503), answer())
    assert proxy.ask("PUT", body=bytes(600 << 10)).status == 200
