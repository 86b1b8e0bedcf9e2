"""The tests' own null distributions, far out in the tail where lists are decided."""

import numpy as np
import pytest
from scipy import stats

from jointpls_engine.data.groups import Groups
from jointpls_engine.inference.genes import related_genes
from jointpls_engine.inference.scores import overlap_p, spikes
from jointpls_engine.inference.strata import NullModel
from jointpls_engine.inference.tails import normal_deviates, simes, sum_of_squares_p
from jointpls_engine.methods.fitting import Data
from jointpls_engine.selection.resampling import SamplingDesign

SUBJECTS = np.repeat(np.arange(25), np.tile([1, 2, 3, 4, 10], 5))
FEATURES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "heavy tails": lambda rng, shape: rng.standard_t(3, shape),
    "mostly zero": lambda rng, shape: rng.geometric(0.1, shape) * (rng.random(shape) < 0.15),
    "rare alleles": lambda rng, shape: rng.binomial(2, 0.02, shape),
    "gaps": lambda rng, shape: np.where(rng.random(shape) < 0.7, np.nan, rng.normal(size=shape)),
}
SCORES = {
    "skewed": lambda rng: np.exp(rng.standard_normal(100)),
    "few cases": lambda rng: rng.permutation(np.arange(100) < 8),
}


def p_values(x, scores, sampling=None, genes=None, *, per_study=False):
    sampling = sampling or SamplingDesign.of(len(x))
    data = Data.of(
        [x * 1.0, np.transpose(scores) * 1.0], study_sizes=np.bincount(sampling.studies).tolist()
    )
    view, other = data.standardised(np.ones((1, len(x))))
    scores = other.columns()[0]
    null = NullModel.of(view, sampling, scores, per_study=per_study)
    return related_genes(view, null, scores, genes).p


def assert_valid(p, least=0.02):
    assert least < np.mean(p <= 0.05) < 0.062
    assert np.mean(p <= 0.001) < 0.0014


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("size", [1, 5])
def test_no_kind_of_feature_breaks_the_tail(features, score, size):
    rng = np.random.default_rng(0)
    genes = Groups.from_labels(np.arange(3000) // size) if size > 1 else None
    scores = [SCORES[score](rng) for _ in range(40)]
    assert_valid(p_values(FEATURES[features](rng, (100, 3000)), scores, genes=genes), least=0.01)


@pytest.mark.parametrize(("size", "shared"), [(4, 0.9), (12, 0.3), (150, 0.1)])
def test_correlation_within_genes_is_allowed_for(size, shared):
    rng, labels = np.random.default_rng(0), np.arange(100 * size) // size
    x = (
        rng.normal(size=(40, labels.size))
        + (shared / (1 - shared)) ** 0.5 * rng.normal(size=(40, 100))[:, labels]
    )
    assert_valid(p_values(x, rng.normal(size=(200, 40)), genes=Groups.from_labels(labels)), 0.035)


@pytest.mark.parametrize("between", [0, 1, 100])
def test_repeated_subjects_do_not_count_as_new_ones(between):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 2000)) + 2 * rng.normal(size=(25, 2000))[SUBJECTS]
    scores = rng.normal(size=(50, 100)) + between * rng.normal(size=(50, 25))[:, SUBJECTS]
    assert_valid(p_values(x, scores, SamplingDesign.of(100, subjects=SUBJECTS)), least=0.035)


def test_paired_samples_get_the_paired_t_test():
    x = np.random.default_rng(0).normal(size=(30, 50))
    (p,) = p_values(x, [np.arange(30) % 2], SamplingDesign.of(30, subjects=np.arange(30) // 2))
    assert p == pytest.approx(stats.ttest_rel(x[::2], x[1::2]).pvalue, rel=0.35)


def test_opposite_effects_are_found_where_studies_may_differ():
    rng, sampling = np.random.default_rng(0), SamplingDesign.of(120, studies=np.arange(120) // 60)
    x, scores = rng.normal(size=(120, 1000)), rng.normal(size=(40, 120))
    assert_valid(p_values(x, scores, sampling, per_study=True))
    x[:, 0] += scores[0] * (2 * sampling.studies - 1)
    assert p_values(x, scores[:1], sampling, per_study=True)[0, 0] < 1e-9
    assert p_values(x, scores[:1], sampling)[0, 0] > 0.01


@pytest.mark.parametrize("free", [5, 20, 500])
def test_the_deviates_are_those_of_the_t_test(free):
    r = np.array([-0.9, -0.2, 0.05, 0.6])
    t = r * np.sqrt((free - 1) / (1 - r**2))
    exact = np.sign(r) * stats.norm.isf(stats.t.sf(np.abs(t), free - 1))
    assert normal_deviates(r, free) == pytest.approx(exact, abs=1e-3)


def test_the_tail_of_orthogonal_features_is_that_of_the_f_test():
    sums = np.array([[0.1], [0.4], [0.7], [0.95]])
    p = sum_of_squares_p(sums, np.ones(6), Groups.from_labels(np.zeros(6, np.intp)), 40)
    assert p == pytest.approx(stats.beta.sf(sums, 3, 17), rel=0.02)


def test_simes_takes_the_least_q_value_of_each_group():
    p = np.array([[0.04, 0.9, 0.01, 0.03, 0.5]])
    groups = Groups.from_labels(np.array([0, 1, 1, 0, 1]))
    assert simes(groups.gather(p), groups) == pytest.approx(np.array([[0.04, 0.03]]))


def test_a_score_against_classes_is_the_analysis_of_variance():
    rng, classes = np.random.default_rng(0), np.arange(45) % 3
    score = rng.normal(size=45) + 0.4 * classes
    view, _ = Data.of([score[:, None], score[:, None]]).standardised(np.ones((1, 45)))
    p = overlap_p(NullModel.independent(view), score[None], np.eye(3)[classes].T)
    assert p == pytest.approx(stats.f_oneway(*(score[classes == n] for n in range(3))).pvalue)


def test_spikes_are_few_and_far_and_never_a_class():
    scores = np.random.default_rng(0).normal(size=(3, 100))
    scores[0, :3], scores[1, :20], scores[2] = 9, 9, np.arange(100) < 3
    found, clipped = spikes(scores, np.ones(100, dtype=bool))
    assert found.sum(axis=1).tolist() == [3, 0, 0]
    assert 3 < clipped[0].max() < 5
