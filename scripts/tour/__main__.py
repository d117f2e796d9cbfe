"""Plays the scenes in a temporary folder, and leaves nothing behind."""

import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path

from . import scenes
from .services import Disappointment, Workshop
from .stage import RED, Stage, paint


def main(programs: Path) -> int:
    with tempfile.TemporaryDirectory(prefix="respite-demo-") as folder:
        with contextlib.closing(Workshop(programs, Path(folder))) as workshop:
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
                signal.signal(number, workshop.interrupt)
            try:
                for scene in (scenes.calls, scenes.charges, scenes.proxy, scenes.overload,
                              scenes.farewell):
                    scene(Stage(workshop), workshop)
            except Disappointment as failure:
                print(paint(RED, f"\nThe demo failed: {failure}"), workshop.logs(), sep="\n",
                      file=sys.stderr)
                return 1
            except BrokenPipeError:  # As after `| head`. Python would complain again as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return 128 + signal.SIGPIPE
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
