"""`respite call`, as a user runs it."""

import base64
import gzip
import json
import os
import pty
import shlex
import signal
import socket
import subprocess

import pytest

from support.ports import refused_url
from support.programs import sanitizers
from support.server import Early
from support.steps import Gate, answer, hang_up, send, silence, trickle, truncated
from support.waiting import eventually

OK = answer(200, "ok")
MIB = 1 << 20
QUICK = ["--backoff.base", "1ms"]


def failures(done):
    return [(each["failure"], each["timed_out"]) for each in done.report["attempts"]]


def moved(status, location):
    return answer(status, "moved", {"Location": location})


# ---- Waits


def test_each_wait_has_its_ceiling(call, serve, tarpit, dns, tmp_path):
    dns.silent = True
    with (tmp_path / "big").open("wb") as big:
        big.truncate(64 * MIB)
    mute = tarpit(connects=True).authority
    for url, setting, failure, more in [
        ("http://api.test/", "dns", "dns", []),
        (f"http://{tarpit(connects=False).authority}", "connect", "connect", []),
        (f"https://{mute}", "tls", "tls", ["-k"]),
        (f"http://{mute}", "stall", "send", ["-XPUT", "--data-binary", "@big"]),
        (f"http://{mute}", "headers", "headers", []),
        (serve(trickle("ab", 20)).url, "stall", "body", []),
        (serve(trickle("a" * 999, 0.02)).url, "attempt", "body", []),
    ]:
        done = call(url, "--retry", 0, f"--timeout.{setting}", "500ms", *more, env=dns.env)
        assert failures(done) == [(failure, True)], done
        assert 500 <= done.report["attempts"][0]["ms"] < 4500 and done.seconds < 10
        assert f"timeout.{setting}" in done.err


def test_steady_progress_is_no_stall(call, serve):
    assert call(serve(trickle("a" * 40, 0.05)).url, "--timeout.stall", "1500ms").text == "a" * 40


def test_a_nested_call_keeps_its_callers_deadline(call, serve):
    server = serve(silence)
    done = call(server.url, env={"RESPITE_TIMEOUT_MS": "1000"})
    assert done.verdict == (1, "deadline") and "RESPITE_TIMEOUT_MS" in done.err
    assert int(server.header("Respite-Timeout-Ms")[0]) <= 950


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt(programs, serve, tmp_path, number):
    server = serve(silence)
    running = programs.start("respite", "call", "-dx", "-oout", "--report=r", server.url,
                             under=["env", "--default-signal"])
    server.wait_for(1)
    running.signal(number)
    assert running.wait() == -number and "outcome unknown" in running.err
    assert json.loads((tmp_path / "r").read_text())["reason"] == "cancelled"
    assert os.listdir(tmp_path) == ["r"]


def test_ctrl_c_stops_a_shell_loop(programs, serve):
    server = serve(silence, OK)
    script = f"for n in 1 2; do respite call -d$n {server.url}; done"
    loop = programs.start("/bin/bash", "-c", script, under=["env", "--default-signal"])
    server.wait_for(1)
    os.killpg(loop.pid, signal.SIGINT)
    assert (loop.wait(), len(server.requests)) == (-signal.SIGINT, 1)


# ---- Answers


