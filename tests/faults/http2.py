"""The run with HTTP/2 on both sides, where clients share connections."""

import asyncio
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Awaitable, Optional

from support import http2
from support.http2 import LARGEST, Connection, Http2Server, Step, Stream, reply
from support.ports import Address

from .client import Answer, Caller
from .service import Service

_LAST_STREAM = 199

_shared: dict[Address, Connection] = {}
_lock = threading.Lock()
_readers = ThreadPoolExecutor(256)


def _connection_to(proxy: Address) -> Connection:
    with _lock:
        if proxy not in _shared or _shared[proxy].closed or _shared[proxy].goaways:
            _shared[proxy] = http2.call(proxy)
        return _shared[proxy]


class _StreamCaller:
    """One stream at a time, on the connection that all clients have to that proxy."""

    _stream: Optional[Stream] = None

    def __init__(self, proxy: Address) -> None:
        self._proxy = proxy
        _connection_to(proxy)

    def send(self, headers: str, body: str) -> Awaitable[Optional[Answer]]:
        fields = [(name.lower(), value) for name, _, value in
                  (line.partition(": ") for line in headers.splitlines())]
        self._stream = None
        with contextlib.suppress(OSError):
            self._stream = _connection_to(self._proxy).start("POST", "/charges", fields, body)
        return asyncio.get_running_loop().run_in_executor(_readers, _read, self._stream)

    def is_open(self) -> bool:
        return True

    def close(self) -> None:
        if self._stream:
            self._stream.cancel()


def _read(stream: Optional[Stream]) -> Optional[Answer]:
    """A stream that the proxy turns away counts as failed, so the audit checks that too."""
    if not stream:
        return None
    stream.wait()
    last = min((last for last, _ in stream.connection.goaways), default=LARGEST)
    if stream.reset == http2.REFUSED_STREAM or stream.id > last:
        return Answer(503, "failed", b"")
    outcome = stream.headers["Respite-Outcome"]
    return Answer(stream.status, outcome, stream.body) if stream.whole else None


async def connect(proxy: Address) -> Caller:
    return await asyncio.get_running_loop().run_in_executor(_readers, _StreamCaller, proxy)


def _refuse(stream: Stream) -> None:
    stream.cancel(http2.REFUSED_STREAM)


def _crash(stream: Stream) -> None:
    stream.cancel(http2.INTERNAL_ERROR)


def _hang_up(stream: Stream) -> None:
    stream.connection.close()


def _break_off(stream: Stream) -> None:
    stream.answer(201, "{", end=False)
    _crash(stream)


class Http2Service(Service):
    """Charges come over HTTP/2. Orders are still looked up at `server`."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._workers = ThreadPoolExecutor(64)
        self._charges = Http2Server(self._take, settings={http2.MAX_STREAMS: 8})
        self.settings = {"url": self._charges.url, "protocol": "http2"}

    def hang_up(self) -> None:
        super().hang_up()
        self._charges.hang_up()

    def close(self) -> None:
        super().close()
        self._charges.close()
        self._workers.shutdown()

    def _take(self, stream: Stream) -> None:
        """Like servers that limit a connection's age, it leaves out what follows its 100th."""
        self._charges.requests.clear()
        if stream.id <= _LAST_STREAM:
            self._workers.submit(self._charge_stream, stream)
        else:
            stream.connection.go_away(_LAST_STREAM)

    def _charge_stream(self, stream: Stream) -> None:
        time.sleep(self.stalled_for())
        before: list[Step] = [_refuse, _refuse, _crash, _hang_up, reply(503), reply(429)]
        after: list[Step] = [_crash, _hang_up, _break_off, reply(500), reply(504)]
        sent_at = float(stream.headers["Sent-At"] or 0)
        self.charge(stream.json()["order"], sent_at, before, after, reply)(stream)
