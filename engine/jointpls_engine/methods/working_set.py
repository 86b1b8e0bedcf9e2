"""Shortcuts for sparse fits of wide blocks: only features near the cut can still enter.

A reported fit iterates on those once it has nearly settled, and a last round on all features
confirms that no other would have entered. Candidates in a fold need less certainty. They are
shortlisted after half a round, and again only if their winners came from far down the list. That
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
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.shrinkage import Direction, shrink, sizes_and_levels

NEARLY_SETTLED = 0.03
# The shortlist holds this many times the groups that are kept, and some to spare.
SHORTLIST = 4
SPARE = 50
# With fewer features than this, a round costs little more than its Python.
MANY_FEATURES = 5000
NARROW = 100
MOST_SHORTLISTS = 3
# Exit levels this near the root, in Newton's last step, are good enough to rank by.
FOR_RANKING = 0.2

Count = TypeVar("Count", int, Indices)
Penalties = tuple[Penalty, Penalty]


class _Shortlist(NamedTuple):
    features: Indices | slice
    groups: Indices | slice
    penalty: Penalty  # over those alone
    ranks: Indices | None  # (G,): 0 in the list's upper half, 1 in its lower, 2 outside it

    @classmethod
    def everything(cls, penalty: Penalty) -> Self:
        return cls(slice(None), slice(None), penalty, None)

    @classmethod
    def of(cls, levels: Array, penalty: Penalty) -> Self:
        """The groups that lead in any of `levels` (1, C, G)."""
        size = _shortlist_size(int(penalty.counts(levels.shape[2]).max()))
        top = np.partition(levels[0], -size)[:, -size:]
        edges = top[:, :1], np.median(top, axis=1, keepdims=True)
        ranks = 2 - np.sum([(levels[0] >= edge).any(axis=0) for edge in edges], axis=0)
        chosen = np.flatnonzero(ranks < 2)
        if penalty.groups is None:
            return cls(chosen, chosen, penalty, ranks)
        owners, members = penalty.groups.expand(chosen)
        features, members = np.unique(members, return_inverse=True)
        narrow = replace(penalty, groups=Groups.from_pairs(members, owners))
        return cls(features, chosen, narrow, ranks)

    def worst_rank(self, kept: Mask) -> int:
        """Among the `kept` (1, C, G), of all groups."""
        return 0 if self.ranks is None else self.ranks[kept[0].any(axis=0)].max(initial=0)

    def widened(self, narrow: Direction, covariances: Array) -> Direction:
        """With zeros for all else. The `covariances` are those that it was made from."""
        if self.ranks is None:
            return narrow
        weights = np.zeros((*narrow.weights.shape[:3], covariances.shape[3]))
        levels = np.zeros((*narrow.levels.shape[:2], self.ranks.size))
        weights[..., self.features], levels[..., self.groups] = narrow.weights, narrow.levels
        return narrow._replace(weights=weights, covariances=covariances, levels=levels)


def solve(
    pairs: Sequence[Pair], y_start: Array, penalties: Penalties, precision: Precision
) -> Solution:
    """What `alternate` gives. For candidates, their `covariances` are those of an earlier round."""
    widths = pairs[0].x.width, pairs[0].y.width
    shorter = [_is_short(*each).all() for each in zip(penalties, widths, strict=True)]
    if len(y_start) == 1 and not isinstance(penalties[0].keep, np.ndarray):
        if any(shorter) and min(widths) > 2:
            return _confirmed(pairs, y_start, penalties, precision, shorter)
    elif len(y_start) == 1 and shortlisted(penalties, widths).all():
        return _candidates(pairs, y_start, penalties, precision, shorter)
    return alternate(pairs, y_start, penalties, precision)


def shortlisted(penalties: Penalties, widths: tuple[int, int]) -> Mask:
    """The candidates that `solve` would shortlist, if given them alone and for one member."""
    wide = int(widths[1] > widths[0])
    # Candidates pool their lists, so each must be shorter than a lone fit's.
    return _is_short(penalties[wide], widths[wide], 1 / 4) & (widths[1 - wide] <= NARROW)


def _is_short(penalty: Penalty, width: int, share: float = 1 / 2) -> Mask:
    is_short = _shortlist_size(penalty.counts(width)) < share * penalty.available(width)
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
        left, settled, y_start = left - early.iterations.item(), settled / 4, early.y.weights
        x, y = (
            _Shortlist.of(side.levels, penalty) if own else _Shortlist.everything(penalty)
            for side, penalty, own in zip(early[:2], penalties, shorter, strict=True)
        )
        inner = alternate(
            [pair.only(x.features, y.features) for pair in pairs],
            y_start[..., y.features],
            (x.penalty, y.penalty),
            precision._replace(iterations=left - 2),
        )
        reached = y.widened(inner.y, y_start).weights
        final = alternate(pairs, reached, penalties, precision._replace(iterations=2))
        if max(x.worst_rank(final.x.kept), y.worst_rank(final.y.kept)) < 2:
            left -= inner.iterations.item()
            return final._replace(
                iterations=final.iterations + precision.iterations - left,
                converged=inner.converged,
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
    def shortlist(z: Array, side: int) -> _Shortlist:
        if not shorter[side]:
            return _Shortlist.everything(penalties[side])
        return _Shortlist.of(sizes_and_levels(z, penalties[side], FOR_RANKING)[1], penalties[side])

    # From a common start, candidates that keep as much of X take the same first half round.
    first: Indices | slice
    same: Indices | slice
    keeps = np.array([penalties[0].keep, *(level.keep for level in penalties[0].outer)])
    _, first, same = np.unique(keeps, axis=1, return_index=True, return_inverse=True)
    for _ in range(MOST_SHORTLISTS):
        to_x = by_study([pair.towards_x for pair in pairs], y_start)
        x = shortlist(to_x, 0)
        w = shrink(to_x[..., x.features], x.penalty.only(first)).weights
        halved = [pair.only(x.features, slice(None)) for pair in pairs]
        to_y = by_study([pair.towards_y for pair in halved], w)
        y = shortlist(to_y, 1)
        inner = alternate(
            [pair.only(slice(None), y.features) for pair in halved],
            shrink(to_y[..., y.features][:, same], y.penalty).weights,
            (x.penalty, y.penalty),
            precision._replace(iterations=precision.iterations - 1),
        )
        found = inner._replace(x=x.widened(inner.x, to_x), y=y.widened(inner.y, to_y))
        if not (x.worst_rank(found.x.kept) or y.worst_rank(found.y.kept)):
            break
        y_start, first, same = found.y.weights, slice(None), slice(None)
    return found


def _shortlist_size(keep: Count) -> Count:
    return SHORTLIST * keep + SPARE
