"""The proxy's admin port."""

import contextlib
import signal
import socket
import subprocess

import pytest

from support.caller import Caller, ask
from support.programs import sanitizers
from support.proxy import PATIENT, Proxy
from support.steps import Gate, answer, send
from support.waiting import eventually, in_parallel


@pytest.fixture
def running(proxy, serve):
    return proxy(serve(answer(200)).url)


@pytest.mark.parametrize("method, target, status, body", [
    ("GET", "/healthz", 200, b"ok\n"),
    ("GET", "/healthz?" + "a" * 1000, 200, b"ok\n"),
    ("HEAD", "/metrics", 200, b""),
    ("GET", "/", 404, b"try /metrics, /healthz or /status\n"),
    ("POST", "/status", 405, b"only GET and HEAD are served here\n"),
], ids=range(5))
def test_what_it_serves(running, method, target, status, body):
    with Caller(running.admin) as caller:
        response = caller.ask(method, target)
        assert (response.status, response.body, caller.rest()) == (status, body, b"")


@pytest.mark.parametrize("sent, status", [
    (b"\x16\x03\x01 hello", 400),
    (b"GET /healthz HTTP/1.1\r\nA: " + b"a" * 100_000, 431),
    (b"GET /healthz HTTP/1.0\r\n\r\n", 200),
    (b"GET /healthz HTTP/1.1\r\nContent-Length: 200000\r\n\r\n" + b"a" * 200_000, 200),
], ids=range(4))
def test_odd_requests_get_their_answer(running, sent, status):
    with Caller(running.admin) as caller:
        caller.write(sent)
        caller.socket.shutdown(socket.SHUT_WR)
        assert caller.read().status == status


def test_idle_connections_do_not_shut_a_health_check_out(running):
    with contextlib.ExitStack() as idle:
        for _ in range(200):
            idle.enter_context(Caller(running.admin))
        assert ask(running.admin, "GET", "/healthz").status == 200


def test_many_at_once(running):
    assert set(in_parallel(300, lambda _: ask(running.admin, "GET", "/status").status, 32)) == {200}


def test_on_a_unix_socket(programs, serve, socket_folder):
    admin = str(socket_folder / "admin")
    url = serve(answer(200)).url
    (socket_folder / "r.yaml").write_text(
        f"admin: unix:admin\ndependencies: {{a: {{listen: 'unix:a', url: '{url}'}}}}")
    programs.start("respite", "proxy", "-c", socket_folder / "r.yaml").wait_for_listener(admin)
    assert ask(admin, "GET", "/healthz").status == 200


def test_health_fails_while_draining(proxy, serve):
    gate = Gate()
    server = serve(send(gate, answer(200)))
    running = proxy(server.url, {"timeout.attempt": "1m"})
    with running.connect() as caller:
        caller.send()
        server.wait_for(1)
        assert running.status()["dependencies"]["api"]["limit"]["in_flight"] == 1
        running.process.signal(signal.SIGTERM)
        eventually(lambda: ask(running.admin, "GET", "/healthz").status == 503)
        assert running.status()["draining"] is True
        gate.open()
        assert caller.read().status == 200


def test_status_shows_policy_and_state(proxy, serve):
    server = serve(answer(503))
    running = proxy(server.url, {
        "retry.attempts": 1, "breaker.min_attempts": 2, "breaker.open": "1h",
        "routes": [{"prefix": "/slow", "timeout.attempt": "20s"}]})
    for _ in range(2):
        running.ask()
    status = running.status()
    api = status["dependencies"]["api"]
    assert status["ledger"] is None
    assert api["breaker"]["state"] == "open" and api["breaker"]["open_for_ms"] > 1_000_000
    assert [(each["endpoint"].endswith(str(server.port)), each["failures"])
            for each in api["endpoints"]] == [(True, 2)]
    assert api["policy"]["timeout.total"] == "2s"
    assert [(each["route"], each["policy"]["timeout.headers"]) for each in api["routes"]] == [
        ("/slow", "15s")]