@pytest.mark.parametrize("step, failure", [
    (send("HTTP/1.1 200 OK\r\nX: y\r\n", hang_up), "headers"),
    (send("HTTP/1.1 100 Continue\r\n\r\n", hang_up), "headers"),
    (send("not HTTP\r\n\r\n", hang_up), "headers"),
    (send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n", hang_up), "body"),
    (truncated("x"), "body"),
])
def test_a_broken_answer_is_no_success(call, serve, step, failure):
    done = call(serve(step).url, "-dx")
    assert (done.verdict, failures(done), done.out) == ((3, "unsafe"), [(failure, False)], b"")


@pytest.mark.parametrize("head, verdict", [
    ("429 Slow\r\nRetry-After: 3600", (1, "retry_after")),
    ("503 Down\r\nX-Should-Retry: false", (1, "told_not_to")),
    ("200 OK\r\nStripe-Should-Retry: false", (0, "ok")),
])
def test_a_refusal_that_breaks_off_keeps_its_hints(call, serve, head, verdict):
    server = serve(send(f"HTTP/1.1 {head}\r\nContent-Length: 9\r\n\r\nhalf", hang_up), OK)
    assert call(server.url).verdict == verdict


def test_an_early_refusal_is_heard(call, serve):
    server = serve(Early(answer(413, "too big")))
    done = call(server.url, "--data-binary", "@-", stdin=bytes(32 * MIB))
    assert (done.verdict, done.text) == ((1, "not_retryable"), "too big")


def test_report(call, serve):
    done = call(serve(hang_up, answer(201)).url, "-dx", '--key=a"b', "--backoff.jitter=none")
    for attempt in done.report["attempts"]:
        assert attempt.pop("ms") >= 0
    assert done.report == {
        "outcome": "succeeded", "reason": "ok", "status": 201, "key": 'a"b', "replayed": False,
        "attempts": [{"failure": "headers", "timed_out": False, "status": None, "sleep_ms": 1},
                     {"failure": None, "timed_out": False, "status": 201, "sleep_ms": 0}]}


def test_hedging(call, serve):
    done = call(serve(silence, OK).url, "--hedge.after", "300ms")
    assert (done.text, done.report["attempts"][0]["dropped"]) == ("ok", True)
    gate = Gate()
    server = serve(send(gate, answer(200, "slow")),
                   send(answer(500, "bad"), 0.1, lambda _: gate.open()))
    assert call(server.url, "--hedge.after", "300ms").text == "slow"


# ---- Requests


def test_bodies(call, serve, tmp_path):
    (tmp_path / "form").write_bytes(b"b=2\r\nc\n")
    server = serve(OK)
    call(server.url, "-d", "a=1", "-d", "@form", "--data-binary", "@form", "--data-raw", "@x")
    call(server.url, "--json", "@-", "--json", "1]", "-X", "PATCH", stdin="[\n")
    call(server.url, "-d", "", "-H", "content-type: text/plain")
    assert [(r.method, r.body, r.headers["Content-Type"]) for r in server.requests] == [
        ("POST", b"a=1&b=2c&b=2\r\nc\n&@x", "application/x-www-form-urlencoded"),
        ("PATCH", b"[\n1]", "application/json"), ("POST", b"", "text/plain")]


def test_headers(call, serve, tmp_path):
    (tmp_path / "lines").write_bytes(b"\xef\xbb\xbfA: 1\r\n\r\n# note\r\nB: 2")
    server = serve(OK)
    call(server.authority, "-H", "@lines", "-H", "Accept:", "-H", "Empty;", "-u", "me:pw",
         "-H", "Token: abc\r\n")
    headers = server.requests[0].headers
    assert headers["Token"] == "abc"
    assert [headers[name] for name in ("A", "B", "Accept", "Empty")] == ["1", "2", None, ""]
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"me:pw").decode()


def test_a_piped_body_is_sent_again(call, serve, tmp_path):
    server, body = serve(hang_up, OK), os.urandom(3 * MIB)
    (tmp_path / "body").write_bytes(body)
    with subprocess.Popen(["cat", tmp_path / "body"], stdout=subprocess.PIPE) as cat:
        assert call(server.url, "--key", "--data-binary", "@-", stdin=cat.stdout).code == 0
    assert [request.body == body for request in server.requests] == [True, True]


def test_a_file_that_changes_is_not_sent_again(call, serve, tmp_path):
    (tmp_path / "big").write_bytes(bytes(2 * MIB))
    server = serve(send(lambda _: (tmp_path / "big").write_bytes(b"x" * 3 * MIB), hang_up), OK)
    done = call(server.url, "--key", "--data-binary", "@big")
    assert done.code == 3 and "changed" in done.err
    assert not any(request.whole for request in server.requests[1:])


