"""Two views, and their cross-product X'Y in whichever form is cheapest for their shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.algebra import (
    Array,
    Members,
    krylov_eigenpairs,
    leading_eigenpairs,
    lengths,
    reciprocal,
    unit,
)
from engine.blocks import chunks
from engine.views import View

# X'Y is formed when it is this small, or at most this share of the data.
SMALL_CROSS = 1 << 17
CROSS_SHARE = 0.25
# A batch's cross-products together may take this many cells, or this share of the data.
BATCH_CROSS = 1 << 24
BATCH_CROSS_SHARE = 0.15
# Past this many samples, N x N Gram matrices cost more than a Krylov method's passes.
MAX_GRAM_SAMPLES = 1500
# Singular values are rounding error below these shares of the first one, and of |X| |Y|.
WEAKEST_AMONG_PAIRS = 1e-7
WEAKEST_OVERALL = 1e-12


@dataclass(frozen=True)
class Pair:
    """A batch of X and Y on the same weighted samples.

    When one block is narrow, `cross` holds X'Y and the data are hardly read again. When both are
    wide, `compact` is the same problem in at most N features a side, which gives the dense
    solution. With many samples and two wide blocks there is neither, and products are passes.
    """

    x: View
    y: View
    cross: Array | None = None  # (B, p, q)
    compact: Self | None = None

    @classmethod
    def of(cls, x: View, y: View) -> Self:
        cells, data = x.width * y.width, x.samples * (x.width + y.width)
        fits = len(x.weights) == 1 or len(x.weights) * cells <= max(
            BATCH_CROSS, BATCH_CROSS_SHARE * data
        )
        if fits and cells <= max(SMALL_CROSS, CROSS_SHARE * data):
            return cls.explicit(x, y)
        if x.samples > MAX_GRAM_SAMPLES:
            return cls(x, y)
        return cls(x, y, compact=cls.explicit(x.condensed(), y.condensed()))

    @classmethod
    def explicit(cls, x: View, y: View) -> Self:
        return cls(x, y, cross=_cross(x, y))

    def swapped(self) -> Self:
        cross = None if self.cross is None else self.cross.mT
        return type(self)(self.y, self.x, cross, self.compact and self.compact.swapped())

    def take(self, members: Members) -> Self:
        """A smaller batch."""
        cross = None if self.cross is None else self.cross[members]
        compact = self.compact and self.compact.take(members)
        return type(self)(self.x.take(members), self.y.take(members), cross, compact)

    def towards_x(self, y_weights: Array) -> Array:
        """X'Y c: (B, k, q) -> (B, k, p)."""
        if self.cross is not None:
            return y_weights @ self.cross.mT
        return self.x.covariances(self.y.scores(y_weights))

    def towards_y(self, x_weights: Array) -> Array:
        """Y'X w: (B, k, p) -> (B, k, q)."""
        if self.cross is not None:
            return x_weights @ self.cross
        return self.y.covariances(self.x.scores(x_weights))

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
        if self.x.width < self.y.width:
            c, w = self.swapped().leading(count)
            return w, c
        if self.cross is not None:
            values, c = leading_eigenpairs(self.cross.mT @ self.cross, count)
        else:
            values, c = krylov_eigenpairs(
                lambda c: self.towards_y(self.towards_x(c)),
                len(self.x.weights),
                self.y.width,
                count,
            )
        overall = self.x.squares.sum(axis=1) * self.y.squares.sum(axis=1)
        floor = np.maximum(WEAKEST_AMONG_PAIRS**2 * values[:, 0], WEAKEST_OVERALL**2 * overall)
        c = c * (values > floor[:, None])[..., None]
        return unit(self.towards_x(c)), c

    def deflated(self, x_on: Array, y_on: Array) -> Self:
        """X regressed on the scores `x_on`, and Y on `y_on`; each is (B, k, N), and k may be 0."""
        x, y, cross = self.x.deflated(x_on), self.y.deflated(y_on), self.cross
        if cross is not None and x_on.size:
            cross = _less(cross, self.x, self.y, x.basis[:, -x_on.shape[1] :])
        # Scores that have left X have already left X'Y.
        if cross is not None and y_on.size and y_on is not x_on:
            cross = _less(cross, x, self.y, y.basis[:, -y_on.shape[1] :])
        return type(self)(x, y, cross, self.compact and self.compact.deflated(x_on, y_on))


def _cross(x: View, y: View) -> Array:
    """X'Y, laid out so that vectors over the wider block's features are contiguous."""
    if x.width < y.width:
        return _cross(y, x).mT
    return x.covariances(y.columns()).mT


def _less(cross: Array, x: View, y: View, directions: Array) -> Array:
    """X'Y without the part that passes through orthonormal `directions` (B, k, N)."""
    return _minus_product(cross, x.covariances(directions), y.covariances(directions))


def _minus_product(matrix: Array, left: Array, right: Array) -> Array:
    """matrix - left'right, in `_cross`'s layout and without a temporary of its size."""
    if left.shape[2] < right.shape[2]:
        return _minus_product(matrix.mT, right, left).mT
    result = np.empty_like(matrix)
    for part in chunks(left.shape[2], len(right) * right.shape[2]):
        np.subtract(matrix[:, part].mT, right.mT @ left[..., part], out=result[:, part].mT)
    return result
