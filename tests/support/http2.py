"""Both ends of HTTP/2, on the h2 library. They send what they are told to, however wrong."""

import contextlib
import socket
import struct
import threading
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator, Optional

from h2 import events  # type: ignore[import]
from h2.config import H2Configuration  # type: ignore[import]
from h2.connection import H2Connection  # type: ignore[import]
from h2.exceptions import H2Error  # type: ignore[import]
from h2.settings import Settings  # type: ignore[import]

from .messages import Body, Fields, Headers, Message, as_bytes
from .ports import Address, bound, connect
from .waiting import PATIENCE

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, CONTINUATION = 0, 1, 3, 4, 6, 7, 9
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL, CALM = 0, 1, 2, 7, 8, 11
MAX_STREAMS, WINDOW = 3, 4  # Settings.
LARGEST = (1 << 31) - 1  # Of a window, and of a stream's id.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
GRPC = {"content-type": "application/grpc", "te": "trailers"}


def frame(kind: int, payload: bytes = b"", stream: int = 0, flags: int = 0) -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def grpc_message(content: bytes = b"") -> bytes:
    return struct.pack(">BI", 0, len(content)) + content


@dataclass(kw_only=True)
class Stream(Message):
    """What the peer has sent on a stream, and the means to send on it."""

    id: int
    connection: "Connection" = field(repr=False)
    reset: Optional[int] = None
    interim: list[int] = field(default_factory=list)
    frames: int = 0  # Of HEADERS and DATA.
    reads: bool = True  # Whether data earns the peer more of the stream's window.
    unsent: bytes = field(default=b"", repr=False)
    ending: Optional[Headers] = None  # The trailers, perhaps none, that follow what is unsent.

    @property
    def status(self) -> int:
        return int(self.headers[":status"] or 0)

    def send(self, head: Optional[Fields] = None, body: Body = b"", trailers: Fields = (),
             end: bool = True) -> "Stream":
        """Never waits: what the windows have no room for is queued."""
        with self.connection.sending() as h2, contextlib.suppress(H2Error):
            self.unsent += as_bytes(body)
            self.ending = Headers(trailers) if end else None
            if head is not None:
                is_all = end and not self.unsent and not trailers
                h2.send_headers(self.id, list(Headers(head)), end_stream=is_all)
                self.ending = None if is_all else self.ending
            self.connection.queue(self)
        return self

    def answer(self, status: int = 200, body: Body = b"", headers: Fields = (),
               trailers: Fields = (), end: bool = True) -> None:
        self.send([(":status", status), *Headers(headers)], body, trailers, end)

    def cancel(self, error: int = CANCEL) -> None:
        with self.connection.sending() as h2, contextlib.suppress(H2Error):
            h2.reset_stream(self.id, error)

    def wait(self) -> "Stream":
        """Until the peer has ended it, one way or another."""
        self.connection.wait(lambda: self.whole or self.reset is not None or self.connection.closed)
        return self


Step = Callable[[Stream], object]


