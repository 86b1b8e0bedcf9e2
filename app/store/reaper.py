"""Recovering the tasks that a worker or the broker has lost."""

import logging
import threading
import time

from sqlalchemy import ColumnElement, select, update

from app.specs.notices import Notice
from app.store import queue
from app.store.backend import Backend
from app.store.lifecycle import FIRST_RESEND_SECONDS
from app.store.tables import tasks

MAX_ATTEMPTS = 3
SWEEP_SECONDS = 1.0
RESEND_BATCH = 100
WORKER_LOST = Notice(
    code="worker_lost",
    message=f"The worker died or fell silent on each of {MAX_ATTEMPTS} attempts. The usual cause "
    "is too little memory: use fewer features or a larger machine.",
)

log = logging.getLogger(__name__)


def run(backend: Backend, stop: threading.Event) -> None:
    """Sweep until stopped. Any number of processes may do so at once."""
    lease = backend.settings.lease_seconds
    last_sweep = watching_since = 0.0
    while not stop.is_set():
        try:
            # After a start, an outage or a laptop's sleep, workers get a lease to show life.
            # This needs the wall clock, as the monotonic one stands still during sleep.
            if time.time() - last_sweep > SWEEP_SECONDS + lease / 2:
                watching_since = time.time()
            if time.time() - watching_since > lease:
                take_back_expired(backend)
            last_sweep = time.time()
            resend_unclaimed(backend)
        except Exception as error:
            log.warning("Could not look for lost tasks: %s", error)
        stop.wait(SWEEP_SECONDS)


def take_back_expired(backend: Backend) -> None:
    _take_back(backend, tasks.c.due_at < backend.database.now, lost=True)


def take_back_from(backend: Backend, worker: str, *, lost: bool) -> None:
    """Free the task of a worker known to have ended, without waiting for its lease."""
    _take_back(backend, tasks.c.worker == worker, lost=lost)


def _take_back(backend: Backend, condition: ColumnElement[bool], *, lost: bool) -> None:
    for task in backend.database.read(select(tasks).filter_by(state="running").where(condition)):
        attempt, losses = queue.Attempt.of(task), task["losses"] + lost
        with backend.change(attempt.user_id) as change:
            due_at = change.now + FIRST_RESEND_SECONDS
            taking = update(tasks).where(attempt.is_current, condition)
            requeued = taking.values(state="queued", worker=None, losses=losses, due_at=due_at)
            if not change.connection.execute(requeued).rowcount:
                continue
            if losses >= MAX_ATTEMPTS:
                queue.fail_subject(change, attempt, WORKER_LOST)
            else:
                change.tasks_to_send.append(attempt.id)
        if lost:
            log.warning("Lost the worker of %s (%s)", attempt.subject_prefix, attempt.stage)
        queue.discard(backend, attempt)


def resend_unclaimed(backend: Backend) -> None:
    """Send overdue tasks again, ever more rarely: the cause may be no more than a backlog."""
    now = backend.database.now
    overdue = (
        select(tasks.c.id, tasks.c.user_id, (now - tasks.c.created_at).label("age"))
        .where(tasks.c.state == "queued", tasks.c.due_at < now)
        .order_by(tasks.c.due_at)
        .limit(RESEND_BATCH)
    )
    for task in backend.database.read(overdue):
        if not backend.broker.send(task["id"]):
            return
        pause = min(task["age"], 2 * backend.settings.lease_seconds)
        with backend.database.write(task["user_id"]) as connection:
            waiting = update(tasks).filter_by(id=task["id"], state="queued")
            connection.execute(waiting.values(due_at=now + pause))
