"""Components of three blocks or more, of which the last may be an outcome.

A component maximises the sum of `link * cov(t_j, t_l)` over the pairs of blocks (Tenenhaus et al.
2014; Singh et al. 2019). A block's scores are zero where a sample lacks it, so each link rests on
the samples that have both its ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import (
    Array,
    leading_eigenpairs,
    lengths,
    orthonormal_basis,
    reciprocal,
    unit,
)
from jointpls_engine.methods.components import JointComponent, Precision
from jointpls_engine.methods.method import Hyperparameters, Orthogonal
from jointpls_engine.methods.o2pls import specific_part
from jointpls_engine.methods.penalties import Direction, Penalty, shrink
from jointpls_engine.methods.starts import Starts

# Without a sparse start, each block's leading directions are tried, and the best optimum is kept.
# A lone fit of small data can afford more of them.
FEW_STARTS, MANY_STARTS, SMALL_CELLS = 1, 6, 1 << 20
POWER_STEPS = 2
SPARE_DIRECTIONS = 4
RANKING = Precision(2e-2, 12)
CLOSE_RANKING = Precision(1e-4, 200)


@dataclass(frozen=True)
class BlockDeflation:
    """A batch of fits part of the way through their components."""

    views: Sequence[View]  # of the measured blocks, each deflated on its own scores
    present: Array  # (J, N), of those
    outcome: Array | None  # (B, q, N): what the blocks have left of it
    weights: Array  # (B, N)
    link: float
    starts: Starts | None
    taken: int = 0

    @property
    def links(self) -> Array:
        """Between all blocks, an outcome last. Those outside a sparse start take no part."""
        count = len(self.views)
        if self.outcome is None:
            part = np.ones(count)
            if self.has_sparse_start:
                assert self.starts
                part = np.array([own[self.taken].any() for own in self.starts.scores], float)
            return np.outer(part, part) * (1 - np.eye(count))
        links = np.ones((count + 1, count + 1))
        links[:count, :count] = self.link
        return links * (1 - np.eye(count + 1))

    def covariances(self, block: int, scores: Sequence[Array]) -> Array:
        """(B, C, 1, p): of a block with the others' `scores` (B, C, N), weighted by their links."""
        pull = sum(link * own for link, own in zip(self.links[block], scores, strict=True))
        assert isinstance(pull, np.ndarray)
        if self.outcome is not None and block == len(self.views):
            return ((pull * self.weights[:, None]) @ self.outcome.mT)[:, :, None]
        if not pull.any():
            return np.zeros((*pull.shape[:2], 1, self.views[block].width))
        return self.views[block].covariances(pull)[:, :, None]

    def scores(self, block: int, direction: Direction) -> Array:
        """(B, C, N), with zero where a sample lacks the block."""
        if self.outcome is not None and block == len(self.views):
            return direction.loadings[:, :, 0] @ self.outcome
        return self.views[block].scores(direction.loadings[:, :, 0]) * self.present[block]

    def start(self, penalties: Sequence[Penalty]) -> list[Array]:
        """Each block's scores (B, 1, N), from which the next component's iteration sets out."""
        batch, samples = self.weights.shape
        if self.starts and self.outcome is not None:
            return [*np.zeros((len(self.views), batch, 1, samples)), self._outcome_start()]
        if self.has_sparse_start:
            assert self.starts
            return [np.tile(own[self.taken], (batch, 1, 1)) for own in self.starts.scores]
        cells = samples * sum(view.width for view in self.views)
        is_cheap = batch == 1 and cells <= SMALL_CELLS
        count = MANY_STARTS if is_cheap else FEW_STARTS
        # In large data the widest block is spared: what it shares shows in another too.
        blocks = np.argsort([view.width for view in self.views], kind="stable")
        blocks = np.sort(blocks if cells <= SMALL_CELLS else blocks[:-1])
        tried = [self._directions(block, count) for block in blocks]
        if self.outcome is not None:
            tried += [self._outcome_start(), self.outcome[:, : count - 1]]
        common = [unit(np.hstack(tried))] * len(self.links)
        found = self.iterate(common, penalties, CLOSE_RANKING if is_cheap else RANKING)
        scores = np.array([own[0] for own in found.scores])
        objectives = np.einsum(
            "jl,jbcn,lbcn,bn->bc", self.links, scores, scores, self.weights, optimize=True
        )
        return list(scores[:, np.arange(batch), objectives.argmax(axis=1), None])

    def iterate(
        self, start: Sequence[Array], penalties: Sequence[Penalty], precision: Precision
    ) -> JointComponent:
        """Update the blocks in turn from their scores (B, C, N), until none of those moves."""
        scores, iterations = list(start), np.zeros(start[0].shape[:2], np.intp)
        # What is unlinked pulls nothing: against one outcome alone, one round is enough.
        watched = slice(-1, None) if self.outcome is not None and not self.link else slice(None)
        moving = np.ones(iterations.shape, bool)
        for _ in range(precision.iterations):
            before, directions = unit(np.array(scores[watched])), []
            for block, penalty in enumerate(penalties):
                directions.append(shrink(self.covariances(block, scores), penalty))
                scores[block] = self.scores(block, directions[-1])
            iterations += moving
            moving = (
                lengths(unit(np.array(scores[watched])) - before).max(axis=0) >= precision.tolerance
            )
            if not moving.any():
                break
        return JointComponent(directions, [[own] for own in scores], iterations, ~moving)

    def component(self, penalties: Sequence[Penalty], precision: Precision) -> JointComponent:
        return self.iterate(self.start(penalties), penalties, precision)

    def after(self, component: JointComponent) -> Self:
        """The outcome becomes the mean of its deflations on the blocks that each sample has."""
        scores = [own[0] for own in component.scores[: len(self.views)]]
        outcome = self.outcome
        if outcome is not None:
            fitted = sum(regressed(outcome, own, self.weights) for own in scores)
            outcome = outcome - fitted * reciprocal(self.present.sum(axis=0))
        views = [view.deflated(own) for view, own in zip(self.views, scores, strict=True)]
        return replace(self, views=views, outcome=outcome, taken=self.taken + 1)

    @property
    def has_sparse_start(self) -> bool:
        return self.starts is not None and self.taken < self.starts.dimensions

    def _directions(self, block: int, count: int) -> Array:
        """(B, count, N): roughly the block's principal scores, from a fixed start."""
        view = self.views[block]
        loadings = np.random.default_rng(0).standard_normal((1, min(count, view.width), view.width))
        scores = view.scores(np.tile(loadings, (len(self.weights), 1, 1)))
        for _ in range(POWER_STEPS):
            scores = view.scores(view.covariances(orthonormal_basis(scores, view.weights)))
        return orthonormal_basis(scores, view.weights) * self.present[block]

    def _outcome_start(self) -> Array:
        """(B, 1, N): the outcome's direction that the blocks' strongest features follow most."""
        outcome = self.outcome
        assert outcome is not None
        if outcome.shape[1] == 1:
            return outcome
        total = np.zeros((*outcome.shape[:2], outcome.shape[1]))
        for view in self.views:
            products = view.covariances(outcome) * reciprocal(np.sqrt(view.squares))[:, None]
            count = int(np.sqrt(view.width))
            strongest = np.argpartition(np.square(products).sum(axis=1), -count)[:, -count:]
            leading = np.take_along_axis(products, strongest[:, None], axis=2)
            total += leading @ leading.mT / count
        return leading_eigenpairs(total, 1)[1] @ outcome


