"""A payment service that knows nothing of keys, counts its effects, and is not to be trusted."""

import random
import threading
import time
from collections import Counter
from typing import Callable, Sequence, TypeVar

from support.server import Exchange, Server
from support.steps import answer

S = TypeVar("S")

# The service's one promise, on which `reconcile.settle` rests: it never starts on a request
# that left a proxy more than this many seconds ago.
SETTLE = 3.0

_MISHAPS = 0.01  # The share of requests that meets one before its effect, and after.


def is_declined(order: int) -> bool:
    return order % 97 == 0


def receipt(order: int) -> bytes:
    return b'{"charged": %d}' % order


class Service:
    """GET /orders/N looks an order up. A subclass takes POST /charges, which applies it again."""

    def __init__(self, seed: int) -> None:
        self.effects: Counter[int] = Counter()
        self._seed = seed
        self._arrivals: Counter[int] = Counter()
        self._lock = threading.Lock()
        self._stalled_until = 0.0
        self.server = Server(self._serve)
        self.settings: dict[str, str] = {}  # How a proxy reaches it.
        # A proxy that was paused may have sent an older request at this moment, rightly or not.
        self.proxy_resumed_at = 0.0

    def stall(self, seconds: float) -> None:
        self._stalled_until = time.monotonic() + seconds

    def stalled_for(self) -> float:
        return max(0.0, self._stalled_until - time.monotonic())

    def hang_up(self) -> None:
        self.server.hang_up()

    def close(self) -> None:
        self.server.close()

    def charge(self, order: int, sent_at: float, before: Sequence[S], after: Sequence[S],
               reply: Callable[[int, bytes], S]) -> S:
        """Perhaps applies the order. Gives a reply, or a mishap from before or after the effect."""
        with self._lock:
            self._arrivals[order] += 1
            luck = random.Random((self._arrivals[order] << 32 | self._seed) << 32 | order)
            if luck.random() < _MISHAPS:
                return luck.choice(before)
            if time.monotonic() > max(sent_at, self.proxy_resumed_at) + SETTLE:
                return reply(503, b"")
            if is_declined(order):
                return reply(402, b"")
            self.effects[order] += 1
            return luck.choice(after) if luck.random() < _MISHAPS else reply(201, receipt(order))

    def _serve(self, exchange: Exchange) -> None:
        self.server.requests.clear()  # Nobody reads them, and there are many.
        exchange.pause(self.stalled_for())
        with self._lock:
            found = self.effects[int(exchange.request.target.removeprefix("/orders/"))]
        answer(200 if found else 404)(exchange)
