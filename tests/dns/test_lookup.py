"""Name lookups, as the client makes them."""

import pytest

from support.steps import answer

OK = answer(200, "ok")


@pytest.fixture
def server(serve):
    return serve(OK)


def test_a_failing_search_domain_is_passed_over(client, dns, server):
    dns.search, dns.failing = ["broken.test", "empty.test", "good.test"], ["api.broken.test"]
    dns.set("api.good.test", "127.0.0.1")
    assert client(url=f"http://api:{server.port}", env=dns.env).verdict == "succeeded ok"
    assert dns.lookups("api.broken.test") > 0 and dns.lookups("api") == 0


def test_a_name_with_dots_is_tried_as_it_is_first(client, dns, server):
    dns.search = ["good.test"]
    dns.set("api.test", "127.0.0.1")
    dns.set("api.test.good.test", "127.0.0.9")
    assert client(url=f"http://api.test:{server.port}", env=dns.env).status == 200
    assert {name for name, _ in dns.queries} == {"api.test"}


def test_a_dropped_ipv6_query_is_not_waited_for(client, dns, server):
    dns.ignored_versions = [6]
    dns.set("api.test", "127.0.0.1")
    done = client("retry.attempts=1 timeout.dns=15s", url=f"http://api.test:{server.port}",
                  env=dns.env)
    assert done.status == 200 and dns.queries.count(("api.test", 28)) == 1


def test_a_missing_name_is_asked_for_again(client, dns, server):
    running = client.start("retry.attempts=200 backoff.cap=50ms budget.enabled=false "
                           "breaker.enabled=false", {"url": f"http://api.test:{server.port}"},
                           env=dns.env)
    dns.wait_for("api.test", 2)
    dns.set("api.test", "127.0.0.1")
    (done,) = client.results(running)
    assert done.status == 200 and done.attempts >= 2


@pytest.mark.parametrize("trouble", ["silent", "failing"])
def test_old_addresses_serve_while_name_servers_cannot_say(client, dns, serve, trouble):
    def break_dns(exchange):
        dns.remove("api.test")
        dns.silent, dns.failing = trouble == "silent", ["api.test"]
        OK(exchange)
    dns.set("api.test", "127.0.0.1", ttl=1)
    url = f"http://api.test:{serve(break_dns, OK).port}"
    done = client.calls("retry.attempts=1 timeout.dns=2s", {"url": url},
                        {"reconfigure": "retry.attempts=1 timeout.dns=200ms", "pause": "1100ms"},
                        {}, env=dns.env)
    assert [each.status for each in done] == [200] * 3 and dns.lookups("api.test") > 1


def test_a_withdrawn_name_is_not_used(client, dns, serve):
    def withdraw(exchange):
        dns.remove("api.test")
        OK(exchange)
    dns.set("api.test", "127.0.0.1", ttl=1)
    url = f"http://api.test:{serve(withdraw).port}"
    _, done = client.calls("retry.attempts=1", {"url": url}, {"pause": "1100ms"}, env=dns.env)
    assert (done.failure, done.detail) == ("dns", "cannot resolve api.test: Domain name not found")


@pytest.mark.parametrize("words, variables", [
    ({}, {}),
    ({"stall": "1ms"}, {}),
    ({"proxy": "http://proxy.test:1"}, {}),
    ({}, {"http_proxy": "http://proxy.test:1"}),
    ({}, {"http_proxy": "http://proxy.test:1", "no_proxy": "api.test"}),
], ids=["plain", "hook", "proxy", "variable", "no_proxy"])
def test_timeout_dns_is_kept(client, dns, words, variables):
    dns.silent = True
    done = client("retry.attempts=1 timeout.dns=200ms", url="http://api.test/", **words,
                  env={**dns.env, **variables})
    wanted = "proxy.test" if "proxy.test" in str((words, variables)) else "api.test"
    assert done.failure == "dns" and "timeout.dns" in done.detail and done.seconds < 9
    assert {name for name, _ in dns.queries} == {variables.get("no_proxy", wanted)}


def test_a_proxy_is_found_by_its_name(client, dns, server):
    dns.set("proxy.test", "127.0.0.1")
    done = client(url="http://api.test/x", proxy=f"proxy.test:{server.port}", env=dns.env)
    assert done.status == 200 and server.requests[0].target == "http://api.test/x"


def test_a_hooks_names_and_ours_both_serve(client, dns, serve, server):
    dns.set("away.test", "127.0.0.1")
    home = serve(answer(302, headers={"Location": f"http://away.test:{server.port}/"}))
    done = client(url=f"http://home.test:{home.port}", follow=1, env=dns.env,
                  resolve=f"home.test:{home.port}:127.0.0.1")
    assert done.body == "ok" and dns.lookups("home.test") == 0


def test_one_ip_version(client, dns, server):
    dns.set("api.test", "127.0.0.1")
    url = f"http://api.test:{server.port}"
    four, six = client.calls("retry.attempts=1", {"url": url, "ip_version": 4}, {"ip_version": 6},
                             env=dns.env)
    assert four.status == 200 and "no address of that IP version" in six.detail
