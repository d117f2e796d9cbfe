"""`respite check`: its rules, their fixes, the call graph, and what it draws."""

import json
import random
import re

import pytest

from support.programs import ROOT


@pytest.fixture
def check(respite, tmp_path):
    """Takes YAML, or the dependencies as a dict."""
    def run(given, *flags):
        text = given if isinstance(given, str) else json.dumps({"dependencies": given}, indent=1)
        (tmp_path / "r.yaml").write_text(text)
        return respite("check", "r.yaml", *flags)
    return run


@pytest.fixture
def report(check):
    def run(given):
        done = check(given, "--json")
        assert done.code == (1 if done.json()["findings"] else 0)
        return done.json()
    return run


def found(result):
    return {(each["rule"], each["dependency"], each["route"]) for each in result["findings"]}


ENFORCE = {"idempotency.keys": "enforce"}
EDGES = [
    ("plan-exceeds-total", {}, "timeout.total", "6299ms", "6.3s"),
    ("total-exceeds-caller", {}, "caller_deadline", "6.3s", "6301ms"),
    ("server-outlasts-client", {}, "server_timeout", "1.5s", "1499ms"),
    ("server-outlasts-client", {"timeout.headers": "1m"}, "server_timeout", "2s", "1999ms"),
    ("no-jitter", {"backoff.jitter": "none"}, "retry.attempts", 2, 1),
    ("no-jitter", {}, "backoff.base", "0s", "1ms"),
    ("idle-outlasts-server", {}, "server_idle", "90s", "90001ms"),
    ("ttl-too-short", ENFORCE, "idempotency.ttl", "6.3s", "6301ms"),
    ("ttl-too-short", ENFORCE, "caller_deadline", "24h", "23h"),
    ("ttl-too-short", {"idempotency.ttl": "1s"}, "idempotency.keys", "enforce", "send"),
    ("pool-exhaustion", {"rate": 10}, "workers", 63, 64),
    ("pool-exhaustion", {"rate": 1000}, "workers", 1024, 1025),
    ("pool-exhaustion", {"rate": 1000, "workers": 63}, "limit.rate", "600/m", "599/m"),
    ("fault-left-on", {"fault.status": 503}, "fault.share", "0.1%", "0%"),
]


@pytest.mark.parametrize("rule, rest, key, wrong, right", EDGES)
def test_each_rule_at_its_edge(report, rule, rest, key, wrong, right):
    result = report({
        "wrong": {**rest, key: wrong},
        "right": {**rest, key: right},
        "routed": {"routes": [{"prefix": "/wrong", **rest, key: wrong},
                              {"prefix": "/right", **rest, key: right}]}})
    assert found(result) == {(rule, "wrong", None), (rule, "routed", "/wrong")}


def test_a_route_can_be_what_needs_the_budget(report):
    once = {"budget.enabled": False, "retry.attempts": 1}
    result = report({"a": {"budget.enabled": False}, "b": once,
                     "c": {**once, "routes": [{"prefix": "/", "retry.attempts": 2}]}})
    assert found(result) == {("no-budget", "a", None), ("no-budget", "c", "/")}


def test_a_route_does_not_repeat_its_dependencys_finding(report):
    result = report({"a": {"caller_deadline": "5s", "routes": [
        {"prefix": "/same", "retry.on": [500]}, {"prefix": "/slow", "timeout.attempt": "9s"}]}})
    assert [each["route"] for each in result["findings"]] == [None, "/slow"]


def test_a_finding_points_at_the_line_to_change(report):
    result = report("defaults:\n"
                    "  backoff: {jitter: none}\n"
                    "dependencies:\n"
                    "  a:\n"
                    "    server_idle: 5s\n"
                    "    timeout:\n"
                    "      attempt: 2s\n"
                    "      total: 3s\n"
                    "    server_timeout: 1m\n"
                    "    calls:\n"
                    "      - a\n")
    assert [(each["line"], each["rule"]) for each in result["findings"]] == [
        (2, "no-jitter"), (4, "idle-outlasts-server"), (8, "plan-exceeds-total"),
        (9, "server-outlasts-client"), (11, "cycle")]


