"""TLS towards a dependency."""

import random
import shutil
import ssl

import pytest

from support.messages import response_head
from support.server import Early
from support.steps import answer, echo, hang_up, send
from support.waiting import eventually


def assert_refused_unsent(response, server):
    assert (response.ending[:2], response.json()["failure"]) == ((502, "failed"), "tls")
    assert server.requests == []


def test_a_name_is_sent_and_checked(serve, sidecar, authority, dns):
    dns.set("api.test", "127.0.0.1")
    server = serve(answer(), tls=authority.server("DNS:api.test"))
    proxy = sidecar(f"https://api.test:{server.port}",
                    {"tls.ca": authority.cert, "preserve_host": True}, env=dns.env)
    assert proxy.ask(headers={"Host": "other.test"}).status == 200
    assert server.wait_for().server_name == "api.test"


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_an_address_is_checked_and_not_sent_as_a_name(serve, sidecar, authority, host):
    server = serve(answer(), host=host, tls=authority.server())
    assert sidecar(server.url, {"tls.ca": authority.cert}).ask().status == 200
    assert server.wait_for().server_name is None


@pytest.mark.parametrize("fault", ["name", "expired", "stranger", "system's roots"])
def test_a_bad_certificate_is_not_tried_twice(serve, sidecar, authority, other_authority, fault):
    contexts = {"name": authority.server("DNS:else.test,IP:127.0.0.2"),
                "expired": authority.server(days=-1), "stranger": other_authority.server(),
                "system's roots": authority.server()}
    server = serve(answer(), tls=contexts[fault])
    settings = {} if fault == "system's roots" else {"tls.ca": authority.cert}
    response = sidecar(server.url, settings).ask("POST", body="x")
    assert_refused_unsent(response, server)
    assert response.ending[2:] == ("not_retryable", 1)
    assert "error=tls_certificate_error" in response.headers["Proxy-Status"]


def test_verification_can_be_turned_off(serve, sidecar, other_authority):
    server = serve(answer(), tls=other_authority.server("DNS:else.test"))
    assert sidecar(server.url, {"tls.verify": False}).ask().status == 200


def test_a_client_certificate(serve, sidecar, authority, other_authority):
    server = serve(answer(), tls=authority.server(clients=other_authority))
    assert sidecar(server.url, {"tls.ca": authority.cert}).ask().status == 502
    me = other_authority.issue(common_name="shop")
    settings = {"tls.ca": authority.cert, "tls.cert": me.cert, "tls.key": me.key}
    assert sidecar(server.url, settings).ask().status == 200
    assert [request.client_name for request in server.requests] == ["shop"]


def test_a_handshake_that_hangs_is_retried_even_for_a_post(sidecar, tarpit):
    proxy = sidecar(f"https://{tarpit(connects=True).authority}", {"timeout.tls": "100ms"})
    response = proxy.ask("POST", body="x")
    assert (response.ending, response.json()["failure"]) == ((504, "failed", "attempts", 3), "tls")


def test_large_bodies_on_one_connection(serve, sidecar, authority):
    server = serve(echo, tls=authority.server())
    proxy = sidecar(server.url, {"tls.ca": authority.cert})
    for size in (1, 16383, 16384, 16385, 70000, 12 << 20):
        body = random.Random(size).randbytes(size)
        intact = proxy.ask("PUT", body=body).body == body
        assert intact, size
    assert server.connections <= 2  # A body that cannot be resent shuns a cold connection.


def test_an_early_answer(serve, sidecar, authority):
    server = serve(Early(answer(413, "no")), tls=authority.server())
    assert sidecar(server.url, {"tls.ca": authority.cert}).ask(
        "POST", body=bytes(8 << 20)).body == b"no"


def test_only_close_notify_ends_an_answer_with_no_length(serve, sidecar, authority):
    start = response_head(200) + b"text"
    server = serve(send(start, lambda exchange: exchange.socket.unwrap(), hang_up),
                   send(start, hang_up), tls=authority.server())
    proxy = sidecar(server.url, {"tls.ca": authority.cert, "retry.attempts": 1})
    proper, cut = proxy.ask(), proxy.ask()
    assert (proper.body, proper.whole) == (b"text", True)
    assert cut.status == 502 or not cut.whole


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_session_is_resumed_and_closed_in_order(serve, sidecar, authority, version):
    resumed, ends = [], []

    def step(exchange):
        resumed.append(exchange.socket.session_reused)
        exchange.socket.suppress_ragged_eofs = False  # An end with no close_notify now raises.
        answer(headers={"Connection": "close"})(exchange)
        ends.append(exchange.socket.recv(1))

    context = authority.server()
    context.maximum_version = version
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    server = serve(step, tls=context)
    proxy = sidecar(server.url, {"tls.ca": authority.cert})
    assert [proxy.ask().status for _ in range(3)] == [200] * 3
    eventually(lambda: len(server.ended) == 3)
    assert (resumed, ends) == ([False, True, True], [b""] * 3)


def test_a_reload_reads_the_files_again(serve, sidecar, authority, other_authority, tmp_path):
    server = serve(answer(), tls=authority.server())
    shutil.copy(other_authority.cert, tmp_path / "roots.pem")
    proxy = sidecar(server.url, {"tls.ca": "roots.pem", "breaker.enabled": False}, cwd="/")
    assert_refused_unsent(proxy.ask(), server)
    shutil.copy(authority.cert, tmp_path / "roots.pem")
    proxy.reload()
    eventually(lambda: proxy.ask().status == 200)


def test_a_reload_that_tightens_trust_empties_the_pool(serve, sidecar, other_authority):
    proxy = sidecar(serve(answer(), tls=other_authority.server()).url, {"tls.verify": False})
    assert proxy.ask().status == 200
    proxy.dependencies["api"]["tls.verify"] = True
    proxy.reload()
    eventually(lambda: proxy.ask().status == 502, 10)
