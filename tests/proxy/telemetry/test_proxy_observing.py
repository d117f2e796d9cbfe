"""That the admin port and the access log tell the truth about real traffic."""

import json
import re

import pytest

from support.caller import ask
from support.ports import refused_url
from support.proxy import PATIENT, Proxy
from support.steps import answer, hang_up, silence, truncated
from support.waiting import eventually, in_parallel


@pytest.fixture
def log(tmp_path):
    """log(n) waits for n lines in access.log, and returns all that are there."""
    def lines(count, name="access.log"):
        path = tmp_path / name
        eventually(lambda: path.exists() and path.read_bytes().count(b"\n") >= count)
        return [json.loads(line) for line in path.read_text().splitlines()]
    return lines


@pytest.fixture
def logging(sidecar):
    return lambda *arguments: sidecar(*arguments, arguments=("--access-log", "access.log"))


def test_attempts_are_counted_by_number_and_result(serve, sidecar):
    server = serve(answer(503), hang_up, truncated(), answer(429), answer(503), answer())
    proxy = sidecar(server.url, {"retry.attempts": 6})
    proxy.ask()
    for attempt, result in [(1, "status"), (2, "headers"), (3, "body"), (4, "status"),
                            ("5+", "status"), ("5+", "success")]:
        assert proxy.metric("respite_attempts_total", attempt=attempt, result=result) == 1
    assert proxy.metric("respite_attempts_total") == 6


def test_no_thread_loses_a_count(serve, sidecar):
    proxy = sidecar(serve(*[answer(404)] * 50, answer()).url, top={"threads": 4})
    in_parallel(300, lambda _: proxy.ask(), threads=12)
    for count, outcome, reason in [(250, "succeeded", "ok"), (50, "failed", "not_retryable")]:
        eventually(lambda: count == proxy.metric("respite_calls_total", dependency="api",
                                                 outcome=outcome, reason=reason))


def test_a_name_stays_text_everywhere(programs):
    name = 'a "b" \\ caf\xe9; c=d'
    proxy = Proxy(programs, {name: {"url": refused_url()}}, PATIENT).start()
    response = proxy.ask()
    assert response.json()["dependency"] == name
    assert response.headers["Proxy-Status"].isascii()
    assert 'dependency="a \\"b\\" \\\\ caf\xe9; c=d"' in proxy.metrics()
    assert json.dumps(name) in json.dumps(proxy.status())


def test_the_two_ports_do_not_mix(serve, sidecar):
    server = serve(answer(200, "theirs"))
    proxy = sidecar(server.url)
    assert {proxy.ask("GET", path).body for path in ("/metrics", "/healthz")} == {b"theirs"}
    assert (ask(proxy.admin, "GET", "/other").status, len(server.requests)) == (404, 2)


def test_a_line_for_each_call(serve, logging, log):
    proxy = logging(serve(answer(503), answer(201), hang_up).url)
    proxy.ask("PUT", "/first", body="x")
    proxy.ask("POST", "/second", body="x")
    names = ("dependency", "method", "path", "status", "outcome", "reason")
    assert [tuple(line[name] for name in names) for line in log(2)] == [
        ("api", "PUT", "/first", 201, "succeeded", "ok"),
        ("api", "POST", "/second", 502, "unknown", "unsafe")]


def test_no_secret_is_shown(serve, logging, log, tmp_path):
    settings = {"idempotency.keys": "enforce", "reconcile.url": refused_url() + "/{id}?t=hunter2",
                "reconcile.headers": ["Authorization: hunter2"], "reconcile.interval": "10ms"}
    proxy = logging(serve(hang_up).url, settings, {"ledger": "keys.db"})
    headers = {"Authorization": "hunter2", "Cookie": "hunter2", "Idempotency-Key": "k"}
    proxy.ask("POST", "/pay?token=hunter2", headers, "hunter2")
    proxy.ask("GET", "http://me:hunter2@caller.test/pay?token=hunter2")
    shown = [json.dumps(log(1)), json.dumps(proxy.status()), proxy.metrics()]
    proxy.process.stop()
    for text in (*shown, (tmp_path / "access.log").read_text(), proxy.process.err):
        assert "hunter2" not in text


