"""What a request and a connection cost, beside nginx and HAProxy."""

import contextlib
import statistics
from functools import partial
from typing import Sequence

from support.caller import Caller, ask

from contenders import all_three, other_respite, relay, service
from rig import Rig, Round, note, summarise

IDLE_CONNECTIONS = 10_000


def _cpu_ratio(ours: Sequence[Round], theirs: Sequence[Round]) -> float:
    """Compares round by round, since a shared machine's speed drifts."""
    return statistics.median(a.cpu_us / b.cpu_us for a, b in zip(ours, theirs))


def cpu(rig: Rig) -> None:
    """CPU a request and p99 latency, at 64 connections"""
    behind = service(rig)
    proxies = {**all_three(rig, behind), "relay": relay(rig, behind)}
    released = other_respite(rig, rig.released, behind) if rig.released else None
    for size in (12, 16384):
        for proxy in proxies.values():
            assert len(ask(("127.0.0.1", proxy.port), "GET", f"/{size}").body) == size
            rig.load(proxy, f"/{size}", seconds=1)
        rounds = rig.interleave({name: partial(rig.load, proxy, f"/{size}")
                                 for name, proxy in proxies.items()})
        medians = {name: summarise(f"{name}, {size} B", rounds[name]) for name in proxies}
        over = {name: _cpu_ratio(rounds["respite"], rounds[name]) for name in proxies}
        rig.at_most(f"CPU over the better peer's, {size} B",
                    max(over["nginx"], over["haproxy"]), 0.9)
        rig.at_most(f"CPU over the relay's, {size} B", over["relay"], 1.15)
        if released:
            rig.at_most(f"CPU over the released build's, {size} B",
                        rig.cpu_ratio_at_once(proxies["respite"], released, f"/{size}"), 1)
        rig.at_most(f"p99 over HAProxy's, {size} B",
                    medians["respite"].p99_ms / medians["haproxy"].p99_ms, 1)


def scale(rig: Rig) -> None:
    """CPU a request at 100 and at 1,000 connections"""
    proxies = all_three(rig)
    rounds = rig.interleave({(name, count): partial(rig.load, proxy, connections=count)
                             for name, proxy in proxies.items() for count in (100, 1000)})
    cost = {(name, count): summarise(f"{name}, {count} connections", each).cpu_us
            for (name, count), each in rounds.items()}
    rig.at_most("CPU at 1,000 over CPU at 100", cost["respite", 1000] / cost["respite", 100], 1.5)


def idle(rig: Rig) -> None:
    """resident memory that each of 10,000 kept-alive connections adds, after one request"""
    each = {}
    for name, proxy in all_three(rig).items():
        address = ("127.0.0.1", proxy.port)
        ask(address, "GET", "/12")
        before, descriptors = proxy.process.memory(), proxy.process.descriptors()
        with contextlib.ExitStack() as stack:
            for _ in range(IDLE_CONNECTIONS):
                assert stack.enter_context(Caller(address)).ask("GET", "/12").status == 200
            assert proxy.process.descriptors() >= descriptors + IDLE_CONNECTIONS - 10, name
            after = proxy.process.memory()
        each[name] = (after - before) / IDLE_CONNECTIONS
        note(f"{name:<8} {each[name]:5.0f} B each, from {before >> 10} KiB to {after >> 10} KiB")
    note("nginx sets part of each connection aside at its start, which this does not count")
    rig.at_most("bytes for an idle connection", each["respite"], 1000)
