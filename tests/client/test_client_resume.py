"""A download that breaks goes on in the sink, and is never a mix of two files."""

import pytest

from support.messages import response_head
from support.steps import answer, hang_up, send
from support.waiting import eventually

TAG = {"ETag": '"1"'}
OLD = {"Last-Modified": "Sun, 06 Nov 1994 08:49:37 GMT", "Date": "Sun, 06 Nov 1994 09:00:00 GMT"}
RESUME = {"sink": 1, "resume": 1, "rewind": 1}
NEW = answer(200, "new file")


def broken(headers):
    return send(response_head(200, {"Content-Length": 10, **headers}), "0123", hang_up)


def part(body, span, headers=TAG):
    return answer(206, body, {"Content-Range": f"bytes {span}", **headers})


@pytest.mark.parametrize("rewind", [0, 1])
@pytest.mark.parametrize("validator", [TAG, OLD])
def test_it_goes_on(client, serve, rewind, validator):
    cut = send(response_head(206, {"Content-Range": "bytes 4-9/10", "Content-Length": 6,
                                   **validator}), "45", hang_up)
    server = serve(broken(validator), answer(503, "busy"), cut, part("6789", "6-9/10", validator))
    done = client("retry.attempts=4", url=server.url, **{**RESUME, "rewind": rewind})
    assert (done.verdict, done.status, done.sunk) == ("succeeded ok", 200, "0123456789")
    assert server.header("Range") == [None, "bytes=4-", "bytes=4-", "bytes=6-"]
    assert set(server.header("If-Range")[1:]) == {next(iter(validator.values()))}


@pytest.mark.parametrize("headers", [
    {}, {"ETag": 'W/"1"', **OLD}, {**OLD, "Date": OLD["Last-Modified"]},
    {**TAG, "Content-Encoding": "gzip"}], ids=["none", "weak", "young", "encoded"])
def test_it_starts_over_without_a_strong_validator(client, serve, headers):
    server = serve(broken(headers), NEW)
    assert client(url=server.url, **RESUME).sunk == "new file"
    assert server.header("Range") == [None, None]


@pytest.mark.parametrize("wrong", [
    NEW, answer(416), part("3456789", "3-9/10"), part("45", "4-5/10"), part("456789X", "4-10/11"),
    part("456789", "4-9/*"), part("45", "4-9/10"), part("456789XX", "4-9/10"),
    part("ABCDEF", "4-9/10", {"ETag": '"2"'}), part("ABCDEF", "4-9/10", {}),
    part("ABCDEF", "4-9/10", {**TAG, "Content-Encoding": "gzip"})])
def test_anything_but_the_rest_starts_over(client, serve, wrong):
    assert client(url=serve(broken(TAG), wrong, NEW).url, **RESUME).sunk == "new file"
    stuck = client(url=serve(broken(TAG), wrong, NEW).url, **{**RESUME, "rewind": 0})
    assert stuck.outcome == "failed" and "new" not in stuck.sunk and "ABC" not in stuck.sunk


def test_an_answer_that_replaces_a_part_is_judged(client, serve):
    server = serve(answer(200, "bad"), NEW)
    done = client(url=server.url, sink=1, rewind=1, part="0123", verdict="throttled")
    assert (done.verdict, done.sunk) == ("succeeded ok", "new file")


def test_a_hedges_part_is_not_taken_for_the_whole(client, serve):
    def after_the_hedge(exchange):
        server.wait_for(3)
        eventually(lambda: server.requests[2].connection in server.ended)
        part("456789", "4-9/10")(exchange)
    server = serve(broken(TAG), after_the_hedge, part("45", "4-5/10"), NEW)
    done = client("hedge.after=1s retry.attempts=4", url=server.url, **RESUME)
    assert done.sunk == "new file"


@pytest.mark.parametrize("second, sunk", [("/a?signed=2", "0123456789"), ("/b", "new file")])
def test_a_validator_holds_only_at_its_own_url(client, serve, second, sunk):
    first, then = (answer(302, headers={"Location": to}) for to in ("/a?signed=1", second))
    server = serve(first, broken(TAG), then, part("456789", "4-9/10"), NEW)
    assert client(url=server.url, follow=1, **RESUME).sunk == sunk


@pytest.mark.parametrize("step, rewind, outcome, sunk", [
    (part("456789", "4-9/10", {}), 0, "succeeded", "0123456789"),
    (answer(416, "no", {"Content-Range": "bytes */4"}), 0, "succeeded", "0123"),
    (answer(416, "no", {"Content-Range": "bytes */2"}), 0, "failed", "0123"),
    (NEW, 1, "succeeded", "new file"),
    (answer(200), 1, "succeeded", ""),
    (NEW, 0, "failed", "0123"),
    (answer(404, "missing"), 1, "failed", "0123"),
    (hang_up, 1, "failed", "0123"),
])
def test_a_part_that_was_there_already(client, serve, step, rewind, outcome, sunk):
    server = serve(step)
    done = client(url=server.url, sink=1, rewind=rewind, part="0123")
    assert (done.outcome, done.sunk, server.header("Range")[0]) == (outcome, sunk, "bytes=4-")


def test_only_a_whole_get_is_resumed(client, serve):
    server = serve(broken(TAG), NEW)
    assert "only a GET" in client(url=server.url, sink=1, part="0123", method="PUT").error
    assert client(url=server.url, header="Range: bytes=0-9", **RESUME).sunk == "new file"
    assert server.header("If-Range") == [None, None]
