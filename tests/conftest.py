"""Fixtures for every black-box test. Whatever one starts, it also stops and checks."""

import contextlib
import functools
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, Optional

import pytest

from support.certificates import Authority
from support.client import Client
from support.dns import NameServer
from support.ports import Tarpit
from support.postgres import Postgres
from support.programs import SHARED_ENVIRONMENT, Process, Programs
from support.proxy import PATIENT, Proxy, Settings
from support.server import Server, Step


@pytest.fixture
def programs(tmp_path: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Programs]:
    """programs.run(NAME, ...) and programs.start(NAME, ...), in tmp_path."""
    with contextlib.closing(Programs(tmp_path, tmp_path_factory.mktemp("output"))) as started:
        yield started


@pytest.fixture
def respite(programs: Programs) -> Callable[..., Process]:
    """respite("call", url) runs the program to its end."""
    return functools.partial(programs.run, "respite")


@pytest.fixture
def client(programs: Programs) -> Client:
    """client(SETTINGS, url=...) makes a call with the C client."""
    return Client(programs)


@pytest.fixture
def serve(programs: Programs) -> Iterator[Callable[..., Server]]:
    """serve(STEP, ...) starts a Server. It stops before `programs`, so none has to drain."""
    servers: list[Server] = []

    def start(*steps: Step, **options: Any) -> Server:
        servers.append(Server(*steps, **options))
        return servers[-1]
    yield start
    for server in servers:
        server.close()
    assert [error for server in servers for error in server.errors] == []


@pytest.fixture
def tarpit() -> Iterator[Callable[..., Tarpit]]:
    """tarpit(connects=False) hangs a connect; tarpit(connects=True) hangs whatever follows."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Tarpit(**options)))


@pytest.fixture
def proxy(programs: Programs) -> Callable[..., Proxy]:
    """proxy(URL, {"retry.attempts": 1}) starts a proxy for one dependency, named api."""
    def start(url: Any, settings: Optional[Settings] = None, top: Optional[Settings] = None,
              **options: Any) -> Proxy:
        return Proxy(programs, {"api": {"url": url, **(settings or {})}}, top, **options).start()
    return start


@pytest.fixture
def sidecar(proxy: Callable[..., Proxy]) -> Callable[..., Proxy]:
    """As `proxy`, but no timeout fires unless the test sets it, and one thread has the pool."""
    def start(url: Any, settings: Optional[Settings] = None, top: Optional[Settings] = None,
              **options: Any) -> Proxy:
        return proxy(url, settings, {**PATIENT, **(top or {})}, **options)
    return start


@pytest.fixture
def socket_folder() -> Iterator[Path]:
    """A folder for Unix sockets, whose paths may not be as long as tmp_path gets."""
    with tempfile.TemporaryDirectory(prefix="respite-") as folder:
        yield Path(folder)


@pytest.fixture(scope="session", autouse=True)
def no_names() -> Iterator[None]:
    """Keeps every program from the machine's resolver, by one that knows no name."""
    with contextlib.closing(NameServer()) as server:
        with contextlib.suppress(FileNotFoundError):  # Only some targets were built.
            SHARED_ENVIRONMENT.update(server.env)
        yield


@pytest.fixture
def dns() -> Iterator[NameServer]:
    with contextlib.closing(NameServer()) as server:
        yield server


@pytest.fixture(scope="session")
def authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def other_authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    """This worker's server. Tests that disturb one take `fragile_postgres`."""
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres: Postgres) -> str:
    return postgres.new_database()


@pytest.fixture
def fragile_postgres(postgres: Postgres) -> Iterator[Postgres]:
    """A server that the test may stop, crash, freeze and start, with an empty database at `url`.

    A worker runs one test at a time, so this is the worker's server, put right afterwards.
    """
    postgres.url = postgres.new_database()
    yield postgres
    postgres.thaw()
    postgres.start()


@pytest.fixture(params=["sqlite", "postgresql"])
def ledger(request: pytest.FixtureRequest, tmp_path: Path) -> str:
    """Where a new ledger goes: the test runs once with a path, and once with a URL."""
    if request.param == "sqlite":
        return str(tmp_path / "keys.db")
    return str(request.getfixturevalue("postgres_url"))
