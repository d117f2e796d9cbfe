"""A fault at every step of claim, send and settle: never two effects, never a false "failed"."""

import itertools
import os
import signal
import socket
import threading
from urllib.parse import urlsplit

import pytest

from support.ledger_user import FAILED, UNKNOWN, User
from support.databases import sql, write_lock
from support.programs import built
from support.steps import Gate, answer, hang_up, send
from support.waiting import eventually


def fault(kind, step):
    return {"LD_PRELOAD": str(built("ledger-faults.so")), "FAULT": kind, "FAULT_AT": str(step)}


def effects(server, key):
    return sum(each.whole and each.headers["Idempotency-Key"] == key for each in server.requests)


def at_every_step(user, server, kind, prepare=lambda: None):
    """Pays once with the fault and once without, for each step. Returns the pairs of exit codes."""
    seen = set()
    for step in itertools.count(1):
        prepare()
        key = f"k{step}"
        first = user.pay(server.url, key, env=fault(kind, step))
        if "fault injected" not in first.err:
            assert first.code == 0, first
            return seen
        eventually(lambda: len(server.ended) == server.connections)
        if first.code == FAILED:
            assert effects(server, key) == 0 and "ledger" in first.err, first
        elif first.code == 0:
            assert effects(server, key) == 1, first
        second = user.pay(server.url, key)
        assert effects(server, key) <= 1, (step, first, second)
        assert second.code == UNKNOWN or (second.text, effects(server, key)) == ("made", 1), second
        seen.add((first.code, second.code))


@pytest.fixture
def service(serve):
    return serve(answer(201, "kept"), answer(201, "made"))


@pytest.mark.parametrize("kind", ["kill-before", "kill-after"])
def test_a_crash_at_every_step(programs, ledger, service, kind):
    user = User(programs, ledger)
    user.pay(service.url, "earlier")
    killed = -signal.SIGKILL
    assert at_every_step(user, service, kind) == {(killed, 0), (killed, UNKNOWN)}
    assert user.pay(service.url, "earlier").text == "kept"


def test_a_crash_at_every_step_of_creating_a_file(programs, serve, tmp_path):
    user, server = User(programs, "keys.db"), serve(answer(201, "made"))

    def start_afresh():
        for file in tmp_path.iterdir():
            file.unlink()
    assert (-signal.SIGKILL, 0) in at_every_step(user, server, "kill-after", start_afresh)


def test_a_failed_write_or_sync_at_every_step(programs, service):
    user = User(programs, "keys.db")
    user.pay(service.url, "earlier")
    assert at_every_step(user, service, "io-error") == {(FAILED, 0), (0, 0)}
    assert user.pay(service.url, "earlier").text == "kept"
    assert sql(str(programs.folder / "keys.db"), "PRAGMA integrity_check") == [["ok"]]


def test_a_connection_cut_at_every_step(programs, postgres_url, service):
    user = User(programs, postgres_url)
    user.pay(service.url, "earlier")
    # The one cut that leaves anything unknown is that of the request itself.
    assert at_every_step(user, service, "cut") <= {(0, 0), (FAILED, 0), (UNKNOWN, UNKNOWN)}
    assert len(user.states("--state=unknown")) == 1 and user.states("--state=in_flight") == {}


def test_a_disk_that_fills_at_every_step(programs, service, tmp_path):
    """Each run has a file to itself, since those that owe an answer try for five seconds."""
    User(programs, "seed.db").pay(service.url, "earlier")
    seed = (tmp_path / "seed.db").read_bytes()
    runs = []
    for step in range(1, 60):
        (tmp_path / f"{step}.db").write_bytes(seed)
        user = User(programs, f"{step}.db")
        runs.append((user, f"k{step}",
                     user.begin_paying(service.url, f"k{step}", env=fault("full", step))))
    seen = set()
    for user, key, first in runs:
        assert (first.wait(), effects(service, key)) in [(FAILED, 0), (0, 1)], first
        second = user.pay(service.url, key)
        assert effects(service, key) <= 1 and second.code in (0, UNKNOWN)
        if first.code == FAILED or second.code == UNKNOWN:
            assert "full" in first.err or "No space" in first.err, first
        assert user.states()["earlier"] == "done"
        seen.add((first.code, second.code))
    assert seen >= {(FAILED, 0), (0, UNKNOWN), (0, 0)}
    assert "fault injected" not in runs[-1][2].err


def test_a_disk_that_hangs_does_not_hang_the_call(programs, service):
    user = User(programs, "keys.db")
    user.pay(service.url, "earlier")
    done = user.pay(service.url, "k", "--timeout.ledger=200ms", env=fault("hang", 10))
    assert (done.code, effects(service, "k")) == (FAILED, 0) and "in time" in done.err


def test_a_locked_ledger_refuses_new_keys_and_still_replays(programs, ledger, service):
    user = User(programs, ledger)
    user.pay(service.url, "earlier")
    with write_lock(ledger):
        refused = user.pay(service.url, "k", "--timeout.ledger=300ms")
        assert user.pay(service.url, "earlier").text == "kept"
    assert (refused.code, effects(service, "k")) == (FAILED, 0) and "ledger" in refused.err
    assert user.pay(service.url, "k").text == "made"


