"""The built-in scenarios tell the stories that they claim to."""

import pytest
from pytest import approx


@pytest.fixture
def shortened(respite, tmp_path):
    """Runs a built-in scenario's printed file, with `old` replaced to make it quick."""
    def run(name, old="", new=""):
        text = respite("sim", "--print", name).text
        assert old in text
        (tmp_path / "copy.yaml").write_text(text.replace(old, new))
        return {run["policy"]: run for run in respite("sim", "copy.yaml", "--json").json()["runs"]}
    return run


def test_the_list_names_them_all(respite):
    names = [line.split()[0] for line in respite("sim", "--list").text.splitlines()]
    assert names == ["brownout", "chain", "contention", "metastable", "overload", "stall", "storm",
                     "tail"]


def test_a_printed_scenario_runs_as_the_built_in_one(respite, shortened):
    assert list(shortened("chain").values()) == respite("sim", "chain", "--json").json()["runs"]


def test_stall(shortened):
    runs = shortened("stall")
    assert runs["no-timeout"]["unrelated_success"] < 0.5
    assert runs["timeout"]["peak_workers"] > 150
    assert runs["respite"]["peak_workers"] < 80
    assert runs["respite"]["unrelated_success"] == 1
    assert len({run["started"] for run in runs.values()}) == 1, "all meet the same calls"


def test_storm(shortened):
    runs = shortened("storm", "sample: 10%", "sample: 0.4%")
    assert runs["fixed"]["peak_retries_per_100ms"] == approx(250_000, rel=0.1)
    assert runs["jitter"]["peak_retries_per_100ms"] < 100_000
    assert [run["recovery_s"] is None for run in runs.values()] == [True, True, False]
    assert runs["respite"]["recovery_s"] < 15


def test_metastable(shortened):
    runs = shortened("metastable")
    assert (runs["one-retry"]["final_load"], runs["one-retry"]["final_goodput"]) == (
        approx(2 * 280, rel=0.05), 0)
    # The budget's load leaves 20 a second spare, to clear a backlog of 2,800.
    assert runs["budget"]["recovery_s"] == approx(140, rel=0.3)
    assert runs["respite"]["recovery_s"] < 15


@pytest.mark.parametrize("name", ["brownout", "metastable", "overload", "storm"])
def test_respite_is_the_defaults_alone(respite, name):
    text = respite("sim", "--print", name).text
    assert "\n  respite: {}\n" in text and "\ndefaults:" not in text and "drop_expired" not in text


def test_overload(shortened):
    runs = shortened("overload")
    assert runs["bare"]["final_goodput"] == 0
    assert runs["breaker"]["success"] < 0.6 * runs["tuned-limit"]["success"]
    assert runs["respite"]["success"] > 0.95 * runs["tuned-limit"]["success"]


def test_brownout(shortened):
    runs = shortened("brownout")
    # It could give 40% for a quarter of the time, and 75 in 200 for another quarter.
    assert runs["respite"]["success"] > 0.95 * (0.5 + 0.4 / 4 + 75 / 200 / 4)
    assert max(runs["bare"]["success"], runs["breaker"]["success"]) < 0.6
    assert runs["respite"]["recovery_s"] < 6


def test_chain(shortened):
    runs = shortened("chain")
    assert [runs[name]["amplification"] for name in ("naive", "baggage", "one-layer")] == [9, 5, 3]
    assert runs["respite"]["amplification"] < 0.1


def test_contention(shortened):
    # What the simulator published with "Exponential Backoff And Jitter" gives for 10 clients.
    runs = shortened("contention", "[10, 50, 100]", "10")
    assert [run["calls"] for run in runs.values()] == approx([51, 51, 42, 39, 38], rel=0.05)


def test_tail(shortened):
    runs = shortened("tail", "duration: 2m", "duration: 30s")
    assert runs["hedge"]["p999_ms"] < runs["no-hedge"]["p999_ms"] / 10
    assert 1.01 < runs["hedge"]["amplification"] < 1.06
