"""Messages pass between any two versions of HTTP, and malformed ones do not."""

import random
import shutil
import socket
import ssl
import time

import pytest

from support import http2
from support.http2 import CALM, PROTOCOL_ERROR, frame, hold, reply
from support.ports import connect, reserve_port
from support.steps import answer, chunked, echo, truncated
from support.waiting import PATIENCE, eventually

H2 = {"protocol": "http2"}
NGHTTPD = shutil.which("nghttpd") or "/usr/sbin/nghttpd"
BODY = random.Random(1).randbytes(1_500_000)


def test_from_http2_to_http1(serve, sidecar, call2):
    server = serve(answer(503), chunked("hel", "lo", headers={"Keep-Alive": "timeout=9"},
                                        trailers={"X-Sum": "5"}))
    got = call2(sidecar(server.url, {"preserve_host": True})).ask(
        "PUT", "/a?b", [("cookie", "a=1"), ("x-pad", " b "), ("cookie", "b=2"), ("te", "trailers")],
        "data", {"x-end": "yes"})
    assert (got.status, got.body, got.trailers["x-sum"]) == (200, b"hello", "5")
    assert (got.headers["respite-attempts"], got.headers["keep-alive"]) == ("2", None)
    for request in server.requests:
        assert (request.target, request.body, request.trailers["x-end"]) == ("/a?b", b"data", "yes")
        assert (request.headers.all("Cookie"), request.headers["x-pad"]) == (["a=1; b=2"], "b")
        assert request.headers["Host"] == "caller.test"


def test_from_http1_to_http2(serve2, sidecar):
    def hint_then_answer(stream):
        stream.answer(103, end=False)
        stream.answer(201, "made", {"x-id": "7", "trailer": "x-sum"}, {"x-sum": "4"})
    server = serve2(hint_then_answer, reply(200))
    caller = sidecar(server.url + "/base", H2).connect()
    got = caller.ask("POST", "/a?b", {"X-Name": "v", "Connection": "x-hop", "x-hop": "1"}, "data")
    assert (got.status, got.body, got.headers["x-id"], got.trailers["x-sum"]) == (
        201, b"made", "7", "4")
    head = server.requests[0].headers
    assert [head[name] for name in (":path", ":scheme", ":authority", "x-name", "x-hop")] == [
        "/base/a?b", "http", server.url.removeprefix("http://"), "v", None]
    assert (caller.ask("GET", "/").headers["Content-Length"], len(server.connections)) == ("0", 1)


@pytest.mark.parametrize("protocol", ["http1", "http2"])
def test_bodies_of_many_windows(serve, serve2, sidecar, call2, protocol):
    server = serve(echo) if protocol == "http1" else serve2(lambda it: it.answer(200, it.body))
    caller = call2(sidecar(server.url, {"protocol": protocol}))
    streams = [caller.start("POST", "/", body=BODY[n:]) for n in range(2)]
    assert [stream.wait().body == BODY[n:] for n, stream in enumerate(streams)] == [True] * 2


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_an_answer_with_no_body_may_end_in_a_frame_of_its_own(serve2, sidecar, method, status):
    server = serve2(reply(status, end=False), reply(200, "next"))
    caller = sidecar(server.url, H2).connect()
    caller.send(method, "/")
    server.wait_for().send()
    assert (caller.read(method).status, caller.ask("GET", "/").body) == (status, b"next")


def test_the_proxy_says_continue(serve, sidecar, call2):
    caller = call2(sidecar(serve(echo).url))
    stream = caller.start("POST", "/", {"expect": "100-continue"}, end=False)
    caller.wait(lambda: stream.interim == [100])
    assert stream.send(body="late").wait().body == b"late"


@pytest.mark.parametrize("headers", [{}, http2.GRPC], ids=["http", "grpc"])
def test_an_early_answer_declines_the_rest_of_the_request(serve2, sidecar, call2, headers):
    server = serve2(reply(413, "enough", {"grpc-status": 8}), early=True)
    caller = call2(sidecar(server.url, H2))
    stream = caller.ask("POST", "/", headers, "some", end=False)
    assert (stream.status, stream.body, stream.whole) == (413, b"enough", True)
    eventually(lambda: (stream.reset, server.requests[0].reset) == (http2.NO_ERROR, http2.CANCEL))


