"""How the service is doing."""

from functools import cache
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
from jointpls_app.services.readiness import Probes
from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import datasets, jobs, tasks
from jointpls_app.store.database.usage import usage
from jointpls_app.store.queue import attempts
from jointpls_app.store.queue.workers import live_workers

VERSION = version("jointpls")

probes = cache(Probes)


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
