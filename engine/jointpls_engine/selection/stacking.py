"""What fits of three blocks or more predict for the samples that they hold out."""

from collections.abc import Sequence

import numpy as np

from jointpls_engine.constants import BLEND_FOLDS, FEWEST_PREDICTIONS, MOST_REPEATS
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, Mask, lengths, reciprocal
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.components import ROUGH, JointComponent
from jointpls_engine.methods.fitting import Data, fit_members
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.multiblock import consensus, of_the_others, regressed
from jointpls_engine.selection.blend import Blend
from jointpls_engine.selection.criteria import explained_squares, units
from jointpls_engine.selection.resampling import Folds, SamplingDesign
from jointpls_engine.selection.tune import HeldOutMetrics, performance


def fold_scores(components: Sequence[JointComponent]) -> Array:
    """(J, B, K, N)."""
    return np.concatenate([[own[0] for own in each.scores] for each in components], axis=2)


def fold_errors(scores: Array, outcome: Array | None, folds: Folds) -> Array:
    """(B,): the relative held-out error of measured blocks' `scores` (J, B, K, N).

    That is in the blended prediction of the `outcome` (B, q, N), or in each other's scores.
    """
    if outcome is None:
        return one_to_one_errors(
            np.hstack(list(scores)), np.hstack(list(of_the_others(scores, folds.weights))), folds
        )
    parts, has = _parts(scores, outcome, folds.weights), np.count_nonzero(scores, axis=(1, 2)) > 0
    blend = _blend(parts, has.astype(float), outcome, folds)
    return _relative_errors(np.einsum("jn,jbqn->bqn", _weights(blend, has), parts), outcome, folds)


def one_to_one_errors(scores: Array, targets: Array, folds: Folds) -> Array:
    """(B,), where each of the `scores` (B, k, N) predicts its own target, which is 0 if unknown."""
    scores = scores * (targets != 0)
    weighted = scores * folds.weights[:, None]
    slopes = np.vecdot(weighted, targets) * reciprocal(np.vecdot(weighted, scores))
    return _relative_errors(slopes[..., None] * scores, targets, folds)


def fold_ratios(errors: Array, squares: Array) -> Array:
    """(..., B): figures with the mean and standard error of all `errors` over all `squares` (B,).

    A fold's own ratio would not do, since one that holds out a single sample may have no squares.
    """
    scale = reciprocal(np.asarray(squares.mean()))
    ratio = 1 - (squares - errors).mean(axis=-1, keepdims=True) * scale
    return ratio + (errors - ratio * squares) * scale


