"""The Prometheus rules and the Grafana dashboard, and the metrics that they are written against."""

import json
import math
import re
import shutil
import subprocess
import time
from urllib.parse import urlencode

import pytest

from support.caller import ask
from support.ports import reserve_port
from support.programs import ROOT
from support.steps import answer, hang_up
from support.waiting import eventually

RULES = ROOT / "packaging/prometheus/respite.rules.yml"
DASHBOARD = ROOT / "packaging/grafana/respite.json"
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
    assert "\nrespite_ledger_up 1\n" in exported


@pytest.fixture
def prometheus(programs, busy_proxy, tmp_path):
    """Asks the API of a real Prometheus that scrapes the proxy. None until that is ready."""
    address = ("127.0.0.1", reserve_port())
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [{
        "job_name": "respite", "scrape_interval": "500ms",
        "static_configs": [{"targets": [busy_proxy.top["admin"]]}]}]}))
    programs.start(shutil.which("prometheus"), "--config.file=prometheus.yml",
                   "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{address[1]}",
                   ).wait_for_listener(address)

    def get(path, **parameters):
        response = ask(address, "GET", f"/api/v1/{path}?{urlencode(parameters)}")
        assert response.status in (200, 503), response.body
        return response.json()["data"] if response.status == 200 else None
    return get


def test_each_query_of_the_dashboard_draws_something(busy_proxy, prometheus):
    def draws(query):
        busy_proxy.ask("POST", "/", {"Idempotency-Key": "a"}, "x")
        busy_proxy.ask("POST", "/", body="x")
        busy_proxy.ask()
        data = prometheus("query", query=query)
        return data and any(math.isfinite(float(each["value"][1])) for each in data["result"])

    eventually(lambda: time.sleep(0.3) or draws("up"))  # It takes seconds to find its target.
    dashboard = json.loads(DASHBOARD.read_text())
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(targets) >= 15
    for target in targets:
        query = target["expr"].replace("$dependency", "api").replace("$__rate_interval", "1m")
        eventually(lambda: draws(query))
        [series, *_] = prometheus("query", query=query)["result"]
        named = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) - {"route"}
        assert named <= series["metric"].keys(), query

    variable = dashboard["templating"]["list"][1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable).groups()
    assert prometheus(f"label/{label}/values", **{"match[]": metric}) == ["api"]
