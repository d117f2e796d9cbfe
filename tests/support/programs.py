"""Runs the built programs, and turns a crash or a sanitizer's report into a failed test."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from .messages import Body, as_bytes
from .ports import Address, is_listening
from .waiting import PATIENCE, eventually

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("RESPITE_BUILD", "build")

_REPORTED = 86  # The exit code that the sanitizers are told to use.
_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")
_CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE,
            _REPORTED}
_SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": f"exitcode={_REPORTED}:verify_asan_link_order=0",
    "UBSAN_OPTIONS": f"exitcode={_REPORTED}:print_stacktrace=1",
    "TSAN_OPTIONS": f"exitcode={_REPORTED}:atexit_sleep_ms=0",
}
_UNWANTED = re.compile(r"\w+_proxy|RESPITE_(ATTEMPT|KEY|TIMEOUT_MS)|PG[A-Z]+|OTEL_\w+|"
                       r"NOTIFY_SOCKET", re.IGNORECASE)


# For every program, unless a test says otherwise. conftest.py adds a name server to it.
SHARED_ENVIRONMENT: dict[str, str] = {}


def built(name: str) -> Path:
    """A program in the build's bin/ or tools/. An absolute path stands for itself."""
    for folder in ("bin", "tools"):
        if (path := BUILD / folder / name).exists():
            return path
    raise FileNotFoundError(f"{name} is not in {BUILD}: build it, or set RESPITE_BUILD")


def sanitizers() -> str:
    """What the build was configured with, such as "thread"; empty in a plain build."""
    match = re.search(r"^RESPITE_SANITIZE:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return match[1] if match else ""


def environment(extra: Optional[Mapping[str, str]] = None) -> dict[str, str]:
    """Ours, less anything that would send a test's traffic elsewhere, and with `extra`."""
    kept = {name: value for name, value in os.environ.items() if not _UNWANTED.fullmatch(name)}
    return {**kept, **_SANITIZER_OPTIONS, "PATH": f"{BUILD / 'bin'}:{kept['PATH']}",
            **SHARED_ENVIRONMENT, **(extra or {})}


def assert_sound(code: Optional[int], stderr: str) -> None:
    assert not _REPORT.search(stderr), f"a sanitizer reported:\n{stderr[-12000:]}"
    assert code not in _CRASHES, f"crashed with {code}:\n{stderr[-12000:]}"


class Process:
    """A program in a session of its own. Its output goes to files, readable at any time.

    `stdin` is bytes to feed it, or whatever Popen takes. Other options go to Popen too.
    """

    def __init__(self, command: Sequence[object], stem: Path,
                 env: Optional[Mapping[str, str]] = None, stdin: Any = b"",
                 **options: Any) -> None:
        self.command = [str(word) for word in command]
        self.seconds = 0.0  # From its start until `wait` saw it end.
        self._stem = stem
        self._paused = False
        self._started = time.monotonic()
        with contextlib.ExitStack() as files:
            if isinstance(stdin, (bytes, str)):
                self._file("in").write_bytes(as_bytes(stdin))
                stdin = files.enter_context(self._file("in").open("rb"))
            options.setdefault("stdout", files.enter_context(self._file("out").open("wb")))
            options.setdefault("stderr", files.enter_context(self._file("err").open("wb")))
            self.popen = subprocess.Popen(self.command, env=environment(env), stdin=stdin,
                                          start_new_session=True, **options)
        self.pid = self.popen.pid

    def __repr__(self) -> str:
        return f"<{' '.join(self.command)[:300]}: exit {self.code}, stderr {self.err[-1500:]!r}>"

    @property
    def code(self) -> Optional[int]:
        """None while it runs, and -N if signal N ended it."""
        return self.popen.poll()

    @property
    def out(self) -> bytes:
        return self._file("out").read_bytes()

    @property
    def text(self) -> str:
        return self.out.decode()

    @property
    def err(self) -> str:
        return self._file("err").read_text(errors="replace")

    def json(self) -> Any:
        assert self.out, self
        return json.loads(self.out)

    def signal(self, number: int) -> None:
        if number in (signal.SIGSTOP, signal.SIGCONT):
            self._paused = number == signal.SIGSTOP
        self.popen.send_signal(number)

    def wait(self, seconds: float = 2 * PATIENCE) -> int:
        try:
            code = self.popen.wait(seconds)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"still running after {seconds} s: {self}") from None
        self.seconds = self.seconds or time.monotonic() - self._started
        assert_sound(code, self.err)
        return code

    def wait_for_listener(self, address: Address) -> None:
        def probe() -> bool:
            assert self.code is None, f"ended before it listened: {self}"
            return is_listening(address)
        eventually(probe)

    def wait_for_err(self, text: Body) -> None:
        eventually(lambda: as_bytes(text).decode() in self.err)

    def stop(self) -> int:
        """Asks it to end, which gives LeakSanitizer its turn."""
        # One that is not paused may be exiting, and a SIGCONT would then undo the stop that
        # LeakSanitizer waits for.
        if self._paused:
            self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        return self.wait(PATIENCE + 10)

    def kill(self) -> None:
        if self.code is None:
            os.killpg(self.pid, signal.SIGKILL)
        assert_sound(self.popen.wait(), self.err)

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def memory(self, figure: str = "VmRSS") -> int:
        """Resident bytes now, or with "VmHWM" at their peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{figure}:")[1].split()[0]) * 1024

    def _file(self, suffix: str) -> Path:
        return Path(f"{self._stem}.{suffix}")


class Programs:
    """Starts programs in `folder`, and stops and checks all of them in `close`."""

    def __init__(self, folder: Path, logs: Optional[Path] = None) -> None:
        self.folder = folder
        self._logs = logs or folder
        self._numbers = iter(range(1 << 62))
        self._processes: list[Process] = []

    def start(self, program: object, *arguments: object, under: Sequence[object] = (),
              **options: Any) -> Process:
        """`under` is a command to run it with, such as ["prlimit", "--nofile=64"]."""
        options.setdefault("cwd", self.folder)
        stem = self._logs / f"{next(self._numbers)}-{Path(str(program)).name}"
        process = Process([*under, built(str(program)), *arguments], stem, **options)
        self._processes.append(process)
        return process

    def run(self, program: object, *arguments: object, **options: Any) -> Process:
        process = self.start(program, *arguments, **options)
        process.wait()
        return process

    def close(self) -> None:
        with contextlib.ExitStack() as each:
            for process in self._processes:
                each.callback(process.stop)
