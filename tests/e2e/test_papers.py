"""The papers' clearest findings on a few seeded runs, and the command that reruns them all."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from benchmarks.papers import group_sizes, pleiotropy, six_methods
from benchmarks.papers.runs import one_run, runner
from benchmarks.papers.six_methods import METHODS, Setting
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.prediction import build_predictors
from jointpls_engine.simulation import BlockDesign, simulate
from jointpls_engine.simulation.papers import BROC_CASES, broc_cohort, gu_scenario_2

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def one_thread():
    """As in the command's own processes. On a busy machine, more threads are slower."""
    with threadpool_limits(1):
        yield


def runs(study, setting, count):
    return np.array([one_run(study.measure, 0, setting, number) for number in range(count)])


def by_method(setting, count):
    """For each measure, each method's mean."""
    means = runs(six_methods, setting, count).mean(axis=0)
    return [dict(zip(METHODS, each, strict=True)) for each in means.T]


def test_larger_groups_are_selected_more_often_and_more_stably():
    found = runs(group_sizes, 0.95, 80)
    largest, *_, five, one = group_sizes.selected(found).mean(axis=0)
    assert largest > five + 0.1 > one + 0.2
    largest, *_, five, one, _ = group_sizes.relative(found).std(axis=0)
    assert one > 1.5 * five > 2.25 * largest


def test_o2pls_methods_keep_their_scores_under_a_strong_leaning_orthogonal_signal():
    r_squared = by_method(Setting(orthogonal_strength=5.0, lean=0.5), 8)[0]
    for filtered, plain in zip(METHODS[:3], METHODS[3:], strict=True):
        assert r_squared[filtered] > r_squared[plain] + 0.2


def test_go2pls_has_the_best_selection_and_loadings_in_heavy_noise():
    *_, rates, cosines = by_method(Setting(noise=0.9), 8)
    assert rates["GO2PLS"] > max(rates["SO2PLS"], rates["O2PLS"]) + 0.1
    assert cosines["GO2PLS"] > max(cosines["SO2PLS"], cosines["O2PLS"]) + 0.03


@pytest.mark.parametrize(("case", "pooled_lift"), [(4, 0.45), (8, 0)])
def test_opposite_effects_defeat_sgpls_but_not_joint_sgpls(case, pooled_lift):
    def lift(joint):
        """How much more often a causal SNP is selected than another."""
        gains = []
        for seed in range(8):
            cohort = broc_cohort(np.random.default_rng(seed), BROC_CASES[case], signs="tossed")
            chosen = pleiotropy.sparse_group_selection(cohort, seed, joint=joint)
            causal = cohort.effects[0] != 0
            gains.append(chosen[causal].mean() - chosen[~causal].mean())
        return np.mean(gains)

    assert lift(joint=True) > 0.3
    assert lift(joint=False) == pytest.approx(pooled_lift, abs=0.12)


def test_joint_sgpls_finds_more_than_the_tests_at_the_price_of_more_false_positives():
    for _, joint, test, _ in runs(pleiotropy, pleiotropy.Setting(8, "tossed"), 12).mean(axis=0):
        assert (joint > test).all()


def test_the_rotations_are_those_that_the_service_predicts_with():
    x, y = gu_scenario_2(np.random.default_rng(0), samples=20, noise=0.5, orthogonal_strength=1)
    data, methods = Data.of([x.values, y.values]), six_methods.method_settings(x, y)
    for settings, found in zip(methods, six_methods.fit_all(x, y), strict=True):
        fitted = fit(data, settings)
        x_fit, y_fit = fitted.model.blocks
        signs = np.sign(np.vecdot(found.loadings, x_fit.loadings[:, 0]))[:, None]
        (predictor,) = build_predictors(data, settings, fitted)
        assert_allclose(signs * found.x_rotation, predictor.x_weights[:2], atol=1e-6)
        u = found.y_rotation @ (y.values - y.values.mean(axis=0)).T
        assert_allclose(signs * u, y_fit.scores, atol=1e-6)


def test_scores_drawn_for_new_samples_vary_as_those_of_whole_samples():
    rng, design = np.random.default_rng(0), BlockDesign(12, 4, 2, orthogonal=1)
    x, _ = simulate(rng, 50_000, 2, design, design, orthogonal_strength=3)
    rotations = rng.standard_normal((3, 2, 12))
    drawn = six_methods.new_scores(rng, x, rotations, x.scores, 3)
    expected = np.cov([*np.vstack(rotations @ x.values.T), *x.scores])
    assert_allclose(np.cov([*np.vstack(drawn), *x.scores]), expected, atol=0.02 * expected.max())


@pytest.mark.slow
def test_a_run_does_not_depend_on_the_processes():
    with runner(workers=2, seed=0) as running:
        assert_array_equal(
            running.repeat(group_sizes.measure, {0.5: 2, 0.9: 5})[0.9], runs(group_sizes, 0.9, 5)
        )


@pytest.mark.slow
def test_the_command_draws_the_manuals_figures_and_prints_its_tables(tmp_path):
    command = [sys.executable, "-m", "benchmarks.papers", "--tiny", "--workers", "2"]
    done = subprocess.run([*command, "--out", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    manual = (ROOT / "docs/simulations.md").read_text()
    assert len(figures := list(tmp_path.glob("*.png"))) == 5
    assert all(f"(images/{figure.name})" in manual for figure in figures)
    assert all(f"| {method} |" in done.stdout for method in ("GO2PLS", "ASSET", "MetaSKAT"))
