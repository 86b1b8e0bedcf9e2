"""`?wait=`: requests sleep on the event loop, and one thread watches the database for them all."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from starlette.concurrency import run_in_threadpool

from jointpls_app.services import records
from jointpls_app.services.records import View
from jointpls_app.store.backend import Backend
from jointpls_app.store.queue import endings

LOOK_AGAIN_SECONDS = 0.5

log = logging.getLogger(__name__)


class WaitingRoom:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._waiters: dict[asyncio.Event, str] = {}
        self._closed = False

    async def wait(self, record_id: str, seconds: float, look: Callable[[], View]) -> View:
        """The view of a dataset or job, once it has ended or the time is up."""
        ended = asyncio.Event()
        # Entered before the first look, so that no ending falls between the two.
        self._waiters[ended] = record_id
        try:
            view = await run_in_threadpool(look)
            if view["finished_at"] or not seconds or self._closed:
                return view
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await ended.wait()
        finally:
            del self._waiters[ended]
        return await run_in_threadpool(look)

    def close(self) -> None:
        """Answer everyone now, so that no wait holds up a shutdown."""
        self._closed = True
        for ended in self._waiters:
            ended.set()

    def watch(self, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with closing(endings.listen(self._backend.database, LOOK_AGAIN_SECONDS)) as hints:
                    for _ in hints:
                        if stop.is_set():
                            return
                        self._wake_ended(loop)
            except Exception as error:
                log.warning("Could not watch for endings: %s", error)
                stop.wait(1)

    def _wake_ended(self, loop: asyncio.AbstractEventLoop) -> None:
        if waiters := self._waiters.copy():
            unfinished = records.unfinished(self._backend, set(waiters.values()))
            for ended, record_id in waiters.items():
                if record_id not in unfinished:
                    loop.call_soon_threadsafe(ended.set)