@pytest.mark.parametrize("arguments, named", [
    (["-H", "no colon"], "Name: value"),
    (["-H", "A: 1\nB: 2"], "line break"),
    (["-X", "GET /"], "method"),
    (["--key="], "key"),
    (["--key= a"], "space"),
    (["--key=" + "k" * 256], "255"),
    (["--key=a", "-H", "Idempotency-Key: b"], "two"),
    (["--key", "value"], "--key=VALUE"),
    (["--key", "--in-doubt"], "--key=VALUE"),
    (["-d", "@missing"], "missing"),
    (["-d", "@."], "directory"),
    (["-o", "no/such"], "no/such"),
    (["-o", "."], "directory"),
    (["-O"], "-O"),
    (["--report", "no/such"], "no/such"),
    (["-w", "%{nonsense}"], "nonsense"),
    (["-u", "me"], "PASSWORD"),
    (["-m", "soon"], "max-time"),
    (["-w", "%{http_code"], "closing brace"),
    (["-w", "%{onerror}%{nonsense}"], "nonsense"),
    (["-dx", "-Fa=b"], "only one"),
    (["-F", "nameless"], "NAME=TEXT"),
    (["-F", "a=@missing"], "missing"),
    (["-F", "a=@one,two"], "list of files"),
    (["-F", "a=b;type=c/d\r\nEvil: 1"], "line break"),
    (["-T", "missing"], "missing"),
    (["-T", "."] * 2, "URL of its own"),
    (["-T", "-", "-C", "-"], "downloads"),
    (["-C", "half"], "half"),
    (["-C-", "-oout", "-XPOST"], "a GET"),
    (["-C-", "-oout", "-HRange: bytes=1-"], "Range"),
    (["-C-", "-oout", "-i"], "-D FILE"),
    (["-oout", "-Dout"], "of its own"),
    (["-oout", "--report=out"], "of its own"),
    (["--no-location"], "turn off"),
    (["-r", "1-2", "-C", "3"], "not both"),
    (["-r", "all"], "0-499"),
    (["-e", "a\nb"], "line break"),
    (["-b", "a=1\nb"], "line break"),
    (["--max-redirs", "few"], "few"),
    (["--max-filesize", "big"], "big"),
    (["-c", "cookies.txt"], "cookie jar"),
    (["--fault.share", "1%"], "proxy"),
    (["--cert", "me.pem", "--key"], "--tls.key"),
    (["--cert", "me.pem", "--key=/dev/null"], "--tls.key"),
    (["--key", "$URL"], "--tls.key"),
    (["--key=a", "$URL"], "one URL"),
    (["$URL", "ftp:$URL"], "ftp"),
    (["--retry", "x"], "--retry"),
    (["--retry", "1", "--retry.attempts", "5"], "only one"),
    (["--cacert", "missing.pem"], "missing.pem"),
    (["--ledger", "keys.db"], "enforce"),
    (["--idempotency.keys", "enforce", "--key=a"], "--ledger"),
    (["--idempotency.keys", "enforce", "--ledger", "keys.db", "--key"], "--key=VALUE"),
    (["--idempotency.keys", "enforce", "--ledger", "keys.db", "-dx"], "--key=VALUE"),
    (["--idempotency.keys", "enforce", "--ledger", "keys.db", "--key=a", "-Xpost"], "capitals"),
])
def test_mistakes(call, serve, tmp_path, arguments, named):
    server = serve(OK)
    done = call(*(word.replace("$URL", server.url) for word in arguments), server.url)
    assert (done.code, server.connections, os.listdir(tmp_path)) == (2, 0, [])
    assert named in done.err


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/", "http://", "nothing", "http://a b/", "/path",
                                 "http://127.0.0.1:99999/", "file:///dev/null"])
def test_bad_urls(call, url):
    done = call(url)
    assert done.code == 2 and url in done.err


