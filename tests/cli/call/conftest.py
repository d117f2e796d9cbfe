import json

import pytest


@pytest.fixture
def call(respite, tmp_path):
    """Its result also has `report`, and `verdict`: the exit status and the reason."""
    def run(*arguments, report=True, **options):
        path = tmp_path / "report.json"
        path.unlink(missing_ok=True)
        done = respite("call", *[f"--report={path}"] * report, "--backoff.base=1ms", *arguments,
                       **options)
        done.report = json.loads(path.read_text()) if path.exists() else {}
        done.verdict = (done.code, done.report.get("reason"))
        return done
    return run
