"""A download that breaks goes on from where it stopped, and is never a mix of two files."""

import gzip
import os
import re

import pytest

from support.messages import response_head
from support.steps import answer, hang_up, send

SIZE = 30_000
OLD, NEW = os.urandom(SIZE), os.urandom(SIZE)
LONG_AGO, NOW = "Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"


def file(data, headers, gives=SIZE, heeds_range=True, heeds_if_range=True, shift=0):
    """Serves `data`, and hangs up after `gives` bytes. A `shift` sends the wrong part."""
    def step(exchange):
        asked = exchange.request.headers
        wanted = re.fullmatch(r"bytes=(\d+)-\d*", asked["Range"] or "")
        same = not heeds_if_range or asked["If-Range"] in (None, *headers.values())
        start = int(wanted[1]) + shift if wanted and heeds_range and same else 0
        part = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        head = response_head(206 if start else 200,
                             {**headers, **part, "Content-Length": len(data) - start})
        send(head + data[start:start + gives], hang_up)(exchange)
    return step


@pytest.mark.parametrize("validator", [{"ETag": '"1"'}, {"Last-Modified": LONG_AGO, "Date": NOW}])
@pytest.mark.parametrize("flags", [["-oout"], [], ["-N"], ["-oout", "-C-"]])
def test_each_byte_is_fetched_once(call, serve, tmp_path, validator, flags):
    breaking = file(OLD, validator, 12_000)
    server = serve(breaking, answer(503, "later"), breaking)
    done = call(server.url, "--retry=3", "-w%{stderr}<%{http_code} %{size_download}>", *flags)
    assert done.code == 0 and f"<200 {SIZE}>" in done.err
    assert (done.out or (tmp_path / "out").read_bytes()) == OLD
    assert [each and each.split("-")[0] for each in server.header("Range")] == [
        None, "bytes=12000", "bytes=12000", "bytes=24000"]


ONE, TWO, WEAK = {"ETag": '"1"'}, {"ETag": '"2"'}, {"ETag": 'W/"1"'}
RECENT = {"Last-Modified": NOW, "Date": NOW}
CHANGES = {
    "a changed validator": (ONE, file(NEW, TWO)),
    "a server that ignores If-Range": (ONE, file(NEW, TWO, heeds_if_range=False)),
    "a part with no validator": (ONE, file(NEW, {}, heeds_if_range=False)),
    "a weak validator": (WEAK, file(NEW, WEAK)),
    "a date that is too recent to trust": (RECENT, file(NEW, RECENT)),
    "no validator": ({}, file(NEW, {})),
    "a server that ignores Range": (ONE, file(NEW, ONE, heeds_range=False)),
    "a part that starts late": (ONE, file(NEW, ONE, shift=1)),
    "a part that starts early": (ONE, file(NEW, ONE, shift=-1)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_starts_again_after(call, serve, tmp_path, change):
    validator, then = CHANGES[change]
    steps = file(OLD, validator, 12_000), then
    assert call(serve(*steps).url, "-oout").code == 0
    assert (tmp_path / "out").read_bytes() == NEW
    assert call(serve(*steps).url).out == NEW
    streamed = call(serve(*steps).url, "-N")
    assert (streamed.code, streamed.out) == (1, OLD[:12_000])


def test_a_file_of_another_length_is_another_file(call, serve):
    assert call(serve(file(OLD, ONE, 12_000), file(NEW[:-1], ONE)).url).out == NEW[:-1]


def test_a_compressed_answer_starts_again(call, serve):
    headers = {**ONE, "Content-Encoding": "gzip"}
    server = serve(file(gzip.compress(OLD), headers, 12_000),
                   file(gzip.compress(OLD, 1), headers, 2 * SIZE))
    assert call(server.url, "--compressed").out == OLD
    assert server.header("Range") == [None, None]


def test_a_failure_leaves_the_old_file(call, serve, tmp_path):
    (tmp_path / "out").write_text("old")
    assert call(serve(file(OLD, ONE, 100)).url, "-oout").code == 1
    assert (tmp_path / "out").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["out", "report.json"]


# ---- -C


def test_runs_go_on_from_each_other(call, serve, tmp_path):
    url = serve(file(OLD, {}, 12_000)).url
    assert [call(url, "-C-", "-oout", "--retry=0").code for _ in range(3)] == [1, 1, 0]
    assert (tmp_path / "out").read_bytes() == OLD


@pytest.mark.parametrize("step, status, left", [
    (file(NEW, {}, heeds_range=False), 0, NEW),
    (file(NEW, {}, shift=1), None, None),
    (answer(416, "no", {"Content-Range": "bytes */100"}), 0, OLD[:100]),
    (answer(416, "no"), 0, OLD[:100]),
    (answer(416, "no", {"Content-Range": "bytes */50"}), 1, OLD[:100]),
    (answer(404, "no"), 1, OLD[:100]),
    (answer(302, "no", {"Location": "/"}), 1, OLD[:100]),
], ids=["whole", "misplaced", "complete", "unmeasured", "too long", "missing", "moved"])
def test_only_the_rest_is_added_to_a_part(call, serve, tmp_path, step, status, left):
    (tmp_path / "out").write_bytes(OLD[:100])
    code = call(serve(step).url, "-C-", "-oout", "--fail-with-body").code
    allowed = [(status, left)] if left else [(0, NEW), (1, OLD[:100])]
    assert (code, (tmp_path / "out").read_bytes()) in allowed


def test_a_stream_is_not_given_its_start_again(call, serve):
    done = call(serve(file(OLD, {}, heeds_range=False)).url, "-C100")
    assert (done.code, done.out) == (1, b"")


def test_a_failure_makes_no_file(call, serve, tmp_path):
    assert call(serve(answer(404, "no")).url, "-C-", "-oout").code == 1
    assert os.listdir(tmp_path) == ["report.json"]
