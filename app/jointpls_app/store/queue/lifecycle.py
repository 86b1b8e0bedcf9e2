"""How datasets and jobs move from state to state, and which tasks follow from that.

dataset: pending -> ready | failed
job:     queued -> running -> succeeded | failed | cancelled

A queued job has no task until all its datasets are ready. That task may fan a stage out to
several, and when the last of those is done, another like it carries on.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, Select, delete, insert, select, update

from jointpls.io.versions import NewerFormat
from jointpls.notices import Notice
from jointpls.request import memory
from jointpls.request.stored import dataset_spec, job_spec
from jointpls.summary import Progress
from jointpls_app.store.backend import Change
from jointpls_app.store.database.tables import datasets, job_inputs, jobs, new_id, tasks
from jointpls_app.store.queue import workers

log = logging.getLogger(__name__)


def enqueue(
    change: Change, user_id: str, stage: str, *, memory_bytes: int = 0, **subject: str
) -> None:
    """Add a task for the `dataset_id` or `job_id` given."""
    task = {"user_id": user_id, "stage": stage, "state": "queued", **subject}
    (task_id,) = _add_tasks(change, [task | {"memory_bytes": memory_bytes}])
    change.tasks_to_send.append(task_id)
    ids = {"job": subject.get("job_id"), "dataset": subject.get("dataset_id"), "task": task_id}
    log.info("Task queued", extra=ids | {"stage": stage, "user": user_id})


def fan_out(
    change: Change, user_id: str, job_id: str, stage: str, sizes: Sequence[int], memory_bytes: int
) -> None:
    """Add a task for each piece of a stage.

    They are held, and each claim releases the next. So a job has one place in the queue however
    many tasks it has: idle workers all join in, and busy ones serve the jobs in turn.
    """
    task: dict[str, Any] = {"user_id": user_id, "job_id": job_id, "stage": stage, "state": "held"}
    task["memory_bytes"] = memory_bytes
    _add_tasks(change, [task | {"piece": n, "size": size} for n, size in enumerate(sizes)])
    progress = Progress(stage=stage, done=0, total=sum(sizes))
    change.connection.execute(update(jobs).filter_by(id=job_id), {"progress": progress})
    release_next(change, job_id)


def release_next(change: Change, job_id: str) -> None:
    held = select(tasks.c.id).filter_by(job_id=job_id, state="held").order_by(tasks.c.piece)
    if task_id := change.connection.scalar(held.limit(1)):
        queued = update(tasks).values(state="queued", created_at=change.now, due_at=change.now)
        change.connection.execute(queued.filter_by(id=task_id))
        change.tasks_to_send.append(task_id)


def _add_tasks(change: Change, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    rows = [{"id": new_id(), "attempt": 0, "losses": 0, **row} for row in rows]
    times = {"created_at": change.now, "due_at": change.now}
    change.connection.execute(insert(tasks).values(times), rows)
    return [row["id"] for row in rows]


def unfinished_jobs_using(dataset_id: str) -> Select[Any]:
    return (
        select(jobs.c.id)
        .join(job_inputs)
        .where(job_inputs.c.dataset_id == dataset_id, jobs.c.finished_at.is_(None))
        .order_by(jobs.c.id)
    )


def inputs_of(job_id: str) -> Select[Any]:
    return select(datasets).join(job_inputs).filter_by(job_id=job_id).order_by(datasets.c.id)


def end_dataset(change: Change, dataset_id: str, state: str, values: Mapping[str, Any]) -> None:
    ending = update(datasets).filter_by(id=dataset_id).values(state=state, finished_at=change.now)
    change.connection.execute(ending, dict(values))
    change.connection.execute(delete(tasks).filter_by(dataset_id=dataset_id))
    change.something_ended = True
    log.info("Dataset %s", state, extra={"dataset": dataset_id, "code": _code(values)})
    for job_id in change.connection.scalars(unfinished_jobs_using(dataset_id)).all():
        _start_if_ready(change, job_id)


def start_when_ready(change: Change, job_id: str) -> None:
    """Take charge of a job that has just been added."""
    log.info("Job submitted", extra={"job": job_id})
    _start_if_ready(change, job_id)


def restart(change: Change, job_id: str, reason: str) -> None:
    """Drop a job's tasks and parts, and queue its first task. Those that are running stop."""
    log.warning("Job starts again, as %s", reason, extra={"job": job_id})
    _drop_work(change, job_id)
    progress = Progress(stage="prepare", done=0, total=1)
    afresh = {"parts": None, "code_version": None, "progress": progress}
    change.connection.execute(update(jobs).filter_by(id=job_id), afresh)
    _start_if_ready(change, job_id)


def _start_if_ready(change: Change, job_id: str) -> None:
    """Give a job its first task if all its datasets are ready; fail it if one has failed."""
    inputs = change.connection.execute(inputs_of(job_id)).all()
    if failed := [dataset for dataset in inputs if dataset.state == "failed"]:
        end_job(change, job_id, "failed", {"error": failed[0].error})
    elif all(dataset.state == "ready" for dataset in inputs):
        warnings: list[Any] = []
        for dataset in inputs:
            warnings += [warning for warning in dataset.warnings if warning not in warnings]
        if warnings:
            change.connection.execute(update(jobs).filter_by(id=job_id), {"warnings": warnings})
        job = change.connection.execute(select(jobs).filter_by(id=job_id)).one()
        try:
            needed = _memory_needed(job, inputs)
        except NewerFormat as error:
            end_job(change, job_id, "failed", {"error": error.notice})
            return
        largest = change.connection.scalar(workers.largest_memory(change.now))
        # One that has begun is left to the reaper, which waits for its machine to come back.
        if largest and needed > largest and job.state == "queued":
            end_job(change, job_id, "failed", {"error": memory.too_large(needed, largest)})
        else:
            enqueue(change, inputs[0].user_id, "prepare", memory_bytes=needed, job_id=job_id)


def _memory_needed(job: Row[Any], inputs: Sequence[Row[Any]]) -> int:
    spec = job_spec(job.spec, job.spec_version)
    outlines = {
        row.id: memory.Outline(
            dataset_spec(row.spec, row.spec_version).kind,
            row.shape or (0, 0),
            row.class_counts or {},
        )
        for row in inputs
    }
    by_place = {place: outlines[each] for place, (each, _) in spec.datasets().items()}
    return memory.estimate(spec.model_dump(), by_place)


def end_job(change: Change, job_id: str, state: str, values: Mapping[str, Any]) -> None:
    """End a job unless it has ended. Without their rows, its running tasks stop."""
    ending = update(jobs).filter_by(id=job_id, finished_at=None)
    ending = ending.values(state=state, finished_at=change.now)
    if change.connection.execute(ending, dict(values)).rowcount:
        _drop_work(change, job_id)
        log.info("Job %s", state, extra={"job": job_id, "code": _code(values)})
    change.something_ended = True


def _drop_work(change: Change, job_id: str) -> None:
    parts = change.connection.scalar(select(jobs.c.parts).filter_by(id=job_id))
    change.blobs_to_delete += parts or []
    change.connection.execute(delete(tasks).filter_by(job_id=job_id))


def _code(values: Mapping[str, Any]) -> str | None:
    """All of an error that may be logged: its message can quote the data."""
    return Notice.model_validate(values["error"]).code if values.get("error") else None
