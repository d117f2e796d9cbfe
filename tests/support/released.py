"""The first release, built from this repository's history, for tests of what must keep working."""

import fcntl
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.programs import ROOT

COMMIT = "c8fd52a"


def _build(folder: Path) -> None:
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT], capture_output=True)
    if archive.returncode != 0:
        pytest.skip(f"needs commit {COMMIT}: a clone with its history, or RESPITE_RELEASED")
    shutil.rmtree(folder, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    for command in (["-B", "build", "-DBUILD_TESTING=OFF", "-DCMAKE_BUILD_TYPE=Debug"],
                    ["--build", "build", "--parallel", str(len(os.sched_getaffinity(0)))]):
        subprocess.run(["cmake", *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def released_tree() -> Path:
    """Its source, with build/bin and build/lib inside. It is built once, for all kinds of build."""
    if "RESPITE_RELEASED" in os.environ:
        return Path(os.environ["RESPITE_RELEASED"])
    cache = ROOT / "build-released"
    cache.mkdir(exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / COMMIT / "built").exists():
            _build(cache / COMMIT)
            (cache / COMMIT / "built").touch()
    return cache / COMMIT
