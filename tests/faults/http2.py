"""The run with HTTP/2 on both sides: clients share connections, and the service has more mishaps."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support import http2
from support.caller import Response
from support.http2 import LARGEST, Connection, Http2Server, Step, Stream, reply
from support.messages import Body, Fields, Headers
from support.ports import Address

from .service import Service

_LAST_STREAM = 199

_shared: dict[Address, Connection] = {}
_lock = threading.Lock()


def _connection_to(proxy: Address) -> Connection:
    with _lock:
        if proxy not in _shared or _shared[proxy].closed or _shared[proxy].goaways:
            _shared[proxy] = http2.call(proxy)
        return _shared[proxy]


class StreamCaller:
    """One stream at a time, on the connection that all clients have to that proxy."""

    _stream: Stream

    def __init__(self, proxy: Address) -> None:
        self._proxy = proxy
        _connection_to(proxy)

    def send(self, method: str, target: str, headers: Fields, body: Body) -> None:
        lower = [(name.lower(), value) for name, value in Headers(headers)]
        self._stream = _connection_to(self._proxy).start(method, target, lower, body)

    def read(self) -> Response:
        """A stream that the proxy turns away counts as failed, so the audit checks that too."""
        stream = self._stream.wait()
        last = min((last for last, _ in stream.connection.goaways), default=LARGEST)
        if stream.reset == http2.REFUSED_STREAM or stream.id > last:
            return Response(Headers({"Respite-Outcome": "failed"}), whole=True, status=503)
        return Response(stream.headers, stream.body, whole=stream.whole, status=stream.status)

    def close(self) -> None:
        with contextlib.suppress(AttributeError):
            self._stream.cancel()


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
        self.charge(stream, before, after, reply)(stream)
