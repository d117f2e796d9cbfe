"""`keys: enforce`: what each request gets, and what each answer does to its record."""

import json
import signal
import time

import pytest

from support.databases import states, write_lock
from support.messages import chunk, last_chunk, response_head
from support.ports import is_listening, refused_url
from support.server import Early
from support.steps import Gate, answer, chunked, echo, hang_up, send, silence, truncated
from support.waiting import eventually, in_parallel

ORDER = json.dumps({"order": {"id": "a/b c"}, "amount": 5})
CHUNKED = {"Transfer-Encoding": "chunked"}
REPLAYED = (201, "succeeded", "ledger", 0)
SMALL = {"idempotency.max_body": "1KiB"}


@pytest.fixture
def guard(sidecar, ledger):
    def start(url, settings=None, **top):
        return sidecar(url, {"idempotency.keys": "enforce", **(settings or {})},
                       {"ledger": ledger, "threads": 2, **top})
    return start


def pay(proxy, key="k", headers=None, body=ORDER, method="POST", target="/pay"):
    return proxy.ask(method, target, {"Idempotency-Key": key, **(headers or {})}, body)


def begin_paying(proxy, key="k", headers=None):
    caller = proxy.connect()
    caller.send("POST", "/pay", {"Idempotency-Key": key, **(headers or {})}, ORDER)
    return caller


def reconciling(status, **more):
    return {"reconcile.url": status.url + "/orders/{id}", "reconcile.interval": "50ms",
            **{f"reconcile.{name}": value for name, value in more.items()}}


def test_a_replay_is_the_stored_answer(serve, guard):
    fields = [("Link", "</a>"), ("X-Odd", "caf\xe9"), ("Link", "</b>")]
    server = serve(chunked(bytes(range(256)), b"\r\n0\r\n\r\n", status=201,
                           headers=[*fields, ("Set-Cookie", "s=1")]))
    proxy = guard(server.url)
    first, again = pay(proxy), pay(proxy, '"k"')
    assert (first.ending, first.headers["Set-Cookie"]) == ((201, None, None, None), "s=1")
    assert (again.ending, again.body) == (REPLAYED, first.body)
    assert [pair for pair in again.headers if pair in fields] == fields
    assert (again.headers["Idempotent-Replayed"], again.headers["Set-Cookie"]) == ("true", None)
    assert len(server.requests) == 1


def test_replays_and_refusals_keep_a_pipeline_in_step(serve, guard):
    with guard(serve(answer(204), answer(201, "made"), echo).url).connect() as caller:
        for key in "aabb":
            caller.send("PATCH", "/", {"Idempotency-Key": key}, "x")
        caller.send("PATCH", "/", {"Idempotency-Key": "a"}, "y")
        caller.send("GET", "/end")
        assert [caller.read().status for _ in range(5)] == [204, 204, 201, 201, 422]
        assert caller.read().body == b"/end"


def test_bad_keys(serve, guard, ledger):
    server = serve(answer(201))
    proxy = guard(server.url)
    for keys in ([], [""], ['""'], ["a", "a"], ['"a'], ['"a"b'], ["caf\xe9"], ["x" * 256]):
        response = proxy.ask("POST", "/", [("Idempotency-Key", key) for key in keys], "x")
        assert response.ending == (400, "failed", "ledger", 0), keys
        assert response.headers["Content-Type"] == "application/problem+json"
    assert (server.requests, states(ledger)) == ([], {})


def test_keys_are_exact_text(serve, guard, ledger):
    proxy = guard(serve(answer(201)).url)
    for key in ("x" * 255, "a", "A", "a%", '"it\'s \\"; --"'):
        assert pay(proxy, key).ending == (201, None, None, None)
    assert set(states(ledger)) == {"x" * 255, "a", "A", "a%", 'it\'s "; --'}


