"""Closes the loop on the real proxy: records a log, tunes, runs again with the advice, and compares
what was predicted with what is measured."""

import asyncio
import contextlib
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from support.ports import reserve_port
from support.programs import Programs
from support.proxy import Proxy

RATE, SECONDS = 500, 40
TOLERANCE = 0.05

# Given its randomness and whether this call has failed before: seconds to wait, and a status.
Service = Callable[[random.Random, bool], tuple[float, int]]


def long_tail(draw: random.Random, _: bool) -> tuple[float, int]:
    """About 50 ms, but one request in 50 takes from 0.9 to 1 s."""
    slow = draw.random() < 0.02
    return draw.uniform(0.9, 1) if slow else 0.05 * draw.lognormvariate(0, 0.2), 200


def passing_errors(draw: random.Random, has_failed: bool) -> tuple[float, int]:
    """About 200 ms. One call in 25 meets a 503, which half of its retries meet again."""
    if draw.random() < (0.5 if has_failed else 0.04):
        return 0.002, 503
    return 0.2 * draw.lognormvariate(0, 0.3), 200


class Figures(NamedTuple):
    success: float
    p99_ms: float


async def play(proxy: Proxy, port: int, service: Service, seed: int) -> None:
    draw = random.Random(seed)
    failed: set[bytes] = set()
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(
                asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while True:
                target = (await reader.readuntil(b"\r\n\r\n")).split()[1]
                seconds, status = service(draw, target in failed)
                if status != 200:
                    failed.add(target)
                await asyncio.sleep(seconds)
                writer.write(b"HTTP/1.1 %d -\r\nContent-Length: 0\r\n\r\n" % status)

    async def call(number: int) -> None:
        reader, writer = idle.pop() if idle else await asyncio.open_connection(*proxy.address())
        writer.write(b"GET /items/%d HTTP/1.1\r\nHost: x\r\n\r\n" % number)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        idle.append((reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", port, backlog=1024):
        at, calls = time.monotonic(), []
        for number in range(RATE * SECONDS):
            at += draw.expovariate(RATE)
            await asyncio.sleep(at - time.monotonic())
            calls.append(asyncio.create_task(call(number)))
        await asyncio.wait_for(asyncio.gather(*calls), 30)
        for _, writer in idle:
            writer.close()


def record(programs: Programs, service: Service, settings: dict[str, Any], log: Path) -> Figures:
    port = reserve_port()
    proxy = Proxy(programs, {"api": {"url": f"http://127.0.0.1:{port}", **settings}},
                  arguments=("--access-log", log)).start()
    asyncio.run(play(proxy, port, service, seed=len(settings)))
    proxy.process.stop()
    calls = [json.loads(line) for line in log.read_text().splitlines()]
    times = sorted(call["ms"] for call in calls)
    return Figures(sum(call["outcome"] == "succeeded" for call in calls) / len(calls),
                   times[len(times) * 99 // 100])


def report(label: str, measured: Figures, predicted: dict[str, float]) -> bool:
    error = predicted["p99_ms"] / measured.p99_ms - 1
    met = max(abs(error), abs(predicted["success"] / measured.success - 1)) <= TOLERANCE
    print(f"  {label:9} success {measured.success:.2%}, predicted {predicted['success']:.2%};"
          f" p99 {measured.p99_ms:.0f} ms, predicted {predicted['p99_ms']:.0f} ms ({error:+.1%})"
          f"   within {TOLERANCE:.0%}: {'ok' if met else 'MISSED'}")
    return met


def close_loop(programs: Programs, service: Service, goal: str) -> bool:
    first, second = (programs.folder / f"{service.__name__}-{run}.log" for run in (1, 2))
    before = record(programs, service, {}, first)
    advice = programs.run("respite", "tune", first, "--json").json()["dependencies"]["api"]
    after = record(programs, service, advice["settings"], second)
    print(f"{service.__name__}: {advice['settings']}")
    met = [report("defaults", before, advice["simulated"]["present"]),
           report("advised", after, advice["simulated"]["advised"]),
           after.success > before.success if goal == "success" else
           after.p99_ms < before.p99_ms and after.success >= before.success]
    print(f"  the advice has the better {goal}: {'ok' if met[2] else 'MISSED'}", flush=True)
    return all(met)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(
            Programs(Path(folder))) as programs:
        met = [close_loop(programs, long_tail, "p99"),
               close_loop(programs, passing_errors, "success")]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
