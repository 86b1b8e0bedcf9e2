"""`jointpls serve` and `jointpls worker`."""

import gc
import logging
import os
import signal
import socket
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

from jointpls.machine import available_memory
from jointpls_app import logs
from jointpls_app.cli import greeting
from jointpls_app.cli.environment import load_settings, opened_backend
from jointpls_app.cli.processes import WorkerPool, listen
from jointpls_app.cli.terminal import CommandError, say
from jointpls_app.settings import Settings

if TYPE_CHECKING:
    from jointpls_app.store.backend import Backend

# For handing tasks back, which a frozen database or storage would never let finish.
STOP_SECONDS = 10

log = logging.getLogger(__name__)


def serve(arguments: Namespace) -> None:
    settings = load_settings(host=arguments.host, port=arguments.port, workers=arguments.workers)
    _limit_stopping()
    listener = listen(settings.host, settings.port)
    # The workers start first, to load their libraries while this process loads its own.
    with suppress(KeyboardInterrupt), listener, _pool(settings) as pool:
        run_api(settings, listener, pool)


def work(arguments: Namespace) -> None:
    settings = load_settings(workers=arguments.workers)
    if not settings.workers:
        raise CommandError("--workers must be at least 1.")
    _limit_stopping()
    with (
        suppress(KeyboardInterrupt),
        _pool(settings) as pool,
        _supervising(settings, pool) as backend,
    ):
        from jointpls_app.store.queue import reaper

        with suppress(OSError):
            say(f"Workers: {settings.workers}. Ctrl-C stops them.")
        # As the API does, so that jobs end even while no API is running.
        reaper.run(backend, threading.Event())


def run_api(settings: Settings, listener: socket.socket, pool: WorkerPool) -> None:
    gc.disable()  # Collecting during the imports frees nothing and slows the start.
    from jointpls_app.server import Server
    from jointpls_app.services import tokens

    with _supervising(settings, pool) as backend:
        token_works = tokens.admit_first_user(backend)
        server = Server(backend)
        gc.freeze()
        gc.enable()
        with suppress(OSError):  # Its log may be on the disk that is full.
            greeting.show(settings, listener, token_works=token_works)
        server.run([listener])


def _limit_stopping() -> None:
    """Uvicorn takes these signals while it runs, and raises them again once it has stopped."""

    def give_up() -> None:
        log.warning("Stopped untidily. Running tasks come back when their leases end.")
        os._exit(0)

    def stop(*_: object) -> None:
        timer = threading.Timer(STOP_SECONDS, give_up)
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    for each in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, stop)


def _pool(settings: Settings) -> WorkerPool:
    memory_bytes = settings.worker_memory_bytes or available_memory()
    return WorkerPool(settings.workers, memory_bytes, logging.INFO)


@contextmanager
def _supervising(settings: Settings, pool: WorkerPool) -> Iterator["Backend"]:
    """The backend, with the task of any worker that ends handed straight back to the queue."""
    from jointpls_app.store.queue import reaper, workers

    logs.configure(settings.log_format, pool.log_level)
    entry = workers.Pool(pool.id, pool.size, pool.memory_bytes)
    with (
        opened_backend(settings) as backend,
        workers.registered(backend, entry) if pool.size else nullcontext(),
    ):
        pool.begin_work(partial(reaper.worker_ended, backend))
        try:
            yield backend
        finally:
            pool.stop()
