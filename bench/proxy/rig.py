"""The means of measuring: a core for the proxy, another for the load, and interleaved rounds."""

import json
import os
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Mapping, Optional, Sequence, TypeVar

from support.programs import Process, Programs

K = TypeVar("K")
T = TypeVar("T")

_CORES = sorted(os.sched_getaffinity(0))
PROXY_CORE = ["taskset", "-c", str(_CORES[-1])]
LOAD_CORE = ["taskset", "-c", str(_CORES[0])]
SERVICE_CORE = ["taskset", "-c", str(_CORES[(len(_CORES) - 1) // 2])]  # With two, the load's.


@dataclass
class Listener:
    process: Process
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, from the clock of clock_getcpuclockid(3)."""
        return time.clock_gettime(~self.process.pid << 3 | 2)


@dataclass
class Round:
    requests: int
    errors: int  # Statuses over 399, and sockets that failed or timed out.
    per_second: float
    p99_ms: float
    cpu_us: float  # Of the proxy, for each request.


def installed(name: str) -> str:
    path = shutil.which(name)
    assert path, f"{name} is not installed"
    return path


class Rig:
    def __init__(self, programs: Programs, rounds: int, seconds: int,
                 released: Optional[Path] = None) -> None:
        self.programs = programs
        self.folder = programs.folder
        self.rounds = rounds
        self.seconds = seconds
        self.released = released
        self.missed = 0

    def load(self, proxy: Listener, path: str = "/12", connections: int = 64, seconds: int = 0,
             keys: Sequence[object] = (), errors_allowed: bool = False) -> Round:
        """A round of wrk. `keys` makes the requests POSTs, as keys.lua describes."""
        before = proxy.cpu_seconds()
        script = "keys.lua" if keys else "load.lua"
        wrk = self.programs.start(
            installed("wrk"), "-t1", f"-c{connections}", f"-d{seconds or self.seconds}s",
            "--timeout", "10s", "-s", script, proxy.url + path, "--", *keys, under=LOAD_CORE,
            cwd=Path(__file__).parent)
        assert wrk.wait((seconds or self.seconds) + 60) == 0, wrk
        requests, errors, microseconds, p99 = json.loads(wrk.text.splitlines()[-1])
        assert requests and (errors_allowed or not errors), wrk.text
        return Round(requests, errors, requests / microseconds * 1e6, p99 / 1e3,
                     (proxy.cpu_seconds() - before) / requests * 1e6)

    def interleave(self, jobs: Mapping[K, Callable[[], T]]) -> dict[K, list[T]]:
        """Runs every job once a round. The order turns, so that drift favours none."""
        names = list(jobs)
        results: dict[K, list[T]] = {name: [] for name in names}
        for turn in range(self.rounds):
            for name in names[turn % len(names):] + names[:turn % len(names)]:
                results[name].append(jobs[name]())
        return results

    def cpu_ratio_at_once(self, ours: Listener, theirs: Listener, path: str = "/12") -> float:
        """Loads both at the same time, on one core, so that the machine's drift meets both alike.

        Rounds that take turns cannot tell a difference of a few percent.
        """
        with ThreadPoolExecutor(2) as pool:
            pairs = [list(pool.map(lambda each: self.load(each, path), (ours, theirs)))
                     for _ in range(self.rounds)]
        ratios = [a.cpu_us / b.cpu_us for a, b in pairs]
        note(f"both at once, round by round: {min(ratios):.3f} to {max(ratios):.3f}")
        return statistics.median(ratios)

    def at_most(self, what: str, value: float, limit: float) -> None:
        self._verdict(f"{what}: {value:.4g} (at most {limit:g})", value <= limit)

    def at_least(self, what: str, value: float, limit: float) -> None:
        self._verdict(f"{what}: {value:.4g} (at least {limit:g})", value >= limit)

    def _verdict(self, text: str, met: bool) -> None:
        self.missed += not met
        print(f"  {'ok  ' if met else 'MISS'}  {text}", flush=True)


def note(text: str) -> None:
    print(f"        {text}", flush=True)


def summarise(name: str, rounds: Sequence[Round]) -> Round:
    """Prints and returns the medians."""
    costs = [each.cpu_us for each in rounds]
    median = Round(sum(each.requests for each in rounds), sum(each.errors for each in rounds),
                   statistics.median(each.per_second for each in rounds),
                   statistics.median(each.p99_ms for each in rounds), statistics.median(costs))
    note(f"{name:<28} {median.cpu_us:6.1f} us CPU ({min(costs):.1f} to {max(costs):.1f})   "
         f"p99 {median.p99_ms:6.2f} ms   {median.per_second:7.0f}/s")
    return median
