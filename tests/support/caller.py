"""An HTTP client that sends exactly what it is told, once, and hides nothing of the answer."""

import re
import time
from dataclasses import dataclass, field
from typing import Optional

from .messages import Body, Fields, Message, as_bytes, read_fields, read_line, request_bytes
from .ports import Address, connect
from .waiting import PATIENCE


@dataclass
class Response(Message):
    status: int = 0
    phrase: str = ""
    interim: list["Response"] = field(default_factory=list)  # The 1xx answers before this one.
    seconds: float = 0.0  # From the last write to the end of the answer.

    @property
    def ending(self) -> tuple[int, Optional[str], Optional[str], Optional[int]]:
        """The status, with the proxy's outcome, reason and count of attempts."""
        attempts = self.headers["Respite-Attempts"]
        return (self.status, self.headers["Respite-Outcome"], self.headers["Respite-Reason"],
                None if attempts is None else int(attempts))


class Caller:
    """One connection."""

    def __init__(self, address: Address, seconds: float = PATIENCE) -> None:
        self.socket = connect(address, seconds)
        self.stream = self.socket.makefile("rb")
        self._written_at = time.monotonic()

    def __enter__(self) -> "Caller":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def write(self, data: Body) -> None:
        self._written_at = time.monotonic()
        self.socket.sendall(as_bytes(data))

    def send(self, method: str = "GET", target: str = "/", headers: Fields = (),
             body: Optional[Body] = None) -> None:
        self.write(request_bytes(method, target, headers, body))

    def read_head(self) -> Response:
        """The next head, which may be a 1xx."""
        line = read_line(self.stream).decode("latin-1")
        match = re.fullmatch(r"HTTP/1\.[01] (\d{3}) ([^\r\n]*)\r\n", line)
        assert match, f"malformed status line {line[:200]!r}"
        return Response(read_fields(self.stream), status=int(match[1]), phrase=match[2])

    def read(self, method: str = "GET") -> Response:
        """The next final answer. Its `whole` is false if the body broke off."""
        interim = []
        while (response := self.read_head()).status < 200 and response.status != 101:
            interim.append(response)
        response.interim = interim
        if method == "HEAD" or response.status in (101, 204, 304):
            response.whole = True
        else:
            response.read_body(self.stream, until_close=True)
        response.seconds = time.monotonic() - self._written_at
        return response

    def ask(self, method: str = "GET", target: str = "/", headers: Fields = (),
            body: Optional[Body] = None) -> Response:
        self.send(method, target, headers, body)
        return self.read(method)

    def rest(self) -> bytes:
        """Everything until the other side closes or resets."""
        rest = Message()
        rest.read_body(self.stream, until_close=True)
        return rest.body


def ask(address: Address, method: str = "GET", target: str = "/", headers: Fields = (),
        body: Optional[Body] = None) -> Response:
    """One request on a connection of its own."""
    with Caller(address) as caller:
        return caller.ask(method, target, headers, body)
