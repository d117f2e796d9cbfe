"""example-payments, on each database."""

import json
import resource
import signal
from urllib.parse import quote

import pytest

from support.caller import ask
from support.databases import sql
from support.ports import reserve_port
from support.waiting import in_parallel


class Service:
    def __init__(self, programs, database, *faults, **options):
        self.address = ("127.0.0.1", reserve_port())
        self.process = programs.start("example-payments", "--listen", "%s:%d" % self.address,
                                      "--db", database, *faults, **options)

    def ask(self, method, target, body=None, headers=()):
        return ask(self.address, method, target, headers,
                   body if body is None or isinstance(body, bytes) else json.dumps(body))

    def charge(self, key="k", headers=None, **changes):
        return self.ask("POST", "/v1/charges",
                        {"amount": 4999, "currency": "USD", "order_id": "A-1", **changes},
                        {**({"Idempotency-Key": key} if key else {}), **(headers or {})})

    def orders(self):
        return [charge["order_id"] for charge in self.ask("GET", "/v1/charges").json()]


@pytest.fixture
def launch(programs):
    def start(*arguments, **options):
        service = Service(programs, *arguments, **options)
        service.process.wait_for_listener(service.address)
        return service
    return start


def test_a_charge_is_made_once_and_can_be_found(launch, ledger):
    service, order = launch(ledger), "a/b?c'-- é"
    assert service.orders() == []
    first, again = service.charge(order_id=order), service.charge(order_id=order)
    assert (first.status, again.status, again.body) == (201, 201, first.body)
    assert [each.headers["Idempotent-Replayed"] for each in (first, again)] == [None, "true"]
    assert again.headers["Content-Type"] == "application/json" and first.json()["amount"] == 4999
    assert service.ask("GET", "/v1/charges/by-order/" + quote(order, "")).json() == first.json()
    assert service.ask("GET", "/v1/charges/by-order/a").status == 404
    assert (service.charge().status, service.charge(key=None).status) == (422, 400)
    assert service.charge(order_id=order, headers={"Authorization": "other"}).status == 422
    assert service.orders() == [order]


def test_a_bad_request_is_refused_and_leaves_its_key_free(launch, ledger):
    service, key = launch(ledger), {"Idempotency-Key": "k"}
    for change in ({"amount": 0}, {"amount": "1"}, {"amount": 1.5}, {"amount": 10 ** 30},
                   {"currency": "dollars"}, {"order_id": ""}, {"order_id": "a\0b"}):
        assert service.charge(**change).status == 400, change
    for body in (b"", b"[]", b"{", b"\xff"):
        assert service.ask("POST", "/v1/charges", body, key).status == 400
    assert service.ask("POST", "/v1/charges", bytes(10 * 2 ** 20 + 1), key).status == 413
    assert service.charge(headers={f"X-{n}": n for n in range(100)}).status == 431
    assert [service.ask("GET", f"/carts/{name}").status for name in ("%00", "%ff")] == [400, 400]
    assert service.ask("GET", "/absent").status == 404
    assert service.ask("DELETE", "/v1/charges").headers["Allow"] == "POST, GET"
    assert service.charge().status == 201


def test_instances_that_start_together_share_their_keys(programs, ledger):
    services = [Service(programs, ledger) for _ in range(3)]
    for service in services:
        service.process.wait_for_listener(service.address)
    answers = in_parallel(60, lambda n: services[n % 3].charge(f"k{n % 4}", order_id=f"o{n % 4}"))
    assert {answer.status for answer in answers} <= {201, 409}
    assert len({answer.body for answer in answers if answer.status == 201}) == 4
    assert services[0].orders() == ["o0", "o1", "o2", "o3"]


def test_a_death_between_commit_and_answer_is_replayed(launch, ledger, respite):
    doomed = launch(ledger, "--die-every", 1)
    with pytest.raises(OSError):
        doomed.charge()
    assert doomed.process.wait() == -signal.SIGKILL
    service = launch(ledger)
    assert (service.charge().headers["Idempotent-Replayed"], service.orders()) == ("true", ["A-1"])
    records = respite("ledger", "list", "--json", "--ledger", ledger).json()
    assert [(each["dependency"], each["key"], each["state"]) for each in records] == [
        ("payments", "k", "done")]


def test_injected_refusals_and_ignored_keys(launch, ledger):
    service = launch(ledger, "--refuse-every", 2, "--ignore-keys")
    assert [service.charge().status for _ in range(3)] == [201, 503, 201]
    assert service.orders() == ["A-1", "A-1"]


@pytest.mark.parametrize("deadline", [
    {"Respite-Timeout-Ms": 200}, {"grpc-timeout": "200m"}, {"Respite-Timeout-Ms": 0}])
