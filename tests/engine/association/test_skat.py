import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

from jointpls_engine.association import associate
from jointpls_engine.association.optimal import Mixtures, Spectrum, p_values
from jointpls_engine.association.significance import SMALLEST_P
from jointpls_engine.data.groups import Groups
from jointpls_engine.errors import NotGenotypesError
from tests.engine.association import oracle

HOM, HET = 0, 1


def draw(samples, snps, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(2, samples, 1))
    limits = -special.ndtri(rng.uniform(0.05, 0.3, snps)) * 2**0.5
    return (shared + rng.normal(size=(2, samples, snps)) > limits).sum(axis=0).astype(float), rng


def one_gene(genotypes, outcome, sizes=None, **options):
    """Models by tests."""
    groups = Groups.from_labels(np.zeros(genotypes.shape[1], int))
    return np.vstack(associate(genotypes, outcome, sizes, groups=groups, **options).groups).T


def plain(genotypes, outcome, beta):
    """For a measurement in two equal studies."""
    weights = stats.beta.pdf(genotypes.mean(axis=0) / 2, *beta)
    u, v = [], []
    for g, y in zip(np.split(genotypes * weights, 2), np.split(outcome, 2), strict=True):
        g = g - g.mean(axis=0)
        u.append(g.T @ y / y.var(ddof=1))
        v.append(g.T @ g / y.var(ddof=1))
    return [oracle.skat(sum(u), sum(v)), oracle.skat(np.hstack(u), linalg.block_diag(*v))]


@pytest.mark.parametrize("count", [2, 5, 3000])
def test_equal_weights_give_the_chi_square_tail_however_far_out(count):
    p = np.array([1 - 1e-9, 0.99, 0.5, 0.3, 1e-3, 1e-20, 1e-280])
    diagonal, update = np.ones((p.size, count)), np.zeros((p.size, count))
    diagonal[:, 0], update[:, 0] = 0.25, 0.75
    logs = Mixtures.of(diagonal, update).log_tail(stats.chi2.isf(p, count))
    assert_allclose(np.exp(logs), p, rtol=1e-6)


@pytest.mark.parametrize(
    ("samples", "snps", "effect", "beta"),
    [
        (200, 2, 0, (1, 25)),
        (200, 12, 0.3, (1, 25)),
        (200, 12, 0.5, (0.5, 0.5)),
        (2000, 6, 0.5, (1, 1)),
        (40, 30, 0.5, (1, 1)),
        (40, 150, 0, (1, 25)),
    ],
)
def test_the_shortcuts_agree_with_explicit_eigenvalues(samples, snps, effect, beta):
    genotypes, rng = draw(samples, snps)
    outcome = effect * genotypes[:, :3].sum(axis=1) + rng.normal(size=samples)
    ours = one_gene(genotypes, outcome, [samples // 2] * 2, weights=beta)
    assert_allclose(ours, plain(genotypes, outcome, beta), rtol=1e-4)


@pytest.mark.parametrize("score", [1e-6, 1, 6, 10])
@pytest.mark.parametrize("rest", [1e-7, 1e-5, 1e-2])
def test_a_gene_that_is_nearly_all_burden_keeps_its_digits(score, rest):
    v = np.outer([1, 0.9, 0.5], [1, 0.9, 0.5]) + np.diag([rest, 2 * rest, 4 * rest])
    u, (values, vectors) = np.linalg.cholesky(v) @ [score, -score / 9, 0], np.linalg.eigh(v)
    spectrum = Spectrum(u @ u, u.sum(), values, values * vectors.sum(axis=0) ** 2)
    assert_allclose(p_values([spectrum])[0], oracle.skat(u, v), rtol=1e-3)


def test_opposite_effects_are_found_only_by_the_heterogeneous_model():
    genotypes, rng = draw(1000, 10)
    odds = np.repeat([0.4, -0.4], 500) * (genotypes - genotypes.mean(axis=0)).sum(axis=1)
    tests = one_gene(genotypes, rng.logistic(size=1000) < odds, [500, 500], weights=(1, 1))
    assert tests[HET, 1:].max() < 1e-15
    assert min(tests[HOM].min(), tests[HET, 0]) > 0.01


def test_the_counted_allele_and_constant_snps_do_not_matter():
    genotypes, rng = draw(200, 6)
    genotypes[:100, 0], outcome = np.nan, rng.binomial(1, 0.5, 200)
    recoded = np.column_stack(
        [2 - genotypes[:, :3], genotypes[:, 3:], np.full((200, 3), [0, 1, 2])]
    )
    expected = one_gene(genotypes, outcome, [100, 100])
    assert_allclose(one_gene(recoded, outcome, [100, 100]), expected, rtol=1e-5)


def test_a_few_missing_calls_take_the_mean_and_many_silence_the_snp():
    genotypes, rng = draw(200, 5)
    genotypes[:10, 0] = genotypes[:40, 4] = np.nan
    filled, outcome = genotypes[:, :4].copy(), rng.normal(size=200)
    filled[:10, 0] = filled[10:, 0].mean()
    assert_allclose(one_gene(genotypes, outcome), one_gene(filled, outcome), rtol=1e-6)


def test_one_snp_or_copies_of_it_give_the_score_test_and_none_gives_one():
    genotypes, rng = draw(200, 1)
    outcome = rng.binomial(1, 0.5, 200)
    trend = stats.chi2.sf(200 * np.corrcoef(genotypes[:, 0], outcome)[0, 1] ** 2, 1)
    assert_allclose(one_gene(genotypes, outcome), trend)
    assert_allclose(one_gene(genotypes.repeat(20, axis=1), outcome), trend)
    assert (one_gene(np.zeros((200, 3)), outcome, [100, 100]) == 1).all()


def test_a_covariate_of_zeros_changes_nothing():
    genotypes, rng = draw(200, 5)
    outcome = rng.binomial(1, 0.5, 200)
    with_zeros = one_gene(genotypes, outcome, covariates=np.zeros((200, 1)))
    assert_allclose(with_zeros, one_gene(genotypes, outcome))


def test_an_overwhelming_signal_gives_the_floor():
    genotypes, rng = draw(6000, 4)
    outcome = genotypes.sum(axis=1) + rng.normal(0, 0.1, 6000)
    assert (one_gene(genotypes, outcome, [3000, 3000], weights=(1, 1)) == SMALLEST_P).all()


def test_values_that_are_not_genotypes_are_located():
    genotypes, rng = draw(50, 4)
    genotypes[7, 2] = 9
    with pytest.raises(NotGenotypesError) as caught:
        one_gene(genotypes, rng.normal(size=50))
    assert caught.value == NotGenotypesError(feature=2, sample=7, value=9)


@pytest.mark.slow
@pytest.mark.parametrize("binary", [True, False])
def test_gene_tests_keep_their_level_under_the_null(binary):
    p = []
    for seed in range(100):
        genes = [draw(400, 5, [seed, gene])[0] for gene in range(1, 101)]
        outcome = np.random.default_rng(seed).normal(size=400)
        groups = Groups.from_labels(np.arange(500) // 5)
        tests = associate(
            np.hstack(genes), outcome > 0 if binary else outcome, [200, 200], groups=groups
        )
        p.append(np.hstack(tests.groups))
    rates = np.mean(np.vstack(p) < 0.05, axis=0)
    assert_allclose(rates, 0.05, atol=0.01)
