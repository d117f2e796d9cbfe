"""`respite sim -c FILE`: the system that a configuration describes, failing piece by piece."""

import json
import re

import pytest

from support.programs import ROOT


@pytest.fixture
def sim(respite, tmp_path):
    def run(dependencies, *arguments):
        (tmp_path / "c.yaml").write_text(json.dumps({"dependencies": dependencies}, indent=1))
        return respite("sim", "-c", "c.yaml", *arguments)
    return run


def suffering(report):
    return {(run["dependency"], run["fault"]):
            {harm["dependency"]: harm for harm in run["suffering"]} for run in report["runs"]}


def assumed(report):
    return {(each["dependency"], each["fact"]): each["assumed"] for each in report["assumptions"]}


def test_a_fault_reaches_its_callers_and_no_one_else(sim):
    report = sim({"web": {"calls": ["db", "cache"], "rate": 20}, "db": {}, "cache": {},
                  "mail": {"rate": 5}}, "--json").json()
    harms = suffering(report)
    assert set(harms) == {(name, fault) for name in ("web", "db", "cache", "mail")
                          for fault in ("outage", "stall")}
    assert [set(harms[name, "outage"]) for name in ("web", "db", "cache", "mail")] == [
        {"web"}, {"web", "db"}, {"web", "cache"}, {"mail"}]
    assert {each["failed"] for each in report["no_fault"]} == {0}
    web = harms["db", "outage"]["web"]
    assert 30 <= web["for_s"] <= 45 and 0.85 * 30 * 20 < web["failed"] < 45 * 20


def test_a_stall_that_the_timeout_outlasts_makes_calls_late(sim):
    patient = {"rate": 1, "timeout": {"attempt": "2h"}, "retry": {"attempts": 1},
               "limit": {"concurrency": 9999, "adaptive": False}}
    harm = suffering(sim({"db": patient}, "--json").json())["db", "stall"]["db"]
    assert harm["failed"] == 0 and harm["late"] == pytest.approx(3600, rel=0.1)


def test_retries_that_keep_a_server_down_are_for_good(sim):
    off = {"enabled": False}
    naive = {"rate": 50, "capacity": 60, "latency": "50ms", "budget": off, "breaker": off,
             "limit": {"adaptive": False}}
    harms = suffering(sim({"db": naive}, "--json").json())
    assert harms["db", "stall"]["db"]["for_s"] is None
    assert "for good" in sim({"db": naive}).text


def test_rates_decide_shares_and_outside_calls(sim):
    report = sim({"web": {"calls": ["rare", "busy", "each"], "rate": 20}, "rare": {"rate": 5},
                  "busy": {"rate": 30}, "each": {}}, "--json", "--dependency", "rare").json()
    assert [each["calls"] / 120 for each in report["no_fault"]] == pytest.approx(
        [20, 5, 30, 20], rel=0.15)
    assert set(suffering(report)) == {("rare", "outage"), ("rare", "stall")}
    assert assumed(report)["busy", "rate"].startswith("the 10/s")


@pytest.mark.parametrize("rate, copes", [(25, True), (70, False)])
def test_capacity_counts_the_time_spent_in_calls(sim, rate, copes):
    system = {"web": {"calls": ["db"], "rate": rate, "capacity": 50, "latency": "1ms"},
              "db": {"latency": "99ms"}}
    done = sim(system, "--dependency", "db")
    assert ("With no fault" not in done.text) == copes


@pytest.mark.parametrize("facts, latency", [
    ({"capacity": 20}, "50ms"), ({"capacity": 125}, "16ms"), ({"server_timeout": "10ms"}, "1ms")])
def test_an_assumed_latency_gives_way_to_stated_facts(sim, facts, latency):
    notes = assumed(sim({"a": {"rate": 5, **facts}}, "--json").json())
    assert notes["a", "latency"] == latency
    assert (("a", "capacity") in notes) != ("capacity" in facts)


def test_a_caller_may_leave_no_time_for_a_retry(sim):
    report = sim({"a": {"rate": 5, "caller_deadline": "500ms", "retry": {"min_time": "1s"}}},
                 "--json").json()
    assert report["no_fault"][0]["failed"] == 0 < suffering(report)["a", "outage"]["a"]["failed"]


def test_it_says_what_it_assumed(sim):
    system = {"a": {"calls": ["b"], "routes": [{"prefix": "/x"}]},
              "b": {"calls": ["a"], "capacity": 20, "latency": "100ms", "workers": 7}}
    notes = assumed(sim(system, "--json", "--dependency", "b").json())
    assert set(notes) == {("a", "rate"), ("a", "latency"), ("a", "capacity"), ("a", "routes"),
                          ("b", "rate"), ("b", "calls")}
    assert (notes["a", "rate"], notes["a", "latency"]) == ("10/s", "10ms")
    assert "7 `workers`" in notes["a", "capacity"] and "cycle" in notes["b", "calls"]
    assert re.search(r"a +latency: 10ms", sim(system, "--dependency", "b").text)
    stated = {"a": {"rate": 5, "latency": "100ms", "capacity": 50}}
    assert "Assumed" not in sim(stated).text


@pytest.mark.parametrize("system, flags, cause", [
    ({"a": {"calls": list("bcdefghij")}, **{name: {} for name in "bcdefghij"}}, [], "8 `calls`"),
    ({f"n{i}": {"calls": [f"n{i + 1}"] if i < 32 else []} for i in range(33)}, [], "at most 32"),
    ({"db": {}, **{f"n{i}": {"calls": ["db"]} for i in range(17)}}, [], "at most 16"),
    ({f"n{i}": {} for i in range(1001)}, [], "1000"),
    ({"a": {"rate": 1_000_000}}, [], "limit is 200,000,000"),
    ({"pricing": {}}, ["--dependency", "pricng"], "pricing"),
    ({"a": {}}, ["--svg", "a.svg"], "--html"),
    ({"a": {}}, ["--html", "c.yaml"], "a file that is read"),
])
def test_what_it_cannot_do_is_refused_at_once(sim, system, flags, cause):
    done = sim(system, *flags)
    assert (done.code, done.out) == (2, b"") and cause in done.err


def test_a_configuration_is_not_a_scenario(sim, respite):
    sim({"a": {"rate": 1}})
    done = respite("sim", "c.yaml")
    assert done.code == 2 and "respite sim -c c.yaml" in done.err


def test_names_stay_text_on_the_page(sim, tmp_path):
    assert sim({"<b>": {"rate": 2}}, "--html", "page.html").code == 0
    page = (tmp_path / "page.html").read_text()
    assert "<b>" not in page and "&#60;b&#62;: stall" in page and page.count("<svg") == 2


def test_the_manuals_example_runs(respite, tmp_path):
    page = (ROOT / "docs/rehearse.md").read_text()
    (tmp_path / "respite.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    text = respite("sim", "-c", "respite.yaml", "--dependency", "pricing").text
    titles = re.findall(r"^pricing: .*|^Assumed.*", page, re.M)
    assert len(titles) == 3 and all(title in text for title in titles)