@on_all_cores()
def learn_blend(
    data: Data,
    sampling: SamplingDesign,
    params: Hyperparameters,
    seed: int,
    *,
    are_classes: bool,
    among: Mask | None = None,
) -> Blend:
    """How to join the blocks' predictions of the outcome, from folds of the samples `among`."""
    among = np.ones(data.samples, bool) if among is None else among
    count = min(BLEND_FOLDS, np.unique(sampling.subjects[among]).size)
    repeats = min(-(-FEWEST_PREDICTIONS // int(among.sum())), MOST_REPEATS)
    folds = sampling.folds(seed, count, repeats, among=among)
    views, batch = fit_members(data, folds.weights, params, ROUGH)
    outcome = views[-1][0]
    parts = _parts(fold_scores(list(batch.components))[:-1], outcome.columns(), folds.weights)
    blend = _blend(parts, data.presence[:-1], outcome.columns(), folds)
    if not are_classes:
        return blend
    # A fold's own baseline would give away the classes that it holds out, by their absence.
    baseline, _ = _baseline(data.view(-1, among[None].astype(float), params), sampling.classes)
    spreads = _baseline(outcome, sampling.classes)[1]
    _, samples = np.nonzero(folds.tests)
    held, present = _held_out(parts * spreads, folds), data.presence[:-1, samples]
    return blend.discriminating(baseline[0][:, samples], held, present, sampling.classes[samples])


def absence_shifts(views: Sequence[Sequence[View]], blend: Blend) -> Array:
    """(J, q, N), for one fit: what each block's prediction of the standardised outcome lacks.

    A block is centred on its own samples. Where their outcome is higher than the rest's, that takes
    away the share of the difference that the block would have predicted. A discriminant learns it.
    """
    outcome = views[-1][0].columns()[0]
    shifts = np.zeros((len(views) - 1, *outcome.shape))
    if not blend.priors.size:
        for shift, (view,), agreement in zip(shifts, views, blend.agreement, strict=False):
            weights, basis = view.weights[0], view.basis[0]
            difference = (outcome * weights) @ basis.T @ basis
            squares = np.square(outcome - difference).sum(axis=0) @ weights
            shift += np.clip(agreement * weights.sum() * reciprocal(squares), 0, 1) * difference
    return shifts


@on_all_cores()
def block_figures(
    data: Data,
    sampling: SamplingDesign,
    params: Hyperparameters,
    seed: int,
    fold: Folds,
    *,
    are_classes: bool,
) -> Array:
    """(1 + J, rows, N): for one `fold`, what `performance` reads; of all blocks, then of each."""
    views, batch = fit_members(data, fold.weights, params, ROUGH)
    scores, weights = fold_scores(list(batch.components)), fold.weights
    own = scores[: data.measured]
    if not data.has_outcome:
        others, rows = of_the_others(own, weights), []
        for (view,), t, u in zip(views, own, others, strict=True):
            explained = explained_squares(view, view, u)
            first = int(u[0].any(axis=1).argmax())  # that the block takes part in
            pair = t[0, first] * (u[0, first] != 0), u[0, first]
            rows.append([*pair, view.sample_squares()[0], explained[0]])
        return _scaled(np.array([np.zeros_like(rows[0]), *rows]), weights) * fold.tests
    outcome = views[-1][0]
    values, among = outcome.columns(), weights[0] > 0
    blend = learn_blend(data, sampling, params, seed, are_classes=are_classes, among=among)
    parts, figures = _parts(own, values, weights)[:, 0] + absence_shifts(views, blend), []
    for chosen in (np.ones(data.measured, bool), *np.eye(data.measured, dtype=bool)):
        has = (data.presence[:-1] > 0) & chosen[:, None]
        fitted = np.einsum("jn,jqn->qn", _weights(blend, has), parts)
        squares = np.square(values[0]).sum(axis=0)
        rows = [consensus(own[chosen], weights)[0, 0], scores[-1, 0, 0], squares]
        rows.append(squares - np.square(values[0] - fitted).sum(axis=0))
        if are_classes:
            baseline, spreads = _baseline(outcome, sampling.classes)
            chances = blend.predict(baseline[0].T, (parts * spreads).mT, has)
            # Studies, covariates and a fold's own priors would rank samples even under no signal.
            priors = np.tile(baseline[0][:, among].mean(axis=1), (data.samples, 1))
            ranking = blend.predict(priors, (parts * spreads).mT, has) - priors
            rows += [chances.argmax(axis=1), *ranking.T]
        figures.append(rows)
    return _scaled(np.array(figures), weights) * fold.tests


def block_performance(figures: Array, data: Data, sampling: SamplingDesign) -> list[HeldOutMetrics]:
    """From all folds' `block_figures`: of all blocks, then of each on the samples that have it."""
    has = data.presence[: data.measured] > 0
    alone = []
    for own, mask in zip(figures[1:], has, strict=True):
        rows = own[:, mask]
        if data.has_outcome and not mask.all():
            rows[1] -= rows[1].mean()  # The outcome's score is centred on all samples.
        alone.append(performance(rows, sampling.among(mask)))
    together = (
        figures[0]
        if data.has_outcome
        else np.hstack([own[:, mask] for own, mask in zip(figures[1:], has, strict=True)])
    )
    return [performance(together, sampling), *alone]


def _relative_errors(fitted: Array, targets: Array, folds: Folds) -> Array:
    errors, squares = (np.square(own).sum(axis=1) for own in (targets - fitted, targets))
    return fold_ratios(np.vecdot(errors, folds.tests), np.vecdot(squares, folds.tests))


def _parts(scores: Array, outcome: Array, weights: Array) -> Array:
    """(J, B, q, N): the `outcome` (B, q, N) as each block's `scores` (J, B, K, N) predict it."""
    return np.array([regressed(outcome, own, weights) for own in scores])


def _held_out(values: Array, folds: Folds) -> Array:
    """(J, B, q, N) -> (J, q, n): each sample's values from every fold that holds it out."""
    members, samples = np.nonzero(folds.tests)
    return values[:, members, :, samples].transpose(1, 2, 0)


def _blend(parts: Array, present: Array, outcome: Array, folds: Folds) -> Blend:
    """From `parts` (J, B, q, N) of the blocks `present` (J, N), and the `outcome` (B, q, N)."""
    _, samples = np.nonzero(folds.tests)
    return Blend.of(
        _held_out(parts, folds), present[:, samples], _held_out(outcome[None], folds)[0]
    )


def _weights(blend: Blend, has: Mask) -> Array:
    """(J, N), for samples that have these blocks (J, N)."""
    patterns, kinds = np.unique(has, axis=1, return_inverse=True)
    return np.array([blend.weights(own) for own in patterns.T])[kinds.ravel()].T


def _baseline(outcome: View, classes: Indices) -> tuple[Array, Array]:
    """(B, q, N): the classes' shares by study and covariates; and the units of the `outcome`."""
    _, spreads = units([outcome], np.arange(outcome.samples)[None])
    belongs = 1.0 * (classes == np.arange(outcome.width)[:, None])
    return ((belongs * outcome.weights[:, None]) @ outcome.basis.mT) @ outcome.basis, spreads


def _scaled(figures: Array, weights: Array) -> Array:
    """Folds may have chosen differently, so their scores are put on one scale before pooling."""
    figures[:, :2] *= reciprocal(lengths(figures[:, :2] * weights))[..., None]
    return figures
