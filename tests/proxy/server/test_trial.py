"""`respite proxy --test`."""

import pytest

from support.ports import is_listening, refused_url, reserve_port
from support.proxy import Proxy


@pytest.fixture
def trial(programs):
    def run(settings=None, top=None, *arguments):
        proxy = Proxy(programs, {"api": {"url": refused_url(), **(settings or {})}}, top,
                      ("--test", *arguments))
        proxy.launch().wait()
        assert not is_listening(proxy.address())
        return proxy.process
    return run


def test_it_leaves_no_trace(trial, serve, tmp_path):
    def unused(_):
        raise AssertionError("reached")
    taken = serve(unused)
    done = trial({"idempotency.keys": "enforce", "backoff.jitter": "none", "listen": "unix:api"},
                 {"ledger": "keys.db", "admin": taken.authority}, "--access-log", "calls.log")
    assert (done.code, "no-jitter" in done.err) == (0, True)
    assert [each.suffix for each in tmp_path.iterdir()] == [".yaml"]
    assert trial({}, {"ledger": f"postgresql://me@{taken.authority}/keys"}).code == 0
    assert taken.connections == 0


@pytest.mark.parametrize("named, settings, top, arguments", [
    ("ledger", {"idempotency.keys": "enforce"}, {}, ()),
    ("ledger", {}, {"ledger": "postgresql://[bad"}, ()),
    ("absent.pem", {"tls.ca": "absent.pem"}, {}, ()),
    ("absent.pem", {"listen_tls.cert": "absent.pem"}, {}, ()),
    ("cert", {"listen_tls.client_ca": "ca.pem"}, {}, ()),
    ("absent/api", {"listen": "unix:absent/api"}, {}, ()),
    ("unix:.", {"listen": "unix:."}, {}, ()),
    ("amplification", {"accept": ["amplifcation"]}, {}, ()),
    ("absent/calls.log", {}, {}, ("--access-log", "absent/calls.log")),
    ("directory", {}, {}, ("--access-log", ".")),
])
def test_it_refuses_what_a_start_does(trial, programs, named, settings, top, arguments):
    done = trial(settings, top, *arguments)
    assert (done.code, named in done.err) == (2, True), done
    started = Proxy(programs, {"api": {"url": refused_url(), **settings}}, top, arguments).launch()
    assert started.wait() > 0


@pytest.mark.parametrize("host, code", [("0.0.0.0", 2), ("localhost", 2), ("127.0.0.2", 0)])
def test_two_addresses_may_not_overlap(trial, host, code):
    port = reserve_port()
    done = trial({"listen": f"127.0.0.1:{port}"}, {"admin": f"{host}:{port}"})
    assert (done.code, "has that port" in done.err) == (code, code == 2), done


def test_a_fault_is_warned_of_even_if_accepted(trial):
    done = trial({"accept": ["fault-left-on"],
                  "routes": [{"prefix": "/a", "fault.share": "5%", "fault.status": 503}]})
    assert done.err.count("warning") == 1
    assert "api, route /a: injecting a fault into 5% of attempts" in done.err
