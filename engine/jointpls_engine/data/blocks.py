"""The raw numbers of one block in one study, and the passes over them."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.errors import LARGEST_VALUE, ValuesTooLargeError
from jointpls_engine.linalg.algebra import Array, Indices, Mask, lengths, reciprocal
from jointpls_engine.linalg.passes import (
    LARGE_CELLS,
    chunks,
    each,
    each_part,
    over_rows,
    padded,
    product,
    times_part,
)

# Centring after a product loses the digits of mean² / variance. Past this, centre before it.
DWARFING_MEAN = 1e5
# Filling the missing cells for one member costs about as much as this many products with them.
FILLING_COST = 48
# Scattered rows are gathered this many cells at a time, so that the copy stays in cache.
GATHERED_CELLS = 1 << 18
# Row-major data are squared this many features at a time, so that reading ahead pays.
LONG_RUN = 1 << 15


class Fills(NamedTuple):
    """What each member imputes: `loadings' scores`. The first score is all ones."""

    loadings: Array  # (B, r, p)
    scores: Array  # (B, r, N)

    def terms(self) -> Iterator[tuple[Array, Array]]:
        return zip(self.loadings.swapaxes(0, 1), self.scores.swapaxes(0, 1), strict=True)


@dataclass(frozen=True)
class RawBlock:
    """Features x samples, finite, and safe to centre after a product rather than before it.

    The values are the caller's own array unless a feature has missing values or a mean that
    dwarfs its spread. Such a feature is centred, and its missing cells hold zero. Since every
    method centres, that changes no result.
    """

    values: Array
    missing: Mask | None
    offsets: Array  # what was subtracted from each feature
    sums: Array
    squares: Array
    products: Array  # (k, p): with the vectors that it was made `against`

    @classmethod
    def of(cls, data: Array, *, against: Array | None = None, overwrite: bool = False) -> Self:
        """From samples x features, NaN where missing. `overwrite` allows repairs in place.

        Products `against` vectors (k, N) come almost free in the pass that checks the values.
        """
        values = np.asarray(data, dtype=np.float64).T
        ones = np.ones((1, len(data)))
        vectors = ones if against is None else np.vstack([ones[0], *against])
        with np.errstate(over="ignore", invalid="ignore"):
            products, squares = _first_pass(values, vectors)
            sums = products[0]
            spread = squares - sums**2 / values.shape[1]
            awkward = np.flatnonzero(~(squares <= DWARFING_MEAN * spread))
            missing = np.zeros(values.shape, dtype=bool) if np.isnan(sums).any() else None
            offsets = np.zeros(len(values))
            if awkward.size and not overwrite:
                values = values.copy()

            def repair(part: slice) -> None:
                rows = _as_run(awkward[part])
                centred, absent, offsets[rows] = _centred(values[rows])
                values[rows] = centred
                products[:, rows], squares[rows] = _first_pass(centred, vectors)
                if missing is not None:
                    missing[rows] = absent

            each(repair, chunks(awkward.size, values.shape[1]))
        if not (squares <= LARGEST_VALUE**2 * values.shape[1]).all():
            raise ValuesTooLargeError
        return cls(values, missing, offsets, sums, squares, products[1:])

    @classmethod
    def as_it_is(cls, values: Array, missing: Mask) -> Self:
        """From features x samples that already hold zero in the missing cells."""
        products, squares = _first_pass(values, np.ones((1, values.shape[1])))
        return cls(values, missing, np.zeros(len(values)), products[0], squares, products[1:])

    @property
    def samples(self) -> int:
        return self.values.shape[1]

    def mean_fills(self, weights: Array) -> Fills | None:
        """The observed means under `weights` (B, N); None if missing cells hold them already."""
        if self.missing is None or np.all(weights == 1):
            return None
        observed = weights.sum(axis=1, keepdims=True) - self.over_missing(weights[:, None])[:, 0]
        means = product(weights[:, None], self.values.T)[:, 0] * reciprocal(observed)
        return Fills(means[:, None], np.ones_like(weights)[:, None])

    def moments(self, weights: Array, fills: Fills | None) -> tuple[Array, Array]:
        """Sums and sums of squares (B, p) under `weights` (B, N)."""
        if (weights == 1).all():
            sums, squares = (one[None].repeat(len(weights), 0) for one in (self.sums, self.squares))
        else:

            def work(rows: slice) -> Array:
                part = self.values[rows].T
                return np.array([times_part(weights, part), times_part(weights, np.square(part))])

            sums, squares = np.concatenate(each_part(work, *self.values.shape), axis=2)
        if fills:
            for loadings, scores in fills.terms():
                shared = self.over_missing(fills.scores * (weights * scores)[:, None])
                sums += loadings * shared[:, 0]
                squares += loadings * (fills.loadings * shared).sum(axis=1)
        return sums, squares

    def combine(self, loadings: Array, rows: Indices | slice, fills: Fills | None) -> Array:
        """(B, k, N): the features `rows` summed with `loadings`."""
        if isinstance(rows, np.ndarray) and rows.size > max(GATHERED_CELLS // self.samples, 1):
            parts = chunks(rows.size, self.samples, GATHERED_CELLS)
            terms = (self.combine(loadings[..., part], rows[part], fills) for part in parts)
            return reduce(operator.iadd, terms)
        values = self.values[rows]
        # Runs of features are scattered in row-major data, and BLAS would be given copies.
        is_scattered = _has_long_samples(values)
        total = over_rows(loadings, values.T) if is_scattered else product(loadings, values)
        if self.missing is not None and fills:
            missing = self.missing[rows]
            for fill, scores in fills.terms():
                total += product(loadings * fill[:, None, rows], missing) * scores[:, None]
        return total

    def correlate(self, vectors: Array, fills: Fills | None) -> Array:
        """(B, k, p): each feature's inner product with `vectors` (B, k, N)."""
        if fills and vectors.shape[1] * fills.scores.shape[1] > FILLING_COST:
            return np.array([self._correlate_filled(*own, fills) for own in enumerate(vectors)])
        total = product(vectors, self.values.T)
        if fills:
            for loadings, scores in fills.terms():
                total += self.over_missing(vectors * scores[:, None]) * loadings[:, None]
        return total

    def _correlate_filled(self, member: int, vectors: Array, fills: Fills) -> Array:
        def work(rows: slice) -> Array:
            return vectors @ self.filled(rows, fills, member).T

        return np.hstack(each(work, chunks(*self.values.shape)))

    def over_missing(self, vectors: Array) -> Array:
        """(B, k, p): `vectors` (B, k, N) summed over each feature's missing cells."""
        assert self.missing is not None
        return product(vectors, self.missing.T)

    def only(self, rows: Indices) -> Self:
        missing = None if self.missing is None else self.missing[rows]
        rest = self.offsets[rows], self.sums[rows], self.squares[rows]
        return type(self)(self.values[rows], missing, *rest, self.products[:, rows])

    def filled(self, rows: slice, fills: Fills | None, member: int) -> Array:
        """Some features' values as one member sees them."""
        if self.missing is None or not fills:
            return self.values[rows]
        guesses = fills.loadings[member, :, rows].T @ fills.scores[member]
        return np.where(self.missing[rows], guesses, self.values[rows])


