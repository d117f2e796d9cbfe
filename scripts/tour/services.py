"""The faulty services that the demo calls, all on loopback."""

import contextlib
import http.client
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Callable, Union

HOST = "127.0.0.1"
PATIENCE = 20


class Disappointment(Exception):
    """Something that the demo set out to show did not happen."""


def wait_until(condition: Callable[[], bool], what: str) -> None:
    give_up = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > give_up:
            raise Disappointment(f"expected {what} within {PATIENCE} seconds")
        time.sleep(0.02)


def free_address() -> str:
    with socket.create_server((HOST, 0)) as probe:
        return f"{HOST}:{probe.getsockname()[1]}"


def wait_for_listener(address: str) -> None:
    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, int(address.split(":")[1]))) == 0
    wait_until(is_listening, f"a server on {address}")


class Workshop:
    """A folder, an environment, and everything started in them, which `close` ends."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self.folder = folder
        self.cleanup = contextlib.ExitStack()
        # Built from nothing, so that no proxy variable or .curlrc sends a request elsewhere.
        self.environment = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(folder),
                            "CURL_HOME": str(folder)}
        self.log = self.cleanup.enter_context(open(folder / "log", "a"))
        self._spawning = False
        self._interruption = 0

    def interrupt(self, number: int, _: object) -> None:
        """A signal's handler. It waits for a spawn to end, or `close` would miss that process."""
        self._interruption = number
        if not self._spawning:
            sys.exit(128 + number)

    def spawn(self, command: list[str], output: Union[int, IO[str]]) -> "subprocess.Popen[str]":
        self._spawning = True
        try:
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True,
                                       stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=subprocess.STDOUT, start_new_session=True)
        except OSError as error:
            raise Disappointment(f"cannot run {command[0]}: {error.strerror}") from error
        self.cleanup.callback(self._end, process)
        self._spawning = False
        if self._interruption:
            sys.exit(128 + self._interruption)
        return process

    def logs(self) -> str:
        return (self.folder / "log").read_text()[-3000:]

    def close(self) -> None:
        self.cleanup.close()

    @staticmethod
    def _end(process: "subprocess.Popen[str]") -> None:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Service(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, workshop: Workshop, handler: type[BaseHTTPRequestHandler]) -> None:
        super().__init__((HOST, 0), handler)
        self.url = f"http://{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        workshop.cleanup.callback(self.server_close)
        workshop.cleanup.callback(self.shutdown)


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class Shop(Service):
    """/prices works one time in three, /report never answers, and a POST is acted on and cut."""

    def __init__(self, workshop: Workshop) -> None:
        self.seen: Counter[str] = Counter()
        super().__init__(workshop, ShopHandler)


class ShopHandler(QuietHandler):
    server: Shop

    def do_GET(self) -> None:
        self.server.seen[self.path] += 1
        if self.path == "/report":
            with contextlib.suppress(OSError):
                self.rfile.read()
            return
        healthy = self.server.seen[self.path] % 3 == 0
        body = b'{"tea": 450, "cake": 620}\n' if healthy else b""
        self.send_response(200 if healthy else 503)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen[self.path] += 1


class Kitchen(Service):
    """Serves requests one at a time, in the order in which they came."""

    CAPACITY = 25

    def __init__(self, workshop: Workshop) -> None:
        self._free_at = 0.0
        self._lock = threading.Lock()
        super().__init__(workshop, KitchenHandler)

    def wait_for_order(self) -> None:
        with self._lock:
            ready = self._free_at = max(self._free_at, time.monotonic()) + 1 / self.CAPACITY
        time.sleep(max(ready - time.monotonic(), 0))


class KitchenHandler(QuietHandler):
    server: Kitchen

    def do_GET(self) -> None:
        self.server.wait_for_order()
        with contextlib.suppress(OSError):
            self.send_response(204)
            self.end_headers()


class Crowd:
    """Customers who come at a steady rate, however the service is doing."""

    RATE, SECONDS, PATIENCE = 50, 5, 1

    def __init__(self, url: str) -> None:
        self._start = time.monotonic()
        self._address = url.removeprefix("http://")
        self._served_at: list[float] = []
        threading.Thread(target=self._arrive, daemon=True).start()

    def served(self, second: int) -> int:
        """How many were served in that second, once it is over."""
        time.sleep(max(self._start + second + 1 - time.monotonic(), 0))
        return sum(second <= at - self._start < second + 1 for at in self._served_at)

    def _arrive(self) -> None:
        for number in range(self.RATE * self.SECONDS):
            time.sleep(max(self._start + number / self.RATE - time.monotonic(), 0))
            threading.Thread(target=self._order, daemon=True).start()

    def _order(self) -> None:
        connection = http.client.HTTPConnection(self._address, timeout=self.PATIENCE)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", "/")
            if connection.getresponse().status == 204:
                self._served_at.append(time.monotonic())


class Payments:
    """example-payments on a database of its own. `respite run` restarts it whenever it dies."""

    def __init__(self, workshop: Workshop, name: str, faults: str) -> None:
        address = free_address()
        self.url = f"http://{address}"
        self._database = workshop.folder / f"{name}.db"
        keeper = workshop.spawn(
            ["respite", "run", "--retry.attempts", "100", "--backoff.cap", "50ms", "--backoff.base",
             "50ms", "--on-exit", "137", "--", "example-payments", "--listen", address, "--db",
             str(self._database), *faults.split()], workshop.log)
        workshop.cleanup.callback(keeper.wait)
        workshop.cleanup.callback(keeper.terminate)
        wait_for_listener(address)

    def charges(self) -> Counter[str]:
        """How often each order was charged, by the service's own database."""
        with contextlib.closing(sqlite3.connect(self._database, PATIENCE)) as database:
            return Counter(order for order, in database.execute("SELECT order_id FROM charges"))
