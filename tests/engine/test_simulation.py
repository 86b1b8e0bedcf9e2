"""The simulated data have the properties that the papers state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointpls_engine.simulation import BlockDesign, simulate, simulate_cohort
from jointpls_engine.simulation.papers import BROC_CASES, broc_cohort, gu_scenario_1, gu_scenario_2


def rng(seed=0):
    return np.random.default_rng(seed)


def residuals(block):
    joint = block.scores.T @ block.loadings
    return block.values - joint - block.orthogonal_scores.T @ block.orthogonal_loadings


def logistic_fit(x, y):
    design, coefficients = np.column_stack([np.ones(len(x)), x]), np.zeros(x.shape[1] + 1)
    for _ in range(6):
        fitted = 1 / (1 + np.exp(-design @ coefficients))
        information = (design.T * (fitted * (1 - fitted))) @ design
        coefficients += np.linalg.solve(information, design.T @ (y - fitted))
    return coefficients[1:]


def test_scenario_1_has_ten_relevant_groups_and_one_score_for_both_blocks():
    x, y = gu_scenario_1(rng(), noise=0.5)
    assert (x.values.shape, y.values.shape) == ((30, 5000), (30, 20))
    sizes = np.bincount(x.labels)
    assert sizes.tolist() == [100, 50, 20, 5, 1, *[10] * 482, 4]
    by_group = np.array([1] * 5 + [5] * 5 + [0] * 478)
    assert_allclose(x.loadings[0] / x.loadings[0, 0], by_group[x.labels])
    assert_allclose(y.loadings, 20**-0.5)
    assert_array_equal(x.scores, y.scores)


def test_scenario_2_has_fifty_groups_a_component_that_load_1_to_50():
    blocks = gu_scenario_2(rng(), samples=10, noise=0.5, orthogonal_strength=1)
    for block, size in zip(blocks, [20, 10], strict=True):
        assert np.bincount(block.labels).tolist() == [size] * 1000
        assert_allclose(block.loadings @ block.loadings.T, np.eye(2), atol=1e-12)
        assert len(block.orthogonal_loadings) == 1
        for loadings in block.loadings:
            by_group = np.bincount(block.labels, loadings) / size
            assert_allclose(loadings, by_group[block.labels])
            assert_allclose(np.sort(50 * by_group / by_group.max()), [0] * 950 + [*range(1, 51)])


@pytest.mark.parametrize("noise", [0.1, 0.5, 0.9])
def test_noise_is_the_stated_share_of_each_block(noise):
    first = gu_scenario_1(rng(), noise=noise, samples=500)
    second = gu_scenario_2(rng(), samples=30, noise=noise, orthogonal_strength=3)
    for block in (*first, *second):
        share = np.sum(residuals(block) ** 2) / np.sum(block.values**2)
        assert share == pytest.approx(noise, abs=0.015)
        assert residuals(block).std() == pytest.approx(block.noise_spread, rel=0.03)


def test_scores_have_the_stated_variances_and_correlations():
    design = BlockDesign(4, 4, 1, orthogonal=1)
    x, y = simulate(rng(), 50_000, 2, design, design, orthogonal_strength=5)
    assert_allclose((y.scores - x.scores).var(axis=1) / y.scores.var(axis=1), 0.2, rtol=0.03)
    independent = np.vstack([x.scores, x.orthogonal_scores, y.orthogonal_scores])
    assert_allclose(independent.var(axis=1), [1, 0.5, 5, 5], rtol=0.03)
    assert_allclose(np.corrcoef(independent), np.eye(4), atol=0.02)


@pytest.mark.parametrize("lean", [0, 0.5])
def test_the_orthogonal_loading_leans_on_the_first_joint_one_as_asked(lean):
    for block in gu_scenario_2(rng(), samples=10, noise=0.5, orthogonal_strength=1, lean=lean):
        cosines = block.loadings @ block.orthogonal_loadings[0]
        assert_allclose(cosines, [lean / np.hypot(1, lean), 0], atol=0.04)


@pytest.mark.parametrize("number", range(1, 9))
def test_a_case_has_the_papers_samples_and_effects(number):
    cohort = broc_cohort(rng(), BROC_CASES[number])
    assert cohort.study_sizes == ([100, 100] if number % 2 else [200, 200])
    assert cohort.genotypes.shape == (sum(cohort.study_sizes), 500)
    assert np.bincount(cohort.labels).tolist() == [20] * 25
    first, second = cohort.effects
    assert_array_equal(second, first if number <= 4 else -first)
    each_sign, size = (10, 0.1) if number in (1, 2, 5, 6) else (5, 0.5)
    for effect in (size, -size):
        assert np.bincount(cohort.labels[first == effect]).tolist() == [each_sign] * 5
    assert np.count_nonzero(first) == 10 * each_sign


def test_tossed_signs_need_not_balance():
    effects = broc_cohort(rng(), BROC_CASES[1], signs="tossed").effects[0]
    assert_array_equal(np.abs(effects), [0.1] * 100 + [0] * 400)
    assert np.abs(effects[:100].reshape(5, 20).sum(axis=1)).max() > 0.1


@pytest.fixture(scope="module")
def large_cohort():
    return broc_cohort(rng(), BROC_CASES[8]._replace(samples=20_000), signs="tossed")


def test_genotypes_are_in_hardy_weinberg_proportions_at_a_maf_of_30_percent(large_cohort):
    for genotype, share in enumerate([0.49, 0.42, 0.09]):
        assert_allclose((large_cohort.genotypes == genotype).mean(axis=0), share, atol=0.02)
    assert large_cohort.genotypes.mean() / 2 == pytest.approx(0.3, abs=0.002)


def test_snps_correlate_as_cut_normals_of_correlation_one_half_within_a_gene(large_cohort):
    normals = rng().multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 400_000)
    cut = np.digitize(normals, np.quantile(normals, [0.49, 0.91]))
    expected = np.kron(np.eye(3), np.full((20, 20), np.corrcoef(cut.T)[0, 1]))
    np.fill_diagonal(expected, 1)
    assert_allclose(np.corrcoef(large_cohort.genotypes[:, :60].T), expected, atol=0.035)


def test_logistic_regression_recovers_each_studys_odds_ratios(large_cohort):
    for study, effects in enumerate(large_cohort.effects):
        own = large_cohort.studies == study
        assert large_cohort.cases[own].mean() == pytest.approx(0.5, abs=0.03)
        found = logistic_fit(large_cohort.genotypes[own, :120], large_cohort.cases[own])
        assert_allclose(found, effects[:120], atol=0.25)
        odds_ratio = np.exp(np.mean((found * np.sign(effects[:120]))[effects[:120] != 0]))
        assert odds_ratio == pytest.approx(np.exp(0.5), rel=0.04)


def test_every_other_study_of_a_cohort_has_the_opposite_effects():
    cohort = simulate_cohort(rng(), [3000, 2000, 4000], BlockDesign(6, 3, 1), effect=0.5)
    assert_array_equal(cohort.effects, np.outer([1, -1, 1], cohort.effects[0]))
    for study, effects in enumerate(cohort.effects):
        own = cohort.studies == study
        assert_allclose(logistic_fit(cohort.genotypes[own], cohort.cases[own]), effects, atol=0.25)
