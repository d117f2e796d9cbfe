"""Bodies in motion: events, back-pressure, Expect, early answers and tunnels."""

import contextlib
import random
import socket
import threading
import time

import pytest

from support.messages import chunk, last_chunk, request_bytes, response_head
from support.server import Early, Exchange
from support.steps import Gate, answer, echo, hang_up, send, silence
from support.waiting import eventually

CHUNKED = {"Transfer-Encoding": "chunked"}
EXPECT = {"Expect": "100-continue", "Content-Length": 5}
UPGRADE = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}
SWITCH = response_head(101, {"Connection": "Upgrade", "Upgrade": "websocket", "X-Accept": "k"})
MIB = 1 << 20
FLOOD = 128 * MIB  # Far more than the kernel's buffers hold.


def push_until_blocked(sock, limit):
    """How many bytes the other side takes before it takes no more for a second."""
    sock.settimeout(1)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while sent < limit:
            sent += sock.send(bytes(min(MIB, limit - sent)))
    sock.settimeout(30)
    return sent


def mirror(exchange: Exchange):
    while data := exchange.stream.read1():
        exchange.write(data)
    exchange.close()


@pytest.mark.parametrize("framing", [CHUNKED, {}], ids=["chunks", "until close"])
def test_each_event_arrives_before_the_next_is_sent(serve, sidecar, framing):
    gates = [Gate() for _ in range(3)]
    frame = chunk if framing else str.encode
    script = [part for n, gate in enumerate(gates) for part in (frame(f"data: {n}\n\n"), gate)]
    head = response_head(200, {"Content-Type": "text/event-stream", **framing})
    with sidecar(serve(send(head, *script)).url).connect() as caller:
        caller.send()
        events = caller.read_head().pieces(caller.stream, until_close=True)
        for n, gate in enumerate(gates):
            assert next(events) == f"data: {n}\n\n".encode()
            gate.open()


def test_a_slow_reader_holds_back_the_dependency(serve, sidecar):
    taken = []

    def flood(exchange):
        exchange.write(response_head(200, {"Content-Length": FLOOD}))
        taken.append(push_until_blocked(exchange.socket, FLOOD))
        exchange.write(bytes(FLOOD - taken[0]))
    with sidecar(serve(flood).url).connect() as caller:
        caller.send()
        assert eventually(lambda: taken)[0] < FLOOD / 2
        assert sum(map(len, caller.read_head().pieces(caller.stream))) == FLOOD


def test_a_slow_dependency_holds_back_the_caller(serve, sidecar):
    def count(exchange):
        answer(200, str(sum(map(len, exchange.request.pieces(exchange.stream)))))(exchange)
    gate = Gate()
    with sidecar(serve(Early(send(gate, count))).url).connect() as caller:
        caller.send("PUT", "/", {"Content-Length": FLOOD})
        taken = push_until_blocked(caller.socket, FLOOD)
        assert taken < FLOOD / 2
        gate.open()
        caller.write(bytes(FLOOD - taken))
        assert int(caller.read().body) == FLOOD


def test_a_pipeline_that_is_never_read_is_held_back(serve, sidecar):
    server = serve(answer(200, bytes(MIB)))
    proxy = sidecar(server.url)
    with proxy.connect() as caller:
        caller.write(request_bytes() * 200)
        server.wait_for()
        time.sleep(1)
        assert len(server.requests) < 100
        assert all(len(caller.read().body) == MIB for _ in range(200))


