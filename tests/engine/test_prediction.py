"""Replaying a fit, and filling gaps from a few components."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.imputation import low_rank_fills
from jointpls_engine.data.views import runs
from jointpls_engine.methods.fitting import fit
from jointpls_engine.methods.prediction import build_predictors, project
from tests.engine.cases import assert_same_model, make_case
from tests.engine.test_oracle import untidy


def replayed(case):
    data = case.data()
    fitted = fit(data, case.settings)
    studies = zip(
        build_predictors(data, case.settings, fitted),
        runs(case.study_sizes or [len(case.x)]),
        strict=True,
    )
    parts = [project(own, case.x[run], data.covariates[run]) for own, run in studies]
    return fitted.model, *map(np.vstack, zip(*parts, strict=True))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("low_rank", [False, True])
def test_the_training_samples_get_their_training_scores(method, low_rank):
    model, scores, _ = replayed(
        untidy(make_case(method, "narrow y")).with_settings(low_rank=low_rank)
    )
    assert_allclose(
        scores.T, np.vstack([model.blocks[0].scores, model.blocks[0].orthogonal_scores]), atol=1e-7
    )


def test_pls_with_every_component_predicts_as_least_squares_does():
    case = make_case("pls", "narrow x")
    covariates = np.random.default_rng(0).normal(2e7, 100, (60, 1))
    case = replace(case, y=1e6 + 40 * case.y, covariates=covariates)
    _, _, predicted = replayed(case.with_settings(penalties=case.settings.penalties * 5))
    design = np.column_stack([np.ones(60), covariates - 2e7, case.x])
    assert_allclose(predicted, design @ np.linalg.lstsq(design, case.y)[0], atol=1e-5, rtol=0)


def test_low_rank_fills_are_far_nearer_the_truth_than_means_also_for_held_out_samples():
    rng = np.random.default_rng(0)
    truth = 5 + rng.standard_normal((60, 3)) @ rng.standard_normal((3, 200))
    gaps = rng.random(truth.shape) < 0.3
    block = RawBlock.of(np.where(gaps, np.nan, truth + 0.3 * rng.standard_normal(truth.shape)))
    weights = 1.0 * (np.arange(60) < 45)[None]

    def error(fills):
        filled = block.filled(slice(None), fills, 0).T + block.offsets
        return np.square(filled - truth)[45:][gaps[45:]].mean()

    assert error(low_rank_fills(block, weights)) < 0.05 * error(block.mean_fills(weights))


@pytest.mark.usefixtures("form")
def test_a_low_rank_fit_is_the_fit_of_the_filled_matrix():
    case = make_case("so2pls", "wide")
    case.x[np.random.default_rng(0).random(case.x.shape) < 0.2] = np.nan
    block = RawBlock.of(case.x)
    filled = block.filled(slice(None), low_rank_fills(block, np.ones((1, 24))), 0).T
    assert_same_model(case.with_settings(low_rank=True).fit(), replace(case, x=filled).fit())
