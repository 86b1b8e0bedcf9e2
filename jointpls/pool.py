"""Computing the pieces of a stage on this machine's cores.

Tuning small data is mostly Python, which threads cannot share. So on Linux the pieces run in
forked processes, which see the data without a copy. Elsewhere system libraries do not survive a
fork, and threads serve.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import Context
from importlib import import_module
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from jointpls_engine.linalg.passes import on_all_cores

Value = TypeVar("Value")
Submit = Callable[[int], Future[tuple[Value, float]]]

# In a forked process: what it computes. A closure could not be sent to it.
_inherited: list[Callable[[int], Any]] = []


def in_parallel(
    compute: Callable[[int], Value], count: int, cores: int
) -> Generator[tuple[Value, float]]:
    """Each of `count` pieces in order, with the seconds that it took.

    Only a few are computed ahead, as there may be thousands of large ones.
    """
    size = min(cores, count)
    # A pool's own processes may not have children.
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    with (
        _forked(compute, size, cores // size)
        if can_fork and size > 1
        else _threaded(compute, size) as submit
    ):
        started, ahead = map(submit, range(count)), deque[Future[tuple[Value, float]]]()
        for _ in range(count):
            ahead.extend(islice(started, 2 * size - len(ahead)))
            yield ahead.popleft().result()


@contextmanager
def _threaded(compute: Callable[[int], Value], size: int) -> Iterator[Submit[Value]]:
    pool = ThreadPoolExecutor(size)
    try:
        yield lambda number: pool.submit(_timed, compute, number)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _forked(compute: Callable[[int], Value], size: int, threads: int) -> Iterator[Submit[Value]]:
    """The processes end as soon as the pipe closes, which it does however this one ends."""
    import_module("scipy.special")  # once, and not again in each process
    watched, held = os.pipe()
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(size, context, _adopt, (compute, threads, watched, held))
    try:
        yield lambda number: pool.submit(_inherited_piece, number)
        pool.shutdown()
    except BrokenProcessPool:
        raise MemoryError("A process was killed, most likely for lack of memory.") from None
    finally:
        os.close(held)
        os.close(watched)
        pool.shutdown(wait=False)


def _adopt(compute: Callable[[int], Any], threads: int, watched: int, held: int) -> None:
    def follow_parent() -> None:
        os.read(watched, 1)
        os._exit(0)

    def on_own_cores(number: int) -> Any:
        with threadpool_limits(threads, "blas"), on_all_cores():
            return compute(number)

    os.close(held)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()
    _inherited[:] = [on_own_cores]


def _inherited_piece(number: int) -> tuple[Any, float]:
    # The parent's context names threads that the fork has left behind.
    return Context().run(_timed, _inherited[0], number)


def _timed(compute: Callable[[int], Value], number: int) -> tuple[Value, float]:
    start = time.perf_counter()
    return compute(number), time.perf_counter() - start
