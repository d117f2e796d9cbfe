"""A client that retries with keys: impatiently, twice at once, and even after a success."""

import asyncio
import contextlib
import random
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Awaitable, Callable, NamedTuple, Optional, Protocol, Sequence

from support.ports import Address

from .service import receipt

# For each order, what every request for it was told: succeeded, failed, unknown or garbled.
Histories = defaultdict[int, list[str]]


class Answer(NamedTuple):
    status: int
    outcome: Optional[str]
    body: bytes


class Caller(Protocol):
    """One request at a time to one proxy."""

    def send(self, headers: str, body: str) -> Awaitable[Optional[Answer]]:
        """Gives None if no whole answer comes."""

    def is_open(self) -> bool: ...

    def close(self) -> None: ...


@dataclass
class Shop:
    """What all clients share."""

    seed: int
    proxies: Callable[[], Sequence[Address]]  # Those that a load balancer would use now.
    connect: Callable[[Address], Awaitable[Caller]]
    histories: Histories = field(default_factory=lambda: defaultdict(list))
    # For each order that got an answer that no client here should: the first.
    oddities: dict[int, Answer] = field(default_factory=dict)
    shed: int = 0  # Requests that the ledger had no time for.


def key_of(order: int) -> str:
    return f"order-{order}"


def _outcome(order: int, answer: Optional[Answer]) -> str:
    if not answer:
        return "unknown"
    if answer.status >= 300:
        return answer.outcome if answer.outcome in ("failed", "unknown") else "garbled"
    genuine = answer.body == receipt(order) or b'"reconciled"' in answer.body
    return "succeeded" if genuine and answer.outcome in (None, "succeeded") else "garbled"


class Client:
    """It keeps a connection to each proxy. `hurried` is the share of requests with a deadline."""

    def __init__(self, shop: Shop, hurried: float = 0.03) -> None:
        self.waiting: Optional[tuple[float, int]] = None  # Since when, and for which order.
        self._shop = shop
        self._hurried = hurried
        self._idle: dict[Address, Caller] = {}

    async def operate(self, order: int) -> None:
        """Some give up after one try, which leaves orders that only ever failed."""
        luck = random.Random(self._shop.seed << 32 | order)
        for tries_left in reversed(range(luck.choice((1, 2, 4, 6)))):
            if luck.random() < 0.03:
                await self._send_and_leave(order, luck)
            outcome = await self.request(order, luck)
            if outcome == "succeeded" and luck.random() < 0.9:
                return
            if outcome != "succeeded" and tries_left:
                await asyncio.sleep(luck.uniform(0, 0.1))

    async def request(self, order: int, luck: random.Random) -> str:
        proxy = luck.choice(self._shop.proxies())
        caller = self._idle.get(proxy)
        if not (caller and caller.is_open()) and not (caller := await self._connect(proxy)):
            return "unsent"
        self._idle[proxy] = caller
        hurried = luck.random() < self._hurried
        self.waiting = (time.monotonic(), order)
        answer = await self._send(caller, order,
                                  f"Respite-Timeout-Ms: {luck.randrange(60)}\r\n" * hurried)
        self.waiting = None
        self._shop.shed += bool(answer and b"more work than it can do" in answer.body)
        self._shop.histories[order].append(outcome := _outcome(order, answer))
        if answer and (outcome == "garbled" or answer.status in (410, 422)):
            self._shop.oddities.setdefault(order, answer)
        return outcome

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()

    async def _send_and_leave(self, order: int, luck: random.Random) -> None:
        if caller := await self._connect(luck.choice(self._shop.proxies())):
            self._shop.histories[order].append("unknown")
            self._send(caller, order, "")
            await asyncio.sleep(luck.choice((0, 0.001, 0.01)))
            caller.close()

    async def _connect(self, proxy: Address) -> Optional[Caller]:
        """Waits a little for a proxy that is being restarted."""
        for _ in range(5):
            with contextlib.suppress(ConnectionError):
                if (caller := await self._shop.connect(proxy)).is_open():
                    return caller
            await asyncio.sleep(0.02)
        return None

    @staticmethod
    def _send(caller: Caller, order: int, headers: str) -> Awaitable[Optional[Answer]]:
        return caller.send(f"Idempotency-Key: {key_of(order)}\r\nAuthorization: shop\r\n"
                           f"Content-Type: application/json\r\n"
                           f"Sent-At: {time.monotonic():.6f}\r\n{headers}", f'{{"order": {order}}}')
