"""Two views, and their cross-product X'Y in whichever form is cheapest for their shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointpls_engine.constants import MAX_GRAM_SAMPLES
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import (
    Array,
    Indices,
    Members,
    krylov_eigenpairs,
    leading_eigenpairs,
    lengths,
    reciprocal,
    unit,
)
from jointpls_engine.linalg.passes import chunks, each_part, product

# X'Y is formed when it is this small, or at most this share of the data.
SMALL_CROSS = 1 << 17
CROSS_SHARE = 0.25
# A batch's cross-products or Gram matrices may take this many cells, or this share of the data.
BATCH_CROSS = 1 << 24
BATCH_CROSS_SHARE = 0.3
# However large they are, the usual folds keep their Gram matrices, which every candidate needs.
FEW_MEMBERS = 5
# Standardised copies of a narrow block are made this many cells at a time.
COPIED_CELLS = 1 << 21
# The vectors that a Krylov method typically holds.
KRYLOV_VECTORS = 500
LIGHT_CROSS = 1 << 21
# A pass over X is worth avoiding when X is this many times wider than Y, and than it is long.
WIDER = 20
# Singular values are rounding error below these shares of the first one, and of |X| |Y|.
WEAKEST_AMONG_PAIRS = 1e-7
WEAKEST_OVERALL = 1e-12


@dataclass(frozen=True)
class Pair:
    """A batch of X and Y on the same weighted samples.

    When one block is narrow, `cross` holds X'Y and the data are hardly read again. When both are
    wide, `compact` is the same problem in at most N features a side, which gives the dense
    solution. With many samples and two wide blocks, or too many members, there is neither, and
    products are passes.
    """

    x: View
    y: View
    cross: Array | None = None  # (B, p, q)
    compact: Self | None = None

    @classmethod
    def of(cls, x: View, y: View) -> Self:
        if cross_pays(x.samples, x.width, y.width, len(x.weights)):
            return cls.explicit(x, y)
        if x.samples > MAX_GRAM_SAMPLES or len(_affordable(x, y)) > 1:
            return cls(x, y)
        return cls(x, y, compact=cls.explicit(x.condensed(), y.condensed()))

    @classmethod
    def explicit(cls, x: View, y: View) -> Self:
        return cls(x, y, cross=_cross(x, y))

    @property
    def views(self) -> tuple[View, View]:
        return self.x, self.y

    @property
    def widths(self) -> tuple[int, int]:
        return self.x.width, self.y.width

    def swapped(self) -> Self:
        cross = None if self.cross is None else self.cross.mT
        return type(self)(self.y, self.x, cross, self.compact and self.compact.swapped())

    def take(self, members: Members) -> Self:
        """A smaller batch."""
        cross = None if self.cross is None else self.cross[members]
        compact = self.compact and self.compact.take(members)
        return type(self)(self.x.take(members), self.y.take(members), cross, compact)

    @property
    def is_light(self) -> bool:
        """Whether `take` copies little enough to be used freely."""
        return self.cross is None or self.cross.size <= LIGHT_CROSS

    def only(self, x_features: Indices | slice, y_features: Indices | slice) -> Self:
        """Some of the features, for `towards_x` and `towards_y`. A slice stands for all."""
        if self.cross is not None:
            return type(self)(self.x, self.y, self.cross[:, x_features][..., y_features])
        x, y = (
            view if isinstance(features, slice) else view.only(features)
            for view, features in ((self.x, x_features), (self.y, y_features))
        )
        return type(self)(x, y)

    def x_covariances(self, scores: Array) -> Array:
        """X' times `scores` (B, k, N). Scores made of a narrow Y need no pass over X."""
        if self.cross is None or self.x.width < WIDER * max(self.y.width, self.x.samples):
            return self.x.covariances(scores)
        root, columns = np.sqrt(self.y.weights)[:, None], self.y.columns()
        factors = reciprocal(lengths(columns * root))[:, None]
        solver = np.linalg.pinv(columns * root * factors.mT, rtol=1e-6)
        loadings = (scores * root) @ solver * factors
        residuals = lengths((scores - loadings @ columns) * root)
        outside = (residuals > 1e-13 * lengths(scores * root)).any(axis=0)
        if outside.all():
            return self.x.covariances(scores)
        covariances = self.towards_x(loadings)
        if outside.any():
            covariances[:, outside] = self.x.covariances(scores[:, outside])
        return covariances

    def towards_x(self, y_loadings: Array) -> Array:
        """X'Y c: (B, k, q) -> (B, k, p)."""
        if self.cross is not None:
            return _times(y_loadings, self.cross.mT)
        return self.x.covariances(self.y.scores(y_loadings))

    def towards_y(self, x_loadings: Array) -> Array:
        """Y'X w: (B, k, p) -> (B, k, q)."""
        if self.cross is not None:
            return _times(x_loadings, self.cross)
        return self.y.covariances(self.x.scores(x_loadings))

    def leading(self, count: int) -> tuple[Array, Array]:
        """The leading singular vectors of X'Y, (B, count, p) and (B, count, q); 0 past its rank."""
        if small := self.compact:
            w, c = small.leading(count)
            t, u = small.x.scores(w), small.y.scores(c)
            per_strength = reciprocal(np.vecdot(t * self.x.weights[:, None], u))[..., None]
            w, c = self.x.covariances(u * per_strength), self.y.covariances(t * per_strength)
            # A pair that exists only in the compact form's rounding comes back far too short.
            real = (np.minimum(lengths(w), lengths(c)) > 0.5)[..., None]
            return unit(w) * real, unit(c) * real
        if self._is_formed_in_runs:
            runs = _affordable(self.x, self.y)
            parts = [self.of(self.x.take(run), self.y.take(run)).leading(count) for run in runs]
            w, c = map(np.concatenate, zip(*parts, strict=True))
            return w, c
        if self.x.width < self.y.width:
            c, w = self.swapped().leading(count)
            return w, c
        c = self.leading_y(count)
        return unit(self.towards_x(c)), c

    def leading_y(self, count: int) -> Array:
        """`leading`, for Y alone. That saves a product where Y is the narrower block."""
        if self.compact or self.x.width < self.y.width or self._is_formed_in_runs:
            return self.leading(count)[1]
        if self.cross is not None:
            values, c = leading_eigenpairs(product(self.cross.mT, self.cross), count)
        else:
            values, c = krylov_eigenpairs(
                lambda c: self.towards_y(self.towards_x(c)),
                len(self.x.weights),
                self.y.width,
                count,
            )
        overall = self.x.squares.sum(axis=1) * self.y.squares.sum(axis=1)
        floor = np.maximum(WEAKEST_AMONG_PAIRS**2 * values[:, 0], WEAKEST_OVERALL**2 * overall)
        return c * (values > floor[:, None])[..., None]

    def deflated(self, x_on: Array, y_on: Array, *, overwrite: bool = False) -> Self:
        """X regressed on the scores `x_on`, and Y on `y_on`; each is (B, k, N), and k may be 0.

        `overwrite` saves a copy of X'Y, and leaves this pair unusable.
        """
        pair = self
        if x_on.size:
            x = pair.x.deflated(x_on)
            cross = pair._cross_without(x.basis[:, -x_on.shape[1] :], overwrite)
            pair = type(self)(x, pair.y, cross)
        if y_on.size:
            y = pair.y.deflated(y_on)
            # Scores that have left X have already left X'Y.
            new = y.basis[:, -y_on.shape[1] :]
            cross = pair.cross if y_on is x_on else pair._cross_without(new, overwrite)
            pair = type(self)(pair.x, y, cross)
        return replace(pair, compact=self.compact and self.compact.deflated(x_on, y_on))

    @property
    def _is_formed_in_runs(self) -> bool:
        """Whether it has neither form only because all members' would not fit at once."""
        if self.cross is not None or self.compact:
            return False
        return self.x.samples <= MAX_GRAM_SAMPLES or len(_affordable(self.x, self.y)) > 1

    def _cross_without(self, directions: Array, overwrite: bool) -> Array | None:
        """X'Y less the part that passes through orthonormal `directions` (B, k, N)."""
        if self.cross is None:
            return None
        left, right = self.x_covariances(directions), self.swapped().x_covariances(directions)
        result = self.cross if overwrite else np.empty_like(self.cross)
        _subtract_product(self.cross, left, right, result)
        return result


