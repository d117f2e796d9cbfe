"""The ledger's C suites, on both databases."""

from support.programs import sanitizers


def test_store(programs, ledger):
    # ThreadSanitizer cannot start a thread in the child of a process that has several.
    skipped = ["*fork*"] if "thread" in sanitizers() else []
    suite = programs.start("ledger-store-test", ledger, *skipped)
    assert suite.wait(240) == 0, suite.text + suite.err


def test_each_allocation_failing(programs, ledger):
    suite = programs.start("ledger-memory-test", ledger)
    assert suite.wait(240) == 0, suite.text + suite.err