def test_a_hedge_is_one_of_the_attempts(report, check):
    hedged = {"a": {"hedge.after": "p95", "retry.attempts": 2, "calls": ["b"]},
              "b": {"hedge.after": "50ms", "retry.attempts": 1, "timeout.attempt": "1s"}}
    assert [each["amplification"] for each in report(hedged)["dependencies"].values()] == [2, 2]
    text = check(hedged).text
    assert "after p95 a GET or HEAD starts the next of its 2 attempts" in text
    assert "after 50ms, but never" in text


CHOICES = {
    "timeout.attempt": ["5ms", "300ms", "2s", "1m"], "timeout.total": ["900ms", "2s", "10s"],
    "timeout.headers": ["100ms", "5s"], "timeout.idle": ["1s", "5m"],
    "retry.attempts": [1, 2, 5, 100], "retry.min_time": ["4ms"],
    "backoff.base": ["0s", "1s"], "backoff.cap": ["0s", "1s"],
    "backoff.jitter": ["none", "decorrelated"], "preset": ["internet", "stream"],
    "idempotency.keys": ["enforce"], "idempotency.ttl": ["1s", "1m"],
    "caller_deadline": ["4ms", "1s", "5s", "2d"], "server_timeout": ["1s", "1m"],
    "server_idle": ["5s"], "rate": [0.5, 100], "workers": [1, 10, 500],
}
SHARED = {"budget.enabled": [False], "limit.concurrency": [5, 500]}


def some(rng, choices):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.3}


@pytest.mark.parametrize("seed", range(3))
def test_every_fix_clears_its_finding_and_adds_no_plan_that_overruns(report, seed):
    rng = random.Random(seed)
    pairs = {}
    for n in range(200):
        pairs[f"up{n}"] = {**some(rng, CHOICES), "calls": [f"d{n}"] * (n % 2)}
        pairs[f"d{n}"] = {**some(rng, {**CHOICES, **SHARED}),
                          "routes": [{"prefix": "/r", **some(rng, CHOICES)}]}
    before = report(pairs)
    findings = [each for each in before["findings"] if each["dependency"].startswith("d")]
    assert len({each["rule"] for each in findings}) == 9

    fixed = {}
    for n, finding in enumerate(findings):
        name = finding["dependency"]
        copy = fixed[f"fixed{n}"] = json.loads(json.dumps(pairs[name]))
        caller = pairs["up" + name[1:]]
        fixed[f"up{n}"] = {**caller, "calls": [f"fixed{n}"] * len(caller["calls"])}
        if not finding["route"]:
            del copy["routes"]
        for key, value in finding["fix"].items():
            (copy["routes"][0] if finding["route"] and key not in SHARED else copy)[key] = value
    remaining = found(report(fixed))
    for n, finding in enumerate(findings):
        assert (finding["rule"], f"fixed{n}", finding["route"]) not in remaining, finding
        if finding["rule"] == "total-exceeds-caller":
            assert ("plan-exceeds-total", f"fixed{n}", finding["route"]) not in remaining, finding


def random_graph(rng, acyclic):
    names = [f"d{n}" for n in range(10)]
    graph = {name: {"retry.attempts": rng.choice([1, 1, 2, 3]),
                    "calls": [other for other in names[(n + 1) * acyclic:]
                              if rng.random() < (0.3 if acyclic else 0.13)]}
             for n, name in enumerate(names)}
    return {name: graph[name] for name in rng.sample(names, len(names))}


@pytest.mark.parametrize("seed", range(10))
def test_amplification_is_the_largest_product_over_all_paths(report, seed):
    graph = random_graph(random.Random(seed), acyclic=True)

    def product(name):
        callers = [product(other) for other in graph if name in graph[other]["calls"]]
        return graph[name]["retry.attempts"] * max(callers, default=1)

    result = report(graph)
    assert {name: each["amplification"] for name, each in result["dependencies"].items()} == {
        name: product(name) for name in graph}
    assert {name for rule, name, _ in found(result) if rule == "amplification"} == {
        name for name in graph if 1 < graph[name]["retry.attempts"] < product(name)}


