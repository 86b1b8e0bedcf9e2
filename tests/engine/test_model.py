"""What a fit reports, planted truth, and what it refuses."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.data.groups import Groups
from jointpls_engine.errors import NoVariationError, TooManyComponentsError, ValuesTooLargeError
from jointpls_engine.methods.components import Precision
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.simulation import BlockDesign, simulate
from tests.engine import oracle
from tests.engine.cases import make_case

DENSE = (Penalty(), Penalty())
JOINT_METHODS = {
    "regression": PlsMethod(),
    "canonical": PlsMethod("canonical"),
    "o2pls": O2plsMethod(),
}


def standardised(block):
    return (block - block.mean(axis=0)) / block.std(axis=0, ddof=1)


def test_signs_follow_the_rule(case):
    model = case.fit()
    leading = model.blocks[int(case.settings.per_study)].loadings
    assert np.all(leading.max(axis=2) > -leading.min(axis=2))
    assert np.all(model.correlations > 0)
    assert_allclose(
        model.correlations, np.diag(np.corrcoef(model.blocks[0].scores, model.blocks[1].scores), 2)
    )


def test_a_feature_and_its_negative_do_not_leave_the_sign_to_column_order():
    case = make_case("spls", "wide")
    top = np.argmax(case.fit().blocks[0].loadings[0, 0])
    x = np.column_stack([case.x, -case.x[:, top]])
    forwards, backwards = (replace(case, x=block).fit() for block in (x, x[:, ::-1]))
    assert_allclose(forwards.blocks[0].scores, backwards.blocks[0].scores, atol=1e-6)


@pytest.mark.parametrize("method", ["spls", "o2pls", "go2pls"])
def test_shares_and_orthogonal_loadings_are_those_of_explicit_regressions(case):
    model, x = case.fit(), standardised(case.x)

    def share(scores):
        return 1 - np.sum(oracle.residual(x, scores.T) ** 2) / np.sum(x**2)

    joint = np.sum(model.blocks[0].scores ** 2) / np.sum(x**2)
    scores = model.blocks[0].orthogonal_scores, model.blocks[0].scores, model.blocks[1].scores
    assert_allclose(model.blocks[0].shares, [joint, *map(share, scores)], atol=1e-10)
    loadings = np.linalg.pinv(model.blocks[0].orthogonal_scores.T) @ x
    assert_allclose(model.blocks[0].orthogonal_loadings, loadings, atol=1e-10)


def test_the_objective_is_the_covariance_of_the_scores(case):
    model = case.fit()
    assert_allclose(model.objective, np.diag(np.cov(*(own.scores for own in model.blocks)), 2))


def test_a_model_holds_no_data():
    case = make_case("so2pls", "narrow y")
    assert len(pickle.dumps(case.fit())) < case.x.nbytes / 2


@pytest.mark.parametrize("block", [0, 1])
def test_a_constant_block_is_refused_by_its_index(block):
    blocks = list(np.random.default_rng(0).standard_normal((2, 10, 3)))
    blocks[block][:] = 1
    with pytest.raises(NoVariationError) as error:
        fit(Data.of(blocks), Hyperparameters(PlsMethod(), [DENSE]))
    assert error.value.block == block


def test_vip_has_mean_square_one(case):
    assert_allclose(np.mean(case.fit().blocks[0].vip ** 2, axis=1), 1)


def test_importance_and_association_are_covariances_with_the_other_score():
    case = make_case("gpls", "wide")
    model, groups = case.fit(), case.settings.penalties[0][0].groups
    z = standardised(case.x).T @ model.blocks[1].scores[0]
    members = np.split(groups.members, groups.starts[1:])
    assert_allclose(
        model.blocks[0].importance[0], [np.sqrt(np.mean(z[g] ** 2)) for g in members], rtol=1e-5
    )
    correlations = np.corrcoef(case.x.T, model.blocks[1].scores[0])[-1, :-1]
    assert_allclose(model.blocks[0].associations[0, 0], correlations, atol=1e-6)


def test_an_unfinished_iteration_is_reported():
    case = make_case("so2pls", "wide")
    pairs = case.data().pairs(np.ones((1, 24)), case.settings)
    for component in case.settings.method.fit(pairs, case.settings, Precision(1e-7, 2)).components:
        assert (component.converged.item(), component.iterations.item()) == (False, 2)


def test_go2pls_finds_planted_groups_where_orthogonal_variation_misleads_gpls():
    design, cosines = BlockDesign(400, 40, 4, orthogonal=1), {"o2pls": [], "canonical": []}
    for seed in range(10):
        x, y = simulate(
            np.random.default_rng(seed), 100, 1, design, design, noise=0.2, orthogonal_strength=5
        )
        penalties = [tuple(Penalty(4, Groups.from_labels(block.labels)) for block in (x, y))]
        for name, orthogonal in (("canonical", 0), ("o2pls", 1)):
            settings = Hyperparameters(
                JOINT_METHODS[name], penalties, (orthogonal, orthogonal), scale=False
            )
            model = fit(Data.of([x.values, y.values]), settings).model
            cosines[name].append(abs(np.corrcoef(model.blocks[0].scores[0], x.scores[0])[0, 1]))
        assert np.array_equal(model.blocks[0].loadings[0] != 0, x.loadings != 0)
    assert np.mean(cosines["o2pls"]) > 0.95 > 0.8 > np.mean(cosines["canonical"])


def test_joint_sgpls_finds_opposite_effects_that_pooling_cancels():
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.3, (400, 100)).astype(float)
    y = np.repeat([1, -1], 200) * (x[:, :5] - 0.6).sum(axis=1) + rng.standard_normal(400)
    data = Data.of([x, y[:, None]], study_sizes=[200, 200])
    penalty = Penalty(1, Groups.from_labels(np.arange(100) // 5), alpha=0.1)
    pooled = Hyperparameters(PlsMethod(), [(penalty, Penalty())])
    loadings = fit(data, replace(pooled, per_study=True)).model.blocks[0].loadings[0]
    assert np.array_equal(np.sign(loadings), np.outer([1, -1], np.arange(100) < 5))
    assert not fit(data, pooled).model.blocks[0].loadings[0, 0, :5].any()


def test_under_the_null_every_feature_is_selected_equally_often():
    rng, counts = np.random.default_rng(0), np.zeros(20)
    settings = Hyperparameters(PlsMethod(), [(Penalty(5), Penalty())])
    for _ in range(400):
        x = rng.standard_normal((30, 20)) * np.arange(1, 21) + np.arange(20) * 10
        counts += fit(Data.of([x, rng.standard_normal((30, 1))]), settings).model.blocks[0].kept[0]
    assert counts.sum() == 2000
    assert np.abs(counts - 100).max() < 4 * np.sqrt(400 * 0.25 * 0.75)


@pytest.mark.usefixtures("form")
def test_duplicate_columns_share_one_fate():
    case = make_case("spls", "wide").with_penalties(lambda penalty, block: Penalty(1))
    loadings = replace(case, x=np.tile(case.x, 3)).fit().blocks[0].loadings[:, 0]
    assert np.count_nonzero(loadings, axis=1).tolist() == [3, 3]
    assert_allclose(loadings[:, :90], loadings[:, 180:])


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize(
    ("shape", "settings", "block", "available"),
    [
        ((6, 30, 30), Hyperparameters(PlsMethod(), [DENSE] * 6), None, 5),
        ((40, 30, 3), Hyperparameters(PlsMethod("canonical"), [DENSE] * 4), None, 3),
        ((40, 30, 3), Hyperparameters(O2plsMethod(), [DENSE] * 2, (2, 0)), 0, 1),
        ((40, 30, 3), Hyperparameters(O2plsMethod(), [DENSE], (0, 2)), 1, 1),
    ],
)
def test_more_components_than_dimensions_are_refused(shape, settings, block, available):
    rng, (samples, p, q) = np.random.default_rng(0), shape
    data = Data.of([rng.standard_normal((samples, p)), rng.standard_normal((samples, q))])
    with pytest.raises(TooManyComponentsError) as error:
        fit(data, settings)
    assert (error.value.block, error.value.available) == (block, available)
    if block is not None:
        fit(data, replace(settings, orthogonal=[available * (n == block) for n in (0, 1)]))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("name", JOINT_METHODS)
def test_more_components_than_the_rank_are_refused(name):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20, 2)) @ rng.standard_normal((2, 50))
    with pytest.raises(TooManyComponentsError) as error:
        fit(
            Data.of([x, rng.standard_normal((20, 40))]),
            Hyperparameters(JOINT_METHODS[name], [DENSE] * 3),
        )
    assert error.value.available == 2


@pytest.mark.parametrize("value", [1e200, np.inf])
def test_values_that_would_overflow_are_refused(value):
    with pytest.raises(ValuesTooLargeError):
        Data.of([np.array([[1.0], [2], [value]]), np.ones((3, 1))])
