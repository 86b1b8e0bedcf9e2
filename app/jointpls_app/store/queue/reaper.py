"""Recovering the tasks that a worker or the broker has lost, and ending those that cannot run."""

import logging
import signal
import threading
import time

from sqlalchemy import ColumnElement, RowMapping, or_, select

from jointpls.notices import Notice
from jointpls.request import memory
from jointpls_app.store.backend import Backend, with_spare_room
from jointpls_app.store.database import clock, tables
from jointpls_app.store.database.tables import jobs, tasks
from jointpls_app.store.queue import attempts, lifecycle, workers

MAX_ATTEMPTS = 3
# Something that keeps terminating a task's process, as a memory guard does, is no orderly stop.
MAX_TERMINATIONS = 10
CLEARLY_LARGER = 1.25
SWEEP_SECONDS = 1.0
# Machines that are started together do not join at the same instant.
SETTLING_SECONDS = 5.0
# How long a job that has begun waits for the only machine that can hold it to come back.
RETURN_LEASES = 20
FELL_SILENT = (
    "it fell silent. Its machine may have stopped, frozen, run out of memory or lost its network."
)
UNAVAILABLE = Notice(
    code="service_unavailable",
    message="The service's database or storage kept failing while this ran. That is no fault of "
    "your data. Try again once it has been repaired.",
)

log = logging.getLogger(__name__)


def run(backend: Backend, stop: threading.Event) -> None:
    """Sweep until stopped. Any number of processes may do so at once."""
    lease = backend.settings.lease_seconds
    last_sweep = watching_since = 0.0
    while not stop.is_set():
        try:
            # While the database is read-only, no worker can renew its lease.
            backend.database.check()
            clock.pull_back_future_times(backend)
            # After a start, an outage or a laptop's sleep, workers get a lease to show life.
            # This needs the wall clock, as the monotonic one stands still during sleep.
            if abs(time.time() - last_sweep) > SWEEP_SECONDS + lease / 2:
                watching_since = time.monotonic()
            if time.monotonic() - watching_since > lease:
                take_back_expired(backend)
            last_sweep = time.time()
            fail_oversized(backend)
            wake_for_unclaimed(backend)
        except Exception as error:
            last_sweep = 0.0
            log.warning("Could not look for lost tasks: %s", error)
        stop.wait(SWEEP_SECONDS)


def take_back_expired(backend: Backend) -> None:
    _take_back(backend, tasks.c.due_at < backend.database.now, FELL_SILENT)


def take_back_from(backend: Backend, worker: str, *, lost: bool) -> None:
    _take_back(backend, tasks.c.worker == worker, FELL_SILENT if lost else None)


def worker_ended(backend: Backend, worker: str, status: int | None) -> bool:
    """Settle its task without waiting for the lease, and say whether it had one.

    `status` is its exit status, or None if its launcher stopped it.
    """
    for task in _running(backend, tasks.c.worker == worker):
        if status == -signal.SIGALRM:
            attempt = attempts.Attempt.of(task)
            attempts.fail(backend, attempt, _out_of_time(backend.settings.task_seconds))
            attempts.discard(backend, attempt)
        elif status is None or (status == -signal.SIGTERM and task["attempt"] < MAX_TERMINATIONS):
            take_back_from(backend, worker, lost=False)
        else:
            _take_back(backend, tasks.c.worker == worker, _cause_of_death(status))
        return True
    return False


@with_spare_room
def postpone(backend: Backend, worker: str) -> None:
    """Put back a task that met an outage. It uses no attempt, but its patience has an end."""
    for task in _running(backend, tasks.c.worker == worker):
        attempt = attempts.Attempt.of(task)
        with backend.change(attempt.user_id) as change:
            now = change.connection.execute(select(change.now)).scalar_one()
            stalled_at = task["stalled_at"] or now
            pause = min(max(now - stalled_at, 1), backend.settings.lease_seconds)
            requeued = attempts.requeuing(attempt).values(stalled_at=stalled_at, due_at=now + pause)
            counts = change.connection.execute(requeued).rowcount
            if counts and now - stalled_at > backend.settings.task_seconds:
                attempts.fail_subject(change, attempt, UNAVAILABLE)
        attempts.discard(backend, attempt)


