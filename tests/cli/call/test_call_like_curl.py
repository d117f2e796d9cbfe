"""Lines from scripts, run by curl itself and then by `respite call`; and where the two differ."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

from support.ports import refused_url
from support.steps import answer, hang_up, send, silence

CURL = shutil.which("curl")
OK = answer(200, "ok")
FILES = {"note.txt": "two teas & a bun\n", "blob": "\0\1\r\n", "a b.PNG": "png", "part": "/who",
         "format": "%{http_code}\\n\r\n%{url}\n",
         "page.html": "<p>", "jar": "Set-Cookie: old=1; domain=127.0.0.1; path=/\n"
         "Set-Cookie: new=0; domain=127.0.0.1; path=/\n",
         ".netrc": "machine 127.0.0.1 login me password pw\n"}
FIGURES = ("%{url_effective} %{size_download} %{size_upload} %{num_redirects} %{http_version} "
           "%{remote_ip}:%{remote_port} %{method} %{num_headers} %{size_header} %{content_type} "
           "%{redirect_url} %{url} %{urlnum} %{exitcode} %{filename_effective} %header{x-seen}\\n")

LINES = [
    # Retries
    "-fsSLO --retry 5 --retry-delay 1 --retry-connrefused $URL/503/tool.tgz",
    "-fsS --retry 1 --retry-delay 1 -m 0 --retry-max-time 0 --connect-timeout 0 $URL/500",
    "-fsS --retry 1 --retry-delay 1 --retry-all-errors -o tool $URL/404",
    # Data
    "-G -d a=1 --data-urlencode 'q=up == 1 é' --data-urlencode n@note.txt $URL/query",
    "-GI -d a=1 '$URL/query?z=0#top'",
    "--data-urlencode =a=b --data-urlencode 'c d' --data-urlencode @blob $URL",
    "--data-ascii @note.txt -w @format $URL",
    # Forms
    "-F file=@note.txt -F kind=receipt -F 'b=@blob' -F 'c=@a b.PNG' -F empty= $URL",
    "-F 'a=<note.txt' -F 'b=<page.html' -F 'c=@-' -F '=nameless' --form-string 'd=@x;y' $URL",
    "-F 'a=@blob;type=text/csv; charset=utf-8;filename=dir/x.csv' -F 'b={};type=a/json' $URL",
    "-F 'a=\"x;\\\"y\"' -F 'q\"=@\"blob\";filename=\"a;b.pdf\"' -F 'c= 1 ;lost' $URL",
    "-F 'a=1;headers=X-A: 1;headers=\"X-B: 2\"' -F 'b=text;filename=b.txt' -X PUT $URL",
    "-H 'Content-Type: multipart/form-data' -F a=1 $URL",
    "-H 'Content-Type: multipart/mixed' -F a=1 -F =2 $URL",
    # Uploads
    "-fs --retry 3 --retry-delay 1 -u ci:token -T note.txt $URL/503/",
    "-T './a b.PNG' $URL -T blob $URL/named $URL/fetched",
    "-T - -X POST $URL/stdin/",
    # Headers
    "-b s=1 -b 't=2; u=3' -e http://shop.localhost/ -A '' --oauth2-bearer abc $URL",
    "-L -b jar -e http://shop.localhost/ $URL/moved",
    "-L -e ';auto' '$URL/moved?a#b'", "-L -e 'http://shop.localhost/;auto' $URL/moved",
    "-n $URL", "-H '' $URL",
    r"'$URL/a\[1-3\]?f=\{x,y\}\z'", r"-g '$URL/a\[1\]'",
    "-r 4- $URL/whole", "-r 4 -o out $URL/whole",
    # The way there
    "--proto =http --tlsv1.2 -4 --http1.1 -q --url $URL/install.sh",
    "--proto =https $URL", "--proto -all,+http -L --proto-redir =https $URL/moved",
    "--noproxy '' -x $URL -U me:pw http://shop.localhost/page",
    "--resolve shop.test:$PORT:127.0.0.1 --noproxy '*' http://shop.test:$PORT/page",
    "--connect-to shop.test:80:127.0.0.1:$PORT -0 --path-as-is http://shop.test/a/../b",
    "-6 http://localhost:$PORT/", "--http2 $URL",
    "-L --max-redirs 0 $URL/moved", "-L --max-redirs 1 $URL/moved",
    # Output
    "-iL $URL/moved", "-IL $URL/moved", "-L -D headers $URL/moved", "-D - $URL", "-N -D - $URL",
    "-I -X GET $URL", "-O -o other $URL/first", "-o first $URL/other -O", "-w %{HTTP_Code} $URL",
    "-fI $URL/404", "-f -D - $URL/404",
    "--fail-with-body -d '{}' $URL/422", "--fail-with-body -o out $URL/422",
    "-L --create-dirs --output-dir a -o b/c/plugin.vim $URL/moved",
    "-# -g --no-progress-meter -o file '$URL/list[1]'",
    "--compressed -w %{size_download} $URL/packed",
    "-f --max-filesize 3 -o out $URL/whole",
    "-fC - -o part $URL/whole", "-fC - -O $URL/whole", "-C 4 $URL/whole",
    f"-L -o out -w '{FIGURES}' $URL/moved", f"-d abc -w '{FIGURES}' $URL/moved",
    "-w 'a%{stderr}b%{stdout}c%{onerror}d' $URL", "-fw 'a%{onerror}d' $URL/404",
    # Several URLs
    "--output-dir . -O $URL/a.tgz -O '$URL/a.tgz.sha256?x=1' $URL/shown",
    "--url $URL/a -o one $URL/b -o two --url $URL/c -w '%{urlnum} %{num_connects}' -D headers",
    "--remote-name-all $URL/a $URL/b", "-d x $URL/a $URL/b", "-f --fail-early $URL/404 $URL/b",
]


def site():
    """A path that names a status gets it the first time."""
    seen = set()

    def step(exchange):
        request = exchange.request
        status = re.match(r"/(\d{3})\b", request.target)
        if status and request.target not in seen:
            seen.add(request.target)
            reply = answer(int(status[1]), "" if status[1] in "503 500" else "no")
        elif "moved" in request.target:
            reply = answer(302, "moved", {"Location": "/page",
                                          "Set-Cookie": "new=2; domain=127.0.0.1; path=/"})
        elif "packed" in request.target:
            reply = answer(200, gzip.compress(b"plain", mtime=0), {"Content-Encoding": "gzip"})
        elif request.headers["Range"] == "bytes=4-":
            reply = answer(206, "le", {"Content-Range": "bytes 4-5/6"})
        else:
            reply = answer(200, request.target.lower(), {"X-Seen": 1, "Content-Type": "a/b"})
        reply(exchange)
    return step


def essence(request):
    """What a server would act on, less a boundary, the case of escapes and spacing."""
    names = ("Authorization", "Proxy-Authorization", "Content-Type", "Cookie", "Host", "Range",
             "Referer", "Accept", "Accept-Encoding", "Upgrade")
    text = repr((request.method, request.target.lower(), request.version, request.body,
                 [request.headers[name] for name in names]))
    boundary = re.search(r"boundary=(\S+)", request.headers["Content-Type"] or "")
    return (text.replace(boundary[1], "") if boundary else text).replace("; ", ";")


@pytest.mark.parametrize("line", LINES)
def test_a_line_does_what_curl_does(programs, serve, tmp_path, line):
    server = serve(OK)
    words = shlex.split(line.replace("$URL", server.url).replace("$PORT", str(server.port)))

    def outcome(name, *command):
        folder = tmp_path / name
        folder.mkdir()
        for file, text in FILES.items():
            (folder / file).write_text(text)
        server.script(site())
        server.requests.clear()
        done = programs.run(*command, cwd=folder, stdin="piped\n", env={"HOME": str(folder)})
        files = {str(path.relative_to(folder)): path.read_bytes()
                 for path in folder.rglob("*") if path.is_file()}
        return done.code == 0, done.out, files, [essence(each) for each in server.requests]

    quick = ["--retry-delay", "0.001"] if "--retry-delay" in words else ["--retry", "0"]
    ours = outcome("ours", "respite", "call", *words, *quick)
    curls = outcome("curl", CURL, "-q", *words)
    for mine, theirs in zip(ours, curls):
        assert mine == theirs, f"\n{mine}\n{theirs}"


def test_every_flag_of_curls_is_taken_or_explained(respite):
    listed = subprocess.run([CURL, "--help", "all"], capture_output=True, text=True, check=True)
    pattern = r"^ +(?:(-\S), )?(--[\w.-]+)"
    theirs, ours = ({flag for pair in re.findall(pattern, text, re.M) for flag in pair if flag}
                    for text in (listed.stdout, respite("call", "--help").text))
    script = 'for flag; do "$0" call "$flag"; done'
    missing = sorted(theirs - ours - {"-h", "--help"})
    lines = respite(*missing, under=["sh", "-c", script]).err.splitlines()
    assert len(lines) == len(missing) > 100
    unexplained = [line for line in lines if " is not supported: " not in line]
    if "curl 7.88" in subprocess.run([CURL, "-V"], capture_output=True, text=True).stdout:
        assert unexplained == []
    assert all("unknown option" in line for line in unexplained)  # A later curl has more flags.


# ---- Retries and time


def test_retry_all_errors_repeats_no_write(call, serve):
    server = serve(answer(500))
    assert call(server.url, "-f", "--retry=3", "--retry-all-errors", "-dx").verdict == (3, "unsafe")
    assert len(server.requests) == 1


@pytest.mark.parametrize("status, flags, attempts", [
    (500, [], 1), (500, ["--retry=1"], 2), (500, ["--retry=1", "--retry.on=503"], 1),
    (404, ["--retry=1", "--retry-all-errors"], 1), (501, ["-f", "--retry-all-errors"], 3)])
def test_which_statuses_are_retried(call, serve, status, flags, attempts):
    assert len(call(serve(answer(status)).url, *flags).report["attempts"]) == attempts


@pytest.mark.parametrize("flags, seconds", [
    ([], 22.5), (["-m", "40"], 40), (["-m", "40", "--timeout.headers=9s"], 9), (["-m0"], 3600),
    (["-o", "file"], 22.5)])
def test_the_wait_for_headers(call, serve, flags, seconds):
    server = serve(OK)
    assert call(server.url, *flags).code == 0
    assert seconds - 5 < int(server.header("Respite-Timeout-Ms")[0]) / 1000 <= seconds


@pytest.mark.parametrize("flags, seconds", [
    (["-o", "file"], 3600), (["-T", "-", "-o", "/dev/null"], 3600), (["-o", "/dev/null"], 30),
    (["-o", "file", "--retry-max-time", "600"], 600), (["-o", "file", "-m", "40"], 40),
    (["-o", "file", "--preset=internet"], 30), (["-o", "file", "-dx"], 30)])
def test_a_file_that_keeps_moving_has_an_hour(call, serve, flags, seconds):
    server = serve(OK)
    assert call(server.url, "--timeout.headers=9h", *flags).code == 0
    assert seconds - 5 < int(server.header("Respite-Timeout-Ms")[0]) / 1000 <= seconds


def test_that_hour_is_not_for_sleeping(call, serve):
    server = serve(answer(429, headers={"Retry-After": 1800}), OK)
    done = call(f"{server.url}/a", "-O")
    assert done.verdict == (1, "retry_after") and "30m" in done.err and "retrying" not in done.err
    server.script(answer(429, headers={"Retry-After": 1800}), OK)
    done = call(f"{server.url}/a", f"{server.url}/b", "-oa", "-o-", report=False)
    assert (done.code, done.text) == (1, "ok")


def test_a_stop_with_time_left_names_min_time(call):
    done = call(refused_url(), "--retry=9", "--retry-max-time=20", "--retry.min_time=19s",
                "--retry-delay=2")
    assert done.verdict == (1, "deadline") and "lower --retry.min_time" in done.err


# ---- Bodies


@pytest.mark.parametrize("flags", [["-T", "big"], ["-T", "-"],
                                   ["-Fa=@big", "-Fb=1", "-Fc=@-", "-Fd=<big"]])
def test_an_upload_is_the_same_on_every_attempt_and_run(call, serve, tmp_path, flags):
    data = os.urandom(1_200_000)
    (tmp_path / "big").write_bytes(data)
    server = serve(hang_up, OK)
    for _ in range(2):
        assert call(server.url, "--key=k", *flags, stdin=b"piped").code == 0
    assert len(server.requests) == 3 and len({each.body for each in server.requests}) == 1
    assert len(set(server.header("Content-Type"))) == 1
    assert server.requests[0].body.count(data) == sum("big" in flag for flag in flags)


def test_a_form_can_hold_another(call, serve, tmp_path):
    server = serve(OK)
    call(server.url, "-Fa=1")
    call(server.url, "-Fa=<-", stdin=server.requests[0].body)
    boundary = server.header("Content-Type")[1].split("=")[1]
    assert server.requests[1].body.count(boundary.encode()) == 2


# ---- Several URLs


@pytest.mark.parametrize("steps, flags, status", [
    ([answer(404), OK], [], 1), ([OK, answer(404)], [], 1), ([answer(404)], ["-dx"], 1),
    ([OK, answer(404)], ["-dx"], 3), ([hang_up, answer(404)], ["-dx"], 3),
    ([OK], ["-dx", "-oa", "-ono/such"], 3), ([OK], ["-oa", "-ono/such"], 1)])
def test_exit_1_still_means_that_nothing_was_applied(call, serve, steps, flags, status):
    url = serve(*steps).url
    assert call(url, url, *flags, report=False).code == status


def test_each_url_has_a_line_in_the_report(call, serve):
    url = serve(answer(404), OK).url
    done = call(f"{url}/a", f"{url}/b", "--report=-", "-f", "-oa", "-ob", report=False)
    assert [json.loads(line)["status"] for line in done.text.splitlines()] == [404, 200]
    assert 'URL 1 of 2, "/a"' in done.err and "URL 2" not in done.err


def test_an_interrupt_stops_the_rest(programs, serve):
    server = serve(silence, OK)
    running = programs.start("respite", "call", server.url, server.url)
    server.wait_for(1)
    assert (running.stop(), len(server.requests)) == (-15, 1)


def test_url_is_still_the_setting_beside_an_operand(call, serve):
    server = serve(OK)
    call("--url", f"{server.url}/v1", "/a")
    call("--url", server.url, f"{server.url}/b")
    call("--url", f"{server.url}/v1", f"{server.url}/v1/c")
    assert call("--key", server.authority, "--url", server.url).code == 2
    assert [each.target for each in server.requests] == ["/v1/a", "/b", "/v1/c"]


def test_a_glob_is_sent_as_it_is_with_a_warning(call, serve):
    server = serve(OK)
    assert "-g" in call(server.url + "/[1-3]").err and call(server.url + "/{a,b}", "-g").err == ""
    assert [each.target for each in server.requests] == ["/[1-3]", "/{a,b}"]


# ---- The way there


def test_a_unix_socket(call, serve, tmp_path):
    server = serve(OK, path=str(tmp_path / "s"))
    assert call("--unix-socket", "s", "http://docker/version").text == "ok"
    assert server.header("Host") == ["docker"]


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_the_variables_for_authorities(call, serve, authority, other_authority, variable):
    url = serve(OK, tls=authority.server("IP:127.0.0.1")).url
    env = {"CURL_CA_BUNDLE": "", variable: str(authority.cert)}
    assert call(url, env=env).text == "ok"
    assert call(url, "--cacert", other_authority.cert, env=env).code == 1


def test_a_client_certificate_with_a_password(call, serve, authority, tmp_path):
    server = serve(OK, tls=authority.server("IP:127.0.0.1", clients=authority))
    me = authority.issue(common_name="me")
    subprocess.run(["openssl", "pkey", "-in", me.key, "-aes128", "-passout", "pass:a:bcd", "-out",
                    tmp_path / "locked"], check=True)
    done = call(server.url, "-k", "--tlsv1.3", "--cert", f"{me.cert}:a:bcd", "--tls.key=locked")
    assert (done.text, server.requests[0].client_name) == ("ok", "me")


def test_another_host_gets_no_cookie_or_token(call, serve):
    away = serve(OK)
    home = serve(answer(302, "", {"Location": away.url}))
    assert call(home.url, "-L", "-bs=secret", "--oauth2-bearer=secret").text == "ok"
    assert "secret" not in str(list(away.requests[0].headers))
    call(home.url, "-L", "-e", "http://shop.localhost/")
    assert away.header("Referer") == [None, "http://shop.localhost/"]


def test_saved_cookies_go_with_every_attempt(call, serve):
    server = serve(answer(200, "", {"Set-Cookie": "s=1"}), answer(503), OK)
    call(server.url, "-D", "saved")
    assert call(server.url, "-b", "saved").code == 0
    assert server.header("Cookie") == [None, "s=1", "s=1"]


def test_each_url_follows_its_own_route(call, serve, tmp_path):
    server = serve(hang_up)
    (tmp_path / "r.yaml").write_text(json.dumps({"dependencies": {"api": {
        "url": server.url, "routes": [{"prefix": "/keyed", "idempotency": {"keys": "send"},
                                       "limit": {"concurrency": 1}}]}}}))
    assert call("-c", "r.yaml", "-dx", "/keyed", "/plain", report=False).code == 3
    assert [each.target for each in server.requests] == ["/keyed"] * 3 + ["/plain"]


# ---- Figures


def test_times_count_from_the_attempts_start(call, serve):
    server = serve(send(0.2, answer(302, "", {"Location": "/b"})), answer(200, delay=0.1))
    figures = call(server.url, "-L", "-w%{json}").json()
    assert 0.2 <= figures["time_redirect"] < figures["time_starttransfer"] - 0.09
    assert figures["time_starttransfer"] <= figures["time_total"] + 0.01


def test_figures_of_a_failure_and_of_headers(call, serve):
    url = refused_url()
    figures = call(url, "-w%{json}").json()
    assert (figures["exitcode"], figures["http_code"], figures["num_retries"]) == (1, 0, 2)
    assert figures["errormsg"] and figures["url_effective"].startswith(url)
    server = serve(answer(204, "", [("A", "1"), ("a", "2")]))
    assert call(server.url, "-w%{header_json}").json() == {"a": ["1", "2"]}