@pytest.mark.parametrize("seed", range(10))
def test_cycle_names_exactly_those_that_lead_back_to_themselves(report, check, seed):
    graph = random_graph(random.Random(seed), acyclic=False)
    reach = {name: set(each["calls"]) for name, each in graph.items()}
    for _ in graph:
        reach = {name: reach[name].union(*(reach[far] for far in reach[name])) for name in graph}
    assert {name for rule, name, _ in found(report(graph)) if rule == "cycle"} == {
        name for name in graph if name in reach[name]}
    assert check(graph).text.endswith(" in 10 dependencies.\n")


def test_a_callers_routes_count(report):
    result = report({
        "a": {"calls": ["b"], "retry.attempts": 1, "timeout.attempt": "1m",
              "routes": [{"prefix": "/quick", "retry.attempts": 2, "timeout.attempt": "4s"}]},
        "b": {}})
    assert result["dependencies"]["b"]["amplification"] == 6
    assert "the 3s that a call to a /quick waits" in result["findings"][1]["message"]


NEVER_ARRIVED = {"retry.on": [], "retry.methods": []}


@pytest.mark.parametrize("inner, requests, fix", [
    ({}, 9, {"retry.on": "none", "retry.methods": "none"}),
    (NEVER_ARRIVED, 3, None),
    ({**NEVER_ARRIVED, **ENFORCE}, 3, None),
    ({**NEVER_ARRIVED, "idempotency.keys": "send"}, 9, {"retry.attempts": "1"}),
    ({**NEVER_ARRIVED, "grpc.unapplied": ["UNAVAILABLE"]}, 9,
     {"retry.on": "none", "retry.methods": "none", "grpc.retry_on": "none"}),
])
def test_a_layer_that_repeats_only_what_never_arrived_does_not_amplify(
        report, inner, requests, fix):
    result = report({"a": {"calls": ["b"], "timeout.attempt": "1m"}, "b": inner})
    assert result["dependencies"]["b"]["amplification"] == requests
    assert [each["fix"] for each in result["findings"]] == ([fix] if fix else [])


@pytest.mark.parametrize("nested, said", [
    ("", "27 requests here, or 7 if"), ("a", "27 requests here, or 15 if"),
    ("b", "27 requests here, or 15 if"), ("c", "27 requests here, or 15 if"),
    ("abc", "27 requests here; set")])
def test_what_the_baggage_saves(report, nested, said):
    chain = {"a": {"calls": ["b"]}, "b": {"calls": ["c"]}, "c": {}}
    result = report({name: {**chain[name], "retry.nested": name in nested} for name in chain})
    assert [said in each["message"] for each in result["findings"]
            if (each["rule"], each["dependency"]) == ("amplification", "c")] == [True]


def test_a_route_has_its_own_limit_under_its_dependencys(report):
    busy = {"rate": 100, "workers": 50}
    result = report({
        "a": {"limit.concurrency": 9, "routes": [{"prefix": "/", **busy, "limit.concurrency": 99}]},
        "b": {"routes": [{"prefix": "/own", **busy, "limit.concurrency": 10},
                         {"prefix": "/shared", **busy}]}})
    assert found(result) == {("pool-exhaustion", "b", "/shared")}


def test_an_accepted_rule_is_not_reported(report):
    wrong = {"server_idle": "1s", "backoff.jitter": "none"}
    result = report({
        "a": {**wrong, "accept": ["no-jitter"], "routes": [{"prefix": "/", "backoff.base": "1ms"}]},
        "b": {"routes": [{"prefix": "/x", **wrong, "accept": ["idle-outlasts-server"]}]}})
    assert found(result) == {("idle-outlasts-server", "a", None), ("no-jitter", "b", "/x")}


@pytest.mark.parametrize("name, ending", [
    ("amplifcation", '"amplifcation"; did you mean amplification?\n'), ("all", '"all"\n')])
def test_accepting_no_rule_is_a_mistake(check, name, ending):
    done = check(f"dependencies:\n  a:\n    routes:\n      - prefix: /\n        accept: [{name}]\n")
    assert (done.code, "r.yaml:5" in done.err, done.err.endswith(ending)) == (2, True, True)


