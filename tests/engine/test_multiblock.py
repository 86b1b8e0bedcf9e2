"""Fits of three blocks or more, against the equations written out."""

from dataclasses import replace

import numpy as np
import pytest

from jointpls_engine.data.groups import Groups
from jointpls_engine.methods.components import EXACT
from jointpls_engine.methods.fitting import Data, fit, fit_members
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.blend import Blend
from tests.engine import oracle

SAMPLES, WIDTHS, LINK = 60, (30, 20, 12, 2), 0.3
STUDIES = np.repeat([0, 1], [35, 25])
GENES = Groups.from_pairs(np.arange(30), np.arange(30) // 3)
PENALTIES = [Penalty(4, GENES, 0.3), Penalty(6), Penalty(5), Penalty(None)]
PARAMS = Hyperparameters(PlsMethod(), [PENALTIES] * 2, [0] * 4, link=LINK)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(1)
    signals = rng.standard_normal((SAMPLES, 2)) * [2, 1]
    blocks = [
        signals @ rng.standard_normal((2, width)) + rng.standard_normal((SAMPLES, width))
        for width in WIDTHS
    ]
    present = rng.random((4, SAMPLES)) > 0.2
    present[0] |= ~present[:3].any(axis=0)
    present[3] = True
    return blocks, present, rng.standard_normal((SAMPLES, 1))


def data_of(blocks, present, covariates, *, has_outcome=True, rows=slice(None)):
    sizes = np.bincount(STUDIES[rows]).tolist()
    data = Data.of([own[rows] for own in blocks], study_sizes=sizes, covariates=covariates[rows])
    return replace(data, present=1.0 * present[:, rows], has_outcome=has_outcome)


def less(block, score):
    return block - np.outer(score, score @ block) / (score @ score)


@pytest.mark.parametrize("has_outcome", [True, False])
def test_each_component_is_a_fixed_point_of_the_updates(study, has_outcome):
    blocks, present, covariates = study
    model = fit(data_of(*study, has_outcome=has_outcome), PARAMS).model
    left = [np.zeros(own.shape) for own in blocks]
    for standardised, own, has in zip(left, blocks, present, strict=True):
        standardised[has] = oracle.standardise(own[has], STUDIES[has], covariates[has], True)
    links = 1 - np.eye(4)
    links[:3, :3] *= LINK if has_outcome else 1
    for index in range(2):
        scores = np.array([own.scores[index] for own in model.blocks])
        for block, own in enumerate(model.blocks):
            pull = left[block].T @ (links[block] @ scores)
            expected = oracle.shrink(pull[:, None], PENALTIES[block])[:, 0]
            np.testing.assert_allclose(own.loadings[index, 0], expected, atol=1e-5)
            np.testing.assert_allclose(scores[block], left[block] @ expected, atol=1e-4)
        last = less(left[3], scores[3])
        if has_outcome:
            deflations = [less(left[3], scores[n]) * present[n, :, None] for n in range(3)]
            last = sum(deflations) / present[:3].sum(axis=0)[:, None]
        left = [*map(less, left[:3], scores), last]


def test_what_an_absent_sample_holds_does_not_matter(study):
    blocks, present, covariates = study
    changed = [np.where(has[:, None], own, 7.0) for own, has in zip(blocks, present, strict=True)]
    params = replace(PARAMS, orthogonal=[1, 1, 0, 0])
    first, second = (fit(data_of(own, present, covariates), params) for own in (blocks, changed))
    for ours, theirs in zip(first.model.blocks, second.model.blocks, strict=True):
        np.testing.assert_allclose(ours.loadings, theirs.loadings, atol=1e-6)


def test_a_fold_is_the_fit_without_its_samples_and_still_scores_them(study):
    kept = np.arange(SAMPLES) % 5 > 0
    _, batch = fit_members(data_of(*study), 1.0 * kept[None], PARAMS, EXACT)
    alone = fit(data_of(*study, rows=kept), PARAMS).model
    for index, component in enumerate(batch.components):
        for block, own in enumerate(alone.blocks):
            cosine = component.directions[block].loadings.ravel() @ own.loadings[index, 0]
            assert abs(cosine) == pytest.approx(1, abs=1e-6)
            assert np.array_equal(component.scores[block][0].ravel() != 0, study[1][block])


def test_the_blend_trusts_the_better_block_and_ignores_noise():
    rng = np.random.default_rng(0)
    outcome, *errors = rng.standard_normal((4, 1, 2000))
    parts = np.array(
        [0.8 * (outcome + errors[0] / 2), 0.3 * (outcome + 1.5 * errors[1]), errors[2]]
    )
    blend = Blend.of(parts, np.ones((3, 2000)), outcome)
    good, poor, noise = blend.weights(np.ones(3, bool))
    assert good > 2 * poor > 0.2
    assert noise < 0.03
    assert blend.weights(np.array([False, True, False])) == pytest.approx([0, 1, 0], abs=0.1)
