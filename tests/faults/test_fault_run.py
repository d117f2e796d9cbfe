"""A short fault run, and proof that it can fail. `tests/faults/run` is the full one."""

from collections import Counter

import pytest

from faults.audit import Footprint, audit_answers, audit_footprint, audit_ledger
from faults.main import perform


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_every_promise_holds(database):
    assert perform(database, operations=3000, faults=22, seed=1) == []


def test_every_promise_holds_over_http2():
    assert perform("sqlite", operations=1000, faults=8, seed=1, protocol="http2") == []


@pytest.mark.parametrize("database, sabotage", [("sqlite", "forget-claims"),
                                                ("postgresql", "free-unknown")])
def test_without_the_ledgers_guard_customers_pay_twice(database, sabotage):
    findings = perform(database, operations=1500, faults=8, seed=1, sabotage=sabotage)
    assert any(finding.startswith("applied twice") for finding in findings)


def test_the_audit_sees_each_kind_of_breach():
    histories = {1: ["succeeded"], 2: ["succeeded"], 3: ["failed"], 4: ["garbled"]}
    effects = Counter({1: 2, 3: 1})
    findings = [*audit_answers(histories, effects),
                *audit_ledger({"order-1": "unknown", "order-2": "done"}, effects)]
    assert [finding.split("such as ")[1] for finding in findings] == [
        "[1]", "[2]", "[3]", "[4]", "['order-1']", "[3]", "[2]"]
    for after, count in [(Footprint(9 << 20, 20), 1), (Footprint(0, 30), 1), (Footprint(0, 20), 0)]:
        assert len(list(audit_footprint(Footprint(0, 20), after))) == count