class Connection:
    """A thread reads it. GOAWAY is kept from h2, which would take no frame after one."""

    def __init__(self, sock: socket.socket, settings: Optional[dict[int, int]] = None,
                 serve: Optional[Step] = None, early: bool = False) -> None:
        self.socket = sock
        self.streams: dict[int, Stream] = {}
        self.goaways: list[tuple[int, int]] = []  # The last stream, and the error.
        self.pings = 0
        self.closed = False
        self.greeted = False
        self._serve, self._early = serve, early
        self._queued: dict[int, Stream] = {}
        self._changed = threading.Condition()
        self._depth = 0
        self._thawed = threading.Event()
        self._thawed.set()
        self.h2 = H2Connection(H2Configuration(
            client_side=not serve, header_encoding="latin-1", validate_outbound_headers=False,
            normalize_outbound_headers=False, normalize_inbound_headers=False))
        self.h2.local_settings = Settings(not serve, settings or {})
        sock.settimeout(None)
        with self.sending():
            self.h2.initiate_connection()
            self.h2.increment_flow_control_window(1 << 30)
        threading.Thread(target=self._read, daemon=True).start()

    @contextlib.contextmanager
    def sending(self) -> Iterator[Any]:
        """Whatever is sent inside leaves in one write."""
        with self._changed:
            self._depth += 1
            try:
                yield self.h2
            finally:
                self._depth -= 1
            if not self._depth:
                self.write(b"")

    def write(self, frames: bytes) -> None:
        with self._changed, contextlib.suppress(OSError):
            if data := self.h2.data_to_send() + frames:
                self.socket.sendall(data)

    def start(self, method: str = "GET", path: str = "/", headers: Fields = (), body: Body = b"",
              trailers: Fields = (), end: bool = True, reads: bool = True) -> Stream:
        head = [(":method", method), (":scheme", "http"), (":authority", "caller.test"),
                (":path", path), *Headers(headers)]
        with self.sending():
            stream = self._stream(self.h2.get_next_available_stream_id())
            stream.reads = reads
            return stream.send(head, body, trailers, end)

    def ask(self, *request: Any, **options: Any) -> Stream:
        return self.start(*request, **options).wait()

    def go_away(self, last: int, error: int = NO_ERROR) -> None:
        self.write(frame(GOAWAY, struct.pack(">II", last, error)))

    def wait(self, condition: Callable[[], object]) -> None:
        with self._changed:
            assert self._changed.wait_for(condition, PATIENCE), "the peer never did"

    def freeze(self) -> None:
        """From now on it handles nothing that comes, not even a PING, and soon reads nothing."""
        self._thawed.clear()

    def thaw(self) -> None:
        self._thawed.set()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.thaw()

    def queue(self, stream: Stream) -> None:
        self._queued[stream.id] = stream
        self._send_queued(stream)

    def _send_queued(self, stream: Stream) -> None:
        with contextlib.suppress(H2Error):
            while stream.unsent:
                if (room := min(self.h2.local_flow_control_window(stream.id), 1 << 14)) <= 0:
                    return
                piece, stream.unsent = stream.unsent[:room], stream.unsent[room:]
                is_last = not stream.unsent and stream.ending is not None \
                    and not stream.ending.pairs
                self.h2.send_data(stream.id, piece, end_stream=is_last)
                stream.ending = None if is_last else stream.ending
            if stream.ending is not None and stream.ending.pairs:
                self.h2.send_headers(stream.id, list(stream.ending), end_stream=True)
            elif stream.ending is not None:
                self.h2.end_stream(stream.id)
        del self._queued[stream.id]

    def _stream(self, number: int) -> Stream:
        if number not in self.streams:
            self.streams[number] = Stream(id=number, connection=self)
        return self.streams[number]

    def _frames(self) -> Iterator[bytes]:
        with self.socket.makefile("rb") as source:
            if self._serve:
                yield source.read(len(PREFACE))
            while len(header := source.read(9)) == 9:
                yield header + source.read(int.from_bytes(header[:3], "big"))

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            for each in self._frames():
                self._thawed.wait()
                with self.sending():
                    self._receive(each)
                    self._changed.notify_all()
        with self._changed:
            self.closed = True
            self.socket.close()
            self._changed.notify_all()

    def _receive(self, whole: bytes) -> None:
        if whole[3:4] == bytes([GOAWAY]):
            last, error = struct.unpack(">II", whole[9:17])
            self.goaways.append((last, error))
            return
        for event in self.h2.receive_data(whole):
            if isinstance(event, (events.WindowUpdated, events.RemoteSettingsChanged)):
                self.greeted = True
                for stream in list(self._queued.values()):
                    self._send_queued(stream)
            elif isinstance(event, events.PingReceived):
                self.pings += 1
            elif getattr(event, "stream_id", 0):
                self._note(self._stream(event.stream_id), event)

    def _note(self, stream: Stream, event: Any) -> None:
        if isinstance(event, events.InformationalResponseReceived):
            stream.interim.append(int(dict(event.headers)[":status"]))
        elif isinstance(event, (events.RequestReceived, events.ResponseReceived)):
            stream.headers = Headers(event.headers)
            stream.frames += 1
        elif isinstance(event, events.TrailersReceived):
            stream.trailers = Headers(event.headers)
            stream.frames += 1
        elif isinstance(event, events.DataReceived):
            stream.body += event.data
            stream.frames += 1
            if stream.reads:
                self.h2.acknowledge_received_data(event.flow_controlled_length, stream.id)
        elif isinstance(event, events.StreamReset):
            stream.reset = int(event.error_code)
        stream.whole |= isinstance(event, events.StreamEnded)
        cue = events.RequestReceived if self._early else events.StreamEnded
        if self._serve and isinstance(event, cue):
            self._serve(stream)


def call(address: Address, settings: Optional[dict[int, int]] = None) -> Connection:
    """A connection by prior knowledge."""
    return Connection(connect(address, PATIENCE), settings)


class Http2Server:
    """The nth request meets the nth step, and the last step serves all that follow.

    A step runs once its request is whole, or with `early` at its head, and must not block. One that
    does nothing leaves the stream for the test to answer.
    """

    def __init__(self, *steps: Step, settings: Optional[dict[int, int]] = None,
                 early: bool = False) -> None:
        self.requests: list[Stream] = []
        self.connections: list[Connection] = []
        self.steps = list(steps)
        self._settings, self._early = settings, early
        self._changed = threading.Condition()
        self._listener = bound(("127.0.0.1", 0))
        self._listener.listen(1024)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def wait_for(self, count: int = 1) -> Stream:
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.requests) >= count, PATIENCE)
            return self.requests[count - 1]

    def hang_up(self) -> None:
        for connection in self.connections:
            connection.close()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.hang_up()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                sock = self._listener.accept()[0]
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self._changed:
                    self.connections.append(
                        Connection(sock, self._settings, self._play, self._early))

    def _play(self, stream: Stream) -> None:
        with self._changed:
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
            self.requests.append(stream)
            self._changed.notify_all()
        step(stream)


def reply(status: int = 200, body: Body = b"", headers: Fields = (), trailers: Fields = (),
          end: bool = True) -> Step:
    return lambda stream: stream.answer(status, body, headers, trailers, end)


def hold(_: Stream) -> None:
    pass