@with_spare_room
def fail_oversized(backend: Backend) -> None:
    """End the waiting jobs that none of the workers can hold."""
    now = backend.database.now
    largest = workers.largest_memory(now, settled_seconds=SETTLING_SECONDS).scalar_subquery()
    long_ago = now - RETURN_LEASES * backend.settings.lease_seconds
    oversized = (
        select(tasks.c.job_id, tasks.c.user_id, tasks.c.memory_bytes, largest.label("largest"))
        .join(jobs)
        .where(tasks.c.state == "queued", tasks.c.memory_bytes > largest)
        .where(or_(jobs.c.state == "queued", tasks.c.due_at < long_ago))
    )
    for task in backend.database.read(oversized):
        error = memory.too_large(task["memory_bytes"], task["largest"])
        with backend.change(task["user_id"]) as change:
            lifecycle.end_job(change, task["job_id"], "failed", {"error": error})


def wake_for_unclaimed(backend: Backend) -> None:
    """Wake every idle worker if a task is left waiting.

    Its message may have been lost, or have gone to a machine that is too small for it.
    """
    waiting = tasks.c.state == "queued", tasks.c.due_at < backend.database.now - SWEEP_SECONDS / 2
    for task in backend.database.read(select(tasks.c.id).where(*waiting).limit(1)):
        processes = sum(pool.processes for pool in workers.live_workers(backend))
        backend.broker.send(task["id"], max(1, processes - attempts.length(backend)["running"]))


def _running(backend: Backend, condition: ColumnElement[bool]) -> list[RowMapping]:
    return list(backend.database.read(select(tasks).filter_by(state="running").where(condition)))


@with_spare_room
def _take_back(backend: Backend, condition: ColumnElement[bool], loss: str | None) -> None:
    """`loss` says what became of the worker. Without one, the attempt is not counted."""
    for task in _running(backend, condition):
        attempt, losses = attempts.Attempt.of(task), task["losses"] + bool(loss)
        last_chance = bool(loss and attempt.job_id) and losses == MAX_ATTEMPTS - 1
        needed = _beyond_its_machine(backend, task) if last_chance else attempt.memory_bytes
        with backend.change(attempt.user_id) as change:
            requeued = attempts.requeuing(attempt).where(condition)
            requeued = requeued.values(losses=losses, memory_bytes=needed, due_at=change.now)
            if not change.connection.execute(requeued).rowcount:
                continue
            if loss:
                log.warning("Task lost its worker: %s", loss, extra=attempt.ids)
            else:
                log.info("Task handed back", extra=attempt.ids)
            if losses >= MAX_ATTEMPTS:
                message = f"The worker was lost on each of {losses} attempts. The last time, {loss}"
                attempts.fail_subject(change, attempt, Notice(code="worker_lost", message=message))
            else:
                change.tasks_to_send.append(attempt.id)
        attempts.discard(backend, attempt)


def _beyond_its_machine(backend: Backend, task: RowMapping) -> int:
    """The estimate may have been too low: raise it, if that leads to a clearly larger machine."""
    largest = max((pool.memory_bytes for pool in workers.live_workers(backend)), default=0)
    for pool in backend.database.read(select(tables.workers).filter_by(id=task["pool_id"])):
        if (more := round(CLEARLY_LARGER * pool["memory_bytes"])) <= largest:
            return more
    return task["memory_bytes"]


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGKILL:
        return (
            "it was killed by SIGKILL. The usual cause is too little memory: "
            "use fewer features or a larger machine."
        )
    names = {-each: each.name for each in signal.Signals}
    fate = f"was killed by {names[status]}" if status in names else f"ended with status {status}"
    return f"it {fate}. Tell whoever runs the service."


def _out_of_time(seconds: float) -> Notice:
    return Notice(
        code="time_limit",
        message=f"One task ran for longer than the limit of {seconds:,g} seconds and was stopped. "
        "Use fewer features or candidates, or ask for a higher JOINTPLS_TASK_SECONDS.",
    )
