"""respite tune, on logs whose truth is known."""

import json
import re

import pytest

from support.access_logs import append, around, attempt, error, line, timeout
from support.steps import answer


@pytest.fixture
def log(tmp_path):
    return tmp_path / "calls.log"


@pytest.fixture
def tune(respite, log, tmp_path):
    def run(*arguments, config=None, name="api"):
        if config:
            (tmp_path / "respite.yaml").write_text(config)
            arguments += ("-c", "respite.yaml")
        done = respite("tune", log, "--json", *arguments)
        assert done.code == 0, done.err
        return done.json()["dependencies"][name]
    return run


def long_tail(draw):
    return [attempt(800 if draw.random() < 0.02 else 10 * draw.lognormvariate(0, 0.2))]


def sticky_errors(draw):
    history, share = [], 0.04
    while len(history) < 3 and draw.random() < share:
        history, share = history + [error()], 0.5
    return history if len(history) == 3 else history + [attempt(20)]


def test_percentiles_are_of_healthy_attempts(tune, log):
    with log.open("w") as file:
        for n in range(2000):
            file.write(line(n, [error(ms=5000), timeout(9000), attempt(1 + n % 1000)]))
    found = tune()
    assert (found["calls"], found["timed_out"]) == (2000, 2000)
    assert [found[key] for key in ("p50_ms", "p99_ms", "p999_ms")] == pytest.approx(
        [500, 990, 999], rel=0.01)
    assert [each["healthy"] for each in found["attempts"]] == [0, 0, 2000]


def test_the_timeout_is_twice_the_tail(tune, log):
    append(log, 5000, lambda draw: [attempt(draw.uniform(10, 190))])
    found = tune()
    assert found["settings"] == {"timeout.attempt": "400ms"}
    (change,) = found["changes"]
    assert (change["present"], change["simulated"]["success"]) == ("2s", 1)
    assert "5,000 healthy attempts" in change["evidence"]


@pytest.mark.parametrize("ms, advised", [(1, "100ms"), (60, "250ms")])
def test_a_timeout_has_room_for_a_new_connection(ms, advised, tune, log):
    append(log, 1000, lambda draw: [attempt(ms)])
    assert tune()["settings"] == {"timeout.attempt": advised}


@pytest.mark.parametrize("method, advised", [("GET", "100ms"), ("POST", "1.5s")])
def test_a_write_is_given_time_for_its_slowest_answer(method, advised, tune, log):
    append(log, 10000, lambda draw: [attempt(20)], method=method)
    append(log, 2, lambda draw: [attempt(700)], method=method)
    assert tune()["settings"] == {"timeout.attempt": advised}


def test_no_advice_on_999_calls_that_were_sent(respite, tune, log):
    append(log, 999, around(20))
    append(log, 500, lambda draw: [])
    found = tune()
    assert (found["calls"], found["settings"]) == (1499, {})
    assert "not 999" in found["notes"][0]
    assert respite("tune", log).text.endswith("There are too few calls to advise on.\n")


def test_timeouts_that_cut_into_the_tail_ask_for_a_longer_one(tune, log):
    def history(draw):
        ms = 500 * draw.lognormvariate(0, 0.7)
        return [attempt(ms)] if ms < 1500 else [timeout(), attempt(500)]
    append(log, 5000, history)
    assert 4 <= float(tune()["settings"]["timeout.attempt"].rstrip("s")) <= 8


def test_hangs_hide_the_tail_but_a_hedge_gets_round_them(tune, log):
    append(log, 5000, lambda draw: [timeout()] * (draw.random() < 0.02) + [attempt(20)])
    found = tune()
    assert found["settings"] == {"hedge.after": "p95"}
    assert "does not show how long the slowest take" in found["notes"][0]
    assert found["simulated"]["present"]["p99_ms"] > 1500
    assert found["simulated"]["advised"]["p99_ms"] < 50


