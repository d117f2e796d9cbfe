"""The C client: servers for the cases in cases_*.c, and checks of what reached them."""

import glob
import re
import socket
import threading

import pytest

from support.ports import refused_url
from support.programs import sanitizers
from support.server import Early
from support.steps import answer, hang_up, reset, send, silence, truncated
from support.waiting import eventually

OK = answer(200, "ok")


@pytest.fixture
def case(programs):
    def run(name, *arguments, **options):
        done = programs.run("client-cases", name, *arguments, **options)
        assert done.code == 0, done.text + done.err
        return done
    return run


def said(done):
    return re.findall(r"^said (.*)", done.text, re.M)


def connections(server):
    return [request.connection for request in server.requests]


# ---- One call


def test_response(case, serve):
    server = serve(answer(503, "busy"), send(
        "HTTP/1.1 103 Early Hints\r\nX-Early: 1\r\n\r\n"
        "HTTP/1.1 201 Created\r\nX-Folded: one\r\n two\r\nX-Empty:\r\n"
        "Transfer-Encoding: chunked\r\n\r\n3\r\na\0b\r\n0\r\nX-Trailer: 1\r\n\r\n"))
    case("response_tells_everything", server.url)
    assert server.header("Respite-Attempt") == [None, "2"]
    assert server.header("Respite-Timeout-Ms") == ["15000", "15000"]


@pytest.mark.parametrize("name, steps, arrivals", [
    ("bad_requests_are_refused", [OK], 0),
    ("enforce_needs_perform", [OK], 0),
    ("a_known_origin_is_still_checked", [OK], 1),
    ("memory_is_bounded", [answer(200, b"x" * 100000)], 2),
    ("a_fed_sink_ends_retries", [answer(503, "busy"), truncated("half"), OK], 2),
    ("a_rewound_sink_is_retried", [truncated("half"), answer(503, "no"), answer(200, "whole")], 3),
    ("a_failing_sink_leaves_a_write_unknown", [OK], 1),
    ("the_callers_deadline_cuts_the_call", [silence], 1),
    ("doubt_needs_the_old_key", [answer(400), OK], 2),
    ("time_asleep_counts_for_a_write", [OK], 0),
    ("a_queue_wait_ends", [OK], 1),
    ("no_descriptors_is_our_fault", [OK], 1),
    ("stalled_threads_return_on_time", [silence], 200),
])
def test_arrivals(case, serve, name, steps, arrivals):
    server = serve(*steps)
    case(name, server.url)
    eventually(lambda: len(server.requests) >= arrivals)
    assert len(server.requests) == arrivals


def test_requests_of_every_shape(case, serve):
    server = serve(OK, hang_up, OK)
    case("requests_of_every_shape", server.url)
    counted = bytes(range(251)) * 1000
    assert [(r.method, r.body) for r in server.requests] == [
        ("POST", b"pay"), ("PUT", counted), ("PUT", counted), ("HEAD", b""), ("GET", b""),
        ("DELETE", b""), ("POST", b""), ("GET", b"")]
    assert server.header("Referer") == [None] * 4 + ["hook"] + [None] * 3
    assert server.header("Content-Length")[3:] == [None, None, None, "0", None]
    assert set(server.header("Content-Type") + server.header("Expect")) == {None}


def test_a_hooks_password_stays_at_home(case, serve):
    away = serve(OK)
    home = serve(answer(302, headers={"Location": away.url}))
    case("a_hooks_password_stays_at_home", home.url)
    assert home.header("Authorization")[0] and away.header("Authorization") == [None]


def test_cancelling_ends_each_wait(case, serve, tarpit, dns):
    dns.silent = True
    case("a_thread_cancels", "http://api.test/", "failed", env=dns.env)
    case("a_thread_cancels", f"http://{tarpit(connects=False).authority}", "failed")
    case("a_thread_cancels", f"https://{tarpit(connects=True).authority}", "failed")
    case("a_thread_cancels", f"http://{tarpit(connects=True).authority}", "unknown")
    case("a_thread_cancels", refused_url(), "failed")
    case("a_signal_cancels", serve(silence).url)


