"""Access logs with known contents."""

import json
import random
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Callable, Optional

Attempt = dict[str, Any]
START = datetime(2026, 3, 2)


def attempt(ms: float, failure: Optional[str] = None, status: Optional[int] = 200,
            **more: Any) -> Attempt:
    return {"failure": failure, "timed_out": False, "status": status, "ms": round(ms, 3),
            "sleep_ms": 0.0, **more}


def error(status: int = 503, ms: float = 2, **more: Any) -> Attempt:
    return attempt(ms, "status", status, **more)


def timeout(ms: float = 1500) -> Attempt:
    return attempt(ms, "headers", None, timed_out=True)


def line(ended_ms: float, history: list[Attempt], **fields: Any) -> str:
    """As 0.1.0 writes it, but for `fields`."""
    well = any(each["failure"] is None for each in history)
    time = START + timedelta(milliseconds=ended_ms)
    return json.dumps({
        "time": time.isoformat(timespec="milliseconds") + "Z", "dependency": "api", "route": None,
        "method": "GET", "path": "/prices", "status": 200 if well else 503,
        "outcome": "succeeded" if well else "failed", "reason": "ok" if well else "attempts",
        "attempts": len(history), "ms": round(sum(each["ms"] for each in history), 3),
        "replayed": False, "key": None, "client": "127.0.0.1", "endpoint": "127.0.0.1:9",
        "bytes_in": 0, "bytes_out": 2, "traceparent": None, "history": history, **fields}) + "\n"


def append(file: Path, count: int, history: Callable[[random.Random], list[Attempt]],
           **fields: Any) -> None:
    """Fifty calls a second. A field may be a function of the random numbers too."""
    draw = random.Random(count)
    with file.open("a") as log:
        for number in range(count):
            drawn = {name: value(draw) if callable(value) else value
                     for name, value in fields.items()}
            log.write(line(20 * number, history(draw), **drawn))


def around(median_ms: float, sigma: float = 0.3) -> Callable[[random.Random], list[Attempt]]:
    return lambda draw: [attempt(median_ms * draw.lognormvariate(0, sigma))]
