"""How the service is doing, found out even if its database, broker or storage hangs."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple, get_args

from sqlalchemy import Connection, Table, func, select

from jointpls_app.schemas.views import (
    DatasetState,
    JobState,
    Limits,
    QueueLength,
    Readiness,
    ServiceView,
    UsageView,
)
from jointpls_app.services.errors import Unavailable
from jointpls_app.services.quotas import usage
from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import datasets, jobs, tasks
from jointpls_app.store.queue import attempts
from jointpls_app.store.queue.workers import LivePool, live_workers

VERSION = version("jointpls")
PATIENCE_SECONDS = 3
# A call on a dead connection may never return, so after this long another is tried beside it.
ABANDON_SECONDS = 30

log = logging.getLogger(__name__)


class Probes:
    """Callers share the check that is under way, so a hang does not pile up threads."""

    def __init__(self, backend: Backend) -> None:
        self._checks: dict[str, Callable[[], Any]] = {
            "database": partial(_check_database, backend),
            "broker": backend.broker.check,
            "storage": backend.blobs.check,
        }
        self._latest: dict[str, tuple[float, Future[Any]]] = {}
        self._lock = threading.Lock()

    def ask(self) -> tuple[dict[str, bool], int]:
        """Whether each of the three answers, and the number of live worker processes."""
        answers = {}
        for name, (start, call) in [(name, self._call(name)) for name in self._checks]:
            try:
                answers[name] = call.result(max(0, start + PATIENCE_SECONDS - time.monotonic()))
            except Exception as error:
                # The cause can name hosts and paths, so it goes to the log and not to the public.
                log.warning("The %s does not answer: %s", name, str(error) or "timed out")
        workers = sum(pool.processes for pool in answers.get("database", []))
        return {name: name in answers for name in self._checks}, workers

    def _call(self, name: str) -> tuple[float, Future[Any]]:
        with self._lock:
            now, latest = time.monotonic(), self._latest.get(name)
            if not latest or latest[1].done() or now > latest[0] + ABANDON_SECONDS:
                self._latest[name] = now, _in_background(self._checks[name])
            return self._latest[name]


probes = cache(Probes)


def _check_database(backend: Backend) -> list[LivePool]:
    backend.database.check()
    return live_workers(backend)


def _in_background(check: Callable[[], Any]) -> Future[Any]:
    """An executor's threads would be waited for at exit, and so hold up a shutdown."""
    call: Future[Any] = Future()

    def run() -> None:
        try:
            call.set_result(check())
        except Exception as error:
            call.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return call


class Totals(NamedTuple):
    """Of all users."""

    jobs: dict[str, int]
    datasets: dict[str, int]
    tasks: dict[str, int]
    oldest_queued_seconds: float
    stored_bytes: int


def describe(backend: Backend, user_id: str | None = None) -> ServiceView:
    settings, pools, used = backend.settings, live_workers(backend), None
    if user_id:
        with backend.database.engine.connect() as connection:
            used = UsageView(**usage(connection, user_id)._asdict())
    return ServiceView(
        version=VERSION,
        limits=Limits(
            max_upload_bytes=settings.max_upload_bytes,
            max_stored_bytes=settings.max_stored_bytes,
            max_unfinished_jobs=settings.max_unfinished_jobs,
            max_memory_bytes=max((pool.memory_bytes for pool in pools), default=None),
        ),
        usage=used,
        queue=QueueLength(**attempts.length(backend)),
        workers=sum(pool.processes for pool in pools),
    )


def check_ready(backend: Backend) -> Readiness:
    """Without workers the service is still ready: it accepts work and keeps it for them."""
    answers, workers = probes(backend).ask()
    if down := [name for name, answered in answers.items() if not answered]:
        raise Unavailable("not_ready", f"Not answering: {', '.join(down)}.")
    return Readiness(status="ok", workers_alive=workers > 0)


def totals(backend: Backend) -> Totals:
    oldest = select(backend.database.now - func.min(tasks.c.created_at)).filter_by(state="queued")
    sizes = (datasets.c.size_bytes + datasets.c.blob_bytes, jobs.c.blob_bytes)
    queue_length = attempts.length(backend)
    with backend.database.engine.connect() as connection:
        return Totals(
            jobs=_by_state(connection, jobs, JobState),
            datasets=_by_state(connection, datasets, DatasetState),
            tasks=queue_length,
            oldest_queued_seconds=max(0, connection.scalar(oldest.select_from(tasks)) or 0),
            stored_bytes=sum(int(connection.scalar(select(func.sum(each))) or 0) for each in sizes),
        )


def _by_state(connection: Connection, table: Table, states: Any) -> dict[str, int]:
    counts = connection.execute(select(table.c.state, func.count()).group_by(table.c.state))
    return dict.fromkeys(get_args(states), 0) | dict(counts.all())
