"""The O2PLS family: o2pls, so2pls and go2pls (Gu et al. 2021), in OmicsPLS's variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.data.pairs import Pair
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import (
    NEGLIGIBLE,
    Array,
    Members,
    lengths,
    orthonormal_basis,
    project_out,
    reciprocal,
    unit,
)
from jointpls_engine.methods.components import Component, Precision, Solution
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.shrinkage import Direction, shrink
from jointpls_engine.methods.starts import Starts
from jointpls_engine.methods.working_set import solve


class Orthogonal(NamedTuple):
    """What varies in one block but not in the other. Rows past its rank are zero."""

    x_scores: Array  # (B, count, N)
    y_scores: Array
    x_duals: Array  # like x_scores: X' times these gives the weights behind them

    @classmethod
    def none(cls, batch: int, samples: int) -> Self:
        return cls(*[np.empty((batch, 0, samples))] * 3)


def find_orthogonal(pair: Pair, joint: int, x_count: int, y_count: int) -> Orthogonal:
    """The orthogonal parts beside `joint` joint components."""
    found = Orthogonal.none(*pair.x.weights.shape)
    if not x_count and not y_count:
        return found
    small = pair.compact or pair
    c = small.leading_y(joint + max(x_count, y_count))
    if y_count:
        found = found._replace(y_scores=specific_part(small.y, c, y_count).scores)
    if x_count:
        w = unit(small.towards_x(c))
        part, u = specific_part(small.x, w, x_count), small.y.scores(c)
        # W = X'U / sigma, so the weights X'T a - W T'T a are X' times this.
        u *= reciprocal(np.vecdot(part.joint_scores * pair.x.weights[:, None], u))[..., None]
        inner = (part.joint_scores * pair.x.weights[:, None]) @ part.joint_scores.mT
        duals = part.mixing @ (part.joint_scores - inner @ u)
        found = found._replace(x_scores=part.scores, x_duals=duals)
    return found


class SpecificPart(NamedTuple):
    scores: Array
    joint_scores: Array  # T
    mixing: Array  # turns the columns of (X - T W')'T into the weights


def specific_part(view: View, joint_weights: Array, count: int) -> SpecificPart:
    """X times the leading `count` left singular vectors of (X - T W')'T."""
    joint_scores = view.scores(joint_weights)
    covariances = view.covariances(joint_scores)
    outside = covariances - (covariances @ joint_weights.mT) @ joint_weights
    _, values, rotation = np.linalg.svd(np.linalg.qr(outside.mT, mode="r"))
    values *= values > 1e-12 * lengths(covariances).max(axis=1, keepdims=True)
    mixing = (rotation * reciprocal(values)[..., None])[:, :count]
    return SpecificPart(view.scores(mixing @ outside), joint_scores, mixing)


def dense_components(
    filtered: Pair, penalties: Sequence[tuple[Penalty, Penalty]]
) -> Iterator[Component]:
    """For penalties that shrink nothing: the singular pairs of the filtered X'Y."""
    w, c = filtered.leading(len(penalties))
    towards_x, towards_y = filtered.towards_x(c), filtered.towards_y(w)
    once = np.ones((len(w), 1), dtype=np.intp)
    for index, (x_penalty, y_penalty) in enumerate(penalties):
        x = shrink(towards_x[:, index, None, None], x_penalty)
        y = shrink(towards_y[:, index, None, None], y_penalty)
        yield Component.scored(Solution(x, y, once, once == 1), [filtered])


@dataclass(frozen=True)
class O2plsPath:
    """Sparse components of the filtered blocks, from sparse starts or their dense counterparts."""

    pair: Pair
    start: Array  # (B, 1, 1, p): the next component's
    dense: Array  # (B, K, p); empty if the sparse starts are enough
    starts: Starts | None
    groups: Sequence[Groups | None]
    x_earlier: Array  # (B, k, p): the weights of the components taken so far
    y_earlier: Array
    overwrite: bool

    @classmethod
    def of(
        cls,
        filtered: Pair,
        components: int,
        starts: Starts | None,
        groups: Sequence[Groups | None],
        *,
        overwrite: bool,
    ) -> Self:
        w, c = (np.empty((len(view.weights), 0, view.width)) for view in (filtered.x, filtered.y))
        dense = (
            w if starts and len(starts.x_scores) >= components else filtered.leading(components)[0]
        )
        pair = Pair(filtered.x, filtered.y, filtered.cross)
        return cls(pair, w, dense, starts, groups, w, c, overwrite)._started()

    def component(self, x_penalty: Penalty, y_penalty: Penalty, precision: Precision) -> Component:
        # Y is updated first. The problem has local optima, and the order decides which is reached.
        swapped = solve([self.pair.swapped()], self.start, (y_penalty, x_penalty), precision)
        x, y = _orthogonal_to(swapped.y, self.x_earlier), _orthogonal_to(swapped.x, self.y_earlier)
        return Component.scored(swapped._replace(x=x, y=y), [self.pair])

    def after(self, component: Component) -> Self:
        t, u = component.x_scores[0], component.y_scores[0]
        return replace(
            self,
            pair=self.pair.deflated(t, u, overwrite=self.overwrite),
            x_earlier=np.hstack([self.x_earlier, component.x.weights[:, 0]]),
            y_earlier=np.hstack([self.y_earlier, component.y.weights[:, 0]]),
        )._started()

    def take(self, members: Members) -> Self:
        return replace(
            self,
            pair=self.pair.take(members),
            start=self.start[members],
            dense=self.dense[members],
            x_earlier=self.x_earlier[members],
            y_earlier=self.y_earlier[members],
        )

    def _started(self) -> Self:
        taken = self.x_earlier.shape[1]
        if self.starts and taken < len(self.starts.x_scores):
            start, _ = self.starts.leading([self.pair.x], [self.pair.y], self.groups)
            return replace(self, start=start)
        return replace(self, start=self.dense[:, taken, None, None])


def _orthogonal_to(direction: Direction, earlier: Array) -> Direction:
    """Remove the earlier weights' span on the selected features alone, so that zeros stay zero.

    Where that would leave nothing, the weights stay as they are.
    """
    shared = np.flatnonzero(earlier.any(axis=(0, 1)))
    shared = shared[direction.weights[..., shared].any(axis=(0, 1, 2))]
    if not shared.size:
        return direction
    batch, candidates = direction.weights.shape[:2]
    before = direction.weights[..., shared].reshape(batch * candidates, 1, -1)
    support = 1.0 * (before[:, 0] != 0)
    span = np.repeat(earlier[..., shared], candidates, axis=0) * support[:, None]
    after = project_out(before, orthonormal_basis(span, support), support)
    # A feature shared alone with an earlier component cancels, but for rounding.
    after[np.abs(after) <= 1e-13 * np.abs(before)] = 0
    weights = direction.weights.copy()
    weights[..., shared] = after.reshape(batch, candidates, 1, -1)
    emptied = lengths(weights) <= NEGLIGIBLE
    weights[emptied] = direction.weights[emptied]
    return direction._replace(weights=unit(weights))
