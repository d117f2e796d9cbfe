"""A throwaway certificate authority, made with the openssl program."""

import functools
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

LOOPBACK_NAMES = "DNS:localhost,IP:127.0.0.1,IP:::1"
_NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


@dataclass(frozen=True)
class Identity:
    cert: str
    key: str


class Authority:
    """`cert` is the file to trust."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._issued = 0
        self.cert = str(folder / "ca.pem")
        self._key = str(folder / "ca.key")
        _openssl("req", "-x509", "-config", "/dev/null", *_NEW_KEY, "-subj", f"/CN={folder.name}",
                 "-addext", "basicConstraints=critical,CA:TRUE",
                 "-keyout", self._key, "-out", self.cert)

    @functools.cache
    def issue(self, names: str = LOOPBACK_NAMES, common_name: str = "test",
              days: int = 2) -> Identity:
        """A certificate for servers and clients alike. With `days` -1, it has expired."""
        self._issued += 1
        stem = self._folder / str(self._issued)
        _openssl("req", "-config", "/dev/null", *_NEW_KEY, "-subj", f"/CN={common_name}",
                 "-addext", f"subjectAltName={names}", "-keyout", f"{stem}.key",
                 "-out", f"{stem}.csr")
        _openssl("x509", "-req", "-in", f"{stem}.csr", "-CA", self.cert, "-CAkey", self._key,
                 "-copy_extensions", "copy", "-days", str(days), "-out", f"{stem}.pem")
        return Identity(f"{stem}.pem", f"{stem}.key")

    def server(self, names: str = LOOPBACK_NAMES, days: int = 2,
               clients: Optional["Authority"] = None) -> ssl.SSLContext:
        """A Server's `tls`. With `clients`, it demands a certificate from that authority."""
        identity = self.issue(names, days=days)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(identity.cert, identity.key)
        if clients:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(clients.cert)
        return context


def _openssl(*arguments: str) -> None:
    done = subprocess.run(["openssl", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
