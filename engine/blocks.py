"""The raw numbers of one block in one study, and the passes over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.algebra import Array, Indices, Mask, reciprocal
from engine.errors import LARGEST_VALUE, ValuesTooLargeError

CACHED_CELLS = 1 << 16
# Centring after a product loses the digits of mean² / variance. Past this, centre before it.
DWARFING_MEAN = 1e5


@dataclass(frozen=True)
class Block:
    """Features x samples, finite, and safe to centre after a product rather than before it.

    The values are the caller's own array unless a feature has gaps or a mean that dwarfs its
    spread. Such a feature is centred, and its gaps hold zero. Since every method centres, that
    changes no result.
    """

    values: Array
    gaps: Mask | None
    sums: Array
    squares: Array

    @classmethod
    def of(cls, data: Array, *, overwrite: bool = False) -> Self:
        """From samples x features, NaN where missing. `overwrite` allows repairs in place."""
        values = np.asarray(data, dtype=np.float64).T
        with np.errstate(over="ignore", invalid="ignore"):
            sums, squares = _moments(values)
            spread = squares - sums**2 / values.shape[1]
            awkward = np.flatnonzero(~(squares <= DWARFING_MEAN * spread))
            gaps = np.zeros(values.shape, dtype=bool) if np.isnan(sums).any() else None
            if awkward.size and not overwrite:
                values = values.copy()
            for part in chunks(awkward.size, values.shape[1]):
                rows = awkward[part]
                centred, missing = _centred(values[rows])
                values[rows] = centred
                sums[rows], squares[rows] = _moments(centred)
                if gaps is not None:
                    gaps[rows] = missing
        if not np.all(squares <= LARGEST_VALUE**2 * values.shape[1]):
            raise ValuesTooLargeError
        return cls(values, gaps, sums, squares)

    @property
    def samples(self) -> int:
        return self.values.shape[1]

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Means and raw sums of squares (B, p) under `weights` (B, N), with gaps at the mean."""
        counts = weights.sum(axis=1, keepdims=True)
        if np.all(weights == 1):
            return self.sums / counts, np.tile(self.squares, (len(weights), 1))
        sums = weights @ self.values.T
        squares, absent = np.empty_like(sums), np.zeros_like(sums)
        for rows in chunks(*self.values.shape):
            squares[:, rows] = weights @ np.square(self.values[rows]).T
            if self.gaps is not None:
                absent[:, rows] = weights @ self.gaps[rows].T
        means = sums * reciprocal(counts - absent)
        return means, squares + absent * means**2

    def combine(self, weights: Array, rows: Indices | slice, fills: Array | None) -> Array:
        """(B, k, N): the features `rows` summed with `weights`; gaps count as `fills` (B, p)."""
        total = _product(weights, self.values[rows])
        if self.gaps is not None and fills is not None:
            gaps, filled = self.gaps[rows], weights * fills[:, None, rows]
            for part in chunks(*gaps.shape):
                total += _product(filled[..., part], gaps[part])
        return total

    def correlate(self, vectors: Array, fills: Array | None) -> Array:
        """(B, k, p): each feature's inner product with `vectors` (B, k, N)."""
        total = _product(vectors, self.values.T)
        if self.gaps is not None and fills is not None:
            for rows in chunks(*self.gaps.shape):
                total[..., rows] += _product(vectors, self.gaps[rows].T) * fills[:, None, rows]
        return total


def chunks(rows: int, columns: int, cells: int = CACHED_CELLS) -> Iterator[slice]:
    """Runs of rows of about `cells` cells, so that temporaries stay small and in cache."""
    step = max(cells // columns, 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def _product(vectors: Array, matrix: Array | Mask) -> Array:
    """One BLAS call for the whole batch, where matmul would make one per member."""
    batch, count, size = vectors.shape
    return (vectors.reshape(batch * count, size) @ matrix).reshape(batch, count, matrix.shape[1])


def _moments(values: Array) -> tuple[Array, Array]:
    ones = np.ones(values.shape[1])
    if values.strides[1] != values.itemsize:
        return values @ ones, np.einsum("ij,ij->i", values, values)
    sums, squares = np.empty(len(values)), np.empty(len(values))
    for rows in chunks(*values.shape):
        np.vecdot(values[rows], values[rows], out=squares[rows])
        np.matmul(values[rows], ones, out=sums[rows])
    return sums, squares


def _centred(values: Array) -> tuple[Array, Mask]:
    """Centre rows in place on their observed mean, with zero in the gaps."""
    missing = np.isnan(values)
    values[missing] = 0
    means = values.sum(axis=1) * reciprocal(values.shape[1] - missing.sum(axis=1))
    values -= means[:, None]
    values[missing] = 0
    # Differences in the last bit or two are rounding, and scaling would blow them up.
    values[np.abs(values).max(axis=1) < 1e-14 * np.abs(means)] = 0
    return values, missing
