"""One joint component: the alternating iteration that both families share, and the sign rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from engine.algebra import Array, Indices, Mask, lengths
from engine.pairs import Pair
from engine.shrinkage import TIE, Penalty, shrink

TOLERANCE = 1e-7
MAX_ITERATIONS = 1000


class Direction(NamedTuple):
    """One block's half of a component, over a batch."""

    weights: Array  # (B, S, p): the loadings of the papers
    covariances: Array  # (B, S, p): what they were shrunk from
    levels: Array  # (B, G): each group's importance
    kept: Mask  # (B, G)

    @classmethod
    def shrunk_from(cls, covariances: Array, penalty: Penalty) -> Self:
        weights, levels, kept = shrink(covariances, penalty)
        return cls(weights, covariances, levels, kept)

    def signed(self, signs: Array) -> Self:
        """Multiplied by `signs` (B, S)."""
        if np.all(signs == 1):
            return self
        signs = signs[..., None]
        return self._replace(weights=self.weights * signs, covariances=self.covariances * signs)


class Solution(NamedTuple):
    x: Direction
    y: Direction
    iterations: Indices  # (B,)
    converged: Mask  # (B,)


@dataclass(frozen=True)
class Component:
    x: Direction
    y: Direction
    iterations: Indices
    converged: Mask
    x_scores: Sequence[Array]  # (B, 1, N) for each study that has its own loadings
    y_scores: Sequence[Array]

    @classmethod
    def scored(cls, solution: Solution, pairs: Sequence[Pair]) -> Self:
        x, y = solution.x.weights, solution.y.weights
        t = [pair.x.scores(x[:, study, None]) for study, pair in enumerate(pairs)]
        u = [pair.y.scores(y[:, study, None]) for study, pair in enumerate(pairs)]
        return cls(*solution, t, u)._oriented(pairs)

    def _oriented(self, pairs: Sequence[Pair]) -> Self:
        """Make the largest X loading positive, and cov(t, u) too.

        With a loading per study, the largest Y loading is made positive instead, so that opposite
        effects show as opposite X loadings.
        """
        scores = zip(pairs, self.x_scores, self.y_scores, strict=True)
        covariances = np.hstack(
            [np.vecdot(t * pair.x.weights[:, None], u) for pair, t, u in scores]
        )
        agree = np.where(covariances < 0, -1.0, 1.0)
        if len(pairs) > 1:
            x_signs = _first_largest_sign(self.y.weights) * agree
        else:
            x_signs = largest_sign(self.x.weights)
        y_signs = x_signs * agree
        return replace(
            self,
            x=self.x.signed(x_signs),
            y=self.y.signed(y_signs),
            x_scores=[t * x_signs[:, study, None, None] for study, t in enumerate(self.x_scores)],
            y_scores=[u * y_signs[:, study, None, None] for study, u in enumerate(self.y_scores)],
        )


def alternate(
    pairs: Sequence[Pair], y_start: Array, x_penalty: Penalty, y_penalty: Penalty
) -> Solution:
    """Repeat `w = shrink(X'Y c)`, then `c = shrink(Y'X w)`, from c = `y_start` (B, S, q).

    There is one pair per study with its own loadings; the studies meet only inside `shrink`.
    Each member of the batch stops at its own iteration, whatever the others do.
    """
    members = np.arange(len(y_start))
    pending = np.ones(len(members), dtype=bool)
    w, c, result = None, y_start, None
    for iteration in range(1, MAX_ITERATIONS + 1):
        towards_x = [pair.towards_x(c[:, study, None]) for study, pair in enumerate(pairs)]
        x = Direction.shrunk_from(_side_by_side(towards_x), x_penalty)
        towards_y = [pair.towards_y(x.weights[:, study, None]) for study, pair in enumerate(pairs)]
        y = Direction.shrunk_from(_side_by_side(towards_y), y_penalty)

        # If c has not moved at all, neither will w: one outcome or a dense fit takes one round.
        moved = _distance(y.weights, c)
        converged = moved < 1e-13
        if w is not None and np.any(moved < TOLERANCE):
            converged |= np.maximum(moved, _distance(x.weights, w)) < TOLERANCE
        w, c = x.weights, y.weights
        ending = pending & (converged | (iteration == MAX_ITERATIONS))
        if not ending.any():
            continue
        latest = Solution(x, y, np.full(len(members), iteration), converged)
        if result is None:
            result = latest
        else:
            for kept, new in zip(_arrays(result), _arrays(latest), strict=True):
                kept[members[ending]] = new[ending]
        pending &= ~ending
        if not pending.any():
            break
        if pending.mean() <= 0.75:  # dropping members costs a copy, so wait until it pays
            left = np.flatnonzero(pending)
            pairs = [pair.take(left) for pair in pairs]
            w, c, members, pending = w[left], c[left], members[left], pending[left]
    assert result is not None
    return result


def largest_sign(vectors: Array) -> Array:
    """The sign (B, k) of each vector's largest entry; between opposite ties, that of its skew."""
    high, low = vectors.max(axis=-1), vectors.min(axis=-1)
    signs = np.where(high < -low, -1.0, 1.0)
    tied = np.abs(high + low) <= TIE * high
    if tied.any():
        skew = (vectors**3).sum(axis=-1)
        fallback = np.where(np.abs(skew) > TIE, np.sign(skew), _first_largest_sign(vectors))
        signs[tied] = fallback[tied]
    return signs


def _first_largest_sign(vectors: Array) -> Array:
    sizes = np.abs(vectors)
    first = np.argmax(sizes * (1 + TIE) >= sizes.max(axis=-1, keepdims=True), axis=-1)
    return np.where(np.take_along_axis(vectors, first[..., None], axis=-1)[..., 0] < 0, -1.0, 1.0)


def _side_by_side(by_study: Sequence[Array]) -> Array:
    return by_study[0] if len(by_study) == 1 else np.concatenate(by_study, axis=1)


def _distance(new: Array, old: Array) -> Array:
    return lengths(new - old).max(axis=1)


def _arrays(solution: Solution) -> list[Array | Mask | Indices]:
    return [*solution.x, *solution.y, solution.iterations, solution.converged]
