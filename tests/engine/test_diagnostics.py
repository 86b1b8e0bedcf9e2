"""Outlier distances and correlations with the scores, against plain NumPy and planted truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.views import runs, standardise
from jointpls_engine.quality.diagnostics import correlations, distances


def view_of(x, sizes=None, covariates=None):
    covariates = np.empty((len(x), 0)) if covariates is None else covariates
    blocks = [RawBlock.of(x[run]) for run in runs(sizes or [len(x)])]
    return standardise(blocks, covariates, np.ones((1, len(x))), scale=True)


def residuals(values, on):
    return values - on @ np.linalg.lstsq(on, values)[0]


def principal_scores(x, count):
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    return np.linalg.svd(z, full_matrices=False)[0][:, :count].T


@pytest.mark.parametrize("shape", [(30, 4000), (300, 12)])
def test_they_are_the_textbook_ones_with_studies_covariates_and_gaps(shape):
    rng, sizes = np.random.default_rng(0), [shape[0] // 3, 2 * shape[0] // 3]
    x, age = rng.normal(5, 2, shape), rng.normal(size=(shape[0], 1))
    x[1, 2] = x[-1, 0] = np.nan
    parts = []
    for run in runs(sizes):
        filled = np.where(np.isnan(x[run]), np.nanmean(x[run], axis=0), x[run])
        left = residuals(filled, np.column_stack([np.ones(len(filled)), age[run]]))
        parts.append(left / left.std(axis=0, ddof=1))
    z, given = np.vstack(parts), x.copy()
    t = z @ rng.normal(size=(shape[1], 3))

    view = view_of(x, sizes, age)
    found = distances(view, t.T)
    mahalanobis = np.einsum("ij,jk,ik->i", t, np.linalg.inv(np.cov(t.T)), t)
    assert_allclose(found.score_distance, np.sqrt(mahalanobis))
    assert_allclose(found.model_distance, np.linalg.norm(residuals(z, t), axis=1))
    assert_allclose(found.score_limit**2, 11.345, rtol=0.01)  # chi-square's 99% point
    chosen = np.array([0, 2, 7])
    assert_allclose(correlations(view, chosen, t.T), np.corrcoef(t.T, z[:, chosen].T)[:3, 3:])
    assert np.array_equal(x, given, equal_nan=True)


def test_about_one_normal_sample_in_a_hundred_passes_each_limit():
    x = np.random.default_rng(1).normal(size=(5000, 40))
    found = distances(view_of(x), principal_scores(x, 2))
    assert 0.005 < np.mean(found.score_distance > found.score_limit) < 0.018
    assert 0.005 < np.mean(found.model_distance > found.model_limit) < 0.018


def test_an_extreme_sample_and_a_noisy_one_each_pass_their_own_limit():
    rng = np.random.default_rng(2)
    pattern, noise = rng.normal(size=100), rng.normal(0, 0.5, (100, 50))
    pattern[0], pattern[1] = 6, 0
    noise[1] *= 3
    x = pattern[:, None] + noise
    found = distances(view_of(x), principal_scores(x, 1))
    assert (found.score_distance > found.score_limit)[:2].tolist() == [True, False]
    assert (found.model_distance > found.model_limit)[:2].tolist() == [False, True]


def test_scores_that_span_the_block_leave_no_distance():
    x = np.random.default_rng(3).normal(size=(40, 2))
    found = distances(view_of(x), principal_scores(x, 2))
    assert not found.model_distance.any()
    assert not found.model_limit.any()
