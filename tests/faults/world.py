"""The proxies, their ledger and the service, and every way in which the run breaks them."""

import contextlib
import random
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator, Optional

from support.databases import RECORDS, sql, write_lock
from support.postgres import Postgres
from support.programs import Programs
from support.proxy import Proxy, Settings

from .service import SETTLE, Service

Fault = Callable[[random.Random], None]

# What a trigger deletes behind the proxies' backs, to show that the run notices.
SABOTAGES = {
    "forget-claims": ("INSERT", "TRUE"),
    "free-unknown": ("UPDATE", "NEW.state = 'unknown'"),
}

_POLICY: Settings = {
    "timeout.attempt": "600ms", "timeout.total": "1s", "timeout.ledger": "500ms",
    "timeout.idle": "500ms", "backoff.base": "10ms", "breaker.open": "200ms",
    "idempotency.keys": "enforce", "reconcile.id": "/order", "reconcile.absent": [404],
    "reconcile.settle": f"{SETTLE}s", "reconcile.interval": "200ms",
}


class World:
    """Two proxies on one PostgreSQL, or one on SQLite."""

    def __init__(self, programs: Programs, service: Service, postgres: Optional[Postgres]) -> None:
        self.service = service
        self.postgres = postgres
        self.ledger = postgres.url if postgres else str(programs.folder / "keys.db")
        policy = {**_POLICY, **service.settings,
                  "reconcile.url": service.server.url + "/orders/{id}"}
        top = {"ledger": self.ledger, "threads": 2, "drain": "300ms"}
        self.proxies = [Proxy(programs, {"payments": policy}, top).start()
                        for _ in range(2 if postgres else 1)]
        self.mortal = self.proxies

    def faults(self) -> list[Fault]:
        """Each returns once what it broke is running again."""
        faults: list[Fault] = [self.reload, self.cut_the_service, self.stall_the_service,
                               self.lock_the_ledger]
        if self.mortal:
            faults += [self.kill_a_proxy, self.kill_a_proxy, self.restart_a_proxy]
        if self.postgres:
            faults += [self.crash_the_database, self.restart_the_database,
                       self.freeze_the_database, self.cut_the_database]
        return faults

    def kill_a_proxy(self, luck: random.Random) -> None:
        self._replace(luck.choice(self.mortal), gently=False)

    def restart_a_proxy(self, luck: random.Random) -> None:
        self._replace(luck.choice(self.mortal), gently=True)

    def reload(self, luck: random.Random) -> None:
        proxy = luck.choice(self.proxies)
        proxy.dependencies["payments"].update({
            "retry.attempts": luck.choice((2, 3)), "limit.concurrency": luck.choice((8, 1024)),
            "idempotency.wait": luck.choice(("0s", "200ms"))})
        proxy.reload()

    def cut_the_service(self, _: random.Random) -> None:
        self.service.hang_up()

    def stall_the_service(self, luck: random.Random) -> None:
        """The longer stalls outlast timeout.total, so effects happen that no proxy hears of."""
        self.service.stall(seconds := luck.uniform(0.2, 1.5))
        time.sleep(seconds)

    def lock_the_ledger(self, luck: random.Random) -> None:
        with write_lock(self.ledger):
            time.sleep(luck.uniform(0.1, 0.9))

    def crash_the_database(self, _: random.Random) -> None:
        assert self.postgres
        self.postgres.crash()
        self.postgres.start()

    def restart_the_database(self, _: random.Random) -> None:
        assert self.postgres
        self.postgres.stop()
        self.postgres.start()

    def freeze_the_database(self, luck: random.Random) -> None:
        assert self.postgres
        self.postgres.freeze()
        time.sleep(luck.uniform(0.1, 1.2))
        self.postgres.thaw()

    def cut_the_database(self, _: random.Random) -> None:
        sql(self.ledger, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                         "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")

    def sabotage(self, name: str) -> None:
        event, condition = SABOTAGES[name]
        trigger = f"CREATE TRIGGER sabotage AFTER {event} ON {RECORDS} FOR EACH ROW " \
                  f"WHEN ({condition})"
        body = f"BEGIN DELETE FROM {RECORDS} WHERE key = NEW.key;"
        if self.postgres:
            sql(self.ledger, f"CREATE FUNCTION sabotage() RETURNS trigger LANGUAGE plpgsql AS $$ "
                             f"{body} RETURN NULL; END $$; {trigger} EXECUTE FUNCTION sabotage()")
        else:
            sql(self.ledger, f"{trigger} {body} END")

    @staticmethod
    def _replace(proxy: Proxy, gently: bool) -> None:
        assert proxy.process.code is None, f"a proxy died by itself: {proxy.process}"
        if gently:
            assert proxy.process.stop() == 0, proxy.process
        else:
            proxy.process.kill()
        proxy.start()


@contextlib.contextmanager
def created(database: str, service: Service) -> Iterator[World]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="respite-faults-")))
        postgres = stack.enter_context(Postgres()) if database == "postgresql" else None
        stack.callback(service.close)
        yield World(stack.enter_context(contextlib.closing(Programs(folder))), service, postgres)
