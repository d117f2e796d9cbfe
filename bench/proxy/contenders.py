"""The three proxies, each with one thread and doing the same job, and the service behind them.

All keep connections alive on both sides, add X-Forwarded-For, time every wait, make up to three
attempts, log no requests, and can take a 16 KiB answer in one read.
"""

from pathlib import Path
from typing import Any, Optional

from support.ports import reserve_port
from support.proxy import Proxy, Settings

from rig import PROXY_CORE, SERVICE_CORE, Listener, Rig, installed

MOST_CONNECTIONS = 10_200

_NGINX = """
daemon off; master_process off; pid {port}.pid; error_log stderr;
events {{ worker_connections {connections}; }}
http {{
    access_log off;
    keepalive_requests 1000000000; keepalive_timeout 300s;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    {upstream}
    server {{ listen 127.0.0.1:{port} backlog=4096; {locations} }}
}}
"""

# A parameter may not be longer than 4 KiB, so the large answer is a variable, said many times.
_SERVICE = f"""
    location = /12 {{ return 200 "hello, world"; }}
    location = /16384 {{ set $kib "{"x" * 1024}"; return 200 "{"$kib" * 16}"; }}
    location = /charges {{ return 201 '{{"id": "$request_id", "status": "succeeded"}}'; }}
"""

_NGINX_UPSTREAM = """upstream service {{
    server 127.0.0.1:{port} max_fails=0; keepalive 1024; keepalive_requests 1000000000;
}}"""

_NGINX_PROXY = """location / {
    proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection "";
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    proxy_connect_timeout 300ms; proxy_send_timeout 2s; proxy_read_timeout 2s;
    proxy_next_upstream_tries 3;
    proxy_buffer_size 32k; proxy_buffers 4 32k; proxy_max_temp_file_size 0;
}"""

_HAPROXY = """
global
    nbthread 1
    maxconn {connections}
    no strict-limits
    tune.bufsize 32768
defaults
    mode http
    option forwardfor
    http-reuse always
    retries 2
    timeout connect 300ms
    timeout server 2s
    timeout client 300s
listen proxy
    bind 127.0.0.1:{port} {front}
    server service 127.0.0.1:{service} {back}
"""

# For overload: every timeout is nginx's default or the same, and a limit is a cap on connections.
_NGINX_LIMITED = """upstream service {{
    server 127.0.0.1:{port} max_fails=0 max_conns={limit}; keepalive 1024;
}}"""

_NGINX_PLAIN_PROXY = """location / {
    proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection "";
}"""

_HAPROXY_LIMITED = """
global
    nbthread 1
    maxconn {connections}
    no strict-limits
defaults
    mode http
    timeout connect 60s
    timeout server 60s
    timeout client 60s
    timeout queue 500ms
listen proxy
    bind 127.0.0.1:{port}
    server service 127.0.0.1:{service} maxconn {limit}
"""


def _listening(rig: Rig, port: int, *command: object, under: list[str]) -> Listener:
    process = rig.programs.start(*command, under=under)
    process.wait_for_listener(("127.0.0.1", port))
    return Listener(process, port)


def _nginx(rig: Rig, upstream: str, locations: str, core: list[str]) -> Listener:
    port = reserve_port()
    file = rig.folder / f"{port}.conf"
    file.write_text(_NGINX.format(port=port, connections=MOST_CONNECTIONS + 1024,
                                  upstream=upstream, locations=locations))
    return _listening(rig, port, installed("nginx"), "-p", rig.folder, "-e", "stderr", "-c", file,
                      under=core)


def service(rig: Rig) -> Listener:
    return _nginx(rig, "", _SERVICE, SERVICE_CORE)


def nginx(rig: Rig, behind: Listener) -> Listener:
    return _nginx(rig, _NGINX_UPSTREAM.format(port=behind.port), _NGINX_PROXY, PROXY_CORE)


def _haproxy(rig: Rig, template: str, **values: object) -> Listener:
    port = reserve_port()
    file = rig.folder / f"{port}.cfg"
    file.write_text(template.format(port=port, connections=MOST_CONNECTIONS, **values))
    return _listening(rig, port, installed("haproxy"), "-db", "-f", file, under=PROXY_CORE)


def haproxy(rig: Rig, behind: Listener, front: str = "", back: str = "") -> Listener:
    """`front` and `back` are further options for either side."""
    return _haproxy(rig, _HAPROXY, service=behind.port, front=front, back=back)


def limited_nginx(rig: Rig, limit: int, behind: int) -> Listener:
    """With a `limit` of 0 it has none, as for HAProxy."""
    return _nginx(rig, _NGINX_LIMITED.format(port=behind, limit=limit), _NGINX_PLAIN_PROXY,
                  PROXY_CORE)


def limited_haproxy(rig: Rig, limit: int, behind: int) -> Listener:
    return _haproxy(rig, _HAPROXY_LIMITED, service=behind, limit=limit)


def relay(rig: Rig, behind: Listener) -> Listener:
    port = reserve_port()
    return _listening(rig, port, "bench-relay", port, behind.port, under=PROXY_CORE)


def respite(rig: Rig, url: Any, settings: Optional[Settings] = None, **top: object) -> Listener:
    """The default policy but for `settings`, with the admin port and its metrics on."""
    proxy = Proxy(rig.programs, {"service": {"url": url, **(settings or {})}},
                  {"threads": 1, **top}, under=PROXY_CORE).start()
    return Listener(proxy.process, proxy.address()[1])


def other_respite(rig: Rig, program: Path, behind: Listener) -> Listener:
    """Another build, set up alike."""
    port = reserve_port()
    return _listening(rig, port, program, "proxy", "--listen", f"127.0.0.1:{port}", "--to",
                      behind.url, "--threads", 1, "--admin", f"127.0.0.1:{reserve_port()}",
                      under=PROXY_CORE)


def all_three(rig: Rig, behind: Optional[Listener] = None) -> dict[str, Listener]:
    behind = behind or service(rig)
    return {"respite": respite(rig, behind.url), "nginx": nginx(rig, behind),
            "haproxy": haproxy(rig, behind)}