def test_other_methods_and_optional_keys_pass(serve, guard, ledger):
    server = serve(answer(201))
    proxy = guard(server.url, {"idempotency.required": False})
    for _ in range(2):
        assert pay(proxy, method="PUT").status == proxy.ask("POST", body="x").status == 201
    assert (pay(proxy, "").status, len(server.requests), states(ledger)) == (400, 4, {})


def test_any_difference_in_the_request_is_a_422(serve, guard):
    server = serve(answer(201, "private", {"X-Private": "private"}))
    proxy = guard(server.url)
    pay(proxy)
    strangers = [{"headers": {name: "x"}} for name in ("Authorization", "Cookie", "X-Api-Key")]
    for change in ({"method": "PATCH"}, {"target": "/pay?a"}, {"body": ORDER + " "}, *strangers):
        response = pay(proxy, **change)
        assert response.ending == (422, "unknown", "ledger", 0), change
        assert b"private" not in response.body + response.headers.encode()
    same = pay(proxy, headers={**CHUNKED, "User-Agent": "new"}, body=chunk(ORDER) + last_chunk())
    assert (same.body, len(server.requests)) == (b"private", 1)


def test_scopes_and_dependencies_have_keys_of_their_own(serve, guard):
    server = serve(*(answer(201, str(n)) for n in range(5)))
    proxy = guard(server.url, {"idempotency.scope": ["A", "B"]})
    tenants = [{"A": "x", "B": "y"}, {"A": "xy"}, {"B": "xy"}, {}]
    assert [pay(proxy, headers=each).body for each in tenants * 2] == [b"0", b"1", b"2", b"3"] * 2
    proxy.dependencies["other"] = proxy.dependencies["api"]
    proxy.reload()
    proxy.process.wait_for_listener(proxy.address("other"))
    assert proxy.ask("POST", "/pay", {"Idempotency-Key": "k"}, ORDER, to="other").body == b"4"


def test_one_warning_about_requests_with_no_identity(serve, guard):
    proxy = guard(serve(answer(201)).url)
    pay(proxy, "known", {"Authorization": "me"})
    assert "bind" not in proxy.process.err
    in_parallel(6, lambda n: pay(proxy, f"k{n}"))
    proxy.process.stop()
    assert sum("bind" in line for line in proxy.process.err.splitlines()) == 1


def test_the_size_of_a_request(serve, guard, ledger):
    proxy = guard(serve(answer(201)).url, SMALL)
    assert pay(proxy, "fits", body=bytes(1024)).status == 201
    for response in (pay(proxy, body=bytes(1025)), pay(proxy, body=bytes(8 << 20)),
                     pay(proxy, headers=CHUNKED, body=chunk(bytes(1025)) + last_chunk())):
        assert response.ending == (413, "failed", "ledger", 0)
    with proxy.connect() as caller:
        caller.send("POST", "/", {"Idempotency-Key": "k", "Content-Length": 1 << 30,
                                  "Expect": "100-continue"})
        assert caller.read_head().status == 413
    assert states(ledger) == {"fits": "done"}


def test_a_request_past_the_retry_buffer_is_held_too(serve, guard):
    server = serve(answer(429), echo)
    proxy, body = guard(server.url), bytes(range(256)) * 12288
    assert all(pay(proxy, body=body).body == body for _ in range(2))
    assert len(server.requests) == 2


def test_an_answer_too_long_to_keep_is_given_once(serve, guard):
    server = serve(answer(201, bytes(1024)), chunked(bytes(1000), bytes(1 << 20), status=201))
    proxy = guard(server.url, SMALL)
    assert [len(pay(proxy, "fits").body) for _ in range(2)] == [1024] * 2
    assert len(pay(proxy).body) == 1000 + (1 << 20)
    assert (pay(proxy).ending, len(server.requests)) == ((410, "unknown", "ledger", 0), 2)


def test_the_callers_deadline_cuts_the_wait_for_its_body(serve, guard, ledger):
    server = serve(answer(201))
    with guard(server.url).connect() as caller:
        caller.send("POST", "/", {"Idempotency-Key": "k", "Respite-Timeout-Ms": 300,
                                  "Content-Length": 5})
        assert caller.read().ending == (503, "failed", "deadline", 0)
    assert (server.requests, states(ledger)) == ([], {})


