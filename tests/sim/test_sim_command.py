"""What `respite sim` reads, refuses and prints."""

import os
import pty
import re
import select

import pytest

from support.programs import ROOT
from support.waiting import PATIENCE

SMALL = """\
duration: 10s
fleets:
  web: {rate: 20, calls: db}
servers:
  db: {latency: 10ms}
faults:
  - {kind: error, server: db, at: 2s, for: 3s}
policies:
  usual: {}
"""


@pytest.fixture
def sim(respite, tmp_path):
    def run(text, *arguments):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        return respite("sim", "s.yaml", *arguments)
    return run


def test_the_seed_alone_decides(sim):
    first, again, other = (sim(SMALL, "--json", "--seed", seed).json()["runs"] for seed in "778")
    assert first == again != other


def test_a_file_reads_alike_however_it_was_saved(sim):
    saved = "\ufeff# a comment\r\n\r\n" + SMALL.replace("\n", "  # more\r\n")
    assert sim(saved, "--json").json() == sim(SMALL, "--json").json()


@pytest.mark.parametrize("old, new, line, cause", [
    ("duration: 10s", "duration: 10", 1, "duration"),
    ("duration: 10s", "duratoin: 10s", 1, "duration"),
    ("duration: 10s", "trials: 2", 3, "never stop"),
    ("duration: 10s", "duration: 1s", 7, "has ended"),
    ("duration: 10s", "duration: 10s\nfigures: [p98_ms]", 2, "p99_ms"),
    ("duration: 10s", "duration: 10s\nsample: 10%", 4, "instances"),
    ("rate: 20, ", "", 3, "makes no calls"),
    ("rate: 20", "rate: -20", 3, "rate"),
    ("calls: db", "calls: bd", 3, "nearest is db"),
    ("calls: db", "calls: [db, db]", 3, "one server"),
    ("calls: db", "calls: {to: db, policy: {retry: {atempts: 2}}}", 3, "attempts"),
    (", calls: db", "", 3, "`calls` is missing"),
    ("10ms}", "10ms, calls: db}", 5, "lead back"),
    ("10ms}", "10ms, capacity: 150}", 5, "1.5 workers"),
    ("10ms}", "10ms, capacity: 100, workers: 1}", 5, "not both"),
    ("10ms}", "{normal: 10ms}}", 5, "deviation"),
    ("10ms}", "{median: 10ms, p99: 5ms}}", 5, "p99"),
    ("10ms}", "{fixed: 1s, exponential: 1s}}", 5, "one of"),
    ("kind: error", "kind: slow", 7, "`latency` is missing"),
    ("kind: error", "kind: reset", 7, "for"),
    ("at: 2s", "replica: 2", 7, "replica"),
    ("usual: {}", "usual: {timeout: {attempt: 0s}}", 9, "timeout.attempt"),
    ("usual: {}", "usual: {servers: {bd: {}}}", 9, "nearest is db"),
    ("usual: {}", "usual: {servers: {db: {replicas: 2}}}", 9, "replicas"),
    ("usual: {}", '"\\e[2J": {}', 9, "control character"),
    ("usual: {}", "usual: {}\n  usual: {}", 10, "usual"),
    ("  usual: {}\n", "", 8, "empty"),
    ("rate: 20", "rate: 20, instances: 1000000", 3, "1,000,000 instances"),
    ("rate: 20", "rate: 1000000, instances: 100", 3, "1,000,000,000 calls"),
    ("rate: 20", "burst: 2000, instances: 2000", 3, "open at once")])
def test_a_mistake_gives_its_line_and_cause(sim, old, new, line, cause):
    assert old in SMALL
    done = sim(SMALL.replace(old, new))
    assert (done.code, done.out) == (2, b"")
    assert f"s.yaml:{line}: " in done.err and cause in done.err


def test_calls_that_multiply_down_a_chain_are_refused_at_once(sim):
    layers = "".join(f"  s{i}: {{calls: {[f's{i + 1}'] * 8}}}\n" for i in range(12))
    done = sim("fleets: {f: {burst: 1, calls: s0}}\npolicies: {p: {}}\n"
               f"servers:\n{layers}  s12: {{}}")
    assert done.code == 2 and f"s.yaml:1: f: this makes {(8 ** 13 - 1) // 7:,} calls" in done.err


