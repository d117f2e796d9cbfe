"""No byte of a request reaches a dependency after its attempt has been given up."""

import contextlib
import os
import signal
import socket
import time

import pytest

from support.messages import request_bytes, response_head
from support.ports import bound
from support.waiting import PATIENCE, eventually

# It fits in the proxy's kernel, and not in the dependency's.
BODY = b"x" * 30_000


@pytest.fixture
def listener():
    """A dependency that takes 2 KiB, and nothing more until the test reads."""
    with bound(("127.0.0.1", 0)) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        sock.settimeout(PATIENCE)
        sock.listen()
        yield sock


def url_of(listener, scheme="http"):
    return f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"


def accept_once_it_speaks(listener):
    peer = listener.accept()[0]
    peer.settimeout(PATIENCE)
    assert peer.recv(1, socket.MSG_PEEK)
    return peer


def all_that_comes(peer):
    received = b""
    with peer, contextlib.suppress(ConnectionError):
        while len(received) < len(BODY) and (more := peer.recv(1 << 16)):
            received += more
    return received


def stop(proxy):
    proxy.process.signal(signal.SIGSTOP)
    os.waitpid(proxy.process.pid, os.WUNTRACED)


def is_connected(ends):
    """Whether the kernel still has that connection, perhaps of no process."""
    with open("/proc/net/tcp") as table:
        return any(line.split()[1:3] == [f"0100007F:{port:04X}" for _, port in ends]
                   for line in table)


@pytest.mark.parametrize("ending", ["timeout", "caller leaves", "killed", "stopped"])
def test_the_kernel_does_not_deliver_what_was_abandoned(sidecar, listener, ending):
    limit = "700ms" if ending in ("timeout", "stopped") else "20s"
    proxy = sidecar(url_of(listener), {"timeout.attempt": limit})
    with proxy.connect() as caller:
        caller.send("POST", body=BODY)
        peer = accept_once_it_speaks(listener)
        # By both ends, since connections of earlier tests to the same port may linger.
        ends = peer.getpeername(), peer.getsockname()
        assert is_connected(ends)
        {"timeout": caller.read, "caller leaves": caller.close, "killed": proxy.process.kill,
         "stopped": lambda: stop(proxy)}[ending]()
        eventually(lambda: not is_connected(ends), 10)
        assert 0 < len(all_that_comes(peer)) < len(BODY)


def test_a_proxy_that_is_stopped_in_a_handshake_sends_nothing_late(sidecar, listener, authority):
    proxy = sidecar(url_of(listener, "https"),
                    {"tls.ca": authority.cert, "timeout.attempt": "700ms", "retry.attempts": 1})
    with proxy.connect() as caller:
        caller.write(request_bytes("POST", body="x"))
        peer = accept_once_it_speaks(listener)
        stop(proxy)
        peer = authority.server().wrap_socket(peer, True, do_handshake_on_connect=False)
        peer.settimeout(0.8)
        with pytest.raises(OSError):
            peer.do_handshake()  # Our half is sent, and waits for the proxy.
        time.sleep(0.1)
        proxy.process.signal(signal.SIGCONT)
        assert caller.read().ending[:2] == (504, "failed")
        peer.settimeout(PATIENCE)
        with peer, contextlib.suppress(OSError):
            assert peer.recv(1) == b""


def test_an_answer_that_came_while_the_proxy_was_stopped_counts(sidecar, listener):
    proxy = sidecar(url_of(listener), {"timeout.attempt": "2s"})
    with proxy.connect() as caller:
        caller.send("POST", body="x")
        with accept_once_it_speaks(listener) as peer:
            assert proxy.ask("CONNECT", "a:1").status == 501  # So it is past the turn that wrote.
            stop(proxy)
            peer.sendall(response_head(201, {"Content-Length": 0}))
            time.sleep(2.1)
            proxy.process.signal(signal.SIGCONT)
            assert caller.read().ending == (201, None, None, None)
