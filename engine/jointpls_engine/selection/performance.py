"""Held-out performance. With the tuning nested inside each fold, it is not flattered."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from jointpls_engine.inference.dimensions import Principal
from jointpls_engine.linalg.algebra import Array, Mask, lengths, orthonormal_basis, reciprocal
from jointpls_engine.linalg.passes import LARGE_CELLS, chunks, on_all_cores
from jointpls_engine.methods.components import ROUGH
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.signs import covariance_signs
from jointpls_engine.selection.criteria import explained_squares, units
from jointpls_engine.selection.resampling import Folds, SamplingDesign
from jointpls_engine.selection.search import Search
from jointpls_engine.selection.tune import tune

# The rows of `held_out`; a row for each class follows, with X's part of its prediction.
_T, _U, _SQUARES, _EXPLAINED, _GUESS, _CLASSES = range(6)


class HeldOutMetrics(NamedTuple):
    q2: float
    correlation: float
    error_rate: float | None = None
    baseline_error: float | None = None
    balanced_error: float | None = None
    auc: float | None = None


@on_all_cores()
def held_out(
    data: Data,
    sampling: SamplingDesign,
    search: Search,
    seed: int,
    folds: Folds,
    principal: Sequence[Principal] | None = None,
) -> Array:
    """Tune and fit without the samples of `folds`, and return figures for each of those.

    The results of all folds add up to the input of `performance`. Several folds may be given at
    once only when nothing is to be tuned.
    """
    # One fold fewer inside, so that the inner folds are as large as the outer ones.
    inner = replace(search, folds=max(search.folds - 1, min(search.folds, 3)))
    choice = tune(
        data, sampling, inner, seed, among=folds.weights[0] > 0, principal=principal
    ).choice
    params, are_classes = search.params(choice), search.target == "classes"
    cells = data.samples * (data.widths[1] if are_classes else 1)
    runs = chunks(len(folds.weights), cells, LARGE_CELLS)
    return reduce(np.add, (_figures(data, params, folds.take(run), are_classes) for run in runs))


def _figures(data: Data, params: Hyperparameters, folds: Folds, are_classes: bool) -> Array:
    pairs = data.pairs(folds.weights, params)
    orthogonal, found = params.method.fit(pairs, params, ROUGH, overwrite=True)
    components = list(found)

    first, parts = components[0], []
    signs = covariance_signs(first, pairs)[:, 0]
    for study, pair in enumerate(pairs):
        scores = np.hstack([component.scores[0][study] for component in components])
        filtered = pair.y.deflated(orthogonal[1].scores)
        rows = [
            first.scores[0][study][:, 0] * signs[:, study, None],
            first.scores[1][study][:, 0],
            pair.y.sample_squares(),
            explained_squares(pair.y, filtered, scores),
        ]
        if are_classes:
            basis = orthonormal_basis(scores, pair.y.weights)
            means, spreads = units([pair.y], np.arange(pair.y.samples)[None])
            effects = filtered.covariances(basis).mT @ basis * spreads
            rows += [(means + effects).argmax(axis=1), *effects.swapaxes(0, 1)]
        parts.append(np.stack(rows, axis=1))
    figures = np.concatenate(parts, axis=2)
    # Folds may have chosen differently, so their scores are put on one scale before pooling.
    scores = figures[:, : _U + 1]
    scores *= reciprocal(lengths(scores * folds.weights[:, None]))[..., None]
    return np.sum(figures * folds.tests[:, None], axis=0)


def performance(figures: Array, sampling: SamplingDesign) -> HeldOutMetrics:
    """From the sum (rows, N) of what `held_out` gives for every fold."""
    t, u = figures[_T], figures[_U]
    result = HeldOutMetrics(
        q2=float(figures[_EXPLAINED].sum() * reciprocal(figures[_SQUARES].sum())),
        correlation=float(t @ u * reciprocal(lengths(t) * lengths(u))),
    )
    if len(figures) <= _GUESS:
        return result
    classes = sampling.classes
    wrong = figures[_GUESS] != classes
    commonest = sampling.class_counts(sampling.studies).max(axis=1)
    return result._replace(
        error_rate=float(wrong.mean()),
        baseline_error=float(1 - commonest.sum() / classes.size),
        balanced_error=float(np.mean(np.bincount(classes, wrong) / np.bincount(classes))),
        auc=float(
            np.mean([_auc(row, classes == code) for code, row in enumerate(figures[_CLASSES:])])
        ),
    )


def _auc(scores: Array, positive: Mask) -> float:
    """The chance that a positive outscores a negative; ties count half."""
    negatives = np.sort(scores[~positive])
    beaten = sum(np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float(np.mean(beaten) / (2 * negatives.size))
