"""Waiting on conditions and doing things at once, so that no test races against a sleep."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

# Long enough for a sanitizer build on a busy machine. A passing test never waits it out.
PATIENCE = 30.0


def eventually(probe: Callable[[], Optional[T]], seconds: float = PATIENCE) -> T:
    """Returns the first truthy value of `probe`, or fails after `seconds`."""
    give_up = time.monotonic() + seconds
    pause = 0.002
    while not (value := probe()):
        assert time.monotonic() < give_up, f"still {value!r} after {seconds} s"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def in_parallel(count: int, job: Callable[[int], T], threads: int = 64) -> list[T]:
    """Returns [job(0), ..., job(count - 1)], run on up to `threads` threads."""
    with ThreadPoolExecutor(min(count, threads)) as pool:
        return list(pool.map(job, range(count)))
