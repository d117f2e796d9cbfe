"""Signals that are sent to `respite run`."""

import os
import signal

import pytest

from running import FOREVER, run, start, state, written
from support.waiting import eventually

ENDING = [signal.SIGHUP, signal.SIGINT, signal.SIGTERM]


def with_default_signals():
    """A shell ignores INT for what it starts in the background, which the tests may be."""
    for number in ENDING:
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize("number", ENDING)
def test_an_interrupt_ends_the_whole_group_and_the_run(programs, tmp_path, number):
    process = start(programs, f"{FOREVER} & echo $! >> child; wait",
                    preexec_fn=with_default_signals)
    child = written(tmp_path / "child")
    process.signal(number)
    assert (process.wait(), state(child)) == (-number, "gone")
    assert written(tmp_path / "child") == child and "interrupted" in process.err


def test_the_command_gets_to_clean_up_and_sets_the_status(programs, tmp_path):
    process = start(programs, f"trap 'sleep 0.3; echo clean; exit 9' TERM; {FOREVER} & "
                    "echo > ready; wait", "--capture --kill-after 1m")
    written(tmp_path / "ready")
    process.signal(signal.SIGTERM)
    assert (process.wait(), process.text) == (9, "clean\n")


def test_a_command_that_ignores_the_interrupt_is_killed(programs, tmp_path):
    process = start(programs, f"trap '' TERM; echo > ready; {FOREVER}", "--kill-after 100ms")
    written(tmp_path / "ready")
    process.signal(signal.SIGTERM)
    assert process.wait() == 137


@pytest.mark.parametrize("trap", ["", "trap 'exit 130' INT;", "trap '' INT;"])
def test_ctrl_c_stops_a_shell_loop(programs, tmp_path, trap):
    (tmp_path / "job").write_text(f"{trap} echo $1 >> started; {FOREVER}")
    loop = programs.start("/bin/bash", "-c", "for n in 1 2; do respite run --kill-after 200ms -- "
                          "sh job $n; done", preexec_fn=with_default_signals)
    written(tmp_path / "started")
    os.killpg(loop.pid, signal.SIGINT)
    assert (loop.wait(), written(tmp_path / "started")) == (-signal.SIGINT, "1")


def test_an_interrupt_ends_a_sleep(programs):
    process = start(programs, "echo; false", "--backoff.base 10m --backoff.cap 10m "
                    "--backoff.jitter none")
    process.wait_for_err("retrying in")
    process.signal(signal.SIGTERM)
    assert (process.wait(), process.text) == (-signal.SIGTERM, "\n")


def test_other_signals_are_passed_on_and_end_nothing(programs, tmp_path):
    process = start(programs, f"[ $RESPITE_ATTEMPT = 2 ] && exit; trap 'echo got; exit 1' USR1; "
                    f"{FOREVER} & echo > ready; wait")
    written(tmp_path / "ready")
    process.signal(signal.SIGUSR1)
    assert (process.wait(), process.text) == (0, "got\n")


def test_nohup_holds(programs):
    done = run(programs, "kill -HUP $PPID $$; [ $RESPITE_ATTEMPT = 2 ]", under=["nohup"])
    assert done.code == 0


def test_the_command_starts_with_no_signal_blocked_and_pipe_not_ignored(respite):
    done = respite("run", "--", "grep", "^Sig", "/proc/self/status")
    masks = dict(line.split(":") for line in done.text.splitlines())
    assert int(masks["SigBlk"], 16) == 0
    assert int(masks["SigIgn"], 16) & 1 << signal.SIGPIPE - 1 == 0


def test_a_parent_that_ignores_its_children_does_not_hide_the_status(programs):
    done = run(programs, "exit 7", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert done.code == 7


@pytest.mark.parametrize("nested", ["", "respite run --"])
def test_the_group_does_not_outlive_a_respite_that_is_killed(programs, tmp_path, nested):
    process = start(programs, f"{nested} sh -c '{FOREVER} & echo $! > child; wait'")
    child = written(tmp_path / "child")
    process.signal(signal.SIGKILL)
    process.wait()
    eventually(lambda: state(child) == "gone")


@pytest.mark.parametrize("name, status", [("TERM", 143), ("KILL", 137)])
def test_a_command_that_signals_its_own_group_is_just_a_failure(programs, name, status):
    done = run(programs, f"echo; kill -{name} 0")
    assert (done.code, len(done.text)) == (status, 3)