def test_an_unfinished_request_claims_nothing(serve, guard):
    server = serve(answer(201))
    proxy = guard(server.url)
    with proxy.connect() as caller:
        caller.send("POST", "/pay", {"Idempotency-Key": "k", "Content-Length": 999}, "part")
        assert (pay(proxy).status, server.connections) == (201, 1)


NEXT_STATES = {
    **{str(status): (answer(status), "done") for status in (200, 302, 303, 400, 404, 409, 422)},
    **{str(status): (answer(status), None) for status in (301, 307, 308, 401, 403, 408, 425, 429)},
    **{str(status): (answer(status), "unknown") for status in (500, 502, 503)},
    "lost": (hang_up, "unknown"),
    "broken": (truncated("part", status=201), "unknown"),
    "broken and long": (truncated(bytes(1 << 20), status=201), "unknown"),
    "429 in doubt": (answer(429, headers={"Respite-Outcome": "unknown"}), "unknown"),
    "404 in doubt": (answer(404, headers={"Respite-Outcome": "unknown"}), "unknown"),
}


def test_what_each_answer_does_to_the_record(serve, guard, ledger):
    server = serve(lambda exchange: NEXT_STATES[exchange.request.body.decode()][0](exchange))
    proxy = guard(server.url, {"retry.attempts": 1, "breaker.enabled": False, **SMALL})
    for name, (_, state) in NEXT_STATES.items():
        before = len(server.requests)
        pay(proxy, f'"{name}"', body=name)
        eventually(lambda: states(ledger).get(name) == state, 10 if "long" in name else 0)
        again = pay(proxy, f'"{name}"', body=name)
        assert len(server.requests) - before == (1 if state else 2), name
        if state == "unknown":
            assert again.ending[1:] == ("unknown", "ledger", 0), name
            assert (again.status >= 500, again.headers["X-Should-Retry"]) == (True, "false"), name


def test_one_claim_covers_the_safe_retries(serve, guard, ledger):
    server = serve(answer(429), answer(201))
    proxy = guard([refused_url(), server.url], {"retry.attempts": 5})
    assert (pay(proxy).ending[:3], states(ledger)) == ((201, "succeeded", "ok"), {"k": "done"})


def test_a_call_that_the_breaker_refuses_frees_its_key_and_replays_go_on(serve, guard, ledger):
    proxy = guard(serve(answer(201), answer(500)).url, {"breaker.min_attempts": 3})
    assert [pay(proxy, key).status for key in "abc"] == [201, 500, 500]
    assert pay(proxy, "d").ending == (503, "failed", "breaker", 0)
    assert ("d" in states(ledger), pay(proxy, "a").status) == (False, 201)


def test_the_claim_is_committed_before_a_byte_is_sent(serve, guard, ledger):
    seen = []
    server = serve(Early(send(lambda _: seen.append(states(ledger)), answer(201))))
    pay(guard(server.url))
    assert seen == [{"k": "in_flight"}]


@pytest.mark.parametrize("size", [10, 1 << 20], ids=["held", "streamed"])
def test_the_record_is_committed_before_the_last_byte(serve, guard, ledger, size):
    gate = Gate()
    server = serve(send(gate, answer(201, bytes(size))))
    with begin_paying(guard(server.url, SMALL)) as caller:
        server.wait_for()
        with write_lock(ledger):
            gate.open()
            caller.socket.settimeout(1)
            with pytest.raises(TimeoutError):
                caller.read()
    eventually(lambda: states(ledger) == {"k": "done"})


