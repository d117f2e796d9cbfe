"""`respite ledger`, on both databases."""

import json
import os
import pwd
import socket

import pytest

from support.ledger_user import FAILED, UNKNOWN, USAGE, User
from support.databases import sql
from support.ports import refused_url
from support.steps import answer, hang_up, silence


@pytest.fixture
def user(programs, ledger):
    return User(programs, ledger)


def let_a_week_pass(ledger):
    sql(ledger, "UPDATE respite_records SET due_at = due_at - 604800000,"
                " ended_at = ended_at - 604800000")


def test_list_and_show(user, serve):
    server = serve(answer(201, "made"), answer(503), silence)
    user.pay(server.url, "paid")
    user.pay(server.url, "it's \"odd\"", "--reconcile.url=http://127.0.0.1/{id}?token=hush")
    user.begin_paying(server.url, "slow")
    server.wait_for(3)

    rows = [line.split("  ")[0] for line in user.run("list").text.splitlines()]
    assert rows == ["KEY", "it's \"odd\"", "paid", "slow"]
    assert [(each["dependency"], each["state"], each["status"]) for each in user.records()] == [
        ("pay", "unknown", 503), ("pay", "done", 201), ("pay", "in_flight", None)]
    assert user.states("--state", "in_flight") == {"slow": "in_flight"}
    assert user.records("--dependency", "other") == []

    shown = user.run("show", "it's \"odd\"").text
    assert "unknown" in shown and "http://127.0.0.1/it%27s%20%22odd%22?..." in shown
    assert "hush" not in shown + json.dumps(user.records())
    assert user.run("show", "paid", "--json").json()[0]["expires_at"].endswith("Z")
    missing = user.run("show", "nothing")
    assert (missing.code, missing.out) == (FAILED, b"") and "nothing" in missing.err

    let_a_week_pass(user.ledger)
    assert user.states("--state", "unknown") == {"it's \"odd\"": "unknown", "slow": "unknown"}
    assert user.run("purge").text == "purged 1 expired record\n"
    assert sql(user.ledger, "SELECT count(*) FROM respite_records") == [["2"]]


def test_a_ledgers_text_does_not_steer_the_terminal(user, serve):
    user.pay(serve(hang_up).url)
    sql(user.ledger, "UPDATE respite_records SET dependency = 'a\x1b[2J\x9bé'")
    for output in (user.run("list"), user.run("show", "k"), user.run("reconcile")):
        assert "a?[2J?é" in output.text
    assert user.records()[0]["dependency"] == "a\x1b[2J\x9bé"


def test_resolve(user, serve):
    server = serve(hang_up, hang_up, answer(201, "made"))
    assert [user.pay(server.url, key).code for key in ("yes", "-no")] == [UNKNOWN, UNKNOWN]
    assert user.run("resolve", "yes", "--applied").code == 0
    assert user.run("resolve", "--not-applied", "--", "-no").code == 0
    assert user.pay(server.url, "yes").json() == {"outcome": "succeeded", "reconciled": True}
    assert (user.pay(server.url, "-no").text, len(server.requests)) == ("made", 3)

    again = user.run("resolve", "yes", "--not-applied")
    assert again.code == FAILED and "done" in again.err
    assert user.run("resolve", "nothing", "--applied").code == FAILED
    assert [user.run("reconcile", key).code for key in ("yes", "nothing")] == [0, FAILED]
    assert user.states() == {"yes": "done", "-no": "done"}


def test_a_resolution_leaves_a_history_until_the_ttl(user, serve):
    server = serve(hang_up)
    why = "the bank's \"no\" \u00e9\x1b[2J"
    user.pay(server.url)
    for bad in ("x" * 1001, "\udcff"):
        assert user.run("resolve", "k", "--not-applied", "--why", bad).code == FAILED
    assert user.run("resolve", "k", "--not-applied", "--why", why).code == 0
    free, = user.run("show", "k", "--json").json()
    assert (free["state"], user.records()) == ("free", [])
    assert "\x1b" not in (shown := user.run("show", "k").text) and "the bank's" in shown

    user.pay(server.url)
    assert user.run("resolve", "k", "--applied").code == 0
    done, = user.run("show", "k", "--json").json()
    assert [(each["action"], each["why"]) for each in done["history"]] == [
        ("not-applied", why), ("applied", None)]
    assert done["history"][0]["by"] == f"{pwd.getpwuid(os.getuid()).pw_name}@{socket.gethostname()}"
    assert done["claimed_at"] <= done["history"][1]["at"] < done["expires_at"]
    assert user.run("show", "k", "--dependency=other").code == FAILED

    sql(user.ledger, "UPDATE respite_history SET expires_at = expires_at - 86400000")
    assert user.run("show", "k", "--json").json()[0]["history"] == []
    assert (user.run("purge").code, sql(user.ledger, "SELECT * FROM respite_history")) == (0, [])


