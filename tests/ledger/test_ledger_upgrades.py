"""Release 0.1.0 beside this one, on one ledger."""

import shutil
from pathlib import Path

import pytest

from support.databases import RECORDS, is_postgres, sql, states
from support.ledger_user import User
from support.postgres import open_transaction
from support.proxy import PATIENT, Proxy
from support.released import released_tree
from support.steps import answer, chunked, hang_up
from support.waiting import eventually, in_parallel

FORMAT_1 = Path(__file__).with_name("format1")
ENFORCE = {"idempotency.keys": "enforce"}
INDEXES = {"respite_records_to_ask", "respite_records_unknown", "respite_records_oldest"}


class ReleasedProxy(Proxy):
    def launch(self):
        self.process = self._programs.start(released_tree() / "build/bin/respite", "proxy", "-c",
                                            self.file)
        return self.process


def pay(proxy, key, body='{"a":1,"b":2}'):
    return proxy.ask("POST", "/", {"Idempotency-Key": key, "Content-Type": "application/json"},
                     body)


def expire(ledger, key):
    sql(ledger, f"UPDATE {RECORDS} SET due_at = 1 WHERE key = '{key}'")


def indexes(ledger):
    listing = ("SELECT indexrelid::regclass FROM pg_index WHERE indisvalid" if is_postgres(ledger)
               else "SELECT name FROM sqlite_master")
    return INDEXES & {name for name, in sql(ledger, listing)}


@pytest.fixture
def start(programs, ledger, serve):
    server = serve(lambda exchange: answer(201, str(len(server.requests)))(exchange))

    def start(kind):
        return kind(programs, {"pay": {"url": server.url, **ENFORCE}},
                    {**PATIENT, "ledger": ledger}).start()
    start.server = server
    return start


def test_an_upgrade_rolls_forward_and_back(start, ledger):
    old = start(ReleasedProxy)
    assert pay(old, "before").body == b"1"
    new = start(Proxy)
    assert (pay(new, "new").body, pay(old, "old").body) == (b"2", b"3")
    eventually(lambda: indexes(ledger) == INDEXES)
    assert old.process.stop() == 0
    old.start()
    for proxy in (old, new):
        assert [pay(proxy, key).body for key in ("before", "new", "old")] == [b"1", b"2", b"3"]
    reordered = '{"b":2,"a":1}'
    assert [pay(new, "new", reordered).status, pay(new, "old", reordered).status,
            pay(old, "new", reordered).status] == [201, 422, 422]

    raced = in_parallel(80, lambda n: pay((old, new)[n % 2], f"k{n // 4}").status, threads=8)
    assert set(raced) <= {201, 409} and len(start.server.requests) == 3 + 20

    start.server.script(chunked("made", status=201, trailers={"X-Sum": "7"}), hang_up)
    pay(new, "trailers")
    assert (pay(old, "trailers").body, pay(new, "trailers").trailers["X-Sum"]) == (b"made", "7")
    assert [pay(old, "lost").status, pay(new, "lost").status] == [502, 502]


def test_a_row_that_the_release_reuses_keeps_no_old_fingerprint(programs, ledger, serve):
    """Commands and not proxies, which would purge the row before it could be reused."""
    server = serve(answer(201, "first"), answer(201, "second"), answer(201, "third"))

    def call(program, body):
        return programs.run(program, "call", "--idempotency.keys=enforce", "--ledger", ledger,
                            "--dependency=pay", "--timeout.ledger=30s", "--key=k", "--json", body,
                            server.url)
    released = released_tree() / "build/bin/respite"
    assert call("respite", '{"amount":1}').text == "first"
    expire(ledger, "k")
    assert call(released, '{"amount":700}').text == "second"
    assert sql(ledger, f"SELECT count(content) FROM {RECORDS}") == [["1"]]
    assert call("respite", '{"amount":1}').json()["status"] == 422
    assert call("respite", '{"amount":700}').text == "second"
    expire(ledger, "k")
    assert call("respite", '{"amount":3}').text == "third"
    assert call(released, '{"amount":3}').text == "third"
    assert call("respite", '{ "amount": 3 }').text == "third"


def test_a_key_that_expires_is_reused_by_the_other_proxy(start, ledger):
    proxies = [start(ReleasedProxy), start(Proxy)]
    for n in range(1, 4):
        first, second = proxies[n % 2], proxies[1 - n % 2]
        assert [pay(each, "k", f"[{n}]").body for each in (first, second)] == [b"%d" % n] * 2
        assert pay(proxies[1], "k", f"[ {n - 1} ]").status == 422
        expire(ledger, "k")


def restore_format_1(ledger):
    if is_postgres(ledger):
        sql(ledger, (FORMAT_1 / "postgresql.sql").read_text())
    else:
        shutil.copy(FORMAT_1 / "sqlite.db", ledger)


def test_steps_only_add_and_later_ones_are_harmless(programs, ledger, serve):
    restore_format_1(ledger)
    before = sql(ledger, f"SELECT * FROM {RECORDS} ORDER BY key")
    user = User(programs, ledger)
    racing = [programs.start("respite", "ledger", "list", "--ledger", ledger,
                             "--timeout.ledger=30s") for _ in range(3)]
    assert [each.wait() for each in racing] == [0] * 3, racing
    assert sql(ledger, f"SELECT * FROM {RECORDS} ORDER BY key") == [[*row, "", ""]
                                                                    for row in before]
    assert sql(ledger, "SELECT * FROM respite_format, respite_steps") == [["1", "1"]]
    sql(ledger, "INSERT INTO respite_steps VALUES (2)")
    sql(ledger, f"ALTER TABLE {RECORDS} ADD COLUMN later TEXT")
    assert user.pay(serve(answer(201)).url, "new").code == 0


def test_a_role_that_cannot_upgrade_can_still_look(programs, postgres_url, serve):
    restore_format_1(postgres_url)
    role = "user_of_" + postgres_url.rpartition("/")[2]
    sql(postgres_url, f"CREATE ROLE {role} LOGIN; "
                      f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    user = User(programs, postgres_url.replace("respite@", f"{role}@"))
    assert user.run("show", "lost", "--json").json()[0]["history"] == []
    refused = user.pay(serve(answer(201)).url, "new")
    assert refused.code == 1 and "cannot add" in refused.err and "owner" in refused.err


def test_an_upgrade_outwaits_a_transaction_and_mends_an_index(sidecar, postgres_url, serve):
    restore_format_1(postgres_url)
    sql(postgres_url, f"CREATE INDEX respite_records_oldest ON {RECORDS} (route);"
                      " UPDATE pg_index SET indisvalid = false"
                      " WHERE indexrelid = 'respite_records_oldest'::regclass")
    with open_transaction(postgres_url, f"SELECT 1 FROM {RECORDS} WHERE false"):
        proxy = sidecar(serve(answer(201)).url, ENFORCE, {"ledger": postgres_url})
        assert proxy.metric("respite_ledger_up") == 0
        assert len(states(postgres_url)) == 6
    eventually(lambda: indexes(postgres_url) == INDEXES)
    assert pay(proxy, "new").status == 201
