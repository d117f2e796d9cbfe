"""Makes calls through the C client, by way of tests/client/cases_script.c."""

import json
import re
from typing import Any, Mapping, Optional

from .programs import Process, Programs


class Result:
    """How one call went. Its attributes are those that cases_script.c prints."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getattr__(self, name: str) -> Any:
        return self._fields[name]

    def __repr__(self) -> str:
        return repr(self._fields)[:2000]

    @property
    def verdict(self) -> str:
        return f"{self.outcome} {self.reason}"


class Client:
    """Each dictionary of words changes the request and makes a call, all on one dependency."""

    def __init__(self, programs: Programs) -> None:
        self._programs = programs

    def start(self, settings: str, *calls: Mapping[str, object],
              env: Optional[Mapping[str, str]] = None) -> Process:
        words = [word for call in calls
                 for word in (*(f"{name}={value}" for name, value in call.items()), "call")]
        return self._programs.start("client-cases", "follows_script", settings, *words, env=env)

    @staticmethod
    def results(process: Process) -> list[Result]:
        assert process.wait() == 0, process.text + process.err
        return [Result(json.loads(line)) for line in re.findall(r"^said (.*)", process.text, re.M)]

    def calls(self, settings: str, *calls: Mapping[str, object],
              env: Optional[Mapping[str, str]] = None) -> list[Result]:
        return self.results(self.start(settings, *calls, env=env))

    def __call__(self, settings: str = "", env: Optional[Mapping[str, str]] = None,
                 **words: object) -> Result:
        return self.calls(settings, words, env=env)[0]