def test_resolve_asks_which_and_takes_what_list_prints(user, serve):
    server = serve(hang_up)
    scoped = ["--idempotency.scope=X-Tenant"]
    for flags in ([], ["--dependency=other"], [*scoped, "-H", "X-Tenant: tenant-a"],
                  [*scoped, "-H", "X-Tenant: tenant-b"]):
        user.pay(server.url, "k", *flags)
    unsure = user.run("resolve", "k", "--applied")
    assert unsure.code == USAGE and "--scope" in unsure.err and unsure.err.count("unknown") == 4
    assert "tenant-" not in str(sql(user.ledger, "SELECT * FROM respite_records"))

    assert user.run("resolve", "k", "--not-applied", "--dependency=other").code == 0
    assert user.run("resolve", "k", "--not-applied", "--scope=tenant-a").code == 0
    listed = [line.split()[2] for line in user.run("list").text.splitlines()[1:]]
    assert len(listed) == 2
    for left, scope in enumerate(listed):
        assert len(user.records()) == 2 - left
        assert user.run("resolve", "k", "--not-applied", "--scope", scope).code == 0
    assert user.records() == []


@pytest.mark.parametrize("step, code, state", [
    (answer(204), 0, "done"),
    (answer(404), 0, None),
    (answer(410), UNKNOWN, "unknown"),
    (answer(503), UNKNOWN, "unknown"),
    (answer(302, headers={"Location": "/login"}), UNKNOWN, "unknown"),
    (hang_up, UNKNOWN, "unknown"),
], ids=["204", "404", "410", "503", "302", "nothing"])
def test_reconcile_asks_once(user, serve, step, code, state):
    status = serve(step, answer(200))
    user.pay(serve(hang_up).url, "k", f"--reconcile.url={status.url}/orders/{{id}}",
             "--reconcile.id=/order", "--reconcile.absent=404", "--reconcile.settle=1ms")
    assert (user.run("reconcile").code, user.states().get("k")) == (code, state)
    assert [(each.method, each.target) for each in status.requests] == [("GET", "/orders/7")]


def test_reconcile_says_why_a_record_stays_unknown(user, serve):
    server, status = serve(hang_up), serve(answer(404))
    user.pay(server.url, "a")
    user.pay(server.url, "b", f"--reconcile.url={refused_url()}/{{id}}")
    user.pay(server.url, "c", f"--reconcile.url={status.url}/{{id}}", "--reconcile.absent=404",
             "--reconcile.settle=1h")
    done = user.run("reconcile")
    reasons = zip(done.text.splitlines(), ["no reconcile.url", "no answer", "ask again in"])
    assert done.code == UNKNOWN and [why in line for line, why in reasons] == [True] * 3
    assert len(user.run("reconcile", "b").text.splitlines()) == 1


def test_a_status_too_large_to_replay_still_settles(user, serve):
    server, status = serve(hang_up), serve(answer(200, "x" * 5000))
    user.pay(server.url, "k", f"--reconcile.url={status.url}/{{id}}", "--reconcile.replay=true")
    assert user.run("reconcile", "--idempotency.max_body=1KiB").code == 0
    assert user.pay(server.url).json()["reconciled"]


def test_headers_from_a_file_reach_their_own_server_alone(user, serve, respite, tmp_path):
    server, status, former = serve(hang_up), serve(answer(200)), serve(answer(404))
    settings = ["--reconcile.absent=404", "--reconcile.settle=1ms"]
    for key, url in (("a", f"{status.url}/a/"), ("b", f"{status.url}/b/"), ("c", former.url + "/")):
        user.pay(server.url, key, f"--reconcile.url={url}{{id}}", *settings)
    user.pay(server.url, "d", f"--reconcile.url={status.url}/a/{{id}}", "--dependency=other")
    routes = [{"prefix": f"/{name}", "reconcile": {"url": f"{status.url}/{name}/{{id}}",
                                                   "headers": [f"X-Token: {name}-${{TOKEN}}"]}}
              for name in "ab"]
    (tmp_path / "respite.yaml").write_text(json.dumps({
        "ledger": user.ledger,
        "dependencies": {"pay": {"timeout": {"connect": "20s", "attempt": "30s"},
                                 "routes": routes}}}))

    done = respite("ledger", "reconcile", "-c", "respite.yaml", env={"TOKEN": "hush"})
    assert status.header("X-Token") == ["a-hush", "b-hush", None]
    assert former.header("X-Token") == [None]
    assert done.code == UNKNOWN and "hush" not in done.text + done.err
    assert user.states("--state=unknown") == {"c": "unknown"}


@pytest.mark.parametrize("arguments, named", [
    ([], "action"),
    (["lst", "--ledger=x"], "lst"),
    (["list"], "--ledger"),
    (["list", "--ledger=x", "--state=lost"], "lost"),
    (["list", "--ledger=x", "k"], "no key"),
    (["show", "--ledger=x"], "one key"),
    (["resolve", "k", "--ledger=x"], "--applied"),
    (["resolve", "k", "--ledger=x", "--applied", "--not-applied"], "--applied"),
    (["purge", "--ledger=x", "--dependency=pay"], "--dependency"),
    (["reconcile", "--ledger=x", "--reconcile.headers=A: b"], "--dependency"),
    (["list", "-c", "missing.yaml"], "missing.yaml"),
    (["list", "--ledger=missing.db"], "missing.db: no such file"),
    (["purge", "--ledger=missing/keys.db"], "no such file"),
])
def test_mistakes_are_named_and_create_nothing(respite, tmp_path, arguments, named):
    done = respite("ledger", *arguments)
    assert (done.code, done.out) == (USAGE, b"") and named in done.err
    assert list(tmp_path.iterdir()) == []
