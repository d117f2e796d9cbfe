"""What the proxy passes on untouched, what it drops, and what it adds."""

import pytest

from support.messages import request_bytes
from support.steps import answer, echo, send

HOP_BY_HOP = {"Keep-Alive": "timeout=50", "Proxy-Connection": "keep-alive", "Upgrade": "h2c",
              "X-Private": "1", "X-Also-Private": "2", "Connection": "x-private , X-ALSO-PRIVATE"}


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"])
def test_method_and_body_arrive(serve, sidecar, method):
    server = serve(echo)
    body = bytes(range(256)) * 3
    response = sidecar(server.url).ask(method, body=body)
    assert (response.ending, response.body) == ((200, None, None, None), body)
    assert server.wait_for().method == method


def test_a_target_is_forwarded_as_it_came(serve, sidecar):
    proxy = sidecar(serve(echo).url)
    for target in ["/", "//a", "/a/../b/./c", "/%2e%2E/%41", "/a;b=c?d=%zz&&e=+", "/?",
                   "/" + "x" * 30000]:
        assert proxy.ask("GET", target).body == target.encode()
    assert proxy.ask("OPTIONS", "*").body == b"*"


def test_order_case_and_repeats_survive_both_ways(serve, sidecar):
    fields = [("x-B", "1"), ("X-a", ""), ("x-B", "2, 3"), ("X-Latin", "caf\xe9\tau lait")]
    server = serve(answer(200, headers=fields))
    response = sidecar(server.url).ask(headers=fields)
    for message in (server.wait_for(), response):
        assert [pair for pair in message.headers if pair[0] in dict(fields)] == fields


def test_many_headers_within_the_limit(serve, sidecar):
    fields = [(f"X-{n}", "v" * 20) for n in range(1500)]
    server = serve(answer(200, headers=fields))
    response = sidecar(server.url).ask(headers=fields)
    for message in (server.wait_for(), response):
        assert set(fields) <= set(message.headers)


def test_hop_by_hop_headers_stop_here(serve, sidecar):
    server = serve(answer(200, headers=HOP_BY_HOP))
    response = sidecar(server.url).ask(headers={**HOP_BY_HOP, "TE": "gzip",
                                                "Proxy-Authorization": "Basic eDp5"})
    request = server.wait_for()
    for message in (request, response):
        assert [pair for pair in HOP_BY_HOP.items() if pair in message.headers.pairs] == []
    assert (request.headers["TE"], request.headers["Proxy-Authorization"]) == (None, None)


def test_connection_cannot_strip_the_framing(serve, sidecar):
    server = serve(echo)
    inner = request_bytes("GET", "/inner")
    proxy = sidecar(server.url)
    for named in ("Content-Length", "Host"):
        response = proxy.ask("POST", "/", {"Connection": named}, inner)
        assert (response.status, response.body) == (200, inner)
    assert proxy.ask("GET", "/last").body == b"/last"
    assert [each.target for each in server.requests] == ["/", "/", "/last"]
    assert server.header("Host") == [server.authority] * 3


@pytest.mark.parametrize("preserve", [False, True])
def test_host(serve, sidecar, preserve):
    server = serve(answer())
    sidecar(server.url, {"preserve_host": preserve}).ask(headers={"Host": "shop.test:81"})
    assert server.header("Host") == ["shop.test:81" if preserve else server.authority]


def test_with_no_host_to_preserve_the_endpoints_is_sent(serve, sidecar):
    server = serve(answer())
    with sidecar(server.url, {"preserve_host": True}).connect() as caller:
        caller.write("GET / HTTP/1.0\r\n\r\n")
        assert caller.read().status == 200
    assert server.header("Host") == [server.authority]


def test_the_caller_is_appended_to_x_forwarded_for(serve, sidecar):
    server = serve(answer())
    proxy = sidecar(server.url)
    proxy.ask()
    proxy.ask(headers=[("X-Forwarded-For", "10.0.0.1"), ("x-forwarded-for", "10.0.0.2, 10.0.0.3")])
    assert server.header("X-Forwarded-For") == [
        "127.0.0.1", "10.0.0.1, 10.0.0.2, 10.0.0.3, 127.0.0.1"]


def test_only_the_configured_endpoint_is_reached(serve, sidecar):
    server, bystander = serve(echo), serve(echo)
    proxy = sidecar(server.url)
    assert proxy.ask("GET", f"{bystander.url}/path?q").body.endswith(b"/path?q")
    assert proxy.ask(headers={"Host": bystander.authority}).status == 200
    assert proxy.ask("CONNECT", bystander.authority).status == 501
    assert bystander.connections == 0
    assert server.header("Host") == [server.authority] * 2


def test_a_redirect_is_the_callers_business(serve, sidecar):
    bystander = serve(answer())
    response = sidecar(serve(answer(302, headers={"Location": bystander.url})).url).ask()
    assert (response.status, response.headers["Location"]) == (302, bystander.url)
    assert bystander.connections == 0


def test_trace_context_passes_on_every_attempt(serve, sidecar):
    parent = "00-" + "1f" * 16 + "-" + "2e" * 8 + "-01"
    server = serve(answer(503), answer())
    sidecar(server.url).ask(headers={"traceparent": parent, "tracestate": "a=b"})
    assert server.header("traceparent") == [parent] * 2
    assert server.header("tracestate") == ["a=b"] * 2


def test_retries_are_numbered(serve, sidecar):
    server = serve(answer(503))
    proxy = sidecar(server.url)
    proxy.ask()
    assert server.header("Respite-Attempt") == [None, "2", "3"]
    proxy.ask(headers={"Respite-Attempt": 7})
    assert server.header("Respite-Attempt")[4:] == ["2", "3"]


def test_our_verdict_replaces_the_dependencys(serve, sidecar):
    theirs = {"Respite-Outcome": "succeeded", "Respite-Reason": "ok", "Respite-Attempts": 9}
    proxy = sidecar(serve(answer(404, headers=theirs), answer(200, headers=theirs)).url)
    assert proxy.ask().ending == (404, "failed", "not_retryable", 1)
    assert proxy.ask().ending == (200, None, None, None)


def test_status_and_phrase_pass(serve, sidecar):
    proxy = sidecar(serve(send("HTTP/1.1 299 All is well\r\nContent-Length: 0\r\n\r\n"),
                          send("HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n")).url)
    response = proxy.ask()
    assert (response.status, response.phrase) == (299, "All is well")
    assert proxy.ask().status == 200