def regressed(values: Array, scores: Array, weights: Array) -> Array:
    """`values` (B, q, N) as predicted from `scores` (B, k, N) that are centred under `weights`."""
    basis = orthonormal_basis(scores, weights)
    return ((values * weights[:, None]) @ basis.mT) @ basis


def consensus(scores: Array, weights: Array) -> Array:
    """(J, B, k, N) -> (B, k, N): each sample's mean over the standardised scores that it has."""
    has = scores != 0
    counts = np.vecdot(has, weights[:, None])
    spreads = np.sqrt(np.vecdot(scores**2, weights[:, None]) * reciprocal(counts))
    return np.sum(scores * reciprocal(spreads)[..., None], axis=0) * reciprocal(has.sum(axis=0))


def of_the_others(scores: Array, weights: Array) -> Array:
    """(J, B, k, N): for each block, the `consensus` of the others where it has a score itself."""
    others = (consensus(np.delete(scores, block, axis=0), weights) for block in range(len(scores)))
    return np.array(list(others)) * (scores != 0)


def start_blocks(
    views: Sequence[View],
    present: Array,
    weights: Array,
    params: Hyperparameters,
    *,
    has_outcome: bool,
    principal: Sequence[Array] = (),
) -> tuple[list[Orthogonal], BlockDeflation]:
    """All that comes before the first joint component, for `views` of all blocks.

    The filter needs each measured block's `principal` scores (k, N), times their singular values.
    """
    measured, outcome = (views[:-1], views[-1].columns()) if has_outcome else (views, None)
    orthogonal = [Orthogonal.none(*weights.shape)] * len(views)
    for block, count in enumerate(params.orthogonal):
        if count:
            others = _other_side(block, principal, outcome, params.starts, len(weights))
            size = len(params.penalties) + count
            part = _orthogonal_part(views[block], others, size, count)
            orthogonal[block] = Orthogonal(*(own * present[block] for own in part))
    filtered = [view.deflated(own.scores) for view, own in zip(measured, orthogonal, strict=False)]
    state = BlockDeflation(
        filtered, present[: len(measured)], outcome, weights, params.link, params.starts
    )
    return orthogonal, state


def _other_side(
    block: int, principal: Sequence[Array], outcome: Array | None, starts: Starts | None, batch: int
) -> Array:
    """(B, k, N): the other blocks, the outcome and the others' sparse starts, each weighing alike.

    So a narrow outcome, or a signal in few features, is not filtered out beside a wide block.
    """
    parts = [own[None] for other, own in enumerate(principal) if other != block]
    if outcome is not None:
        parts.append(outcome)
    elif starts:
        others = (own for other, own in enumerate(starts.scores) if other != block)
        parts += [score[None, None] for own in others for score in own if score.any()]
    scaled = (own * reciprocal(np.linalg.norm(own, axis=(1, 2), keepdims=True)) for own in parts)
    return np.hstack([np.broadcast_to(own, (batch, *own.shape[1:])) for own in scaled])


def _orthogonal_part(view: View, others: Array, size: int, count: int) -> Orthogonal:
    """As in O2PLS, beside the leading `size` singular vectors of X' times `others` (B, k, N)."""
    if (size := min(size, view.width - count, others.shape[1])) < count:
        return Orthogonal(*np.zeros((2, len(others), count, view.samples)))
    # Each row costs a pass, and the weak ones would not reach the leading vectors.
    others = leading_eigenpairs(others @ others.mT, size + SPARE_DIRECTIONS)[1] @ others
    products = view.covariances(others)
    values, vectors = leading_eigenpairs(products @ products.mT, size)
    mixtures = vectors * reciprocal(np.sqrt(values * (values > 1e-14 * values[:, :1])))[..., None]
    part = specific_part(view, mixtures @ products, count)
    inner = (part.joint_scores * view.weights[:, None]) @ part.joint_scores.mT
    return Orthogonal(part.scores, part.mixing @ (part.joint_scores - inner @ mixtures @ others))
