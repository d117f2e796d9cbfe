"""Keeping calls served: new connections, baggage, backups, limits, and a change of policy."""

import json

import pytest

from support.ports import refused_url
from support.steps import answer, hang_up, send, silence

OK = answer(200, "ok")
MARK = "respite.retry=1"


def connections(server):
    return [request.connection for request in server.requests]


@pytest.mark.parametrize("status, last", [(503, 2), (408, 2), (429, 1)])
def test_which_retries_take_a_new_connection(client, programs, serve, status, last):
    server, other = serve(OK, answer(status), OK), serve(OK, answer(status), OK)
    client.calls("", {"url": server.url}, {})
    programs.run("client-cases", "own_handle", other.url, "", "GET", "GET")
    assert connections(server) == connections(other) == [1, 1, last]


def test_one_stale_connection_condemns_the_pool(programs, serve):
    def first_only(exchange):
        is_new = connections(server).count(exchange.request.connection) == 1
        (send(lambda _: server.wait_for(4), OK) if is_new else hang_up)(exchange)
    server = serve(first_only)
    done = programs.run("client-cases", "follows_steps", server.url, "retry.attempts=2", 4, "GET")
    assert done.code == 0 and connections(server)[-1] == 5


@pytest.mark.parametrize("settings, header, expected", [
    ("", "X: 1", [None, MARK]),
    ("", "Baggage: a=1", ["a=1", f"a=1,{MARK}"]),
    ("retry.nested=true", "baggage: a=1", ["a=1", "a=1"]),
    ("", f"baggage: {MARK}", [MARK]),
    ("retry.nested=true", f"baggage: {MARK}", [MARK, MARK]),
])
def test_baggage(client, serve, settings, header, expected):
    server = serve(answer(503), OK)
    done = client(settings, url=server.url, header=header)
    assert server.header("baggage") == expected
    assert all(str(list(r.headers)).lower().count("baggage") <= 1 for r in server.requests)
    assert done.reason == ("ok" if len(expected) == 2 else "told_not_to")


def test_a_backup_serves_only_when_it_must(client, serve):
    main, backup = serve(OK, OK, answer(503)), serve(answer(200, "backup"))
    done = client.calls(f"url={main.url} backup={backup.url}", {"url": "/"}, {}, {})
    assert [each.body for each in done] == ["ok", "ok", "backup"]


def test_a_keyed_write_never_goes_to_a_backup(client, serve):
    backup = serve(OK)
    plain, keyed = client.calls(f"url={refused_url()} backup={backup.url}",
                                {"url": "/", "body": "pay"}, {"key": "k"})
    assert (plain.outcome, keyed.outcome, len(backup.requests)) == ("succeeded", "failed", 1)


def test_a_routes_own_breaker(client, serve, tmp_path):
    server = serve(lambda exchange: answer(500 if "reports" in exchange.request.target
                                           else 200)(exchange))
    breaker = {"min_attempts": 3, "failure_ratio": "50%", "open": "1m"}
    (tmp_path / "respite.yaml").write_text(json.dumps({"dependencies": {"api": {
        "url": server.url, "retry": {"attempts": 1}, "timeout": {"attempt": "20s"},
        "routes": [{"prefix": "/reports", "breaker": breaker}]}}}))
    done = client.calls("@respite.yaml", {"url": "/reports"}, *[{}] * 5, {"url": "/prices"})
    assert [each.reason for each in done[-2:]] == ["breaker", "ok"]


def test_a_policy_for_the_users_handle_keeps_its_route(programs, tmp_path):
    (tmp_path / "respite.yaml").write_text(json.dumps({"dependencies": {"api": {"routes": [
        {"prefix": "/reports", "limit": {"concurrency": 1, "queue": 0},
         "retry": {"attempts": 7}}]}}}))
    done = programs.run("client-cases", "a_calls_own_policy_keeps_its_route", "@respite.yaml")
    assert done.code == 0, done.text + done.err


def test_a_hint_holds_the_next_call(client, serve):
    server = serve(answer(429, headers={"RateLimit": '"a";r=0;t=600'}), OK)
    done = client.calls("limit.rate=auto", {"url": server.url}, {})
    assert [each.reason for each in done] == ["retry_after"] * 2 and len(server.requests) == 1


def test_a_rate_spreads_calls(client, serve):
    server = serve(OK)
    done = client.calls("limit.rate=10/s timeout.queue=10s", {"url": server.url}, *[{}] * 4)
    assert {each.status for each in done} == {200} and sum(each.seconds for each in done) > 0.25


def test_timeout_tls_is_kept(client, tarpit):
    done = client("retry.attempts=1 timeout.tls=200ms",
                  url=f"https://{tarpit(connects=True).authority}")
    assert done.failure == "tls" and "timeout.tls" in done.detail and done.seconds < 9


# ---- A change of policy


def test_the_pool_outlives_a_change_of_policy(client, serve):
    server, other = serve(OK), serve(OK)
    client.calls(f"url={server.url}", {"url": "/"},
                 {"reconfigure": f"url={server.url} timeout.headers=7s"},
                 {"reconfigure": f"url={other.url}"})
    assert connections(server) == [1, 1] and len(other.requests) == 1
    assert server.header("Respite-Timeout-Ms")[1] == "7000"


def test_a_connection_is_not_trusted_under_a_stricter_policy(client, serve, authority):
    server = serve(OK, tls=authority.server())
    done = client.calls("tls.verify=false", {"url": server.url}, {"reconfigure": ""},
                        {"reconfigure": f"tls.ca={authority.cert}"},
                        {"reconfigure": "tls.ca=missing.pem"})
    assert [each.failure for each in done[:3]] == ["none", "tls", "none"]
    assert "missing.pem" in done[3].error


def test_retries_run_in_a_tests_own_time(programs, serve):
    server = serve(answer(503), answer(503), OK)
    done = programs.run("client-cases", "virtual_time_skips_waits", server.url)
    assert done.code == 0 and len(server.requests) == 4, done.text + done.err


def test_a_wait_that_runs_out_moves_a_tests_own_time(programs, serve):
    assert programs.run("client-cases", "virtual_time_follows_real_waits", serve(silence).url,
                        "keys.db").code == 0


# ---- An event loop of the user's


def test_example_libuv_notices_a_deadline_that_moves_earlier(programs, serve, tarpit):
    late, quick = serve(silence), serve(answer(503), OK)
    handshake = f"https://{tarpit(connects=True).authority}"
    done = programs.run("example-libuv", "timeout.attempt=20s timeout.dns=15s timeout.connect=15s "
                        "timeout.tls=300ms timeout.headers=700ms retry.attempts=2 "
                        "limit.concurrency=2 timeout.queue=20s", late.url, handshake, quick.url)
    assert sorted(done.text.splitlines()) == sorted([
        f"{late.url}: failed, 0 bytes, 2 attempts", f"{handshake}: failed, 0 bytes, 2 attempts",
        f"{quick.url}: succeeded, 2 bytes, 2 attempts"])
    assert done.seconds < 14
