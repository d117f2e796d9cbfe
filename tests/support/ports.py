"""Loopback addresses that no other test, and no other run of the tests, will be given."""

import socket
import threading
from collections import deque
from typing import Union

Address = Union[tuple[str, int], str]  # A host and a port, or the path of a Unix socket.

_KEPT = 200
_reservations: deque[socket.socket] = deque()
_lock = threading.Lock()


def family_of(address: Address) -> socket.AddressFamily:
    if isinstance(address, str):
        return socket.AF_UNIX
    return socket.AF_INET6 if ":" in address[0] else socket.AF_INET


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def bound(address: Address) -> socket.socket:
    sock = socket.socket(family_of(address))
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        sock.bind(address)
    except OSError:
        sock.close()
        raise
    return sock


def reserve_port(host: str = "127.0.0.1") -> int:
    """A port that refuses connections until somebody listens on it with SO_REUSEADDR.

    A bound socket that never listens stays behind, and keeps Linux from handing the port to
    anyone else, also while the program under test is being restarted.
    """
    sock = bound((host, 0))
    with _lock:
        _reservations.append(sock)
        if len(_reservations) > _KEPT:
            _reservations.popleft().close()
    return int(sock.getsockname()[1])


def refused_url() -> str:
    return f"http://127.0.0.1:{reserve_port()}"


def connect(address: Address, seconds: float) -> socket.socket:
    sock = socket.socket(family_of(address))
    sock.settimeout(seconds)
    try:
        sock.connect(address)
    except OSError:
        sock.close()
        raise
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def is_listening(address: Address) -> bool:
    try:
        connect(address, 1).close()
    except OSError:
        return False
    return True


class Tarpit:
    """A port where nothing is ever said.

    With `connects`, the kernel completes the TCP handshake, so a TLS handshake hangs. Without,
    the accept queue is full and SYNs are dropped, so connect() hangs.
    """

    def __init__(self, connects: bool, host: str = "127.0.0.1", port: int = 0) -> None:
        listener = bound((host, port))
        listener.listen(512 if connects else 0)
        self.port: int = listener.getsockname()[1]
        self.authority = authority(host, self.port)
        self._sockets = [listener]
        if not connects:
            self._sockets.append(connect((host, self.port), 10))

    def close(self) -> None:
        for sock in self._sockets:
            sock.close()
