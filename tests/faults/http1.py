"""HTTP/1.1 on both sides. It reads no more than it must, since the run makes millions of calls."""

import asyncio
import re
import socket
import struct
from typing import Callable, Optional, cast

from support.ports import Address

from .client import Answer, Caller
from .loop import wait_for
from .service import Service

_SCRATCH = memoryview(bytearray(4096))  # A plain Protocol allocates 256 KiB for each read.
_LENGTH = re.compile(rb"\r\nContent-Length: (\d+)\r\n", re.IGNORECASE)
_OUTCOME = re.compile(rb"\r\nRespite-Outcome: (\w+)\r\n")
_CHARGE = re.compile(rb'POST /charges HTTP/1\.1\r\n.*\r\nSent-At: ([\d.]+)\r\n.*\{"order": (\d+)\}',
                     re.DOTALL)


class _Peer(asyncio.BufferedProtocol):
    """Gathers one message at a time, which is framed by its length."""

    transport: asyncio.Transport
    _bytes = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _SCRATCH

    def buffer_updated(self, nbytes: int) -> None:
        self._bytes += _SCRATCH[:nbytes]
        if (start := self._bytes.find(b"\r\n\r\n") + 4) < 4:
            return
        length = _LENGTH.search(self._bytes, 0, start)
        if not length or len(self._bytes) >= start + int(length[1]):
            message, self._bytes = self._bytes, b""
            self.take(message, start)

    def take(self, message: bytes, body_start: int) -> None:
        raise NotImplementedError


class _Connection(_Peer):
    _answer: Optional["asyncio.Future[Optional[Answer]]"] = None

    def send(self, headers: str, body: str) -> "asyncio.Future[Optional[Answer]]":
        self._answer = asyncio.get_running_loop().create_future()
        self.transport.write(f"POST /charges HTTP/1.1\r\nHost: shop\r\n{headers}"
                             f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        return self._answer

    def take(self, message: bytes, body_start: int) -> None:
        outcome = _OUTCOME.search(message, 0, body_start)
        if b"\r\nConnection: close\r\n" in message:
            self.close()
        self._end(Answer(int(message[9:12]), outcome[1].decode() if outcome else None,
                         message[body_start:]))

    def connection_lost(self, exc: Optional[Exception]) -> None:
        self._end(None)

    def _end(self, answer: Optional[Answer]) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)

    def is_open(self) -> bool:
        return not self.transport.is_closing()

    def close(self) -> None:
        self.transport.close()


async def connect(proxy: Address) -> Caller:
    assert isinstance(proxy, tuple)
    return (await asyncio.get_running_loop().create_connection(_Connection, *proxy))[1]


Step = Callable[[asyncio.Transport], None]


def _reply(status: int, body: bytes = b"") -> Step:
    message = b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)
    return lambda transport: transport.write(message)


def _hang_up(transport: asyncio.Transport) -> None:
    transport.close()


def _reset(transport: asyncio.Transport) -> None:
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                                  struct.pack("ii", 1, 0))
    transport.abort()


def _break_off(transport: asyncio.Transport) -> None:
    transport.write(b"HTTP/1.1 201 X\r\nContent-Length: 99\r\n\r\n{")
    transport.close()


_BEFORE_THE_EFFECT = [_hang_up, _reset, _reply(503), _reply(429), _reply(401)]
_AFTER_THE_EFFECT = [_hang_up, _reset, _break_off, _reply(500), _reply(504)]


class _Charges(_Peer):
    def __init__(self, service: Service, connections: set["_Charges"]) -> None:
        self._service = service
        self._connections = connections
        connections.add(self)

    def connection_lost(self, exc: Optional[Exception]) -> None:
        self._connections.remove(self)

    def take(self, message: bytes, body_start: int) -> None:
        if not (fields := _CHARGE.fullmatch(message)):
            self._service.server.errors.append(ValueError(message))
        elif stall := self._service.stalled_for():
            asyncio.get_running_loop().call_later(stall, self.take, message, body_start)
        else:
            step = self._service.charge(int(fields[2]), float(fields[1]), _BEFORE_THE_EFFECT,
                                        _AFTER_THE_EFFECT, _reply)
            if not self.transport.is_closing():
                step(self.transport)


class Http1Service(Service):
    def __init__(self, seed: int, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(seed)
        self._loop = loop
        self._connections = set[_Charges]()
        self._listener = wait_for(loop, loop.create_server(
            lambda: _Charges(self, self._connections), "127.0.0.1", backlog=2048))
        self.settings = {"url": f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"}

    async def _close_connections(self) -> None:
        for connection in self._connections:
            if hasattr(connection, "transport"):
                connection.transport.close()

    def hang_up(self) -> None:
        super().hang_up()
        wait_for(self._loop, self._close_connections())

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._listener.close)
        self.hang_up()
        super().close()
