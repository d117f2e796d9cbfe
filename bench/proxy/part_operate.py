"""Upgrades under load, and what watching the proxy costs."""

import collections
import contextlib
import itertools
import json
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Optional

import grpc  # type: ignore[import]

from support.caller import Caller, ask
from support.proxy import Proxy, Settings
from support.server import Server
from support.steps import answer, echo

from contenders import service
from rig import LOAD_CORE, PROXY_CORE, Listener, Rig, installed, note

UPGRADES = 20
_CALLERS = 8
_Tally = collections.Counter[str]


def _keyed_writes(proxy: Proxy, done: threading.Event, number: int) -> _Tally:
    """On a kept connection, with no retries: each key twice, the second time much later."""
    tally: _Tally = collections.Counter()
    caller: Optional[Caller] = None
    for turn in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
        for key in (f"{number}-{turn}", f"{number}-{turn // 2}"):
            try:
                caller = caller or proxy.connect("keyed")
                response = caller.ask("POST", "/", {"Idempotency-Key": key}, key)
                is_right = (response.status, response.body) == (200, key.encode())
                is_closing = response.headers["Connection"] == "close"
            except (OSError, AssertionError):
                is_right, is_closing = False, True
            tally["ok" if is_right else "failed"] += 1
            if caller and is_closing:
                caller.close()
                caller = None
    if caller:
        caller.close()
    return tally


def _grpc_calls(call: Callable[..., bytes], done: threading.Event, number: int) -> _Tally:
    tally: _Tally = collections.Counter()
    for turn in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
        request = f"{number}-{turn}".encode()
        try:
            tally["ok" if call(request, timeout=10) == request else "failed"] += 1
        except grpc.RpcError:
            tally["failed"] += 1
    return tally


@contextlib.contextmanager
def _grpc_service(applied: list[bytes]) -> Iterator[str]:
    def handle(request: bytes, _: object) -> bytes:
        applied.append(request)
        return request
    server = grpc.server(ThreadPoolExecutor(_CALLERS))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(
        "bench.Bench", {"Do": grpc.unary_unary_rpc_method_handler(handle)})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def upgrades(rig: Rig) -> None:
    """20 upgrades under HTTP/1.1 from wrk, HTTP/2 from grpcio, and keyed writes, all at once"""
    applied: list[bytes] = []
    done = threading.Event()
    with contextlib.ExitStack() as stack:
        keyed = stack.enter_context(contextlib.closing(Server(echo)))
        proxy = Proxy(rig.programs, {
            "plain": {"url": service(rig).url},
            "grpc": {"url": stack.enter_context(_grpc_service(applied))},
            "keyed": {"url": keyed.url, "idempotency.keys": "enforce"},
        }, {"ledger": "keys.db"}).start()
        stack.callback(proxy.stop)
        # With no retry policy, it sends again only what a GOAWAY has shown was never taken.
        channel = stack.enter_context(grpc.insecure_channel(
            f"127.0.0.1:{proxy.address('grpc')[1]}", [("grpc.enable_http_proxy", 0)]))
        pool = stack.enter_context(ThreadPoolExecutor(2 * _CALLERS))
        stack.callback(done.set)
        wrk = rig.programs.start(installed("wrk"), "-t1", "-c64", "-d120s", "--timeout", "10s",
                                 "-s", "load.lua", proxy.url + "/12", under=LOAD_CORE,
                                 cwd=Path(__file__).parent)
        jobs = {"HTTP/2": partial(_grpc_calls, channel.unary_unary("/bench.Bench/Do"), done),
                "keyed writes": partial(_keyed_writes, proxy, done)}
        running = {name: pool.map(job, range(_CALLERS)) for name, job in jobs.items()}
        for _ in range(UPGRADES):
            time.sleep(0.5)
            proxy.upgrade()
        time.sleep(0.5)
        done.set()
        wrk.signal(signal.SIGINT)
        tallies = {name: sum(each, collections.Counter[str]()) for name, each in running.items()}
        wrk.wait()
    requests, errors = json.loads(wrk.text.splitlines()[-1])[:2]
    tallies["HTTP/1.1"] = collections.Counter(ok=requests, failed=errors)
    for name, tally in tallies.items():
        assert tally["ok"] > UPGRADES, name
        rig.at_most(f"{name}: failed, beside {tally['ok']} that did not", tally["failed"], 0)
    for name, bodies in (("HTTP/2", applied), ("keyed writes", [r.body for r in keyed.requests])):
        rig.at_most(f"{name}: applied twice, of {len(bodies)}", len(bodies) - len(set(bodies)), 0)


