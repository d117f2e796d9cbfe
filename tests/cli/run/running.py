"""What the tests of `respite run` share."""

import contextlib
import subprocess
from pathlib import Path
from typing import Any, Iterator

from support.programs import Process, Programs
from support.waiting import eventually

# Longer than any test waits, yet a process that a failed test leaves behind ends by itself.
FOREVER = "sleep 100"


def start(programs: Programs, script: str, flags: str = "", **options: Any) -> Process:
    """`respite run` around a shell script, with short sleeps unless `flags` sets them."""
    quick = [] if "--backoff.base" in flags else ["--backoff.base", "1ms"]
    return programs.start("respite", "run", *quick, *flags.split(), "--", "sh", "-c", script,
                          **options)


def run(programs: Programs, script: str, flags: str = "", **options: Any) -> Process:
    process = start(programs, script, flags, **options)
    process.wait()
    return process


@contextlib.contextmanager
def piped(*command: str) -> Iterator[Any]:
    """The reading end of a pipe that `command` writes to."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            yield writer.stdout
        finally:
            writer.kill()


def written(path: Path) -> str:
    """Waits for a script to write a line to a file."""
    eventually(lambda: path.exists() and path.read_text().endswith("\n"))
    return path.read_text().strip()


def state(pid: object) -> str:
    """The letter that ps would show, with "gone" for a process that has ended."""
    try:
        letter = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "gone"
    return "gone" if letter == "Z" else letter
