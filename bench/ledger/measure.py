"""Measures the ledger, with every commit synced. Exits 1 if a figure misses its mark."""

import argparse
import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from support.databases import RECORDS, sql
from support.pooler import Pooler
from support.ports import reserve_port
from support.postgres import Postgres
from support.programs import BUILD, Programs, built
from support.proxy import Proxy
from support.server import Server
from support.steps import answer
from support.waiting import eventually

from distance import Distant

ENFORCE = {"idempotency.keys": "enforce"}


@contextlib.contextmanager
def workplace() -> Iterator[Programs]:
    # In the build, because /tmp may be memory, where a commit costs nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder, \
            contextlib.closing(Programs(Path(folder))) as programs:
        yield programs


def judge(text: str, holds: bool) -> bool:
    print(f"  {text} {'ok' if holds else 'MISSED'}", flush=True)
    return holds


def growth(_: argparse.Namespace) -> bool:
    """claims and replays at 100,000 and 1,000,000 keys, and beside a purge"""
    def measure(title: str, small: str, large: str) -> bool:
        print(title, flush=True)
        return subprocess.run([built("bench-ledger"), small, large]).returncode == 0
    with workplace() as programs:
        met = measure("SQLite", f"{programs.folder}/small.db", f"{programs.folder}/large.db")
    with Postgres(durable=True) as postgres:
        return measure("PostgreSQL", postgres.new_database(), postgres.new_database()) and met


def _overload(programs: Programs, ledger: str, seconds: int, least: int) -> bool:
    service = reserve_port()
    proxy = Proxy(programs, {"pay": {"url": f"http://127.0.0.1:{service}", **ENFORCE}},
                  {"ledger": ledger}).start()

    def offer(rate: int) -> Any:
        run = programs.run("bench-offer", proxy.address()[1], service, rate, seconds)
        print("  offered {offered:6}/s: {served:5} served (p99 {served_p99_ms:3} ms), "
              "{refused:5} refused (p99 {refused_p99_ms} ms)".format(**run.json()), flush=True)
        return run.json()

    rate, capacity = least, 0
    while True:
        served = offer(rate)["served"]
        capacity = max(capacity, served)
        if served < 0.9 * rate:
            break
        rate = rate * 3 // 2
    met = judge(f"capacity {capacity} new keys a second (at least {least})", capacity >= least)
    beyond = offer(4 * capacity)
    proxy.process.stop()
    return judge(f"at {beyond['offered'] / capacity:.1f} x that, {beyond['served'] / capacity:.0%} "
                 "of it is served (at least 90% at 4 x)",
                 beyond["served"] >= 0.9 * capacity
                 and beyond["offered"] >= 3.9 * capacity) and met


def distance(options: argparse.Namespace) -> bool:
    """new keys through a proxy with PostgreSQL far away, up to and beyond its capacity"""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(f"PostgreSQL {options.ms} ms away{', behind PgBouncer' if options.pooler else ''}")
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres(durable=True))
        port = stack.enter_context(Pooler(postgres, 8)).port if options.pooler else postgres.port
        far = stack.enter_context(Distant(port, options.ms / 1000))
        met = _overload(stack.enter_context(workplace()),
                        postgres.url.replace(f":{postgres.port}/", f":{far.port}/"),
                        options.seconds, 2000 * 20 // max(options.ms, 20))
    return met


def _cpu_seconds(pid: int) -> float:
    return sum(int((task / "schedstat").read_text().split()[0])
               for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9


def _idle(programs: Programs, ledger: str, records: int) -> bool:
    """Half of the records have no status URL. The rest are due, at a service that wants an hour."""
    with contextlib.closing(Server(answer(429, headers={"Retry-After": 3600}))) as status:
        settings = {"url": status.url, **ENFORCE, "reconcile.url": status.url + "/{id}"}
        proxy = Proxy(programs, {f"d{n}": settings for n in range(200)}, {"ledger": ledger})
        proxy.start().process.stop()
        sql(ledger, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
                    f" WHERE i < {records}) INSERT INTO {RECORDS} SELECT 'u' || i,"
                    " 'd' || (i / 2 % 200), '', 'unknown', i, CASE WHEN i % 2 = 0 THEN i END, i, i,"
                    f" 1, '', '', CASE WHEN i % 2 = 0 THEN '{status.url}/' || i END, 0, NULL, 0, 0,"
                    " 0, NULL, NULL, NULL FROM n")
        proxy.start()
        eventually(lambda: proxy.status()["ledger"]["unknown"] == records
                   and len(status.requests) >= 200)
        seconds = max(5, records // 19000)  # Two counts of them.
        before = _cpu_seconds(proxy.process.pid)
        time.sleep(seconds)
        share = (_cpu_seconds(proxy.process.pid) - before) / seconds
        up = proxy.metric("respite_ledger_up") == 1
        proxy.process.stop()
        return judge(f"{share:.2%} of a core (under 2%), after {len(status.requests)} queries",
                     share < 0.02 and up and len(status.requests) == 200)


def idle(options: argparse.Namespace) -> bool:
    """the CPU of an idle proxy with 200 dependencies and a million unknown records"""
    print(f"{options.records} unknown records on SQLite, then on PostgreSQL", flush=True)
    with workplace() as programs, Postgres() as postgres:
        return all([_idle(programs, ledger, options.records)
                    for ledger in (os.path.join(programs.folder, "keys.db"), postgres.url)])


def main() -> int:
    parts: dict[str, Callable[[argparse.Namespace], bool]] = {
        part.__name__: part for part in (growth, distance, idle)}
    parser = argparse.ArgumentParser(
        "bench/ledger/run", description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"{name:10}{part.__doc__}" for name, part in parts.items()))
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--ms", type=int, default=20, help="distance: the round trip (20)")
    parser.add_argument("--seconds", type=int, default=4, help="distance: at each rate (4)")
    parser.add_argument("--pooler", action="store_true", help="distance: through PgBouncer")
    parser.add_argument("--records", type=int, default=1_000_000, help="idle: how many")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    return int(not all([parts[name](options) for name in options.parts or parts]))


if __name__ == "__main__":
    sys.exit(main())
