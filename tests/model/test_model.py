"""SPIN's search of every run of enforce.pml."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest


def verifier(folder, *macros):
    shutil.copy(Path(__file__).with_name("enforce.pml"), folder)
    subprocess.run(["spin", *(f"-D{macro}" for macro in macros), "-a", "enforce.pml"], cwd=folder,
                   check=True)
    subprocess.run(["cc", "-O1", "-w", "-DSAFETY", "-o", "pan", "pan.c"], cwd=folder, check=True)
    return folder / "pan"


def test_no_key_has_two_effects_and_no_verdict_is_false(tmp_path):
    printed = subprocess.check_output([verifier(tmp_path), "-w22"], cwd=tmp_path, text=True)
    assert "depth too small" not in printed
    assert "errors: 0" in printed and "Search not completed" not in printed
    # A model that never gets as far as a step would pass for nothing.
    assert re.findall(r'enforce\.pml:\d+, state \d+, "(?!-end-)(.*)"', printed) == []


@pytest.mark.parametrize("macro, violated", [
    ("NO_CLOCK_CHECK", "effects<=1"),
    ("SETTLE=0", "effects<=1"),
    ("NO_TOKEN", "effects==0"),
])
def test_each_guard_is_needed(macro, violated, tmp_path):
    # -c0 goes on past other violations.
    with subprocess.Popen([verifier(tmp_path, macro), "-w22", "-c0"], cwd=tmp_path, text=True,
                          stdout=subprocess.PIPE) as search:
        found = any("assertion violated" in line and violated in line for line in search.stdout)
        search.kill()
    assert found
