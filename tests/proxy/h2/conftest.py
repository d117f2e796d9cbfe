"""Peers that speak HTTP/2 and gRPC. They stop before the proxy, so that it has nothing to drain."""

import contextlib
import ctypes
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterator, Optional

import grpc  # type: ignore[import]
import pytest

from support import http2
from support.programs import Programs, built
from support.proxy import Proxy


@pytest.fixture(scope="session")
def nghttp2_spares_connections() -> bool:
    """Whether the proxy's nghttp2 is before 1.67, and so only resets a malformed stream."""
    linked = subprocess.check_output(["ldd", built("respite")], text=True)
    library = ctypes.CDLL(re.findall(r"libnghttp2\S* => (\S+)", linked)[0])
    library.nghttp2_version.restype = ctypes.POINTER(ctypes.c_int)
    return bool(library.nghttp2_version(0)[1] < 0x014300)


@pytest.fixture
def cleanup(programs: Programs) -> Iterator[contextlib.ExitStack]:
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve2(cleanup: contextlib.ExitStack) -> Callable[..., http2.Http2Server]:
    """serve2(STEP, ...) starts an Http2Server."""
    return lambda *steps, **options: cleanup.enter_context(
        contextlib.closing(http2.Http2Server(*steps, **options)))


@pytest.fixture
def call2(cleanup: contextlib.ExitStack) -> Callable[..., http2.Connection]:
    """call2(PROXY) connects to it by prior knowledge."""
    def connect(proxy: Proxy, settings: Optional[dict[int, int]] = None) -> http2.Connection:
        return cleanup.enter_context(contextlib.closing(http2.call(proxy.address(), settings)))
    return connect


@pytest.fixture
def serve_grpc(cleanup: contextlib.ExitStack) -> Callable[..., str]:
    """serve_grpc(SERVICE, Method=HANDLER, ...) starts a grpcio server, and gives its URL."""
    def start(service: str, **handlers: Any) -> str:
        server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.so_reuseport", 0)])
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()

        @cleanup.callback
        def stop() -> None:
            server.stop(0).wait()
        return f"http://127.0.0.1:{port}"
    return start


@pytest.fixture
def channel(cleanup: contextlib.ExitStack) -> Callable[[Proxy], Any]:
    """channel(PROXY) is a grpcio channel that makes no retries of its own."""
    options = [("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0),
               ("grpc.use_local_subchannel_pool", 1)]

    def connect(proxy: Proxy) -> Any:
        return cleanup.enter_context(
            grpc.insecure_channel(f"127.0.0.1:{proxy.address()[1]}", options))
    return connect
