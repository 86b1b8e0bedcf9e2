"""Working sets for sparse fits of wide blocks: only features near the cut can still enter.

A reported fit iterates on those once it has nearly settled, and a last round on all features
confirms that no other would have entered. Candidates in a fold need less certainty. They get a
working set after half a round, and another only if their winners came from far down in it. That
is sound only beside a narrow block: between two wide ones, it often leads to another optimum.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self, TypeVar

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.data.pairs import Pair
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.components import Precision, Solution, alternate, by_study
from jointpls_engine.methods.penalties import Direction, Penalty, shrink, sizes_and_importance

NEARLY_SETTLED = 0.03
# The working set holds this many times the groups that are kept, and some to spare.
WORKING_SET = 4
SPARE = 50
# With fewer features than this, a round costs little more than its Python.
MANY_FEATURES = 5000
NARROW = 100
MOST_WORKING_SETS = 3
# Importances this near the root, in Newton's last step, are good enough to rank by.
FOR_RANKING = 0.2

Count = TypeVar("Count", int, Indices)
Penalties = Sequence[Penalty]


class _WorkingSet(NamedTuple):
    features: Indices | slice
    groups: Indices | slice
    penalty: Penalty  # over those alone
    ranks: Indices | None  # (G,): 0 in the set's upper half, 1 in its lower, 2 outside it

    @classmethod
    def everything(cls, penalty: Penalty) -> Self:
        return cls(slice(None), slice(None), penalty, None)

    @classmethod
    def of(cls, importance: Array, penalty: Penalty) -> Self:
        """The groups that lead in any of `importance` (1, C, G)."""
        size = _working_set_size(int(penalty.counts(importance.shape[2]).max()))
        top = np.partition(importance[0], -size)[:, -size:]
        edges = top[:, :1], np.median(top, axis=1, keepdims=True)
        ranks = 2 - np.sum([(importance[0] >= edge).any(axis=0) for edge in edges], axis=0)
        chosen = np.flatnonzero(ranks < 2)
        if penalty.groups is None:
            return cls(chosen, chosen, penalty, ranks)
        owners, members = penalty.groups.expand(chosen)
        features, members = np.unique(members, return_inverse=True)
        narrow = replace(penalty, groups=Groups.from_pairs(members, owners))
        return cls(features, chosen, narrow, ranks)

    def widened(self, narrow: Direction, covariances: Array) -> Direction:
        """With zeros for all else. The `covariances` are those that it was made from."""
        if self.ranks is None:
            return narrow
        loadings = np.zeros((*narrow.loadings.shape[:3], covariances.shape[3]))
        importance = np.zeros((*narrow.importance.shape[:2], self.ranks.size))
        loadings[..., self.features] = narrow.loadings
        importance[..., self.groups] = narrow.importance
        return narrow._replace(loadings=loadings, covariances=covariances, importance=importance)


def solve(
    pairs: Sequence[Pair], y_start: Array, penalties: Penalties, precision: Precision
) -> Solution:
    """What `alternate` gives. For candidates, their `covariances` are those of an earlier round."""
    if max(widths := pairs[0].widths) <= MANY_FEATURES:
        return alternate(pairs, y_start, penalties, precision)
    shorter = [_is_short(*each).all() for each in zip(penalties, widths, strict=True)]
    if len(y_start) == 1 and not isinstance(penalties[0].keep, np.ndarray):
        if any(shorter) and min(widths) > 2:
            return _confirmed(pairs, y_start, penalties, precision, shorter)
    elif len(y_start) == 1 and uses_working_set(penalties, widths).all():
        return _candidates(pairs, y_start, penalties, precision, shorter)
    return alternate(pairs, y_start, penalties, precision)


def uses_working_set(penalties: Penalties, widths: tuple[int, int]) -> Mask:
    """The candidates that `solve` would give a working set, if alone and for one member."""
    wide = int(widths[1] > widths[0])
    # Candidates pool their sets, so each must be smaller than a lone fit's.
    return _is_short(penalties[wide], widths[wide], 1 / 4) & (widths[1 - wide] <= NARROW)


def _is_short(penalty: Penalty, width: int, share: float = 1 / 2) -> Mask:
    is_short = _working_set_size(penalty.counts(width)) < share * penalty.available(width)
    return is_short & (width > MANY_FEATURES and not penalty.outer)


def _confirmed(
    pairs: Sequence[Pair],
    y_start: Array,
    penalties: Penalties,
    precision: Precision,
    shorter: Sequence[np.bool_],
) -> Solution:
    left, settled = precision.iterations, NEARLY_SETTLED
    while settled > precision.tolerance and left > precision.iterations // 2:
        early = alternate(pairs, y_start, penalties, Precision(settled, left // 4))
        left, settled = left - early.iterations.item(), settled / 4
        y_start = early.directions[1].loadings
        x, y = (
            _WorkingSet.of(side.importance, penalty) if own else _WorkingSet.everything(penalty)
            for side, penalty, own in zip(early.directions, penalties, shorter, strict=True)
        )
        inner = alternate(
            [pair.only(x.features, y.features) for pair in pairs],
            y_start[..., y.features],
            (x.penalty, y.penalty),
            precision._replace(iterations=left - 2),
        )
        reached = y.widened(inner.directions[1], y_start).loadings
        final = alternate(pairs, reached, penalties, precision._replace(iterations=2))
        if _worst_rank((x, y), final) < 2:
            left -= inner.iterations.item()
            return final._replace(
                iterations=final.iterations + precision.iterations - left, converged=inner.converged
            )
    final = alternate(pairs, y_start, penalties, precision._replace(iterations=left))
    return final._replace(iterations=final.iterations + precision.iterations - left)


def _candidates(
    pairs: Sequence[Pair],
    y_start: Array,
    penalties: Penalties,
    precision: Precision,
    shorter: Sequence[np.bool_],
) -> Solution:
    def working_set(z: Array, side: int) -> _WorkingSet:
        if not shorter[side]:
            return _WorkingSet.everything(penalties[side])
        _, importance = sizes_and_importance(z, penalties[side], FOR_RANKING)
        return _WorkingSet.of(importance, penalties[side])

    # From a common start, candidates that keep as much of X take the same first half round.
    first: Indices | slice
    same: Indices | slice
    keeps = np.array([penalties[0].keep, *(level.keep for level in penalties[0].outer)])
    _, first, same = np.unique(keeps, axis=1, return_index=True, return_inverse=True)
    for _ in range(MOST_WORKING_SETS):
        to_x = by_study([pair.towards_x for pair in pairs], y_start)
        x = working_set(to_x, 0)
        w = shrink(to_x[..., x.features], x.penalty.only(first)).loadings
        halved = [pair.only(x.features, slice(None)) for pair in pairs]
        to_y = by_study([pair.towards_y for pair in halved], w)
        y = working_set(to_y, 1)
        inner = alternate(
            [pair.only(slice(None), y.features) for pair in halved],
            shrink(to_y[..., y.features][:, same], y.penalty).loadings,
            (x.penalty, y.penalty),
            precision._replace(iterations=precision.iterations - 1),
        )
        widened = map(_WorkingSet.widened, (x, y), inner.directions, (to_x, to_y))
        found = inner._replace(directions=list(widened))
        if not _worst_rank((x, y), found):
            break
        y_start, first, same = found.directions[1].loadings, slice(None), slice(None)
    return found


def _worst_rank(sets: Sequence[_WorkingSet], solution: Solution) -> int:
    """Among the groups that any block keeps."""
    return max(
        0 if own.ranks is None else own.ranks[direction.kept[0].any(axis=0)].max(initial=0)
        for own, direction in zip(sets, solution.directions, strict=True)
    )


def _working_set_size(keep: Count) -> Count:
    return WORKING_SET * keep + SPARE
