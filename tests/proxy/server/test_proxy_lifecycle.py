"""Starting, failing to start, reloading and draining."""

import signal
import threading
import time

import pytest

from support.caller import ask
from support.messages import request_bytes, response_head
from support.ports import is_listening, refused_url, reserve_port
from support.proxy import PATIENT, Proxy
from support.steps import Gate, answer, echo, send, silence, trickle
from support.waiting import eventually, in_parallel

ENFORCE = {"idempotency.keys": "enforce"}


@pytest.fixture
def refusal(programs):
    """What a proxy says as it fails to start."""
    def start(settings, top=None):
        process = Proxy(programs, {"api": {"url": refused_url(), **settings}}, top).launch()
        assert process.wait() > 0
        return process.err
    return start


def test_flags_alone_make_a_proxy(serve, programs):
    server, address = serve(answer(500)), ("127.0.0.1", reserve_port())
    process = programs.start("respite", "proxy", "--listen", f"127.0.0.1:{address[1]}", "--to",
                             server.url, "--retry.on", "500,502", "--retry.attempts", 2)
    process.wait_for_listener(address)
    process.signal(signal.SIGHUP)
    assert ask(address).ending == (500, "failed", "attempts", 2)
    assert (process.stop(), process.out) == (0, b"")


def test_a_flag_overrides_the_file_also_after_a_reload(serve, sidecar):
    proxy = sidecar(serve(answer(503, "old")).url, {"retry.attempts": 5, "breaker.enabled": False,
                                                    "budget.enabled": False},
                    arguments=("--retry.attempts", 2))
    assert proxy.ask().ending[3] == 2
    proxy.dependencies["api"]["url"] = serve(answer(503, "new")).url
    proxy.reload()
    eventually(lambda: proxy.ask().body == b"new")
    assert proxy.ask().ending[3] == 2


@pytest.mark.parametrize("arguments, named", [
    ([], "--listen"), (["--listen", "127.0.0.1:0"], "--to"), (["-c", "absent.yaml"], "absent.yaml"),
    (["--listen", "127.0.0.1:99999", "--to", "http://127.0.0.1:1"], "listen"),
    (["--listen", "127.0.0.1:0", "--to", "ftp://127.0.0.1"], "url|--to"),
    (["--listen", "127.0.0.1:0", "--to", "http://127.0.0.1:1", "--timeout.atempt", "1s"],
     "timeout.attempt")])
def test_a_usage_error_exits_2(respite, arguments, named):
    done = respite("proxy", *arguments)
    assert done.code == 2
    assert any(word in done.err for word in named.split("|"))


def test_a_port_in_use(serve, refusal):
    taken = serve(answer()).authority
    assert taken in refusal({"listen": taken})
    assert taken in refusal({}, {"admin": taken})


def test_a_port_in_use_by_another_proxy(sidecar, refusal):
    taken = f"127.0.0.1:{sidecar(refused_url(), top={'threads': 2}).address()[1]}"
    assert taken in refusal({"listen": taken}, {"threads": 2})


def test_a_socket_path_that_is_taken_is_left_alone(serve, refusal, socket_folder):
    live, precious = str(socket_folder / "live"), socket_folder / "precious"
    serve(answer(), path=live)
    precious.write_text("data")
    assert live in refusal({"listen": f"unix:{live}"})
    assert str(precious) in refusal({"listen": f"unix:{precious}"})
    assert (ask(live).status, precious.read_text()) == (200, "data")


def test_certificates_that_cannot_be_used(refusal, authority, tmp_path):
    https = {"url": refused_url().replace("http", "https")}
    me, other = authority.issue(), authority.issue(common_name="other")
    (tmp_path / "junk.pem").write_text("junk")
    assert "absent.pem" in refusal({**https, "tls.ca": "absent.pem"})
    assert "junk.pem" in refusal({**https, "tls.ca": "junk.pem"})
    assert "absent.pem" in refusal({**https, "tls.cert": "absent.pem", "tls.key": me.key})
    assert other.key in refusal({**https, "tls.cert": me.cert, "tls.key": other.key})


