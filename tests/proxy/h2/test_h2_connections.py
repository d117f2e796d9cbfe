"""Streams share a connection, yet each has its own verdict, deadline and pace."""

import signal
import socket
import time

import pytest

from support import http2
from support.http2 import LARGEST, MAX_STREAMS, WINDOW, hold, reply
from support.programs import sanitizers
from support.steps import echo
from support.waiting import eventually

H2 = {"protocol": "http2"}
BODY = bytes(3_000_000)  # More than the kernel holds for a peer that does not read.


def outcome(stream):
    return stream.wait().status, stream.headers["respite-outcome"]


# ---- Verdicts ----

def test_a_goaway_moves_the_streams_that_it_leaves_out(serve2, sidecar, call2):
    server = serve2(*[hold] * 10, reply(201))
    proxy = sidecar(server.url, {**H2, "retry.attempts": 1})
    caller = call2(proxy)
    streams = [caller.start("POST", f"/{n}", body="x") for n in range(10)]
    server.wait_for(10)
    kept, left_out = server.requests[:6], server.requests[6:10]
    server.connections[0].go_away(kept[-1].id)
    server.wait_for(14)
    for each in kept:
        each.answer(201)
    assert [stream.wait().status for stream in streams] == [201] * 10
    assert sorted(each.headers[":path"] for each in server.connections[1].streams.values()) == [
        each.headers[":path"] for each in left_out]
    assert proxy.status()["dependencies"]["api"]["endpoints"][0]["failures"] == 0
    eventually(lambda: server.connections[0].closed)


@pytest.mark.parametrize("mishap, told, arrivals", [
    (lambda stream: stream.cancel(http2.REFUSED_STREAM), 201, 2),
    (lambda stream: stream.cancel(http2.INTERNAL_ERROR), 502, 1),
    (lambda stream: stream.cancel(http2.NO_ERROR), 502, 1),
    (lambda stream: (stream.connection.go_away(stream.id), stream.connection.close()), 502, 1),
    (lambda stream: (stream.answer(100, end=False), stream.cancel(http2.REFUSED_STREAM)), 502, 1),
], ids=["refused", "error", "no-error", "goaway-names-it", "refused-after-answering"])
def test_only_a_refusal_proves_that_nothing_was_applied(serve2, sidecar, mishap, told, arrivals):
    server = serve2(mishap, reply(201))
    got = sidecar(server.url, H2).ask("POST", "/", body="x")
    assert (got.status, len(server.requests)) == (told, arrivals)
    assert (got.headers["Respite-Outcome"] == "unknown") == (told == 502)


def test_a_server_that_refuses_everything_is_not_asked_for_ever(serve2, sidecar):
    server = serve2(lambda stream: stream.cancel(http2.REFUSED_STREAM))
    got = sidecar(server.url, H2).ask("POST", "/", body="x")
    assert got.headers["Respite-Outcome"] == "failed" and len(server.requests) <= 12


def test_our_drain_loses_no_stream_that_was_on_the_wire(serve2, sidecar, call2):
    server = serve2(hold)
    proxy = sidecar(server.url, H2)
    caller = call2(proxy)
    early = caller.start("POST", "/early", body="x")
    server.wait_for()
    with caller.sending():  # The reader waits meanwhile, as if the notice were still on its way.
        proxy.process.signal(signal.SIGTERM)
        time.sleep(0.2)
        late = caller.start("POST", "/late", body="x")
    caller.wait(lambda: len(caller.goaways) == 2)
    assert caller.goaways == [(LARGEST, http2.NO_ERROR), (late.id, http2.NO_ERROR)]
    server.wait_for(2)
    for each in server.requests:
        each.answer(201)
    assert (early.wait().status, late.wait().status, proxy.process.wait()) == (201, 201, 0)


def test_no_stream_is_taken_while_the_goaway_that_leaves_it_out_waits(serve2, sidecar, call2):
    server = serve2(reply(200, BODY), reply(201))
    proxy = sidecar(server.url, H2)
    caller = call2(proxy, {WINDOW: LARGEST})
    caller.wait(lambda: caller.greeted)
    caller.freeze()
    download = caller.start()
    server.wait_for()
    proxy.process.signal(signal.SIGTERM)
    time.sleep(1.3)  # The proxy gives up on its round trip, and queues the last GOAWAY.
    late = caller.start("POST", "/late", body="x")
    time.sleep(0.1)
    caller.thaw()
    caller.wait(lambda: len(caller.goaways) == 2)
    was_taken = late.id <= caller.goaways[-1][0]
    assert (download.wait().whole, late.wait().status) == (True, 201 if was_taken else 0)
    assert len(server.requests) == 1 + was_taken


