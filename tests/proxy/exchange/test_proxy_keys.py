"""Keys for real traffic: where they come from, what frees them, and answers that stream."""

import json
from pathlib import Path

import pytest

from support.databases import states
from support.messages import chunk, last_chunk, response_head
from support.ports import refused_url
from support.steps import Gate, answer, chunked, hang_up, send
from support.waiting import eventually

KEY = {"Idempotency-Key": "k"}
EVENTS = response_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})


@pytest.fixture
def keys(tmp_path):
    return str(tmp_path / "keys.db")


@pytest.fixture
def guard(sidecar, keys):
    def start(url, settings=None, top=None, **options):
        return sidecar(url, {"idempotency.keys": "enforce", **(settings or {})},
                       {"ledger": keys, **(top or {})}, **options)
    return start


def test_a_write_keyed_in_its_body_never_reaches_a_backup(serve, guard):
    backup = serve(answer(201))
    proxy = guard(refused_url(), {"idempotency.source": "/id", "backup": backup.url})
    refused = proxy.ask("POST", "/", {"Content-Type": "application/json"}, '{"id": "d1"}')
    assert (refused.ending[:2], backup.connections) == ((502, "failed"), 0)


def test_the_key_may_be_in_the_body_and_is_logged(serve, guard, tmp_path):
    server, log = serve(answer(201)), tmp_path / "access.log"
    proxy = guard(server.url, {"idempotency.source": "/id"}, arguments=("--access-log", log))
    bodies = ['{"id": "d1", "n": 1}', '{"n":1,"id":"d1"}', '{"id": "d1", "n": 2}', "{}"]
    as_json = {"Content-Type": "application/json"}
    assert [proxy.ask("POST", "/", as_json, body).status for body in bodies] == [201, 201, 422, 400]
    eventually(lambda: log.read_text().count("\n") == 4)
    assert [json.loads(line)["key"] for line in log.read_text().splitlines()] == [*["d1"] * 3, None]
    assert len(server.requests) == 1


def test_a_body_with_no_key_passes_where_none_is_required(serve, guard, keys):
    server = serve(hang_up, answer(201))
    proxy = guard(server.url, {"idempotency.source": "/id", "idempotency.required": False,
                               "idempotency.methods": ["PUT"]})
    assert proxy.ask("PUT", body="{}").ending == (201, "succeeded", "ok", 2)
    assert ([each.body for each in server.requests], states(keys)) == ([b"{}"] * 2, {})


def test_a_key_that_we_make_goes_in_the_header_of_the_policy(serve, sidecar):
    server = serve(hang_up, answer(201))
    proxy = sidecar(server.url, {"idempotency.keys": "send", "idempotency.source": "X-Token"})
    token = proxy.ask("POST", body="x").headers["X-Token"]
    assert (server.header("X-Token"), server.header("Idempotency-Key")) == ([token] * 2, [None] * 2)


@pytest.mark.parametrize("headers, settings", [({"X-Should-Retry": "true"}, {}),
                                               ({}, {"retry.on": [409]})])
def test_a_refusal_that_invites_a_retry_frees_the_key(serve, guard, keys, headers, settings):
    proxy = guard(serve(answer(409, headers=headers), answer(201)).url,
                  {"retry.attempts": 1, **settings})
    assert (proxy.ask("POST", "/", KEY, "x").ending[:2], states(keys)) == ((409, "failed"), {})
    assert proxy.ask("POST", "/", KEY, "x").status == 201


@pytest.mark.parametrize("trust, outcome, left", [(False, "unknown", {"k": "unknown"}),
                                                  (True, "failed", {})])
def test_an_inner_proxy_is_believed_only_on_request(sidecar, guard, keys, trust, outcome, left):
    inner = sidecar(refused_url())
    response = guard(inner.url, {"retry.trust_failed": trust}).ask("POST", "/", KEY, "x")
    assert (response.ending[:2], states(keys)) == ((502, outcome), left)


@pytest.mark.parametrize("end, state, replay", [(last_chunk(), "done", (200, b"onetwo")),
                                                (hang_up, "unknown", (502, None))])
def test_events_are_streamed_as_they_are_recorded(serve, guard, keys, end, state, replay):
    gate = Gate()
    proxy = guard(serve(send(EVENTS + chunk("one"), gate, chunk("two"), end)).url)
    with proxy.connect() as caller:
        caller.send("POST", "/", KEY, "x")
        assert (caller.read_head().status, caller.stream.read(6)) == (200, b"3\r\none")
        assert states(keys) == {"k": "in_flight"}
        gate.open()
        eventually(lambda: states(keys) == {"k": state})
    again = proxy.ask("POST", "/", KEY, "x")
    assert (again.status, again.body if again.status == 200 else None) == replay


@pytest.mark.parametrize("size", [3, 300_000])
def test_a_replay_keeps_its_trailers(serve, guard, size):
    proxy = guard(serve(chunked("x" * size, trailers={"Receipt": "7"})).url)
    for response in (proxy.ask("POST", "/", KEY, "x") for _ in range(2)):
        assert (len(response.body), response.trailers["Receipt"]) == (size, "7")
    assert response.headers["Idempotent-Replayed"] == "true"


def test_a_redirect_leads_back_to_the_proxy_in_a_replay_too(serve, guard):
    server = serve(answer())
    server.script(answer(303, headers={"Location": f"{server.url}/v2/orders/7"}))
    proxy = guard(server.url + "/v2")
    locations = [proxy.ask("POST", "/", KEY, "x").headers["Location"] for _ in range(2)]
    assert (locations, len(server.requests)) == (["/orders/7"] * 2, 1)


def test_callers_that_read_a_replay_slowly_share_one_copy(serve, guard):
    def resident_mib():
        status = Path(f"/proc/{proxy.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) >> 10

    proxy = guard(serve(answer(201, "x" * (8 << 20))).url, top={"max_buffered": "32MiB"})
    proxy.ask("POST", "/", KEY, "x")
    before = resident_mib()
    callers = [proxy.connect() for _ in range(30)]
    for caller in callers:
        caller.send("POST", "/", KEY, "x")
        assert caller.read_head().status == 201
    held, grown = proxy.status()["buffered"]["bytes"], resident_mib() - before
    for caller in callers:
        caller.close()
    assert held < 32 << 20 and grown < 120  # A copy each would be 240 MiB.
