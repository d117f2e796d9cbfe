"""The Prometheus rules, and the metrics that they are written against."""

import re
import subprocess

import pytest

from support.programs import ROOT
from support.steps import answer, hang_up
from support.waiting import eventually

RULES = ROOT / "packaging/prometheus/respite.rules.yml"
CASES = ROOT / "tests/alerts/respite.test.yml"


def promtool(*arguments, text=""):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def busy_proxy(serve, sidecar):
    """One that has retried, replayed, and been left with an unknown record."""
    proxy = sidecar(serve(answer(429), answer(201), hang_up).url,
                    {"idempotency.keys": "enforce", "reconcile.interval": "50ms"},
                    {"ledger": "keys.db"})
    for key in "aab":
        proxy.ask("POST", "/", {"Idempotency-Key": key}, "x")
    eventually(lambda: proxy.metric("respite_unknown_oldest_seconds"))
    return proxy


def test_each_alert_fires_and_keeps_silent():
    promtool("check", "rules", RULES)
    promtool("test", "rules", CASES)
    for name in re.findall(r"- alert: (\w+)", RULES.read_text()):
        assert re.search(rf"alertname: {name},.*exp_alerts: \[\]", CASES.read_text())
        assert re.search(rf"alertname: {name}\n.*\n.*\n.*exp_labels", CASES.read_text())


def test_promtool_accepts_the_metrics(busy_proxy):
    promtool("check", "metrics", text=busy_proxy.metrics())


def test_every_series_that_a_rule_selects_is_exported(busy_proxy):
    selectors = re.findall(r"\((respite_\w+)(?:\{(\w+)!?(=\"\w+\")\})?", RULES.read_text())
    assert len(selectors) > 8
    exported = busy_proxy.metrics()
    for name, label, value in selectors:
        assert re.search(rf'^{name}\{{dependency="api".*{label}{value}', exported, re.MULTILINE)
