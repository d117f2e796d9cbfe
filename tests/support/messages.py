"""HTTP/1.1 messages as bytes. Reading is strict, so that sloppy framing fails a test."""

import io
import json
import re
from dataclasses import dataclass, field
from typing import Any, Iterable, Iterator, Mapping, Optional, Union

Fields = Union[Mapping[str, object], Iterable[tuple[str, object]]]
Body = Union[bytes, str]

_FIELD = re.compile(rb"([!#$%&'*+.^_`|~0-9A-Za-z-]+):[ \t]*([^\r\n\0]*?)[ \t]*\r\n")
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]+)(;[^\r\n]*)?\r\n")


class BrokenOff(ConnectionError):
    """The peer went away before its message was whole."""


class Headers:
    """Fields in their order. A name is looked up in any case, and gives None when absent."""

    def __init__(self, fields: Fields = ()) -> None:
        pairs = fields.items() if isinstance(fields, Mapping) else fields
        self.pairs = [(name, str(value)) for name, value in pairs]

    def all(self, name: str) -> list[str]:
        return [value for each, value in self.pairs if each.lower() == name.lower()]

    def __getitem__(self, name: str) -> Optional[str]:
        return ", ".join(self.all(name)) if name in self else None

    def __contains__(self, name: str) -> bool:
        return bool(self.all(name))

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.pairs)

    def __repr__(self) -> str:
        return repr(self.pairs)[:2000]

    def default(self, name: str, value: object) -> None:
        if name not in self:
            self.pairs.append((name, str(value)))

    def encode(self) -> bytes:
        return "".join(f"{name}: {value}\r\n" for name, value in self).encode("latin-1") + b"\r\n"


@dataclass
class Message:
    headers: Headers = field(default_factory=Headers)
    body: bytes = field(default=b"", repr=False)
    trailers: Headers = field(default_factory=Headers)
    whole: bool = False  # The body reached the end that its framing promised.

    def json(self) -> Any:
        return json.loads(self.body)

    def read_body(self, stream: io.BufferedReader, until_close: bool = False) -> None:
        """Reads what arrives of the body. A break shows in `whole`, and is not an error."""
        pieces = []
        try:
            for piece in self.pieces(stream, until_close):
                pieces.append(piece)
        except TimeoutError:
            raise
        except OSError:
            pass
        finally:
            self.body += b"".join(pieces)

    def pieces(self, stream: io.BufferedReader, until_close: bool = False) -> Iterator[bytes]:
        """Yields the body as it arrives, and does not keep it."""
        length = self.headers["Content-Length"]
        if "chunked" in (self.headers["Transfer-Encoding"] or "").lower():
            assert length is None, "both Content-Length and Transfer-Encoding"
            yield from _chunks(stream)
            self.trailers = read_fields(stream)
        elif length is not None:
            yield from _exactly(stream, int(length))
        elif until_close:
            yield from iter(lambda: stream.read1(1 << 18), b"")
        self.whole = True


def read_line(stream: io.BufferedReader) -> bytes:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise BrokenOff(f"closed after {line[:200]!r}")
    return line


def read_fields(stream: io.BufferedReader) -> Headers:
    pairs = []
    while (line := read_line(stream)) != b"\r\n":
        match = _FIELD.fullmatch(line)
        assert match, f"malformed field {line[:200]!r}"
        pairs.append((match[1].decode(), match[2].decode("latin-1")))
    return Headers(pairs)


def _exactly(stream: io.BufferedReader, count: int) -> Iterator[bytes]:
    while count:
        piece = stream.read1(min(count, 1 << 18))
        if not piece:
            raise BrokenOff(f"{count} bytes are missing")
        count -= len(piece)
        yield piece


def _chunks(stream: io.BufferedReader) -> Iterator[bytes]:
    while True:
        match = _CHUNK_SIZE.fullmatch(line := read_line(stream))
        assert match, f"malformed chunk size {line[:200]!r}"
        if not (size := int(match[1], 16)):
            return
        yield from _exactly(stream, size)
        assert read_line(stream) == b"\r\n", "a chunk is longer than its size"


def as_bytes(body: Body) -> bytes:
    return body.encode() if isinstance(body, str) else body


def chunk(data: Body) -> bytes:
    return b"%x\r\n%s\r\n" % (len(as_bytes(data)), as_bytes(data))


def last_chunk(trailers: Fields = ()) -> bytes:
    return b"0\r\n" + Headers(trailers).encode()


def response_head(status: int, headers: Fields = ()) -> bytes:
    return b"HTTP/1.1 %d Scripted\r\n" % status + Headers(headers).encode()


def request_bytes(method: str = "GET", target: str = "/", headers: Fields = (),
                  body: Optional[Body] = None, version: str = "1.1") -> bytes:
    """A request, with Host and Content-Length filled in unless `headers` settles them."""
    fields = Headers(headers)
    fields.default("Host", "caller.test")
    if body is not None and "Transfer-Encoding" not in fields:
        fields.default("Content-Length", len(as_bytes(body)))
    line = f"{method} {target} HTTP/{version}\r\n".encode("latin-1")
    return line + fields.encode() + as_bytes(body or b"")
