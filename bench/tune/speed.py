"""Has tune read a log of ten dependencies, whose paths hold ids and names, once and ten times."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from support.access_logs import attempt, error, line
from support.programs import built

LINES = 1_000_000
SECONDS, MIB = 10, 50


def write_log(path: Path) -> None:
    draw = random.Random(1)
    with path.open("w") as log:
        for number in range(LINES):
            name = "".join(draw.choices("abcdefghij", k=6))
            target = draw.choice([f"/v1/orders/{number}", f"/v1/users/{name}/cart", "/v1/search"])
            history = [error()] * (draw.random() < 0.02) + [attempt(draw.lognormvariate(3, 1))]
            log.write(line(number / 5, history, dependency=f"api-{number % 10}", path=target))


def measure(log: Path, times: int) -> tuple[float, float]:
    """GNU time is the parent, since a child of Python's starts with Python's peak memory."""
    done = subprocess.run(["/usr/bin/time", "-f", "%e %M", built("respite"), "tune", "--json",
                           *[log] * times], capture_output=True, text=True, check=True)
    calls = sum(each["calls"] for each in json.loads(done.stdout)["dependencies"].values())
    seconds, kib = map(float, done.stderr.split())
    print(f"{calls:12,} lines{seconds:7.1f} s{kib / 1024:7.1f} MiB", flush=True)
    return seconds, kib / 1024


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "calls.log"
        write_log(log)
        (seconds, memory), (_, more_memory) = measure(log, 1), measure(log, 10)
    met = seconds < SECONDS and max(memory, more_memory) < MIB and more_memory < 1.05 * memory
    print(f"a million in under {SECONDS} s and {MIB} MiB, and ten million in the same memory: "
          f"{'ok' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
