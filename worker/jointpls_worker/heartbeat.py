"""The thread beside a running task: it keeps the lease, reports progress and enforces a stop."""

import logging
import os
import threading
import time
from typing import Self

from sqlalchemy.exc import SQLAlchemyError

from jointpls.summary import Progress
from jointpls_app.store.backend import Backend
from jointpls_app.store.queue import attempts
from jointpls_worker.cores import Cores

BEAT_SECONDS = 0.2
STOP_GRACE_SECONDS = 2.0

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The task was cancelled, deleted or given to another worker."""


class Heartbeat:
    def __init__(self, backend: Backend, attempt: attempts.Attempt, cores: Cores) -> None:
        self._backend = backend
        self._attempt = attempt
        self._cores = cores
        self.progress: Progress | None = None
        self._unwanted = False
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._over.set()
        self._thread.join()

    def report(self, progress: Progress) -> None:
        """Called by the task as often as it likes: this touches memory only."""
        if self._unwanted:
            raise Stopped
        self.progress = progress
        self._cores.apply()

    def _beat(self) -> None:
        recorded, renewed_at = self.progress, time.monotonic()
        while not self._over.wait(BEAT_SECONDS):
            progress = self.progress
            due = time.monotonic() - renewed_at > self._backend.settings.lease_seconds / 4
            try:
                if due or progress != recorded:
                    counts = attempts.renew(self._backend, self._attempt, progress)
                    recorded, renewed_at = progress, time.monotonic()
                else:
                    counts = attempts.still_counts(self._backend, self._attempt)
                self._cores.plan(**attempts.length(self._backend))
            except SQLAlchemyError as error:
                log.warning("No heartbeat: %s", error, extra=self._attempt.ids)
                self._over.wait(min(1, self._backend.settings.lease_seconds / 4))
                continue
            if not counts:
                self._stop_task()

    def _stop_task(self) -> None:
        self._unwanted = True
        if self._over.wait(STOP_GRACE_SECONDS):
            return
        # Nothing else interrupts a long native call. The launcher starts a fresh worker.
        log.info("Task ended by force, as it no longer counts", extra=self._attempt.ids)
        try:
            attempts.discard(self._backend, self._attempt)
        finally:
            os._exit(0)
