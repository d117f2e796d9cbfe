"""The stdin and stdout of `respite run`."""

import hashlib
import os
import random
import socket
import subprocess

import pytest

from running import FOREVER, piped, run, start, written
from support.waiting import eventually

MIB = 1 << 20


@pytest.fixture
def pipe():
    reader, writer = os.pipe()
    with open(reader, "rb", 0) as reading, open(writer, "wb", 0) as writing:
        yield reading, writing


@pytest.mark.parametrize("size", [0, 1, 4096, 4097, 3 * MIB + 1])
def test_a_pipe_is_replayed_byte_for_byte(programs, tmp_path, size):
    data = random.Random(size).randbytes(size)
    (tmp_path / "data").write_bytes(data)
    with piped("cat", str(tmp_path / "data")) as stdin:
        done = run(programs, "sha256sum; false", stdin=stdin)
    assert done.text.split()[::2] == [hashlib.sha256(data).hexdigest()] * 3


@pytest.mark.parametrize("first_reads", [0, 3, 5000, 200000])
def test_an_attempt_gets_what_the_last_read_and_then_the_rest(programs, first_reads):
    with piped("seq", "100000") as stdin:
        done = run(programs, f"""case $RESPITE_ATTEMPT in
                   1) head -c {first_reads} > /dev/null; false;; 2) read line; false;; 3) cat;; esac
                   """, stdin=stdin)
    assert done.text.split() == [str(n + 1) for n in range(100000)]


def test_a_socket_is_replayed(programs):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"abc")
        ours.shutdown(socket.SHUT_WR)
        assert run(programs, "cat; false", stdin=theirs).text == "abc" * 3


def test_input_reaches_the_command_as_it_comes(programs, pipe):
    process = start(programs, "cat", stdin=pipe[0])
    pipe[1].write(b"one")
    eventually(lambda: process.text == "one")
    pipe[1].write(b"two")
    eventually(lambda: process.text == "onetwo")
    pipe[1].close()
    assert process.wait() == 0


def test_a_command_that_reads_nothing_takes_nothing(programs, pipe):
    pipe[1].write(b"next host\n")
    assert run(programs, "sleep 0.05; false", stdin=pipe[0]).code == 1
    pipe[1].close()
    assert pipe[0].read() == b"next host\n"


def test_a_silent_pipe_holds_nothing_up(programs, pipe):
    assert run(programs, "exit 4", stdin=pipe[0]).code == 4
    assert run(programs, "cat", "--timeout.attempt 50ms", stdin=pipe[0]).code == 124


def test_an_endless_pipe(programs):
    with piped("yes") as stdin:
        assert run(programs, "head -n 2; false", stdin=stdin).text == "y\n" * 6
    with piped("yes") as stdin:
        assert run(programs, f"read line; {FOREVER}", "--timeout.attempt 100ms",
                   stdin=stdin).code == 124


def test_a_file_is_rewound_to_where_it_stood(programs, tmp_path):
    (tmp_path / "data").write_text("skip this")
    with open(tmp_path / "data", "rb", 0) as stdin:
        stdin.seek(5)
        done = run(programs, "[ -f /dev/stdin ] && cat; false", stdin=stdin,
                   env={"TMPDIR": "/absent"})
    assert done.text == "this" * 3


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_descriptor_stays_closed(programs, tmp_path, closed):
    done = run(programs, f"[ -e /proc/$$/fd/{closed} ] || touch closed$RESPITE_ATTEMPT; exit 5",
               preexec_fn=lambda: os.close(closed))
    assert (done.code, len(list(tmp_path.glob("closed?")))) == (5, 3)


@pytest.mark.parametrize("flags, options, cause", [
    ("--retry.buffer 100KiB", {}, "--retry.buffer"),
    ("", {"env": {"TMPDIR": "/absent"}}, "/absent"),
    ("", {"under": ["prlimit", "--fsize=100000"]}, "File too large")])
def test_input_that_cannot_be_kept_is_passed_on_whole_but_once(programs, flags, options, cause):
    with piped("head", "-c", str(MIB), "/dev/zero") as stdin:
        done = run(programs, "wc -c; exit 3", flags, stdin=stdin, **options)
    assert (done.code, done.text) == (3, f"{MIB}\n")
    assert "stdin could not be kept" in done.err and cause in done.err


def test_large_input_and_output_cost_no_memory_and_leave_no_file(programs, tmp_path):
    spools = tmp_path / "spools"
    spools.mkdir()
    os.mkfifo(tmp_path / "gate")
    with piped("head", "-c", str(64 * MIB), "/dev/zero") as stdin:
        process = start(programs, "echo > started; read go < gate; cat; echo > copied;"
                        "read go < gate", "--capture", stdin=stdin, env={"TMPDIR": str(spools)})
        written(tmp_path / "started")
        before = process.memory("VmHWM")
        (tmp_path / "gate").write_text("\n")
        written(tmp_path / "copied")
        assert process.memory("VmHWM") - before < 8 * MIB and not list(spools.iterdir())
        (tmp_path / "gate").write_text("\n")
        assert (process.wait(), len(process.out)) == (0, 64 * MIB)


def test_capture_writes_the_last_attempt_even_if_it_failed_and_lets_stderr_through(programs):
    done = run(programs, "seq $((30000 / RESPITE_ATTEMPT)); echo e >&2; exit 6", "--capture -q")
    assert (done.code, done.text.split()[-1], len(done.text.split())) == (6, "10000", 10000)
    assert done.err == "e\n" * 3


def test_capture_survives_a_command_that_opens_dev_stdout(programs):
    assert run(programs, "echo a; echo b > /dev/stdout", "--capture").text == "a\nb\n"


def test_capture_that_cannot_be_held_is_our_failure(programs):
    done = run(programs, "echo ran >&2; echo data", "--capture", env={"TMPDIR": "/absent"})
    assert (done.code, done.text, done.err.count("ran\n")) == (125, "", 1)
    assert "cannot capture stdout" in done.err


def test_capture_that_cannot_be_written_is_our_failure(programs):
    with open("/dev/full", "wb") as full:
        done = run(programs, "echo data", "--capture", stdout=full)
    assert done.code == 125 and "No space left" in done.err


def test_capture_waits_for_a_stdout_that_does_not_block(programs, pipe):
    os.set_blocking(pipe[1].fileno(), False)
    process = start(programs, f"head -c {MIB} /dev/zero", "--capture", stdout=pipe[1])
    pipe[1].close()
    assert (len(pipe[0].read()), process.wait()) == (MIB, 0)


@pytest.mark.parametrize("flags", ["", "--capture"])
def test_a_reader_that_leaves_ends_the_run_quietly(programs, tmp_path, flags):
    process = start(programs, "echo >> ran; exec seq 500000", flags, stdout=subprocess.PIPE)
    process.popen.stdout.read(2)
    process.popen.stdout.close()
    assert (process.wait(), process.err, (tmp_path / "ran").read_text()) == (141, "", "\n")


def test_a_stderr_with_no_reader_does_not_end_the_run(programs, pipe):
    pipe[0].close()
    assert run(programs, "[ $RESPITE_ATTEMPT = 3 ]", stderr=pipe[1]).code == 0
