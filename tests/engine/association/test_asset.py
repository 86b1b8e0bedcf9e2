import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.association import associate, inflation, q_values
from jointpls_engine.association.asset import meta_analyse
from jointpls_engine.association.significance import SMALLEST_P
from jointpls_engine.constants import MAX_STUDIES
from jointpls_engine.errors import TooManyStudiesError
from tests.engine.association import oracle


def of_z(z, sizes):
    se = np.broadcast_to(np.asarray(sizes, float) ** -0.5, np.shape(z))
    return meta_analyse(z * se, se, np.asarray(sizes, float))


@pytest.mark.parametrize("cases", [[80], [50, 50], [5, 40_000, 300], [90, 20, 300, 55, 140, 61]])
def test_the_search_and_its_p_values_are_those_of_trying_every_subset(cases):
    rng, cases = np.random.default_rng(0), np.array(cases, float)
    z = rng.normal(size=(30, cases.size)) * np.geomspace(0.1, 8, 30)[:, None]
    z[:, 1:][rng.random((30, cases.size - 1)) < 0.2] = np.nan
    meta = of_z(z, cases * 2 / 3)
    one, two, positive, negative = zip(*(oracle.asset(x, cases, 2 * cases) for x in z), strict=True)
    assert_allclose(meta.p_one_sided, one, rtol=1e-5)
    assert_allclose(meta.p_two_sided, two, rtol=1e-5)
    assert tuple(set(np.flatnonzero(each)) for each in meta.positive) == positive
    assert tuple(set(np.flatnonzero(each)) for each in meta.negative) == negative


def test_the_order_of_the_studies_does_not_matter():
    z, sizes = np.random.default_rng(0).normal(size=(50, 4)), np.array([10, 400, 35, 90])
    forwards, backwards = of_z(z, sizes), of_z(z[:, ::-1], sizes[::-1])
    assert_allclose(forwards.p_one_sided, backwards.p_one_sided, rtol=1e-10)
    assert_allclose(forwards.p_two_sided, backwards.p_two_sided, rtol=1e-10)


def test_opposite_effects_cancel_in_the_fixed_effect_and_add_in_the_two_sided_search():
    meta = of_z(np.array([[4, 0.1, -4, 4, -4] + [0] * 5]), [100] * 10)
    assert meta.p_fixed > 0.9
    assert meta.p_two_sided < 1e-4 * meta.p_one_sided
    assert np.flatnonzero(meta.positive).tolist() == [0, 3]
    assert np.flatnonzero(meta.negative).tolist() == [2, 4]


@pytest.mark.parametrize("count", [2, 3, 5])
def test_under_the_null_the_two_sided_test_rejects_at_most_five_percent(count):
    z = np.random.default_rng(count).normal(size=(400_000, count))
    meta = of_z(z, np.linspace(50, 120, count))
    assert 0.04 < np.mean(meta.p_two_sided < 0.05) <= 0.05


def test_p_values_fall_to_a_floor_and_never_to_zero():
    meta = of_z(np.array([[20, 20], [30, -30], [500, 1], [1e9, -1e9]]), [100, 100])
    for p in (meta.p_one_sided, meta.p_two_sided):
        assert SMALLEST_P < p[0] < 1e-170
        assert p[2] == p[3] == SMALLEST_P


def test_too_many_studies_are_refused():
    with pytest.raises(TooManyStudiesError):
        of_z(np.ones((1, MAX_STUDIES + 1)), [10] * (MAX_STUDIES + 1))


def test_q_values_and_lambda_count_only_the_tests_made():
    assert_allclose(q_values(np.array([0.01, np.nan, 0.5])), [0.02, np.nan, 0.5])
    z = np.random.default_rng(0).normal(0, 1.2, size=(100_000, 1))
    assert inflation(np.append(of_z(z, [9]).p_fixed, np.nan)) == pytest.approx(1.44, rel=0.02)


def test_a_linear_fits_two_sided_p_does_not_take_t_for_z():
    """Where only one study can test a SNP, it is that study's own p."""
    rng = np.random.default_rng(0)
    genotypes, trait = rng.binomial(2, 0.3, (300, 500)).astype(float), rng.normal(size=300)
    genotypes[150:] = 0
    result = associate(genotypes, trait, [150, 150])
    assert_allclose(result.meta.p_two_sided, result.fits.p[:, 0], rtol=1e-6)
