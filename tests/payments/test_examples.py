"""examples/payer.c and examples/worker.c."""

import pytest

from support.databases import sql
from support.steps import answer, silence


@pytest.mark.parametrize("found, charges", [(200, 1), (404, 2)])
def test_a_payer_that_was_killed_finishes_when_it_runs_again(programs, serve, tmp_path, found,
                                                             charges):
    server, status = serve(silence, answer(201)), serve(answer(found))
    arguments = ["keys.db", server.url, "A-1", f"reconcile.url={status.url}/{{id}} "
                 "reconcile.absent=404 timeout.attempt=1m timeout.ledger=30s"]
    first = programs.start("example-payer", *arguments)
    server.wait_for()
    first.kill()
    second = programs.start("example-payer", *arguments)
    second.wait_for_err("in flight")
    sql(str(tmp_path / "keys.db"), "UPDATE respite_records SET due_at = 1")  # Its lease ends.
    assert second.wait() == 0 and programs.run("example-payer", *arguments).code == 0
    assert (len(server.requests), [each.target for each in status.requests]) == (charges, ["/A-1"])


def test_workers_apply_each_message_once(programs, postgres_url):
    sql(postgres_url, "CREATE TABLE account AS SELECT 0::bigint AS balance")
    messages = "".join(f"m{n} {n}\n" for n in range(1, 41))
    workers = [programs.start("example-worker", postgres_url, stdin=messages) for _ in range(3)]
    assert [(worker.wait(), worker.err) for worker in workers] == [(0, "")] * 3
    again = programs.run("example-worker", postgres_url, stdin=messages + "m1 9\nbad x\n")
    assert again.text.split()[1::2] == ["acknowledge"] * 40 + ["reject", "requeue"]
    assert sql(postgres_url, "TABLE account") == [["820"]]
