import json
from pathlib import Path
from typing import Any, Callable

import pytest


@pytest.fixture
def call(respite: Callable[..., Any], tmp_path: Path) -> Callable[..., Any]:
    """Its result also has `report`, and `verdict`: the exit status and the reason."""
    def run(*arguments: object, report: bool = True, **options: Any) -> Any:
        path = tmp_path / "report.json"
        path.unlink(missing_ok=True)
        flags = [f"--report={path}"] if report else []
        done = respite("call", *flags, "--backoff.base=1ms", *arguments, **options)
        done.report = json.loads(path.read_text()) if path.exists() else {}
        done.verdict = (done.code, done.report.get("reason"))
        return done
    return run
