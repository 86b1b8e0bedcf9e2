"""The task queue as a worker sees it: claim, renew, then finish or fail.

A message may arrive twice or never, and a worker given up for dead may wake. So a claim is one
conditional update, and every later write counts only if its attempt is still the current one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from sqlalchemy import ColumnElement, RowMapping, and_, delete, exists, func, select, update

from app.specs.notices import Notice
from app.specs.summary import Progress
from app.store import lifecycle
from app.store.backend import Backend, Change
from app.store.blobs import dataset_prefix, job_prefix
from app.store.tables import datasets, jobs, tasks


@dataclass(frozen=True)
class Attempt:
    """One worker's go at a task, which belongs to either a dataset or a job."""

    id: str
    attempt: int
    stage: str
    piece: int | None
    user_id: str
    dataset_id: str | None
    job_id: str | None

    @classmethod
    def of(cls, task: RowMapping) -> Self:
        return cls(**{field.name: task[field.name] for field in fields(cls)})

    @property
    def subject_id(self) -> str:
        return str(self.job_id or self.dataset_id)

    @property
    def subject_prefix(self) -> str:
        return (job_prefix if self.job_id else dataset_prefix)(self.subject_id)

    @property
    def blob_key(self) -> str:
        """Its own, so that a stale attempt cannot write over the one that counts."""
        return f"{self.subject_prefix}/{self.id}-{self.attempt}"

    @property
    def is_current(self) -> ColumnElement[bool]:
        return and_(
            tasks.c.id == self.id, tasks.c.attempt == self.attempt, tasks.c.state == "running"
        )


def claim(backend: Backend, task_id: str, worker: str) -> Attempt | None:
    """Take a queued task. None if it is taken, finished, cancelled or deleted."""
    owner = select(tasks.c.user_id).filter_by(id=task_id).scalar_subquery()
    with backend.change(owner) as change:
        due_at = change.now + backend.settings.lease_seconds
        taking = (
            update(tasks)
            .filter_by(id=task_id, state="queued")
            .values(state="running", attempt=tasks.c.attempt + 1, worker=worker, due_at=due_at)
            .returning(tasks)
        )
        if (task := change.connection.execute(taking).mappings().first()) is None:
            return None
        if task["piece"] is not None:
            lifecycle.release_next(change, task["job_id"])
        elif task["job_id"]:
            progress = Progress(stage=task["stage"], done=0, total=1)
            change.connection.execute(
                update(jobs)
                .filter_by(id=task["job_id"], state="queued")
                .values(state="running", started_at=change.now, progress=progress)
            )
        return Attempt.of(task)


def still_counts(backend: Backend, attempt: Attempt) -> bool:
    return bool(backend.database.read(select(tasks.c.id).where(attempt.is_current)))


def renew(backend: Backend, attempt: Attempt, progress: Progress | None = None) -> bool:
    """Extend the lease and record progress. False if the attempt no longer counts."""
    with backend.change(attempt.user_id) as change:
        due_at = change.now + backend.settings.lease_seconds
        renewal = update(tasks).where(attempt.is_current).values(due_at=due_at)
        if not change.connection.execute(renewal).rowcount:
            return False
        if progress and attempt.job_id:
            change.connection.execute(
                update(jobs).filter_by(id=attempt.job_id).values(progress=progress)
            )
        return True


def finish(backend: Backend, attempt: Attempt, values: Mapping[str, Any]) -> bool:
    """Commit the attempt's sealed blob, with `values` for its dataset's or job's row."""
    values = {**values, "blob_key": attempt.blob_key}
    with backend.change(attempt.user_id) as change:
        counts = _is_current(change, attempt)
        if counts and attempt.job_id:
            lifecycle.end_job(change, attempt.job_id, "succeeded", values)
        elif counts:
            lifecycle.end_dataset(change, attempt.subject_id, "ready", values)
    return counts


def hand_on(backend: Backend, attempt: Attempt, stage: str = "", sizes: Sequence[int] = ()) -> bool:
    """Commit the attempt's sealed blob for its job's later tasks, and fan out to `sizes` if given.

    The last piece of a stage queues the task that carries on. The user's lock makes that happen
    exactly once.
    """
    job_id = attempt.subject_id
    with backend.change(attempt.user_id) as change:
        execute = change.connection.execute
        if not (task := execute(delete(tasks).where(attempt.is_current).returning(tasks)).first()):
            return False
        parts, progress = execute(select(jobs.c.parts, jobs.c.progress).filter_by(id=job_id)).one()
        progress["done"] += task.size or 0
        values = {"parts": [*(parts or []), attempt.blob_key], "progress": progress}
        execute(update(jobs).filter_by(id=job_id), values)
        if sizes:
            lifecycle.fan_out(change, attempt.user_id, job_id, stage, sizes)
        elif not change.connection.scalar(select(exists().where(tasks.c.job_id == job_id))):
            lifecycle.enqueue(change, attempt.user_id, "prepare", job_id=job_id)
        return True


def fail(backend: Backend, attempt: Attempt, error: Notice) -> None:
    with backend.change(attempt.user_id) as change:
        if _is_current(change, attempt):
            fail_subject(change, attempt, error)


def fail_subject(change: Change, attempt: Attempt, error: Notice) -> None:
    end = lifecycle.end_job if attempt.job_id else lifecycle.end_dataset
    end(change, attempt.subject_id, "failed", {"error": error})


def discard(backend: Backend, attempt: Attempt) -> None:
    """Remove the files of an attempt that was not committed."""
    backend.blobs.delete(attempt.blob_key)
    subjects = jobs if attempt.job_id else datasets
    if not backend.database.read(select(subjects.c.id).filter_by(id=attempt.subject_id)):
        # It was deleted before the attempt made its folder.
        backend.blobs.delete(attempt.subject_prefix)


def length(backend: Backend) -> dict[str, int]:
    """The numbers of queued and of running tasks."""
    counts = select(tasks.c.state, func.count().label("tasks")).group_by(tasks.c.state)
    found = {row["state"]: row["tasks"] for row in backend.database.read(counts)}
    queued = found.get("queued", 0) + found.get("held", 0)
    return {"queued": queued, "running": found.get("running", 0)}


def _is_current(change: Change, attempt: Attempt) -> bool:
    return bool(change.connection.scalar(select(exists().where(attempt.is_current))))