def _first_pass(values: Array, vectors: Array) -> tuple[Array, Array]:
    """Each row's products with `vectors`, and its sum of squares."""
    if values.strides[1] != values.itemsize:
        runs = chunks(len(values), 1, LONG_RUN)
        sums = each(lambda rows: np.einsum("ij,ij->i", values[rows], values[rows]), runs)
        return product(vectors[None], values.T)[0], np.concatenate(sums)
    factor = padded(vectors)
    products, squares = np.empty((len(factor), len(values))), np.empty(len(values))

    def work(rows: slice) -> None:
        np.vecdot(values[rows], values[rows], out=squares[rows])
        np.matmul(factor, values[rows].T, out=products[:, rows])

    each_part(work, *values.shape)
    return products[: len(vectors)], squares


def _has_long_samples(values: Array) -> bool:
    """Whether features x samples are large and wide, and lie one sample after another."""
    features, samples = values.shape
    return values.size >= LARGE_CELLS and features > samples > 1 and values.flags.f_contiguous


def _as_run(rows: Indices) -> Indices | slice:
    """Consecutive rows as a slice, so that they are worked on where they lie."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < rows.size else rows


def _centred(values: Array) -> tuple[Array, Mask, Array]:
    """Centre rows in place on their observed mean, with zero in the missing cells."""
    missing = np.isnan(values)
    places = np.nonzero(missing)
    values[places] = 0
    counts = values.shape[1] - np.bincount(places[0], minlength=len(values))
    means = values.sum(axis=1) * reciprocal(counts)
    values -= means[:, None]
    values[places] = 0
    # Differences in the last bit or two are rounding, and scaling would blow them up.
    values[lengths(values) < 1e-14 * np.abs(means) * np.sqrt(counts)] = 0
    return values, missing, means
