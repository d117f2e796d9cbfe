"""Where each message ends: the proxy and both its peers must always agree on that."""

import random
import time

import pytest

from support.messages import chunk, last_chunk, request_bytes, response_head
from support.steps import Gate, answer, chunked, echo, hang_up, reset, send

CHUNKED = {"Transfer-Encoding": "chunked"}
ONCE = {"retry.attempts": 1}
POST = "POST / HTTP/1.1\r\nHost: a\r\n"
GET = "GET / HTTP/1.1\r\nHost: a\r\n"

BAD_REQUESTS = {
    "length and chunks": POST + "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "two lengths": POST + "Content-Length: 2\r\nContent-Length: 3\r\n\r\nabc",
    "a list of lengths": POST + "Content-Length: 2, 3\r\n\r\nabc",
    "signed length": POST + "Content-Length: +3\r\n\r\nabc",
    "negative length": POST + "Content-Length: -1\r\n\r\n",
    "hexadecimal length": POST + "Content-Length: 0x3\r\n\r\nabc",
    "empty length": POST + "Content-Length:\r\n\r\n",
    "length past 64 bits": POST + "Content-Length: 18446744073709551619\r\n\r\nabc",
    "chunked is not last": POST + "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n",
    "chunked twice": POST + "Transfer-Encoding: chunked\r\n" * 2 + "\r\n0\r\n\r\n",
    "empty coding": POST + "Transfer-Encoding:\r\nContent-Length: 1\r\n\r\na",
    "chunks in HTTP/1.0": "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "chunk size is junk": POST + "Transfer-Encoding: chunked\r\n\r\nzz\r\na\r\n0\r\n\r\n",
    "chunk size past 64 bits": POST + "Transfer-Encoding: chunked\r\n\r\n1" + "0" * 16 + "\r\n",
    "chunk runs over": POST + "Transfer-Encoding: chunked\r\n\r\n1\r\nabc0\r\n\r\n",
    "bare LF after a chunk size": POST + "Transfer-Encoding: chunked\r\n\r\n1\na\r\n0\r\n\r\n",
    "space before the colon": POST + "Content-Length : 1\r\n\r\na",
    "space before a coding's colon": POST + "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
    "folded with a tab": GET + "A: b\r\n\tc\r\n\r\n",
    "folded onto an empty value": GET + "A:\r\n c\r\n\r\n",
    "space before the first header": "GET / HTTP/1.1\r\n Host: a\r\n\r\n",
    "no name": GET + ": b\r\n\r\n",
    "no colon": GET + "Word\r\n\r\n",
    "space in a name": GET + "A B: c\r\n\r\n",
    "NUL in a value": GET + "A: b\0c\r\n\r\n",
    "bare CR in a value": GET + "A: b\rC: d\r\n\r\n",
    "no host": "GET / HTTP/1.1\r\n\r\n",
    "two hosts": GET + "Host: b\r\n\r\n",
    "space in the target": "GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
    "control in the target": "GET /a\x01 HTTP/1.1\r\nHost: a\r\n\r\n",
    "a TLS greeting": "\x16\x03\x01\x02\x00\x01\x00\x01\x7c\x03\x03",
}

BAD_ANSWERS = {
    "not HTTP": "SSH-2.0-server\r\n\r\n",
    "length and chunks": "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n"
                         "\r\n0\r\n\r\n",
    "two lengths": "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "folded": "HTTP/1.1 200 OK\r\nA: b\r\n c\r\nContent-Length: 0\r\n\r\n",
    "no name": "HTTP/1.1 200 OK\r\n: c\r\nContent-Length: 0\r\n\r\n",
    "status of two digits": "HTTP/1.1 20 OK\r\nContent-Length: 0\r\n\r\n",
    "status below 100": "HTTP/1.1 099 OK\r\nContent-Length: 0\r\n\r\n",
    "an upgrade nobody asked for": "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
    "huge headers": "HTTP/1.1 200 OK\r\nA: " + "b" * 200000 + "\r\nContent-Length: 0\r\n\r\n",
    "half a head": "HTTP/1.1 200 OK\r\nContent-Le",
}


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_a_malformed_request_gets_400_and_a_close(serve, sidecar, name):
    server = serve(answer())
    proxy = sidecar(server.url)
    with proxy.connect() as caller:
        caller.write(BAD_REQUESTS[name].encode() + request_bytes("GET", "/behind"))
        assert (caller.read().status, caller.rest()) == (400, b"")
    assert proxy.ask("GET", "/later").status == 200
    assert [request.target for request in server.requests if request.whole] == ["/later"]