@pytest.mark.parametrize("status", [201, 401])
def test_curl_gets_an_answer_that_comes_in_mid_upload(serve2, sidecar, programs, status):
    proxy = sidecar(serve2(reply(status, "early"), early=True).url, H2)
    done = programs.run(shutil.which("curl"), "-sS", "--noproxy", "*", "--http2-prior-knowledge",
                        "--data-binary", "@-", "-w", " %{http_code}", proxy.url, stdin=BODY)
    assert (done.code, done.text) == (0, f"early {status}")


def test_a_broken_answer_arrives_and_does_not_look_whole(serve, sidecar, call2):
    got = call2(sidecar(serve(truncated(BODY[:200_000])).url)).ask()
    assert (got.body == BODY[:200_000], got.whole, got.reset) == (True, False, http2.INTERNAL_ERROR)


def test_trailers_need_no_window(serve2, sidecar, call2):
    server = serve2(reply(200, "12345", trailers={"x-sum": "5"}))
    got = call2(sidecar(server.url, H2), {http2.WINDOW: 5}).ask(reads=False)
    assert (got.body, got.trailers["x-sum"]) == (b"12345", "5")


INVALID_FIELDS = [{"x-note": "a\r\nx-admin: 1"}, {"idempotency-key": "a\0b"}, {"x note": "a"}]


@pytest.mark.parametrize("headers, status", [
    *[(fields, 0) for fields in INVALID_FIELDS],
    ([("x-note", "a\nb"), *[(f"x-{i}", "~" * 3000) for i in range(12)]], 0),
    ({"host": "other.test"}, 400),
    ([("x-long", "a" * 3000)] * 22, 431),
])
def test_a_request_with_bad_fields_reaches_no_one_and_harms_no_other(serve, sidecar, call2,
                                                                     headers, status):
    server = serve(echo)
    caller = call2(sidecar(server.url))
    caller.ask("GET", "/warm")
    for body in ("data", ""):
        got = caller.ask("POST", "/", headers, body)
        assert got.status == status and (status or got.reset == PROTOCOL_ERROR)
    assert caller.ask("GET", "/sound").body == b"/sound"
    assert [request.target for request in server.requests] == ["/warm", "/sound"]


def assert_rejected(stream, spares_connection):
    if spares_connection:
        assert (stream.status, stream.reset) == (0, PROTOCOL_ERROR)
    else:
        assert (stream.status, stream.connection.goaways[-1][1]) == (0, PROTOCOL_ERROR)


@pytest.mark.parametrize("path, headers", [
    ("/", {"content-length": 9}),
    ("/", {"content-length": 2}),
    ("/", [("content-length", 4), ("content-length", 5)]),
    ("/", {"transfer-encoding": "chunked"}),
    ("/", {"connection": "close"}),
    ("/", {"te": "gzip"}),
    ("/", {"X-Note": "a"}),
    ("/a b", {}),
    ("a", {}),
    ("*", {}),
])
def test_a_malformed_request_reaches_no_one(serve, sidecar, call2, nghttp2_spares_connections,
                                            path, headers):
    server = serve(echo)
    proxy = sidecar(server.url)
    caller = call2(proxy)
    caller.ask("GET", "/warm")
    assert_rejected(caller.ask("POST", path, headers, "data"), nghttp2_spares_connections)
    caller = caller if nghttp2_spares_connections else call2(proxy)
    assert caller.ask("GET", "/sound").body == b"/sound"
    assert [request.target for request in server.requests] == ["/warm", "/sound"]


@pytest.mark.parametrize("rest", [{"body": "more"}, {"trailers": INVALID_FIELDS[0]}])
def test_a_request_that_turns_out_malformed_is_never_whole(serve, sidecar, call2,
                                                           nghttp2_spares_connections, rest):
    server = serve(echo)
    headers = {"content-length": 4} if "body" in rest else {}
    stream = call2(sidecar(server.url)).start("POST", "/", headers, "data", end=False)
    eventually(lambda: server.connections)
    assert_rejected(stream.send(**rest).wait(), nghttp2_spares_connections or "trailers" in rest)
    eventually(lambda: server.ended)
    assert not any(request.whole for request in server.requests)


@pytest.mark.parametrize("body", ["data", ""])
@pytest.mark.parametrize("status, headers, cause", [
    *[(200, fields, "broke the rules") for fields in INVALID_FIELDS],
    ("099", {}, "broke the rules"), (200, [("x-long", "a" * 3000)] * 22, "over 64 KiB")])
