"""Plays a small outage to the real proxy on loopback and to the simulator, from one configuration
file, and compares how many requests arrive at the dependency."""

import asyncio
import contextlib
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Iterable

from support.ports import reserve_port
from support.programs import Programs
from support.proxy import Proxy

RATE = 100
OUTAGE = range(2, 8)
SECONDS = 14
LATENCY, STALL = 0.01, 2.0
TOLERANCE = 0.1

# The breaker's time open is random. A short one keeps a single real run near the mean.
COMMON = {"timeout.attempt": "400ms", "breaker.open": "500ms"}
POLICIES: dict[str, dict[str, Any]] = {
    "unguarded": {**COMMON, "budget.enabled": False, "breaker.enabled": False},
    "budget": {**COMMON, "breaker.enabled": False},
    "breaker": COMMON}
FAULTS = {"error": {"status": "503"}, "slow": {"latency": f"{STALL}s"}}


class Dependency:
    """Serves GET /POLICY, and counts each policy's arrivals in each second."""

    def __init__(self, fault: str) -> None:
        self.fault = fault
        self.start = time.monotonic()
        self.arrivals = {name: [0] * SECONDS for name in POLICIES}

    async def answer(self, head: bytes) -> bytes:
        second = int(time.monotonic() - self.start)
        if second < SECONDS:
            self.arrivals[head.split()[1].decode()[1:]][second] += 1
        if second in OUTAGE and self.fault == "error":
            return b"503 Service Unavailable"
        await asyncio.sleep(STALL if second in OUTAGE else LATENCY)
        return b"200 OK"

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(
                asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while True:
                status = await self.answer(await reader.readuntil(b"\r\n\r\n"))
                writer.write(b"HTTP/1.1 %s\r\nContent-Length: 0\r\n\r\n" % status)


async def call(proxy: Proxy, policy: str, at: float) -> None:
    await asyncio.sleep(at - time.monotonic())
    reader, writer = await asyncio.open_connection(*proxy.address(policy))
    with contextlib.closing(writer):
        writer.write(f"GET /{policy} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n".encode())
        await reader.read()


async def play(proxy: Proxy, port: int, fault: str) -> dict[str, list[int]]:
    """Calls come at random moments, but exactly RATE in each second, to keep luck out of it."""
    dependency = Dependency(fault)
    moments = random.Random(1)
    async with await asyncio.start_server(dependency.serve, "127.0.0.1", port, backlog=1024):
        dependency.start = time.monotonic() + 0.5
        calls = [call(proxy, policy, dependency.start + second + moments.random())
                 for second in range(SECONDS) for policy in POLICIES for _ in range(RATE)]
        await asyncio.wait_for(asyncio.gather(*calls), SECONDS + 30)
    return dependency.arrivals


def simulate(programs: Programs, config: Path, policy: str, fault: str) -> list[float]:
    (programs.folder / "outage.yaml").write_text(json.dumps({
        "duration": f"{SECONDS}s", "trials": 50,
        "fleets": {"callers": {"rate": RATE, "calls": "api"}},
        "servers": {"api": {"latency": f"{LATENCY}s"}},
        "faults": [{"kind": fault, "server": "api", "at": f"{OUTAGE.start}s",
                    "for": f"{len(OUTAGE)}s", **FAULTS[fault]}],
        "policies": {"defaults": {}}}))
    timeline = programs.run("respite", "sim", "outage.yaml", "-c", config, "--dependency", policy,
                            "--timeline").json()["runs"][-1]["timeline"]
    steps = round(1 / timeline["step_s"])
    return [sum(timeline["load"][second * steps:][:steps]) / steps for second in range(SECONDS)]


def report(label: str, seconds: Iterable[int], real: list[int], simulated: list[float]) -> bool:
    seen, predicted = map(sum, zip(*((real[i], simulated[i]) for i in seconds)))
    error = predicted / seen - 1
    print(f"{label:36}{seen:7}{predicted:11.0f}{error:+9.1%}   within {TOLERANCE:.0%}: "
          f"{'ok' if abs(error) <= TOLERANCE else 'MISSED'}", flush=True)
    return bool(abs(error) <= TOLERANCE)


def compare(programs: Programs, fault: str) -> bool:
    port = reserve_port()
    proxy = Proxy(programs, {name: {"url": f"http://127.0.0.1:{port}", **settings}
                             for name, settings in POLICIES.items()}).start()
    met = []
    for policy, real in asyncio.run(play(proxy, port, fault)).items():
        simulated = simulate(programs, proxy.file, policy, fault)
        met += [report(f"{fault}, {policy}: in the outage", OUTAGE, real, simulated),
                report(f"{fault}, {policy}: in all", range(SECONDS), real, simulated)]
    return all(met)


def main() -> int:
    print(f"{'arrivals at the dependency':36}{'proxy':>7}{'simulator':>11}")
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(
            Programs(Path(folder))) as programs:
        met = [compare(programs, fault) for fault in FAULTS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
