"""What scripts/demo plays once it has built."""

import os
import re
import signal
import sys
from pathlib import Path

from support.programs import BUILD, ROOT
from support.waiting import eventually


def play(programs, tmp_path, folder=BUILD / "bin"):
    (tmp_path / "temporary").mkdir()
    return programs.start(sys.executable, "-B", "-m", "tour", folder, cwd=ROOT / "scripts",
                          env={"TMPDIR": str(tmp_path / "temporary")})


def assert_nothing_is_left(tmp_path):
    def still_running():
        folders = (os.path.realpath(link) for link in Path("/proc").glob("[0-9]*/cwd")
                   if os.access(link.parent / "environ", os.R_OK))
        return [folder for folder in folders if folder.startswith(str(tmp_path))]
    assert not list((tmp_path / "temporary").iterdir())
    eventually(lambda: not still_running(), 5)


def test_it_shows_double_charges_and_then_none(programs, tmp_path):
    demo = play(programs, tmp_path)
    assert demo.wait(180) == 0, demo.text + demo.err
    assert re.search(r"blind retries +10 +\d+ +[1-9]", demo.text)
    assert re.search(r"Respite +10 +10 +0\n", demo.text) and "\033" not in demo.text
    assert re.search(r"second 5 +0 +[1-9]", demo.text)
    assert_nothing_is_left(tmp_path)


def test_it_cleans_up_when_interrupted(programs, tmp_path):
    demo = play(programs, tmp_path)
    eventually(lambda: "order-02" in demo.text)
    demo.signal(signal.SIGINT)
    assert demo.wait() == 130
    assert_nothing_is_left(tmp_path)


def test_it_fails_if_respite_does_not_do_as_shown(programs, tmp_path):
    (tmp_path / "respite").symlink_to("/bin/true")
    demo = play(programs, tmp_path, tmp_path)
    assert demo.wait() == 1 and "expected a success at the third attempt" in demo.err