@pytest.mark.parametrize("start", [0, 100, 4096], ids=["header", "schema", "records"])
def test_a_damaged_file_is_named_and_left_as_it_is(programs, service, tmp_path, start):
    user, file = User(programs, "keys.db"), tmp_path / "keys.db"
    user.pay(service.url, "earlier")
    damaged = file.read_bytes()[:start].ljust(file.stat().st_size, b"\xa5")
    file.write_bytes(damaged)
    for done in (user.pay(service.url, "earlier"), user.run("list")):
        assert done.code == FAILED and "keys.db" in done.err and "damaged" in done.err
    assert (len(service.requests), file.read_bytes()) == (1, damaged)


def test_a_file_that_vanishes_is_not_made_anew(serve, sidecar, tmp_path):
    server = serve(answer(201))
    proxy = sidecar(server.url, {"idempotency.keys": "enforce"}, {"ledger": "keys.db"})

    def pay(key):
        return proxy.ask("POST", "/", {"Idempotency-Key": key}, "x").status
    assert pay("k") == 201
    os.rename(tmp_path / "keys.db", tmp_path / "moved.db")
    assert [pay("k"), pay("new")] == [503, 503] and not (tmp_path / "keys.db").exists()
    os.rename(tmp_path / "moved.db", tmp_path / "keys.db")
    assert [pay("k"), pay("new"), len(server.requests)] == [201, 201, 2]


class Relay:
    """Stands before PostgreSQL, and hangs up in place of passing on its nth `mark`.

    It then turns connections away until `open` is set.
    """

    def __init__(self, url, nth, mark):
        self.open, self.cut = threading.Event(), threading.Event()
        self._marks, self._nth, self._mark = itertools.count(1), nth, mark
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        self.url = url.replace(f":{self._port}/", f":{port}/")
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        while True:
            try:
                near = self._listener.accept()[0]
            except OSError:
                return
            if self.cut.is_set() and not self.open.is_set():
                near.close()
                continue
            far = socket.create_connection(("127.0.0.1", self._port))
            for ends in ((near, far, False), (far, near, True)):
                threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink, from_server):
        try:
            while data := source.recv(65536):
                if from_server and self._mark in data and next(self._marks) == self._nth:
                    self.cut.set()
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
        except OSError:
            pass


@pytest.fixture
def relay(programs, postgres_url, service):
    User(programs, postgres_url).pay(service.url, "earlier")
    relays = []

    def start(nth, mark=b"COMMIT\0"):
        relays.append(Relay(postgres_url, nth, mark))
        return relays[-1]
    yield start
    for each in relays:
        each.close()


@pytest.mark.parametrize("nth", [1, 2], ids=["claim", "answer"])
def test_a_commit_in_doubt_is_read_back(programs, relay, service, nth):
    flaky = relay(nth)
    user = User(programs, flaky.url)
    call = user.begin_paying(service.url)
    assert flaky.cut.wait(30)
    flaky.open.set()
    assert (call.wait(), call.text, "ledger" in call.err) == (0, "made", False), call
    assert (user.states()["k"], effects(service, "k")) == ("done", 1)


def test_a_claim_left_in_doubt_is_withdrawn(relay, service, sidecar, postgres_url):
    """The proxy commits its chores too, so a notice from the server marks the claim's commit."""
    flaky = relay(1, b"key taken")
    proxy = sidecar(service.url, {"idempotency.keys": "enforce", "timeout.ledger": "2s"},
                    {"ledger": flaky.url})
    sql(postgres_url, "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS"
                      " $$BEGIN RAISE NOTICE 'key taken'; RETURN NULL; END$$;"
                      " CREATE CONSTRAINT TRIGGER note AFTER INSERT ON respite_records"
                      " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()")
    refused = proxy.ask("POST", "/", {"Idempotency-Key": "k"}, "x")
    assert refused.ending == (503, "failed", "ledger", 0)
    held = "SELECT state FROM respite_records WHERE key = 'k'"
    assert sql(postgres_url, held) == [["in_flight"]]
    assert eventually(lambda: proxy.status()["ledger"]["unwritten"]) == 1
    flaky.open.set()
    eventually(lambda: sql(postgres_url, held) == [])
    assert effects(service, "k") == 0


def test_a_resolution_in_doubt_is_reported_as_done(programs, relay, serve, postgres_url):
    User(programs, postgres_url).pay(serve(hang_up).url)
    flaky = relay(1)
    flaky.open.set()
    user = User(programs, flaky.url)
    assert user.run("resolve", "k", "--applied").code == 0 and flaky.cut.is_set()
    assert user.states()["k"] == "done"


def test_an_answer_outlasts_a_crash_of_the_database(programs, fragile_postgres, serve):
    gate = Gate()
    server = serve(send(gate, answer(201, "made")))
    user = User(programs, fragile_postgres.url)
    call = user.begin_paying(server.url)
    server.wait_for()
    fragile_postgres.crash()
    fragile_postgres.start()
    gate.open()
    assert (call.wait(), user.pay(server.url).text, len(server.requests)) == (0, "made", 1)