@pytest.mark.parametrize("start", [
    POST + "Transfer-Encoding: gzip\r\n", POST + "Transfer-Encoding: xchunked\r\n",
    "GET / HTTP/2.0\r\nHost: a\r\n", "GET /\r\n", "PRI / HTTP/2.0\r\nHost: a\r\n"])
def test_other_codings_and_versions_are_refused(serve, sidecar, start):
    server = serve(answer())
    with sidecar(server.url).connect() as caller:
        caller.write(start + "\r\n")
        assert caller.read().status in (400, 501, 505)
    assert server.requests == []


@pytest.mark.parametrize("name", BAD_ANSWERS)
def test_a_malformed_answer_is_a_502(serve, sidecar, name):
    proxy = sidecar(serve(send(BAD_ANSWERS[name], hang_up), answer()).url, ONCE)
    response = proxy.ask("POST", body="x")
    assert (response.ending[:2], response.json()["failure"]) == ((502, "unknown"), "headers")
    assert proxy.ask().status == 200


def test_a_chunked_request_with_extensions_and_trailers(serve, sidecar):
    server = serve(answer(503), echo)
    body = b"3;note=x\r\nabc\r\n00A\r\n0123456789\r\n" + last_chunk({"Digest": "d"})
    assert sidecar(server.url).ask("PUT", "/", CHUNKED, body).body == b"abc0123456789"
    assert [request.trailers["Digest"] for request in server.requests] == ["d", "d"]
    assert server.header("Digest") == [None, None]


def test_an_answers_trailers_arrive(serve, sidecar):
    server = serve(chunked("a", "b", headers={"Trailer": "Digest"}, trailers={"Digest": "d"}),
                   chunked(trailers={"Digest": "e"}))
    with sidecar(server.url).connect() as caller:
        answers = [caller.ask(headers={"TE": "trailers"}) for _ in range(2)]
    assert [(each.body, each.trailers["Digest"]) for each in answers] == [(b"ab", "d"), (b"", "e")]


def test_an_empty_post_still_states_its_length(serve, sidecar):
    server = serve(answer())
    sidecar(server.url).ask("POST", body="")
    assert server.header("Content-Length") == ["0"]


def test_answers_without_a_body_keep_both_connections(serve, sidecar):
    server = serve(send(response_head(200, {"Content-Length": 42})),
                   send(response_head(200, CHUNKED)), answer(204),
                   send(response_head(304, {"Content-Length": 42})), answer(200, "end"))
    with sidecar(server.url).connect() as caller:
        assert caller.ask("HEAD").headers["Content-Length"] == "42"
        assert [caller.ask(method).status for method in ("HEAD", "GET", "GET")] == [200, 204, 304]
        assert caller.ask().body == b"end"
    assert server.connections == 1


def test_our_own_answer_to_head_has_no_body(serve, sidecar):
    with sidecar(serve(hang_up, answer(200, "next")).url, ONCE).connect() as caller:
        assert caller.ask("HEAD").status == 502
        assert caller.ask().body == b"next"


def test_an_answer_that_ends_by_closing_is_reframed(serve, sidecar):
    server = serve(send("HTTP/1.0 200 OK\r\n\r\nab", 0.05, "c", hang_up))
    with sidecar(server.url).connect() as caller:
        assert [caller.ask().body for _ in range(2)] == [b"abc"] * 2


def test_interim_answers_do_not_end_the_call(serve, sidecar):
    hints = response_head(103, {"Link": "</a>", "Retry-After": 3600})
    server = serve(send(response_head(102), hints, answer(503)), send(hints, answer(200, "done")))
    response = sidecar(server.url).ask()
    assert (response.ending, response.body) == ((200, "succeeded", "ok", 2), b"done")
    assert response.headers["Link"] is None


def test_http_1_0_gets_no_chunks_and_no_interim_answers(serve, sidecar):
    server = serve(send(response_head(103), chunked("a", "b", trailers={"T": "t"}, every=0.02)))
    with sidecar(server.url).connect() as caller:
        caller.write(request_bytes(version="1.0"))
        response = caller.read()
        assert (response.body, response.interim, caller.rest()) == (b"ab", [], b"")
    assert response.headers["Transfer-Encoding"] is None
    assert server.wait_for().version == "1.1"


def test_http_1_0_keeps_alive_only_on_request(serve, sidecar):
    with sidecar(serve(echo).url).connect() as caller:
        caller.write(request_bytes(headers={"Connection": "Keep-Alive"}, version="1.0"))
        assert caller.read().headers["Connection"].lower() == "keep-alive"
        caller.write(request_bytes("GET", "/last", version="1.0"))
        assert (caller.read().body, caller.rest()) == (b"/last", b"")