def test_a_token_in_an_endpoints_path_is_not_shown(serve, sidecar, log):
    server = serve(answer(503), answer())
    proxy = sidecar([server.url + "/a${TOKEN}", server.url + "/b${TOKEN}"],
                    env={"TOKEN": "hunter2"}, arguments=("--access-log", "access.log"))
    assert proxy.ask().status == 200
    assert {request.target for request in server.requests} == {"/ahunter2/", "/bhunter2/"}
    endpoints = proxy.status()["dependencies"]["api"]["endpoints"]
    assert [each["endpoint"] for each in endpoints] == [f"{server.url}/***#{n}" for n in (1, 2)]
    proxy.dependencies["api"]["url"] = "http://[bad/${TOKEN}"
    proxy.reload()
    proxy.process.wait_for_err("the reload failed")
    for text in (json.dumps(log(1)), json.dumps(proxy.status()), proxy.metrics(),
                 proxy.process.err):
        assert "hunter2" not in text


def test_every_line_is_whole_and_written_by_exit(serve, logging, log):
    proxy = logging(serve(answer()).url, {}, {"threads": 4})
    in_parallel(200, lambda n: proxy.ask("GET", f'/{n}/"\\', {"traceparent": "\xff"}), threads=12)
    proxy.process.stop()
    assert sorted(line["path"] for line in log(0)) == sorted(f'/{n}/"\\' for n in range(200))


def test_a_reload_reopens_the_log(serve, logging, log, tmp_path):
    proxy = logging(serve(answer()).url)
    proxy.ask()
    log(1)
    (tmp_path / "access.log").rename(tmp_path / "rotated.log")
    proxy.reload()
    eventually(lambda: proxy.ask() and (tmp_path / "access.log").exists())
    proxy.ask("GET", "/new")
    eventually(lambda: log(1)[-1]["path"] == "/new")


def test_a_log_that_cannot_be_opened_stops_the_start(programs):
    process = Proxy(programs, {"api": {"url": refused_url()}},
                    arguments=("--access-log", "absent/access.log")).launch()
    assert (process.wait() > 0, "absent/access.log" in process.err) == (True, True)


def test_labels_come_from_the_configuration_and_outlast_a_reload(serve, sidecar):
    routes = [{"prefix": "/a"}, {"prefix": '/"b', "methods": ["GET"]}, {"prefix": "/unused"}]
    proxy = sidecar(serve(answer(404), answer(500), answer(999), answer()).url, {"routes": routes},
                    {"threads": 3})
    for path in ("/a/1", "/a/2", "/a/3", '/"b', *(f"/other/{n}" for n in range(20))):
        proxy.ask("GET", path)
    proxy.dependencies["api"]["routes"] = [routes[1], routes[0], routes[0]]
    proxy.reload()
    proxy.process.wait_for_err("reloaded")
    proxy.ask("GET", '/"b')
    eventually(lambda: proxy.metric("respite_responses_total") == 25)
    assert sorted(re.findall(r'^respite_responses_total\{dependency="api",(.*)', proxy.metrics(),
                             re.MULTILINE)) == [
        'route="",code="200"} 20', 'route="/a",code="404"} 1', 'route="/a",code="500"} 1',
        'route="/a",code="599"} 1', 'route="GET /\\"b",code="200"} 2']


def test_attempts_are_timed_one_by_one(serve, sidecar):
    proxy = sidecar(serve(answer(503, delay=0.06), answer(delay=0.06)).url)
    proxy.ask()
    name = "respite_attempt_duration_seconds"
    eventually(lambda: proxy.metric(f"{name}_count") == 2)
    assert [proxy.metric(f"{name}_bucket", le=bound) for bound in ("0.05", "+Inf")] == [0, 2]
    assert 0.12 <= proxy.metric(f"{name}_sum") <= proxy.metric("respite_call_duration_seconds_sum")


def test_an_injected_fault_and_a_lost_hedge_are_marked(serve, logging, log):
    proxy = logging(serve(silence, answer()).url, {"hedge.after": "20ms", "routes": [
        {"prefix": "/fault", "fault.share": "100%", "fault.status": 500}]})
    proxy.ask("GET", "/", {"X-Request-Id": "r-1"})
    proxy.ask("GET", "/fault")
    hedged, faulted = sorted(log(2), key=lambda line: line["path"])
    assert (hedged["request_id"], faulted["request_id"]) == ("r-1", None)
    assert [(each["cancelled"], each["hedge"], each["fault"])
            for each in hedged["history"] + faulted["history"]] == [
        (True, False, None), (False, True, None), (False, False, "status")]
    assert proxy.metric("respite_faults_injected_total") == 1
    assert proxy.metric("respite_attempt_duration_seconds_count", route="") == 1
