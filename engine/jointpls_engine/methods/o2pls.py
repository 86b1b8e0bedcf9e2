"""The O2PLS family: o2pls, so2pls and go2pls (Gu et al. 2021), in OmicsPLS's variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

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
from jointpls_engine.methods.components import EXACT, JointComponent, Precision, Solution, extract
from jointpls_engine.methods.method import BatchFit, Hyperparameters, Orthogonal
from jointpls_engine.methods.penalties import Direction, Penalty, shrink
from jointpls_engine.methods.working_set import solve


@dataclass(frozen=True)
class O2plsMethod:
    """Each block's orthogonal part is filtered out, and then each is deflated on its own scores."""

    is_symmetric = True
    has_filter = True

    def start(
        self, pairs: Sequence[Pair], params: Hyperparameters, *, overwrite: bool = False
    ) -> "O2plsDeflation":
        _, filtered = _filter(pairs[0], params, overwrite=overwrite)
        return O2plsDeflation.of(filtered, params, overwrite=overwrite)

    def fit(
        self,
        pairs: Sequence[Pair],
        params: Hyperparameters,
        precision: Precision = EXACT,
        *,
        overwrite: bool = False,
    ) -> BatchFit:
        orthogonal, filtered = _filter(pairs[0], params, overwrite=overwrite)
        if not any(any(map(Penalty.shrinks, own, filtered.widths)) for own in params.penalties):
            return BatchFit(orthogonal, _dense_components(filtered, params.penalties))
        deflation = O2plsDeflation.of(filtered, params, overwrite=overwrite)
        return BatchFit(orthogonal, extract(deflation, params.penalties, precision))


def find_orthogonal(pair: Pair, joint: int, counts: Sequence[int]) -> list[Orthogonal]:
    """Each block's orthogonal part of `counts` components, beside `joint` joint ones."""
    x = y = Orthogonal.none(*pair.x.weights.shape)
    if not any(counts):
        return [x, y]
    small, (x_count, y_count) = pair.compact or pair, counts
    c = small.leading_y(joint + max(counts))
    if y_count:
        y = y._replace(scores=specific_part(small.y, c, y_count).scores)
    if x_count:
        w = unit(small.towards_x(c))
        part, u = specific_part(small.x, w, x_count), small.y.scores(c)
        # W = X'U / sigma, so the loadings X'T a - W T'T a are X' times this.
        u *= reciprocal(np.vecdot(part.joint_scores * pair.x.weights[:, None], u))[..., None]
        inner = (part.joint_scores * pair.x.weights[:, None]) @ part.joint_scores.mT
        x = Orthogonal(part.scores, part.mixing @ (part.joint_scores - inner @ u))
    return [x, y]


class SpecificPart(NamedTuple):
    scores: Array
    joint_scores: Array  # T
    mixing: Array  # turns the columns of (X - T W')'T into the loadings


def specific_part(view: View, joint_loadings: Array, count: int) -> SpecificPart:
    """X times the leading `count` left singular vectors of (X - T W')'T."""
    joint_scores = view.scores(joint_loadings)
    covariances = view.covariances(joint_scores)
    outside = covariances - (covariances @ joint_loadings.mT) @ joint_loadings
    _, values, rotation = np.linalg.svd(np.linalg.qr(outside.mT, mode="r"))
    values *= values > 1e-12 * lengths(covariances).max(axis=1, keepdims=True)
    mixing = (rotation * reciprocal(values)[..., None])[:, :count]
    return SpecificPart(view.scores(mixing @ outside), joint_scores, mixing)


def _filter(
    pair: Pair, params: Hyperparameters, *, overwrite: bool
) -> tuple[list[Orthogonal], Pair]:
    x, y = find_orthogonal(pair, len(params.penalties), params.orthogonal)
    return [x, y], pair.deflated(x.scores, y.scores, overwrite=overwrite)