def test_connection_close_concerns_one_hop(serve, sidecar):
    server = serve(answer(close=True), answer())
    proxy = sidecar(server.url)
    with proxy.connect() as caller:
        assert caller.ask().headers["Connection"] != "close"
        caller.write(request_bytes(headers={"Connection": "close"}) + request_bytes("GET", "/no"))
        assert (caller.read().headers["Connection"], caller.rest()) == ("close", b"")
    proxy.ask()
    assert [request.connection for request in server.requests] == [1, 2, 2]


def test_a_long_pipeline_is_answered_in_order(serve, sidecar):
    def request(n):
        return [request_bytes("GET", f"/{n}"), request_bytes("PUT", body=f"/{n}"),
                request_bytes("POST", "/", CHUNKED, chunk(f"/{n}") + last_chunk())][n % 3]
    with sidecar(serve(echo).url).connect() as caller:
        caller.write(b"".join(map(request, range(600))))
        assert [caller.read().body.decode() for _ in range(600)] == [f"/{n}" for n in range(600)]


def test_a_pipeline_outlives_retries_and_failures(serve, sidecar):
    server = serve(answer(503), echo, hang_up, echo)
    with sidecar(server.url).connect() as caller:
        caller.write(request_bytes("GET", "/a") + request_bytes("POST", body="b")
                     + request_bytes("GET", "/c") + b"junk\r\n\r\n")
        assert [caller.read().status for _ in range(4)] == [200, 502, 200, 400]
    assert [request.target for request in server.requests] == ["/a", "/a", "/", "/c"]


def test_an_empty_line_between_requests_is_skipped(serve, sidecar):
    with sidecar(serve(echo).url).connect() as caller:
        caller.write(request_bytes("POST", body="a") + b"\r\n" + request_bytes("GET", "/b"))
        assert [caller.read().body for _ in range(2)] == [b"a", b"/b"]


def test_messages_that_come_a_byte_at_a_time(serve, sidecar):
    fields = {"Long-Name": "a value", "Empty": "", **CHUNKED}
    body = chunk("hello") + last_chunk({"After": "word"})
    parts = [part for byte in response_head(200, fields) + body for part in (bytes([byte]), 0.002)]
    server = serve(send(*parts))
    with sidecar(server.url).connect() as caller:
        for byte in request_bytes("POST", "/a/b?c", fields, body):
            caller.write(bytes([byte]))
            time.sleep(0.002)
        response = caller.read()
    assert server.wait_for().target == "/a/b?c"
    for message in (server.wait_for(), response):
        assert (message.headers["Long-Name"], message.headers["Empty"]) == ("a value", "")
        assert (message.body, message.trailers["After"]) == (b"hello", "word")


def test_bodies_around_every_buffer_size(serve, sidecar):
    noise = random.Random(1).randbytes((1 << 21) + 1)
    with sidecar(serve(echo).url).connect() as caller:
        for size in ((1 << power) + step for power in range(10, 22) for step in (-1, 0, 1)):
            body = noise[:size]
            intact = (caller.ask("PUT", body=body).body == body,
                      caller.ask("PUT", "/", CHUNKED, chunk(body) + last_chunk()).body == body)
            assert intact == (True, True), size


@pytest.mark.parametrize("start, end", [
    (response_head(200, {"Content-Length": 14}) + b"part", hang_up),
    (response_head(200, CHUNKED) + chunk("part"), hang_up),
    (response_head(200, CHUNKED) + chunk("part"), "junk\r\n"),
    (response_head(200, CHUNKED) + chunk("part") + b"0\r\n", hang_up),
    (response_head(200) + b"part", reset),
], ids=["length", "chunks", "bad chunk", "no last line", "reset"])
@pytest.mark.parametrize("version", ["1.1", "1.0"])
def test_a_broken_answer_never_looks_whole(serve, sidecar, start, end, version):
    gate = Gate()
    with sidecar(serve(send(start, gate, end)).url, ONCE).connect() as caller:
        caller.write(request_bytes(version=version))
        response = caller.read_head()
        gate.open()
        response.read_body(caller.stream, until_close=True)
    assert (response.status, response.whole) == (200, False)


@pytest.mark.parametrize("framing", [{"Content-Length": 4 << 20}, CHUNKED], ids=["sized", "chunks"])
def test_a_broken_request_never_looks_whole(serve, sidecar, framing):
    server = serve(answer())
    with sidecar(server.url).connect() as caller:
        caller.send("POST", "/", framing, chunk(b"x" * (2 << 20)))
    assert not server.wait_for().whole
