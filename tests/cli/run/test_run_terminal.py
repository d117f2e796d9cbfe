"""`respite run` as a person meets it: typed into an interactive shell on a terminal."""

import fcntl
import os
import re
import select
import signal
import subprocess
import termios

import pytest

from running import FOREVER, state, written
from support.programs import assert_sound, environment
from support.waiting import PATIENCE, eventually

RUN = "respite run --backoff.base 1ms"
PROMPT = "ready> "


class Terminal:
    def __init__(self, folder):
        self.folder, self.unread, self.screen = folder, "", ""
        self.keyboard, self.device = os.openpty()
        self.shell = subprocess.Popen(
            ["bash", "--norc", "--noediting", "-i"], cwd=folder, start_new_session=True,
            stdin=self.device, stdout=self.device, stderr=self.device, preexec_fn=self.adopt,
            env=environment({"PS1": PROMPT, "TERM": "xterm", "HISTFILE": ""}))
        self.expect(PROMPT)

    @staticmethod
    def adopt():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def script(self, text):
        """Keeps a command's words off the screen, so that what appears there is its output."""
        (self.folder / "job").write_text(text)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.keyboard], [], [], PATIENCE)[0], self.screen
            text = os.read(self.keyboard, 4096).decode(errors="replace")
            self.unread += text
            self.screen += text
        self.unread = self.unread[match.end():]
        return match

    def status(self):
        self.expect(PROMPT)
        self.type("echo status=$?\n")
        status = int(self.expect(r"status=(\d+)\r")[1])
        self.expect(PROMPT)
        return status

    def close(self):
        os.close(self.keyboard)
        os.close(self.device)
        self.shell.wait(PATIENCE)
        assert_sound(None, self.screen)


@pytest.fixture
def terminal(tmp_path):
    opened = Terminal(tmp_path)
    yield opened
    opened.close()


@pytest.mark.parametrize("command", [
    f"{RUN} -- sh job", f"{RUN} -- sh job | cat", f"echo piped | {RUN} -- sh job",
    f"{RUN} -- sh -c 'trap : TTIN; sh job' < /dev/null",
    f"{RUN} -- {RUN} --retry.attempts 2 -- sh job < /dev/null"])
def test_each_attempt_can_read_the_keyboard(terminal, command):
    terminal.script('echo ask; read word < /dev/tty; echo "got $word"; [ "$word" = right ]')
    terminal.type(command + "\n")
    for word in ("wrong", "right"):
        terminal.expect("ask")
        terminal.type(word + "\n")
        terminal.expect("got " + word)
    assert terminal.status() == 0


@pytest.mark.parametrize("redirect", ["", "< /dev/null"])
def test_ctrl_c_ends_the_run_and_the_script_around_it(terminal, redirect):
    terminal.script(f"{RUN} -- sh -c 'echo begun; exec {FOREVER}' {redirect}; echo went on")
    terminal.type("bash job\n")
    terminal.expect("begun")
    terminal.type("\x03")
    assert terminal.status() == 130
    assert terminal.screen.count("begun") == 1 and "went on" not in terminal.screen


@pytest.mark.parametrize("redirect", ["", "< /dev/null"])
def test_a_command_that_catches_ctrl_c_and_fails_is_not_retried(terminal, redirect):
    terminal.script(f"trap 'exit 1' INT; {FOREVER} & echo begun; wait")
    terminal.type(f"{RUN} -- sh job {redirect}\n")
    terminal.expect("begun")
    terminal.type("\x03")
    assert (terminal.status(), terminal.screen.count("begun")) == (1, 1)


def test_an_interactive_command_may_carry_on_after_ctrl_c(terminal):
    terminal.script("trap 'echo caught; n=1' INT; echo begun;"
                    "until [ $n ]; do sleep 0.05; done; sleep 0.3")
    terminal.type(f"{RUN} --kill-after 10ms -- sh job\n")
    terminal.expect("begun")
    terminal.type("\x03")
    terminal.expect("caught")
    assert terminal.status() == 0


def test_a_long_sleep_counts_down_until_ctrl_c(terminal):
    terminal.type("respite run --backoff.base 20s --backoff.jitter none -- false\n")
    first = int(terminal.expect(r"attempt 2 of 3 in (\d+)s")[1])
    assert int(terminal.expect(r"attempt 2 of 3 in (\d+)s")[1]) < first
    terminal.type("\x03")
    assert terminal.status() == 130


@pytest.mark.parametrize("redirect", ["", "< /dev/null"])
def test_ctrl_z_stops_the_command_too_and_fg_resumes_it(terminal, tmp_path, redirect):
    os.mkfifo(tmp_path / "gate")
    terminal.script('echo $$ > pid; read go < gate; read word < /dev/tty; echo "got $word"')
    terminal.type(f"{RUN} -- sh job {redirect}\n")
    pid = written(tmp_path / "pid")
    terminal.type("\x1a")
    assert terminal.status() == 128 + signal.SIGTSTP
    eventually(lambda: state(pid) == "T")
    terminal.type("fg\n")
    eventually(lambda: state(pid) != "T")
    (tmp_path / "gate").write_text("\n")
    terminal.type("this\n")
    terminal.expect("got this")
    assert terminal.status() == 0


def test_a_background_run_waits_for_fg_before_it_reads(terminal):
    terminal.script('read word; echo "got $word"')
    terminal.type(f"{RUN} -- sh job & wait\n")
    terminal.expect("Stopped")
    terminal.type("fg\nthis\n")
    terminal.expect("got this")
    assert terminal.status() == 0


def test_a_pager_gets_the_keyboard_back(terminal):
    terminal.script(f'read word; echo "job got $word"; {FOREVER}')
    terminal.type(f"{RUN} -- sh job | sh -c 'head -n 1; read k < /dev/tty; echo pager got $k'\n")
    terminal.type("one\n")
    terminal.expect("job got one")
    terminal.type("two\n")
    terminal.expect("pager got two")
    terminal.type("\x03")
    terminal.expect(PROMPT)
    assert "Stopped" not in terminal.screen


def test_a_prompt_that_timed_out_leaves_the_terminal_echoing(terminal):
    terminal.script(f"stty -echo; {FOREVER}")
    terminal.type(f"{RUN} --timeout.attempt 500ms --retry.attempts 1 -- sh job\n")
    assert terminal.status() == 124
    assert termios.tcgetattr(terminal.device)[3] & termios.ECHO