def test_an_answer_with_bad_fields_is_unknown_and_spares_its_connection(serve2, sidecar, status,
                                                                        headers, cause, body):
    server = serve2(reply(status, body, headers), reply(200))
    proxy = sidecar(server.url, H2)
    got = proxy.ask("POST", "/", body="x")
    assert (got.status, got.headers["Respite-Outcome"]) == (502, "unknown")
    assert cause in got.json()["detail"]
    assert (proxy.ask().status, len(server.connections)) == (200, 1)


@pytest.mark.parametrize("headers", [{"content-length": 9}, {"connection": "close"}])
def test_a_malformed_answer_is_never_whole_and_its_neighbour_is_not_repeated(
        serve2, sidecar, nghttp2_spares_connections, headers):
    server = serve2(hold, reply(200, "data", headers), reply(200))
    proxy = sidecar(server.url, H2)
    with proxy.connect() as neighbour:
        neighbour.send("POST", "/neighbour", body="x")
        held = server.wait_for(1)
        got = proxy.ask("POST", "/", body="x")
        if nghttp2_spares_connections or "connection" in headers:
            assert (got.status, got.headers["Respite-Outcome"]) == (502, "unknown")
        else:  # What came before the fault is passed on, as if it had come in an earlier read.
            assert (got.status, got.body, got.whole) == (200, b"data", False)
        held.answer(201)
        got = neighbour.read()
    assert (got.status, got.headers["Respite-Outcome"]) == (
        (201, None) if nghttp2_spares_connections else (502, "unknown"))
    assert len(server.requests) == 2
    assert proxy.ask().status == 200
    assert len(server.connections) == (1 if nghttp2_spares_connections else 2)


def test_a_server_of_http1_is_sent_no_request(sidecar):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        caller = sidecar(url, {**H2, "retry.attempts": 1}).connect()
        caller.send("POST", "/", body="x")
        with listener.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
            got = caller.read()
    assert (got.status, got.headers["Respite-Outcome"]) == (502, "failed")
    assert "HTTP/2" in got.json()["detail"]


def test_a_reset_of_a_stream_that_was_never_opened_is_passed_over(serve, sidecar, call2):
    """grpcio sends one when a deadline passes before the call's head has left."""
    caller = call2(sidecar(serve(echo).url))
    caller.write(frame(http2.RST_STREAM, bytes(4), 99))
    assert (caller.ask().status, caller.goaways) == (200, [])


def resets(count, first=1):
    get = b"\x82\x86\x84\x01\x01x"  # GET, http, / and an authority, in HPACK.
    return b"".join(frame(http2.HEADERS, get, n, flags=5) + frame(http2.RST_STREAM, bytes(4), n)
                    for n in range(first, first + 2 * count, 2))


def test_no_stream_is_taken_while_the_goaway_for_a_flood_waits(serve2, sidecar, call2):
    server = serve2(reply(200, bytes(3_000_000)), reply(201))
    caller = call2(sidecar(server.url, H2), {http2.WINDOW: http2.LARGEST})
    caller.wait(lambda: caller.greeted)
    caller.freeze()
    caller.start()
    server.wait_for()
    time.sleep(0.2)  # The answer fills the socket.
    caller.h2.receive_data = lambda _: []  # It knows nothing of the streams that follow.
    post = frame(http2.HEADERS, b"\x83\x86\x84\x01\x01x", 99_999, flags=5)
    caller.write(resets(24_000, first=3) + post)
    time.sleep(0.3)
    caller.thaw()
    caller.wait(lambda: caller.goaways)
    assert caller.goaways[0][0] < 99_999
    assert "POST" not in [each.headers[":method"] for each in server.requests]


