"""The register of worker pools: one row for each `serve` or `worker` that runs workers."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, delete, exists, func, insert, select, update
from sqlalchemy.exc import SQLAlchemyError

from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import workers

# Raise it with any change to what a job's tasks leave for its later ones, or to how it is divided.
PARTS_VERSION = 1
# A job's parts are read only by the code that wrote them.
CODE_VERSION = f"{version('jointpls')}/{PARTS_VERSION}"
# A silent pool may only be cut off for a moment. Its memory counts for this many more leases.
REMEMBERED_LEASES = 2

log = logging.getLogger(__name__)


class Pool(NamedTuple):
    id: str
    processes: int
    memory_bytes: int  # for all its processes together


class LivePool(NamedTuple):
    id: str
    processes: int
    memory_bytes: int
    seen_at: float


def register(backend: Backend, pool: Pool) -> None:
    """Enter a pool, or show that it is still there. It counts as live for one lease."""
    now = backend.database.now
    times = {"seen_at": now, "due_at": now + backend.settings.lease_seconds}
    with backend.database.write() as connection:
        if not connection.execute(update(workers).filter_by(id=pool.id).values(times)).rowcount:
            connection.execute(delete(workers).where(~_remembered(now)))
            joining = insert(workers).values(joined_at=now, code_version=CODE_VERSION, **times)
            connection.execute(joining.values(pool._asdict()))


def leave(backend: Backend, pool: Pool) -> None:
    with backend.database.write() as connection:
        connection.execute(delete(workers).filter_by(id=pool.id))


@contextmanager
def registered(backend: Backend, pool: Pool) -> Iterator[None]:
    """Keep a pool in the register."""

    def show_life() -> None:
        try:
            register(backend, pool)
        except SQLAlchemyError as error:
            log.warning("Could not show that these workers are alive: %s", error)

    def keep_showing_life() -> None:
        while not over.wait(backend.settings.lease_seconds / 4):
            show_life()

    show_life()
    over, thread = threading.Event(), threading.Thread(target=keep_showing_life, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        with suppress(SQLAlchemyError):
            leave(backend, pool)


def live_workers(backend: Backend) -> list[LivePool]:
    """The pools that have shown life within their lease, oldest first."""
    live = select(*workers.c[LivePool._fields]).where(workers.c.due_at > backend.database.now)
    return [LivePool(**row) for row in backend.database.read(live.order_by(workers.c.joined_at))]


def largest_memory(now: ColumnElement[Any], *, settled_seconds: float = 0) -> Select[Any]:
    """The most that any pool can hold. Null until a live one has been there `settled_seconds`."""
    other = workers.alias()
    alive = exists().where(other.c.due_at > now, other.c.joined_at <= now - settled_seconds)
    return select(func.max(workers.c.memory_bytes)).where(_remembered(now), alive)


def of_other_code(now: ColumnElement[Any]) -> Select[Any]:
    """The pools that run another version, as during a rolling upgrade."""
    differs = workers.c.code_version.is_distinct_from(CODE_VERSION)
    return select(workers).where(_remembered(now), differs)


def _remembered(now: ColumnElement[Any]) -> ColumnElement[bool]:
    return workers.c.due_at + REMEMBERED_LEASES * (workers.c.due_at - workers.c.seen_at) > now
