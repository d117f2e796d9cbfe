"""CPU time and memory of each built-in scenario, and of `storm --full` unless given --quick."""

import json
import math
import os
import subprocess
import sys
from typing import NamedTuple

from support.programs import built

GIB = 1 << 30


class Cost(NamedTuple):
    attempts: int
    seconds: float
    memory: int


def measure(*arguments: str) -> Cost:
    with subprocess.Popen([built("respite"), "sim", *arguments, "--json"],
                          stdout=subprocess.PIPE) as process:
        assert process.stdout
        attempts = json.load(process.stdout)["attempts"]
        usage = os.wait4(process.pid, 0)[2]
    return Cost(attempts, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def report(name: str, cost: Cost, seconds: int) -> bool:
    met = cost.seconds < seconds and cost.memory < 2 * GIB
    print(f"{name:14}{cost.attempts:12,}{cost.seconds:9.2f} s{cost.memory >> 20:7,} MiB"
          f"   under {seconds} s and 2 GiB: {'ok' if met else 'MISSED'}", flush=True)
    return met


def report_growth(small: Cost, large: Cost) -> bool:
    def work(cost: Cost) -> float:
        return cost.attempts * math.log(cost.attempts)
    growth, allowed = large.seconds / small.seconds, work(large) / work(small)
    print(f"time grew {growth:.1f} times, and n log n {allowed:.1f} times: "
          f"{'ok' if growth <= allowed else 'MISSED'}")
    return growth <= allowed


def main() -> int:
    listed = subprocess.check_output([built("respite"), "sim", "--list"], text=True)
    print(f"{'scenario':14}{'attempts':>12}{'CPU':>11}{'memory':>11}")
    costs = {line.split()[0]: measure(line.split()[0]) for line in listed.splitlines()}
    met = [report(name, cost, 10) for name, cost in costs.items()]
    if "--quick" not in sys.argv:
        full = measure("storm", "--full")
        met += [report("storm --full", full, 90), report_growth(costs["storm"], full)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
