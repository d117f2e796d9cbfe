"""Which route a request takes. Each has its own headers timeout, which the dependency is told."""

import pytest

from support.steps import answer

ROUTES = [
    {"prefix": "/reports/daily", "methods": ["POST", "PUT"], "timeout.headers": "1001ms"},
    {"prefix": "/reports/", "timeout.headers": "1002ms"},
    {"prefix": "/other", "timeout.headers": "1003ms"},
]
NO_ROUTE = "9000"


def test_the_first_match_on_the_normalised_path_wins(serve, sidecar):
    server = serve(answer())
    proxy = sidecar(server.url, {"timeout.headers": "9s", "routes": ROUTES})
    expected = {
        ("POST", "/reports/daily"): "1001", ("PUT", "/reports/daily/1?x"): "1001",
        ("GET", "/reports/daily"): "1002", ("GET", "/reports/"): "1002",
        ("GET", "/%72eports/1"): "1002", ("GET", "/x/../reports/1"): "1002",
        ("GET", "/./reports/./1"): "1002", ("GET", "//reports//1"): "1002",
        ("GET", "/../reports/1"): "1002", ("GET", "/reports/%2e%2E/other"): "1003",
        ("GET", "/reports/../x"): NO_ROUTE, ("GET", "/x?/../reports/"): NO_ROUTE,
        ("GET", "/x/reports/"): NO_ROUTE, ("GET", "/"): NO_ROUTE,
    }
    for method, target in expected:
        proxy.ask(method, target, body="")
    assert {(each.method, each.target): each.headers["Respite-Timeout-Ms"]
            for each in server.requests} == expected
    proxy.ask("GET", "http://caller.test/other")
    assert server.header("Respite-Timeout-Ms")[-1] == "1003"


def test_a_route_inherits_what_it_does_not_set(serve, sidecar):
    proxy = sidecar(serve(answer(500)).url, {
        "retry.on": [500], "routes": [{"prefix": "/eager", "retry.attempts": 5}]})
    with proxy.connect() as caller:
        attempts = [caller.ask("GET", path).ending[3] for path in ("/eager", "/", "/eager")]
    assert attempts == [5, 3, 5]


def test_routes_share_the_breaker(serve, sidecar):
    proxy = sidecar(serve(answer(500)).url, {"breaker.min_attempts": 2, "routes": ROUTES})
    proxy.ask("GET", "/reports/")
    proxy.ask("GET", "/other")
    assert proxy.ask().ending[2] == "breaker"


@pytest.mark.parametrize("target", ["/v1/charges", "/v1//charges", "/v1/x/../charges",
                                    "/v1/%63harges", "http://caller.test/v1/charges?a"])
def test_no_spelling_gets_round_an_enforced_route(serve, sidecar, target):
    server = serve(answer(201))
    route = {"prefix": "/v1/charges", "idempotency.keys": "enforce"}
    proxy = sidecar(server.url, {"routes": [route]}, {"ledger": "keys.db"})
    assert (proxy.ask("POST", target, body="x").status, server.requests) == (400, [])
    assert proxy.ask("POST", "/v1/quotes", body="x").status == 201
