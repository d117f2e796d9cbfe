"""Bodies far larger than the proxy's memory."""

import contextlib
import random
import time
import zlib
from typing import Iterable, Iterator

from support.caller import Caller
from support.messages import response_head
from support.server import Early, Exchange, Server
from support.steps import answer

from contenders import respite
from rig import Rig, note

MIB = 1 << 20
SIZE = 1 << 30
READER_SPEED = 100 * MIB  # A small part of what the writer can do.


def _body() -> Iterator[bytes]:
    noise = random.Random(0).randbytes(2 * MIB)
    return (noise[n:n + MIB] for n in range(SIZE // MIB))


def _digest(pieces: Iterable[bytes], speed: float = float("inf")) -> str:
    began, size, checksum = time.monotonic(), 0, 0
    for piece in pieces:
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        time.sleep(max(0.0, began + size / speed - time.monotonic()))
    return f"{size} {checksum}"


def _take(exchange: Exchange) -> None:
    answer(200, _digest(exchange.request.pieces(exchange.stream), READER_SPEED))(exchange)


def _give(exchange: Exchange) -> None:
    exchange.write(response_head(200, {"Content-Length": SIZE}))
    for piece in _body():
        exchange.write(piece)


def transfer(rig: Rig) -> None:
    """1 GiB up and 1 GiB down, each to a slow reader"""
    expected = _digest(_body())
    with contextlib.closing(Server(Early(_take), _give)) as server:
        proxy = respite(rig, server.url, {"preset": "stream"})
        note(f"at its start the proxy holds {proxy.process.memory() / MIB:.1f} MiB")
        with Caller(("127.0.0.1", proxy.port)) as caller:
            caller.send("PUT", "/", {"Content-Length": SIZE})
            for piece in _body():
                caller.write(piece)
            assert caller.read().body.decode() == expected
            caller.send()
            assert _digest(caller.read_head().pieces(caller.stream), READER_SPEED) == expected
    note(f"both arrived intact, for {proxy.cpu_seconds():.2f} s of its CPU")
    rig.at_most("peak resident MiB", proxy.process.memory("VmHWM") / MIB, 32)
