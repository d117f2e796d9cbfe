"""The proxies, their ledger and the service, and every way in which the run breaks them."""

import contextlib
import random
import signal
import tempfile
import threading
import time
from pathlib import Path
from typing import Callable, Iterator, Optional

from support.databases import RECORDS, sql, write_lock
from support.pooler import Pooler
from support.ports import Address
from support.postgres import Postgres
from support.programs import Programs
from support.proxy import Proxy, Settings
from support.waiting import eventually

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


# Past a lease and reconcile.settle, so that the other proxy frees the keys that this one holds.
_LONG_PAUSE = 1 + 2 + SETTLE + 0.7


def _a_while(luck: random.Random, longest: float) -> float:
    """Most are short, so that a run can have many. One in six may outlast the timeouts."""
    return luck.uniform(longest / 3, longest) if luck.random() < 1 / 6 else luck.uniform(0.01, 0.05)


class World:
    """One proxy on SQLite; or two on one PostgreSQL, the first of them through PgBouncer."""

    def __init__(self, programs: Programs, service: Service, postgres: Optional[Postgres],
                 pooler: Optional[Pooler]) -> None:
        self.service = service
        self.postgres = postgres
        self.ledger = postgres.url if postgres else str(programs.folder / "keys.db")
        self.summon_a_crowd: Callable[[], object] = lambda: None
        self._pooler = pooler
        policy = {**_POLICY, **service.settings,
                  "reconcile.url": service.server.url + "/orders/{id}"}
        ledgers = [pooler.before(self.ledger), self.ledger] if pooler else [self.ledger]
        self.proxies = [Proxy(programs, {"payments": policy},
                              {"ledger": ledger, "threads": 2, "drain": "300ms"}).start()
                        for ledger in ledgers]
        self.mortal = self.proxies
        self._awake = self.proxies

    def addresses(self) -> list[Address]:
        return [proxy.address() for proxy in self._awake]

    def faults(self) -> list[Fault]:
        """But for a long pause, each returns once what it broke is running again."""
        faults: list[Fault] = [self.reload, self.cut_the_service, self.stall_the_service,
                               self.lock_the_ledger, self.pause_a_proxy, self.overload]
        if self.mortal:
            faults += [self.kill_a_proxy, self.kill_a_proxy, self.restart_a_proxy]
        if self.postgres:
            faults += [self.crash_the_database, self.restart_the_database, self.kill_the_pooler,
                       self.freeze_the_database, self.cut_the_database, *faults[:5]]
        return faults

    def kill_a_proxy(self, luck: random.Random) -> None:
        self._replace(luck, gently=False)

    def restart_a_proxy(self, luck: random.Random) -> None:
        self._replace(luck, gently=True)

    def pause_a_proxy(self, luck: random.Random) -> None:
        """Only the last has long pauses, so that the first can meet other faults meanwhile."""
        proxy = luck.choice(self._awake)
        is_long = luck.random() < 1 / 5 and proxy is not self.proxies[0]
        process = proxy.process

        def resume() -> None:
            self.service.proxy_resumed_at = time.monotonic()
            process.signal(signal.SIGCONT)
        process.signal(signal.SIGSTOP)
        if not is_long:
            time.sleep(_a_while(luck, 1.2))
            resume()
            return

        def rejoin() -> None:
            resume()
            self._awake = self.proxies
        self._awake = self.proxies[:1]
        threading.Timer(_LONG_PAUSE, rejoin).start()

    def wait_for_pauses(self) -> None:
        eventually(lambda: self._awake is self.proxies)

    def overload(self, luck: random.Random) -> None:
        """A crowd comes while the ledger is slow."""
        with write_lock(self.ledger):
            self.summon_a_crowd()
            time.sleep(luck.uniform(0.1, 0.2))

    def reload(self, luck: random.Random) -> None:
        proxy = luck.choice(self.proxies)
        proxy.dependencies["payments"].update({
            "retry.attempts": luck.choice((2, 3)), "idempotency.wait": luck.choice(("0s", "200ms")),
            "limit.concurrency": luck.choice((16, 1024, 1024))})
        proxy.reload()

    def cut_the_service(self, _: random.Random) -> None:
        self.service.hang_up()

    def stall_the_service(self, luck: random.Random) -> None:
        """The longer stalls outlast timeout.total, so effects happen that no proxy hears of."""
        self.service.stall(seconds := _a_while(luck, 1.5))
        time.sleep(seconds)

    def lock_the_ledger(self, luck: random.Random) -> None:
        with write_lock(self.ledger):
            time.sleep(_a_while(luck, 0.9))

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
        time.sleep(_a_while(luck, 1.2))
        self.postgres.thaw()

    def cut_the_database(self, _: random.Random) -> None:
        sql(self.ledger, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                         "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")

    def kill_the_pooler(self, _: random.Random) -> None:
        assert self._pooler
        self._pooler.kill()
        self._pooler.start()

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

    def _replace(self, luck: random.Random, gently: bool) -> None:
        proxy = luck.choice([each for each in self.mortal if each in self._awake])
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
        pooler = stack.enter_context(Pooler(postgres, size=4)) if postgres else None
        programs = stack.enter_context(contextlib.closing(Programs(folder)))
        yield World(programs, service, postgres, pooler)
