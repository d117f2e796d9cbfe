"""Plays payments and faults, then audits them. Exits 1 if a promise was broken.

The seed fixes the faults and their order, what each client does with each order, and the
service's mishaps. How they interleave is up to the scheduler.
"""

import argparse
import contextlib
import random
import sys
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Iterator, Optional

from support.caller import Caller
from support.databases import RECORDS, sql, states
from support.programs import sanitizers
from support.waiting import eventually, in_parallel

from .audit import Footprint, audit_answers, audit_footprint, audit_ledger
from .client import Client, Histories
from .http2 import Http2Service, StreamCaller
from .service import Service, is_declined
from .world import SABOTAGES, World, created

CLIENTS = 32
_SETTLING = 120  # Seconds for the proxies to reconcile everything, once the faults have ended.


@dataclass
class Run:
    world: World
    seed: int
    findings: list[str] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    histories: Histories = field(default_factory=lambda: defaultdict(list))

    @contextlib.contextmanager
    def client(self) -> Iterator[Client]:
        addresses = [proxy.address() for proxy in self.world.proxies]
        connect = StreamCaller if isinstance(self.world.service, Http2Service) else Caller
        with contextlib.closing(Client(addresses, self.histories, self.seed, connect)) as client:
            yield client

    def play(self, orders: range, faults: int) -> None:
        """Gives each fault an equal share of the orders, and strikes while those are under way."""
        luck = random.Random(f"{self.seed} faults {orders.start}")
        deck = self.world.faults()
        luck.shuffle(deck)
        for n in range(faults):
            share = orders[len(orders) * n // faults:len(orders) * (n + 1) // faults]
            fault = deck[n % len(deck)]
            with self._load(share, luck.choice(share[:len(share) // 2 + 1])):
                fault(luck)
            self.faults[fault.__name__.replace("_", " ")] += 1

    @contextlib.contextmanager
    def _load(self, orders: range, cue: int) -> Iterator[None]:
        """Enters its block when order `cue` begins, and leaves when all have ended."""
        waiting, cued, errors = iter(orders), threading.Event(), list[Exception]()

        def work() -> None:
            try:
                with self.client() as client:
                    for order in waiting:
                        if order == cue:
                            cued.set()
                        client.operate(order)
            except Exception as error:
                errors.append(error)
                cued.set()
        threads = [threading.Thread(target=work, daemon=True) for _ in range(CLIENTS)]
        for thread in threads:
            thread.start()
        cued.wait()
        yield
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]

    def rest(self) -> Footprint:
        """Waits for the ledger to settle and the pools to empty, and measures the last proxy."""
        unsettled = f"SELECT 1 FROM {RECORDS} WHERE state <> 'done' LIMIT 1"
        with contextlib.suppress(AssertionError):  # The audit names what is left.
            eventually(lambda: not sql(self.world.ledger, unsettled), _SETTLING)
        time.sleep(2.5)  # The longest that a proxy lingers on a connection, and a little.
        process = self.world.proxies[-1].process
        return Footprint(0 if sanitizers() else process.memory(), process.descriptors())

    def finish_the_doubtful(self) -> int:
        """Every order that was left unknown must by now be free to try, or be known."""
        doubtful = [order for order, history in self.histories.items() if "unknown" in history
                    and "succeeded" not in history and not is_declined(order)]

        def finish(share: int) -> list[int]:
            with self.client() as client:
                luck, left = random.Random(share), doubtful[share::CLIENTS]
                give_up = time.monotonic() + _SETTLING
                while left and time.monotonic() < give_up:
                    left = [order for order in left if client.request(order, luck) != "succeeded"]
                    time.sleep(0.2)
                return left
        if stuck := sum(in_parallel(CLIENTS, finish), list[int]()):
            self.findings.append(f"could never be completed: {len(stuck)}, such as {stuck[:5]}")
        return len(doubtful)


def perform(database: str, operations: int, faults: int, seed: int,
            sabotage: Optional[str] = None, protocol: str = "http1") -> list[str]:
    """Prints an account of the run, and returns the findings."""
    began = time.monotonic()
    with created(database, (Http2Service if protocol == "http2" else Service)(seed)) as world:
        if sabotage:
            world.sabotage(sabotage)
        run, effects = Run(world, seed), world.service.effects
        run.play(range(operations // 2), faults // 2)
        # A leak shows only in a process that lives, so from here on one proxy is spared.
        world.mortal = world.proxies[:-1]
        run.play(range(operations // 2, operations * 5 // 8), faults * 5 // 8 - faults // 2)
        before = run.rest()
        run.play(range(operations * 5 // 8, operations), faults - faults * 5 // 8)
        after = run.rest()

        run.findings += [*audit_ledger(states(world.ledger), effects),
                         *audit_footprint(before, after)]
        told = Counter(outcome for history in run.histories.values() for outcome in history)
        only_failed = sum(set(history) == {"failed"} for history in run.histories.values())
        doubtful = run.finish_the_doubtful()
        run.findings += audit_answers(run.histories, effects)
        run.findings += [f"bad exit: {proxy.process}" for proxy in world.proxies
                         if proxy.process.stop() != 0]
        run.findings += [f"the service was sent junk: {error!r}"
                         for error in world.service.server.errors[:5]]
    print(f"{database}, {protocol}, seed {seed}: {operations} operations "
          f"in {time.monotonic() - began:.0f} s\n"
          f"  faults     {_tally(run.faults)}\n"
          f"  answers    {_tally(told)}\n"
          f"  operations {len(effects)} applied, {only_failed} only ever failed, "
          f"{doubtful} left unknown and tried again at the end\n"
          f"  at rest    {before}, then {after}")
    print("\n".join(f"  BROKEN     {each}" for each in run.findings) or "  every promise held")
    return run.findings


def _tally(counts: Counter[str]) -> str:
    return f"{sum(counts.values())}: " + ", ".join(f"{name} {count}"
                                                   for name, count in counts.most_common())


def main() -> int:
    parser = argparse.ArgumentParser("tests/faults/run", description=__doc__)
    parser.add_argument("--database", choices=("postgresql", "sqlite"), help="default: each")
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
    return int(any([perform(database, options.operations, options.faults, options.seed,
                            options.sabotage, options.protocol) for database in databases]))


if __name__ == "__main__":
    sys.exit(main())
