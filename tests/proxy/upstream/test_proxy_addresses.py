"""Names and their TTLs, IPv6 and Unix sockets."""

import time

from support.caller import ask
from support.ports import reserve_port
from support.steps import answer, echo
from support.waiting import eventually, in_parallel


def test_ipv6_on_both_sides(serve, sidecar):
    server, port = serve(echo, host="::1"), reserve_port("::1")
    sidecar(server.url, {"listen": f"[::1]:{port}"}).process.wait_for_listener(("::1", port))
    assert ask(("::1", port), "GET", "/six").body == b"/six"
    assert server.header("Host") == [f"[::1]:{server.port}"]
    assert server.header("X-Forwarded-For") == ["::1"]


def test_unix_sockets_on_both_sides(serve, sidecar, socket_folder):
    server, path = serve(echo, path=f"{socket_folder}/api"), f"{socket_folder}/proxy"
    sidecar(server.url, {"listen": f"unix:{path}"}, {"threads": 2}).process.wait_for_listener(path)
    assert in_parallel(8, lambda n: ask(path, "PUT", body="x").body) == [b"x"] * 8
    assert "/" not in server.wait_for().headers["Host"]


def test_a_missing_unix_socket_is_a_connect_failure(sidecar, socket_folder):
    response = sidecar(f"unix:{socket_folder}/nobody").ask("POST", body="x")
    assert (response.ending, response.json()["failure"]) == (
        (502, "failed", "attempts", 3), "connect")


def test_a_socket_file_left_by_a_kill_is_taken_over(serve, sidecar, socket_folder):
    path = f"{socket_folder}/proxy"
    proxy = sidecar(serve(answer()).url, {"listen": f"unix:{path}"})
    proxy.process.wait_for_listener(path)
    proxy.process.kill()
    proxy.start().process.wait_for_listener(path)
    assert ask(path).status == 200


def test_a_name_is_looked_up_once_within_its_ttl(serve, sidecar, dns):
    dns.set("api.test", "127.0.0.1", ttl=300)
    server = serve(answer(close=True))
    proxy = sidecar(f"http://api.test:{server.port}", env=dns.env)
    assert {each.status for each in in_parallel(20, lambda _: proxy.ask())} == {200}
    assert dns.lookups("api.test") == 1
    assert set(server.header("Host")) == {f"api.test:{server.port}"}


def test_traffic_follows_a_name_that_moves_even_on_a_warm_pool(serve, sidecar, dns):
    port = reserve_port()
    old = serve(answer(200, "old"), port=port)
    serve(answer(200, "new"), host="127.0.0.2", port=port)
    dns.set("api.test", "127.0.0.1", ttl=1)
    proxy = sidecar(f"http://api.test:{port}", env=dns.env)
    assert proxy.ask().body == b"old"
    dns.set("api.test", "127.0.0.2", ttl=1)
    eventually(lambda: proxy.ask().body == b"new", 15)
    assert {proxy.ask().body for _ in range(20)} == {b"new"}
    eventually(lambda: len(old.ended) == old.connections, 15)


def test_a_name_with_only_an_ipv6_address(serve, sidecar, dns):
    dns.set("api.test", "::1")
    server = serve(answer(), host="::1")
    assert sidecar(f"http://api.test:{server.port}", env=dns.env).ask().status == 200


def test_one_attempt_tries_each_address_of_a_name(serve, sidecar, dns):
    server = serve(answer(close=True))
    dns.set("api.test", "::1", "127.0.0.3", "127.0.0.1")
    proxy = sidecar(f"http://api.test:{server.port}", {"retry.attempts": 1}, env=dns.env)
    assert {proxy.ask("POST", body="x").status for _ in range(12)} == {200}


def test_an_address_that_hangs_leaves_time_for_the_next(serve, sidecar, dns, tarpit):
    server = serve(answer(close=True), port=reserve_port())
    tarpit(connects=False, host="127.0.0.2", port=server.port)
    dns.set("api.test", "127.0.0.2", "127.0.0.1")
    proxy = sidecar(f"http://api.test:{server.port}",
                    {"retry.attempts": 1, "timeout.connect": "2s"}, env=dns.env)
    assert {each.status for each in in_parallel(8, lambda _: proxy.ask())} == {200}


def test_each_address_of_a_name_is_an_endpoint(serve, sidecar, dns):
    port = reserve_port()
    sick, well = serve(answer(503), port=port), serve(answer(), host="127.0.0.2", port=port)
    dns.set("api.test", "127.0.0.1", "127.0.0.2")
    proxy = sidecar(f"http://api.test:{port}", {"retry.attempts": 2, "budget.enabled": False},
                    env=dns.env)
    assert {proxy.ask().status for _ in range(40)} == {200}
    assert (len(well.requests), 0 < len(sick.requests) < 15) == (40, True)


def test_a_name_that_does_not_exist_yet(serve, sidecar, dns):
    server = serve(answer())
    proxy = sidecar(f"http://api.test:{server.port}", {"breaker.enabled": False}, env=dns.env)
    response = proxy.ask("POST", body="x")
    assert (response.ending, response.json()["failure"]) == ((502, "failed", "attempts", 3), "dns")
    assert "error=dns_error" in response.headers["Proxy-Status"]
    dns.set("api.test", "127.0.0.1")
    eventually(lambda: proxy.ask().status == 200, 15)


def test_a_silent_resolver_costs_the_dns_timeout_and_does_not_delay_exit(sidecar, dns):
    dns.silent = True
    proxy = sidecar("http://api.test", {"timeout.dns": "200ms", "retry.attempts": 1}, env=dns.env)
    for response in in_parallel(8, lambda _: proxy.ask()):
        assert (response.status, response.json()["failure"]) == (504, "dns")
        assert 0.19 < response.seconds < 4
        assert "error=dns_timeout" in response.headers["Proxy-Status"]
    asked = time.monotonic()
    assert (proxy.process.stop(), time.monotonic() - asked < 4) == (0, True)


def test_known_addresses_outlive_a_resolver_that_goes_silent(serve, sidecar, dns):
    dns.set("api.test", "127.0.0.1", ttl=1)
    server = serve(answer(close=True))
    proxy = sidecar(f"http://api.test:{server.port}", {"timeout.dns": "1s"}, env=dns.env)
    proxy.ask()
    dns.silent = True
    time.sleep(1.2)
    assert [proxy.ask().status for _ in range(3)] == [200] * 3
