"""One joint component, by the alternating iteration that all methods share."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from jointpls_engine.data.pairs import Pair, block_views
from jointpls_engine.linalg.algebra import Array, Indices, Mask, Members, lengths
from jointpls_engine.methods.penalties import Direction, Penalty, shrink


class Precision(NamedTuple):
    tolerance: float  # on the change of either block's loadings, in norm
    iterations: int


EXACT = Precision(1e-7, 1000)
# For folds and resamples, which differ from each other by far more than this.
ROUGH = Precision(5e-3, 25)
# Once steps are this short, the optimum that they lead to is settled and may be extrapolated to.
TAIL = 1e-3
LONGEST_AITKEN_STEP = 10


class Solution(NamedTuple):
    directions: Sequence[Direction]  # for each block
    iterations: Indices  # (B, C)
    converged: Mask  # (B, C)


class JointComponent(NamedTuple):
    directions: Sequence[Direction]  # for each block
    scores: Sequence[Sequence[Array]]  # (B, C, N) by block, then by study with loadings of its own
    iterations: Indices
    converged: Mask

    @classmethod
    def scored(cls, solution: Solution, pairs: Sequence[Pair]) -> Self:
        scores = [
            [view.scores(direction.loadings[:, :, study]) for study, view in enumerate(views)]
            for direction, views in zip(solution.directions, block_views(pairs), strict=True)
        ]
        return cls(solution.directions, scores, solution.iterations, solution.converged)


class Extraction(Protocol):
    """A batch of fits part of the way through their components."""

    def component(self, penalties: Sequence[Penalty], precision: Precision) -> JointComponent:
        """The next component, for each candidate of the blocks' penalties."""

    def after(self, component: JointComponent) -> Self:
        """What is left once a component (of one candidate) has been taken."""


class Deflation(Extraction, Protocol):
    """One whose members can go on apart, as the candidates of two blocks need."""

    def take(self, members: Members) -> Self: ...


def extract(
    deflation: Extraction, penalties: Sequence[Sequence[Penalty]], precision: Precision
) -> Iterator[JointComponent]:
    """A component for each row of `penalties` (K, J), worked out as it is asked for."""
    for number, own in enumerate(penalties, start=1):
        yield (component := deflation.component(own, precision))
        if number < len(penalties):
            deflation = deflation.after(component)


def alternate(
    pairs: Sequence[Pair], y_start: Array, penalties: Sequence[Penalty], precision: Precision
) -> Solution:
    """Repeat `w = shrink(X'Y c)`, then `c = shrink(Y'X w)`, from c = `y_start` (B, 1, S, q).

    There is one pair per study with its own loadings; the studies meet only inside `shrink`.
    Each member and candidate stops at its own iteration.
    """
    x_penalty, y_penalty = penalties
    w, c, last_step, ended = None, y_start, None, None
    for iteration in range(1, precision.iterations + 1):
        x = shrink(by_study([pair.towards_x for pair in pairs], c), x_penalty)
        y = shrink(by_study([pair.towards_y for pair in pairs], x.loadings), y_penalty)

        # If c has not moved at all, neither will w: one outcome or a dense fit takes one round.
        step = y.loadings - c
        moved = lengths(step).max(axis=2)
        converged = moved < 1e-13
        if w is not None and moved.min() < precision.tolerance:
            x_moved = lengths(x.loadings - w).max(axis=2)
            converged |= np.maximum(moved, x_moved) < precision.tolerance
        w, c = x.loadings, y.loadings
        if moved.size == 1 and moved < TAIL:
            c, last_step = _aitken_step(c, step, last_step)
        stopping = converged | (iteration == precision.iterations)
        if not stopping.any():
            continue
        latest = Solution((x, y), np.full(moved.shape, iteration), converged)
        if ended is None and stopping.all():
            return latest
        ended = ended or _Ended(latest)
        if not ended.record(latest, stopping):
            break
        if smaller := ended.narrow(members=pairs[0].is_light):
            rows, columns = smaller
            if rows.size < len(w):
                pairs = [pair.take(rows) for pair in pairs]
            x_penalty, y_penalty = x_penalty.only(columns), y_penalty.only(columns)
            w, c = w[np.ix_(rows, columns)], c[np.ix_(rows, columns)]
    assert ended
    return ended.solution


class _Ended:
    """The answers of those that have stopped, and the rectangle of those still being iterated."""

    def __init__(self, like: Solution) -> None:
        shape = like.converged.shape
        directions = [
            Direction._make(np.empty(shape + array.shape[2:]) for array in direction)
            for direction in like.directions
        ]
        self.solution = Solution(directions, np.empty(shape, np.intp), np.empty(shape, bool))
        self._members, self._candidates = np.arange(shape[0]), np.arange(shape[1])
        self._pending = np.ones(shape, dtype=bool)

    def record(self, latest: Solution, stopping: Mask) -> bool:
        """Returns whether any are left."""
        rows, columns = np.nonzero(self._pending & stopping)
        places = self._members[rows], self._candidates[columns]
        for kept, new in zip(_arrays(self.solution), _arrays(latest), strict=True):
            kept[places] = new[rows, columns % new.shape[1]]  # candidates may share an array
        self._pending &= ~stopping
        return bool(self._pending.any())

    def narrow(self, *, members: bool) -> tuple[Indices, Indices] | None:
        """The rows and columns to go on with, once dropping the rest is worth a copy."""
        rows = np.flatnonzero(self._pending.any(axis=1) | (not members))
        columns = np.flatnonzero(self._pending.any(axis=0))
        if rows.size * columns.size > 0.8 * self._pending.size:
            return None
        self._members, self._candidates = self._members[rows], self._candidates[columns]
        self._pending = self._pending[np.ix_(rows, columns)]
        return rows, columns


def by_study(products: Sequence[Callable[[Array], Array]], loadings: Array) -> Array:
    """Each study's product with its own `loadings` (B, C, S, width)."""
    parts = [product(loadings[:, :, study]) for study, product in enumerate(products)]
    return parts[0][:, :, None] if len(parts) == 1 else np.stack(parts, axis=2)


def _aitken_step(c: Array, step: Array, last_step: Array | None) -> tuple[Array, Array | None]:
    """Where the steps have become a geometric series, go to its sum (Aitken's extrapolation)."""
    if last_step is not None and (before := float(np.vdot(last_step, last_step))):
        ratio = float(np.vdot(step, last_step)) / before
        in_line = ratio**2 * before > 0.98 * np.vdot(step, step)
        if in_line and 0.3 < ratio < 1:
            return c + min(ratio / (1 - ratio), LONGEST_AITKEN_STEP) * step, None
    return c, step


def _arrays(solution: Solution) -> list[NDArray[Any]]:
    return [*chain(*solution.directions), solution.iterations, solution.converged]