def block_views(pairs: Sequence[Pair]) -> list[Sequence[View]]:
    """From a pair for each study to each block's views."""
    return list(zip(*(pair.views for pair in pairs), strict=True))


def cross_pays(samples: int, p: int, q: int, batch: int = 1) -> bool:
    """Whether to form X'Y (p, q) for each member of a batch."""
    fits = batch == 1 or batch * p * q <= _room(samples, p, q)
    return fits and p * q <= max(SMALL_CROSS, CROSS_SHARE * samples * (p + q))


def held_cells(samples: int, p: int, q: int) -> int:
    """What one member of a pair holds at most, beyond its views."""
    if cross_pays(samples, p, q):
        return p * q
    return 4 * samples**2 if samples <= MAX_GRAM_SAMPLES else KRYLOV_VECTORS * min(p, q)


def _room(samples: int, p: int, q: int) -> int:
    return max(BATCH_CROSS, int(BATCH_CROSS_SHARE * samples * (p + q)))


def _affordable(x: View, y: View) -> list[slice]:
    """The runs of members that can be held at once."""
    cells = held_cells(*(shape := (x.samples, x.width, y.width)))
    return chunks(len(x.weights), cells, max(_room(*shape), FEW_MEMBERS * cells))


def _cross(x: View, y: View) -> Array:
    """X'Y, laid out so that vectors over the wider block's features are contiguous."""
    if x.width < y.width:
        return _cross(y, x).mT
    runs = chunks(len(x.weights), y.width * y.samples, max(COPIED_CELLS, x.width * x.samples // 20))
    if len(runs) == 1:
        return x.covariances(y.columns()).mT
    cross = np.empty((len(x.weights), y.width, x.width))
    for run in runs:
        cross[run] = x.take(run).covariances(y.take(run).columns())
    return cross.mT


def _times(loadings: Array, cross: Array) -> Array:
    """Sparse loadings need only a few rows of a long X'Y."""
    if cross.shape[1] > WIDER * cross.shape[2] and cross.size > SMALL_CROSS:
        used = np.flatnonzero((loadings != 0).any(axis=(0, 1)))
        if WIDER * used.size < cross.shape[1]:
            return loadings[..., used] @ cross[:, used]
    return product(loadings, cross)


def _subtract_product(matrix: Array, left: Array, right: Array, result: Array) -> None:
    """result = matrix - left'right, without a temporary of that size."""
    if left.shape[2] < right.shape[2]:
        return _subtract_product(matrix.mT, right, left, result.mT)
    # matmul does not use BLAS for an outer product.
    multiply = np.multiply if left.shape[1] == 1 else np.matmul

    def work(part: slice) -> None:
        np.subtract(matrix[:, part].mT, multiply(right.mT, left[..., part]), out=result[:, part].mT)

    each_part(work, left.shape[2], len(right) * right.shape[2])
    return None
