"""A throwaway PostgreSQL server, from the system's package."""

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, Optional

from .ports import reserve_port
from .waiting import eventually

_FAST = {"fsync": "off", "shared_buffers": "16MB", "autovacuum": "off"}


def _program(name: str) -> str:
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    path = shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"]]))
    assert path, f"{name} is missing: install the postgresql package"
    return path


class Postgres:
    """Running once made; `close` removes every trace. Its superuser, respite, has no password.

    Unless it is `durable` it does not fsync, which loses nothing when only its processes die.
    """

    def __init__(self, durable: bool = False) -> None:
        self.port = reserve_port()
        self.url = self.url_of("postgres")
        self._settings = {"port": str(self.port), "listen_addresses": "127.0.0.1",
                          "unix_socket_directories": "", "max_connections": "200",
                          **({} if durable else _FAST)}
        self._databases = 0
        self._process: Optional[subprocess.Popen[bytes]] = None
        self._frozen: list[int] = []
        # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
        self._folder = Path(tempfile.mkdtemp(prefix="respite-postgres-"))
        self._how: dict[str, Any] = {"cwd": self._folder}
        if os.geteuid() == 0:
            shutil.chown(self._folder, "postgres", "postgres")
            self._how.update(user="postgres", group="postgres", extra_groups=[])
        subprocess.run([_program("initdb"), "-D", "data", "-U", "respite", "-A", "trust", "-E",
                        "UTF8", "--no-locale", "--no-sync"],
                       check=True, stdout=subprocess.DEVNULL, **self._how)
        self.start()

    def __enter__(self) -> "Postgres":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def url_of(self, database: str) -> str:
        return f"postgresql://respite@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        """The URL of an empty database."""
        self._databases += 1
        psql(self.url_of("postgres"), f"CREATE DATABASE test{self._databases}")
        return self.url_of(f"test{self._databases}")

    def start(self) -> None:
        """Returns once the server takes queries. Does nothing if it is running."""
        if self._process:
            return
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen([_program("postgres"), "-D", "data", *options],
                                             stdout=log, stderr=log, **self._how)
        eventually(self._is_ready, 90)

    def stop(self) -> None:
        """An orderly shutdown, which ends the sessions."""
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """Every process quits on the spot, and the next start recovers from the log."""
        self._end(signal.SIGQUIT)

    def freeze(self) -> None:
        """Connections stay open, and nothing answers until `thaw`."""
        assert self._process
        os.kill(self._process.pid, signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(self._process.pid)], capture_output=True)
        self._frozen = [*map(int, children.stdout.split()), self._process.pid]
        self._signal_frozen(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_frozen(signal.SIGCONT)
        self._frozen = []

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self._folder)

    def _signal_frozen(self, number: int) -> None:
        for pid in self._frozen:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _is_ready(self) -> bool:
        assert self._process and self._process.poll() is None, (self._folder / "log").read_text()
        probe = subprocess.run([_program("pg_isready"), "-q", "-d", self.url_of("postgres")])
        return probe.returncode == 0

    def _end(self, number: int) -> None:
        self.thaw()
        if self._process:
            self._process.send_signal(number)
            self._process.wait()
            self._process = None


def psql(url: str, statement: str) -> list[list[str]]:
    """The rows of a statement, as text."""
    done = subprocess.run([_program("psql"), "-XqAt", "-F", "\x1f", "-0", "-c", statement, url],
                          capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return [row.split("\x1f") for row in done.stdout.split("\0")[:-1]]


@contextlib.contextmanager
def open_transaction(url: str, statement: str) -> Iterator[None]:
    """Runs a statement in a transaction that is rolled back when the block ends."""
    with subprocess.Popen([_program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", url], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
        assert session.stdin and session.stdout
        print(f"BEGIN; {statement}; SELECT 'held';", file=session.stdin, flush=True)
        assert session.stdout.readline() == "held\n"
        yield