def test_a_stall_ends_in_a_503_at_the_callers_deadline(launch, ledger, deadline):
    service = launch(ledger, "--stall-every", 1, "--stall-ms", 4000)
    answer = service.charge(headers=deadline)
    assert (answer.status, answer.json()["reason"], service.orders()) == (503, "deadline", [])


def test_a_frozen_database_ends_in_a_503_at_the_callers_deadline(launch, fragile_postgres):
    service = launch(fragile_postgres.url)
    fragile_postgres.freeze()
    for _ in ("on the open connection", "on a new one"):
        answer = service.charge(headers={"Respite-Timeout-Ms": 200})
        assert (answer.status, answer.json()["reason"]) == (503, "deadline")
    fragile_postgres.thaw()
    assert (service.charge().status, service.orders()) == (201, ["A-1"])


def test_it_outlives_a_crash_of_the_database(launch, fragile_postgres):
    service = launch(fragile_postgres.url)
    first = service.charge()
    fragile_postgres.crash()
    assert service.charge().status == 503
    fragile_postgres.start()
    assert (service.charge().body, service.orders()) == (first.body, ["A-1"])


def limit_files(pid, size):
    resource.prlimit(int(pid), resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_sqlite_file_that_cannot_grow_loses_nothing(launch, tmp_path):
    service = launch(tmp_path / "payments.db",
                     preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN))
    assert service.charge().status == 201
    limit_files(service.process.pid, (tmp_path / "payments.db-wal").stat().st_size + 5000)
    assert service.charge("j", order_id="A-2").status == 503 and "disk" in service.process.err
    limit_files(service.process.pid, resource.RLIM_INFINITY)
    assert service.charge("j", order_id="A-2").headers["Idempotent-Replayed"] is None
    assert service.orders() == ["A-1", "A-2"]


def test_a_postgres_that_is_out_of_space_at_commit_loses_nothing(launch, postgres_url):
    service = launch(postgres_url)
    sql(postgres_url, """
        CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE CONSTRAINT TRIGGER filled AFTER INSERT ON charges INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION no_space()""")
    assert (service.charge().status, service.orders()) == (503, [])
    assert "disk_full" in service.process.err
    sql(postgres_url, "DROP TRIGGER filled ON charges")
    assert (service.charge().status, service.orders()) == (201, ["A-1"])


def test_writes_that_need_no_key(launch, ledger):
    service, item = launch(ledger), "/carts/c1/items/tea"
    puts = [service.ask("PUT", item, {"quantity": 2}) for _ in range(2)]
    assert [put.json() for put in puts] == [{"item": "tea", "quantity": 2, "version": 1}] * 2

    version = {"If-Match": service.ask("GET", item).headers["ETag"]}
    adds = in_parallel(8, lambda _: service.ask("PATCH", item, {"add": 1}, version).status)
    assert sorted(adds) == [200] + [412] * 7
    assert service.ask("PATCH", item, {"add": 1}).status == 428
    assert service.ask("PUT", item, {"quantity": 9}, version).status == 412
    assert service.ask("GET", "/carts/c1").json() == [{"item": "tea", "quantity": 3, "version": 2}]
    assert service.ask("PUT", item, {"quantity": 9}, {"If-Match": '"2"'}).headers["ETag"] == '"3"'

    ids = in_parallel(8, lambda n: service.ask(
        "POST", "/customers", {"email": "a@example.com", "name": str(n)}).json()["id"])
    assert len(set(ids)) == 1 and sql(ledger, "SELECT count(*) FROM customers") == [["1"]]


@pytest.mark.parametrize("arguments, status, named", [
    ([], 2, "Usage"), (["--listen", "8080", "--db", "x.db"], 2, "HOST:PORT"),
    (["--die-every", "often"], 2, "--die-every"), (["--db", "absent/x.db"], 1, "unable to open"),
    (["--db", "junk"], 1, "not a database"),
    (["--db", "postgresql://me:hunter2%zz@127.0.0.1/x"], 1, "malformed")])
def test_a_bad_start_names_its_cause(programs, tmp_path, arguments, status, named):
    (tmp_path / "junk").write_text("junk" * 500)
    done = programs.run("example-payments", "--listen", f"127.0.0.1:{reserve_port()}", *arguments)
    assert done.code == status and named in done.err and "hunter2" not in done.err


def test_a_port_in_use_is_named_and_term_is_a_clean_exit(launch, programs):
    service = launch("x.db")
    second = programs.run("example-payments", "--listen", "%s:%d" % service.address, "--db", "x.db")
    assert second.code == 1 and "in use" in second.err
    assert service.charge().status == 201 and service.process.stop() == 0
