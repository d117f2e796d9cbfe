"""Replacing a running proxy: by SIGUSR2, under a stand-in for systemd, or by a plain restart."""

import contextlib
import os
import re
import shutil
import signal
import socket
import stat
import struct
import subprocess
import threading

import pytest

from support.caller import Caller, ask
from support.ports import bound, is_listening, refused_url
from support.programs import ROOT, built
from support.proxy import PATIENT, Proxy
from support.steps import Gate, answer, echo, send
from support.waiting import PATIENCE, eventually, in_parallel

ENFORCE = {"idempotency.keys": "enforce"}


@pytest.fixture
def prepare(programs):
    """A proxy that has yet to start, and whose successors will be stopped too."""
    with contextlib.ExitStack() as stack:
        def make(url, settings=None, top=None, **options):
            proxy = Proxy(programs, {"api": {"url": url, **(settings or {})}},
                          {**PATIENT, **(top or {})}, **options)
            stack.callback(proxy.stop)
            return proxy
        yield make


def test_the_old_one_finishes_its_calls_while_the_new_one_serves(serve, prepare):
    gate = Gate()
    old = serve(send(gate, answer(200, "old")))
    proxy = prepare(old.url, top={"drain": "1m"}).start()
    with proxy.connect() as caller:
        caller.send()
        old.wait_for()
        proxy.dependencies["api"]["url"] = serve(answer(200, "new")).url
        proxy.write()
        proxy.upgrade()
        assert (proxy.ask().body, ask(proxy.admin, "GET", "/healthz").status) == (b"new", 200)
        proxy.process.signal(signal.SIGTERM)  # As systemd sends to both: not a second signal.
        proxy.process.signal(signal.SIGUSR2)
        proxy.process.wait_for_err("SIGUSR2 is ignored")
        gate.open()
        response = caller.read()
        assert (response.body, response.headers["Connection"]) == (b"old", "close")
    assert proxy.process.wait() == 0


