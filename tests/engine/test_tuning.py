from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.validation.tuning import CLEAR, NULLS, f1
from jointpls_engine.data.groups import Groups
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.resampling import SamplingDesign
from jointpls_engine.selection.search import BlockSearch, Search, Trials
from jointpls_engine.selection.tune import held_out, performance, tune
from jointpls_engine.simulation import BlockDesign, simulate, simulate_cohort
from tests.engine import oracle
from tests.engine.cases import numbers

PLS, O2PLS = (
    Hyperparameters(method, [(Penalty(), Penalty())]) for method in (PlsMethod(), O2plsMethod())
)


def blocks(components=1, orthogonal=0, samples=80, seed=0):
    designs = BlockDesign(200, 200, 20, orthogonal), BlockDesign(60, 60, 10, orthogonal)
    x, y = simulate(np.random.default_rng(seed), samples, components, *designs, noise=0.4)
    return x, y, Data.of([x.values, y.values]), SamplingDesign.of(samples)


@pytest.mark.parametrize("design", CLEAR.values(), ids=CLEAR)
def test_a_clear_signal_is_recovered(design):
    found, x, y = np.mean([design.recovered(seed) for seed in range(4)], axis=0)
    assert found == 1
    assert min(x, y) >= 0.85


def test_each_candidates_covariance_is_that_of_a_plain_loop_over_the_folds():
    x, y, data, sampling = blocks()
    search = Search(
        PLS, components=[1], blocks=[BlockSearch([[5, 20, 200]]), BlockSearch([[10, 60]])]
    )
    folds = sampling.folds(0, 5).tests > 0
    for trial in tune(data, sampling, search, 0).sparsity:
        settings = replace(PLS, penalties=[[Penalty(keep) for (keep,) in trial.keeps]])
        covariances = []
        for test in folds:
            model = oracle.fit(x.values[~test], y.values[~test], settings)
            t, u = (
                (block[test] - block[~test].mean(axis=0)) / block[~test].std(axis=0, ddof=1) @ w[0]
                for block, w in ((x.values, model.w), (y.values, model.c))
            )
            covariances.append(np.mean(t * u))
        assert trial.mean == pytest.approx(np.mean(covariances), rel=0.005)


@pytest.mark.usefixtures("form")
def test_the_shortcut_through_the_component_grid_scores_as_real_fits_do():
    _, _, data, sampling = blocks(components=2, orthogonal=1)
    search = Search(
        O2PLS,
        "block",
        [1, 2],
        blocks=[BlockSearch([[200]], orthogonal=[0, 1, 2]), BlockSearch([[60]], orthogonal=[0, 1])],
    )
    folds = sampling.folds(0, 5)
    for trial in tune(data, sampling, search, 0).components:
        settings = Hyperparameters(
            O2plsMethod(), O2PLS.penalties * trial.components, trial.orthogonal
        )
        found = list(settings.method.fit(data.pairs(folds.weights, settings), settings).components)
        t, u = (np.hstack([each.scores[block][0] for each in found]) for block in (0, 1))
        errors, totals = 0, 0
        for fold, test in enumerate(folds.tests > 0):
            a, b = (s[fold].T @ np.linalg.inv(np.linalg.qr(s[fold].T[~test]).R) for s in (t, u))
            slopes = a[~test].T @ b[~test]
            scores, predicted = np.hstack([a, b]), np.hstack([b @ slopes.T, a @ slopes])
            errors += np.square(scores - predicted)[test].mean(axis=0)
            totals += np.square(scores)[test].mean(axis=0)
        assert trial.mean == pytest.approx(np.sum(1 - errors / totals) / 2, abs=0.02)


def test_the_grid_grows_past_its_first_edge_and_impossible_candidates_have_no_mean():
    rng = np.random.default_rng(0)
    t = rng.standard_normal((120, 4))
    x, y = (t @ rng.standard_normal((4, n)) + 0.3 * rng.standard_normal((120, n)) for n in (40, 6))
    search = Search(
        O2PLS, blocks=[BlockSearch([[40]], orthogonal=None), BlockSearch([[6]], orthogonal=None)]
    )
    tuning = tune(Data.of([x, y]), SamplingDesign.of(120), search, 0)
    assert tuning.choice.components == 4
    table = tuning.components
    assert all(np.isnan(row.mean) for row in table if row.components + row.orthogonal[0] > 6)
    assert sum(row.chosen for row in table) == 1


@pytest.mark.parametrize("rule", ["one_se", "best", "stability"])
def test_every_rule_finds_the_planted_features(rule):
    x, y, data, sampling = blocks()
    search = Search(
        PLS,
        components=[1],
        rule=rule,
        blocks=[BlockSearch([[2, 5, 10, 20, 200]]), BlockSearch([[3, 10, 60]])],
    )
    model = fit(data, search.params(tune(data, sampling, search, 0).choice)).model
    assert (
        min(
            f1(model.blocks[0].loadings[0], x.loadings), f1(model.blocks[1].loadings[0], y.loadings)
        )
        > 0.9
    )