SERVED = {"listen": "127.0.0.1:1", "url": "http://127.0.0.1:2"}


@pytest.mark.parametrize("dependencies, named", [
    ({"a": {"listen": "127.0.0.1:1"}}, "url"), ({"a": {**SERVED, **ENFORCE}}, "ledger"),
    ({"b": SERVED, "a": SERVED}, "twice"),
    ({"a": {**SERVED, "url": "http://127.0.0.1:1"}}, "loop")])
def test_what_the_proxy_refuses_is_a_finding(report, respite, dependencies, named):
    [finding] = report(dependencies)["findings"]
    assert (finding["rule"], finding["dependency"]) == ("proxy-refuses", "a")
    refused = respite("proxy", "-c", "r.yaml")
    assert (refused.code, named in finding["message"]) == (2, True)
    assert f"r.yaml:{finding['line']}: " in refused.err
    dependencies["a"] = {**dependencies["a"], "accept": ["proxy-refuses"]}
    assert found(report(dependencies)) == set()


def test_a_very_long_chain(check):
    chain = {f"d{n}": {"calls": [f"d{n + 1}"]} for n in range(20_000)}
    done = check({**chain, "d20000": {"calls": ["d0"]}})
    assert done.code == 1 and "… d19999 → d20000  over 10^18" in done.text
    assert len(done.out) < 20_000 * 1500


def test_what_it_draws(check):
    done = check("dependencies:\n"
                 "  shop:\n"
                 "    calls: [pricing, tax]\n"
                 "    timeout: {attempt: 8s}\n"
                 "    retry: {attempts: 2}\n"
                 "  pricing:\n"
                 "    calls: [tax]\n"
                 "    timeout: {attempt: 2s, total: 2s}\n"
                 "    backoff: {base: 1s}\n"
                 "  tax: {retry.attempts: 1, timeout.attempt: 1s}\n")
    assert ("pricing\n"
            "  attempts  █████████····░░░░░░░░░·········░░░░░░░░░  3 × 2s + 3s of sleep = 9s\n"
            "  total     ────────┤                                 2s\n"
            "  caller    ──────────────────────────┤               6s\n") in done.text
    assert ("shop  2; also calls tax\n"
            "└─ pricing  2 × 3 = 6\n"
            "   └─ tax  6 × 1 = 6\n") in done.text
    assert ("r.yaml:8: pricing: 3 × 2s + 3s of sleep = 9s, but timeout.total ends the call at 2s; "
            "set retry.attempts to 1 [plan-exceeds-total]\n") in done.text
    assert "\x1b" not in done.text and done.err == ""


def test_a_route_that_no_request_can_reach_is_pointed_out(check):
    done = check("dependencies:\n  a:\n    routes:\n"
                 "      - {prefix: /v1/, methods: [GET]}\n"
                 "      - {prefix: /v1/a}\n"
                 "      - {prefix: /v1/a/b, methods: [POST]}\n")
    assert done.text.count("unused") == 1 and "the route on line 5 takes all" in done.text


def test_an_enforce_route_that_no_request_can_reach_is_a_finding(report):
    routes = [{"prefix": "/v1/"}, {"prefix": "/v1/charges", **ENFORCE}]
    result = report({"hidden": {"routes": routes}, "moved": {"routes": routes[::-1]},
                     "guarded": {"routes": routes, **ENFORCE}})
    assert found(result) == {("enforce-hidden", "hidden", "/v1/charges")}


def test_quiet_prints_findings_alone(check):
    assert check({"a": {}}, "-q").text == ""
    assert len(check({"a": {"server_idle": "1s"}}, "-q").text.splitlines()) == 1


def test_usage(respite):
    assert [respite("check", *words).code for words in [(), ("a", "b"), ("--help",)]] == [2, 2, 0]


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_manuals_examples_are_true(respite, tmp_path):
    file = tmp_path / "respite.yaml"
    file.write_text(example("check.md", "yaml"))
    assert ("$ respite check respite.yaml\n" + respite("check", file.name).text
            == example("check.md", "console"))
    file.write_text(example("configuration.md", "yaml"))
    assert respite("check", "-c", file, env={"BILLING_TOKEN": "t"}).code == 0