def test_settings_from_a_file(call, serve, tmp_path):
    server = serve(answer(500), OK)
    (tmp_path / "r.yaml").write_text(json.dumps({"dependencies": {"api": {
        "url": server.url, "routes": [{"prefix": "/a", "retry": {"on": [500]}}]}}}))
    assert call("-c", "r.yaml", "--dependency", "api", "/a?b").text == "ok"
    assert [request.target for request in server.requests] == ["/a?b"] * 2


# ---- Names, TLS and proxies


def test_an_attempt_tries_each_address(call, serve, tarpit, dns):
    server = serve(OK)
    tarpit(connects=False, host="127.0.0.2", port=server.port)
    dns.set("api.test", "127.0.0.3", "127.0.0.2", "127.0.0.1", "::1")
    for _ in range(4):
        done = call(f"http://api.test:{server.port}", "--retry=0", "--connect-timeout=1",
                    env=dns.env)
        assert done.text == "ok"


def test_names_that_need_no_server(call, serve, dns):
    four, six = serve(OK), serve(OK, host="::1")
    for url in (f"localhost:{four.port}", f"http://a.localhost:{six.port}", six.url):
        assert call(url, "--retry=0", "-v", env=dns.env).text == "ok"
    assert dns.queries == []


def test_an_unknown_name_applies_nothing(call, dns):
    done = call("http://api.test/", "-dx", env=dns.env)
    assert (done.code, failures(done)) == (1, [("dns", False)] * 3) and "api.test" in done.err


def test_tls(call, serve, authority, other_authority, dns):
    dns.set("api.test", "127.0.0.1")
    server = serve(OK, tls=authority.server("DNS:api.test", clients=authority))
    me = authority.issue(common_name="me")
    flags = ["--tls.cert", me.cert, "--tls.key", me.key, "--cacert"]
    url = f"https://api.test:{server.port}"
    assert call(url, *flags, authority.cert, env=dns.env).text == "ok"
    assert (server.requests[0].server_name, server.requests[0].client_name) == ("api.test", "me")
    for wrong in ([url, *flags, other_authority.cert], [server.url, *flags, authority.cert]):
        done = call(*wrong, "-dx", env=dns.env)
        assert (done.verdict, failures(done)) == ((1, "not_retryable"), [("tls", False)])


@pytest.mark.parametrize("host", ["127.0.0.1", "proxy.test"])
def test_proxy_variables(call, serve, dns, host):
    forwarder, direct = serve(answer(200, "forwarded")), serve(OK)
    dns.set("proxy.test", "127.0.0.1")
    dns.set("near.test", "127.0.0.1")
    env = {**dns.env, "http_proxy": f"{host}:{forwarder.port}", "no_proxy": "near.test"}
    assert call("http://far.test/a", env=env).text == "forwarded"
    assert (forwarder.requests[0].target, dns.lookups("far.test")) == ("http://far.test/a", 0)
    assert call(f"http://near.test:{direct.port}", env=env).text == "ok"


def test_a_proxy_that_fails_has_sent_nothing(call, serve, dns):
    done = call("https://far.test/", "-dx", env={**dns.env, "https_proxy": serve(answer(502)).url})
    assert (done.verdict, failures(done)) == ((1, "attempts"), [("connect", False)] * 3)
    dns.silent = True
    done = call("http://far.test/", "--retry=0", "--timeout.dns=300ms",
                env={**dns.env, "all_proxy": "http://proxy.test:1"})
    assert failures(done) == [("dns", True)] and done.seconds < 10


@pytest.mark.parametrize("proxy", ["http://u:hunter2@127.0.0.1:x", "odd://u:hunter2@127.0.0.1:1"])
def test_a_bad_proxys_password_is_not_shown(call, serve, proxy):
    done = call(serve(OK).url, env={"http_proxy": proxy})
    assert done.code == 1 and "http_proxy" in done.err and "hunter2" not in done.err


# ---- Redirects


@pytest.mark.parametrize("status, method, then", [
    (301, "PUT", "PUT"), (302, "PUT", "GET"), (303, "DELETE", "GET"),
    (307, "POST", "POST"), (308, "PUT", "PUT")])
