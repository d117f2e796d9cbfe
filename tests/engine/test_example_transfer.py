"""examples/transfer.c, against a real PostgreSQL."""

import signal

import pytest
from support.postgres import open_transaction, psql
from support.waiting import eventually


@pytest.fixture
def bank(postgres_url):
    psql(postgres_url, """
        CREATE TABLE accounts (name text PRIMARY KEY, balance int CHECK (balance >= 0));
        INSERT INTO accounts VALUES ('ann', 100), ('bob', 0)""")
    return postgres_url


def balances(bank):
    return [int(each) for each, in psql(bank, "SELECT balance FROM accounts ORDER BY name")]


def at_commit(bank, action):
    psql(bank, f"""
        CREATE SEQUENCE commits;
        CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN {action}; RETURN NULL; END$$;
        CREATE CONSTRAINT TRIGGER act AFTER UPDATE ON accounts INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.name = 'bob') EXECUTE FUNCTION act()""")


def test_conflicts_are_retried_past_the_budget(programs, bank):
    at_commit(bank, "IF nextval('commits') % 2 = 1 THEN RAISE serialization_failure; END IF")
    done = programs.run("example-transfer", bank, stdin="ann bob 1\n" * 40)
    assert (done.text, balances(bank)) == ("succeeded ok 2\n" * 40, [60, 40])


def test_a_refusal_is_not_retried(programs, bank):
    done = programs.run("example-transfer", bank, stdin="ann bob 101\nann eve 1\nann bob 1\n")
    assert done.text == "failed not_retryable 1\n" * 2 + "succeeded ok 1\n"
    assert balances(bank) == [99, 1]


def test_a_lost_commit_is_unknown_and_happens_once(programs, bank):
    at_commit(bank, "PERFORM pg_advisory_xact_lock(1)")
    with open_transaction(bank, "DO $$BEGIN PERFORM pg_advisory_xact_lock(1); END$$"):
        done = programs.run("example-transfer", bank, stdin="ann bob 25\n")
    assert done.text == "unknown unsafe 1\n"
    eventually(lambda: balances(bank) == [75, 25])


def test_a_signal_ends_the_retries(programs, bank):
    at_commit(bank, "PERFORM nextval('commits'); RAISE serialization_failure")
    running = programs.start("example-transfer", bank, stdin="ann bob 1\n")
    eventually(lambda: psql(bank, "SELECT is_called FROM commits") == [["t"]])
    running.signal(signal.SIGTERM)
    assert (running.wait(), running.text.split()[:2]) == (0, ["failed", "cancelled"])