def _dense_components(
    filtered: Pair, penalties: Sequence[Sequence[Penalty]]
) -> Iterator[JointComponent]:
    """For penalties that shrink nothing: the singular pairs of the filtered X'Y."""
    w, c = filtered.leading(len(penalties))
    covariances = filtered.towards_x(c), filtered.towards_y(w)
    once = np.ones((len(w), 1), dtype=np.intp)
    for index, own in enumerate(penalties):
        directions = list(map(shrink, (z[:, index, None, None] for z in covariances), own))
        yield JointComponent.scored(Solution(directions, once, once == 1), [filtered])


@dataclass(frozen=True)
class O2plsDeflation:
    """Sparse components of the filtered blocks, from sparse starts or their dense counterparts."""

    pair: Pair
    start: Array  # (B, 1, 1, p): the next component's
    dense: Array  # (B, K, p); empty if the sparse starts are enough
    params: Hyperparameters
    earlier: Sequence[Array]  # (B, k, width): each block's loadings in the components taken so far
    overwrite: bool

    @classmethod
    def of(cls, filtered: Pair, params: Hyperparameters, *, overwrite: bool) -> Self:
        none = [np.empty((len(view.weights), 0, view.width)) for view in filtered.views]
        starts, count = params.starts, len(params.penalties)
        dense = none[0] if starts and starts.dimensions >= count else filtered.leading(count)[0]
        pair = Pair(filtered.x, filtered.y, filtered.cross)
        return cls(pair, none[0], dense, params, none, overwrite)._started()

    def component(self, penalties: Sequence[Penalty], precision: Precision) -> JointComponent:
        # Y is updated first. The problem has local optima, and the order decides which is reached.
        swapped = solve([self.pair.swapped()], self.start, penalties[::-1], precision)
        directions = list(map(_orthogonal_to, swapped.directions[::-1], self.earlier))
        return JointComponent.scored(swapped._replace(directions=directions), [self.pair])

    def after(self, component: JointComponent) -> Self:
        (t,), (u,) = component.scores
        earlier = [
            np.hstack([own, direction.loadings[:, 0]])
            for own, direction in zip(self.earlier, component.directions, strict=True)
        ]
        pair = self.pair.deflated(t, u, overwrite=self.overwrite)
        return replace(self, pair=pair, earlier=earlier)._started()

    def take(self, members: Members) -> Self:
        pair, earlier = self.pair.take(members), [own[members] for own in self.earlier]
        start, dense = self.start[members], self.dense[members]
        return replace(self, pair=pair, start=start, dense=dense, earlier=earlier)

    def _started(self) -> Self:
        starts, taken = self.params.starts, self.earlier[0].shape[1]
        if starts and taken < starts.dimensions:
            return replace(self, start=starts.leading([self.pair], self.params.groups)[0])
        return replace(self, start=self.dense[:, taken, None, None])


def _orthogonal_to(direction: Direction, earlier: Array) -> Direction:
    """Remove the earlier loadings' span on the selected features alone, so that zeros stay zero.

    Where that would leave nothing, the loadings stay as they are.
    """
    shared = np.flatnonzero(earlier.any(axis=(0, 1)))
    shared = shared[direction.loadings[..., shared].any(axis=(0, 1, 2))]
    if not shared.size:
        return direction
    batch, candidates = direction.loadings.shape[:2]
    before = direction.loadings[..., shared].reshape(batch * candidates, 1, -1)
    support = 1.0 * (before[:, 0] != 0)
    span = np.repeat(earlier[..., shared], candidates, axis=0) * support[:, None]
    after = project_out(before, orthonormal_basis(span, support), support)
    # A feature shared alone with an earlier component cancels, but for rounding.
    after[np.abs(after) <= 1e-13 * np.abs(before)] = 0
    loadings = direction.loadings.copy()
    loadings[..., shared] = after.reshape(batch, candidates, 1, -1)
    emptied = lengths(loadings) <= NEGLIGIBLE
    loadings[emptied] = direction.loadings[emptied]
    return direction._replace(loadings=unit(loadings))
