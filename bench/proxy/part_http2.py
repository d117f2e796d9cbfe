"""What HTTP/2 costs, beside HAProxy and nghttpx, with h2load in front and nghttpd behind.

Each proxy has one thread, adds X-Forwarded-For, logs no requests, and shares its connections to the
service. The load is 64 requests at a time: 8 streams on each of 8 connections.
"""

import contextlib
import re
import statistics
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Optional, Sequence

from support import http2
from support.certificates import Authority, Identity
from support.ports import connect, reserve_port

from contenders import haproxy, respite
from rig import LOAD_CORE, PROXY_CORE, SERVICE_CORE, Listener, Rig, installed, note

IDLE_CONNECTIONS = 2000
STREAMS = ("-c8", "-m8")


@dataclass
class Case:
    name: str
    path: str
    options: Sequence[object] = STREAMS  # Of h2load. With none, the load is HTTP/1.1.
    target: Optional[float] = None


def _start(rig: Rig, port: int, program: str, *arguments: object, core: list[str]) -> Listener:
    process = rig.programs.start(installed(program), *arguments, under=core)
    process.wait_for_listener(("127.0.0.1", port))
    return Listener(process, port)


def _service(rig: Rig, *options: object) -> Listener:
    (rig.folder / "12").write_text("hello, world")
    (rig.folder / "16384").write_text("x" * 16384)
    (rig.folder / "call.grpc").write_bytes(http2.grpc_message(b"hello, world"))
    (rig.folder / "types").write_text("application/grpc grpc\n")
    port = reserve_port()
    return _start(rig, port, "nghttpd", "--no-tls", "-a", "127.0.0.1", "-d", rig.folder,
                  "--mime-types-file", "types", *options, port, core=SERVICE_CORE)


def _haproxy(rig: Rig, behind: Listener, identity: Optional[Identity]) -> Listener:
    if identity:
        (rig.folder / "both.pem").write_text(Path(identity.cert).read_text()
                                             + Path(identity.key).read_text())
    return haproxy(rig, behind, "ssl crt both.pem alpn h2" if identity else "", "proto h2")


def _nghttpx(rig: Rig, behind: Listener, identity: Optional[Identity]) -> Listener:
    port = reserve_port()
    return _start(rig, port, "nghttpx", "--conf=/dev/null", "--single-process", "--no-ocsp",
                  "--add-x-forwarded-for", f"-b127.0.0.1,{behind.port};;proto=h2",
                  f"-f127.0.0.1,{port}" + ("" if identity else ";no-tls"),
                  *([identity.key, identity.cert] if identity else []), core=PROXY_CORE)


def _proxies(rig: Rig, behind: Listener,
             identity: Optional[Identity] = None) -> dict[str, Listener]:
    tls = {"listen_tls.cert": identity.cert, "listen_tls.key": identity.key} if identity else {}
    return {"respite": respite(rig, behind.url, {"protocol": "http2", **tls}),
            "haproxy": _haproxy(rig, behind, identity), "nghttpx": _nghttpx(rig, behind, identity)}


def _load(rig: Rig, proxy: Listener, scheme: str, case: Case) -> tuple[float, float]:
    """Microseconds of the proxy's CPU for each request, and requests a second."""
    if not case.options:  # wrk, since h2load cannot read HAProxy's status line, with no phrase.
        played = rig.load(proxy, case.path)
        return played.cpu_us, played.per_second
    before = proxy.cpu_seconds()
    h2load = rig.programs.run(installed("h2load"), f"-D{rig.seconds}", *case.options,
                              f"{scheme}://127.0.0.1:{proxy.port}{case.path}", under=LOAD_CORE)
    counts = re.search(r"status codes: (\d+) 2xx, 0 3xx, 0 4xx, 0 5xx", h2load.text)
    assert counts and " 0 failed, 0 errored" in h2load.text, h2load.text
    data = re.search(r"\((\d+)\) data", h2load.text)  # A gRPC error is a 200 too, but is empty.
    size = (rig.folder / case.path[1:]).stat().st_size
    assert data and int(data[1]) >= (int(counts[1]) - 64) * size, h2load.text
    return (proxy.cpu_seconds() - before) / int(counts[1]) * 1e6, int(counts[1]) / rig.seconds


def _compare(rig: Rig, proxies: dict[str, Listener], case: Case, scheme: str = "http") -> None:
    rounds = rig.interleave({name: partial(_load, rig, proxy, scheme, case)
                             for name, proxy in proxies.items()})
    costs = {name: [cost for cost, _ in each] for name, each in rounds.items()}
    for name, each in costs.items():
        note(f"{name + ', ' + case.name:<32} {statistics.median(each):6.1f} us CPU "
             f"({min(each):.1f} to {max(each):.1f})   "
             f"{statistics.median(rate for _, rate in rounds[name]):7.0f}/s")
    ratio = max(statistics.median(ours / theirs for ours, theirs in zip(costs["respite"], each))
                for name, each in costs.items() if name != "respite")
    if case.target:
        rig.at_most(f"CPU over the better peer's, {case.name}", ratio, case.target)
    else:
        note(f"CPU over the better peer's, {case.name}: {ratio:.2f}")


def cpu(rig: Rig) -> None:
    """CPU a request with HTTP/2 on both sides"""
    proxies = _proxies(rig, _service(rig))
    for size in (12, 16384):
        _compare(rig, proxies, Case(f"{size} B", f"/{size}", target=0.7))


def kinds(rig: Rig) -> None:
    """CPU for a unary gRPC call, from HTTP/1.1 to HTTP/2, and with TLS from the caller"""
    behind = _service(rig)
    calls = _proxies(rig, _service(rig, "--trailer", "grpc-status: 0"))
    _compare(rig, calls, Case("unary gRPC", "/call.grpc", (
        *STREAMS, "-d", "call.grpc", "-H", "content-type: application/grpc", "-H", "te: trailers")))
    _compare(rig, _proxies(rig, behind), Case("from HTTP/1.1", "/12", ()))
    _compare(rig, _proxies(rig, behind, Authority(rig.folder).issue()), Case("TLS", "/12"), "https")


def _idle_connection(proxy: Listener, stack: contextlib.ExitStack) -> None:
    sock = stack.enter_context(connect(("127.0.0.1", proxy.port), 10))
    get = b"\x82\x86\x04\x03/12\x01\x01x"  # GET, http, the path and an authority, in HPACK.
    sock.sendall(http2.PREFACE + http2.frame(http2.SETTINGS)
                 + http2.frame(http2.HEADERS, get, 1, 5))
    heard = b""
    while b"hello, world" not in heard:
        heard += (piece := sock.recv(4096))
        assert piece, heard
    sock.sendall(http2.frame(http2.SETTINGS, flags=1))


def idle(rig: Rig) -> None:
    """resident memory that each of 2,000 idle HTTP/2 connections adds, after one request"""
    for name, proxy in _proxies(rig, _service(rig)).items():
        with contextlib.ExitStack() as stack:
            _idle_connection(proxy, stack)
            before = proxy.process.memory()
            for _ in range(IDLE_CONNECTIONS):
                _idle_connection(proxy, stack)
            note(f"{name:<8} {(proxy.process.memory() - before) / IDLE_CONNECTIONS:6.0f} B each")