def test_no_hedge_where_the_retry_is_as_slow(tune, log):
    append(log, 5000, lambda draw: [timeout()] * 3 if draw.random() < 0.01 else [attempt(20)])
    assert "hedge.after" not in tune()["settings"]


@pytest.mark.parametrize("method, hedge", [("GET", "p95"), ("PUT", None), ("POST", None)])
def test_only_reads_are_hedged(method, hedge, tune, log):
    append(log, 5000, long_tail, method=method)
    assert tune()["settings"].get("hedge.after") == hedge


@pytest.mark.parametrize("lost", [attempt(0, "headers", None),  # as 0.1.0 writes it
                                  attempt(30, "headers", None, cancelled=True)])
def test_a_lost_hedge_is_no_error_and_no_sample(lost, tune, log):
    append(log, 5000, lambda draw: [lost, attempt(10)] if draw.random() < 0.03 else [attempt(10)])
    found = tune()
    first = found["attempts"][0]
    assert (found["settings"], first["made"]) == ({}, first["healthy"])


def test_injected_faults_say_nothing_of_the_dependency(tune, log):
    history = [error(fault="status"), attempt(900, fault="delay"), attempt(20)]
    append(log, 2000, lambda draw: history)
    found = tune()
    assert (found["attempts"][0]["made"], found["settings"]) == (0, {"timeout.attempt": "100ms"})


def test_a_grpc_code_decides_what_is_healthy(tune, log):
    append(log, 100, lambda draw: [error(200, grpc_code="UNAVAILABLE"),
                                   error(200, grpc_code="NOT_FOUND")], method="POST")
    assert [each["healthy"] for each in tune()["attempts"]] == [0, 100]


@pytest.mark.parametrize("second_helps, advised", [(True, "2"), (False, "1")])
def test_attempts_that_never_help_are_dropped(second_helps, advised, tune, log):
    append(log, 4000, lambda draw: [attempt(20)])
    append(log, 150, lambda draw: [error()] * 3)
    append(log, 100 * second_helps, lambda draw: [error(), attempt(20)])
    assert tune()["settings"]["retry.attempts"] == advised


def test_the_log_of_an_outage_does_not_turn_retries_off(tune, log):
    append(log, 2000, lambda draw: [error()] * 3)
    assert tune()["settings"] == {}


def test_more_attempts_where_the_last_still_helps(tune, log):
    append(log, 10000, sticky_errors)
    found = tune()
    assert found["settings"]["retry.attempts"] == "6"
    assert found["simulated"]["present"]["success"] == pytest.approx(0.99, abs=0.003)
    assert found["simulated"]["advised"]["success"] > 0.997


def test_a_short_timeout_still_lets_a_retry_after_fit(tune, log):
    append(log, 2000, lambda draw: [attempt(20)])
    append(log, 5, lambda draw: [error(429, sleep_ms=3000.0), attempt(20)])
    assert tune()["settings"] == {"timeout.attempt": "100ms", "timeout.total": "6.3s"}


def test_the_peak_in_flight_is_that_of_one_proxy(tune, log, tmp_path):
    lines = [line(10 * n, [attempt(70 if n < 4000 else 20)]) for n in range(8000)]
    log.write_text("".join(lines * 2))
    (tmp_path / "other.log").write_text("".join(lines))
    found = tune("other.log")
    assert (found["calls"], found["peak_in_flight"]) == (24000, 7)


# ---- Routes ----

def mixed(log):
    append(log, 1100, around(20), path=lambda draw: f"/v1/users/u{draw.choice('abcdefgh')}x")
    append(log, 900, around(20), path=lambda draw: "/v1/" + "".join(draw.sample("abcdefghij", 8)))
    append(log, 1200, lambda draw: [attempt(draw.uniform(500, 1200))],
           path=lambda draw: f"/v1/reports/{draw.randrange(10**6)}")


