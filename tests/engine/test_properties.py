"""General methods reduce to known ones, and what should not matter does not."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.data.groups import Groups
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from tests.engine.cases import assert_same_model, make_case

pytestmark = pytest.mark.usefixtures("form")


@pytest.mark.parametrize("method", ["spls", "so2pls"])
@pytest.mark.parametrize("alpha", [0, 0.6])
def test_groups_of_one_feature_give_the_sparse_method(case, alpha):
    def singletons(penalty, block):
        labels = np.arange(getattr(case, block).shape[1])
        return Penalty(penalty.keep, Groups.from_labels(labels), alpha)

    assert_same_model(case.with_penalties(singletons).fit(), case.fit())


@pytest.mark.parametrize("method", ["spls", "gpls", "sgpls", "joint_sgpls", "so2pls", "go2pls"])
def test_keeping_everything_gives_the_dense_method(case):
    def keep_all(penalty, block):
        return replace(penalty, keep=len(penalty.groups or getattr(case, block).T))

    dense = case.with_penalties(lambda penalty, block: Penalty())
    assert_same_model(case.with_penalties(keep_all).fit(), dense.fit())


def test_o2pls_without_orthogonal_parts_starts_as_canonical_pls(shape):
    o2pls = make_case("o2pls", shape).with_settings(orthogonal=(0, 0))
    ours, theirs = o2pls.fit(), o2pls.with_settings(method=PlsMethod("canonical")).fit()
    assert_allclose(ours.blocks[0].loadings[0], theirs.blocks[0].loadings[0], atol=1e-9)
    assert_allclose(ours.blocks[1].scores[0], theirs.blocks[1].scores[0], atol=1e-8)


def test_reordering_rows_and_columns_changes_nothing(case):
    rng = np.random.default_rng(5)
    studies = np.split(np.arange(len(case.x)), np.cumsum(case.study_sizes or [])[:-1])
    rows = np.concatenate([rng.permutation(study) for study in studies])
    columns = {"x": rng.permutation(case.x.shape[1]), "y": rng.permutation(case.y.shape[1])}

    def regrouped(penalty, block):
        if penalty.groups is None:
            return penalty
        owners, features = penalty.groups.expand(rng.permutation(len(penalty.groups)))
        moved = np.argsort(columns[block])[features]
        return replace(penalty, groups=Groups.from_pairs(moved, owners))

    x, y = case.x[rows][:, columns["x"]], case.y[rows][:, columns["y"]]
    shuffled, model = replace(case.with_penalties(regrouped), x=x, y=y).fit(), case.fit()
    for block, order in enumerate(columns.values()):
        after, before = shuffled.blocks[block], model.blocks[block]
        assert_allclose(after.loadings, before.loadings[..., order], atol=1e-7)
        assert_allclose(after.scores, before.scores[:, rows], atol=1e-6)
        assert_allclose(after.orthogonal_scores, before.orthogonal_scores[:, rows], atol=1e-6)


def test_memory_layout_changes_nothing_and_inputs_stay_unchanged(method):
    case = make_case(method, "wide")
    case.x[0, 0], case.y[:, 1] = np.nan, case.y[:, 1] + 1e6
    x, y = np.ascontiguousarray(case.x), np.ascontiguousarray(case.y)
    assert_same_model(replace(case, x=x, y=y).fit(), case.fit())
    assert np.array_equal(x, case.x, equal_nan=True)
    assert np.isnan(x[0, 0])
    assert y[:, 1].min() > 1e5