def test_ties_and_near_ties_go_to_the_simpler_candidate():
    losses = np.array([[3.0, 3, 3], [1.1, 1.1, 1.1], [0, 1, 2], [0, 1, 2], [np.nan] * 3])
    trials, complexity = Trials(np.empty((5, 0)), losses, 3), np.array([1.0, 2, 4, 3, 0])
    assert trials.choose(complexity) == 3
    assert trials.choose(complexity, errors=1) == 1


def test_the_units_of_the_data_do_not_decide_between_candidates():
    x, y, _, sampling = blocks()
    search = Search(replace(O2PLS, scale=False), sparse_starts=True)
    usual, tiny = (
        tune(Data.of([x.values * f, y.values * f]), sampling, search, 0) for f in (1, 1e-9)
    )
    assert np.array_equal(tiny.choice.keeps, usual.choice.keeps)
    assert min(own[0, 0] for own in usual.choice.keeps) > 5


def test_classes_count_alike_in_the_score_that_tunes_them():
    classes = np.repeat([0, 1], [54, 6])
    x = np.random.default_rng(0).standard_normal((60, 30))
    search = Search(
        PLS, "classes", [1], rule="best", blocks=[BlockSearch([[1, 5, 30]]), BlockSearch([[2]])]
    )
    table = tune(
        Data.of([x, np.eye(2)[classes]]), SamplingDesign.of(60, classes=classes), search, 0
    ).sparsity
    # Guessing the shares scores 2 (0.1² + 0.9²) / 2 = 0.82; counted by sample, it would be 0.18.
    assert [row.mean for row in table] == pytest.approx([0.82] * 3, abs=0.2)
    assert len({row.mean for row in table}) == 3


def test_joint_sgpls_is_tuned_to_the_planted_genes_and_predicts_them():
    cohort = simulate_cohort(
        np.random.default_rng(0), [300, 300], BlockDesign(200, 20, 3), effect=0.3
    )
    classes = cohort.cases.astype(np.intp)
    data = Data.of([cohort.genotypes, np.eye(2)[classes]], study_sizes=[300, 300])
    sampling = SamplingDesign.of(600, studies=np.arange(600) // 300, classes=classes)
    template = Hyperparameters(
        PlsMethod(),
        [(Penalty(groups=Groups.from_labels(cohort.labels)), Penalty())],
        per_study=True,
    )
    search = Search(
        template,
        "classes",
        alphas=[0.1, 0.9],
        rule="one_se",
        blocks=[BlockSearch(), BlockSearch([[2]])],
    )
    model = fit(data, search.params(tune(data, sampling, search, 0).choice)).model
    assert np.flatnonzero(model.blocks[0].kept[0]).tolist()[:3] == [0, 1, 2]
    assert f1(model.blocks[0].loadings[0], cohort.effects) > 0.8
    folds = sampling.folds(0, 3)
    figures = sum(held_out(data, sampling, search, 0, folds.take([fold])) for fold in range(3))
    assert performance(figures, sampling).auc > 0.8


@pytest.mark.parametrize("low_rank", [False, True])
def test_what_is_held_out_cannot_change_the_tuning(low_rank):
    x, y, _, sampling = blocks(orthogonal=1, samples=40)
    rng, among = np.random.default_rng(0), np.arange(40) >= 8
    x.values[rng.random(x.values.shape) < 0.1] = np.nan
    covariates = rng.standard_normal((40, 2))
    search = Search(
        replace(O2PLS, low_rank=low_rank),
        "block",
        [1],
        blocks=[
            BlockSearch([[10, 20]], orthogonal=[0, 1]),
            BlockSearch([[5, 10]], orthogonal=[0, 1]),
        ],
    )

    def tuned():
        return tune(
            Data.of([x.values, y.values], covariates=covariates), sampling, search, 0, among=among
        )

    before = tuned()
    for values in (x.values, y.values, covariates):
        values[:8] = 5 * rng.standard_normal(values[:8].shape)
    after = tuned()
    assert_allclose(numbers(after.components), numbers(before.components), atol=1e-6)
    assert_allclose(numbers(after.sparsity), numbers(before.sparsity), atol=1e-6)


def test_performance_on_noise_is_at_chance():
    two_blocks = [NULLS["all of these"].performance(seed) for seed in range(6)]
    assert np.mean([each.q2 for each in two_blocks]) < 0
    assert abs(np.mean([each.correlation for each in two_blocks])) < 0.2
    classes = [NULLS["two classes"].performance(seed) for seed in range(16)]
    assert np.mean([each.error_rate for each in classes]) == pytest.approx(0.5, abs=0.05)
    assert np.mean([each.auc for each in classes]) == pytest.approx(0.5, abs=0.07)


def test_many_samples_are_shortened_without_changing_any_score(monkeypatch):
    *_, data, sampling = blocks(components=2, orthogonal=1, samples=700)
    search = Search(
        O2PLS, blocks=[BlockSearch([[200]], orthogonal=None), BlockSearch([[60]], orthogonal=None)]
    )
    shortened = numbers(tune(data, sampling, search, 0).components)
    monkeypatch.setattr("jointpls_engine.selection.counts.SHORTER", np.inf)
    whole = numbers(tune(data, sampling, search, 0).components)
    assert not np.array_equal(shortened, whole)
    assert_allclose(shortened, whole, rtol=1e-6, atol=1e-8)
