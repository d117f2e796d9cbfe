"""The page, as Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

# The page allows no script, so this goes into a copy without that rule.
SURVEY = """<script>
const all = (selector, from = document) => [...from.querySelectorAll(selector)];
const box = (element) => element.getBoundingClientRect();
const frame = box(document.querySelector('.plots'));
const outside = (e) => box(e).left < frame.left || box(e).right > frame.right
    || box(e).top < frame.top || box(e).bottom > frame.bottom;
const touch = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom
    && b.top < a.bottom;
const labels = all('.plots text');
document.body.dataset.survey = JSON.stringify({
    title: document.title,
    tags: all('*').map((e) => e.localName),
    labels: labels.map((e) => e.textContent),
    legend: all('.legend text').map((e) => e.textContent),
    rows: all('.figures tbody tr').map((row) => [...row.cells].map((c) => c.textContent)),
    curves: all('.curve').map((e) => [box(e).left, box(e).right, getComputedStyle(e).stroke]),
    shaded: all('.plots > .fault').map((e) => [box(e).left, box(e).right]),
    clipped: all('.plots text, .curve').filter(outside).length,
    crowded: labels.filter((a) => labels.some((b) => a !== b && touch(box(a), box(b)))).length,
    fetched: performance.getEntriesByType('resource').length});
</script>"""


@pytest.fixture
def survey(respite, tmp_path):
    def run(*arguments):
        assert respite("sim", *arguments, "--html", "page.html", "--svg", "plots.svg").code == 0
        page = tmp_path / "page.html"
        text, count = re.subn(r"<meta http-equiv='Content-Security-Policy'.*\n", "",
                              page.read_text())
        assert count == 1
        page.write_text(text + SURVEY)
        browser = shutil.which("chromium") or shutil.which("chromium-browser")
        assert browser, "these tests need Chromium"
        dom = subprocess.run(
            [browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             *(["--no-sandbox"] if os.geteuid() == 0 else []), "--window-size=1100,900",
             f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()],
            capture_output=True, text=True, timeout=180, check=True).stdout
        return json.loads(html.unescape(re.search(r'data-survey="(.*?)"', dom)[1]))
    return run


def test_every_policy_is_plotted_with_the_fault_shaded(survey):
    page = survey("metastable")
    assert page["legend"] == ["one-retry", "budget", "respite", "fault"]
    assert page["rows"][0][2:] == ["0/s", "never"]
    for label in ("Offered load", "Goodput", "Latency", "time in seconds", "600", "1s"):
        assert any(text.startswith(label) for text in page["labels"]), label
    assert len(page["curves"]) == 9 and len({stroke for *_, stroke in page["curves"]}) == 3
    left, right, _ = page["curves"][0]
    for shade in page["shaded"]:
        assert [240 * (x - left) / (right - left) for x in shade] == pytest.approx([20, 30], abs=1)
    assert len(page["shaded"]) == 3
    assert (page["clipped"], page["crowded"], page["fetched"]) == (0, 0, 0)


def test_names_stay_text(survey, tmp_path):
    policies = ["</title></svg><img src=x>", "a&amp;b 'c' \"d\" é", "<!-- %s%n"]
    server = "<i>db</i>"
    (tmp_path / "<u>'.yaml").write_text(json.dumps({
        "about": "<b>bold</b>", "duration": "5s", "servers": {server: {}},
        "fleets": {"f": {"rate": 10, "calls": server}},
        "faults": [{"kind": "pause", "server": server, "at": "1s"}],
        "policies": {name: {} for name in policies}}))
    page = survey("<u>'.yaml")
    assert page["title"] == "<u>'"
    assert page["legend"][:-1] == [row[0] for row in page["rows"]] == policies
    assert not {"img", "i", "b", "u"} & set(page["tags"])
    picture = ElementTree.parse(tmp_path / "plots.svg")
    assert set(policies) <= {element.text for element in picture.iter()}


def test_no_secret_of_the_users_reaches_the_page(respite, tmp_path):
    (tmp_path / "c.yaml").write_text(json.dumps({"dependencies": {"pay": {
        "url": "https://private.internal", "retry": {"attempts": 4},
        "idempotency": {"keys": "enforce"},
        "reconcile": {"url": "https://private.internal/{id}", "headers": ["X-Key: private"]}}}}))
    assert respite("sim", "chain", "-c", "c.yaml", "--html", "page.html").code == 0
    page = (tmp_path / "page.html").read_text()
    assert "retry.attempts: 4" in page and "private" not in page