# ---- The server's limit ----

def test_with_a_limit_of_one_calls_take_other_connections(serve2, sidecar, call2):
    server = serve2(hold, settings={MAX_STREAMS: 1})
    caller = call2(sidecar(server.url, H2))
    streams = [caller.start("POST", "/", body="x") for _ in range(8)]
    server.wait_for(8)
    for each in server.requests:
        each.answer(201)
    assert [outcome(stream) for stream in streams] == [(201, None)] * 8
    assert len({id(each.connection) for each in server.requests}) == 8


def test_a_lowered_limit_is_kept(serve2, sidecar, call2):
    server = serve2(hold, hold, hold, reply(201))
    caller = call2(sidecar(server.url, H2))
    streams = [caller.start("POST", "/", body="x") for _ in range(3)]
    first = server.wait_for(3).connection
    with first.sending() as h2:
        h2.update_settings({MAX_STREAMS: 2})
    first.wait(lambda: first.h2.local_settings.max_concurrent_streams == 2)
    assert outcome(caller.start("POST", "/", body="x")) == (201, None)
    for each in server.requests[:3]:
        each.answer(201)
    assert [outcome(stream) for stream in streams] == [(201, None)] * 3
    assert len(first.streams) == 3


def test_with_a_limit_of_none_a_call_fails_without_a_storm(serve2, sidecar):
    server = serve2(reply(201), settings={MAX_STREAMS: 0})
    got = sidecar(server.url, {**H2, "timeout.attempt": "200ms", "timeout.connect": "200ms",
                               "timeout.dns": "200ms", "timeout.tls": "200ms"}).ask("POST", "/")
    assert (got.headers["Respite-Outcome"], server.requests) == ("failed", [])
    assert len(server.connections) <= 12


# ---- Flow ----

def test_cancelled_streams_with_unread_data_leak_no_window(serve2, sidecar, call2):
    """Together they carry twice the connection's window."""
    server = serve2(reply(200, bytes(16_000), end=False), early=True)
    caller = call2(sidecar(server.url, {**H2, "limit.adaptive": False}), {WINDOW: 0})
    for _ in range(20):
        with caller.sending():
            streams = [caller.start() for _ in range(100)]
        caller.wait(lambda: all(each.status for each in streams))
        with caller.sending():
            for each in streams:
                each.cancel()
    eventually(lambda: all(each.reset == http2.CANCEL for each in server.requests))
    server.steps[:] = [reply(200, "whole")]
    with caller.sending() as h2:
        h2.update_settings({WINDOW: 100})
    assert (caller.ask().body, len(server.connections), caller.goaways) == (b"whole", 1, [])


def test_a_caller_that_stops_reading_stalls_no_other(serve2, sidecar, call2):
    server = serve2(lambda each: each.answer(200, bytes(int(each.headers[":path"][1:]))))
    proxy = sidecar(server.url, H2)
    caller = call2(proxy)
    stuck = caller.start("GET", "/2000000", reads=False)
    caller.wait(lambda: len(stuck.body) == 65535)
    for other in (caller, call2(proxy)):
        assert len(other.ask("GET", "/1000000").body) == 1_000_000
    assert len(server.requests[0].unsent) > 1_700_000 and len(server.connections) == 1
    stuck.reads = True
    with caller.sending() as h2:
        h2.acknowledge_received_data(65535, stuck.id)
    assert len(stuck.wait().body) == 2_000_000


def test_stuck_streams_stay_within_max_buffered(serve2, sidecar, call2):
    server = serve2(reply(200, bytes(200_000)))
    proxy = sidecar(server.url, {**H2, "limit.adaptive": False}, {"max_buffered": "2MiB"})
    stuck, before = call2(proxy, {WINDOW: 0}), proxy.process.memory()
    streams = [stuck.start() for _ in range(150)]  # Their windows come to 19 MiB.
    stuck.wait(lambda: sum(each.reset == http2.CALM for each in streams) > 100)
    assert len(call2(proxy).ask().body) == 200_000
    assert sanitizers() or proxy.process.memory("VmHWM") - before < 8 << 20


