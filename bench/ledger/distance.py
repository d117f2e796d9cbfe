"""A loopback relay that makes a server seem far away."""

import asyncio
import socket
import threading
from typing import Optional, cast


class _End(asyncio.Protocol):
    """Passes what it reads to the other end, `delay` seconds later and in order."""

    def __init__(self, delay: float, port: Optional[int]) -> None:
        self._delay, self._port = delay, port
        self._queue = list[Optional[bytes]]()
        self.transport: asyncio.Transport
        self.other: "_End"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if self._port:
            self.transport.pause_reading()
            self._connecting = asyncio.ensure_future(self._connect(self._port))

    async def _connect(self, port: int) -> None:
        self.other = _End(self._delay, None)
        self.other.other = self
        await asyncio.get_running_loop().create_connection(lambda: self.other, "127.0.0.1", port)
        self.transport.resume_reading()

    def data_received(self, data: Optional[bytes]) -> None:
        self._queue.append(data)
        asyncio.get_running_loop().call_later(self._delay, self._deliver)

    def connection_lost(self, exc: Optional[Exception]) -> None:
        self.data_received(None)

    def _deliver(self) -> None:
        if (data := self._queue.pop(0)) is None:
            self.other.transport.close()
        elif not self.other.transport.is_closing():
            self.other.transport.write(data)


class Distant:
    """`self.port` leads to `port`, with `round_trip` seconds added."""

    def __init__(self, port: int, round_trip: float) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            self._loop.create_server(lambda: _End(round_trip / 2, port), sock=listener))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self) -> "Distant":
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        self._loop.close()
