"""A payment service that knows nothing of keys, counts its effects, and is not to be trusted."""

import random
import threading
import time
from collections import Counter
from typing import Callable, Sequence, TypeVar

from support.messages import Message
from support.server import Exchange, Server
from support.steps import answer, hang_up, reset, truncated

S = TypeVar("S")

# The service's one promise, on which `reconcile.settle` rests: it never starts on a request
# that is older than this many seconds.
SETTLE = 3.0

_BEFORE_THE_EFFECT = [hang_up, reset, answer(503), answer(429), answer(401)]
_AFTER_THE_EFFECT = [hang_up, reset, answer(500), answer(504), truncated("{", status=201)]
_MISHAPS = 0.01  # The share of requests that meets each of those lists.


def is_declined(order: int) -> bool:
    return order % 97 == 0


def receipt(order: int) -> bytes:
    return b'{"charged": %d}' % order


class Service:
    """POST /charges applies an order again each time it is asked. GET /orders/N looks one up."""

    def __init__(self, seed: int) -> None:
        self.effects: Counter[int] = Counter()
        self._seed = seed
        self._arrivals: Counter[int] = Counter()
        self._lock = threading.Lock()
        self._stalled_until = 0.0
        self.server = Server(self._serve)
        self.settings = {"url": self.server.url}  # How a proxy reaches it.

    def stall(self, seconds: float) -> None:
        self._stalled_until = time.monotonic() + seconds

    def stalled_for(self) -> float:
        return max(0.0, self._stalled_until - time.monotonic())

    def hang_up(self) -> None:
        self.server.hang_up()

    def close(self) -> None:
        self.server.close()

    def charge(self, request: Message, before: Sequence[S], after: Sequence[S],
               reply: Callable[[int, bytes], S]) -> S:
        """Perhaps applies the order. Gives a reply, or a mishap from before or after the effect."""
        order = request.json()["order"]
        with self._lock:
            self._arrivals[order] += 1
            luck = random.Random(f"{self._seed} service {order} {self._arrivals[order]}")
            if luck.random() < _MISHAPS:
                return luck.choice(before)
            if time.monotonic() > float(request.headers["Sent-At"] or 0) + SETTLE:
                return reply(503, b"")
            if is_declined(order):
                return reply(402, b"")
            self.effects[order] += 1
            return luck.choice(after) if luck.random() < _MISHAPS else reply(201, receipt(order))

    def _serve(self, exchange: Exchange) -> None:
        self.server.requests.clear()  # Nobody reads them, and there are many.
        exchange.pause(self.stalled_for())
        if exchange.request.method == "POST":
            self.charge(exchange.request, _BEFORE_THE_EFFECT, _AFTER_THE_EFFECT, answer)(exchange)
            return
        with self._lock:
            found = self.effects[int(exchange.request.target.removeprefix("/orders/"))]
        answer(200 if found else 404)(exchange)
