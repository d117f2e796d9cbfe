"""Gives bench-ledger two empty ledgers on each kind of database, with every commit synced."""

import subprocess
import sys
import tempfile

from support.postgres import Postgres
from support.programs import BUILD, built


def measure(title: str, small: str, large: str) -> int:
    print(title, flush=True)
    return subprocess.run([built("bench-ledger"), small, large]).returncode


def main() -> int:
    # In the build, because /tmp may be memory, where a commit costs nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        status = measure("SQLite", f"{folder}/small.db", f"{folder}/large.db")
    with Postgres(durable=True) as postgres:
        return measure("PostgreSQL", postgres.new_database(), postgres.new_database()) or status


if __name__ == "__main__":
    sys.exit(main())
