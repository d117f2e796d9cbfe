"""A loopback HTTP server that follows a script, and records what reached it."""

import contextlib
import re
import socket
import ssl
import struct
import threading
import time
from dataclasses import dataclass
from typing import Callable, Optional

from .messages import Body, Message, as_bytes, read_fields, read_line, response_head
from .ports import authority, bound
from .waiting import eventually


@dataclass
class Request(Message):
    method: str = ""
    target: str = ""
    version: str = ""
    at: float = 0.0  # time.monotonic() when the head was in.
    connection: int = 0  # Counts from 1, in the order of accepting.
    server_name: Optional[str] = None  # From TLS's SNI.
    client_name: Optional[str] = None  # The common name in the client's certificate.


class Exchange:
    """One connection, as a step sees it. It stays open for another request unless closed."""

    def __init__(self, sock: socket.socket, stopping: threading.Event) -> None:
        self.socket = sock
        self.stream = sock.makefile("rb")
        self.request = Request()
        self.stopping = stopping
        self.open = True

    def write(self, data: Body) -> None:
        self.socket.sendall(as_bytes(data))

    def pause(self, seconds: float) -> None:
        if seconds and self.stopping.wait(seconds):
            raise ConnectionAbortedError("the server is stopping")

    def read_body(self) -> None:
        self.request.read_body(self.stream)

    def wait_for_hangup(self) -> None:
        while self.stream.read1(1 << 16):
            pass
        self.close()

    def close(self, reset: bool = False) -> None:
        if reset:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.open = False
        self.stream.close()
        self.socket.close()


Step = Callable[[Exchange], None]


@dataclass
class Early:
    """Runs `step` as soon as the head is in, and leaves the body and `Expect` to it."""

    step: Step

    def __call__(self, exchange: Exchange) -> None:
        self.step(exchange)


class Server:
    """The nth request meets the nth step, and the last step serves all that follow.

    A request is recorded in `requests` once its body has ended, before its step runs. One whose
    body broke off is recorded with `whole` false, and uses up its step without running it.
    """

    def __init__(self, *steps: Step, host: str = "127.0.0.1", port: int = 0,
                 path: Optional[str] = None, tls: Optional[ssl.SSLContext] = None) -> None:
        self.requests: list[Request] = []
        self.connections = 0
        self.ended: list[int] = []  # The connections that are over, whoever closed them.
        self.errors: list[Exception] = []  # Malformed requests, and bugs in steps.
        self._tls = tls
        if tls:
            tls.sni_callback = lambda sock, name, _: setattr(sock, "asked_for", name)
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._sockets: dict[int, socket.socket] = {}
        self.script(*steps)
        self._listener = bound(path or (host, port))
        self._listener.listen(1024)
        self.port: int = 0 if path else self._listener.getsockname()[1]
        self.authority = authority(host, self.port)
        self.url = f"unix:{path}" if path else f"http{'s' if tls else ''}://{self.authority}"
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def script(self, *steps: Step) -> None:
        """Replaces the steps that are left."""
        assert steps, "a server needs at least one step"
        with self._lock:
            self._steps = list(steps)

    def wait_for(self, count: int = 1) -> Request:
        """Waits until `count` requests have been recorded, and returns the last of those."""
        return eventually(lambda: self.requests[count - 1:])[0]

    def header(self, name: str) -> list[Optional[str]]:
        """The header's value in each request."""
        return [request.headers[name] for request in self.requests]

    def intervals(self) -> list[float]:
        """Seconds from each request to the next."""
        return [later.at - earlier.at for earlier, later in zip(self.requests, self.requests[1:])]

    def hang_up(self) -> None:
        """Ends every open connection, and goes on listening."""
        with self._lock:
            for sock in self._sockets.values():
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)  # Below TLS, which has a reader.

    def close(self) -> None:
        if self._stopping.is_set():
            return
        self._stopping.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.hang_up()

    def _accept(self) -> None:
        while not self._stopping.is_set():
            with contextlib.suppress(OSError):
                sock = self._listener.accept()[0]
                if sock.family != socket.AF_UNIX:
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._tls:
                    sock = self._tls.wrap_socket(sock, True, do_handshake_on_connect=False)
                with self._lock:
                    self.connections += 1
                    self._sockets[self.connections] = sock
                threading.Thread(target=self._serve, args=(sock, self.connections),
                                 daemon=True).start()

    def _serve(self, sock: socket.socket, number: int) -> None:
        exchange = Exchange(sock, self._stopping)
        try:
            if isinstance(sock, ssl.SSLSocket):
                sock.do_handshake()
            while exchange.open:
                exchange.request = _read_head(exchange, number)
                self._play(exchange)
        except OSError:
            pass  # Clients hang up on cue too.
        except Exception as error:
            self.errors.append(error)
        finally:
            with self._lock:
                del self._sockets[number]
            exchange.close()
            self.ended.append(number)

    def _play(self, exchange: Exchange) -> None:
        with self._lock:
            step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
        request = exchange.request
        if not isinstance(step, Early):
            if (request.headers["Expect"] or "").lower() == "100-continue":
                exchange.write(response_head(100))
            exchange.read_body()
        self.requests.append(request)
        if request.whole or isinstance(step, Early):
            step(exchange)
        if not request.whole and exchange.open:
            exchange.wait_for_hangup()  # What is left of the body is not another request.


def _read_head(exchange: Exchange, connection: int) -> Request:
    line = read_line(exchange.stream).decode("latin-1")
    match = re.fullmatch(r"([^ ]+) ([^ ]+) HTTP/(1\.[01])\r\n", line)
    assert match, f"malformed request line {line[:200]!r}"
    request = Request(read_fields(exchange.stream), method=match[1], target=match[2],
                      version=match[3], at=time.monotonic(), connection=connection)
    if isinstance(exchange.socket, ssl.SSLSocket):
        request.server_name = getattr(exchange.socket, "asked_for", None)
        subject = str((exchange.socket.getpeercert() or {}).get("subject"))
        if name := re.search(r"'commonName', '([^']*)'", subject):
            request.client_name = name[1]
    return request
