"""PgBouncer in transaction mode, before a throwaway PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Optional

from .ports import is_listening, reserve_port
from .postgres import Postgres
from .waiting import eventually


class Pooler:
    """Running once made. With a `size` of 1, all clients of a database share one session."""

    def __init__(self, postgres: Postgres, size: int = 1) -> None:
        self.port = reserve_port()
        self._server_port = postgres.port
        self._process: Optional[subprocess.Popen[bytes]] = None
        self._folder = Path(tempfile.mkdtemp(prefix="respite-pooler-"))
        self._folder.chmod(0o755)
        (self._folder / "users").write_text('"respite" ""\n')
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "",
                    "auth_type": "trust", "auth_file": self._folder / "users",
                    "pool_mode": "transaction", "default_pool_size": size,
                    "server_login_retry": 0.05}
        (self._folder / "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            + "".join(f"{name} = {value}\n" for name, value in settings.items()))
        self.start()

    def __enter__(self) -> "Pooler":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self._folder)

    def before(self, url: str) -> str:
        """The URL that reaches the same database through the pooler."""
        return url.replace(f":{self._server_port}/", f":{self.port}/")

    def start(self) -> None:
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "pgbouncer is missing: install the pgbouncer package"
        user = ["-u", "postgres"] if os.geteuid() == 0 else []  # It refuses to run as root.
        self._process = subprocess.Popen([program, "-q", *user, self._folder / "pool.ini"])
        eventually(lambda: is_listening(("127.0.0.1", self.port)))

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
