"""Plays payments and faults, then audits them. Exits 1 if a promise was broken.

The seed fixes the faults and their order, what each client does with each order, and the
service's mishaps. How they interleave is up to the scheduler.
"""

import argparse
import asyncio
import contextlib
import functools
import random
import resource
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Optional

from support.databases import RECORDS, sql, states
from support.programs import sanitizers
from support.waiting import PATIENCE, eventually

from . import http1, http2
from .audit import Footprint, audit_answers, audit_footprint, audit_ledger
from .client import Client, Shop
from .loop import running, wait_for
from .service import is_declined
from .world import SABOTAGES, World, created

CLIENTS = 192
_CROWD = 320  # For each proxy: more than a group commit takes.
_SETTLING = 120  # Seconds for the proxies to reconcile everything, once the faults have ended.


class Load:
    """Clients that take orders in turn, as far as they are allowed."""

    def __init__(self, shop: Shop, orders: range, share: int) -> None:
        self.next = self._allowed = orders.start
        self._shop, self._end = shop, orders.stop
        self._more = asyncio.Event()
        self._clients: dict[asyncio.Task[None], Client] = {}
        for _ in range(min(CLIENTS, share // 2 + 1)):
            self._start(Client(shop), once=False)

    def allow(self, end: int) -> None:
        self._allowed = end
        self._more.set()
        self._more.clear()

    def add_a_crowd(self, size: int) -> None:
        for _ in range(size):
            self._start(Client(self._shop, hurried=0.3), once=True)

    async def reach(self, order: int) -> None:
        while self.next < order:
            await self._watch()

    async def finish(self) -> None:
        while self._clients:
            await self._watch()

    async def _watch(self) -> None:
        await asyncio.sleep(0.005)
        for task, client in list(self._clients.items()):
            if client.waiting and time.monotonic() > client.waiting[0] + PATIENCE:
                raise AssertionError(f"the proxy never answered about order {client.waiting[1]}")
            if task.done():
                del self._clients[task]
                task.result()

    def _start(self, client: Client, once: bool) -> None:
        self._clients[asyncio.create_task(self._work(client, once))] = client

    async def _work(self, client: Client, once: bool) -> None:
        with contextlib.closing(client):
            while self.next < self._end:
                if self.next >= self._allowed and not once:
                    await self._more.wait()
                    continue
                self.next += 1
                await client.operate(self.next - 1)
                if once:
                    return


@dataclass
class Run:
    world: World
    shop: Shop
    findings: list[str] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)

    async def play(self, orders: range, faults: int) -> None:
        """Gives each fault an equal share of the orders, and strikes while those are under way."""
        luck = random.Random(f"{self.shop.seed} faults {orders.start}")
        deck = self.world.faults()
        luck.shuffle(deck)
        share = len(orders) / faults
        load = Load(self.shop, orders, int(share))
        self.world.summon_a_crowd = functools.partial(
            asyncio.get_running_loop().call_soon_threadsafe, load.add_a_crowd,
            min(_CROWD * len(self.world.proxies), int(1.5 * share)))
        for n in range(faults):
            load.allow(orders.stop if n == faults - 1 else orders.start + int((n + 1) * share))
            await load.reach(orders.start + int((n + luck.uniform(0.1, 0.6)) * share))
            fault = deck[n % len(deck)]
            await asyncio.to_thread(fault, luck)
            self.faults[fault.__name__.replace("_", " ")] += 1
        await load.finish()

    def rest(self) -> Footprint:
        """Waits for the ledger to settle and the pools to empty, and measures the last proxy."""
        self.world.wait_for_pauses()
        unsettled = f"SELECT 1 FROM {RECORDS} WHERE state <> 'done' LIMIT 1"
        with contextlib.suppress(AssertionError):  # The audit names what is left.
            eventually(lambda: not sql(self.world.ledger, unsettled), _SETTLING)
        time.sleep(2.5)  # The longest that a proxy lingers on a connection, and a little.
        process = self.world.proxies[-1].process
        return Footprint(0 if sanitizers() else process.memory(), process.descriptors())

    async def finish_the_doubtful(self) -> int:
        """Every order that was left unknown must by now be free to try, or be known."""
        doubtful = [order for order, history in self.shop.histories.items() if "unknown" in history
                    and "succeeded" not in history and not is_declined(order)]

        async def finish(share: int) -> list[int]:
            with contextlib.closing(Client(self.shop)) as client:
                luck, left = random.Random(share), doubtful[share::CLIENTS]
                give_up = time.monotonic() + _SETTLING
                while left and time.monotonic() < give_up:
                    left = [order for order in left
                            if await client.request(order, luck) != "succeeded"
                            and order not in self.shop.oddities]
                    await asyncio.sleep(0.2)
                return left
        if stuck := sum(await asyncio.gather(*map(finish, range(CLIENTS))), list[int]()):
            self.findings.append(f"could never be completed: {len(stuck)}, such as {stuck[:5]}")
        return len(doubtful)


def perform(database: str, operations: int, faults: int, seed: int,
            sabotage: Optional[str] = None, protocol: str = "http1") -> list[str]:
    """Prints an account of the run, and returns the findings."""
    began = time.monotonic()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    is_http2 = protocol == "http2"
    with running() as loop, created(database, http2.Http2Service(seed) if is_http2
                                    else http1.Http1Service(seed, loop)) as world:
        if sabotage:
            world.sabotage(sabotage)
        shop = Shop(seed, world.addresses, http2.connect if is_http2 else http1.connect)
        run, effects, histories = Run(world, shop), world.service.effects, shop.histories

        def play(start: int, stop: int) -> None:
            """From one eighth of the run to another."""
            wait_for(loop, run.play(range(operations * start // 8, operations * stop // 8),
                                    faults * stop // 8 - faults * start // 8))
        play(0, 4)
        # A leak shows only in a process that lives, so from here on one proxy is spared.
        world.mortal = world.proxies[:-1]
        play(4, 5)
        before = run.rest()
        play(5, 8)
        after = run.rest()

        run.findings += [*audit_ledger(states(world.ledger), effects),
                         *audit_footprint(before, after)]
        told = Counter(outcome for history in histories.values() for outcome in history)
        only_failed = sum(set(history) == {"failed"} for history in histories.values())
        doubtful = wait_for(loop, run.finish_the_doubtful())
        run.findings += audit_answers(histories, effects)
        run.findings += [f"order {order} got {answer}"
                         for order, answer in list(shop.oddities.items())[:5]]
        run.findings += [f"bad exit: {proxy.process}" for proxy in world.proxies
                         if proxy.process.stop() != 0]
        run.findings += [f"the service was sent junk: {error!r}"
                         for error in world.service.server.errors[:5]]
    verdict = "\n".join(f"  BROKEN     {each}" for each in run.findings) or "  every promise held"
    print(f"{database}, {protocol}, seed {seed}: {operations} operations "
          f"in {time.monotonic() - began:.0f} s\n"
          f"  faults     {_tally(run.faults)}\n"
          f"  answers    {_tally(told)}; {shop.shed} of them shed by the ledger\n"
          f"  operations {len(effects)} applied, {only_failed} only ever failed, "
          f"{doubtful} left unknown and tried again at the end\n"
          f"  at rest    {before}, then {after}\n{verdict}", flush=True)
    return run.findings


def _tally(counts: Counter[str]) -> str:
    return f"{sum(counts.values())}: " + ", ".join(f"{name} {count}"
                                                   for name, count in counts.most_common())


def main() -> int:
    parser = argparse.ArgumentParser("tests/faults/run", description=__doc__)
    parser.add_argument("--database", choices=("postgresql", "sqlite"), help="default: both")
    parser.add_argument("--protocol", choices=("http1", "http2"), default="http1",
                        help="on both sides of the proxy (http1)")
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sabotage", choices=SABOTAGES,
                        help="take a guard out of the ledger, so that the run must fail")
    options = parser.parse_args()
    if not 8 <= options.faults <= options.operations // 8:
        parser.error("it takes at least 8 faults, and 8 operations for each")
    databases = [options.database] if options.database else ["postgresql", "sqlite"]
    with ProcessPoolExecutor(len(databases)) as pool:
        runs = [pool.submit(perform, database, options.operations, options.faults, options.seed,
                            options.sabotage, options.protocol) for database in databases]
        return int(any([run.result() for run in runs]))


if __name__ == "__main__":
    sys.exit(main())
