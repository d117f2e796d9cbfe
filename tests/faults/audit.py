"""The promises, checked against what the service really did. Each finding is one line."""

from collections import Counter
from dataclasses import dataclass
from typing import Iterable, Iterator

from .client import Histories, key_of
from .service import is_declined

# The allocator, and the page cache of a ledger that keeps growing, may take this much more.
_MEMORY_SLACK = 3 << 20
# A connection to the ledger or to the status endpoint may be open at one rest and not the other.
_DESCRIPTOR_SLACK = 4


@dataclass
class Footprint:
    memory: int
    descriptors: int

    def __str__(self) -> str:
        return f"{self.memory / (1 << 20):.1f} MiB and {self.descriptors} descriptors"


def _finding(what: str, culprits: Iterable[object]) -> Iterator[str]:
    if found := list(culprits):
        yield f"{what}: {len(found)}, such as {found[:5]}"


def audit_answers(histories: Histories, effects: Counter[int]) -> Iterator[str]:
    told = {order: set(history) for order, history in histories.items()}
    yield from _finding("applied twice", (order for order in effects if effects[order] > 1))
    yield from _finding("succeeded with no effect",
                        (order for order in told if "succeeded" in told[order]
                         and not effects[order]))
    yield from _finding("only ever failed, yet applied",
                        (order for order in effects if told.get(order, set()) <= {"failed"}))
    yield from _finding("given a wrong or unlabelled answer",
                        (order for order in told if "garbled" in told[order]))


def audit_ledger(states: dict[str, str], effects: Counter[int]) -> Iterator[str]:
    yield from _finding("never reconciled", (key for key in states if states[key] != "done"))
    yield from _finding("applied with no record",
                        (order for order in effects if key_of(order) not in states))
    done = (int(key.rpartition("-")[2]) for key in states if states[key] == "done")
    yield from _finding("done with no effect",
                        (order for order in done if not effects[order] and not is_declined(order)))


def audit_footprint(before: Footprint, after: Footprint) -> Iterator[str]:
    if (after.memory > before.memory + _MEMORY_SLACK
            or after.descriptors > before.descriptors + _DESCRIPTOR_SLACK):
        yield f"the proxy grew from {before} to {after}"
