"""Goodput when a service is offered more than it can do, beside nginx and HAProxy.

The service has a few workers and one queue, and does all that it is given, even for callers that
have left. Calls arrive at random whatever became of the earlier ones, and one counts if it gets a
200 before its caller gives up. Respite has its defaults and is told of no deadline.
"""

import asyncio
import contextlib
import gc
import random
from dataclasses import dataclass
from functools import partial
from typing import Callable, Optional

from support.ports import reserve_port

import contenders
from rig import Listener, Rig, note

WORKERS = 4
WORK = 0.04  # Seconds, on average: so it can serve 100 calls a second.
PATIENCE = 3.0
LIMITS = (WORKERS, 2 * WORKERS, 8 * WORKERS)  # The fixed limits among which the best is taken.
AT_ONCE = 3  # Contenders, each before a service of its own. They need little CPU.

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass
class Trouble:
    rate: float  # Calls a second.
    slowdown: float  # Of the work, for the middle half of the run.


class Service:
    def __init__(self, trouble: Trouble, seconds: float) -> None:
        self._trouble = trouble
        self._seconds = seconds
        self._began = asyncio.get_running_loop().time()
        self._free_at = [self._began] * WORKERS
        self._luck = random.Random(1)

    def _book(self, now: float) -> float:
        """When a request that arrives now is done. A busy machine cannot lower the capacity."""
        start = max(now, min(self._free_at))
        is_slow = 0.25 <= (start - self._began) / self._seconds < 0.75
        work = WORK * self._luck.uniform(0.5, 1.5) * (self._trouble.slowdown if is_slow else 1)
        self._free_at[self._free_at.index(min(self._free_at))] = start + work
        return start + work

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        reply: Optional[asyncio.TimerHandle] = None
        with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while await reader.readuntil(b"\r\n\r\n"):
                reply = loop.call_at(self._book(loop.time()), writer.write,
                                     b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        if reply:
            reply.cancel()
        writer.close()


async def _call(port: int, idle: list[Connection]) -> bool:
    while idle and idle[-1][0].at_eof():
        idle.pop()[1].close()
    reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
    with contextlib.ExitStack() as unless_reusable:
        unless_reusable.callback(writer.close)
        writer.write(b"GET / HTTP/1.1\r\nHost: service\r\n\r\n")
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        if b"connection: close" not in head:
            unless_reusable.pop_all()
            idle.append((reader, writer))
    return head.startswith(b"http/1.1 200")


async def _goodput(proxy: Listener, behind: int, trouble: Trouble, seconds: float) -> float:
    loop = asyncio.get_running_loop()
    server = await asyncio.start_server(Service(trouble, seconds).serve, "127.0.0.1", behind,
                                        backlog=4096)
    idle: list[Connection] = []
    luck, due, end = random.Random(2), loop.time(), loop.time() + seconds

    async def counts() -> bool:
        """What is served after the end does not, or a long queue would look like capacity."""
        with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.TimeoutError):
            return await asyncio.wait_for(_call(proxy.port, idle), min(PATIENCE, end - loop.time()))
        return False

    calls = []
    while (due := due + luck.expovariate(trouble.rate)) < end:
        await asyncio.sleep(due - loop.time())
        calls.append(asyncio.create_task(counts()))
    served: int = sum(await asyncio.gather(*calls))
    server.close()
    for _, writer in idle:
        writer.close()
    return served / seconds


def _play(rig: Rig, starts: list[Callable[[int], Listener]], trouble: Trouble) -> list[float]:
    ports = [reserve_port() for _ in starts]
    proxies = [start(port) for start, port in zip(starts, ports)]

    async def together() -> list[float]:
        return await asyncio.gather(*(_goodput(proxy, port, trouble, 20 * rig.seconds)
                                      for proxy, port in zip(proxies, ports)))
    # A full collection stops callers and services alike, and timeouts leave the most garbage. So
    # it would cost those that happen to play beside a contender that collapses.
    gc.disable()
    goodputs = asyncio.run(together())
    gc.enable()
    for proxy in proxies:
        proxy.process.kill()
    return goodputs


def _compare(rig: Rig, trouble: Trouble) -> None:
    starts: dict[str, Callable[[int], Listener]] = {
        "respite, untuned": lambda port: contenders.respite(rig, f"http://127.0.0.1:{port}")}
    for limit in (0, *LIMITS):
        how = f"limit {limit}" if limit else "untuned"
        starts[f"nginx, {how}"] = partial(contenders.limited_nginx, rig, limit)
        starts[f"haproxy, {how}"] = partial(contenders.limited_haproxy, rig, limit)
    names, goodput = list(starts), {}
    for group in (names[n:n + AT_ONCE] for n in range(0, len(names), AT_ONCE)):
        for name, rate in zip(group, _play(rig, [starts[name] for name in group], trouble)):
            goodput[name] = rate
            note(f"{name:<20} {rate:6.1f} calls/s in time")
    ours = goodput.pop("respite, untuned")
    rig.at_least("goodput over the best of the others", ours / max(goodput.values()), 0.95)


def overload(rig: Rig) -> None:
    """300 calls/s for a service that can do 100, for 20 rounds' time"""
    _compare(rig, Trouble(rate=300, slowdown=1))


def brownout(rig: Rig) -> None:
    """80 calls/s for the same service, which is 4 times slower for the middle half of the time"""
    _compare(rig, Trouble(rate=80, slowdown=4))
