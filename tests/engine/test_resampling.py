import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.inference.permutation import Shuffler
from jointpls_engine.selection.resampling import SamplingDesign

# Two studies of 12 subjects with 1, 2 or 3 samples each. The class is the subject's.
SUBJECTS = np.repeat(np.arange(24), np.tile([1, 2, 3], 8))
STUDIES, CLASSES = SUBJECTS // 12, SUBJECTS % 2
SAMPLING = SamplingDesign.of(48, studies=STUDIES, classes=CLASSES, subjects=SUBJECTS)
SAME_SUBJECT = 1.0 * (SUBJECTS[:, None] == SUBJECTS)


def per_cell(subject_counts):
    first = np.unique(SUBJECTS, return_index=True)[1]
    return np.bincount((2 * STUDIES + CLASSES)[first], subject_counts[first])


def test_folds_hold_each_subject_out_once_a_repeat_and_are_balanced():
    weights, tests = SAMPLING.folds(0, 3, repeats=2)
    assert np.array_equal(weights, 1 - tests)
    assert np.array_equal(tests.reshape(2, 3, 48).sum(axis=1), np.ones((2, 48)))
    assert not np.array_equal(tests[:3], tests[3:])
    assert not np.any(tests * (weights @ SAME_SUBJECT))
    assert all(per_cell(fold).tolist() == [2, 2, 2, 2] for fold in tests)


def test_inner_folds_never_touch_the_outer_fold():
    outer = SAMPLING.folds(0, 3)
    weights, tests = SAMPLING.folds(0, 4, among=outer.weights[0] > 0)
    assert np.array_equal(weights + tests, np.tile(outer.weights[0], (4, 1)))


def test_a_resample_draws_whole_subjects_within_cells_and_depends_on_its_number_alone():
    weights = SAMPLING.bootstraps(7, range(20))
    assert np.array_equal(weights[13], SAMPLING.bootstraps(7, [13])[0])
    assert not np.array_equal(weights[13], SAMPLING.bootstraps(8, [13])[0])
    assert np.array_equal(weights @ SAME_SUBJECT, weights * SAME_SUBJECT.sum(axis=0))
    assert all(per_cell(row).tolist() == [6, 6, 6, 6] for row in weights)
    assert 0.25 < np.mean(weights == 0) < 0.42


@pytest.mark.parametrize("count", [0, 2])
def test_shuffles_are_rotations_that_keep_studies_subjects_and_covariates(count):
    covariates = np.random.default_rng(0).normal(50, 10, (48, count))
    shuffler = Shuffler(SAMPLING, covariates)
    inverses, shuffles = shuffler.shuffled(
        np.eye(48), np.eye(48), SAMPLING.permutations(0, range(6))
    )
    assert_allclose(shuffles[0], np.eye(48), atol=1e-12)
    fixed = np.column_stack([np.ones(48), covariates])
    fixed = np.hstack([fixed * (study == STUDIES)[:, None] for study in (0, 1)])
    for shuffle, inverse in zip(shuffles[1:], inverses[1:], strict=True):
        assert np.trace(shuffle) < 30
        assert_allclose(shuffle.T, inverse, atol=1e-12)
        assert_allclose(shuffle @ shuffle.T, np.eye(48), atol=1e-12)
        assert_allclose(shuffle @ SAME_SUBJECT @ shuffle.T, SAME_SUBJECT, atol=1e-12)
        assert_allclose(shuffle @ fixed, fixed, atol=1e-9)
    alone = shuffler.shuffled(np.eye(48), np.eye(48), SAMPLING.permutations(0, [4]))[1]
    assert_allclose(alone[0], shuffles[4], atol=1e-12)
