"""Each recipe of the manual, as it is written but for its addresses."""

import contextlib
import re
import shutil

import pytest

from support import http2
from support.ports import refused_url
from support.programs import ROOT
from support.proxy import Proxy
from support.steps import answer, hang_up

RECIPES = dict(re.findall(r"^## (.*)\n(?:.*\n)*?```\w+\n((?:.*\n)*?)```",
                          (ROOT / "docs/recipes.md").read_text(), re.MULTILINE))
FILES = [title for title in RECIPES if title != "An upgrade"]


@pytest.fixture
def cook(programs):
    """Serves a recipe, with its `url` and `backup` replaced, and hardly any backoff."""
    def start(title, *urls, without=""):
        proxy, left = Proxy(programs, {"api": {}}), iter(urls)
        text = re.sub(r"listen: \S+", f"listen: 127.0.0.1:{proxy.address()[1]}", RECIPES[title])
        text = re.sub(r"(url|backup): \S+", lambda found: f"{found[1]}: {next(left)}", text)
        proxy.file.write_text(f"admin: {proxy.top['admin']}\n"
                              "defaults: {backoff.base: 1ms, timeout.ledger: 10s}\n"
                              + text.replace(without, ""))
        return proxy.start()
    return start


@pytest.mark.parametrize("title", FILES)
def test_it_loads_as_written_with_no_finding(respite, tmp_path, title):
    assert len(FILES) == 6
    (tmp_path / "r.yaml").write_text(RECIPES[title])
    tried = respite("proxy", "-c", "r.yaml", "--test")
    assert (respite("check", "r.yaml").code, tried.code, tried.err) == (0, 0, "")


def test_a_lost_charge_is_sent_again_with_its_key(serve, cook):
    server = serve(hang_up, answer(201))
    assert cook("A payments API", server.url).ask("POST", "/charges", body="{}").status == 201
    first, second = (request.headers["Idempotency-Key"] for request in server.requests)
    assert first and first == second


def test_a_completion_rides_out_a_503_only_with_the_setting(serve, cook):
    title, request = "An LLM API through its SDK", ("POST", "/v1/chat/completions", {}, "{}")
    assert cook(title, serve(answer(503), answer(500), answer()).url).ask(*request).status == 200
    proxy = cook(title, serve(answer(503)).url, without="methods: [POST], ")
    assert {proxy.ask(*request).headers["X-Should-Retry"] for _ in range(3)} == {"false"}
    assert proxy.process.err.count("retry.methods") == 1


def test_one_429_holds_every_call(serve, cook):
    server = serve(answer(429, headers={"Retry-After": 3600}), answer())
    proxy = cook("A rate-limited API", server.url)
    assert [proxy.ask().ending[2:] for _ in range(2)] == [("retry_after", 1), ("retry_after", 0)]
    assert proxy.status()["dependencies"]["search"]["refusing"]["cause"] == "retry_after"


def test_an_event_runs_once(serve, cook):
    server = serve(answer(400), answer(500), answer(200))
    proxy = cook("Webhooks", server.url)
    assert [proxy.ask("POST", "/", {"Content-Type": "application/json"},
                      f'{{"id": "evt_1", "delivery": {n}}}').status for n in range(4)] == [
        400, 500, 200, 200]
    assert len(server.requests) == 3


def test_a_grpc_read_is_retried_and_a_charge_needs_a_key(cook):
    steps = [http2.reply(200, headers={"content-type": "application/grpc", "grpc-status": code})
             for code in (14, 0)]
    with contextlib.closing(http2.Http2Server(*steps)) as server:
        proxy = cook("gRPC", server.url)
        with contextlib.closing(http2.call(proxy.address())) as caller:
            for method in ("GetPrice", "Charge"):
                caller.ask("POST", f"/shop.Shop/{method}", http2.GRPC, http2.grpc_message())
    assert [proxy.metric("respite_responses_total", route=f"/shop.Shop/{prefix}", code=code)
            for prefix, code in (("Get", "OK"), ("Charge", "INVALID_ARGUMENT"))] == [1, 1]


def test_the_other_region_takes_over(serve, cook):
    proxy = cook("Two regions", refused_url(), serve(answer(200, "us")).url)
    assert proxy.ask().body == b"us"


def test_an_upgrade(serve, proxy, programs):
    running = proxy(serve(answer()).url)
    shutil.copy(running.file, programs.folder / "respite.yaml")
    with contextlib.ExitStack() as stack:
        stack.callback(running.stop)
        assert programs.run(shutil.which("sh"), "-c", RECIPES["An upgrade"],
                            env={"ADMIN": running.top["admin"]}).code == 0
        running.successor_of(running.process.pid)
        assert (running.process.wait(), running.ask().status) == (0, 200)
