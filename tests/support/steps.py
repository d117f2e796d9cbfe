"""Things that a scripted server can do with a request. Any function of an Exchange is one too."""

import threading
from typing import Union

from .messages import Body, Fields, Headers, as_bytes, chunk, last_chunk, response_head
from .server import Exchange, Step


def answer(status: int = 200, body: Body = b"", headers: Fields = (), delay: float = 0,
           close: bool = False) -> Step:
    """A whole answer, framed by its length."""
    bodiless = status in (204, 304)
    fields = Headers(headers)
    if not bodiless:
        fields.default("Content-Length", len(as_bytes(body)))
    if close:
        fields.default("Connection", "close")
    head = response_head(status, fields)

    def step(exchange: Exchange) -> None:
        exchange.pause(delay)
        omit = bodiless or exchange.request.method == "HEAD"
        exchange.write(head if omit else head + as_bytes(body))
        if close:
            exchange.close()
    return step


def send(*parts: Union[Body, float, Step]) -> Step:
    """In order: writes each bytes or string, pauses for each number, and runs each step."""
    def step(exchange: Exchange) -> None:
        for part in parts:
            if isinstance(part, (bytes, str)):
                exchange.write(part)
            elif callable(part):
                part(exchange)
            else:
                exchange.pause(part)
    return step


def chunked(*pieces: Body, status: int = 200, headers: Fields = (), trailers: Fields = (),
            every: float = 0) -> Step:
    """A whole answer with a chunk for each piece, `every` seconds apart."""
    parts: list[Union[Body, float]] = [
        response_head(status, [*Headers(headers), ("Transfer-Encoding", "chunked")])]
    for piece in pieces:
        parts += [chunk(piece), every]
    return send(*parts, last_chunk(trailers))


def trickle(body: Body, every: float, status: int = 200) -> Step:
    """A whole answer whose body comes a byte at a time."""
    parts: list[Union[Body, float]] = [
        response_head(status, {"Content-Length": len(as_bytes(body))})]
    for byte in as_bytes(body):
        parts += [bytes([byte]), every]
    return send(*parts[:-1])


def truncated(body: Body = b"", missing: int = 1, status: int = 200) -> Step:
    """Promises `missing` bytes more than `body`, and hangs up."""
    head = response_head(status, {"Content-Length": len(as_bytes(body)) + missing})
    return send(head + as_bytes(body), hang_up)


def echo(exchange: Exchange) -> None:
    """Answers 200 with the request's body, or with its target if it has none."""
    answer(200, exchange.request.body or exchange.request.target)(exchange)


def hang_up(exchange: Exchange) -> None:
    exchange.close()


def reset(exchange: Exchange) -> None:
    exchange.close(reset=True)


def silence(exchange: Exchange) -> None:
    """Says nothing until the client leaves."""
    exchange.wait_for_hangup()


class Gate:
    """A step that holds every request until the test opens it: send(gate, answer(200))."""

    def __init__(self) -> None:
        self._opened = threading.Event()

    def open(self) -> None:
        self._opened.set()

    def __call__(self, exchange: Exchange) -> None:
        while not self._opened.wait(0.2):
            exchange.pause(0.001)  # Raises once the server stops.
