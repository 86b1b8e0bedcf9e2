"""The scores that each block's genes are tested against, and each component's own test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jointpls_engine.association.significance import normal_p, normal_z
from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import View
from jointpls_engine.inference import FOLD_INFLATION
from jointpls_engine.inference.scores import overlap_p, span, spikes
from jointpls_engine.inference.strata import ABSENT, NullModel
from jointpls_engine.linalg.algebra import Array, Mask, lengths, reciprocal, unit
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.components import JointComponent
from jointpls_engine.methods.fitting import Data, Fitted
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.multiblock import of_the_others
from jointpls_engine.methods.signs import shared_direction
from jointpls_engine.methods.starts import sparse_or_dense, supported_loadings, supported_score
from jointpls_engine.selection.refits import Refits, refit
from jointpls_engine.selection.resampling import Folds


class TestedComponents(NamedTuple):
    p_values: Array  # (K,)
    # (K, N) for each block: what the other's genes are tested against. Empty beside an outcome.
    scores: Sequence[Array]
    spikes: Mask  # (K, N): samples that a component rests on, and fails without
    contrasts: Mask  # (K,): those with a contrast of the outcome's classes to themselves


@on_all_cores()
def held_out_scores(
    data: Data, params: Hyperparameters, folds: Folds, loadings: Sequence[Array]
) -> Array:
    """(J, K, N): each sample's scores in each block, summed over the folds that hold it out.

    A fold's loadings go to all features that follow the other side's score there. How many the
    model keeps is the noisiest thing that tuning decides, and the lists should not depend on it.
    """

    def digest(refits: Refits) -> Array:
        def matched(by_component: Sequence[Array], study: int) -> Array:
            return np.hstack(by_component)[refits.places] * refits.signs[..., study, None]

        own = folds.take(refits.members)
        sides, studies = [], range(len(refits.views[0]))
        for block, groups in enumerate(params.groups):
            orthogonal = refits.orthogonal[block].scores
            views = [view.deflated(orthogonal) for view in refits.views[block]]
            others = [_other_side(data, each, block, own.weights) for each in refits.components]
            targets = [matched([each[study] for each in others], study) for study in studies]
            loadings, _ = supported_loadings(views, targets, groups)
            fitted = [each.directions[block].loadings for each in refits.components]
            fitted_loadings = np.hstack(fitted)[refits.places] * refits.signs[..., None]
            loadings = sparse_or_dense(loadings, fitted_loadings)
            sides.append(np.dstack([views[n].scores(loadings[:, :, n]) for n in studies]))
        scores = np.stack(sides, axis=1) * data.presence[:, None]
        scores *= reciprocal(lengths(scores * own.weights[:, None, None]))[..., None]
        return np.sum(scores * own.tests[:, None, None], axis=0)

    return np.sum(refit(data, params, folds.weights, loadings, digest), axis=0)


def _other_side(
    data: Data, component: JointComponent, block: int, weights: Array
) -> Sequence[Array]:
    """By study, the scores (B, 1, N) that a block is to follow."""
    if not data.is_multiblock:
        return component.scores[1 - block]
    if data.has_outcome and block < data.measured:
        return component.scores[-1]
    return [of_the_others(np.array(component.scores)[:, 0], weights)[block]]


def between_blocks(
    view: View, null: NullModel, held_out: Array, dimensions: Array
) -> TestedComponents:
    """From the `held_out` scores (2, K, N), and the p-values of the shared `dimensions`.

    A component passes if the blocks share one more dimension than have passed, and its own scores
    are related on held-out samples. Only the second can be flattered by tuning.
    """
    count, used = held_out.shape[1], view.weights[0] > 0
    p_values, scores, resting = np.ones(count), np.empty_like(held_out), []
    earlier, pooled = [view, view], NullModel(null.pooled)
    for index in range(count):
        pair = np.array([_residual(*own) for own in zip(earlier, held_out[:, index], strict=True)])
        found, scores[:, index] = spikes(pair, used)
        # From both scores: a sample that is a spike in one may lie nearly as far out in the other.
        left_out = 1.0 * (np.flatnonzero(found.any(axis=0))[:, None] == np.arange(used.size))
        own = held_out_p(pooled.given(left_out) if left_out.size else pooled, pair)
        resting.append(found.any(axis=0) & (held_out_p(pooled, pair) <= SIGNIFICANCE < own))
        p_values[index] = max(own, next_dimension(dimensions, p_values))
        if p_values[index] <= SIGNIFICANCE:
            earlier = [one.deflated(t[None, None]) for one, t in zip(earlier, pair, strict=True)]
            pooled = pooled.given(pair)
    return TestedComponents(p_values, list(scores), np.array(resting), np.zeros(count, bool))


def against_outcome(
    outcome: View,
    fitted: Fitted,
    genes: Sequence[Groups | None],
    dimensions: Array,
    *,
    are_classes: bool,
) -> TestedComponents:
    """For one measurement or for classes. `outcome` is standardised, and `genes` are each block's.

    A component's score is its contrast of the outcome, less the earlier ones, as all features that
    follow it would draw it. One that has no contrast left only sharpens the prediction, and fails.
    """
    *blocks, y_views = fitted.views
    spreads = np.sqrt(sum(view.squares[0] for view in y_views))
    loadings = fitted.model.blocks[-1].loadings
    scores = unit(outcome.scores(shared_direction(loadings * spreads)[None])[0])
    p_values, columns = np.ones(len(scores)), outcome.columns()[0]
    distinct = np.zeros(len(scores), dtype=bool)
    for index, score in enumerate(scores):
        if lengths(left := _residual(outcome, score)) <= ABSENT:
            continue
        contrasts = span(NullModel.independent(outcome).pooled, columns)
        if len(contrasts) > 1:
            followers = [
                supported_score(views, left, own) for views, own in zip(blocks, genes, strict=False)
            ]
            if followers[1:]:  # A block that lacks a class would draw the contrast away from it.
                followers = [own for own in followers if _spans(contrasts, own != 0)] or followers
            follower = unit(np.array(followers)).sum(axis=0) if followers[1:] else followers[0]
            left = unit(follower @ contrasts.T @ contrasts) if follower.any() else left
        scores[index], p_values[index], distinct[index] = (
            left,
            next_dimension(dimensions, p_values),
            True,
        )
        outcome = outcome.deflated(left[None, None])
    if not are_classes:
        scores = spikes(scores, outcome.weights[0] > 0)[1]
    return TestedComponents(p_values, [scores[:0], scores], np.zeros(scores.shape, bool), distinct)


def _spans(contrasts: Array, among: Mask) -> bool:
    """Whether the samples `among` tell all orthonormal `contrasts` (k, N) apart."""
    centred = contrasts[:, among] - contrasts[:, among].sum(axis=1)[:, None] / max(among.sum(), 1)
    return bool(among.any() and np.linalg.matrix_rank(centred, tol=1e-6) == len(contrasts))


def _residual(view: View, score: Array) -> Array:
    return score - (view.basis[0] @ score) @ view.basis[0]


def next_dimension(dimensions: Array, p_values: Array) -> float:
    """The p-value for one more dimension than there are components that pass."""
    return float(dimensions[min(int(np.sum(p_values <= SIGNIFICANCE)), dimensions.size - 1)])


def held_out_p(null: NullModel, pair: Array) -> float:
    """One-sided: the scores (2, N) were learnt to rise together."""
    z = normal_z(np.array(overlap_p(null, pair[:1], pair[1:]))) / np.sqrt(FOLD_INFLATION)
    covariance = sum(np.vecdot(*stratum.coordinates(pair)) for stratum in null.pooled)
    half = float(normal_p(z)) / 2
    return half if covariance > 0 else 1 - half
