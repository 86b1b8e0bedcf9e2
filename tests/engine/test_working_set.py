"""Candidates that iterate on a working set reach what they would on all features."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointpls_engine.data.groups import Groups
from jointpls_engine.methods import working_set
from jointpls_engine.methods.components import EXACT, ROUGH
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.resampling import SamplingDesign
from jointpls_engine.selection.search import BlockSearch, Search
from jointpls_engine.selection.tune import tune
from jointpls_engine.simulation import BlockDesign, simulate
from tests.engine.cases import numbers

FAMILIES = {
    "pls": Hyperparameters(PlsMethod(), [(Penalty(), Penalty())]),
    "o2pls": Hyperparameters(O2plsMethod(), [(Penalty(), Penalty())], (1, 0)),
    "joint": Hyperparameters(PlsMethod(), [(Penalty(), Penalty())], per_study=True),
}


def study(q, seed=0):
    designs = BlockDesign(1800, 600, 8, orthogonal=1), BlockDesign(q, q, 6)
    x, y = simulate(np.random.default_rng(seed), 80, 1, *designs, noise=0.8)
    return Data.of([x.values, y.values], study_sizes=[40, 40]), Groups.from_labels(x.labels)


def both_ways(monkeypatch, work):
    """With every feature, then with working sets, which must really have been made."""
    plain, made, make = work(), [], working_set._WorkingSet.of
    # In this module alone, so that tuning tries the same candidates both ways.
    monkeypatch.setattr(working_set, "MANY_FEATURES", 0)
    monkeypatch.setattr(working_set._WorkingSet, "of", lambda *each: made.append(1) or make(*each))
    screened = work()
    assert made
    return plain, screened


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("q", [12, 100])
@pytest.mark.parametrize("alpha", [None, 0, 0.7])
def test_candidates_reach_the_same_weights(monkeypatch, family, q, alpha):
    data, groups = study(q)
    x = Penalty(np.repeat([2, 8, 20], 2), None if alpha is None else groups, alpha or 0)
    y = Penalty(np.tile([3, 10], 3))
    path = FAMILIES[family].method.start(
        data.pairs(np.ones((1, 80)), FAMILIES[family]), FAMILIES[family]
    )
    plain, screened = both_ways(monkeypatch, lambda: path.component((x, y), EXACT))
    for ours, theirs in zip(screened.directions, plain.directions, strict=True):
        assert_array_equal(ours.kept, theirs.kept)
        assert_allclose(ours.loadings, theirs.loadings, atol=1e-5)
    assert_allclose(screened.scores[0], plain.scores[0], atol=1e-4)


def test_a_misleading_start_gets_another_working_set(monkeypatch):
    data, groups = study(12)
    penalties = Penalty(np.array([4, 8]), groups), Penalty(np.array([12, 12]))
    path = FAMILIES["pls"].method.start(
        data.pairs(np.ones((1, 80)), FAMILIES["pls"]), FAMILIES["pls"]
    )
    aside = np.random.default_rng(0).standard_normal(12)
    aside -= 0.98 * (aside @ path.start.ravel()) * path.start.ravel()
    astray = replace(path, start=aside.reshape(path.start.shape) / np.linalg.norm(aside))
    plain, screened = both_ways(monkeypatch, lambda: astray.component(penalties, ROUGH))
    assert_array_equal(screened.directions[0].kept, plain.directions[0].kept)


@pytest.mark.parametrize("family", FAMILIES)
def test_tuning_chooses_the_same(monkeypatch, family):
    data, groups = study(12)
    template = replace(FAMILIES[family], penalties=[(Penalty(groups=groups), Penalty())])
    search = Search(
        template,
        components=[1],
        blocks=[BlockSearch(orthogonal=[template.orthogonal[0]]), BlockSearch()],
    )
    sampling = SamplingDesign.of(80, studies=np.repeat([0, 1], 40))
    plain, screened = both_ways(monkeypatch, lambda: tune(data, sampling, search, 0))
    assert_array_equal(screened.choice.keeps, plain.choice.keeps)
    assert_allclose(numbers(screened.sparsity), numbers(plain.sparsity), rtol=0.02)
