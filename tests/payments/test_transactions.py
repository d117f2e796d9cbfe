"""Runs the C tests of the in-transaction API on each database."""


def test_the_api(programs, ledger):
    process = programs.start("transaction-test", ledger)
    assert process.wait(300) == 0, process.text + process.err
