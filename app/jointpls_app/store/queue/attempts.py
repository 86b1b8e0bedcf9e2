"""The task queue as a worker sees it: claim, renew, then finish or fail.

A message may arrive twice or never, and a worker given up for dead may wake. So a claim is one
conditional update, and every later write counts only if its attempt is still the current one.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from sqlalchemy import ColumnElement, RowMapping, Update, and_, delete, exists, func, select, update

from jointpls.notices import Notice
from jointpls.summary import Progress
from jointpls_app.store.backend import Backend, Change, with_spare_room
from jointpls_app.store.blobs.storage import StorageUnavailable, dataset_prefix, job_prefix
from jointpls_app.store.database.tables import datasets, jobs, tasks, users, workers
from jointpls_app.store.queue import lifecycle, turns
from jointpls_app.store.queue.workers import CODE_VERSION, Pool

log = logging.getLogger(__name__)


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
    memory_bytes: int

    @classmethod
    def of(cls, task: RowMapping) -> Self:
        return cls(**{field.name: task[field.name] for field in fields(cls)})

    @property
    def ids(self) -> dict[str, object]:
        """For the log."""
        subject = {"job": self.job_id, "dataset": self.dataset_id}
        return {**subject, "task": self.id, "attempt": self.attempt, "stage": self.stage}

    @property
    def subject_id(self) -> str:
        return str(self.job_id or self.dataset_id)

    @property
    def subject_prefix(self) -> str:
        return (job_prefix if self.job_id else dataset_prefix)(self.subject_id)

    @property
    def blob_key(self) -> str:
        """Its own, so that a stale attempt cannot write over the one that counts."""
        piece = "" if self.piece is None else f".{self.stage}.{self.piece}"
        return f"{self.subject_prefix}/{self.id}-{self.attempt}{piece}"

    @property
    def is_current(self) -> ColumnElement[bool]:
        return and_(
            tasks.c.id == self.id, tasks.c.attempt == self.attempt, tasks.c.state == "running"
        )


@with_spare_room
def claim(backend: Backend, task_id: str, worker: str, pool: Pool | None = None) -> Attempt | None:
    """Take a queued task. None if it is taken or gone, or if the pool has no room for it.

    None too if its job has parts that other code wrote: the job then starts again, with a new task.
    """
    if not (found := backend.database.read(select(tasks).filter_by(id=task_id, state="queued"))):
        return None
    user_id = found[0]["user_id"]
    with backend.change(user_id) as change:
        if found[0]["job_id"] and not _can_carry_on(change, task_id):
            return None
        due_at = change.now + backend.settings.lease_seconds
        taking = (
            update(tasks)
            .filter_by(id=task_id, state="queued")
            .values(state="running", attempt=tasks.c.attempt + 1, worker=worker, due_at=due_at)
        )
        if pool:
            taking = taking.values(pool_id=pool.id)
        if pool and found[0]["memory_bytes"] > turns.own_share(pool):
            # A pool's large claims go one at a time, so that two cannot count on the same room.
            change.connection.execute(select(workers).filter_by(id=pool.id).with_for_update())
            taking = taking.where(turns.has_room(change.connection, pool))
        if not change.connection.execute(taking).rowcount:
            return None
        task = change.connection.execute(select(tasks).filter_by(id=task_id)).mappings().one()
        change.connection.execute(update(users).filter_by(id=user_id).values(served_at=change.now))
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


def _can_carry_on(change: Change, task_id: str) -> bool:
    """A restart drops the job's tasks under the user's lock, so no other claim can repeat it."""
    job = change.connection.execute(
        select(jobs.c.id, jobs.c.code_version, jobs.c.parts.is_not(None).label("has_parts"))
        .join(tasks)
        .where(tasks.c.id == task_id, tasks.c.state == "queued")
        .where(~turns.left_to_other_code(change.connection, change.now))
    ).first()
    if job and job.has_parts and job.code_version != CODE_VERSION:
        lifecycle.restart(change, job.id, "another version wrote its parts")
        return False
    return job is not None


def requeuing(attempt: Attempt) -> Update:
    """The update that takes a task from this attempt, if it is still the current one."""
    return update(tasks).where(attempt.is_current).values(state="queued", worker=None, pool_id=None)


def still_counts(backend: Backend, attempt: Attempt) -> bool:
    return bool(backend.database.read(select(tasks.c.id).where(attempt.is_current)))


@with_spare_room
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


def finish(backend: Backend, attempt: Attempt, values: Mapping[str, Any], size: int = 0) -> bool:
    """Commit the attempt's sealed blob of `size` bytes, with `values` for its dataset or job."""
    values = {**values, "blob_key": attempt.blob_key, "blob_bytes": size}
    with backend.change(attempt.user_id) as change:
        counts = _is_current(change, attempt)
        if counts and attempt.job_id:
            lifecycle.end_job(change, attempt.job_id, "succeeded", values)
        elif counts:
            lifecycle.end_dataset(change, attempt.subject_id, "ready", values)
    return counts


