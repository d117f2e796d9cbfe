"""Health checks, and backups."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support.ports import refused_url
from support.steps import answer, hang_up, silence
from support.waiting import eventually

CHECKED = {"health.path": "/ready?deep", "health.interval": "50ms"}
GRPC_PATH = "/grpc.health.v1.Health/Check"
UNGUARDED = {"budget.enabled": False, "breaker.enabled": False}


def checked_by(step):
    """Calls always succeed, so only a health check can take it out."""
    return lambda exchange: (step if "/ready" in exchange.request.target else answer())(exchange)


def calls_to(server):
    return sum("/ready" not in request.target for request in server.requests)


@pytest.mark.parametrize("failure", [answer(503), answer(302), hang_up, silence],
                         ids=["503", "302", "closed", "silent"])
def test_an_endpoint_is_taken_out_and_brought_back(serve, sidecar, failure):
    ill, well = serve(checked_by(failure)), serve(answer())
    proxy = sidecar([ill.url, well.url], CHECKED, {"threads": 2})
    proxy.process.wait_for_err(f"{ill.url} fails its health checks")
    assert {proxy.ask("POST", body="x").status for _ in range(20)} == {200}
    assert (calls_to(ill), calls_to(well)) == (0, 20)
    ill.script(answer(204))
    eventually(lambda: proxy.ask() and calls_to(ill))


def test_one_failure_at_a_time_is_not_enough(serve, sidecar):
    server = serve(*[answer(503), answer()] * 3, answer())
    proxy = sidecar([server.url, serve(answer()).url], CHECKED)
    server.wait_for(8)
    assert f"{server.url} fails" not in proxy.process.err


def test_with_all_out_all_are_used(serve, sidecar):
    servers = [serve(checked_by(answer(500))) for _ in range(2)]
    proxy = sidecar([server.url for server in servers], CHECKED)
    eventually(lambda: proxy.process.err.count("fails its health checks") == 2)
    eventually(lambda: proxy.ask().status == 200 and all(map(calls_to, servers)))


def test_a_check_is_no_call_and_only_one_thread_makes_it(serve, sidecar, authority):
    server = serve(answer(200, b"x" * 200_000), tls=authority.server())
    proxy = sidecar(server.url + "/base", {**CHECKED, "tls.ca": authority.cert}, {"threads": 4})
    request = server.wait_for(4)
    assert (request.method, request.target) == ("GET", "/base/ready?deep")
    assert (request.headers["Host"], server.connections) == (server.authority, 1)
    assert proxy.metric("respite_calls_total") == 0


def test_each_address_of_a_name_is_checked_before_any_call(serve, sidecar, dns):
    well = serve(answer())
    ill = serve(checked_by(answer(503)), host="127.0.0.2", port=well.port)
    dns.set("api.test", "127.0.0.1", "127.0.0.2")
    proxy = sidecar(f"http://api.test:{well.port}", CHECKED, {"threads": 2}, env=dns.env)
    proxy.process.wait_for_err("at 127.0.0.2 fails its health checks")
    assert ({proxy.ask().status for _ in range(20)}, calls_to(ill)) == ({200}, 0)


def test_a_reload_without_checks_brings_an_endpoint_back(serve, sidecar):
    ill = serve(checked_by(answer(503)))
    proxy = sidecar([ill.url, serve(answer()).url], CHECKED)
    proxy.process.wait_for_err("fails its health checks")
    proxy.dependencies["api"] = {"url": proxy.dependencies["api"]["url"]}
    proxy.reload()
    eventually(lambda: proxy.ask() and calls_to(ill))


def test_grpcs_health_protocol(serve, sidecar):
    serving, not_serving = b"\x08\x01", b"\x08\x02"
    replies, asked = [not_serving], []
    check = grpc.unary_unary_rpc_method_handler(
        lambda request, _: asked.append(request) or replies[-1])
    server = grpc.server(ThreadPoolExecutor(1), [
        grpc.method_handlers_generic_handler("grpc.health.v1.Health", {"Check": check})])
    url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        proxy = sidecar(url, {**CHECKED, "health.path": GRPC_PATH})
        proxy.process.wait_for_err("fails its health checks")
        replies.append(serving)
        proxy.process.wait_for_err("passes its health checks")
    finally:
        server.stop(0).wait()
    assert set(asked) == {b""}


def test_a_backup_serves_only_while_it_is_needed(serve, sidecar):
    main, backup = serve(answer()), serve(answer(200, "backup"))
    proxy = sidecar(main.url, {"backup": backup.url, **UNGUARDED})
    assert ({proxy.ask().body for _ in range(10)}, backup.connections) == ({b""}, 0)
    main.script(answer(503), answer())
    response = proxy.ask()
    assert (response.ending, response.body) == ((200, "succeeded", "ok", 2), b"backup")
    assert (proxy.ask().body, backup.header("Host")) == (b"", [backup.authority])


def test_a_backup_takes_over_from_endpoints_that_fail_their_checks(serve, sidecar):
    main, backup = serve(checked_by(answer(503))), serve(answer())
    proxy = sidecar(main.url, {"backup": backup.url, **CHECKED})
    proxy.process.wait_for_err(f"{main.url} fails")
    assert proxy.ask("POST", body="x").ending == (200, None, None, None)
    assert (calls_to(main), calls_to(backup)) == (0, 1)


def test_keyed_and_doubtful_writes_never_reach_a_backup(serve, sidecar):
    backup = serve(answer())
    keyed = sidecar(refused_url(), {"backup": backup.url, "idempotency.keys": "send"})
    assert keyed.ask("POST", body="x").ending[1] == "failed"
    doubtful = sidecar(serve(hang_up).url, {"backup": backup.url})
    assert doubtful.ask("PUT", body="x").ending[1] == "unknown"
    assert backup.connections == 0
