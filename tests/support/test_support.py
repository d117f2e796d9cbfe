"""The other tests are only as good as these helpers' ability to fail them."""

import socket
import subprocess

import pytest

from support.caller import Caller, ask
from support.databases import sql
from support.messages import BrokenOff
from support.ports import bound, connect, is_listening, reserve_port
from support.postgres import psql
from support.programs import Programs
from support.steps import answer, chunked, echo, hang_up, truncated


def test_a_server_follows_its_script_and_records(serve):
    server = serve(hang_up, truncated("ab"), chunked("a", "b", trailers={"Sum": 2}), echo)
    address = ("127.0.0.1", server.port)
    with pytest.raises(BrokenOff):
        ask(address)
    assert not ask(address).whole
    with Caller(address) as caller:
        response = caller.ask()
        assert (response.body, response.trailers["sum"], response.whole) == (b"ab", "2", True)
        assert [caller.ask("PUT", body=body).body for body in "xy"] == [b"x", b"y"]
    assert [request.connection for request in server.requests] == [1, 2, 3, 3, 3]


def test_tls_records_both_names(serve, authority):
    server = serve(answer(200, "hello"), tls=authority.server(clients=authority))
    me = authority.issue(common_name="me")
    body = subprocess.check_output(["curl", "-sS", "--noproxy", "*", "--cacert", authority.cert,
                                    "--cert", me.cert, "--key", me.key,
                                    f"https://localhost:{server.port}"])
    request = server.wait_for()
    assert (body, request.server_name, request.client_name) == (b"hello", "localhost", "me")


def test_a_reserved_port_refuses_until_it_is_used():
    address = ("127.0.0.1", reserve_port())
    assert not is_listening(address)
    with bound(address) as listener:
        listener.listen()
        assert is_listening(address)


def test_a_tarpit_hangs_a_connect(tarpit):
    with pytest.raises(socket.timeout):
        connect(("127.0.0.1", tarpit(connects=False).port), 0.2)


@pytest.mark.parametrize("script", ["ulimit -c 0; kill -SEGV $$", "exit 86",
                                    "echo 'WARNING: ThreadSanitizer: data race' >&2"])
def test_a_crash_or_a_report_fails_the_test(tmp_path, script):
    with pytest.raises(AssertionError):
        Programs(tmp_path).run("/bin/sh", "-c", script)


def test_each_ledger_starts_empty(ledger):
    sql(ledger, "CREATE TABLE t (a int, b text)")
    sql(ledger, "INSERT INTO t VALUES (1, NULL), (2, 'x')")
    assert sql(ledger, "SELECT * FROM t ORDER BY a") == [["1", ""], ["2", "x"]]


def test_postgres_keeps_its_commits_through_a_crash(fragile_postgres):
    psql(fragile_postgres.url, "CREATE TABLE t AS SELECT 7")
    fragile_postgres.freeze()
    fragile_postgres.crash()
    assert not is_listening(("127.0.0.1", fragile_postgres.port))
    fragile_postgres.start()
    assert psql(fragile_postgres.url, "SELECT * FROM t") == [["7"]]
