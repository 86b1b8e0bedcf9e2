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
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context
from importlib import import_module
from itertools import islice
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from jointpls_engine.linalg.passes import on_all_cores

Value = TypeVar("Value")

# For each core. There may be thousands of large pieces, so only a few wait to be asked for.
PIECES_AHEAD = 2
ORPHAN_SECONDS = 0.2


def in_parallel(
    compute: Callable[[int], Value], count: int, cores: int
) -> Generator[tuple[Value, float]]:
    """Each of `count` pieces in order, with the seconds that it took."""
    if (size := min(cores, count)) <= 1:
        return (_timed(compute, number) for number in range(count))
    return _forked(compute, count, size, cores) if _can_fork() else _threaded(compute, count, size)


def _can_fork() -> bool:
    """By multiprocessing's rule, a pool's own processes have no children."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def _threaded(
    compute: Callable[[int], Value], count: int, size: int
) -> Generator[tuple[Value, float]]:
    pool, ahead = ThreadPoolExecutor(size), deque[Future[tuple[Value, float]]]()
    started = (pool.submit(_timed, compute, number) for number in range(count))
    try:
        for _ in range(count):
            ahead.extend(islice(started, PIECES_AHEAD * size - len(ahead)))
            yield ahead.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _forked(
    compute: Callable[[int], Value], count: int, size: int, cores: int
) -> Generator[tuple[Value, float]]:
    """Not on a ProcessPoolExecutor, which hangs if a process ends halfway through its answer."""
    import_module("scipy.special")  # once, and not again in each process
    with ExitStack() as stack:
        idle = [stack.enter_context(_helper(compute, cores // size)) for _ in range(size)]
        busy: dict[Any, int] = {}
        done: dict[int, tuple[Value, float] | None] = {}
        sent = 0
        for number in range(count):
            try:
                while True:
                    while idle and sent < min(count, number + PIECES_AHEAD * size):
                        busy[helper := idle.pop()] = sent
                        helper.send(sent)
                        sent += 1
                    if number in done:
                        break
                    for ready in wait(busy):
                        assert isinstance(ready, Connection)
                        done[busy.pop(ready)] = ready.recv()
                        idle.append(ready)
            except (EOFError, OSError):
                raise MemoryError("A process was killed, most likely for lack of memory.") from None
            # A piece that failed is computed again here, so its error needs no pickling.
            yield done.pop(number) or _timed(compute, number)


@contextmanager
def _helper(compute: Callable[[int], Any], threads: int) -> Iterator[Connection]:
    """A process that answers each number with that piece, or with None if it fails."""
    (ours, theirs), parent = Pipe(), os.getpid()
    # Ctrl-C reaches the whole group of processes. It stays blocked in the helper.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    child = 0
    try:
        try:
            if not (child := os.fork()):
                try:
                    # The parent's context names threads that the fork has left behind.
                    Context().run(_serve, compute, threads, theirs, parent)
                finally:
                    os._exit(0)
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield ours
    finally:
        ours.close()
        if child:
            with suppress(ProcessLookupError, ChildProcessError):  # If the program reaps its own.
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _serve(compute: Callable[[int], Any], threads: int, pipe: Connection, parent: int) -> None:
    def follow_parent() -> None:
        # Not by the end of a pipe, which any other fork of the parent would hold open.
        while os.getppid() == parent:
            time.sleep(ORPHAN_SECONDS)
        os._exit(0)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()
    with threadpool_limits(threads, "blas"), on_all_cores():
        while True:
            number = pipe.recv()
            try:
                pipe.send(_timed(compute, number))
            except Exception:
                pipe.send(None)


def _timed(compute: Callable[[int], Value], number: int) -> tuple[Value, float]:
    start = time.perf_counter()
    return compute(number), time.perf_counter() - start
