"""One way to look into a ledger, whichever database holds it."""

import contextlib
import sqlite3
from typing import Iterator

from .postgres import open_transaction, psql

RECORDS = "respite_records"


def is_postgres(location: str) -> bool:
    return location.startswith("postgresql://")


def sql(location: str, statement: str) -> list[list[str]]:
    """Runs and commits one statement. Values come back as text, and NULL as an empty string."""
    if is_postgres(location):
        return psql(location, statement)
    with contextlib.closing(sqlite3.connect(location, 30, isolation_level=None)) as database:
        return [["" if value is None else str(value) for value in row]
                for row in database.execute(statement)]


@contextlib.contextmanager
def write_lock(location: str) -> Iterator[None]:
    """Keeps everyone else from writing records, as a long transaction of somebody's would."""
    if is_postgres(location):
        with open_transaction(location, f"LOCK TABLE {RECORDS} IN EXCLUSIVE MODE"):
            yield
        return
    with contextlib.closing(sqlite3.connect(location, 30, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def states(location: str) -> dict[str, str]:
    """The state of each key's record."""
    return {key: state for key, state in sql(location, f"SELECT key, state FROM {RECORDS}")}
