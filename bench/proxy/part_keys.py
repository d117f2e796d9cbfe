"""`keys: enforce` with full durability, against what the database does with a commit a row."""

import contextlib
import itertools
import os
import re
import sqlite3
import statistics
import subprocess
import time
from typing import Callable

from support.databases import RECORDS, sql
from support.postgres import Postgres

from contenders import respite, service
from rig import Rig, installed, note, summarise

_NEVER_REPEAT = 1 << 40
_REPLAYED_KEYS = 200


def on_sqlite(rig: Rig) -> None:
    """new keys and replays a second on SQLite, at 64 connections"""
    ledger = str(rig.folder / "keys.db")
    with contextlib.closing(sqlite3.connect(ledger, isolation_level=None)) as watcher:
        # data_version changes whenever another connection commits a change.
        ratio = _measure(rig, ledger, lambda: _sqlite_commits(rig),
                         lambda: watcher.execute("PRAGMA data_version").fetchall())
    rig.at_least("new keys over one-row commits", ratio, 3)


def on_postgresql(rig: Rig) -> None:
    """new keys and replays a second on PostgreSQL, at 64 connections"""
    with Postgres(durable=True) as postgres:
        sql(postgres.url, "CREATE TABLE plain (key uuid PRIMARY KEY, value text)")
        # Any write to a row, a lock included, changes one of these system columns.
        versions = f"SELECT count(*), sum(hashtext(concat(ctid, xmin, xmax))) FROM {RECORDS}"
        ratio = _measure(rig, postgres.url, lambda: _postgres_commits(rig, postgres.url),
                         lambda: sql(postgres.url, versions))
    note(f"new keys over one client's one-row commits: {ratio:.2f}")


def _measure(rig: Rig, ledger: str, commits: Callable[[], float],
             version: Callable[[], object]) -> float:
    proxy = respite(rig, service(rig).url, {"idempotency.keys": "enforce"}, ledger=ledger)
    seeds, baseline, rounds = itertools.count(1), [], []
    for _ in range(rig.rounds):
        baseline.append(commits())
        rounds.append(rig.load(proxy, "/charges", keys=(next(seeds), _NEVER_REPEAT)))
    note(f"{'a commit a row':<28} {statistics.median(baseline):.0f}/s "
         f"({min(baseline):.0f} to {max(baseline):.0f})")
    fresh = summarise("new keys", rounds)
    summarise("new keys, 256 connections",
              [rig.load(proxy, "/charges", 256, keys=(next(seeds), _NEVER_REPEAT))])
    assert int(sql(ledger, f"SELECT count(*) FROM {RECORDS}")[0][0]) >= fresh.requests
    assert rounds[0].requests > 2 * _REPLAYED_KEYS

    # The first round's first keys again. Key 0 is new, since wrk counts from 1.
    rig.load(proxy, "/charges", connections=1, seconds=1, keys=(1, _REPLAYED_KEYS))
    time.sleep(1)
    before = version()
    summarise("replays", [rig.load(proxy, "/charges", keys=(1, _REPLAYED_KEYS))])
    rig.at_most("writes by replays", int(version() != before), 0)
    proxy.process.stop()
    return fresh.per_second / statistics.median(baseline)


def _sqlite_commits(rig: Rig) -> float:
    path = rig.folder / "plain.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as plain:
        plain.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                            "CREATE TABLE IF NOT EXISTS plain (value BLOB)")
        began, count = time.monotonic(), 0
        while (elapsed := time.monotonic() - began) < rig.seconds:
            plain.execute("INSERT INTO plain VALUES (?)", (os.urandom(100),))
            count += 1
    return count / elapsed


def _postgres_commits(rig: Rig, url: str) -> float:
    report = subprocess.run(
        [installed("pgbench"), "-n", "-M", "prepared", "-T", str(rig.seconds), "-f", "-", url],
        input="INSERT INTO plain VALUES (gen_random_uuid(), repeat('x', 100))", text=True,
        capture_output=True, check=True).stdout
    return float(re.findall(r"tps = ([\d.]+)", report)[0])
