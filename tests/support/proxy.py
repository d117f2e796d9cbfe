"""A running `respite proxy`, with its configuration file and its admin port."""

import contextlib
import json
import os
import re
import select
import signal
import tempfile
from pathlib import Path
from typing import Any, Mapping, Optional

from .caller import Caller, Response, ask
from .messages import Body, Fields
from .ports import reserve_port
from .programs import Process, Programs
from .waiting import PATIENCE, eventually

Settings = Mapping[str, Any]

# The top of a file in which a busy machine trips no timeout, and retries hardly wait.
PATIENT: Settings = {
    "threads": 1,
    "drain": "5s",
    "defaults": {
        "timeout": {"attempt": "20s", "dns": "10s", "connect": "10s", "tls": "10s",
                    "ledger": "10s"},
        "backoff": {"base": "1ms"},
    },
}

_SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)


def nested(settings: Settings) -> dict[str, Any]:
    """Turns {"timeout.attempt": "1s"} into {"timeout": {"attempt": "1s"}}, in routes too."""
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        group, dot, member = name.partition(".")
        if dot:
            tree.setdefault(group, {})[member] = value
        else:
            tree[name] = [nested(route) for route in value] if name == "routes" else value
    return tree


class Proxy:
    """Gives each dependency a port to listen on. Requests go to the first, unless told `to`."""

    process: Process

    def __init__(self, programs: Programs, dependencies: Mapping[str, Settings],
                 top: Optional[Settings] = None, arguments: tuple[object, ...] = (),
                 **options: Any) -> None:
        self._programs = programs
        self._arguments = arguments
        self._options = options
        self._successors: list[int] = []
        self.admin = ("127.0.0.1", reserve_port())
        self.top = {"admin": f"127.0.0.1:{self.admin[1]}", **(top or {})}
        self.dependencies = {name: dict(settings) for name, settings in dependencies.items()}
        self.ports: dict[str, int] = {}
        with tempfile.NamedTemporaryFile(suffix=".yaml", dir=programs.folder, delete=False) as file:
            self.file = Path(file.name)
        self.write()

    def write(self) -> None:
        """Saves `top` and `dependencies`, as JSON, which is YAML too."""
        dependencies = {}
        for name, settings in self.dependencies.items():
            if name not in self.ports:
                self.ports[name] = 0 if settings.get("listen") == "127.0.0.1:0" else reserve_port()
            dependencies[name] = {"listen": f"127.0.0.1:{self.ports[name]}", **nested(settings)}
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps({**self.top, "dependencies": dependencies}, indent=1))
        draft.replace(self.file)

    def launch(self) -> Process:
        """Starts it without waiting, for a start that is meant to fail."""
        self.process = self._programs.start("respite", "proxy", "-c", self.file, *self._arguments,
                                            **self._options)
        return self.process

    def start(self) -> "Proxy":
        self.launch().wait_for_listener(self.admin)
        for name, settings in self.dependencies.items():
            if "listen" not in settings:
                self.process.wait_for_listener(self.address(name))
        return self

    def reload(self) -> None:
        """Saves the file and sends SIGHUP. The change shows a little later."""
        self.write()
        self.process.signal(signal.SIGHUP)

    def upgrade(self) -> int:
        """Sends SIGUSR2, and returns the process that has taken over. End it with `stop`."""
        old = self.status()["pid"]
        os.kill(old, signal.SIGUSR2)
        return self.successor_of(old)

    def successor_of(self, old: int) -> int:
        eventually(lambda: self.process.err.count("has taken over") > len(self._successors))
        new = int(self.status()["pid"])
        assert new != old
        self._successors.append(os.pidfd_open(new))
        return new

    def stop(self) -> None:
        """Ends it and its successors, which share its process group and its output."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGTERM)
        while self._successors:
            with open(self._successors.pop(), "rb") as successor:
                assert select.select([successor], [], [], PATIENCE)[0], "a successor is stuck"
        self.process.wait()

    def address(self, to: Optional[str] = None) -> tuple[str, int]:
        return ("127.0.0.1", self.ports[to or next(iter(self.ports))])

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.address()[1]}"

    def connect(self, to: Optional[str] = None) -> Caller:
        return Caller(self.address(to))

    def ask(self, method: str = "GET", target: str = "/", headers: Fields = (),
            body: Optional[Body] = None, to: Optional[str] = None) -> Response:
        return ask(self.address(to), method, target, headers, body)

    def status(self) -> Any:
        return ask(self.admin, "GET", "/status").json()

    def metrics(self) -> str:
        return ask(self.admin, "GET", "/metrics").body.decode()

    def metric(self, name: str, **labels: object) -> float:
        """The sum of the samples of `name` that carry all of `labels`."""
        return sum(float(value) for each, found, value in _SAMPLE.findall(self.metrics())
                   if each == name
                   and all(f',{label}="{text}"' in f",{found}" for label, text in labels.items()))
