"""Puts words and commands on the screen. A command is run exactly as it is shown."""

import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass

from .services import Disappointment, Workshop

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "1;31", "32", "33", "36"
WATCHED = sys.stdout.isatty()
COLOURED = WATCHED and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
WIDTH = 78


def paint(colour: str, text: str) -> str:
    return f"\033[{colour}m{text}\033[0m" if COLOURED else text


def expect(held: bool, what: str) -> None:
    if not held:
        raise Disappointment(f"expected {what}")


@dataclass
class Result:
    status: int
    output: str


class Stage:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop

    def title(self, text: str) -> None:
        print("\n" + paint(BOLD, f"== {text} ".ljust(WIDTH, "=")), flush=True)

    def say(self, text: str) -> None:
        print("\n" + textwrap.fill(text, WIDTH), flush=True)
        self.pause(0.5)

    def line(self, text: str) -> None:
        print(f"    {text}".rstrip(), flush=True)

    def verdict(self, colour: str, text: str) -> None:
        self.line(paint(colour, f"=> {text}"))
        self.pause(1)

    def show(self, command: str) -> None:
        print("\n  " + paint(CYAN, "$ " + command.replace("\n", "\n      ")), flush=True)

    def play(self, command: str) -> Result:
        """Shows a command, then its output as that comes."""
        self.show(command)
        return self.run(command, aloud=True)

    def run(self, command: str, aloud: bool = False) -> Result:
        output = ""
        process = self._workshop.spawn(["sh", "-c", command], subprocess.PIPE)
        assert process.stdout
        with process.stdout:  # `with process` would make an interruption wait for the command.
            for line in process.stdout:
                output += line
                if aloud:
                    self._echo(line.rstrip())
        return Result(process.wait(), output)

    def _echo(self, line: str) -> None:
        for part in textwrap.wrap(line, WIDTH - 4, subsequent_indent="  ", break_on_hyphens=False):
            self.line(paint(YELLOW, part) if line.startswith("respite:") else part)

    @staticmethod
    def pause(seconds: float) -> None:
        """Gives a person time to read."""
        if WATCHED:
            time.sleep(seconds)
