"""The bootstrap and the permutation test."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.validation.tuning import DENSE, NULLS, Null
from jointpls_engine.inference.permutation import (
    permutation_scores,
    permutation_statistics,
    permutation_test,
)
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.bootstrap import final_selection, pooled, resample, stability
from jointpls_engine.selection.resampling import SamplingDesign

SPARSE = Hyperparameters(PlsMethod("canonical"), [(Penalty(10), Penalty(5))] * 2)


def p_value(data, sampling, settings=DENSE):
    draws = sampling.permutations(0, range(100))
    return permutation_test(
        permutation_statistics(data, settings, permutation_scores(data, settings), draws)
    ).p_value


def twin_components(seed=0):
    """Two components of equal strength, which resamples find in either order and sign."""
    rng = np.random.default_rng(seed)
    t, x, y = (rng.standard_normal((150, width)) for width in (2, 100, 30))
    x[:, :20] += 1.5 * np.repeat(t, 10, axis=1) * np.tile([1, -1], 10)
    y[:, :10] += 1.5 * np.repeat(t, 5, axis=1)
    return Data.of([x, y])


def test_components_are_matched_across_resamples():
    data = twin_components()
    model = fit(data, SPARSE).model
    weights = SamplingDesign.of(150).bootstraps(0, range(60))
    tally, _ = resample(data, SPARSE, weights, (model.blocks[0].loadings, model.blocks[1].loadings))
    rates, loadings = stability(tally, model.blocks[0].loadings), model.blocks[0].loadings[:, 0]
    selected = loadings != 0
    assert selected.any(axis=0).tolist() == [True] * 20 + [False] * 80
    assert rates.feature_rates[selected].min() > 0.9 > 0.1 > rates.feature_rates[~selected].max()
    assert np.array_equal(final_selection(selected, rates.feature_rates), selected)
    low, high = rates.low[:, 0], rates.high[:, 0]
    assert np.all((low < loadings)[selected] & (loadings < high)[selected])
    assert np.mean((low * high > 0)[selected]) > 0.9
    assert np.isnan(low[~selected]).all()


def test_splitting_the_resamples_changes_nothing():
    data = twin_components()
    model = fit(data, SPARSE).model
    weights, full = (
        SamplingDesign.of(150).bootstraps(0, range(9)),
        (model.blocks[0].loadings, model.blocks[1].loadings),
    )
    whole = resample(data, SPARSE, weights, full)[0]
    parts = pooled([resample(data, SPARSE, part, full)[0] for part in np.split(weights, [4, 8])])
    assert np.array_equal(parts.features, whole.features)
    assert_allclose(parts.loadings, whole.loadings, atol=1e-6)


def test_a_selection_from_noise_does_not_recur():
    rng = np.random.default_rng(0)
    data = Data.of([rng.standard_normal((40, 500)), rng.standard_normal((40, 30))])
    model = fit(data, SPARSE).model
    weights = SamplingDesign.of(40).bootstraps(0, range(50))
    tally, _ = resample(data, SPARSE, weights, (model.blocks[0].loadings, model.blocks[1].loadings))
    assert (
        stability(tally, model.blocks[0].loadings).feature_rates[model.blocks[0].kept].mean() < 0.3
    )


def test_the_final_selection_must_beat_every_feature_not_selected():
    selected, rates = np.array([True, True, True, False]), np.array([0.9, 0.5, 0.2, 0.5])
    assert final_selection(selected, rates).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "null", [*NULLS.values(), Null(covariates=True, studies=True, subjects=True)], ids=str
)
def test_p_values_are_uniform_under_the_null(null):
    p = np.array([null.p_value(seed, permutations=19) for seed in range(80)])
    assert np.sum(p <= 0.05) <= 10  # which 80 uniform draws exceed one time in 500
    assert np.mean(p) == pytest.approx(0.525, abs=0.1)


@pytest.mark.parametrize("active", [1, 30, 1000])
def test_signals_from_one_feature_to_all_are_found_behind_orthogonal_variation(active):
    rng = np.random.default_rng(0)
    x, y = (
        rng.standard_normal((80, width))
        + rng.standard_normal((80, 2)) @ rng.standard_normal((2, width))
        for width in (1000, 10)
    )
    t = rng.standard_normal((80, 1))
    x[:, :active] += 4 / active**0.4 * t
    y[:, :4] += 1.5 * t
    assert (
        p_value(Data.of([x, y], covariates=rng.standard_normal((80, 2))), SamplingDesign.of(80))
        <= 0.02
    )


def test_opposite_effects_are_found_by_study_and_cancel_when_pooled():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((200, 100))
    y = np.repeat([1, -1], 100) * x[:, :3].sum(axis=1) + rng.standard_normal(200)
    data, sampling = (
        Data.of([x, y[:, None]], study_sizes=[100, 100]),
        SamplingDesign.of(200, studies=np.arange(200) // 100),
    )
    assert p_value(data, sampling, replace(DENSE, per_study=True)) == 0.01
    assert p_value(data, sampling) > 0.05
