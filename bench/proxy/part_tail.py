"""What hedging and several endpoints are for."""

import contextlib
import itertools
import random
import threading
from typing import Callable

from support.caller import Caller
from support.server import Exchange, Server
from support.steps import answer
from support.waiting import in_parallel

from contenders import respite, service
from rig import Rig, note

CALLERS = 16
CALLS = 20_000  # Twenty lie beyond the 99.9th percentile.


def _tailed() -> Callable[[Exchange], None]:
    luck = random.Random(0)
    quick, slow = answer(delay=0.01), answer(delay=1)
    return lambda exchange: (slow if luck.random() < 0.01 else quick)(exchange)


def _play(rig: Rig, after: str) -> tuple[float, float]:
    """The 99.9th percentile in milliseconds, and the percentage of extra requests."""
    with contextlib.closing(Server(_tailed())) as server:
        proxy = respite(rig, server.url, {"hedge.after": after})

        def converse(calls: int) -> list[float]:
            with Caller(("127.0.0.1", proxy.port)) as caller:
                responses = [caller.ask() for _ in range(calls // CALLERS)]
            assert {response.status for response in responses} == {200}
            return [response.seconds * 1000 for response in responses]
        times = sorted(itertools.chain(*in_parallel(CALLERS, lambda _: converse(CALLS))))
        extra = 100 * (len(server.requests) / len(times) - 1)
    median, p99, p999 = (times[int(len(times) * share)] for share in (0.5, 0.99, 0.999))
    note(f"hedge.after {after:<4} p50 {median:5.1f} ms   p99 {p99:6.1f} ms   p99.9 {p999:6.1f} ms"
         f"   {extra:.1f}% more requests")
    return p999, extra


def hedge(rig: Rig) -> None:
    """20,000 GETs, where 1% of answers take 1 s and the rest 10 ms"""
    unhedged, _ = _play(rig, "off")
    hedged, extra = _play(rig, "p95")
    rig.at_least("p99.9 without a hedge over p99.9 with", unhedged / hedged, 10)
    rig.at_most("percent more requests", extra, 6)


def failover(rig: Rig) -> None:
    """one of three endpoints is killed halfway through each round, at 64 connections"""
    failed = 0
    for _ in range(rig.rounds):
        endpoints = [service(rig) for _ in range(3)]
        proxy = respite(rig, [endpoint.url for endpoint in endpoints])
        seconds = max(rig.seconds, 2)
        killer = threading.Timer(seconds / 2, endpoints[0].process.kill)
        killer.start()
        result = rig.load(proxy, seconds=seconds, errors_allowed=True)
        assert endpoints[0].process.code is not None
        note(f"{result.errors} of {result.requests} failed; p99 {result.p99_ms:.1f} ms")
        failed += result.errors
        for each in (proxy, *endpoints):
            each.process.stop()
    rig.at_most("GETs that failed", failed, 0)