@pytest.mark.parametrize("jump", ["+1h", "-1h"])
def test_wall_clock_jumps(case, serve, tmp_path, jump):
    if sanitizers():
        pytest.skip("libfaketime and the sanitizers both intercept the clock")
    offset = tmp_path / "offset"
    offset.write_text("+0")

    def move(to):
        def step(exchange):
            (tmp_path / "next").write_text(to)
            (tmp_path / "next").replace(offset)
        return step
    server = serve(send(move(jump), silence),
                   send(answer(503, headers={"Retry-After": 0.3}), 0.1, move(jump[0] + "2h")), OK)
    case("only_monotonic_time_counts", server.url, env={
        "LD_PRELOAD": glob.glob("/usr/lib/*/faketime/libfaketime.so.1")[0],
        "FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
    assert 0.3 <= server.intervals()[1] < 10


def test_ledger(case, serve, ledger):
    server = serve(answer(429), answer(201, b"a\0b", {"X-Charge": 7}))
    case("a_ledger_sends_once", server.url, ledger)
    assert server.header("Idempotency-Key") == ["k", "k"]


# ---- Connections


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("death", [hang_up, reset])
def test_no_hidden_resend(case, serve, authority, secure, death):
    server = serve(OK, death, OK, tls=authority.server() if secure else None)
    case("a_post_on_a_dying_connection_is_unknown", server.url)
    assert connections(server) == [1, 1]


@pytest.mark.parametrize("settings, first, steps, expected", [
    ("", OK, "GET POST 1200ms GET", [1, 1, 1]),
    ("", OK, "GET 1200ms POST GET", [1, 2, 2]),
    ("timeout.idle=300ms", OK, "GET 400ms GET", [1, 2]),
    ("", answer(200, headers={"Keep-Alive": "timeout=1"}), "GET 1100ms GET", [1, 2]),
    ("retry.attempts=1", send(OK, hang_up), "GET 300ms POST", [1, 2]),
    ("retry.attempts=1", send(OK, OK), "GET 300ms POST", [1, 2]),
    ("retry.attempts=1", send("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nxy"), "GET GET", [1, 2]),
], ids=["reused", "write-after-1s", "idle", "keep-alive", "closed", "second-answer", "spare-byte"])
def test_reuse(case, serve, settings, first, steps, expected):
    server = serve(first, OK)
    case("follows_steps", server.url, settings, *steps.split())
    assert connections(server) == expected


@pytest.mark.parametrize("whole", [
    "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
    "HTTP/1.1 204 None\r\n\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
], ids=["empty", "204", "chunks"])
def test_spare_bytes_that_libcurl_drops_are_never_the_next_answer(case, serve, whole):
    server = serve(send(whole + "HTTP/1.1 500 Spare\r\nContent-Length: 0\r\n\r\n"), OK)
    case("follows_steps", server.url, "retry.attempts=1", "GET", "GET")
    assert len(server.requests) == 2


def test_a_surplus_closes(case, serve):
    everyone = threading.Barrier(6)
    closed = []
    server = serve(*[send(lambda _: everyone.wait(30), OK)] * 6, OK,
                   send(lambda _: eventually(lambda: len(server.ended) >= 4),
                        lambda _: closed.extend(server.ended), OK))
    case("follows_steps", server.url, "limit.idle_connections=2", 6, "1100ms", "GET", "GET")
    assert (server.connections, len(closed)) == (6, 4)


def test_queued_threads_share_connections(case, serve):
    server = serve(OK)
    case("queued_threads_take_turns", server.url)
    assert len(server.requests) == 320 and server.connections <= 2


@pytest.mark.parametrize("secure", [False, True])
def test_fork(case, serve, authority, secure):
    server = serve(OK, *[answer(429), OK] * 3, tls=authority.server() if secure else None)
    done = case("children_share_nothing", server.url)
    keys, sleeps = zip(*re.findall(r"child (\S+) (\d+)", done.text))
    assert len(set(keys)) == len(set(sleeps)) == 3
    assert connections(server) == [1, 2, 2, 3, 3, 4, 4, 1]


# ---- Names and endpoints


def test_a_name_is_kept_for_its_ttl(case, serve, dns):
    first = serve(OK, send(lambda _: dns.set("api.test", "127.0.0.2"), OK))
    second = serve(OK, host="127.0.0.2", port=first.port)
    dns.set("api.test", "127.0.0.1", ttl=3)
    case("follows_steps", f"http://api.test:{first.port}", "", "GET", "GET", "3s", "GET", "GET",
         env=dns.env)
    assert (dns.lookups("api.test"), len(first.requests), len(second.requests)) == (2, 2, 2)
    assert second.header("Host") == [f"api.test:{first.port}"] * 2


@pytest.mark.parametrize("as_path", [False, True])
def test_addresses_are_endpoints(case, serve, dns, as_path):
    sick = serve(answer(503))
    well = [serve(OK, host=f"127.0.0.{n}", port=sick.port) for n in (2, 3)]
    dns.set("api.test", *(f"127.0.0.{n}" for n in (1, 2, 3, 4)))
    url = f"http://api.test:{sick.port}"
    done = case("follows_steps", "/" if as_path else url,
                f"url={url} retry.attempts=2 budget.enabled=false", *["GET"] * 150, env=dns.env)
    assert min(len(server.requests) for server in well) > 30 and len(sick.requests) < 30
    assert f"{url} (127.0.0.2)" in done.text


def test_url_list(case, serve, socket_folder):
    local, remote = serve(OK, path=str(socket_folder / "s")), serve(OK)
    urls = f"{refused_url()},{local.url.replace('unix', 'UNIX')},{remote.url}/v1/"
    done = case("follows_steps", "/pay?n=1", f"url={urls} retry.attempts=2", *["POST"] * 60)
    assert f'"{remote.url}/***#3"' in done.text and "/v1" not in done.text
    assert {r.target for r in local.requests} == {"/pay?n=1"}
    assert {r.target for r in remote.requests} == {"/v1/pay?n=1"}
    assert len(local.requests) + len(remote.requests) == 60


def test_a_hedge_goes_elsewhere_and_its_loser_is_closed(case, serve):
    stalled, quick = serve(silence), serve(OK)
    case("follows_steps", "/", f"url={stalled.url},{quick.url} hedge.after=20ms budget.min=100",
         *["GET"] * 30)
    assert len(quick.requests) == 30 and stalled.requests
    eventually(lambda: len(stalled.ended) == stalled.connections)


# ---- A user's own handle


def test_own_handle_sends_a_post_once(case, serve):
    server = serve(OK, hang_up, OK)
    done = case("own_handle", server.url, "", "POST", "POST")
    assert said(done) == ["succeeded ok", "headers", "unknown unsafe"]
    assert connections(server) == [1, 1]


def test_own_handle_takes_no_stale_connection_for_a_post(case, serve):
    server = serve(OK)
    case("own_handle", server.url, "", "POST", "POST", "PAUSE", "POST")
    assert connections(server) == [1, 1, 2]


def test_own_handle_keeps_its_key(case, serve):
    server = serve(hang_up, answer(503), OK)
    done = case("own_handle", server.url, "idempotency.keys=send", "POST")
    assert said(done)[-1] == "succeeded ok"
    assert len(set(server.header("Idempotency-Key")) - {None}) == 1
    assert server.header("X-Mine") == ["1"] * 3
    assert server.header("Respite-Attempt") == [None, "2", "3"]


def test_own_handle_names_each_wait(case, serve, tarpit):
    for url, setting, failure in [
        (f"http://{tarpit(connects=False).authority}", "connect", "connect"),
        (f"https://{tarpit(connects=True).authority}", "tls", "tls"),
        (serve(silence).url, "headers", "headers"),
        (serve(send("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n", silence)).url, "stall", "body"),
    ]:
        for env in {"MULTI": "1"}, {}:
            # With no loop of the user's, newer libcurls keep only the sum of the first three.
            waits = ["dns", "connect", "tls"] if setting == failure != "headers" and not env else []
            settings = " ".join(f"timeout.{each}=300ms" for each in {setting, *waits})
            done = case("own_handle", url, f"retry.attempts=1 {settings}", "GET", env=env)
            assert said(done)[0] == f"{failure} late" and done.seconds < 9


def test_own_handle_after_a_redirect(case, serve):
    server = serve(answer(303, headers={"Location": refused_url()}))
    assert said(case("own_handle", server.url, "", "POST")) == ["connect", "unknown unsafe"]
    server.script(answer(302, headers={"Location": "/again"}))
    assert said(case("own_handle", server.url, "", "PUT"))[-1].startswith("unknown")
    assert len(server.requests) == 2


def test_own_handle_does_not_take_an_unknown_write_elsewhere(case, serve):
    server = serve(answer(307, headers={"Location": "/b", "Respite-Outcome": "unknown"}), OK)
    assert said(case("own_handle", server.url, "", "POST"))[-1].startswith("unknown")
    assert len(server.requests) == 1


def test_own_handle_keeps_the_key_from_other_hosts(case, serve):
    away = serve(hang_up)
    home = serve(answer(307, headers={"Location": "/b"}),
                 answer(307, headers={"Location": away.url}))
    done = case("own_handle", home.url, "idempotency.keys=send", "POST")
    assert said(done) == ["headers", "unknown unsafe"]
    assert all(home.header("Idempotency-Key")) and away.header("Idempotency-Key") == [None]


def test_a_finished_handle_is_plain_again(case, serve):
    server = serve(OK)
    case("a_finished_handle_is_plain_again", server.url)
    assert server.header("Respite-Timeout-Ms") == ["15000", None]


# ---- No memory


@pytest.mark.parametrize("mode", ["url", "endpoints", "ledger"])
def test_each_allocation_fails(case, serve, mode):
    applied = []

    def step(exchange):
        request = exchange.request
        if not request.headers["Respite-Attempt"]:
            answer(429, "busy")(exchange)
        elif request.target != "/moved":
            answer(307, headers={"Location": "/moved"})(exchange)
        else:
            applied.append(request.headers["Idempotency-Key"])
            answer(200, "done")(exchange)
    url = f"http://localhost:{serve(step).port}"
    rounds = dict(line.split() for line in said(case("each_allocation_fails", *{
        "url": [url, ""], "endpoints": ["/", f"url={url}"],
        "ledger": [url, "idempotency.keys=enforce", "keys.db"]}[mode])))
    assert len(rounds) > 15 and len(applied) == len(set(applied))
    for key, outcome in rounds.items():
        assert outcome == "unknown" or (key in applied) == (outcome == "succeeded"), key


# ---- The examples


def test_example_http(programs, serve):
    server = serve(hang_up, answer(201, "charged"))
    assert programs.run("example-http", server.url, "{}").text == "201 charged\n"
    assert len(set(server.header("Idempotency-Key"))) == 1


def test_example_multi(programs, serve):
    slow, quick = serve(Early(silence), OK), serve(answer(503), OK)
    done = programs.run("example-multi", slow.url, *[quick.url] * 11)
    assert done.code == 0 and done.text.count("succeeded, 2 bytes") == 12
    assert f"{slow.url}: succeeded, 2 bytes, 2 attempts" in done.text


def test_example_operation(programs, socket_folder):
    path = str(socket_folder / "s")
    assert "failed (attempts)" in programs.run("example-operation", path).err
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        listener.settimeout(30)
        running = programs.start("example-operation", path)
        listener.accept()[0].close()
        with listener.accept()[0] as peer:
            peer.sendall(b"hello")
        assert (running.wait(), running.text) == (0, "hello")