def test_a_ledger_that_cannot_be_used(refusal, tmp_path):
    assert "ledger" in refusal(ENFORCE)
    assert "absent/keys.db" in refusal(ENFORCE, {"ledger": "absent/keys.db"})
    (tmp_path / "notes.txt").write_text("not a database\n" * 100)
    assert "notes.txt" in refusal(ENFORCE, {"ledger": "notes.txt"})


@pytest.mark.parametrize("hangs", [False, True])
def test_a_postgresql_out_of_reach_is_named_and_lets_no_write_through(
        sidecar, serve, tarpit, hangs):
    server = serve(answer())
    place = tarpit(connects=True).authority if hangs else f"127.0.0.1:{reserve_port()}"
    proxy = sidecar(server.url, {**ENFORCE, "timeout.ledger": "200ms"},
                    {"ledger": f"postgresql://me:hunter2@{place}/keys"})
    assert proxy.ask("POST", "/", {"Idempotency-Key": "k"}, "x").ending[:3] == (
        503, "failed", "ledger")
    assert (place in proxy.process.err, "hunter2" in proxy.process.err) == (True, False)
    assert server.requests == []


def test_the_plans_findings_are_logged_at_start(sidecar):
    sidecar(refused_url(), {"backoff.jitter": "none"}).process.wait_for_err("no-jitter")


def test_a_reload_keeps_calls_and_connections(serve, sidecar):
    gate = Gate()
    old = serve(send(gate, answer(200, "old")), answer(200, "old"))
    proxy = sidecar(old.url, top={"threads": 2})
    with proxy.connect() as caller:
        caller.send()
        old.wait_for()
        proxy.dependencies["api"]["url"] = serve(answer(200, "new")).url
        proxy.reload()
        eventually(lambda: proxy.ask().body == b"new")
        gate.open()
        assert caller.read().body == b"old"
        eventually(lambda: caller.ask().body == b"new")


def test_a_reload_keeps_the_breaker_and_the_counters(serve, sidecar):
    proxy = sidecar(serve(answer(500)).url, {"breaker.min_attempts": 2, "breaker.open": "5m"})
    assert [proxy.ask().status for _ in range(3)] == [500, 500, 503]
    proxy.dependencies["api"]["timeout.attempt"] = "12345ms"
    proxy.dependencies["added"] = {"url": refused_url()}
    proxy.reload()
    proxy.process.wait_for_listener(proxy.address("added"))
    assert proxy.ask().ending[2] == "breaker"
    assert proxy.metric("respite_calls_total", dependency="api") == 4


def test_a_reload_applies_shared_settings(serve, sidecar):
    proxy = sidecar(serve(answer(503)).url, {"budget.min": 0, "breaker.enabled": False})
    assert proxy.ask().ending[2] == "budget"
    proxy.dependencies["api"]["budget.min"] = 100
    proxy.reload()
    eventually(lambda: proxy.ask().ending[2] == "attempts")


def test_a_removed_dependency_finishes_its_calls(serve, programs):
    gate = Gate()
    server = serve(send(gate, echo))
    proxy = Proxy(programs, {"gone": {"url": server.url}, "kept": {"url": server.url}},
                  {**PATIENT, "threads": 2}).start()
    with proxy.connect("gone") as caller, proxy.connect("gone") as idle:
        caller.send()
        server.wait_for()
        del proxy.dependencies["gone"]
        proxy.reload()
        eventually(lambda: not is_listening(proxy.address("gone")))
        gate.open()
        assert (caller.read().status, idle.rest()) == (200, b"")
    assert proxy.ask(to="kept").status == 200


def test_two_dependencies_can_swap_ports(serve, programs):
    proxy = Proxy(programs, {name: {"url": serve(answer(200, name)).url} for name in "ab"},
                  PATIENT).start()
    proxy.ports = {"a": proxy.ports["b"], "b": proxy.ports["a"]}
    proxy.reload()
    eventually(lambda: [proxy.ask(to=name).body for name in "ab"] == [b"a", b"b"])