@pytest.mark.parametrize("flood, error", [
    (lambda: frame(http2.PING, bytes(8)) * 3000, CALM),
    (lambda: frame(http2.SETTINGS) * 3000, CALM),
    (lambda: frame(http2.HEADERS, b"\x82", 1) + frame(http2.CONTINUATION, b"", 1) * 9, CALM),
    (lambda: resets(40_000), CALM),
    (lambda: frame(http2.DATA, b"x"), PROTOCOL_ERROR),
], ids=["pings", "settings", "continuations", "resets", "nonsense"])
def test_a_flood_ends_its_own_connection_alone(serve2, sidecar, call2, flood, error):
    server = serve2(hold, reply(200))
    proxy = sidecar(server.url, H2)
    bystander = call2(proxy).start()
    server.wait_for()
    flooder = call2(proxy)
    flooder.wait(lambda: flooder.greeted)
    flooder.h2.receive_data = lambda _: []  # It knows nothing of the streams that are answered.
    flooder.write(flood())
    flooder.wait(lambda: flooder.closed)
    assert flooder.goaways[0][1] == error
    server.requests[0].answer(201)
    assert bystander.wait().status == 201
    assert len(server.requests) < 100  # Only a head that a read parts from its reset gets through.


@pytest.mark.parametrize("secure", [False, True])
def test_nghttp2s_tools_on_both_sides(programs, sidecar, authority, tmp_path, secure):
    (tmp_path / "file").write_bytes(BODY[:20_000])
    port, identity, scheme = reserve_port(), authority.issue(), "https" if secure else "http"
    programs.start(NGHTTPD, "-a", "127.0.0.1", "-d", tmp_path, port,
                   *([identity.key, identity.cert] if secure else ["--no-tls"])
                   ).wait_for_listener(("127.0.0.1", port))
    tls = {"tls.ca": authority.cert, "listen_tls.cert": identity.cert,
           "listen_tls.key": identity.key} if secure else {}
    proxy = sidecar(f"{scheme}://127.0.0.1:{port}", {**H2, **tls, "limit.adaptive": False})
    url = f"{scheme}://127.0.0.1:{proxy.address()[1]}/file"
    assert programs.run(shutil.which("nghttp"), "-w", 10, url).out == BODY[:20_000]
    for version in (["-m50"], ["--h1"]):
        assert "400 2xx" in programs.run(shutil.which("h2load"), "-n400", "-c4", *version, url).text


def test_tls_is_resumed_and_closed_with_close_notify(serve, sidecar, authority):
    identity = authority.issue()
    proxy = sidecar(serve(echo).url,
                    {"listen_tls.cert": identity.cert, "listen_tls.key": identity.key})
    context = ssl.create_default_context(cafile=authority.cert)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    context.set_alpn_protocols(["h2"])
    session, resumed = None, []
    for _ in range(2):
        with context.wrap_socket(connect(proxy.address(), PATIENCE), server_hostname="localhost",
                                 suppress_ragged_eofs=False, session=session) as sock:
            sock.sendall(http2.PREFACE + frame(http2.SETTINGS) + frame(http2.GOAWAY, bytes(8)))
            while sock.recv(4096):  # An end without close_notify raises.
                pass
            session = sock.session
            resumed.append((sock.selected_alpn_protocol(), sock.session_reused))
    assert resumed == [("h2", False), ("h2", True)]


def test_tls_towards_a_dependency_is_resumed_and_closed_with_close_notify(sidecar, authority):
    context, resumed = authority.server(), []
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    context.set_alpn_protocols(["h2"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        caller = sidecar(f"https://127.0.0.1:{listener.getsockname()[1]}",
                         {**H2, "tls.ca": authority.cert}).connect()
        for _ in range(2):
            caller.send()
            peer = listener.accept()[0]
            with context.wrap_socket(peer, True, suppress_ragged_eofs=False) as sock:
                sock.settimeout(PATIENCE)
                sock.sendall(frame(http2.SETTINGS))
                heard = b""
                while b"\x01\x05\0\0\0\x01" not in heard:  # A whole request, as stream 1.
                    heard += sock.recv(4096)
                sock.sendall(frame(http2.HEADERS, b"\x88", 1, flags=5)
                             + frame(http2.GOAWAY, b"\0\0\0\x01" + bytes(4)))
                while sock.recv(4096):
                    pass
                resumed.append((caller.read().status, sock.session_reused))
    assert resumed == [(200, False), (200, True)]


def test_a_refused_certificate_applies_nothing(programs, sidecar, authority):
    port, identity = reserve_port(), authority.issue()
    programs.start(NGHTTPD, "-a", "127.0.0.1", "--verify-client", port, identity.key,
                   identity.cert).wait_for_listener(("127.0.0.1", port))
    got = sidecar(f"https://127.0.0.1:{port}", {**H2, "tls.ca": authority.cert}).ask("POST", "/")
    assert (got.status, got.headers["Respite-Outcome"]) == (502, "failed")
