"""What HTTP/2's refusals prove, and the `protocol` setting."""

import contextlib
import re
import threading

import pytest

from support.http2 import INTERNAL_ERROR, REFUSED_STREAM, Connection, Http2Server, reply
from support.ports import bound
from support.programs import Programs

HTTP_1_1_REQUIRED = 13
OK = reply(200, "ok")
PAY = {"body": "pay"}


def reset(error):
    return lambda stream: stream.cancel(error)


def vanish(stream):
    stream.connection.close()


def go_away(stream):
    stream.connection.go_away(max(stream.id - 2, 0))


class TlsServer:
    """Offers both versions. HTTP/2 requests meet the steps in turn, and HTTP/1.1 ones get a 200."""

    def __init__(self, context, steps):
        context.set_alpn_protocols(["h2", "http/1.1"])
        self.arrivals = []  # "h2" or "http/1.1" for each.
        self._context, self._steps = context, list(steps)
        self._listener = bound(("127.0.0.1", 0))
        self._listener.listen()
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(2)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                peer = self._context.wrap_socket(self._listener.accept()[0], server_side=True)
                if peer.selected_alpn_protocol() == "h2":
                    Connection(peer, serve=self._play)
                    continue
                with peer:
                    request = peer.recv(65536)
                    while request.startswith(b"POST") and not request.endswith(b"pay"):
                        request += peer.recv(65536)
                    self.arrivals.append("http/1.1")
                    peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    def _play(self, stream):
        self.arrivals.append("h2")
        (self._steps.pop(0) if len(self._steps) > 1 else self._steps[0])(stream)


@pytest.fixture
def h2(authority):
    with contextlib.ExitStack() as stack:
        yield lambda *steps: stack.enter_context(
            contextlib.closing(TlsServer(authority.server(), steps)))


@pytest.fixture(scope="module")
def tells_all(tmp_path_factory):
    """Whether libcurl is as new as one that is known to report every refusal."""
    with contextlib.closing(Programs(tmp_path_factory.mktemp("version"))) as programs:
        said = programs.run("client-cases", "names_its_libcurl", "").text
    return int(re.search(r"said (\d+)", said)[1]) >= 0x081700


@pytest.mark.parametrize("steps, verdict, attempts, arrivals", [
    ([reset(REFUSED_STREAM), OK], "succeeded ok", 1, 2),
    ([reset(REFUSED_STREAM)] * 2 + [OK], "succeeded ok", 2, 3),
    ([reset(REFUSED_STREAM)], "failed attempts", 3, 6),
    ([reset(REFUSED_STREAM), vanish, OK], "unknown unsafe", 1, 2),
    ([reset(INTERNAL_ERROR), OK], "unknown unsafe", 1, 1),
    ([vanish, OK], "unknown unsafe", 1, 1),
])
def test_a_post_on_a_new_connection(client, h2, steps, verdict, attempts, arrivals):
    server = h2(*steps)
    done = client("tls.verify=false", url=server.url, **PAY)
    assert (done.verdict, done.attempts, len(server.arrivals)) == (verdict, attempts, arrivals)


def test_a_refused_stream_frees_the_key(client, h2):
    server = h2(*[reset(REFUSED_STREAM)] * 2, OK)
    done = client.calls("tls.verify=false retry.attempts=1 idempotency.keys=enforce",
                        {"url": server.url, "key": "k", "ledger": "keys.db", **PAY}, {})
    assert [each.verdict for each in done] == ["failed attempts", "succeeded ok"]


@pytest.mark.parametrize("warm_up, refusal", [(0, go_away), (1, go_away),
                                              (1, reset(REFUSED_STREAM))])
def test_refusals_that_only_newer_libcurls_report(client, h2, tells_all, warm_up, refusal):
    server = h2(*[OK] * warm_up, refusal, OK)
    done = client.calls("tls.verify=false timeout.headers=5s", {"url": server.url, **PAY},
                        *[{}] * warm_up)[-1]
    seen = (done.outcome, len(server.arrivals) - warm_up)
    assert seen == ("succeeded", 2) or (seen == ("unknown", 1) and not tells_all)


def test_a_lost_post_is_not_taken_for_a_refused_one(client, h2):
    """libcurl remembers a refusal on a reused connection, and blames the next loss on it."""
    server = h2(OK, vanish, OK, reset(REFUSED_STREAM), vanish, OK)
    done = client.calls("tls.verify=false", {"url": server.url, **PAY}, {}, {}, {})
    assert [each.outcome for each in done] == ["succeeded", "unknown"] * 2
    assert len(server.arrivals) <= 5


@pytest.mark.parametrize("warm_up", [0, 1])
@pytest.mark.parametrize("words", [{}, PAY], ids=["GET", "POST"])
def test_http_1_1_required(client, h2, warm_up, words):
    server = h2(*[OK] * warm_up, reset(HTTP_1_1_REQUIRED))
    done = client.calls("tls.verify=false retry.attempts=1", {"url": server.url, **words},
                        *[{}] * warm_up)
    assert done[-1].verdict == "succeeded ok" and server.arrivals[warm_up:] == ["h2", "http/1.1"]


@pytest.mark.parametrize("error", [REFUSED_STREAM, HTTP_1_1_REQUIRED])
@pytest.mark.parametrize("method, said, arrivals",
                         [("GET", "succeeded", 2), ("POST", "unknown", 1)])
def test_the_users_handle_resends_only_what_is_repeatable(programs, h2, error, method, said,
                                                          arrivals):
    server = h2(reset(error), OK)
    done = programs.run("client-cases", "own_handle", server.url, "retry.attempts=1", method)
    assert f"said {said}" in done.text and len(server.arrivals) == arrivals


@pytest.mark.parametrize("protocol, spoken", [("auto", "h2"), ("http1", "http/1.1"),
                                              ("http2", "h2")])
def test_protocol_over_tls(client, h2, protocol, spoken):
    server = h2(OK)
    assert client(f"tls.verify=false protocol={protocol}", url=server.url).status == 200
    assert server.arrivals == [spoken]


def test_a_policy_for_one_call_keeps_the_protocol(client):
    with contextlib.closing(Http2Server(OK)) as server:
        assert client("protocol=http2", url=server.url, policy="timeout.attempt=20s").body == "ok"


def test_http2_by_prior_knowledge(client, programs):
    with contextlib.closing(Http2Server(OK)) as server:
        done = client.calls("protocol=http2 retry.attempts=1", {"url": server.url, **PAY}, {}, {})
        own = programs.run("client-cases", "own_handle", server.url, "protocol=http2", "POST",
                           "POST")
    assert [each.body for each in done] == ["ok"] * 3 and own.text.count("said succeeded") == 2