def suspend(backend: Backend, attempt: Attempt, stage: str = "", sizes: Sequence[int] = ()) -> bool:
    """Commit the attempt's sealed blob for its job's later tasks, and fan out to `sizes` if given.

    The last piece of a stage queues the task that carries on. The user's lock makes that happen
    exactly once.
    """
    job_id, needed = attempt.subject_id, attempt.memory_bytes
    with backend.change(attempt.user_id) as change:
        execute = change.connection.execute
        if not (task := execute(select(tasks.c.size).where(attempt.is_current)).first()):
            return False
        execute(delete(tasks).filter_by(id=attempt.id))
        parts, progress = execute(select(jobs.c.parts, jobs.c.progress).filter_by(id=job_id)).one()
        progress["done"] += task.size or 0
        values = {"parts": [*(parts or []), attempt.blob_key], "progress": progress}
        execute(update(jobs).filter_by(id=job_id), values | {"code_version": CODE_VERSION})
        if sizes:
            lifecycle.fan_out(change, attempt.user_id, job_id, stage, sizes, needed)
        elif not change.connection.scalar(select(exists().where(tasks.c.job_id == job_id))):
            lifecycle.enqueue(
                change, attempt.user_id, "prepare", memory_bytes=needed, job_id=job_id
            )
        return True


@with_spare_room
def fail(backend: Backend, attempt: Attempt, error: Notice) -> None:
    with backend.change(attempt.user_id) as change:
        if _is_current(change, attempt):
            fail_subject(change, attempt, error)


def fail_subject(change: Change, attempt: Attempt, error: Notice) -> None:
    end = lifecycle.end_job if attempt.job_id else lifecycle.end_dataset
    end(change, attempt.subject_id, "failed", {"error": error})


def discard(backend: Backend, attempt: Attempt) -> None:
    """Remove an attempt's files, unless it was committed and only the answer was lost."""
    subjects = jobs if attempt.job_id else datasets
    rows = backend.database.read(select(subjects).filter_by(id=attempt.subject_id))
    for row in rows:
        parts = [] if row["finished_at"] else row.get("parts") or []
        if attempt.blob_key in (row["blob_key"], *parts):
            return
    try:
        # With no row, its dataset or job was deleted before the attempt made its folder.
        backend.blobs.delete(attempt.blob_key if rows else attempt.subject_prefix)
    except StorageUnavailable as error:
        log.warning("Files are left for the sweeper: %s", error, extra=attempt.ids)


def length(backend: Backend) -> dict[str, int]:
    """The numbers of queued and of running tasks."""
    counts = select(tasks.c.state, func.count().label("tasks")).group_by(tasks.c.state)
    found = {row["state"]: row["tasks"] for row in backend.database.read(counts)}
    queued = found.get("queued", 0) + found.get("held", 0)
    return {"queued": queued, "running": found.get("running", 0)}


def _is_current(change: Change, attempt: Attempt) -> bool:
    return bool(change.connection.scalar(select(exists().where(attempt.is_current))))
