"""Passes over a large matrix, a part at a time, on several cores.

BLAS's own threads serve a pass with a few vectors badly, leave elementwise work on one core, and
spin between calls. So inside `on_all_cores` BLAS runs on one thread, and the parts go to as many
Python threads as it was allowed. The parts, and so the results, do not depend on that number.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from jointpls_engine.linalg.algebra import Array, Mask

Item = TypeVar("Item")
Result = TypeVar("Result")

CACHED_CELLS = 1 << 16
PART_CELLS = 1 << 18
# A smaller matrix is not worth splitting.
LARGE_CELLS = 1 << 20
# Up to this many vectors, reading a cached part once for each beats a matrix product.
FEW_VECTORS = 4
# One thread adds up this many parts, so that few partial sums are held.
LANE_PARTS = 4
# A batch of fits may take a third of the data's cells, within these bounds; or else this share.
BATCH_CELLS, BATCH_SHARE = (1 << 23, 1 << 24), 0.08

_helpers: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("helpers", default=None)


@contextmanager
def on_all_cores() -> Iterator[None]:
    """A context or a decorator, for the engine's entry points."""
    threads = max((library.num_threads for library in _blas().lib_controllers), default=1)
    if threads == 1:
        yield
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads - 1) as pool:
        token = _helpers.set((pool, threads - 1))
        try:
            yield
        finally:
            _helpers.reset(token)


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, in threads where there are any. Calls inside `work` get none."""
    if len(items) < 2 or not (helpers := _helpers.get()):
        return [work(item) for item in items]
    pool, count = helpers
    queue, errors, results = iter(list(enumerate(items))), np.geterr(), {}

    def drain() -> None:
        with np.errstate(**errors):
            for index, item in queue:
                results[index] = work(item)

    token = _helpers.set(None)
    try:
        running = [pool.submit(drain) for _ in range(min(count, len(items) - 1))]
        drain()
    finally:
        _helpers.reset(token)
    for helper in running:
        helper.result()
    return [results[index] for index in range(len(items))]


def chunks(rows: int, columns: int, cells: int = CACHED_CELLS) -> list[slice]:
    """Runs of rows of about `cells` cells, so that temporaries stay small and in cache."""
    step = max(cells // columns, 1)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def batch_room(data_cells: int) -> int:
    """The cells that a batch may take. The larger the data, the more a shared pass saves."""
    return int(max(np.clip(data_cells / 3, *BATCH_CELLS), BATCH_SHARE * data_cells))


def each_part(work: Callable[[slice], Result], rows: int, columns: int) -> list[Result]:
    """`work` on each run of a matrix's rows."""
    # NumPy holds the GIL during operations that have up to 500 results.
    return each(work, chunks(rows, columns, max(PART_CELLS, 512 * columns)))


def product(vectors: Array, matrix: Array | Mask) -> Array:
    """`vectors` (B, k, n) times a `matrix` (n, m) that they share, or (B, n, m) one for each."""
    if matrix.ndim == 3 and len(matrix) > 1:
        return vectors @ matrix
    batch, count, size = vectors.shape
    flat, matrix = vectors.reshape(batch * count, size), matrix[0] if matrix.ndim == 3 else matrix
    if matrix.size < LARGE_CELLS:
        result = flat @ matrix
    elif size > matrix.shape[1]:
        result = _summed_over_parts(flat, matrix)
    else:
        result = _filled_by_parts(flat, matrix)
    return result.reshape(batch, count, matrix.shape[1])


def over_rows(vectors: Array, matrix: Array) -> Array:
    """`vectors` (B, k, m) times the transpose of a `matrix` (n, m) whose rows are long."""
    count, width = matrix.shape
    flat, runs = vectors.reshape(-1, width), chunks(count, width, max(LARGE_CELLS, 16 * width))
    parts = each(lambda rows: np.dot(matrix[rows], flat.T), runs)
    return np.concatenate(parts).T.reshape(*vectors.shape[:2], count)


def padded(vectors: Array) -> Array:
    """With rows of zeros added: BLAS kernels take four at a time, and are slow on a remainder."""
    if len(vectors) <= FEW_VECTORS:
        return vectors
    return np.vstack([vectors, np.zeros((-len(vectors) % 4, vectors.shape[1]))])


def times_part(vectors: Array, part: Array, out: Array | None = None) -> Array:
    """`vectors` (k, n) times a `part` (n, m) that fits in cache."""
    if len(vectors) > FEW_VECTORS:
        return np.matmul(vectors, part, out=out)
    return np.matmul(vectors[:, None], part, out=None if out is None else out[:, None])[:, 0]


def _summed_over_parts(vectors: Array, matrix: Array | Mask) -> Array:
    # Unlike matmul, dot lets go of the GIL however few its results.
    def term(rows: slice) -> Array:
        part = np.asarray(matrix[rows], dtype=np.float64)
        if len(vectors) <= FEW_VECTORS:
            return np.array([np.dot(vector, part) for vector in vectors[:, rows]])
        return np.dot(vectors[:, rows], part)

    size, width = matrix.shape
    parts = chunks(size, width, max(PART_CELLS, 8 * len(vectors) * width))
    totals = each(
        lambda lane: reduce(operator.iadd, map(term, parts[lane])),
        chunks(len(parts), 1, LANE_PARTS),
    )
    return np.sum(totals, axis=0)


def _filled_by_parts(vectors: Array, matrix: Array | Mask) -> Array:
    factor = padded(vectors)
    result = np.empty((len(factor), matrix.shape[1]))

    def work(columns: slice) -> None:
        times_part(factor, np.asarray(matrix[:, columns], dtype=np.float64), result[:, columns])

    each_part(work, *matrix.T.shape)
    return result[: len(vectors)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
