"""A client that retries with keys: impatiently, twice at once, and even after a success."""

import contextlib
import json
import random
import time
from collections import defaultdict
from typing import Callable, Optional, Sequence, Union

from support.caller import Caller, Response
from support.ports import Address

from .http2 import StreamCaller
from .service import receipt

# For each order, what every request for it was told: succeeded, failed, unknown or garbled.
Histories = defaultdict[int, list[str]]
AnyCaller = Union[Caller, StreamCaller]


def key_of(order: int) -> str:
    return f"order-{order}"


def _outcome(order: int, response: Response) -> str:
    if not response.whole:
        return "unknown"
    outcome = response.headers["Respite-Outcome"]
    if response.status >= 300:
        return outcome if outcome in ("failed", "unknown") else "garbled"
    genuine = response.body == receipt(order) or b'"reconciled"' in response.body
    return "succeeded" if genuine and outcome in (None, "succeeded") else "garbled"


class Client:
    """For one thread. It keeps a connection to each proxy."""

    def __init__(self, proxies: Sequence[Address], histories: Histories, seed: int,
                 connect: Callable[[Address], AnyCaller]) -> None:
        self._open = connect
        self._proxies = proxies
        self._histories = histories
        self._seed = seed
        self._idle: dict[Address, AnyCaller] = {}

    def operate(self, order: int) -> None:
        """Some give up after one try, which leaves orders that only ever failed."""
        luck = random.Random(f"{self._seed} client {order}")
        for _ in range(luck.choice((1, 2, 4, 6))):
            if luck.random() < 0.03:
                self._send_and_leave(order, luck)
            outcome = self.request(order, luck)
            if outcome == "succeeded" and luck.random() < 0.9:
                return
            if outcome != "succeeded":
                time.sleep(luck.uniform(0, 0.1))

    def request(self, order: int, luck: random.Random) -> str:
        proxy = luck.choice(self._proxies)
        if not (caller := self._idle.pop(proxy, None) or self._connect(proxy)):
            return "unsent"
        deadline = {"Respite-Timeout-Ms": luck.randrange(60)} if luck.random() < 0.03 else {}
        try:
            self._send(caller, order, deadline)
            response = caller.read()
        except TimeoutError:
            raise AssertionError(f"the proxy never answered about order {order}") from None
        except OSError:
            response = Response()
        if response.whole and response.headers["Connection"] != "close":
            self._idle[proxy] = caller
        else:
            caller.close()
        outcome = _outcome(order, response)
        self._histories[order].append(outcome)
        return outcome

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()

    def _send_and_leave(self, order: int, luck: random.Random) -> None:
        if caller := self._connect(luck.choice(self._proxies)):
            self._histories[order].append("unknown")
            with contextlib.closing(caller), contextlib.suppress(OSError):
                self._send(caller, order, {})
                time.sleep(luck.choice((0, 0.001, 0.01)))

    def _connect(self, proxy: Address) -> Optional[AnyCaller]:
        """Waits a little for a proxy that is being restarted."""
        for _ in range(5):
            with contextlib.suppress(ConnectionError):
                return self._open(proxy)
            time.sleep(0.02)
        return None

    @staticmethod
    def _send(caller: AnyCaller, order: int, headers: dict[str, int]) -> None:
        caller.send("POST", "/charges", {"Idempotency-Key": key_of(order), "Authorization": "shop",
                                         "Sent-At": time.monotonic(), **headers},
                    json.dumps({"order": order}))