def test_a_key_in_flight(serve, guard):
    gate = Gate()
    server = serve(send(gate, answer(201, "made")))
    proxy, brief = guard(server.url), guard(server.url, {"idempotency.wait": "200ms"})
    patient = guard(server.url, {"idempotency.wait": "20s"})
    with begin_paying(proxy) as owner:
        server.wait_for()
        with begin_paying(patient) as waiter:
            for response in (pay(proxy), pay(brief)):
                assert response.ending == (409, "unknown", "ledger", 0)
                assert response.headers["Retry-After"] and "X-Should-Retry" not in response.headers
            assert pay(patient, body="other").status == 422
            hasty = pay(patient, headers={"Respite-Timeout-Ms": 500})
            assert hasty.ending == (409, "unknown", "ledger", 0) and 0.4 < hasty.seconds < 2
            gate.open()
            assert (owner.read().body, waiter.read().body) == (b"made", b"made")
    assert len(server.requests) == 1


def test_a_waiter_takes_over_a_released_key(serve, guard):
    server = serve(answer(401, delay=0.3), answer(201))
    proxy = guard(server.url, {"idempotency.wait": "20s"})
    statuses = sorted(each.status for each in in_parallel(5, lambda _: pay(proxy)))
    assert (statuses, len(server.requests)) == ([201] * 4 + [401], 2)


