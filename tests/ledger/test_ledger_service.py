"""The ledger under a proxy: where it runs, what it does under load, and how it reconciles."""

import json
import socket
import time

import pytest

from support.databases import RECORDS, sql, states
from support.ledger_user import UNKNOWN, User
from support.pooler import Pooler
from support.proxy import PATIENT, Proxy
from support.steps import answer, hang_up
from support.waiting import eventually, in_parallel

ENFORCE = {"idempotency.keys": "enforce"}


def pay(proxy, key="k", **options):
    return proxy.ask("POST", "/", {"Idempotency-Key": key}, "x", **options)


def add_unknown(ledger, count, dependency, url):
    """Records that are due, and have never been asked about."""
    sql(ledger, f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
                f" INSERT INTO {RECORDS} (key, dependency, scope, state, token, due_at, claimed_at,"
                " ended_at, ttl_ms, fingerprint, route, reconcile_url, reconcile_replay,"
                f" reconcile_settle_ms, queries, status) SELECT 'u' || i, '{dependency}', '',"
                f" 'unknown', i, i, 1, i, 3600000, '', '', '{url}/' || i, 0, 0, 0, 0 FROM n")


# ---- Where people run it ----

def test_through_a_pooler_nothing_is_left_in_the_session(postgres, postgres_url, serve, sidecar,
                                                         programs):
    server = serve(answer(201))
    with Pooler(postgres) as pooler:
        url = pooler.before(postgres_url)
        proxies = [sidecar(server.url, ENFORCE, {"ledger": url}) for _ in range(2)]
        answers = in_parallel(120, lambda n: pay(proxies[n % 2], f"k{n % 60}").status, threads=8)
        assert set(answers) == {201} and len(server.requests) == 60
        user = User(programs, url)
        assert user.pay(serve(hang_up).url, "lost").code == UNKNOWN
        assert user.run("resolve", "lost", "--applied").code == 0

        sql(url, "CREATE TABLE account AS SELECT 0 AS balance")
        worker = programs.run("example-worker", url, stdin="m 5\nm 5\n")
        assert (worker.text, sql(url, "TABLE account")) == ("m acknowledge\n" * 2, [["5"]])
        assert sql(url, "SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN"
                        " ('application_name', 'client_encoding') UNION SELECT name FROM"
                        " pg_prepared_statements UNION SELECT mode FROM pg_locks"
                        " WHERE locktype = 'advisory' AND pid = pg_backend_pid()") == []
        assert [proxy.process.stop() for proxy in proxies] == [0, 0]


def test_a_host_that_hangs_does_not_hide_the_next(programs, postgres_url, serve, tarpit):
    hung = f"{tarpit(connects=True).authority},{tarpit(connects=False).authority}"
    url = postgres_url.replace("@", f"@{hung},") + "?connect_timeout=600"
    assert User(programs, url).pay(serve(answer(201)).url).code == 0
    assert states(postgres_url) == {"k": "done"}


def test_a_proxy_starts_while_postgres_is_down(fragile_postgres, serve, sidecar):
    fragile_postgres.crash()
    proxy = sidecar(serve(answer(201)).url, ENFORCE, {"ledger": fragile_postgres.url})
    assert (proxy.ask().status, pay(proxy).ending) == (201, (503, "failed", "ledger", 0))
    assert proxy.status()["ledger"]["reachable"] is False
    fragile_postgres.start()
    eventually(lambda: proxy.metric("respite_ledger_up") == 1)
    assert pay(proxy).status == 201


def test_a_mistaken_url_still_stops_a_start(programs, postgres):
    proxy = Proxy(programs, {"api": {"url": "http://127.0.0.1:1", **ENFORCE}},
                  {"ledger": postgres.url_of("mistyped")})
    assert proxy.launch().wait() != 0 and "mistyped" in proxy.process.err


# ---- Under load ----

def test_long_replays_share_one_copy_and_leave_room_for_others(serve, sidecar, ledger):
    size = 6 << 20
    proxy = sidecar(serve(answer(201, b"x" * size)).url, ENFORCE,
                    {"ledger": ledger, "max_buffered": "20MiB"})
    assert [len(pay(proxy, key).body) for key in "ab"] == [size] * 2
    readers = [proxy.connect() for _ in range(30)]
    for reader in readers:
        reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        reader.send("POST", "/", {"Idempotency-Key": "a"}, "x")
    assert [reader.read_head().status for reader in readers] == [201] * 30
    assert size < proxy.status()["buffered"]["bytes"] < 2 * size

    refused = pay(proxy, "b")
    assert (refused.ending, refused.headers["Retry-After"]) == ((503, "unknown", "ledger", 0), "1")
    assert proxy.ask("POST", "/", {"Idempotency-Key": "c"}, b"y" * (1 << 20)).status == 201
    for reader in readers:
        reader.close()
    eventually(lambda: pay(proxy, "b").body == b"x" * size)
    eventually(lambda: proxy.status()["buffered"]["bytes"] < size // 2)


# ---- Reconciling ----

@pytest.mark.parametrize("status", [429, 503])
def test_a_hint_holds_one_dependencys_queries_even_past_a_reload(programs, serve, ledger, status):
    busy, well = serve(answer(status, headers={"Retry-After": "60"})), serve(answer(200))
    settings = {"url": well.url, **ENFORCE, "reconcile.interval": "20ms"}
    proxy = Proxy(programs, {"a": settings, "ab": settings}, {**PATIENT, "ledger": ledger}).start()
    add_unknown(ledger, 500, "a", busy.url)
    eventually(lambda: sql(ledger, f"SELECT 1 FROM {RECORDS} WHERE queries > 0"))
    proxy.dependencies["new"] = settings
    proxy.reload()
    eventually(lambda: "new" in proxy.status()["dependencies"])
    add_unknown(ledger, 40, "ab", well.url)
    eventually(lambda: proxy.status()["ledger"]["unknown"] == 500
               and len(well.requests) == 40)
    assert len(busy.requests) == 1
    assert proxy.metric("respite_unknown_records", dependency="a") == 500


def test_a_dead_status_endpoint_is_spared_and_the_log_is_too(serve, sidecar, tmp_path):
    dead, ledger = serve(answer(500)), str(tmp_path / "keys.db")
    proxy = sidecar(dead.url, {**ENFORCE, "reconcile.interval": "20ms", "breaker.open": "1m"},
                    {"ledger": ledger})
    add_unknown(ledger, 1000, "api", dead.url)
    proxy.process.wait_for_err("no more of these")

    def has_stopped():
        before = len(dead.requests)
        time.sleep(0.3)
        return before == len(dead.requests)
    eventually(has_stopped)
    assert len(dead.requests) < 200 and proxy.process.err.count("is still unknown") == 10


def test_a_call_asks_once_and_goes_on_from_what_it_learns(programs, ledger, serve):
    server = serve(hang_up, hang_up, answer(201, "made"))
    status = serve(answer(500), answer(404), answer(200))
    flags = [f"--reconcile.url={status.url}/{{id}}", "--reconcile.absent=404",
             "--reconcile.settle=0s", "--reconcile.headers=X-Token: t"]
    user = User(programs, ledger)
    assert [user.pay(server.url, key, *flags).code for key in "aba"] == [UNKNOWN] * 3
    assert user.pay(server.url, "a", *flags).text == "made"
    assert json.loads(user.pay(server.url, "b", *flags).text)["reconciled"] is True
    assert [each.target for each in status.requests] == ["/a", "/a", "/b"]
    assert (status.header("X-Token"), len(server.requests)) == (["t"] * 3, 3)