def test_no_keyed_write_is_lost_or_repeated(serve, prepare):
    server = serve(echo)
    proxy = prepare(server.url, ENFORCE, {"ledger": "keys.db", "threads": 2}).start()
    done = threading.Event()

    def job(n):
        keys = []
        if n == 0:
            try:
                for _ in range(3):
                    proxy.upgrade()
            finally:
                done.set()
        while not done.wait(0.01):
            keys.append(f"{n}-{len(keys)}")
            for key in (keys[-1], keys[len(keys) // 2]):
                assert proxy.ask("POST", "/", {"Idempotency-Key": key}, key).body == key.encode()
        return keys
    keys = sum(in_parallel(4, job), [])
    assert sorted(request.body.decode() for request in server.requests) == sorted(keys)


def test_it_runs_what_is_at_the_path_now(serve, programs, tmp_path):
    link, wrapper = tmp_path / "respite", tmp_path / "next"
    link.symlink_to(built("respite"))
    proxy = Proxy(programs, {"api": {"url": serve(answer()).url}})
    proxy.process = programs.start(link, "proxy", "-c", proxy.file)
    proxy.process.wait_for_listener(proxy.admin)
    with contextlib.ExitStack() as stack:
        stack.callback(proxy.stop)
        link.unlink()
        proxy.process.signal(signal.SIGUSR2)
        proxy.process.wait_for_err(f"cannot run {link}: No such file")
        wrapper.write_text(f'#!/bin/sh\necho "next $*" >&2\nexec {built("respite")} "$@"\n')
        wrapper.chmod(0o755)
        link.symlink_to(wrapper)
        proxy.upgrade()
        assert f"next proxy -c {proxy.file}\n" in proxy.process.err
        assert proxy.ask().status == 200


def test_every_kind_of_address_is_handed_over(serve, prepare, socket_folder):
    url = serve(answer()).url
    kept, gone = socket_folder / "kept", socket_folder / "gone"
    proxy = prepare(url)
    proxy.dependencies.update({name: {"url": url, "listen": listen} for name, listen in [
        ("kept", f"unix:{kept}"), ("gone", f"unix:{gone}"), ("any", "127.0.0.1:0")]})
    proxy.write()
    proxy.start()
    proxy.status()
    chosen = ("127.0.0.1", int(re.search(r"any: listening on .*:(\d+)", proxy.process.err)[1]))
    del proxy.dependencies["gone"]
    proxy.dependencies["added"] = {"url": url}
    proxy.write()
    proxy.upgrade()
    assert proxy.process.wait() == 0
    proxy.upgrade()
    assert [ask(each).status for each in (str(kept), chosen, proxy.address("added"))] == [200] * 3
    assert not gone.exists()
    proxy.stop()
    assert not kept.exists()


def test_the_exporters_connection_is_not_handed_over(serve, prepare):
    collector = serve(answer())
    proxy = prepare(serve(answer()).url, env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
                                              "OTEL_BSP_SCHEDULE_DELAY": "1"}).start()
    proxy.ask()
    collector.wait_for()
    proxy.upgrade()
    assert proxy.process.wait() == 0
    eventually(lambda: len(collector.ended) == collector.connections)


def test_a_successor_that_fails_leaves_everything_as_it_was(serve, prepare, socket_folder):
    server, path = serve(answer()), str(socket_folder / "api")
    proxy = prepare(server.url, {"listen": f"unix:{path}"}).start()
    proxy.dependencies["late"] = {"url": refused_url(), "listen": server.authority}
    proxy.write()
    proxy.process.signal(signal.SIGUSR2)
    proxy.process.wait_for_err("this process goes on: the new one exited with status 1")
    assert (ask(path).status, proxy.status()["pid"]) == (200, proxy.process.pid)
    assert proxy.metric("respite_proxy_upgrade_failures_total") == 1
    del proxy.dependencies["late"]
    proxy.write()
    proxy.upgrade()
    assert (proxy.process.wait(), ask(path).status) == (0, 200)


def test_a_successor_waits_for_its_ledger_and_gets_the_reload_it_missed(
        serve, prepare, fragile_postgres):
    proxy = prepare(serve(answer(201)).url, ENFORCE, {"ledger": fragile_postgres.url}).start()
    fragile_postgres.stop()
    proxy.process.signal(signal.SIGUSR2)
    proxy.process.wait_for_err("waiting for the ledger")
    assert (proxy.status()["pid"], proxy.ask().status) == (proxy.process.pid, 201)
    proxy.dependencies["api"]["url"] = serve(answer(202)).url
    proxy.reload()
    fragile_postgres.start()
    proxy.successor_of(proxy.process.pid)
    assert proxy.metric("respite_ledger_up") == 1
    eventually(lambda: proxy.ask().status == 202)


def test_stopping_ends_a_successor_that_is_starting(prepare):
    ledger = refused_url().replace("http://", "postgresql://me@")
    proxy = prepare(refused_url(), ENFORCE, {"ledger": ledger}).start()
    proxy.process.signal(signal.SIGUSR2)
    proxy.process.wait_for_err("waiting for the ledger")
    assert proxy.process.stop() == 0
    eventually(lambda: not is_listening(proxy.address()))


def test_as_pid_1_it_declines(serve, prepare):
    under = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*under, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system allows no PID namespace")
    proxy = prepare(serve(answer()).url, under=under).start()
    with open(f"/proc/{proxy.process.pid}/task/{proxy.process.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGUSR2)
    proxy.process.wait_for_err("it is PID 1")
    assert (proxy.status()["pid"], proxy.ask().status) == (1, 200)


@pytest.mark.parametrize("on_unix", [False, True])
def test_a_new_proxy_can_start_while_the_old_one_drains(serve, prepare, socket_folder, on_unix):
    gate = Gate()
    server = serve(send(gate, answer(200, "old")), answer(200, "new"))
    proxy = prepare(server.url, top={"drain": "1m"})
    if on_unix:
        proxy.admin = str(socket_folder / "admin")
        proxy.top["admin"] = f"unix:{proxy.admin}"
        proxy.write()
    old = proxy.start().process
    assert ask(proxy.admin, "GET", "/healthz", {"Respite-Successor": "1"}).status == 200
    with proxy.connect() as caller:
        caller.send()
        server.wait_for()
        old.signal(signal.SIGTERM)
        eventually(lambda: ask(proxy.admin, "GET", "/healthz").status == 503)
        proxy.launch().wait_for_err("admin: listening")
        assert (proxy.status()["pid"], proxy.ask().body) == (proxy.process.pid, b"new")
        gate.open()
        assert caller.read().body == b"old"
    assert (old.wait(), ask(proxy.admin, "GET", "/healthz").status) == (0, 200)


def test_any_user_may_connect_to_a_unix_socket(prepare, socket_folder):
    path = socket_folder / "api"
    prepare(refused_url(), {"listen": f"unix:{path}"}, umask=0o077).start()
    assert stat.S_IMODE(path.stat().st_mode) == 0o666


class Manager:
    """Stands in for systemd with NotifyAccess=main: it believes the main process alone."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.socket.bind(address.replace("@", "\0"))
        self.socket.settimeout(PATIENCE)
        self.main = None

    def hear(self):
        text, [(_, _, credentials)], _, _ = self.socket.recvmsg(4096, socket.CMSG_SPACE(12))
        assert struct.unpack("iII", credentials)[0] == self.main
        said = dict(line.split("=") for line in text.decode().splitlines())
        self.main = int(said.get("MAINPID", self.main))
        return said


@pytest.mark.parametrize("prefix", ["", "@"], ids=["path", "abstract"])
def test_the_service_manager_is_kept_informed(serve, prepare, socket_folder, prefix):
    address = f"{prefix}{socket_folder}/notify"
    manager = Manager(address)
    proxy = prepare(serve(answer()).url, env={"NOTIFY_SOCKET": address})
    with manager.socket:
        manager.main = proxy.launch().pid
        assert (manager.hear(), proxy.ask().status) == ({"READY": "1"}, 200)
        proxy.reload()
        assert (manager.hear()["RELOADING"], manager.hear()) == ("1", {"READY": "1"})
        new = proxy.upgrade()
        assert manager.hear() == {"MAINPID": str(new), "READY": "1"}
        assert proxy.process.wait() == 0
        os.kill(new, signal.SIGTERM)
        assert manager.hear() == {"STOPPING": "1"}


def activated(listeners):
    """Options that pass sockets as sd_listen_fds(3) says: from descriptor 3, to this process."""
    numbers = [each.fileno() for each in listeners]
    moves = " ".join(f"{3 + n}<&{number}-" for n, number in enumerate(numbers))
    script = f'LISTEN_PID=$$ LISTEN_FDS={len(numbers)} exec "$@" {moves}'
    return {"under": ["bash", "-c", script, "-"], "pass_fds": numbers}


def test_sockets_from_a_socket_unit_outlast_reloads_upgrades_and_restarts(
        serve, prepare, socket_folder):
    url, path = serve(answer()).url, str(socket_folder / "api")
    with bound(("127.0.0.1", 0)) as tcp, bound(path) as unix, bound(("127.0.0.1", 0)) as spare:
        for each in (tcp, unix, spare):
            each.listen()
        proxy = prepare(url, {"listen": f"unix:{path}"}, **activated([tcp, unix, spare]))
        proxy.dependencies["tcp"] = {"url": url, "listen": "%s:%d" % tcp.getsockname()}
        proxy.write()
        proxy.start().process.wait_for_err("%s:%d, which is neither" % spare.getsockname())
        proxy.upgrade()
        proxy.dependencies["spare"] = {"url": url, "listen": "%s:%d" % spare.getsockname()}
        proxy.write()
        os.kill(proxy.status()["pid"], signal.SIGHUP)
        addresses = [each.getsockname() for each in (tcp, unix, spare)]
        assert [ask(each).status for each in addresses] == [200] * 3
        proxy.stop()
        with Caller(path) as waiting:
            waiting.send()
            proxy.start()
            assert waiting.read().status == 200


def test_systemd_accepts_the_units(tmp_path):
    units = []
    for name in ("respite.service", "respite.socket"):
        units.append(tmp_path / name)
        units[-1].write_text((ROOT / "packaging" / name).read_text()
                             .replace("ExecStart=respite", f"ExecStart={built('respite')}"))
    assert "\nType=notify\n" in units[0].read_text()
    done = subprocess.run([shutil.which("systemd-analyze"), "verify", "--man=no", *units],
                          capture_output=True, text=True)
    assert (done.returncode, "respite" in done.stderr) == (0, False), done.stderr
