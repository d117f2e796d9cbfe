"""What `respite run` retries, what it tells the command, and what it says."""

import os
import signal
import uuid

import pytest

from running import FOREVER, run, state, written


def test_a_success_is_silent(programs):
    done = run(programs, "echo hello")
    assert (done.code, done.text, done.err) == (0, "hello\n", "")


def test_attempts_are_numbered_and_share_a_key(programs):
    done = run(programs, 'echo $RESPITE_ATTEMPT $RESPITE_KEY; [ $RESPITE_ATTEMPT = 3 ]')
    numbers, keys = zip(*map(str.split, done.text.splitlines()))
    assert (done.code, numbers, len(set(keys))) == (0, ("1", "2", "3"), 1)
    assert uuid.UUID(keys[0]).version == 4
    assert run(programs, "echo $RESPITE_KEY", env={"RESPITE_KEY": keys[0]}).text.strip() != keys[0]


def test_a_key_can_be_given(programs):
    assert run(programs, "echo $RESPITE_KEY", "--key invoice-42").text == "invoice-42\n"


def test_each_failure_is_one_line_and_the_last_sets_the_status(programs):
    done = run(programs, "exit $((RESPITE_ATTEMPT + 4))", "--backoff.jitter none")
    assert done.code == 7
    assert done.err.splitlines() == [
        "respite: attempt 1 of 3: exit 5; retrying in 1ms",
        "respite: attempt 2 of 3: exit 6; retrying in 2ms",
        "respite: attempt 3 of 3: exit 7; no attempts are left (raise --retry.attempts)"]


def test_quiet(programs):
    done = run(programs, "exit 9", "-q")
    assert (done.code, done.err) == (9, "")


def test_no_budget_or_breaker_cuts_a_long_series_short(programs):
    done = run(programs, "echo; false", "--retry.attempts 40 --backoff.cap 1ms")
    assert done.text == "\n" * 40


@pytest.mark.parametrize("flags, status, attempts", [
    ("--on-exit 1,75", 75, 3), ("--on-exit 1,75", 7, 1), ("--on-exit 64-78", 64, 3),
    ("--on-exit 64-78", 79, 1), ("--on-exit 1 --on-exit 2", 1, 3), ("", 255, 3), ("", 126, 1),
    ("", 127, 1), ("--on-exit 126,127", 127, 1)])
def test_which_statuses_are_retried(programs, flags, status, attempts):
    done = run(programs, f"echo; exit {status}", flags)
    assert (done.code, len(done.text)) == (status, attempts)


def test_death_by_a_signal_is_retried(programs):
    done = run(programs, "echo; kill -KILL $$")
    assert (done.code, len(done.text)) == (137, 3)
    assert "signal 9" in done.err


@pytest.mark.parametrize("name, status, cause", [
    ("./absent", 127, "No such file"), ("absent-command", 127, "No such file"),
    ("./plain", 126, "Permission denied")])
def test_a_command_that_cannot_start(respite, tmp_path, name, status, cause):
    (tmp_path / "plain").touch()
    done = respite("run", "--", name)
    assert (done.code, done.err.count("\n")) == (status, 1)
    assert name in done.err and cause in done.err


def test_the_commands_own_flags_need_no_dashes_before_them(respite):
    assert respite("run", "printf", "%s|", "--capture", "--help", "").text == "--capture|--help||"


@pytest.mark.parametrize("flags, attempts", [("", 3), ("--on-exit 124", 3), ("--on-exit 1", 1)])
def test_a_timeout_is_124_and_names_the_flag(programs, flags, attempts):
    done = run(programs, FOREVER, f"--timeout.attempt 100ms {flags}")
    assert (done.code, done.err.count("raise --timeout.attempt")) == (124, attempts)


def test_a_late_command_has_not_succeeded_by_exiting_0_on_term(programs):
    done = run(programs, f"trap 'exit 0' TERM; {FOREVER} & wait",
               "--timeout.attempt 500ms --retry.attempts 1")
    assert done.code == 124


