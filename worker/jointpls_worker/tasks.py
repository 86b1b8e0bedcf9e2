"""The Celery entry: on each wake-up, claim tasks, run them and commit until none is left."""

import ctypes
import gc
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa
from celery.worker.consumer import Consumer
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError

from jointpls.notices import InputError, Notice
from jointpls_app.settings import Settings
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs.storage import StorageUnavailable, disk_outages
from jointpls_app.store.full_disk import STORAGE_FULL, is_full
from jointpls_app.store.queue import attempts, reaper
from jointpls_app.store.queue.broker import TASK_NAME
from jointpls_app.store.queue.turns import next_task
from jointpls_app.store.queue.workers import Pool
from jointpls_worker.cores import Cores
from jointpls_worker.heartbeat import Heartbeat, Stopped
from jointpls_worker.stages import analyse, read

LONG_TASK_SECONDS = 0.25
RETRY_SECONDS = 0.5
RECONNECT_SECONDS = 1
# InternalError is how Postgres ends a frozen worker's session, and how a standby refuses a write.
OUTAGES = (OperationalError, InterfaceError, InternalError, StorageUnavailable)
OUT_OF_MEMORY = Notice(
    code="out_of_memory",
    message="The worker ran out of memory. Use fewer features or a larger machine.",
)
INTERNAL_ERROR = Notice(
    code="internal_error",
    message="This failed through a fault in the service, not in your data. "
    "The worker's log has the details under this id.",
)

log = logging.getLogger(__name__)


class PausingConsumer(Consumer):  # type: ignore[misc]
    """Celery's own would try a Redis that connects and then refuses five times a second."""

    def on_close(self) -> None:
        super().on_close()
        time.sleep(RECONNECT_SECONDS)


def consume(settings: Settings, name: str, pool: Pool, database_ready: threading.Event) -> None:
    """Run tasks one at a time until the process is killed.

    Each worker is a whole Celery consumer, not the child of a Celery pool. So all workers start
    at once, none holds a message while it is busy, and any can be killed at any moment.
    """
    backend, cores = Backend(settings), Cores(pool.processes)

    def wake() -> None:
        try:
            drain(backend, name, pool, cores)
        except Exception:
            # Celery would log its message. A task left running comes back when its lease ends.
            log.exception("The queue could not be worked on")

    celery = backend.broker.celery
    celery.task(name=TASK_NAME)(wake)
    celery.set_default()
    controller = celery.WorkController(
        hostname=name,
        pool_cls="solo",
        consumer_cls=PausingConsumer,
        concurrency=1,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    database_ready.wait()
    controller.start()


def drain(backend: Backend, worker: str, pool: Pool, cores: Cores) -> None:
    """Run tasks in their turn until none is waiting. An outage is sat out."""
    interrupted = False
    while True:
        try:
            if interrupted:
                # By the worker's name, as even a claim that raised may have been committed.
                reaper.postpone(backend, worker)
                interrupted = False
            if not (task_id := next_task(backend, pool)):
                return
            start = time.monotonic()
            run_task(backend, task_id, worker, cores, pool)
            if time.monotonic() - start > LONG_TASK_SECONDS:
                _give_memory_back()
        except OUTAGES as error:
            if not interrupted:
                log.warning("Waiting out an outage: %s", error, extra={"worker": worker})
            interrupted = True
            time.sleep(RETRY_SECONDS)


def run_task(
    backend: Backend, task_id: str, worker: str, cores: Cores, pool: Pool | None = None
) -> None:
    """Run a task unless another worker has it. An outage is raised, and is no fault of the task."""
    if (attempt := attempts.claim(backend, task_id, worker, pool)) is None:
        return
    log.info("Task started", extra=attempt.ids | {"worker": worker})
    start = time.monotonic()
    try:
        cores.begin(attempt.memory_bytes, **attempts.length(backend))
        with (
            _time_limit(backend.settings.task_seconds),
            Heartbeat(backend, attempt, cores) as beat,
            _storage_blamed(backend),
        ):
            folder = backend.blobs.create(attempt.blob_key)
            commit = (analyse if attempt.job_id else read)(backend, attempt, folder, beat)
            size = backend.blobs.seal(attempt.blob_key)
        seconds = time.monotonic() - start
        # Finished work is worth waiting with for as long as it would take to redo.
        counted = _persist(lambda: commit(size), max(seconds, backend.settings.lease_seconds))
    except Exception as error:
        if _is_outage(error):
            # The task may be gone when the outage ends, and no sweep touches what we hold.
            backend.blobs.abandon(attempt.blob_key)
            raise
        # Files first: on a full disk, that makes the room to record the failure.
        attempts.discard(backend, attempt)
        if attempts.still_counts(backend, attempt):
            attempts.fail(backend, attempt, _notice(error, attempt))
        else:
            log.info("Task dropped, as it no longer counts", extra=attempt.ids)
        return
    if counted:
        log.info("Task finished", extra=attempt.ids | {"seconds": round(seconds, 3)})
    else:
        log.info("Task dropped, as it no longer counts", extra=attempt.ids)
        attempts.discard(backend, attempt)


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """SIGALRM has no handler, so the system ends the process whatever it is stuck in.

    The launcher then knows the cause from the signal.
    """
    signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))  # macOS takes no more
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def _storage_blamed(backend: Backend) -> Iterator[None]:
    """A library can report a failing disk without its errno, or as damage in what it reads."""
    with disk_outages():
        try:
            yield
        except (Stopped, *OUTAGES):
            raise
        except Exception as error:
            if not isinstance(error, InputError) or isinstance(error.__cause__, OSError):
                backend.blobs.check()
            raise


def _is_outage(error: Exception) -> bool:
    return isinstance(error, OUTAGES) and not is_full(error)


def _persist(commit: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return commit()
        except OUTAGES as error:
            if is_full(error) or time.monotonic() > deadline:
                raise
            time.sleep(RETRY_SECONDS)


def _give_memory_back() -> None:
    """Reference cycles, Arrow and glibc would all keep what a large task is done with."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _notice(error: Exception, attempt: attempts.Attempt) -> Notice:
    if isinstance(error, InputError):
        return error.notice
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    if is_full(error):
        return STORAGE_FULL
    log.error("Task raised an error", exc_info=error, extra=attempt.ids)
    return INTERNAL_ERROR