def test_an_answer_that_is_never_taken_is_given_up(serve, sidecar, call2):
    caller = call2(sidecar(serve(echo).url, {"timeout.stall": "100ms"}), {WINDOW: 0})
    stream = caller.ask()
    assert (stream.status, stream.reset) == (200, http2.CANCEL)


# ---- Silence ----

def test_a_connection_that_timed_out_in_silence_gets_no_more_calls(serve2, sidecar, call2):
    server = serve2(hold, lambda stream: stream.connection.freeze(), reply(201))
    caller = call2(sidecar(server.url, {**H2, "routes": [{"prefix": "/soon",
                                                          "timeout.headers": "200ms"}]}))
    bystander = caller.start("POST", "/", body="x")
    server.wait_for()
    assert outcome(caller.start("POST", "/soon", body="x")) == (504, "unknown")
    assert outcome(caller.start("POST", "/", body="x")) == (201, None)
    server.connections[0].thaw()
    server.requests[0].answer(200)
    assert (outcome(bystander), len(server.connections)) == ((200, None), 2)


def test_a_frozen_caller_frees_its_slot(serve2, sidecar, call2):
    server = serve2(reply(200, "tick", end=False), reply(200))
    proxy = sidecar(server.url, {**H2, "limit.concurrency": 1, "timeout.stall": "5s"})
    frozen = call2(proxy)
    stream = frozen.start()
    frozen.wait(lambda: stream.body)
    frozen.freeze()
    ticking = server.requests[0]
    eventually(lambda: ticking.send(body=".", end=False).reset == http2.CANCEL, 15)
    assert proxy.ask().status == 200


# ---- Deadlines ----

@pytest.mark.parametrize("window", [10, LARGEST], ids=["in-its-queue", "in-the-connection"])
def test_bytes_that_waited_do_not_leave_after_their_deadline(serve2, sidecar, call2, window):
    def stop_reading(stream):
        stream.reads = False
        if window == LARGEST:
            stream.connection.freeze()
    server = serve2(hold, stop_reading, settings={WINDOW: window}, early=True)
    caller = call2(sidecar(server.url, H2))
    caller.start()  # It keeps the connection open.
    server.wait_for()
    late = caller.start("POST", "/", {"respite-timeout-ms": 1000}, BODY)
    assert outcome(late) == (503, "unknown")
    request, connection = server.requests[1], server.connections[0]
    time.sleep(0.3)  # The grace that a busy connection gets.
    unread = len(connection.socket.recv(len(BODY), socket.MSG_PEEK)) if window == LARGEST else 0
    arrived = len(request.body) + unread + (1 << 15)  # Its reader may hold a frame and a buffer.
    with connection.sending() as h2:
        h2.update_settings({WINDOW: LARGEST})
    connection.thaw()
    assert not request.wait().whole
    assert len(request.body) <= (arrived if window == LARGEST else window)


def test_a_request_that_waited_behind_another_never_leaves(serve2, sidecar, call2):
    server = serve2(lambda stream: stream.connection.freeze(), hold, settings={WINDOW: LARGEST},
                    early=True)
    caller = call2(sidecar(server.url, {**H2, "retry.attempts": 1}))
    large = caller.start("POST", "/large", body=BODY)
    server.wait_for()
    unsent = None
    while unsent != (unsent := len(large.unsent)):  # Until every buffer on the way is full.
        time.sleep(0.2)
    late = caller.start("POST", "/late", {"respite-timeout-ms": 300}, "x")
    assert outcome(late) == (503, "failed")
    server.connections[0].thaw()
    server.wait_for().wait().answer(201)
    assert outcome(large) == (201, None)
    assert [each.headers[":path"] for each in server.requests] == ["/large"]


def test_a_timeout_spares_the_streams_beside_it(serve2, sidecar, call2):
    server = serve2(hold, early=True)
    caller = call2(sidecar(server.url, H2))
    bystander = caller.start("POST", "/", body="x")
    server.wait_for()
    hasty = caller.start("POST", "/", {"respite-timeout-ms": 300}, end=False)
    eventually(lambda: hasty.send(body=".", end=False).status)
    time.sleep(0.3)  # Its last bytes have had their time to be acknowledged.
    server.requests[0].answer(201)
    assert outcome(bystander) == (201, None)
