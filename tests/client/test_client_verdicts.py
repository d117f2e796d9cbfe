"""Never twice, and never a false verdict: deadlines, routes, redirects, judges and the ledger."""

import contextlib
import json
import signal
import socket
import sqlite3
import time
from pathlib import Path

import pytest

from support.ports import bound
from support.messages import chunk, last_chunk, response_head
from support.steps import Gate, answer, chunked, hang_up, send, silence
from support.waiting import eventually

OK = answer(200, "ok")
ENFORCE = "idempotency.keys=enforce "
PAY = {"body": "pay", "key": "k", "ledger": "keys.db"}


def verdicts(results):
    return [each.verdict for each in results]


# ---- Nothing leaves after the deadline


@pytest.fixture
def deaf():
    """A listener whose connections take in very little until the test reads them."""
    with bound(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        listener.listen()
        listener.settimeout(30)
        yield listener


def url_of(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def drain(peer, seconds):
    """How many bytes come before the connection ends, or has been quiet for so long."""
    total = 0
    peer.settimeout(seconds)
    with contextlib.suppress(ConnectionResetError, socket.timeout):
        while more := peer.recv(1 << 20):
            total += len(more)
    return total


def is_waiting(process):
    return all(stat.read_text().split()[2] == "S"
               for stat in Path(f"/proc/{process.pid}/task").glob("*/stat"))


def test_a_request_that_is_held_up_is_not_sent_late(client, serve):
    server = serve(OK)
    _, late = client.calls("", {"url": server.url},
                           {"body": "pay", "policy": "timeout.total=200ms", "stall": "250ms"})
    assert late.outcome == "failed" and len(server.requests) == 1


def test_a_stopped_process_writes_no_more_when_it_resumes(client):
    def is_stuck():
        """It has filled the kernel's buffers, and waits for room."""
        before = peer.recv(1 << 25, socket.MSG_PEEK)
        time.sleep(0.05)
        return is_waiting(running) and len(peer.recv(1 << 25, socket.MSG_PEEK)) == len(before)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        running = client.start("timeout.attempt=1s retry.attempts=1",
                               {"url": url_of(listener), "size": 30_000_000})
        with listener.accept()[0] as peer:
            eventually(is_stuck)
            running.signal(signal.SIGSTOP)
            drain(peer, 1.2)
            running.signal(signal.SIGCONT)
            assert drain(peer, 30) == 0
    assert client.results(running)[0].outcome == "unknown"


def test_the_kernel_gives_up_for_a_stopped_process(client, deaf):
    running = client.start("timeout.attempt=1s", {"url": url_of(deaf), "size": 30_000})
    with deaf.accept()[0] as peer:
        assert peer.recv(1)
        running.signal(signal.SIGSTOP)
        ends = f":{peer.getpeername()[1]:04X} 0100007F:{peer.getsockname()[1]:04X} "
        eventually(lambda: ends not in Path("/proc/net/tcp").read_text())
        assert drain(peer, 0.1) < 30_000


def test_an_abandoned_request_is_reset(client, deaf):
    assert client("timeout.attempt=1s", url=url_of(deaf), size=30_000).outcome == "unknown"
    with deaf.accept()[0] as peer:
        assert drain(peer, 30) < 30_000


def test_an_abandoned_request_is_reset_on_the_users_handle(programs, deaf):
    done = programs.run("client-cases", "own_handle", url_of(deaf), "timeout.attempt=1s", "BIG")
    assert "said unknown" in done.text
    with deaf.accept()[0] as peer:
        assert drain(peer, 30) < 30_000


# ---- Routes, and a policy for one call


@pytest.fixture
def routed(tmp_path):
    def write(url):
        patient = {"attempt": "20s", "connect": "10s", "ledger": "10s"}
        (tmp_path / "respite.yaml").write_text(json.dumps({"ledger": "keys.db", "dependencies": {
            "api": {"url": url, "timeout": patient, "routes": [
                {"prefix": "/charges", "idempotency": {"keys": "enforce"}}]}}}))
        return "@respite.yaml"
    return write


@pytest.mark.parametrize("target", ["/charges", "{}/charges", "{}/v1/charges", "/x/../charges"])
@pytest.mark.parametrize("policy", [{}, {"policy": "timeout.attempt=10s timeout.ledger=10s"}])
def test_a_route_that_enforces_is_followed(client, serve, routed, target, policy):
    server = serve(OK)
    done = client.calls(routed(server.url + "/v1"),
                        {"url": target.format(server.url), **PAY, **policy}, {})
    assert [each.replayed for each in done] == [False, True] and len(server.requests) == 1


def test_a_route_is_followed_however_the_host_is_spelt(client, serve, routed):
    server = serve(OK)
    url = server.url.replace("http:", "HTTP:") + "/v1/charges"
    done = client.calls(routed(server.url + "/v1"), {"url": url, **PAY}, {})
    assert [each.replayed for each in done] == [False, True] and len(server.requests) == 1


def test_a_policy_for_one_call_keeps_the_guards_that_it_does_not_set(client, serve):
    server = serve(OK)
    settings = f"{ENFORCE} url={server.url}"
    done = client.calls(settings, {"url": "/", **PAY}, {"policy": "timeout.ledger=10s"})
    assert done[1].replayed
    assert not client(settings, url="/", **PAY, policy="idempotency.keys=none").replayed


def test_a_policy_for_one_call_makes_no_method_repeatable_unasked(client, serve):
    server = serve(hang_up)
    put = {"url": server.url, "method": "PUT"}
    assert client("retry.methods=GET", **put, policy="timeout.attempt=10s").attempts == 1
    assert client("retry.methods=GET", **put, policy="retry.methods=PUT").attempts == 3
    assert client("retry.methods=POST", url=server.url, body="pay",
                  policy="timeout.attempt=10s").attempts == 1


def test_the_users_handle_sends_nothing_down_a_route_that_enforces(programs, serve, routed):
    server = serve(OK)
    for path, said in ("/charges", "said failed"), ("/notes", "said succeeded"):
        done = programs.run("client-cases", "own_handle", server.url + path, routed(server.url),
                            "POST")
        assert said in done.text
    assert [request.target for request in server.requests] == ["/notes"]
    assert programs.run("client-cases", "a_url_chooses_the_route", routed(server.url)).code == 0


# ---- Redirects


def moved(status):
    return answer(status, "moved", {"Location": "/new"})


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_moved_write_keeps_its_method_and_body(client, programs, serve, method):
    server = serve(moved(301), OK, moved(301), OK)
    assert client(url=server.url, method=method, body="pay", follow=1).body == "ok"
    assert "said succeeded" in programs.run("client-cases", "own_handle", server.url, "",
                                            method).text
    assert [(r.method, r.body) for r in server.requests] == [(method, b"pay")] * 4


@pytest.mark.parametrize("method", ["POST", "PATCH", "MOVE"])
def test_other_moved_writes_go_no_further(client, programs, serve, method):
    server = serve(moved(301))
    done = client("idempotency.keys=send", url=server.url, method=method, body="pay", follow=1)
    assert (done.outcome, done.status) == ("unknown", 301)
    assert "said unknown" in programs.run("client-cases", "own_handle", server.url, "", method).text
    assert [request.target for request in server.requests] == ["/", "/"]


def test_a_moved_post_leaves_its_key_unknown(client, serve):
    server = serve(moved(301), OK)
    done = client.calls(ENFORCE, {"url": server.url, "follow": 1, **PAY}, {})
    assert done[1].verdict == "unknown ledger" and len(server.requests) == 1


def test_the_response_tells_of_redirects(client, serve):
    server = serve(answer(503), moved(302), moved(307), OK, moved(302))
    done, one, none = client.calls("", {"url": server.url, "follow": 1}, {"max_redirects": 1},
                                   {"max_redirects": -1})
    assert (done.redirects, done.url, done.inspections) == (2, f"{server.url}/new", 4)
    assert done.heads == "".join(f"HTTP/1.1 {status} Scripted\r\nLocation: /new\r\n"
                                 "Content-Length: 5\r\n\r\n" for status in (302, 307))
    assert (one.outcome, one.redirects, one.heads.count("HTTP/")) == ("failed", 1, 1)
    assert (none.outcome, none.redirects, none.url) == ("failed", 0, None)


# ---- A judge


BAD = answer(200, "bad")


@pytest.mark.parametrize("method, verdict, expected, arrivals", [
    ("GET", "none", "succeeded ok", 1),
    ("GET", "failed", "failed not_retryable", 1),
    ("GET", "throttled", "succeeded ok", 2),
    ("POST", "failed", "unknown not_retryable", 1),
    ("POST", "transient", "unknown unsafe", 1),
    ("POST", "throttled", "unknown unsafe", 1),
    ("POST", "not_applied", "failed not_retryable", 1),
    ("POST", "throttled not_applied", "succeeded ok", 2),
])
def test_a_judge(client, serve, method, verdict, expected, arrivals):
    server = serve(BAD, OK)
    done = client(url=server.url, method=method, verdict=verdict, sink=1)
    assert (done.verdict, len(server.requests)) == (expected, arrivals)
    assert done.sunk == ("bad", "ok")[arrivals - 1]


def test_a_judge_can_ask_for_a_wait(client, serve):
    server = serve(BAD, OK)
    assert client(url=server.url, verdict="transient wait").body == "ok"
    assert server.intervals()[0] >= 0.2


@pytest.mark.parametrize("steps", [[answer(200, "bad", {"Respite-Outcome": "unknown"})],
                                   [moved(303), BAD]], ids=["told", "redirected"])
def test_a_judge_cannot_clear_a_doubt_that_it_did_not_see(client, serve, steps):
    server = serve(*steps)
    done = client(url=server.url, body="pay", follow=1, verdict="transient not_applied")
    assert done.outcome == "unknown" and len(server.requests) == len(steps)


@pytest.mark.parametrize("verdict, then", [("failed", "unknown ledger"),
                                           ("not_applied", "succeeded ok")])
def test_a_judged_failure_is_never_replayed_as_a_success(client, serve, verdict, then):
    done = client.calls(ENFORCE, {"url": serve(BAD, OK).url, "verdict": verdict, **PAY}, {})
    assert done[1].verdict == then and not done[1].replayed


@pytest.mark.parametrize("verdict", ["failed", "not_applied"])
def test_nor_is_one_that_follows_a_redirect(client, serve, verdict):
    server = serve(moved(303), BAD, OK)
    done = client.calls(ENFORCE, {"url": server.url, "follow": 1, "verdict": verdict, **PAY}, {})
    assert [each.outcome for each in done] == ["unknown"] * 2 and len(server.requests) == 2


# ---- Callbacks that do not return


@pytest.mark.parametrize("callback", ["sink", "judge"])
def test_unwinding_leaks_no_slot(client, serve, callback):
    judged = {"verdict": "none"} if callback == "judge" else {}
    first, second = client.calls(
        "limit.concurrency=1", {"url": serve(OK).url, "body": "pay", "sink": 1, **judged,
                                "dies_in": callback}, {"dies_in": "none"},
        env={"LSAN_OPTIONS": f"detect_leaks={int(callback == 'judge')}"})  # As curl.h says.
    assert (first.outcome, first.in_flight, second.outcome) == ("unknown", 0, "succeeded")


def test_unwinding_settles_the_claim(client, serve):
    done = client.calls(ENFORCE, {"url": serve(OK).url, **PAY, "verdict": "none",
                                  "dies_in": "judge"}, {"dies_in": "none"})
    assert (done[1].verdict, done[1].status) == ("unknown ledger", 502)


# ---- The ledger


def test_doubt_with_no_record_says_why_nothing_was_sent(client, serve):
    server = serve(OK)
    doubtful, plain = client.calls(ENFORCE, {"url": server.url, **PAY, "in_doubt": 1},
                                   {"in_doubt": 0})
    assert doubtful.outcome == "unknown" and "no record" in doubtful.error
    assert plain.verdict == "succeeded ok" and len(server.requests) == 1


def test_a_locked_ledger_and_a_short_deadline(client, serve, tmp_path):
    server = serve(OK)
    client(ENFORCE, url=server.url, **PAY)
    with contextlib.closing(sqlite3.connect(tmp_path / "keys.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        running = client.start(
            ENFORCE, {"url": server.url, **PAY, "key": "new", "deadline": "300ms"},
            {"deadline": "0s", "policy": "timeout.ledger=100ms idempotency.wait=1ms"})
        eventually(lambda: running.text.count("said") == 2)
    assert verdicts(client.results(running)) == ["failed deadline", "failed ledger"]


@pytest.mark.parametrize("in_doubt", [0, 1])
@pytest.mark.parametrize("found, expected, arrivals", [
    (200, "succeeded ledger", 1), (404, "succeeded ok", 2), (503, "unknown ledger", 1)])
def test_an_unknown_record_is_asked_about_once(client, serve, in_doubt, found, expected, arrivals):
    server, status = serve(hang_up, OK), serve(answer(found))
    lost, again = client.calls(
        f'{ENFORCE} reconcile.url={status.url}/{{id}} reconcile.settle=1ms reconcile.absent=404 '
        'reconcile.headers="X-Token: t"',
        {"url": server.url, **PAY}, {"pause": "20ms", "in_doubt": in_doubt})
    assert (lost.outcome, again.verdict, len(server.requests)) == ("unknown", expected, arrivals)
    assert [(r.method, r.target, r.headers["X-Token"]) for r in status.requests] == [
        ("GET", "/k", "t")]


def test_the_writes_own_settings_do_not_stop_that_query(client, serve):
    settings = (f"{ENFORCE} reconcile.url={serve(OK).url}/{{id}} idempotency.methods=GET,POST "
                "retry.min_time=25s")
    done = client.calls(settings, {"url": serve(hang_up).url, **PAY}, {})
    assert done[1].verdict == "succeeded ledger"


def test_a_silent_status_service_keeps_to_the_deadline(client, serve):
    settings = f"{ENFORCE} reconcile.url={serve(silence).url}/{{id}} reconcile.settle=1ms"
    done = client.calls(settings, {"url": serve(hang_up).url, **PAY}, {"deadline": "1s"})
    assert done[1].verdict == "unknown ledger" and done[1].seconds < 9


@pytest.mark.parametrize("refusal, settings", [
    (answer(409, headers={"X-Should-Retry": "true"}), ""),
    (answer(502, headers={"Respite-Outcome": "failed"}), "retry.trust_failed=true"),
], ids=["invited", "trusted"])
def test_a_refusal_frees_the_key(client, serve, refusal, settings):
    done = client.calls(f"{ENFORCE} retry.attempts=1 {settings}",
                        {"url": serve(refusal, OK).url, **PAY}, {})
    assert [(each.outcome, each.replayed) for each in done] == [("failed", False),
                                                                ("succeeded", False)]


EVENTS = {"Content-Type": "Text/Event-Stream; charset=utf-8"}


def test_an_event_stream_is_passed_on_as_it_is_recorded(programs, serve):
    gate = Gate()
    server = serve(send(response_head(200, {**EVENTS, "Transfer-Encoding": "chunked"}),
                        chunk("data: 1\n\n"), gate, chunk("data: 2\n\n"), last_chunk()))
    words = ("respite", "call", "-N", "-d", "pay", "--key=k", "--ledger=keys.db",
             "--idempotency.keys=enforce", server.url)
    first = programs.start(*words)
    eventually(lambda: "data: 1" in first.text)
    gate.open()
    assert first.wait() == 0
    assert first.text == programs.run(*words).text == "data: 1\n\ndata: 2\n\n"
    assert len(server.requests) == 1


@pytest.mark.parametrize("limit, again, status", [("6B", "onetwo", 200), ("5B", "{", 410)])
def test_an_event_stream_is_recorded_whole_or_not_at_all(client, serve, limit, again, status):
    server = serve(chunked("one", "two", headers=EVENTS, every=0.01))
    first, second = client.calls(f"{ENFORCE} idempotency.max_body={limit}",
                                 {"url": server.url, **PAY, "sink": 1}, {})
    assert (first.outcome, first.sunk, first.body) == ("succeeded", "onetwo", "")
    assert second.status == status and second.sunk.startswith("onetwo" + again)


# ---- Where keys come from


def test_a_key_in_another_header_and_on_another_method(client, serve):
    server = serve(OK)
    keys = "idempotency.source=X-Delivery idempotency.methods=PUT"
    sent = client.calls(f"idempotency.keys=send {keys}", {"url": server.url, "method": "PUT"},
                        {"method": "POST"})
    assert server.header("X-Delivery") == [sent[0].key, None] and sent[0].key
    assert server.header("Idempotency-Key") == [None, None]
    done = client.calls(ENFORCE + keys, {"url": server.url, "method": "PUT", "ledger": "keys.db",
                                         "header": "X-Delivery: 7"}, {}, {"method": "put"})
    assert done[1].replayed and "capitals" in done[2].error and len(server.requests) == 3


def test_a_key_in_the_body(client, serve):
    server = serve(OK)
    first, second, third = client.calls(
        ENFORCE + "idempotency.source=/id",
        {"url": server.url, "ledger": "keys.db", "header": "Content-Type: application/json",
         "body": '{"id": "e1", "n": 1}'}, {"body": '{"n":1,"id":"e1"}'}, {"key": "other"})
    assert first.key == "e1" and second.replayed and "from the body" in third.error
    assert len(server.requests) == 1