def test_a_caller_that_stops_reading_is_dropped_and_the_breaker_stays_shut(serve, sidecar):
    server = serve(answer(200, bytes(FLOOD // 2)), answer())
    proxy = sidecar(server.url, {"timeout.stall": "500ms", "breaker.min_attempts": 1})
    with proxy.connect() as caller:
        caller.send()
        eventually(lambda: server.ended, 15)
    assert proxy.ask().status == 200


def test_a_caller_that_stops_sending_is_dropped_and_the_breaker_stays_shut(serve, sidecar):
    proxy = sidecar(serve(answer()).url, {"timeout.stall": "300ms", "breaker.min_attempts": 1})
    with proxy.connect() as caller:
        caller.send("POST", "/", {"Content-Length": 10}, "half")
        response = caller.read()
        assert (response.status, response.seconds < 10, caller.rest()) == (408, True, b"")
    assert proxy.ask().status == 200


def test_a_dependency_that_stops_reading_is_timed_out(serve, sidecar):
    proxy = sidecar(serve(Early(Gate())).url, {"timeout.stall": "300ms"})
    with proxy.connect() as caller:
        caller.send("POST", "/", {"Content-Length": FLOOD})
        with contextlib.suppress(OSError):
            push_until_blocked(caller.socket, FLOOD // 4)
        response = caller.read()
    assert (response.ending, response.json()["failure"]) == ((504, "unknown", "unsafe", 1), "send")


def test_the_headers_timeout_starts_after_the_upload(serve, sidecar):
    with sidecar(serve(echo).url, {"timeout.headers": "1s", "timeout.stall": "10s",
                                   "retry.buffer": "1KiB"}).connect() as caller:
        caller.send("POST", "/", CHUNKED, chunk(bytes(2048)))
        time.sleep(1.3)
        caller.write(last_chunk())
        assert caller.read().status == 200


def test_expect_gets_exactly_one_100_also_across_a_retry(serve, sidecar):
    server = serve(answer(503), echo)
    with sidecar(server.url).connect() as caller:
        caller.send("PUT", "/", EXPECT)
        assert caller.read_head().status == 100
        caller.write("hello")
        response = caller.read()
        assert (response.body, response.interim) == (b"hello", [])
        assert caller.ask("GET", "/next").body == b"/next"


def test_expect_works_with_a_dependency_that_ignores_it(serve, sidecar):
    with sidecar(serve(Early(send(Exchange.read_body, echo))).url).connect() as caller:
        caller.send("POST", "/", EXPECT)
        assert caller.read_head().status == 100
        caller.write("hello")
        assert caller.read().body == b"hello"


def test_a_body_need_not_wait_for_the_100(serve, sidecar):
    assert sidecar(serve(echo).url).ask("POST", "/", EXPECT, "hello").body == b"hello"


def test_http_1_0_is_never_sent_a_100(serve, sidecar):
    with sidecar(serve(echo).url).connect() as caller:
        caller.write(request_bytes("POST", "/", EXPECT, version="1.0"))
        time.sleep(0.1)
        caller.write("hello")
        assert caller.read_head().status == 200


def test_an_answer_in_mid_upload_is_passed_on_at_once(serve, sidecar):
    server = serve(Early(answer(413, "too big")), echo)
    proxy = sidecar(server.url)
    with proxy.connect() as caller:
        caller.send("POST", "/", {"Content-Length": FLOOD}, bytes(2 * MIB))
        response = caller.read()
    assert (response.ending, response.body) == ((413, "failed", "not_retryable", 1), b"too big")
    assert response.headers["Connection"] == "close"
    assert proxy.ask("GET", "/next").body == b"/next"
    assert server.requests[-1].connection == 2


def test_an_early_answer_survives_the_dependency_closing_on_the_upload(serve, sidecar):
    server = serve(Early(send(answer(401, "who?"), 0.3, hang_up)))
    response = sidecar(server.url).ask("POST", body=bytes(16 * MIB))
    assert (response.status, response.body) == (401, b"who?")


def test_input_is_discarded_only_for_a_while_after_an_early_answer(serve, sidecar):
    with sidecar(serve(Early(answer(413))).url).connect() as caller:
        caller.send("POST", "/", {"Content-Length": FLOOD}, bytes(2 * MIB))
        assert caller.read().status == 413
        answered = time.monotonic()
        with pytest.raises(OSError):
            while time.monotonic() < answered + 15:
                caller.write("more")
                time.sleep(0.05)
        assert time.monotonic() - answered > 1


def test_a_caller_that_leaves_in_mid_answer_frees_the_dependency(serve, sidecar):
    server = serve(send(response_head(200, CHUNKED) + chunk("a"), silence))
    with sidecar(server.url).connect() as caller:
        caller.send()
        caller.read_head()
    eventually(lambda: server.ended, 10)


def test_a_tunnel_carries_bytes_both_ways(serve, sidecar):
    server = serve(send(SWITCH + b"greeting", mirror))
    noise = random.Random(2).randbytes(8 * MIB)
    with sidecar(server.url).connect() as caller:
        response = caller.ask(headers=UPGRADE)
        assert (response.status, response.headers["X-Accept"]) == (101, "k")
        assert caller.stream.read(8) == b"greeting"
        threading.Thread(target=caller.write, args=(noise,)).start()
        intact = caller.stream.read(len(noise)) == noise
    assert intact
    for message in (server.wait_for(), response):
        assert message.headers["Upgrade"] == "websocket"
        assert message.headers["Connection"].lower() == "upgrade"
    eventually(lambda: server.ended, 10)


def test_a_tunnel_over_tls_keeps_bytes_sent_ahead(serve, sidecar, authority):
    server = serve(send(SWITCH, mirror), tls=authority.server())
    with sidecar(server.url, {"tls.ca": authority.cert}).connect() as caller:
        caller.write(request_bytes(headers=UPGRADE) + b"ahead")
        assert (caller.read().status, caller.stream.read(5)) == (101, b"ahead")


def test_a_tunnel_lives_by_the_stall_timeout_alone(serve, sidecar):
    settings = {"timeout.attempt": "1500ms", "timeout.stall": "1200ms", "retry.attempts": 1}
    with sidecar(serve(send(SWITCH, mirror)).url, settings).connect() as caller:
        assert caller.ask(headers=UPGRADE).status == 101
        for _ in range(20):
            time.sleep(0.1)
            caller.write("x")
            assert caller.stream.read(1) == b"x"
        assert caller.rest() == b""


def test_a_tunnel_delivers_the_last_bytes_before_it_closes(serve, sidecar):
    with sidecar(serve(send(SWITCH + bytes(4 * MIB), hang_up)).url).connect() as caller:
        assert caller.ask(headers=UPGRADE).status == 101
        time.sleep(0.3)
        assert len(caller.rest()) == 4 * MIB


def test_a_tunnel_delivers_what_the_caller_sent_before_closing(serve, sidecar):
    heard = []
    server = serve(send(SWITCH, 0.3, lambda exchange: heard.append(len(exchange.stream.read()))))
    with sidecar(server.url).connect() as caller:
        assert caller.ask(headers=UPGRADE).status == 101
        caller.write(bytes(4 * MIB))
        caller.socket.shutdown(socket.SHUT_WR)
        assert eventually(lambda: heard) == [4 * MIB]


def test_a_declined_upgrade_opens_no_tunnel(serve, sidecar):
    server = serve(echo)
    with sidecar(server.url).connect() as caller:
        assert caller.ask("GET", "/first", UPGRADE).body == b"/first"
        assert caller.ask("GET", "/second").body == b"/second"
    assert server.header("X-Forwarded-For") == ["127.0.0.1"] * 2


def test_a_post_that_offers_an_upgrade_keeps_its_body(serve, sidecar):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
    with sidecar(serve(echo).url).connect() as caller:
        assert [caller.ask("POST", "/", offer, body).body for body in "ab"] == [b"a", b"b"]