def test_redirected_writes(call, serve, status, method, then):
    server = serve(moved(status, "next page"), OK)
    assert call(f"{server.url}/a/b", "-L", "-X", method, "-dx", "--key=k", "-uu:p").text == "ok"
    second = server.requests[1]
    resent = then != "GET"
    assert (second.method, second.target, second.body) == (then, "/a/next%20page", b"x" * resent)
    assert bool(second.headers["Idempotency-Key"]) == resent and second.headers["Authorization"]


@pytest.mark.parametrize("script, code, methods", [
    ([302], 3, ["PUT"]), ([307, 302], 3, ["PUT", "PUT"]), ([303, 302], 0, ["PUT", "GET", "GET"])])
def test_an_upload_does_not_succeed_as_a_get_by_a_302(call, serve, tmp_path, script, code, methods):
    server = serve(*(moved(status, "/next") for status in script), OK)
    (tmp_path / "file").write_text("x")
    done = call(server.url, "-fL", "-Tfile")
    assert (done.code, [each.method for each in server.requests]) == (code, methods)
    assert ("not sent on after a 302" in done.err) == (code == 3)


@pytest.mark.parametrize("after", [answer(429), answer(404), hang_up, moved(302, "ftp://x/")])
def test_a_failure_after_see_other_is_unknown(call, serve, after):
    server = serve(moved(303, "/result"), after)
    assert call(server.url, "-L", "-dx", "--key").code == 3
    assert [request.method for request in server.requests] == ["POST", "GET"]


@pytest.mark.parametrize("key", [["--key=secret"], ["--key", "-H", "Idempotency-Key: secret"]])
def test_another_host_gets_no_secret(call, serve, key):
    away = serve(hang_up)
    home = serve(moved(307, away.url))
    done = call(f"http://u:secret@{home.authority}", "-L", "--json", "1", *key,
                "-H", "Cookie: secret", "-H", "X-Api-Key: secret", "-H", "Host: secret")
    (request,) = away.requests
    assert done.verdict == (3, "unsafe") and request.headers["Authorization"] is None
    assert "secret" not in str(list(request.headers)) and request.body == b"1"


def test_a_doubtful_write_does_not_leave_its_key_behind(call, serve):
    away = serve(OK)
    assert call(serve(hang_up, moved(307, away.url)).url, "-L", "-dx", "--key").code == 3
    assert away.connections == 0


@pytest.mark.parametrize("status", [301, 303, 307])
def test_a_redirect_that_says_unknown_is_the_last_word(call, serve, status):
    server = serve(answer(status, "", {"Location": "/b", "Respite-Outcome": "unknown"}), OK)
    assert (call(server.url, "-L", "-dx").code, len(server.requests)) == (3, 1)


def test_a_loop_fails(call, serve):
    server = serve(moved(302, "/"))
    done = call(server.url, "-L")
    assert (done.code, len(server.requests)) == (1, 21) and "too many redirects" in done.err
    assert call(server.url).text == "moved"


# ---- Output


def test_only_the_final_answer_is_written(call, serve):
    body = os.urandom(3 * MIB)
    script = [answer(503, body[::-1], {"X-Old": 1}), truncated(body[:-5], 5), answer(200, body)]
    head, _, rest = call(serve(*script).url, "-i").out.partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and b"X-Old" not in head and rest == body


def test_flags_that_shape_output(call, serve):
    url = serve(answer(404, "gone", {"Content-Type": "a/b"})).url
    assert call(url).text == "gone"
    assert call(url, "-f", "-w", r"%{http_code} %{content_type}\n").text == "404 a/b\n"
    assert call(url, "-I").text.endswith("\r\n\r\n")
    assert call(url, "-s").err == "" and "404" in call(url, "-sS").err
    assert call(refused_url(), "-w", "%{http_code} %{num_retries}").text == "000 2"
    packed = serve(answer(200, gzip.compress(b"plain"), {"Content-Encoding": "gzip"}))
    assert call(packed.url, "--compressed").text == "plain"


