"""The Celery entry: claim a task, run it, commit."""

import ctypes
import errno
import gc
import logging
import threading
import time

import pyarrow as pa
from sqlalchemy.exc import OperationalError

from app.settings import Settings
from app.specs.notices import InputError, Notice
from app.store import queue
from app.store.backend import Backend
from app.store.broker import TASK_NAME
from worker.cores import Cores
from worker.heartbeat import Heartbeat
from worker.stages import analyse, read

LONG_TASK_SECONDS = 0.25
OUT_OF_MEMORY = Notice(
    code="out_of_memory",
    message="The worker ran out of memory. Use fewer features or a larger machine.",
)
STORAGE_FULL = Notice(
    code="storage_full",
    message="The service's disk is full. Delete datasets or jobs, then try again.",
)
INTERNAL_ERROR = Notice(
    code="internal_error",
    message="This failed through a fault in the service, not in your data. "
    "The worker's log has the details under this id.",
)

log = logging.getLogger(__name__)


def consume(name: str, pool_size: int, database_ready: threading.Event) -> None:
    """Run tasks one at a time until the process is killed.

    Each worker is a whole Celery consumer, not the child of a Celery pool. So all workers start
    at once, none holds a message while it is busy, and any can be killed at any moment.
    """
    backend, cores = Backend(Settings()), Cores(pool_size)

    def deliver(task_id: str) -> None:
        start = time.monotonic()
        run_task(backend, task_id, name, cores)
        if time.monotonic() - start > LONG_TASK_SECONDS:
            _give_memory_back()

    celery = backend.broker.celery
    celery.task(name=TASK_NAME)(deliver)
    celery.set_default()
    controller = celery.WorkController(
        hostname=name,
        pool_cls="solo",
        concurrency=1,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    database_ready.wait()
    controller.start()


def run_task(backend: Backend, task_id: str, worker: str, cores: Cores) -> None:
    if (attempt := queue.claim(backend, task_id, worker)) is None:
        return
    cores.plan(**queue.length(backend))
    cores.apply()
    try:
        with Heartbeat(backend, attempt, cores) as heartbeat:
            folder = backend.blobs.create(attempt.blob_key)
            commit = (analyse if attempt.job_id else read)(backend, attempt, folder, heartbeat)
            backend.blobs.seal(attempt.blob_key)
    except OperationalError:
        # The database is away. That is no fault of the task: the reaper will hand it out again.
        raise
    except Exception as error:
        # Files first: on a full disk, that makes the room to record the failure.
        queue.discard(backend, attempt)
        if queue.still_counts(backend, attempt):
            queue.fail(backend, attempt, _notice(error, attempt))
    else:
        if not commit():
            queue.discard(backend, attempt)


def _give_memory_back() -> None:
    """Reference cycles, Arrow and glibc would all keep what a large task is done with."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _notice(error: Exception, attempt: queue.Attempt) -> Notice:
    if isinstance(error, InputError):
        return error.notice
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return STORAGE_FULL
    log.error("%s failed in stage %s", attempt.subject_prefix, attempt.stage, exc_info=error)
    return INTERNAL_ERROR