def _share_of_samples(rig: Rig, proxy: Listener, wanted: str) -> float:
    """Of the proxy's CPU under load, the percentage in the threads and functions that match."""
    perf = rig.programs.start(installed("perf"), "record", "-q", "-e", "cpu-clock", "-F", 10_000,
                              "-p", proxy.process.pid, "-o", "perf.data", under=LOAD_CORE)
    rig.load(proxy, seconds=rig.rounds * rig.seconds // 3 + 1)
    perf.stop()
    report = rig.programs.run(installed("perf"), "report", "-i", "perf.data", "--stdio", "-q", "-n",
                              "--sort", "comm,srcfile").text
    rows = [line.split(maxsplit=2)[1:] for line in report.splitlines() if line.strip()]
    assert any(row[1].endswith("counts.c") for row in rows), "no samples, or no debug information"
    return 100 * (sum(int(count) for count, where in rows if re.search(wanted, where))
                  / sum(int(count) for count, _ in rows))


def telemetry(rig: Rig) -> None:
    """the CPU that the metrics by route take, and tracing 1% of calls, with 12 B answers"""
    behind = service(rig)
    with contextlib.closing(Server(answer(200, "{}"))) as collector:
        tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
                   "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
                   "OTEL_TRACES_SAMPLER_ARG": "0.01"}
        proxies = {name: Proxy(rig.programs, {"service": {"url": behind.url}}, {"threads": 1},
                               under=PROXY_CORE, env=env).start()
                   for name, env in (("metrics", {}), ("metrics and tracing", tracing))}
        plain, traced = (Listener(each.process, each.address()[1]) for each in proxies.values())
        rig.at_most("% more CPU with tracing", 100 * (rig.cpu_ratio_at_once(traced, plain) - 1), 3)
        assert collector.requests
        rig.at_most("spans dropped",
                    proxies["metrics and tracing"].metric("respite_proxy_spans_dropped_total"), 0)
        # The metrics cannot be turned off, so their part is found by sampling.
        rig.at_most("% of CPU in the metrics by route",
                    _share_of_samples(rig, plain, r" (counts|telemetry)\.c$"), 2)
        proxies["metrics and tracing"].stop()


def admin(rig: Rig) -> None:
    """1,000 dependencies of 20 routes: waits while /status is read, and memory over reloads"""
    url = service(rig).url
    many: Settings = {"url": url, "listen": "127.0.0.1:0"}
    routed = {**many, "routes": [{"prefix": f"/{n}/"} for n in range(20)]}
    proxy = Proxy(rig.programs,
                  {"api": {"url": url}, **{f"d{n}": routed for n in range(1000)}}).start()
    before, waits = proxy.process.memory(), []
    curl = rig.programs.start(installed("curl"), "-sS", "-o", "/dev/null", "-w", "%{size_download}",
                              f"http://{proxy.top['admin']}/status", under=LOAD_CORE)
    while curl.code is None:
        for address, target in ((proxy.address(), "/12"), (proxy.admin, "/healthz")):
            waits.append(ask(address, "GET", target).seconds)
        time.sleep(0.005)
    assert curl.wait() == 0
    note(f"/status is {int(curl.text) / 1e6:.0f} MB, takes {curl.seconds:.1f} s, and adds "
         f"{(proxy.process.memory() - before) / 1e6:.1f} MB of memory")
    rig.at_most(f"longest ms of {len(waits)} new callers and health checks", max(waits) * 1e3, 100)
    proxy.stop()

    proxy = Proxy(rig.programs, {"api": {"url": url}}).start()
    sizes = []
    for turn in range(100):
        proxy.dependencies = {f"r{turn}-{n}": dict(many) for n in range(200)}
        proxy.reload()
        proxy.process.wait_for_err(f"r{turn}-199: listening")
        sizes.append(proxy.process.memory() / 1e6)
    note(f"replacing 200 dependencies: {sizes[0]:.0f} MB after one reload, {sizes[9]:.0f} MB after "
         f"10, and {sizes[-1]:.0f} MB after 100")
    rig.at_most("memory after 100 reloads over that after 10", sizes[-1] / sizes[9], 1.2)
