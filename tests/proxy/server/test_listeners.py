"""How a listener finds its caller's protocol, with and without TLS."""

import contextlib
import shutil
import socket
import ssl
import subprocess
import time

import pytest

from support.messages import request_bytes
from support.ports import connect
from support.steps import answer
from support.waiting import PATIENCE, eventually

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000040000000000")
SETTINGS = 4
LAST_REQUEST = request_bytes(headers={"Connection": "close"})


def serving(identity):
    return {"listen_tls.cert": identity.cert, "listen_tls.key": identity.key}


def client(authority, identity=None):
    context = ssl.create_default_context(cafile=authority.cert)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    return context


def secure(proxy, context, **options):
    with connect(proxy.address(), PATIENCE) as plain:
        return context.wrap_socket(plain, server_hostname="localhost", suppress_ragged_eofs=False,
                                   **options)


def status_of(sock):
    """Of a last request. Reading to the end fails unless that is a close_notify."""
    sock.sendall(LAST_REQUEST)
    with sock.makefile("rb") as stream:
        return int(stream.read().split()[1])


def curl(*arguments):
    done = subprocess.run(["curl", "-sS", "--noproxy", "*", "-w", "%{http_version} %{http_code}",
                           *arguments], capture_output=True, text=True, timeout=PATIENCE)
    return done.stdout + done.stderr


@pytest.mark.parametrize("first, is_http2", [
    (PREFACE, True), (request_bytes("PROPFIND"), False), (request_bytes("PUT", body="x"), False)],
    ids=["preface", "PROPFIND", "PUT"])
def test_the_first_bytes_may_come_one_by_one(serve, sidecar, first, is_http2):
    with sidecar(serve(answer()).url).connect() as caller:
        for byte in first[:14]:
            caller.write(bytes([byte]))
            time.sleep(0.002)
        caller.write(first[14:])
        if is_http2:
            assert caller.stream.read(9)[3] == SETTINGS
        else:
            assert caller.read().status == 200


def test_the_admin_port_takes_http2_too(serve, sidecar):
    admin = sidecar(serve(answer()).url).top["admin"]
    assert curl("--http2-prior-knowledge", f"http://{admin}/healthz") == "ok\n2 200"
    assert curl("--http2-prior-knowledge", f"http://{admin}/status").endswith("}\n2 200")
    assert curl("--http2-prior-knowledge", "-I", f"http://{admin}/status").endswith("\n\n2 200")


@pytest.mark.parametrize("flag, version", [
    ("--http2", "2"), ("--http1.1", "1.1"), ("--no-alpn", "1.1")])
def test_alpn_chooses_the_version(serve, sidecar, authority, flag, version):
    server = serve(answer())
    proxy = sidecar(server.url, serving(authority.issue()))
    assert curl(flag, "--cacert", authority.cert, "-H", "X-Forwarded-Proto: http",
                proxy.url.replace("http", "https")) == f"{version} 200"
    assert server.wait_for().headers["X-Forwarded-Proto"] == "https"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_sessions_resume_on_any_thread_and_end_in_order(serve, sidecar, authority, version):
    proxy = sidecar(serve(answer()).url,
                    {**serving(authority.issue()), "listen_tls.client_ca": authority.cert},
                    {"threads": 2})
    context, session, resumed = client(authority, authority.issue()), None, []
    context.maximum_version = version
    for _ in range(3):
        with secure(proxy, context, session=session) as sock:
            assert status_of(sock) == 200
            session = sock.session
            resumed.append(sock.session_reused)
    assert resumed == [False, True, True]


def test_only_callers_with_a_good_certificate_get_through(
        serve, sidecar, authority, other_authority):
    server = serve(answer())
    proxy = sidecar(server.url,
                    {**serving(authority.issue()), "listen_tls.client_ca": authority.cert})
    for identity in (None, other_authority.issue(), authority.issue(days=-1)):
        with pytest.raises(OSError), secure(proxy, client(authority, identity)) as sock:
            status_of(sock)
    with proxy.connect() as plain:
        plain.send()
        assert b"200" not in plain.rest()
    assert server.requests == []
    with secure(proxy, client(authority, authority.issue())) as sock:
        assert status_of(sock) == 200


def test_sighup_reads_the_certificate_again(serve, sidecar, authority, tmp_path):
    def install(name):
        identity = authority.issue(common_name=name)
        shutil.copy(identity.cert, tmp_path / "cert.pem")
        shutil.copy(identity.key, tmp_path / "key.pem")

    def presented():
        with secure(proxy, client(authority)) as sock:
            return sock.getpeercert()["subject"][0][0][1]

    install("first")
    proxy = sidecar(serve(answer()).url,
                    {"listen_tls.cert": "cert.pem", "listen_tls.key": "key.pem"})
    with secure(proxy, client(authority)) as kept:
        (tmp_path / "key.pem").write_text("half written")
        proxy.reload()
        proxy.process.wait_for_err("the reload failed")
        assert presented() == "first"
        install("second")
        proxy.reload()
        eventually(lambda: presented() == "second")
        assert status_of(kept) == 200


def test_a_plain_connection_does_not_outlast_a_change_to_tls(serve, sidecar, authority):
    proxy = sidecar(serve(answer()).url)
    with proxy.connect() as caller:
        assert caller.ask().status == 200
        proxy.dependencies["api"].update(serving(authority.issue()))
        proxy.reload()
        assert caller.rest() == b""
    with secure(proxy, client(authority)) as sock:
        assert status_of(sock) == 200


def test_half_a_handshake_does_not_hold_up_a_drain(serve, sidecar, authority):
    proxy = sidecar(serve(answer()).url, serving(authority.issue()), {"drain": "5m"})
    with contextlib.closing(socket.create_connection(proxy.address())) as stalled:
        stalled.sendall(b"\x16\x03\x01\x02")
        secure(proxy, client(authority)).close()
        assert proxy.process.stop() == 0
