"""The branches that only large data take are reached through `form`, and give the same answers."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.data import principal
from jointpls_engine.data.pairs import Pair
from jointpls_engine.methods.fitting import fit
from jointpls_engine.selection import sparsity
from jointpls_engine.selection.bootstrap import resample, stability
from jointpls_engine.selection.search import Search
from jointpls_engine.selection.tune import tune
from tests.engine.test_tuning import PLS, blocks


def test_power_steps_find_the_principal_scores_of_a_block_large_both_ways(form, monkeypatch):
    x, _, data, _ = blocks(components=2)
    exact, explicit = [], Pair.explicit
    monkeypatch.setattr(Pair, "explicit", lambda *views: exact.append(1) or explicit(*views))
    scores = principal.principal_scores(data.standardised(np.ones((1, 80)))[0], 2)[0]
    assert bool(exact) == (form != "krylov")
    z = (x.values - x.values.mean(axis=0)) / x.values.std(axis=0)
    assert_allclose(np.linalg.svdvals(scores @ np.linalg.svd(z).U[:, :2]), 1, atol=1e-6)


def test_a_wide_block_refines_its_grid_around_the_choice_alone(form, monkeypatch):
    *_, data, sampling = blocks()
    found = tune(data, sampling, search := Search(PLS, components=[1]), 0)
    monkeypatch.setattr(sparsity, "MANY_FEATURES", np.inf)
    around_both = tune(data, sampling, search, 0)
    assert (len(found.sparsity) < len(around_both.sparsity)) == (form != "cross")
    assert_allclose(found.choice.keeps, around_both.choice.keeps, rtol=0.15)


@pytest.mark.usefixtures("form")
def test_intervals_worked_out_in_runs_are_the_plain_percentiles():
    *_, data, sampling = blocks()
    loadings = [own.loadings for own in fit(data, PLS).model.blocks]
    tally, _ = resample(data, PLS, sampling.bootstraps(0, range(10)), loadings)
    found = stability(tally, loadings[0])
    assert_allclose([found.low, found.high], np.quantile(tally.loadings, [0.025, 0.975], axis=0))


def test_the_limits_can_be_read_without_numpy():
    code = "import sys, jointpls_engine.constants; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