def test_a_slow_prefix_gets_a_route_though_many_others_came_first(tune, log):
    mixed(log)
    found = tune()
    (route,) = found["routes"]
    assert (route["prefix"], route["new"], route["calls"]) == ("/v1/reports/", True, 1200)
    assert (found["calls"], found["settings"]) == (3200, {"timeout.attempt": "150ms"})
    assert route["settings"] == {"timeout.attempt": "2.5s"}


def test_a_new_route_is_fitted_to_every_path_that_it_would_take(tune, log):
    append(log, 5000, around(20))
    append(log, 1200, around(300), path="/report")
    append(log, 50, lambda draw: [attempt(1400)], path="/reports/yearly")
    (route,) = tune()["routes"]
    assert (route["prefix"], route["calls"]) == ("/report", 1250)
    assert route["settings"] == {"timeout.attempt": "3s"}


def test_a_rare_slow_prefix_is_not_timed_out(tune, log):
    append(log, 3, lambda draw: [attempt(990)], path="/export")
    append(log, 10000, around(20))
    found = tune()
    assert (found["settings"], found["routes"]) == ({"timeout.attempt": "2s"}, [])
    assert "/export" in found["changes"][0]["evidence"]


def test_a_route_of_the_log_has_advice_of_its_own(respite, log):
    append(log, 1000, lambda draw: [attempt(990)], route="GET,HEAD /a b/")
    assert respite("tune", log).text.endswith(
        "  api:\n    routes:\n      - prefix: '/a b/'\n        methods: [GET, HEAD]\n"
        "        timeout:\n          attempt: 2s\n")


# ---- With a configuration ----

def test_pasted_advice_is_clean_and_leaves_nothing_to_change(respite, tune, log, tmp_path):
    mixed(log)
    append(log, 3000, long_tail, dependency="it's: #search")
    printed = respite("tune", log).text
    pasted = printed[printed.index("# Merge"):]
    assert tune(config=pasted, name="it's: #search")["settings"] == {}
    assert respite("check", "respite.yaml").code == 0
    assert respite("tune", log, "-c", "respite.yaml").text.endswith("There is nothing to change.\n")


def test_a_route_keeps_what_it_would_wrongly_inherit(tune, log):
    append(log, 2000, around(10))
    append(log, 50, around(900), path="/few/1")
    found = tune(config="""dependencies: {api: {routes: [{prefix: /few/}, {prefix: /unused/},
                           {prefix: /own/, timeout: {attempt: 9s}}]}}""")
    assert found["settings"] == {"timeout.attempt": "100ms"}
    assert {route["prefix"]: route["settings"] for route in found["routes"]} == {
        "/few/": {"timeout.attempt": "2s"}, "/unused/": {"timeout.attempt": "2s"}}


def test_a_wait_for_headers_that_is_set_moves_too(tune, log):
    append(log, 2000, around(10))
    found = tune(config="dependencies: {api: {timeout: {attempt: 5s, headers: 4s}}}")
    assert found["settings"] == {"timeout.attempt": "100ms", "timeout.headers": "75ms"}


@pytest.mark.parametrize("config, rule, left", [
    ("api: {server_timeout: 1s}", "server-outlasts-client", "retry.attempts"),
    ("api: {calls: [db]}, db: {timeout.attempt: 1s, retry.attempts: 1}", "total-exceeds-caller",
     "retry.attempts"),
    ("api: {timeout: {attempt: 200ms, total: 1s}}", "plan-exceeds-total", "timeout.attempt"),
])
def test_advice_that_check_would_object_to_is_withheld(config, rule, left, tune, log):
    append(log, 10000, sticky_errors)
    found = tune(config=f"dependencies: {{{config}}}")
    assert (list(found["settings"]), rule in found["notes"][0]) == ([left], True)


# ---- Input and output ----

