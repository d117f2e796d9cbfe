"""The proxy's access log."""

import json
import os
import re
import signal

import pytest

from support.steps import answer
from support.waiting import eventually, in_parallel


@pytest.fixture
def log(tmp_path):
    return tmp_path / "access.log"


def lines(path, count):
    eventually(lambda: path.exists() and path.read_bytes().count(b"\n") >= count)
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_line_tells_the_whole_call(proxy, serve, log):
    running = proxy(serve(answer(503), answer(200, "four")).url,
                    {"backoff.base": "1ms", "routes": [{"prefix": "/a"}]},
                    arguments=("--access-log", log))
    running.ask("GET", "/a/b?token=hunter2", {"Authorization": "hunter2"})
    [line] = lines(log, 1)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", line["time"])
    assert {"dependency": "api", "route": "/a", "method": "GET", "path": "/a/b", "status": 200,
            "outcome": "succeeded", "reason": "ok", "attempts": 2, "bytes_out": 4,
            }.items() <= line.items()
    assert [(each["failure"], each["status"]) for each in line["history"]] == [
        ("status", 503), (None, 200)]
    assert "hunter2" not in log.read_text()


def test_a_callers_bytes_stay_text(proxy, serve, log):
    running = proxy(serve(answer(200)).url, arguments=("--access-log", log))
    with running.connect() as caller:
        caller.write(b'GET http://me:hunter2@host/"\\ HTTP/1.1\r\nHost: host\r\n'
                     b'traceparent: \xff\xc2\x9b\t"\r\n\r\n')
        caller.read()
    [line] = lines(log, 1)
    assert (line["path"], line["traceparent"]) == ('/"\\', '%FF%C2%9B%09"')
    assert "hunter2" not in log.read_text()


def test_every_line_is_written_by_the_exit(proxy, serve):
    running = proxy(serve(answer(200)).url, top={"threads": 2}, arguments=("--access-log", "-"))
    in_parallel(200, lambda n: running.ask("GET", f"/{n}"), 8)
    assert running.process.stop() == 0
    assert sorted(json.loads(line)["path"] for line in running.process.text.splitlines()) == sorted(
        f"/{n}" for n in range(200))


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_opens_the_file_again(proxy, serve, log, number):
    running = proxy(serve(answer(200)).url, arguments=("--access-log", log))
    running.ask("GET", "/before")
    lines(log, 1)
    old = log.rename(log.with_suffix(".1"))
    running.process.signal(number)
    eventually(log.exists)
    running.ask("GET", "/after")
    assert [lines(each, 1)[0]["path"] for each in (old, log)] == ["/before", "/after"]


def test_a_pipe_that_no_one_reads_costs_only_lines(proxy, serve, log):
    os.mkfifo(log)
    with open(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb"):
        running = proxy(serve(answer(200)).url, arguments=("--access-log", log))
        with running.connect() as caller:
            long = "/" + "a" * 2000
            for _ in range(2000):
                assert caller.ask("GET", long, {"traceparent": long}).status == 200
            assert running.metric("respite_proxy_log_dropped_total") > 0
        assert running.process.stop() == 0


def test_a_full_disk_is_counted(proxy, serve):
    running = proxy(serve(answer(200)).url, arguments=("--access-log", "/dev/full"))
    assert [running.ask().status for _ in range(3)] == [200] * 3
    eventually(lambda: running.metric("respite_proxy_log_dropped_total") == 3)


def test_a_log_that_cannot_be_opened_is_named(respite):
    done = respite("proxy", "--listen", "127.0.0.1:0", "--to", "http://127.0.0.1:1",
                   "--access-log", "missing/access.log")
    assert done.code != 0 and "missing/access.log: No such file" in done.err
