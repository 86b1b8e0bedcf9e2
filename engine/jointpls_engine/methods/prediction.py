"""Projecting new samples, and predicting Y for them.

All that a fit did to X is linear once it is imputed, so the orthogonal filter and every deflation
fold into one rotation, and the training samples get exactly their training scores.
"""

from typing import NamedTuple

import numpy as np

from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.imputation import LowRank, learn_low_rank
from jointpls_engine.data.views import ScaledStudy, runs
from jointpls_engine.linalg.algebra import Array, lengths, reciprocal
from jointpls_engine.linalg.passes import chunks, on_all_cores
from jointpls_engine.methods.fitting import Data, Fitted
from jointpls_engine.methods.method import Hyperparameters


class StudyPredictor(NamedTuple):
    """What a fit learnt, for the samples of one study."""

    x_means: Array  # (p,), in the original units
    x_weights: Array  # (K + orthogonal, p): from centred values to scores, joint ones first
    covariate_means: Array  # (c,)
    score_effects: Array  # (1 + c, K + orthogonal): of the intercept and the centred covariates
    y_weights: Array  # (K, q): from joint scores to Y's original units
    y_effects: Array  # (1 + c, q)
    fill_spreads: Array  # (p,), with fill_loadings (rank, p) and fill_ridge: empty for the mean
    fill_loadings: Array
    fill_ridge: Array


@on_all_cores()
def build_predictors(
    data: Data, params: Hyperparameters, fitted: Fitted, block: int = 0
) -> list[StudyPredictor]:
    """For each study, what predicts the last block from this `block`; from `fit(data, params)`.

    Among three blocks or more, only an outcome is predicted, and else just the scores.
    """
    predictors, covariates = [], iter(runs(data.study_sizes))
    x_fit, y_fit = fitted.model.blocks[block], fitted.model.blocks[-1]
    x_views, y_views = fitted.views[block], fitted.views[-1]
    all_scores = np.vstack([x_fit.scores, x_fit.orthogonal_scores])
    parts = runs([view.samples for view in x_views])
    for index, (x_view, y_view, run) in enumerate(zip(x_views, y_views, parts, strict=True)):
        loadings, scores, has = (
            x_fit.loadings[None, :, index],
            all_scores[:, run],
            x_view.weights[0],
        )
        if x_fit.orthogonal_duals.size:
            loadings = np.hstack([loadings, x_view.covariances(x_fit.orthogonal_duals[None])])
        rotation = scores @ _solver(x_view.scores(loadings)[0] * has).T @ loadings[0]

        filtered = y_view.deflated(y_fit.orthogonal_scores[None, :, run])
        if data.is_multiblock and not data.has_outcome:
            filtered = filtered.only(np.arange(1))
        slopes = filtered.covariances(_solver(x_fit.scores[:, run])[None])[0]
        for x, y in zip(x_view.studies, filtered.studies, strict=True):
            own = data.covariates[next(covariates)], has[x.samples]
            predictors.append(
                _for_study(x, y, *own, rotation, scores[:, x.samples], slopes, params)
            )
    if data.is_multiblock and not data.has_outcome:
        return [
            own._replace(y_weights=own.y_weights[:, :0], y_effects=own.y_effects[:, :0])
            for own in predictors
        ]
    return predictors


def outcome_effects(data: Data, fitted: Fitted, values: Array) -> Array:
    """(S, 1 + c, q), like `y_effects`: from standardised `values` (q, N) that follow the design."""
    effects = []
    for study in fitted.views[-1][0].studies:
        covariates = data.covariates[study.samples]
        design = _design(covariates, covariates.mean(axis=0)).T
        effects.append(_solver(design) @ values[:, study.samples].T * reciprocal(study.factors))
    return np.array(effects)


def explained_by_design(predictor: StudyPredictor, covariates: Array, effects: Array) -> Array:
    """(n, q), from `covariates` (n, c) and `effects` (1 + c, q)."""
    return _design(covariates, predictor.covariate_means) @ effects


def project(predictor: StudyPredictor, x: Array, covariates: Array) -> tuple[Array, Array]:
    """Scores (n, K + orthogonal) and predicted Y (n, q), for x (n, p) with NaN where missing."""
    scores = np.empty((len(x), len(predictor.x_weights)))
    for rows in chunks(len(x), x.shape[1], 1 << 22):
        centred = x[rows] - predictor.x_means
        missing = np.isnan(centred)
        centred[missing] = 0
        if predictor.fill_loadings.size and missing.any():
            block = RawBlock.as_it_is(centred.T, missing.T)
            learnt = predictor.fill_spreads, predictor.fill_loadings, predictor.fill_ridge.item()
            fills = LowRank(np.zeros(x.shape[1]), *learnt).fills(block)
            centred = block.filled(slice(None), fills, 0).T
        scores[rows] = centred @ predictor.x_weights.T
    design = _design(covariates, predictor.covariate_means)
    scores -= design @ predictor.score_effects
    joint = scores[:, : len(predictor.y_weights)]
    return scores, joint @ predictor.y_weights + design @ predictor.y_effects


def _for_study(
    x: ScaledStudy,
    y: ScaledStudy,
    covariates: Array,
    has: Array,
    rotation: Array,
    scores: Array,
    slopes: Array,
    params: Hyperparameters,
) -> StudyPredictor:
    covariate_means = covariates.mean(axis=0)
    design = np.vstack([np.ones(len(covariates)), (covariates - covariate_means).T])
    solver = _solver(design)
    centre, fill = x.means[0], (np.empty(0), np.empty(0), np.empty(0))
    if params.low_rank:
        centre, spreads, loadings, ridge = learn_low_rank(x.raw, has)
        fill = spreads, loadings, np.array([ridge])

    x_weights = rotation * x.factors
    score_effects = np.zeros((len(solver), len(scores)))
    if covariates.size or params.low_rank:
        raw = x.raw.combine(x_weights[None], slice(None), x.fills)[0]
        score_effects = _solver(design * has) @ (raw - (x_weights @ centre)[:, None] - scores).T
    y_effects = y.raw.correlate(solver[None], y.fills)[0]
    y_effects[0] += y.raw.offsets
    y_weights = slopes * reciprocal(y.factors)
    learnt = x_weights, covariate_means, score_effects, y_weights, y_effects
    return StudyPredictor(centre + x.raw.offsets, *learnt, *fill)


def _design(covariates: Array, means: Array) -> Array:
    return np.column_stack([np.ones(len(covariates)), covariates - means])


def _solver(rows: Array) -> Array:
    """The matrix (k, N) that gives the coefficients of a regression on `rows` (k, N)."""
    factors = reciprocal(lengths(rows))[:, None]
    return np.linalg.pinv(rows * factors, rtol=1e-10).T * factors
