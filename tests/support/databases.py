"""One way to look into a ledger, whichever database holds it."""

import contextlib
import sqlite3

from .postgres import psql


def is_postgres(location: str) -> bool:
    return location.startswith("postgresql://")


def sql(location: str, statement: str) -> list[list[str]]:
    """Runs and commits one statement. Values come back as text, and NULL as an empty string."""
    if is_postgres(location):
        return psql(location, statement)
    with contextlib.closing(sqlite3.connect(location, 30, isolation_level=None)) as database:
        return [["" if value is None else str(value) for value in row]
                for row in database.execute(statement)]
