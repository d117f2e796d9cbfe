"""One event loop, on a thread of its own, for all the clients and the service."""

import asyncio
import contextlib
import threading
from typing import Any, Coroutine, Iterator, TypeVar

T = TypeVar("T")


@contextlib.contextmanager
def running() -> Iterator[asyncio.AbstractEventLoop]:
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield loop
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


def wait_for(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """From any other thread."""
    return asyncio.run_coroutine_threadsafe(work, loop).result()
