"""Prints the proxy's figures against their targets, and exits 1 if one is missed."""

import argparse
import contextlib
import os
import resource
import sys
import tempfile
from pathlib import Path

from support.programs import BUILD, Programs, built, sanitizers

import part_cost
import part_http2
import part_keys
import part_operate
import part_overload
import part_tail
import part_transfer
from rig import Rig

PARTS = {
    "cpu": part_cost.cpu,
    "scale": part_cost.scale,
    "idle": part_cost.idle,
    "http2": part_http2.cpu,
    "http2-kinds": part_http2.kinds,
    "http2-idle": part_http2.idle,
    "sqlite": part_keys.on_sqlite,
    "postgresql": part_keys.on_postgresql,
    "transfer": part_transfer.transfer,
    "hedge": part_tail.hedge,
    "failover": part_tail.failover,
    "overload": part_overload.overload,
    "brownout": part_overload.brownout,
    "upgrades": part_operate.upgrades,
    "telemetry": part_operate.telemetry,
    "admin": part_operate.admin,
}


def main() -> int:
    parser = argparse.ArgumentParser("bench/proxy/run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--rounds", type=int, default=15, help="medians are of this many (15)")
    parser.add_argument("--seconds", type=int, default=2, help="the length of a round (2)")
    parser.add_argument("--released", metavar="PROGRAM", type=lambda path: Path(path).resolve(),
                        help="an earlier `respite`, to measure beside this one in `cpu`")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if sanitizers():
        parser.error(f"{BUILD} is a sanitizer build")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.environ["LD_PRELOAD"] = str(built("libbench-reno.so"))

    missed = 0
    for name in options.parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
        # In the build, because /tmp may be memory, where a commit costs nothing.
        with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder, \
                contextlib.closing(Programs(Path(folder))) as programs:
            rig = Rig(programs, options.rounds, options.seconds, options.released)
            PARTS[name](rig)
            missed += rig.missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