def test_racing_duplicates_of_many_keys(serve, guard):
    server = serve(echo)
    proxies = [guard(server.url, {"idempotency.wait": "20s"}) for _ in range(2)]
    answers = in_parallel(400, lambda n: pay(proxies[n % 2], f"k{n // 4}", body=str(n // 4)), 32)
    assert [int(each.body) for each in answers] == [n // 4 for n in range(400)]
    assert len(server.requests) == 100


def test_a_caller_that_left_finds_its_answer_later(serve, guard):
    gate = Gate()
    server = serve(send(gate, answer(201, "made")))
    proxy = guard(server.url)
    with begin_paying(proxy):
        server.wait_for()
    assert pay(proxy).status == 409
    gate.open()
    eventually(lambda: pay(proxy).body == b"made")


def test_a_caller_told_unknown_can_go_on_while_the_proxy_listens(serve, guard):
    gate = Gate()
    server = serve(send(gate, answer(201, "made")), echo)
    proxy = guard(server.url, {"timeout.headers": "1s"})
    with begin_paying(proxy) as caller:
        told = caller.read()
        assert (told.ending[:2], told.headers["X-Should-Retry"]) == ((504, "unknown"), None)
        gate.open()
        eventually(lambda: pay(proxy).body == b"made")
        if told.headers["Connection"] != "close":
            assert caller.ask("GET", "/next").body == b"/next"


def test_the_proxy_listens_past_the_attempt_and_until_the_total(serve, guard, ledger):
    server = serve(answer(201, "late", delay=1), silence)
    proxy = guard(server.url, {"timeout.attempt": "500ms", "timeout.total": "3s"})
    assert [pay(proxy, key).ending[1] for key in ("late", "never")] == ["unknown"] * 2
    eventually(lambda: states(ledger) == {"late": "done", "never": "unknown"})


def test_a_caller_that_leaves_before_the_send_frees_its_key(guard, ledger, tarpit):
    proxy = guard(f"http://{tarpit(connects=False).authority}")
    with begin_paying(proxy):
        eventually(lambda: states(ledger))
    eventually(lambda: not states(ledger), 8)


def test_a_drain_waits_for_an_answer_that_nobody_is_waiting_for(serve, guard, ledger):
    gate = Gate()
    server = serve(send(gate, answer(201)))
    proxy = guard(server.url, drain="1m")
    with begin_paying(proxy):
        server.wait_for()
    proxy.process.signal(signal.SIGTERM)
    eventually(lambda: not is_listening(proxy.address()))
    gate.open()
    assert (proxy.process.wait(), states(ledger)) == (0, {"k": "done"})


def test_a_drain_that_runs_out_frees_no_key(serve, guard, ledger):
    server = serve(silence)
    proxy = guard(server.url, drain="200ms")
    with begin_paying(proxy):
        server.wait_for()
        assert proxy.process.stop() == 0
    assert states(ledger) == {"k": "unknown"}


def test_a_drain_that_runs_out_ends_the_wait_for_a_key_in_flight(serve, guard):
    server = serve(silence)
    owner = guard(server.url)
    proxy = guard(server.url, {"idempotency.wait": "50s"}, drain="1s")
    with begin_paying(owner):
        server.wait_for()
        with begin_paying(proxy) as waiter:
            proxy.process.signal(signal.SIGTERM)
            assert waiter.read().ending == (409, "unknown", "ledger", 0)
        assert proxy.process.wait(10) == 0


def test_a_drain_that_runs_out_gives_an_answer_that_waits_for_the_ledger(serve, guard, ledger):
    gate = Gate()
    server = serve(send(gate, answer(201, "made")))
    proxy = guard(server.url, drain="1s")
    with begin_paying(proxy) as caller:
        server.wait_for()
        with write_lock(ledger):
            gate.open()
            proxy.process.signal(signal.SIGTERM)
            assert caller.read().body == b"made"
    assert (proxy.process.wait(), states(ledger)) == (0, {"k": "done"})


def test_a_ledger_that_takes_no_writes(serve, guard, ledger):
    server = serve(answer(201))
    proxy = guard(server.url, {"routes": [{"prefix": "/hasty", "timeout.ledger": "300ms"}]})
    with write_lock(ledger):
        for response in in_parallel(8, lambda n: pay(proxy, f"k{n}", target="/hasty")):
            assert (response.ending, response.seconds < 2) == ((503, "failed", "ledger", 0), True)
        hasty = pay(proxy, "hasty", {"Respite-Timeout-Ms": 300})
        assert hasty.ending == (503, "failed", "deadline", 0)
        assert proxy.ask().status == 201
    assert [request.method for request in server.requests] == ["GET"]
    eventually(lambda: pay(proxy, "k0", target="/hasty").status == 201)


def test_an_answer_that_cannot_be_recorded_is_given_and_recorded_later(serve, guard, ledger):
    gate = Gate()
    server = serve(send(gate, answer(201, "made")))
    proxy = guard(server.url, {"timeout.ledger": "2s"})
    with begin_paying(proxy) as caller:
        server.wait_for()
        with write_lock(ledger):
            gate.open()
            assert caller.read().body == b"made"
    eventually(lambda: pay(proxy).body == b"made")
    assert len(server.requests) == 1


def test_an_answer_is_recorded_even_after_the_lease_ran_out(serve, guard, ledger):
    gate = Gate()
    server = serve(send(gate, answer(201, "made")))
    settings = {"timeout.attempt": "2s", "timeout.total": "2s"}
    owner, other = guard(server.url, settings), guard(server.url, settings)
    with begin_paying(owner):
        server.wait_for()
        with write_lock(ledger):
            gate.open()
            time.sleep(4.2)
    eventually(lambda: pay(other).body == b"made")
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", ["stop", "crash", "freeze"])
def test_postgres_goes_away_and_comes_back(serve, sidecar, fragile_postgres, fault):
    server = serve(answer(201))
    proxy = sidecar(server.url, {"idempotency.keys": "enforce", "timeout.ledger": "2s"},
                    {"ledger": fragile_postgres.url})
    pay(proxy, "before")
    getattr(fragile_postgres, fault)()
    with begin_paying(proxy, "during") as caller:
        assert proxy.ask().status == 201
        assert caller.read().ending == (503, "failed", "ledger", 0)
    fragile_postgres.thaw()
    fragile_postgres.start()
    eventually(lambda: pay(proxy, "during").status == 201)
    assert (pay(proxy, "before").ending, len(server.requests)) == (REPLAYED, 3)


def test_a_reload_can_bring_the_first_ledger(serve, sidecar, ledger):
    proxy = sidecar(serve(answer(201)).url)
    proxy.top["ledger"] = ledger
    proxy.dependencies["api"]["idempotency.keys"] = "enforce"
    proxy.reload()
    eventually(lambda: proxy.ask("POST", body="x").status == 400)
    assert (pay(proxy).status, states(ledger)) == (201, {"k": "done"})


def test_done_records_are_purged_and_unknown_ones_never(serve, guard, ledger):
    proxy = guard(serve(answer(201), answer(500)).url,
                  {"idempotency.ttl": "300ms", "reconcile.interval": "50ms"})
    assert [pay(proxy, key).status for key in ("done", "unknown")] == [201, 500]
    eventually(lambda: states(ledger) == {"unknown": "unknown"})
    time.sleep(0.4)
    assert pay(proxy, "unknown").ending == (500, "unknown", "ledger", 0)


def test_reconciliation_finds_the_effect(serve, guard, ledger):
    status = serve(answer(500), hang_up, answer(404), answer(200, "private"))
    proxy = guard(serve(hang_up).url, reconciling(status, id="/order/id", headers=["Token: t"]))
    assert pay(proxy, "no-id", body="{}").ending == (400, "failed", "ledger", 0)
    pay(proxy, headers={"Authorization": "mine"})
    eventually(lambda: states(ledger) == {"k": "done"})
    response = pay(proxy, headers={"Authorization": "mine"})
    assert response.ending == (200, "succeeded", "ledger", 0)
    assert response.json() == {"outcome": "succeeded", "reconciled": True}
    assert {(each.method, each.target, each.headers["Token"], each.headers["Authorization"])
            for each in status.requests} == {("GET", "/orders/a%2Fb%20c", "t", None)}


def test_absence_counts_only_after_settling(serve, guard, ledger):
    status = serve(answer(404))
    proxy = guard(serve(hang_up).url, reconciling(status, absent=[404], settle="1s"))
    began = time.monotonic()
    pay(proxy)
    eventually(lambda: not states(ledger))
    assert status.requests[-1].at - began >= 1


def test_a_person_can_resolve_a_key_under_a_running_proxy(serve, guard, ledger, respite):
    proxy = guard(serve(hang_up, answer(201)).url)
    pay(proxy)
    eventually(lambda: proxy.metric("respite_unknown_records") == 1)
    assert respite("ledger", "resolve", "k", "--not-applied", "-c", proxy.file).code == 0
    assert [pay(proxy).ending[2] for _ in range(2)] == [None, "ledger"]
    eventually(lambda: proxy.metric("respite_unknown_records") == 0)
    assert proxy.metric("respite_replays_total", dependency="api") == 1


def test_a_survivor_reconciles_for_a_proxy_that_died(serve, guard, ledger):
    server, status = serve(silence), serve(send(response_head(200) + b"found", hang_up))
    settings = {"timeout.attempt": "2s", "timeout.total": "2s", **reconciling(status, replay=True)}
    doomed, survivor = guard(server.url, settings), guard(server.url, settings)
    with begin_paying(doomed):
        server.wait_for()
        doomed.process.kill()
    eventually(lambda: states(ledger) == {"k": "done"})
    assert (pay(survivor).body, len(server.requests)) == (b"found", 1)


def test_a_status_query_that_hangs_delays_neither_calls_nor_exit(serve, guard):
    status = serve(silence)
    proxy = guard(serve(hang_up, answer(201)).url, reconciling(status))
    pay(proxy)
    status.wait_for()
    assert pay(proxy, "next").status == 201
    asked = time.monotonic()
    assert (proxy.process.stop(), time.monotonic() - asked < 8) == (0, True)


def test_a_running_proxy_moves_sqlites_log_into_its_file(serve, sidecar, tmp_path):
    file, body = tmp_path / "keys.db", bytes(range(256)) * 4096
    proxy = sidecar(serve(answer(201, body)).url, {"idempotency.keys": "enforce"},
                    {"ledger": str(file)})
    for key in "abcdefgh":
        assert pay(proxy, key).status == 201
    assert file.stat().st_size > 3 << 20
    assert in_parallel(8, lambda n: pay(proxy, "abcdefgh"[n]).body) == [body] * 8
