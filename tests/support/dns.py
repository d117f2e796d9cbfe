"""A name server on loopback, and the means to make a program's c-ares ask it and no other."""

import ipaddress
import socket
import struct
import threading
from typing import Optional

from .programs import built
from .waiting import eventually

_TYPE_OF_VERSION = {4: 1, 6: 28}  # A and AAAA.
_SERVER_FAILURE, _NO_SUCH_NAME = 2, 3


class NameServer:
    """Answers for the names that are `set`, says that others do not exist, or is `silent`."""

    def __init__(self) -> None:
        self.silent = False
        self.ignored_versions: list[int] = []  # Queries for these IP versions get no answer.
        self.failing: list[str] = []  # These names get SERVFAIL.
        self.search: list[str] = []  # The domains that `env` has a program search.
        self.queries: list[tuple[str, int]] = []  # Each name, with its record type.
        self._names: dict[str, tuple[tuple[str, ...], int]] = {}
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def env(self) -> dict[str, str]:
        """The `env` for a program that is to use this server."""
        return {"LD_PRELOAD": str(built("libmock-resolver.so")),
                "MOCK_NAME_SERVER": f"127.0.0.1:{self.port}",
                "LOCALDOMAIN": " ".join(self.search), "RES_OPTIONS": "ndots:1"}

    def set(self, name: str, *addresses: str, ttl: int = 60) -> None:
        self._names[name] = (addresses, ttl)

    def remove(self, name: str) -> None:
        del self._names[name]

    def lookups(self, name: str) -> int:
        """How often the name's IPv4 addresses were asked for."""
        return self.queries.count((name, _TYPE_OF_VERSION[4]))

    def wait_for(self, name: str, lookups: int) -> None:
        eventually(lambda: self.lookups(name) >= lookups)

    def close(self) -> None:
        self._socket.sendto(b"", ("127.0.0.1", self.port))
        self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        while (datagram := self._socket.recvfrom(4096))[0]:
            if reply := self._reply(datagram[0]):
                self._socket.sendto(reply, datagram[1])

    def _reply(self, query: bytes) -> Optional[bytes]:
        """RFC 1035, section 4.1."""
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1:at + 1 + length].decode().lower())
            at += 1 + length
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        addresses, ttl = self._names.get(name, ((), 0))
        self.queries.append((name, kind))
        if self.silent or kind in map(_TYPE_OF_VERSION.get, self.ignored_versions):
            return None
        records = [struct.pack("!HHHIH", 0xC00C, kind, 1, ttl, len(each.packed)) + each.packed
                   for each in map(ipaddress.ip_address, addresses)
                   if _TYPE_OF_VERSION[each.version] == kind]
        absence = _SERVER_FAILURE if name in self.failing else _NO_SUCH_NAME
        flags = 0x8580 | (0 if addresses else absence)
        header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return header + query[12:at + 5] + b"".join(records)