def test_waits_for_kill_do_not_use_up_the_default_total(programs):
    done = run(programs, FOREVER, "--timeout.attempt 100ms --kill-after 400ms --retry.attempts 2",
               preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    assert (done.code, done.err.count("raise --kill-after")) == (124, 2)


def test_a_stopped_command_still_times_out_without_kill(programs):
    done = run(programs, "kill -STOP $$", "--timeout.attempt 300ms --retry.attempts 1")
    assert done.code == 124 and "--kill-after" not in done.err


def test_the_total_stops_a_sleep_that_would_not_fit(programs):
    done = run(programs, "echo; false", "--timeout.total 10s --backoff.base 15s "
               "--backoff.jitter none")
    assert (done.code, len(done.text)) == (1, 1)
    assert "raise --timeout.total" in done.err


def test_the_total_cuts_an_attempt(programs):
    done = run(programs, FOREVER, "--timeout.total 200ms")
    assert done.code == 124 and "raise --timeout.total" in done.err


@pytest.mark.parametrize("given, least, most", [
    (None, 590000, 600000), ("junk", 590000, 600000), ("20000", 10000, 19950),
    ("99999999999999999999999", 590000, 600000)])
def test_the_command_learns_its_time(programs, given, least, most):
    done = run(programs, "echo $RESPITE_TIMEOUT_MS", env=given and {"RESPITE_TIMEOUT_MS": given})
    assert least < int(done.text) <= most


def test_a_deadline_that_has_passed_starts_nothing(programs):
    done = run(programs, "echo ran", env={"RESPITE_TIMEOUT_MS": "0"})
    assert (done.code, done.text) == (124, "")
    assert "RESPITE_TIMEOUT_MS" in done.err


def test_a_nested_run_gets_less_time(programs):
    done = run(programs, "respite run -- sh -c 'echo $RESPITE_TIMEOUT_MS'", "--timeout.attempt 30s")
    assert 15000 < int(done.text) <= 29950


def test_what_a_failed_attempt_left_is_gone_before_the_next(programs):
    done = run(programs, f"""[ -e left ] && {{ kill -0 $(cat left); exit $((! $?)); }}
               trap '' TERM; {FOREVER} & echo $! > left; exit 1""",
               "--retry.attempts 2 --kill-after 100ms")
    assert done.code == 0


@pytest.mark.parametrize("flags", ["", "--capture"])
def test_a_success_may_leave_a_server(programs, tmp_path, flags):
    done = run(programs, f"{FOREVER} & echo $! > left; echo started", flags)
    left = int(written(tmp_path / "left"))
    assert (done.code, done.text) == (0, "started\n") and state(left) in "SRD"
    os.kill(left, signal.SIGKILL)


def test_the_command_inherits_our_descriptors_and_no_others(programs):
    reader, writer = os.pipe()
    done = run(programs, "ls /proc/$$/fd", "--capture", pass_fds=[writer], stdin=reader)
    os.close(reader)
    os.close(writer)
    assert set(map(int, done.text.split())) == {0, 1, 2, writer}


def test_settings_come_from_a_file_and_flags_win(programs, tmp_path):
    (tmp_path / "r.yaml").write_text("dependencies:\n  a: {retry: {attempts: 2}}\n"
                                     "  b: {preset: job, retry: {attempts: 5}}\n")
    for flags, attempts in (("", 5), ("--retry.attempts 4", 4)):
        done = run(programs, "echo; false", f"-c r.yaml --dependency b {flags}")
        assert len(done.text) == attempts
    unchosen = run(programs, "echo", "-c r.yaml")
    assert (unchosen.code, unchosen.text) == (2, "") and "--dependency" in unchosen.err


@pytest.mark.parametrize("flags, named", [
    ("--on-exit 0", "--on-exit"), ("--on-exit 256", "256"), ("--on-exit 1,x", '"x"'),
    ("--on-exit 9-3", "9-3"), ("--on-exit=", "--on-exit"), ("--kill-after 5", "--kill-after"),
    ("--kill-after 0s", "--kill-after"), ("--timeout.attempt 0s", "timeout.attempt"),
    ("--key=", "--key"), ("--dependency a", "-c FILE"), ("-c absent.yaml", "absent.yaml"),
    ("--idempotency.keys enforce", "enforce")])
def test_a_usage_error_names_its_cause_and_runs_nothing(programs, flags, named):
    done = run(programs, "echo ran", flags)
    assert (done.code, done.text) == (2, "") and named in done.err


def test_a_command_is_needed(respite):
    assert respite("run").code == respite("run", "--").code == 2


def test_curls_names_for_retries_and_time(programs):
    done = run(programs, FOREVER, "--retry 1 --retry-delay 0.03 -m 0.1")
    assert done.code == 124
    assert done.err.splitlines()[0].endswith("retrying in 30ms")
    assert done.err.splitlines()[1].startswith("respite: attempt 2 of 2: timed out after 100ms")
    assert 3590_000 < int(run(programs, "echo $RESPITE_TIMEOUT_MS", "-m 0").text) <= 3600_000
    assert int(run(programs, "echo $RESPITE_TIMEOUT_MS", "--retry-max-time 5").text) <= 5000


def test_a_setting_that_means_nothing_here(programs):
    done = run(programs, "echo", "--retry.on 500 --timeout.connect 1s")
    assert (done.code, done.text, done.err.count("means nothing to run")) == (0, "\n", 2)
    done = run(programs, "echo", "--limit.rate 5/s")
    assert (done.code, done.text) == (2, "") and "--limit.rate means nothing" in done.err


def test_a_stop_with_time_left_names_min_time(respite):
    done = respite("run", "--retry=9", "--retry-delay=2", "--retry-max-time=20",
                   "--retry.min_time=19s", "--", "false")
    assert done.code == 1 and "lower --retry.min_time" in done.err
