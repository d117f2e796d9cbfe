"""Creating a ledger, opening an old or a foreign one, and saying why one cannot be opened."""

import shutil
import stat
from pathlib import Path

import pytest

from support.ledger_user import FAILED, UNKNOWN, User
from support.databases import is_postgres, sql
from support.ports import reserve_port
from support.steps import Gate, answer, send

FORMAT_1 = Path(__file__).with_name("format1")


def test_many_processes_create_one_ledger(programs, ledger, serve):
    user, server = User(programs, ledger), serve(answer(201))
    calls = [user.begin_paying(server.url, f"k{n % 4}", "--idempotency.wait=1m") for n in range(12)]
    assert [call.wait() for call in calls] == [0] * 12, calls
    assert len(server.requests) == 4
    assert sql(ledger, "SELECT version FROM respite_format") == [["1"]]


def test_a_file_is_private_and_holds_no_request(programs, serve, tmp_path):
    gate = Gate()
    server = serve(send(gate, answer(201, headers={"Set-Cookie": "hush"})))
    call = User(programs, "keys.db").begin_paying(
        server.url + "/hush?hush=", "k", "-u", "me:hush", "-d", "hush", "-H", "X-Tenant: hush",
        "--idempotency.scope=X-Tenant", "--reconcile.url=http://127.0.0.1/{id}",
        "--reconcile.headers=A: hush", umask=0)
    server.wait_for()
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert modes == {"keys.db": 0o600, "keys.db-wal": 0o600, "keys.db-shm": 0o600}
    gate.open()
    assert call.wait() == 0
    assert not any(b"hush" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_newer_format_is_refused(programs, ledger, serve):
    user, server = User(programs, ledger), serve(answer(201))
    user.pay(server.url, "old")
    sql(ledger, "UPDATE respite_format SET version = 2")
    for done in (user.pay(server.url, "new"), user.run("list")):
        assert done.code == FAILED and "version 2" in done.err and "upgrade" in done.err
    assert len(server.requests) == 1


def test_looking_at_another_database_leaves_it_alone(programs, ledger):
    sql(ledger, "CREATE TABLE orders (id BIGINT)")
    done = User(programs, ledger).run("list")
    assert done.code == FAILED and "holds no ledger" in done.err
    sql(ledger, "CREATE TABLE respite_format (free BIGINT)")
    assert is_postgres(ledger) or sql(ledger, "PRAGMA journal_mode") == [["delete"]]


@pytest.mark.parametrize("location", [
    "postgresql://me:hush@127.0.0.1:{port}/keys",
    "postgres://127.0.0.1:{port}/keys?password=hush",
    "postgresql://me:x@hush@127.0.0.1:{port}/keys",
    "postgresql://me:x/hush@127.0.0.1:{port}/keys",
    "postgresql://me:hush%zz@127.0.0.1:{port}/keys",
    "postgresql://me:hush@127.0.0.1:{port}/keys?colour=red",
    "postgresql://me:hush@[::1/keys",
    "postgresql:/me:hush@127.0.0.1:{port}/keys",
    "mysql://me:hush@127.0.0.1:{port}/keys",
    "host=127.0.0.1 port={port} password=hush",
    ":memory:",
    "file:keys.db?mode=memory",
    "missing/keys.db",
    ".",
])
def test_a_bad_location_sends_nothing_and_shows_no_password(programs, serve, tmp_path, location):
    user, server = User(programs, location.format(port=reserve_port())), serve(answer(201))
    for done in (user.pay(server.url), user.run("list")):
        assert done.code not in (0, UNKNOWN) and "ledger" in done.err
        assert "hush" not in done.text + done.err
    assert (server.requests, list(tmp_path.iterdir())) == ([], [])


def test_a_server_that_never_answers_costs_one_timeout(programs, serve, tarpit):
    url = f"postgresql://{tarpit(connects=True).authority}/keys?connect_timeout=600"
    done = User(programs, url).pay(serve(answer(201)).url, "k", "--timeout.ledger=200ms")
    assert done.code == FAILED and "in time" in done.err


def test_a_ledger_of_format_1_opens_whole(programs, ledger, serve):
    """The files in format1/ were written by release 0.1.0, and must never change."""
    if is_postgres(ledger):
        sql(ledger, (FORMAT_1 / "postgresql.sql").read_text())
    else:
        shutil.copy(FORMAT_1 / "sqlite.db", ledger)
    user, server = User(programs, ledger), serve(answer(201, "new"))
    assert user.states() == {"done": "done", "scoped": "done", "too long": "done",
                             "error": "unknown", "lost": "unknown", "lapsed": "unknown"}

    replay = user.pay(server.url, "done", "-i", "-u", "me:secret")
    assert replay.code == 0 and replay.out.endswith(b"\r\n\r\n\0\xffmade")
    assert b"201" in replay.out and b"Location: /charges/1\r\n" in replay.out
    assert user.pay(server.url, "done", "-u", "you:secret").json()["status"] == 422
    tenant = ["--idempotency.scope=X-Tenant", "-H", "X-Tenant: a"]
    assert user.pay(server.url, "scoped", *tenant).text == "for a"
    assert user.pay(server.url, "too long").json()["status"] == 410
    assert user.pay(server.url, "error").text == "oops"
    assert user.pay(server.url, "lapsed").json()["status"] == 502
    assert server.requests == []

    assert user.run("show", "lost", "--json").json()[0]["reconcile_url"] == "http://127.0.0.1/7"
    sql(ledger, f"UPDATE respite_records SET reconcile_url = '{serve(answer(410)).url}/7'"
                " WHERE key = 'lost'")
    assert user.run("reconcile", "lost").code == 0
    assert user.pay(server.url, "lost").text == "new"