def test_other_lines_are_counted_and_skipped(respite, log):
    good = line(0, [attempt(20)])
    others = ["starting up\n", '{"level": "info"}\n', "{" * 200000 + "\n", "\0\xff{\n", "[1]\n",
              good.replace("2026", "9999"), good.replace('"api"', '"\\u001b[2J"'),
              good.replace('"ms": 20', '"ms": -1'), good[:-2] + "\n"]
    log.write_text("\ufeff" + good + "\n\r\n" + good.replace("\n", "\r\n") + "".join(others) +
                   "Mar 02 host respite[7]: " + good + good[:40])
    found = json.loads(respite("tune", "--json", "-", stdin=log.read_bytes()).out)
    assert (found["dependencies"]["api"]["calls"], found["skipped_lines"]) == (3, len(others) + 1)


def test_a_log_that_was_written_anew_reads_alike(tune, log):
    log.write_text(line(40, [error(404, ms=40)]) +
                   line(0, [error(404, ms=40)], time="2026-03-02 05:30:00.041000+05:30")
                   .replace("404", "404.0").replace(": 40,", ": 4e1,"))
    found = tune()
    assert (found["attempts"], found["peak_in_flight"]) == ([{"made": 2, "healthy": 2}], 2)
    assert found["p99_ms"] == pytest.approx(40, rel=0.01)


@pytest.mark.parametrize("arguments, message", [
    (["missing.log"], "missing.log: No such file"),
    (["."], ".: Is a directory"),
    (["calls.log"], "calls.log: no line is from an access log"),
    (["calls.log", "--scenario", "./calls.log"], "cannot write to a file that is read"),
    (["calls.log", "-c", "calls.log"], "calls.log:1:"),
])
def test_bad_input_is_named(arguments, message, respite, log):
    log.write_text("hello\n")
    done = respite("tune", *arguments)
    assert (done.code, done.text, log.read_text()) == (2, "", "hello\n")
    assert message in done.err


def test_a_log_is_not_taken_for_the_output(respite, log, tmp_path):
    for file in log, tmp_path / "older.log":
        file.write_text("started\n" + line(0, [attempt(1)]))
    done = respite("tune", "--scenario", "calls.log", "older.log")
    assert (done.code, log.read_text()) == (2, (tmp_path / "older.log").read_text())


def test_a_name_that_is_not_text_is_skipped(tune, log):
    log.write_text("".join(line(0, [attempt(1)], route=name) for name in ("/\udc80", "/é")))
    assert [route["route"] for route in tune()["routes"]] == ["/é"]


def test_a_dependency_that_the_file_lacks_is_pointed_out(tune, log):
    append(log, 1000, lambda draw: [attempt(86_400_000)])
    (note,) = tune(config="dependencies: {other: {}}")["notes"]
    assert "not in the configuration" in note


def test_the_fitted_scenario_replays_the_log(respite, tune, log):
    append(log, 5000, long_tail)
    append(log, 5000, sticky_errors, dependency="${odd} 'name'" * 9)
    tune("--scenario", "fitted.yaml", "--html", "page.html")
    present, advised = json.loads(respite("sim", "fitted.yaml", "--json").out)["runs"]
    assert present["success"] == pytest.approx(0.995, abs=0.002)
    assert (present["p999_ms"], advised["p99_ms"] < 400) == (pytest.approx(800, rel=0.02), True)


def test_the_page_draws_both_timeouts_and_keeps_names_as_text(tune, log, tmp_path):
    append(log, 1000, around(10), dependency="<script>")
    tune("--html", "page.html", name="<script>")
    page = (tmp_path / "page.html").read_text()
    assert re.findall(r">(\w+ \d+m?s)</text>", page) == ["present 2s", "proposed 100ms"]
    assert "<script" not in page and "&#60;script&#62;" in page


def test_it_reads_what_the_proxy_writes(proxy, serve, tune, log):
    server = serve(answer(503), answer(200))
    running = proxy(server.url, arguments=["--access-log", str(log)])
    assert running.ask().status == 200
    running.process.stop()
    assert tune()["attempts"] == [{"made": 1, "healthy": 0}, {"made": 1, "healthy": 1}]