@pytest.mark.parametrize("fault", ["setting", "port", "certificate", "ledger"])
def test_a_bad_reload_changes_nothing(serve, sidecar, fault):
    old, new = serve(answer(200, "old")), serve(answer(200, "new"))
    proxy = sidecar(old.url)
    settings, named = {
        "setting": ({"timeout.atempt": "1s"}, "atempt"),
        "port": ({"listen": new.authority, "url": old.url}, new.authority),
        "certificate": ({"url": f"https://{new.authority}", "tls.ca": "absent.pem"}, "absent.pem"),
        "ledger": (ENFORCE, "ledger"),
    }[fault]
    proxy.dependencies = {"api": {"url": new.url}, "fine": {"url": new.url},
                          "faulty": {"url": new.url, **settings}}
    proxy.reload()
    proxy.process.wait_for_err(named)
    assert (proxy.ask().body, is_listening(proxy.address("fine"))) == (b"old", False)
    del proxy.dependencies["faulty"]
    proxy.reload()
    eventually(lambda: proxy.ask().body == b"new")


def test_no_call_fails_while_reloads_rain(serve, sidecar):
    urls = [serve(echo).url for _ in range(3)]
    proxy = sidecar(urls, {"retry.attempts": 1}, {"threads": 3})
    done = threading.Event()

    def job(n):
        if n == 0:
            for turn in range(25):
                proxy.dependencies["api"]["url"] = urls[turn % 3:]
                proxy.reload()
                time.sleep(0.03)
            done.set()
        with proxy.connect() as caller:
            while not done.is_set():
                assert (caller.ask().status, proxy.ask("POST", body="x").status) == (200, 200)
    in_parallel(5, job)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_drain_finishes_calls_and_their_retries(serve, sidecar, number):
    gate = Gate()
    server = serve(send(gate, answer(503)), trickle("whole", 0.02))
    proxy = sidecar(server.url, top={"drain": "1m", "threads": 2})
    with proxy.connect() as caller:
        caller.send()
        server.wait_for()
        assert ask(proxy.admin, "GET", "/healthz").status == 200
        proxy.process.signal(number)
        eventually(lambda: ask(proxy.admin, "GET", "/healthz").status == 503)
        eventually(lambda: not is_listening(proxy.address()))
        gate.open()
        response = caller.read()
        assert (response.body, response.headers["Connection"]) == (b"whole", "close")
    assert proxy.process.wait(20) == 0


def test_a_drain_serves_a_request_that_had_begun(serve, sidecar):
    proxy = sidecar(serve(echo).url, top={"drain": "1m"})
    request = request_bytes("POST", body="hello")
    with proxy.connect() as caller:
        caller.write(request[:20])
        proxy.ask()  # The one thread has now seen those bytes too.
        proxy.process.signal(signal.SIGTERM)
        eventually(lambda: not is_listening(proxy.address()))
        caller.write(request[20:])
        assert caller.read().body == b"hello"


def test_a_drain_keeps_a_connection_whose_answer_did_not_say_close(serve, sidecar):
    gate = Gate()
    server = serve(send(response_head(200, {"Content-Length": 4}), "ab", gate, "cd"), answer(201))
    proxy = sidecar(server.url, top={"drain": "1m"})
    with proxy.connect() as idle, proxy.connect() as busy:
        busy.send()
        busy.read_head()
        assert idle.ask().status == 201
        proxy.process.signal(signal.SIGTERM)
        assert idle.rest() == b""
        busy.send()  # Sent ahead, so that no timer is raced.
        gate.open()
        assert busy.stream.read(4) == b"abcd"
        assert busy.read().headers["Connection"] == "close"


def test_idle_connections_do_not_hold_up_a_drain(serve, sidecar):
    proxy = sidecar(serve(answer()).url, top={"drain": "5m"})
    with proxy.connect() as used, proxy.connect():
        used.ask()
        proxy.process.signal(signal.SIGTERM)
        assert proxy.process.wait(8) == 0


def test_a_drain_has_a_limit(serve, sidecar):
    server = serve(silence)
    proxy = sidecar(server.url, top={"drain": "300ms"})
    with proxy.connect() as caller:
        caller.send("POST", body="x")
        server.wait_for()
        proxy.process.signal(signal.SIGTERM)
        assert proxy.process.wait(10) == 0
        assert b"Respite-Outcome: failed" not in caller.rest()