def test_status_lists_unknown_records_and_no_secrets(proxy, serve):
    server = serve(answer(500))
    running = proxy(server.url, {
        "idempotency.keys": "enforce",
        "reconcile.url": server.url + "/{id}?token=hunter2",
        "reconcile.headers": ["Authorization: hunter2"],
        "routes": [{"prefix": "/${TOKEN}", "reconcile.url": server.url + "/${TOKEN}/{id}"}],
    }, top={"ledger": "keys.db"}, env={"TOKEN": "hunter2"})
    running.ask("POST", "/", {"Idempotency-Key": "k1"}, b"{}")
    eventually(lambda: running.status()["dependencies"]["api"]["unknown_records"]["count"] == 1)
    eventually(lambda: [each["key"] for each in running.status()["ledger"]["oldest_unknown"]]
               == ["k1"])
    assert "hunter2" not in str(running.status()) + running.metrics() + running.process.err


def test_prometheus_accepts_the_metrics(running):
    running.ask()
    assert running.metric("respite_proxy_draining") == 0
    assert running.metric("respite_calls_total", outcome="succeeded") == 1
    subprocess.run(["promtool", "check", "metrics"], input=running.metrics().encode(), check=True)


def many(programs, url, count, routes, prefix="d"):
    settings = {"url": url, "listen": "127.0.0.1:0",
                "routes": [{"prefix": f"/{n}/"} for n in range(routes)]}
    return Proxy(programs, {"api": {"url": url},
                            **{f"{prefix}{n}": settings for n in range(count)}}, PATIENT)


def test_a_large_status_goes_at_its_readers_pace_and_holds_nobody_up(programs, serve):
    running = many(programs, serve(answer()).url, 40, 20).start()
    with Caller(running.admin) as reader, Caller(running.admin) as quitter:
        for each in (reader, quitter):
            each.send("GET", "/status")
        head = reader.read_head()
        quitter.read_head()
        quitter.close()
        assert (running.ask().status, ask(running.admin, "GET", "/healthz").status) == (200, 200)
        assert running.metric("respite_calls_total", outcome="succeeded") == 1
        running.dependencies = {"api": running.dependencies["api"]}
        running.reload()
        running.process.wait_for_err("reloaded")
        head.read_body(reader.stream)
    assert head.headers["Transfer-Encoding"] == "chunked"
    shown = head.json()["dependencies"]
    assert [len(each["routes"]) for each in shown.values()] == [0] + [20] * 40


def test_dependencies_that_a_reload_removes_are_freed(programs, serve):
    """Each takes several kilobytes, so 3,000 that were kept until the exit would show."""
    url = serve(answer()).url
    running = many(programs, url, 100, 0).start()

    def replace_all(turn):
        running.dependencies = many(programs, url, 100, 0, f"r{turn}-").dependencies
        running.reload()
        eventually(lambda: running.process.err.count("reloaded") > turn)
        return running.process.memory()
    sizes = [replace_all(turn) for turn in range(3 if sanitizers() else 40)]
    assert {name.split("-")[0] for name in running.status()["dependencies"]} == {
        "api", f"r{len(sizes) - 1}"}
    assert sanitizers() or sizes[-1] - sizes[9] < 4 << 20


def test_status_and_log_say_why_calls_are_refused(sidecar, serve):
    gate = Gate()
    server = serve(send(gate, answer()))
    running = sidecar(server.url, {"routes": [
        {"prefix": "/one", "limit.concurrency": 1, "limit.queue": 0}, {"prefix": "/rest"}]})
    assert running.status()["dependencies"]["api"]["refusing"] is None
    with running.connect() as first:
        first.send("GET", "/one")
        server.wait_for()
        assert running.ask("GET", "/one").ending[2] == "overload"
        one, rest = running.status()["dependencies"]["api"]["routes"]
        gate.open()
    assert (one["refusing"]["cause"], one["limit"]["current"]) == ("concurrency", 1)
    assert rest.keys() == {"route", "policy"}
    running.process.wait_for_err(f"api, route /one: refusing calls: {one['refusing']['detail']}")


def test_it_starts_and_serves_reads_while_postgresql_is_down(sidecar, serve, fragile_postgres):
    fragile_postgres.stop()
    running = sidecar(serve(answer()).url, {"idempotency.keys": "enforce", "timeout.ledger": "1s"},
                      {"ledger": fragile_postgres.url})

    def write():
        return running.ask("POST", "/", {"Idempotency-Key": "k"}, "x")
    assert "\nrespite_ledger_up 0\n" in running.metrics()
    assert (running.ask().status, write().ending[:3]) == (200, (503, "failed", "ledger"))
    assert ask(running.admin, "GET", "/healthz").status == 200
    fragile_postgres.start()
    eventually(lambda: running.metric("respite_ledger_up") == 1)
    eventually(lambda: write().status == 200)