def test_calls_that_outlast_a_day_are_an_error(sim):
    done = sim("fleets: {f: {burst: 1, calls: s}}\nservers: {s: {}}\n"
               "faults: [{kind: swallow, server: s}]\n"
               "policies: {patient: {timeout.attempt: 1h, retry.attempts: 100, "
               "budget.enabled: false}}")
    assert done.code == 2 and "patient" in done.err and "after a day" in done.err


@pytest.mark.parametrize("arguments, cause", [
    ([], "--list"), (["strom"], "storm"), (["--print", "stal"], "stall"),
    (["absent.yaml"], "absent.yaml"), (["chain", "--seed", "x"], "--seed"),
    (["chain", "--dependency", "db"], "-c FILE"), (["chain", "--list"], "nothing else"),
    (["chain", "-c", "two.yaml"], "--dependency"),
    (["chain", "-c", "two.yaml", "--dependency", "pricng"], "pricing")])
def test_usage_errors(respite, tmp_path, arguments, cause):
    (tmp_path / "two.yaml").write_text("dependencies: {pricing: {}, search: {}}")
    done = respite("sim", *arguments)
    assert (done.code, done.out) == (2, b"") and cause in done.err


def test_the_users_policy_runs_as_it_is_deployed(sim, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "defaults: {budget.enabled: false, breaker.enabled: false}\n"
        "dependencies: {usual: {retry.attempts: 5}, other: {}}")
    scenario = SMALL.replace("rate: 20", "burst: 1, at: 2s") + "defaults: {retry.on: [500]}"
    runs = sim(scenario, "-c", "c.yaml", "--dependency", "usual", "--json").json()["runs"]
    assert [(run["policy"], run["calls"]) for run in runs] == [("usual", 1), ("usual (yours)", 5)]


def test_a_sample_says_so_and_full_runs_everything(sim):
    scenario = "sample: 10%\n" + SMALL.replace("rate: 20", "instances: 20, burst: 1")
    assert "10% of the instances" in sim(scenario).text
    assert "of the instances" not in sim(scenario, "--full").text
    assert [sim(scenario, "--json", *full).json()["attempts"] for full in ([], ["--full"])] == [
        2, 20]


def test_runs_of_different_lengths_share_a_time_step(sim):
    runs = sim("fleets: {f: {burst: 1, calls: s}}\nservers: {s: {latency: 5ms}}\n"
               "policies: {quick: {}, slow: {servers: {s: {latency: 1s}}}}", "--timeline").json()
    assert [run["timeline"]["load"][0] for run in runs["runs"]] == [250, 250]


def test_the_table_and_charts_in_a_pipe(respite):
    done = respite("sim", "metastable")
    assert re.search(r"one-retry +5\d\d/s +0/s +never\n", done.text)
    assert re.search(r"one-retry  [▁-█]{5}[▁·]·{54}\n", done.text), "goodput stops with the fault"
    assert "database: pause from 20s to 30s" in done.text
    assert "\x1b" not in done.text and done.err == ""
    assert max(map(len, done.text.splitlines())) <= 80


def test_a_long_run_shows_progress_on_a_terminal(programs):
    ours, theirs = pty.openpty()
    process = programs.start("respite", "sim", "storm", "--full", stderr=theirs,
                             env={"TERM": "xterm"})
    seen = b""
    while not re.search(rb"\[[# ]+\] +\d+%  fixed", seen):
        assert select.select([ours], [], [], PATIENCE)[0], seen
        seen += os.read(ours, 4096)
    process.kill()
    os.close(ours)
    os.close(theirs)


def test_a_page_that_cannot_be_written_loses_no_figures(sim):
    done = sim(SMALL, "--json", "--html", "absent/page.html")
    assert done.code == 1 and "absent/page.html" in done.err and done.json()["runs"]


def test_the_manual_is_true(sim):
    manual = (ROOT / "docs/sim.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    for figure in sim(example, "--json").json()["runs"][0]:
        assert f"`{figure}`" in manual
