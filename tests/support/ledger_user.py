"""Uses a ledger as a person does: through `respite call` and `respite ledger`."""

from typing import Any

from support.programs import Process, Programs

FAILED, USAGE, UNKNOWN = 1, 2, 3


class User:
    def __init__(self, programs: Programs, ledger: str) -> None:
        self.programs = programs
        self.ledger = ledger

    def begin_paying(self, url: str, key: str = "k", *flags: object, **options: Any) -> Process:
        """Later flags win, so a test may shorten the generous timeouts."""
        return self.programs.start(
            "respite", "call", "--idempotency.keys=enforce", "--ledger", self.ledger,
            "--dependency=pay", "--timeout.ledger=30s", "--timeout.total=5m", f"--key={key}",
            "-d", '{"order": 7}', *flags, f"{url}/charges", **options)

    def pay(self, url: str, key: str = "k", *flags: object, **options: Any) -> Process:
        process = self.begin_paying(url, key, *flags, **options)
        process.wait()
        return process

    def run(self, action: str, *arguments: object, **options: Any) -> Process:
        return self.programs.run("respite", "ledger", action, "--ledger", self.ledger, *arguments,
                                 **options)

    def records(self, *flags: object) -> Any:
        listed = self.run("list", "--json", *flags)
        assert listed.code == 0, listed
        return listed.json()

    def states(self, *flags: object) -> dict[str, str]:
        return {record["key"]: record["state"] for record in self.records(*flags)}