def test_a_file_keeps_its_mode_and_links(call, serve, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to("real")
    for failing in (answer(500, "error"), truncated("half"), answer(304)):
        call(serve(failing).url, "-o", link)
        assert real.read_text() == "old"
    call(serve(truncated("a long half"), OK).url, "-o", link)
    assert (real.read_text(), real.stat().st_mode & 0o777, link.is_symlink()) == ("ok", 0o640, True)
    assert sorted(os.listdir(tmp_path)) == ["link", "real", "report.json"]


def test_a_link_to_a_file_that_is_not_there_yet_is_followed(call, serve, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/between").symlink_to("../file")
    (tmp_path / "link").symlink_to(tmp_path / "in/between")
    url = serve(answer(404), OK).url
    assert call(url, "-olink").code == 1 and not (tmp_path / "file").exists()
    assert call(url, "-olink").code == 0 and (tmp_path / "file").read_text() == "ok"


def test_outputs_that_are_not_files(call, serve, tmp_path):
    url = serve(OK).url
    assert call(url, "-o", "/dev/stdout", "-w", "!").text == "ok!"
    assert call(url, "-o", "/dev/null").out == b""
    with (tmp_path / "held").open("w+") as held:
        call(url, "-o", f"/dev/fd/{held.fileno()}", pass_fds=[held.fileno()])
        assert held.read() == "ok"
    for arguments, status in ([], 1), (["-dx"], 3):
        done = call(url, "-o", "/dev/full", *arguments)
        assert done.code == status and "No space left" in done.err


def test_a_lost_write_out_is_reported(call, serve):
    with open("/dev/full", "wb") as full:
        done = call(serve(OK).url, "-dx", "-o/dev/null", "-w%{http_code}", stdout=full)
    assert done.code == 3 and "succeeded, but" in done.err


def test_a_closed_descriptor_is_not_taken_for_a_file(call, serve, tmp_path):
    def closing(which):
        return ["sh", "-c", f'exec "$0" "$@" {which}']
    server = serve(answer(503), answer(200, "8 bytes."))
    assert call(server.url, "-o", "out", under=closing("<&- 2>&-")).code == 0
    assert (tmp_path / "out").read_text() == "8 bytes."
    assert call(server.url, under=closing(">&-")).code == 1
    assert call(server.url, "-d@-", under=closing("<&-")).code == 2


def test_no_buffer_streams(programs, serve):
    gate = Gate()
    server = serve(send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nfirst", gate, hang_up))
    running = programs.start("respite", "call", "-N", server.url)
    eventually(lambda: running.text == "first")
    gate.open()
    assert (running.wait(), len(server.requests)) == (1, 1)


@pytest.mark.parametrize("flags", ["--data-binary @big -o -", "-F a=@big -o copy"])
def test_large_bodies_use_constant_memory(programs, serve, tmp_path, flags):
    size, peaks = 128 * MIB, []
    with (tmp_path / "big").open("wb") as big:
        big.truncate(size)

    def measure(_):
        peaks.append(eventually(lambda: running).memory("VmHWM"))

    def swallow(exchange):
        for _ in range(size // MIB):
            exchange.stream.read(MIB)
        exchange.stream.read(int(exchange.request.headers["Content-Length"]) - size)
    running = None
    server = serve(Early(send(swallow, f"HTTP/1.1 200 OK\r\nContent-Length: {size + 1}\r\n\r\n",
                              *[bytes(MIB)] * (size // MIB), measure, "!")))
    running = programs.start("respite", "call", *flags.split(), server.url,
                             stdout=subprocess.DEVNULL)
    assert running.wait() == 0 and peaks[0] < (120 if sanitizers() else 32) * MIB
    for name in os.listdir(tmp_path):
        (tmp_path / name).unlink()


# ---- What a person is told


def test_a_terminal_sees_retries_and_a_countdown(programs, serve):
    server = serve(answer(503, headers={"Retry-After": 2}), trickle("abc", 0.2))
    screen, terminal = pty.openpty()
    done = programs.run("respite", "call", *QUICK, server.url, stderr=terminal,
                        env={"TERM": "xterm"})
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert done.text == "abc" and "attempt 1 of 3: 503" in shown
    assert "attempt 2 of 3 in 1s" in shown and "received" in shown


def test_messages_hold_no_secrets_or_escapes(call, serve):
    server = serve(send("HTTP/1.1 503 \x1b[2J\r\nSet-Cookie: hunter2\r\n hunter2\r\n"
                        "Location: /#token=hunter2\r\nContent-Length: 0\r\n\r\n"))
    done = call(f"http://u:hunter2@{server.authority}/a?hunter2", "-v", "-H", "X-Api-Key: hunter2",
                "-HX-JFrog-Art-Api: hunter2", "-HX-Passwd: hunter2", "-HX-Id: Bearer hunter2")
    assert "> GET /a?" in done.err and "< HTTP/1.1 503" in done.err
    assert not any(text in done.err for text in ("hunter2", "\x1b", "Basic"))


def test_unknown_says_what_to_do(call, serve):
    server = serve(hang_up)
    assert "--in-doubt --key='it'\\''s'" in call(server.url, "-dx", "--key=it's").err
    assert call(refused_url(), "-dx", "--key=it's", "--in-doubt").code == 3


def test_a_key_that_the_server_knows_from_another_request_is_not_to_be_tried_again(call, serve):
    done = call(serve(answer(422, "", {"Respite-Outcome": "unknown"})).url, "-dx", "--key=k")
    assert (done.code, "--in-doubt" in done.err, "new key" in done.err) == (3, False, True)


# ---- keys: enforce


@pytest.fixture
def enforce(call, ledger):
    return lambda *more: call("--idempotency.keys=enforce", "--timeout.ledger=20s", "--ledger",
                              ledger, "--key=k", "-dx", *more)


@pytest.mark.parametrize("script, flags, verdicts, arrivals", [
    ([answer(201, "a")], [], [(0, "ok"), (0, "ledger")], 1),
    ([answer(402, "a")], [], [(1, "not_retryable"), (1, "ledger")], 1),
    ([answer(401), OK], [], [(1, "not_retryable"), (0, "ok")], 2),
    ([answer(503), OK], ["--retry.methods=POST"], [(3, "unsafe"), (3, "ledger")], 1),
    ([truncated("a"), OK], [], [(3, "unsafe"), (3, "ledger")], 1),
    ([moved(303, "/"), answer(401)], ["-L"], [(3, "not_retryable"), (3, "ledger")], 2),
    ([answer(200, "a" * 99999)], ["--idempotency.max_body=1KiB"], [(0, "ok"), (3, "ledger")], 1),
])
def test_a_second_run(enforce, serve, script, flags, verdicts, arrivals):
    server = serve(*script)
    first, second = enforce(server.url, *flags), enforce(server.url, *flags)
    assert ([first.verdict, second.verdict], len(server.requests)) == (verdicts, arrivals)
    assert not second.report["replayed"] or second.out == first.out
    assert first.code != 0 or first.out in (b"a", b"a" * 99999)


@pytest.mark.parametrize("prefixes, guarded", [
    (["/charges"], "/charges"), (["/charges", "/"], "/charges"), (["/v1", "/charges"], "/charges"),
    (["/v1/charges", "/"], "/v1/charges")])
def test_a_whole_url_keeps_its_routes_guard(call, serve, tmp_path, prefixes, guarded):
    server = serve(OK)
    routes = [{"prefix": each, "idempotency": {"keys": "enforce" if each == guarded else "send"}}
              for each in prefixes]
    (tmp_path / "r.yaml").write_text(json.dumps({"ledger": "keys.db", "dependencies": {"api": {
        "url": f"{server.url}/v1", "timeout": {"ledger": "10s", "attempt": "20s"},
        "routes": routes}}}))
    runs = [call("-c", "r.yaml", "--key=k", "-dx", f"{server.url}/v1/charges") for _ in range(2)]
    assert ([each.report["replayed"] for each in runs], len(server.requests)) == ([False, True], 1)


def test_a_status_query_takes_the_way_that_its_path_took(enforce, serve):
    server, named = serve(hang_up, OK), refused_url()
    flags = [f"--url={named}", f"--connect-to=::{server.url.removeprefix('http://')}",
             f"--reconcile.url={named}/status/{{id}}"]
    assert [enforce("/pay", *flags).code for _ in range(2)] == [3, 0]
    assert [each.target for each in server.requests] == ["/pay", "/status/k"]


@pytest.mark.parametrize("found, code", [(404, 3), (200, 0)])
def test_absence_is_not_believed_by_a_run_that_may_lack_credentials(enforce, serve, found, code):
    server, status = serve(hang_up, OK), serve(answer(found))
    enforce(server.url, f"--reconcile.url={status.url}/{{id}}", "--reconcile.absent=404",
            "--reconcile.settle=1ms", "--reconcile.headers=X-Token: t")
    assert (enforce(server.url).code, len(server.requests), len(status.requests)) == (code, 1, 1)


def test_a_key_is_bound_to_its_request(enforce, serve):
    server = serve(OK)
    enforce(server.url, "-ume:1")
    for other in ([server.url, "-ume:2"], [server.url + "/?a", "-ume:1"]):
        assert enforce(*other).report["status"] == 422
    assert len(server.requests) == 1


def test_an_unsent_key_is_free_again(enforce, serve):
    assert enforce(refused_url(), "--dependency=pay").code == 1
    assert enforce(serve(OK).url, "--dependency=pay").verdict == (0, "ok")


def test_without_its_ledger_nothing_is_sent(call, serve):
    server = serve(OK)
    done = call(server.url, "--idempotency.keys=enforce", "--ledger=no/such.db", "--key=k", "-dx")
    assert (done.verdict, server.connections) == ((1, "ledger"), 0) and "no/such.db" in done.err


def test_doubt_outlasts_a_ledger_that_cannot_be_reached(call, serve):
    done = call(serve(OK).url, "--idempotency.keys=enforce", "--ledger=no/such.db", "--key=k",
                "-dx", "--in-doubt")
    assert (done.verdict, done.json()["outcome"]) == ((3, "ledger"), "unknown")


def test_the_ledger_is_not_blamed_for_a_deadline_that_had_passed(call, serve):
    server = serve(OK)
    done = call(server.url, "--idempotency.keys=enforce", "--ledger=keys.db", "--key=k", "-dx",
                env={"RESPITE_TIMEOUT_MS": "0"})
    assert (done.verdict, done.out, server.connections) == ((1, "deadline"), b"", 0)


def test_the_ledger_is_not_blamed_for_an_interrupt(programs, serve):
    database = socket.create_server(("127.0.0.1", 0))
    database.settimeout(20)
    server, where = serve(OK), f"postgresql://127.0.0.1:{database.getsockname()[1]}/keys"
    running = programs.start("respite", "call", "--idempotency.keys=enforce", "--ledger", where,
                             "--timeout.ledger=2s", "--key=k", "-dx", "--report=-", server.url)
    with database, database.accept()[0]:
        running.signal(signal.SIGTERM)
        eventually(lambda: running.out)
    assert (running.wait(), running.json()["reason"]) == (-signal.SIGTERM, "cancelled")


@pytest.mark.parametrize("key", ['"a b"', "-k"])
def test_the_advice_to_resolve_can_be_pasted(call, respite, serve, key):
    done = call(serve(hang_up).url, "--idempotency.keys=enforce", "--ledger=keys.db",
                "--timeout.ledger=20s", f"--key={key}", "-dx")
    _, *words = shlex.split(done.err.split("`")[1])
    assert respite(*words[:2], "--applied", *words[2:]).code == 0


def test_no_one_is_sent_to_resolve_a_record_that_is_not_there(enforce, serve):
    server = serve(hang_up)
    for flag in "--in-doubt", "-XDELETE":
        done = enforce(server.url, flag)
        assert done.code == 3 and "Check before" in done.err and "resolve" not in done.err
