"""Asks abidiff how two builds of a library differ, and keeps what would break a program."""

import re
import subprocess
from pathlib import Path

# abidiff's own suppressions would pass every change to a struct once one had been allowed.
HARMLESS = re.compile("|".join([
    r".* summary: .*", r"\d+ (Removed functions?|functions? with some sub-type change):",
    r"\[C\] .* has some sub-type changes:", r"return type changed:",
    r"(underlying type )?'struct .* changed:", r"type size hasn't changed",
    r"\d+ data member (insertions?|change):", r"'.*', at offset \d+ \(in bits\).*",
    r"there are data member changes:", r"no data member changes? \(\d+ filtered\);",
    r"details were reported earlier",
    # These are in librespite, which librespite-curl loads.
    r"\[D\] .*\{respite_canceller_(new|fire|free)\}",
]))
RESERVED = re.compile(r"type .*reserved(\[\d+\])?' changed:\n(.*(type name|array type).*\n)+"
                      r" *and offset changed .*")
# Only the library makes these, so they may grow at the end.
GROWN = re.compile(r"('struct respite_(event|record) .* changed:)\n *type size changed .*")


def abi_breaks(old_headers: Path, old: Path, new_headers: Path, new: Path) -> list[str]:
    done = subprocess.run(["abidiff", "--leaf-changes-only", "--no-added-syms",
                           "--suppressions", Path(__file__).with_name("private.ini"),
                           "--fail-no-debug-info", "--headers-dir1", old_headers,
                           "--headers-dir2", new_headers, old, new], capture_output=True, text=True)
    assert done.returncode & 3 == 0, done.stderr  # Those bits are its own failures.
    lines = GROWN.sub(r"\1", RESERVED.sub("", done.stdout)).splitlines()
    return [line for line in lines if line.strip() and not HARMLESS.fullmatch(line.strip())]
