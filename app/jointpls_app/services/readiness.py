"""Whether the database, the broker and the storage take writes, found out even if one hangs."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from jointpls_app.store.backend import Backend
from jointpls_app.store.queue.workers import LivePool, live_workers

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
