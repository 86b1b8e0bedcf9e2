import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from jointpls_engine.association import associate, newton
from jointpls_engine.errors import OutcomeExplainedError
from tests.engine.association import oracle


def draw(binary, columns, samples=160, seed=0):
    rng = np.random.default_rng(seed)
    genotypes = rng.binomial(2, 0.35, (samples, 8)).astype(float)
    genotypes[:, 6:] = (genotypes[:, 6:] + rng.normal(0, 0.2, (samples, 2))).clip(0, 2)
    covariates = rng.normal(size=(samples, columns)) + genotypes[:, :1]
    liability = genotypes[:, 0] + covariates.sum(axis=1) / 3 + rng.logistic(size=samples)
    return genotypes, 1.0 * (liability > 1.5) if binary else liability, covariates


def assert_plain_fits(genotypes, outcome, covariates, binary):
    before = genotypes.copy()
    fits = associate(genotypes, outcome, covariates=covariates).fits
    plain = [oracle.regression(each, outcome, covariates, binary) for each in genotypes.T]
    assert_allclose(np.hstack([fits.beta, fits.se, fits.p]), plain, rtol=2e-6)
    assert np.array_equal(fits.n[:, 0], np.isfinite(genotypes).sum(axis=0))
    assert np.array_equal(genotypes, before, equal_nan=True)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("columns", [0, 3])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_calls_and_dosages_give_the_plain_fit_of_the_samples_called(binary, columns, missing):
    genotypes, outcome, covariates = draw(binary, columns)
    genotypes[np.random.default_rng(1).random(genotypes.shape) < missing] = np.nan
    assert_plain_fits(genotypes, outcome, covariates, binary)


@pytest.mark.parametrize("binary", [True, False])
def test_a_batch_without_calls_and_dependent_covariates_do_no_harm(binary, monkeypatch):
    monkeypatch.setattr(newton, "MOST_PAIR_CELLS", 1)
    genotypes, outcome, covariates = draw(binary, 1)
    batch = np.arange(160) < 40
    genotypes[batch, :4] = np.nan
    covariates = np.column_stack([covariates, batch, 0 * batch, 3 - 2 * covariates])
    assert_plain_fits(genotypes, outcome, covariates, binary)


@pytest.mark.parametrize("binary", [True, False])
def test_a_feature_s_units_change_its_effect_and_not_its_p_value(binary):
    genotypes, outcome, covariates = draw(binary, 2)
    plain, scaled = (
        associate(each, outcome, covariates=covariates).fits
        for each in (genotypes, 1e-6 * genotypes + 1)
    )
    assert_allclose(scaled.beta, 1e6 * plain.beta, rtol=1e-6)
    assert_allclose(scaled.p, plain.p, rtol=1e-5)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("columns", [0, 1])
def test_a_constant_feature_is_left_out_of_that_study_alone(binary, columns):
    genotypes, outcome, covariates = draw(binary, columns)
    genotypes[:80, :3], genotypes[:, 3] = [2, 0.1, np.nan], 0
    if columns:
        genotypes[:80, 1] = covariates[:80, 0]
    result = associate(genotypes, outcome, [80, 80], covariates=covariates)
    assert np.isnan(result.fits.p[:4]).tolist() == [[True, False]] * 3 + [[True, True]]
    assert not result.fits.separated[:4].any()
    for p in (result.meta.p_fixed, result.meta.p_one_sided, result.meta.p_two_sided):
        assert_allclose(p[:4], result.fits.p[:4, 1], rtol=1e-6)


@pytest.mark.parametrize("columns", [0, 1])
def test_a_rare_allele_of_a_rare_disease_does_not_overshoot(columns):
    outcome, genotypes = np.zeros(4000), np.zeros((4000, 1))
    outcome[:40], genotypes[21:41] = 1, 1
    covariates = np.tile([[0.0], [1.0]], (2000, columns))
    fits = associate(genotypes, outcome, covariates=covariates).fits
    assert not fits.separated.any()
    assert_allclose(fits.beta, np.log(19 * 3959 / 21), rtol=0.05 if columns else 1e-9)


def test_an_outlier_is_not_mistaken_for_separation():
    genotypes, outcome, covariates = draw(True, 0)
    genotypes[outcome.argmax(), 0] = 5000
    assert_plain_fits(genotypes[:, :1], outcome, covariates, True)


def test_a_separated_fit_is_penalised_and_tested_by_its_likelihood_ratio():
    outcome = np.repeat([1.0, 0], [60, 140])
    carriers = 1.0 * (np.arange(200) < 12)

    def deviance(intercept, beta):
        odds = intercept + beta * carriers
        return 2 * np.sum(np.logaddexp(0, odds) - outcome * odds) + 2 * np.logaddexp(0, beta) - beta

    best = optimize.minimize(lambda each: deviance(*each), [0, 0])
    gain = deviance(special.logit(0.3), 0) - best.fun
    # As calls, and as dosages.
    fits = associate(np.column_stack([carriers, carriers / 2]), outcome).fits
    assert fits.separated.all()
    assert_allclose(fits.beta[:, 0], [best.x[1], 2 * best.x[1]], rtol=1e-4)
    assert_allclose(fits.p, stats.chi2.sf(gain, 1), rtol=1e-6)


@pytest.mark.parametrize("columns", [0, 2])
def test_separation_neither_hides_a_strong_signal_nor_invents_one(columns):
    genotypes, outcome, covariates = draw(True, columns, samples=600)
    genotypes[:, 1] = np.where(outcome, 2, genotypes[:, 1])
    genotypes[:, 2] = np.arange(600) == outcome.argmax()
    genotypes[:, 3] = outcome + np.linspace(0, 0.5, 600)
    result = associate(genotypes, outcome, [300, 300], covariates=covariates)
    assert result.fits.separated[1:4].tolist() == [[True, True], [True, False], [True, True]]
    for p in (result.meta.p_fixed, result.meta.p_two_sided):
        assert max(p[1], p[3]) < 1e-50 < 0.05 < p[2]


def test_a_batch_of_cases_only_is_set_aside():
    genotypes, outcome, covariates = draw(True, 1)
    batch = np.arange(160) < 20
    outcome[batch] = 1
    fits = associate(genotypes, outcome, covariates=np.column_stack([covariates, batch])).fits
    without = associate(genotypes[20:], outcome[20:], covariates=covariates[20:]).fits
    assert_allclose(fits, without, rtol=1e-6)


@pytest.mark.parametrize("binary", [True, False])
def test_a_covariate_that_repeats_the_outcome_is_refused(binary):
    genotypes, outcome, _ = draw(binary, 0)
    with pytest.raises(OutcomeExplainedError):
        associate(genotypes, outcome, covariates=2 * outcome[:, None])


@pytest.mark.parametrize("sizes", [[12], [12, 12, 12]])
def test_small_studies_of_a_measurement_keep_their_level_in_the_tail(sizes):
    rng = np.random.default_rng(0)
    meta = associate(rng.normal(size=(sum(sizes), 50_000)), rng.normal(size=sum(sizes)), sizes).meta
    for p in (meta.p_fixed, meta.p_one_sided, meta.p_two_sided):
        assert np.mean(p < 0.001) < 0.002


@pytest.mark.parametrize("columns", [0, 2])
def test_rare_alleles_keep_their_level_though_many_fits_are_separated(columns):
    rng = np.random.default_rng(0)
    genotypes, outcome = rng.binomial(2, 0.01, (400, 4000)), rng.binomial(1, 0.4, 400)
    covariates = rng.normal(size=(400, columns))
    result = associate(1.0 * genotypes, outcome, [200, 200], covariates=covariates)
    assert result.fits.separated.mean() > 0.2
    for p in (result.meta.p_fixed, result.meta.p_two_sided):
        assert np.mean(p < 0.05) <= 0.05


def plain_deviance(design, outcome):
    def deviance(coefficients):
        odds = design @ coefficients
        return 2 * np.sum(np.logaddexp(0, odds) - outcome * odds)

    best = optimize.minimize(deviance, np.zeros(design.shape[1]), tol=1e-10)
    return best.fun, best.x[0]


@pytest.mark.parametrize("columns", [0, 2])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_the_likelihood_ratio_takes_over_where_walds_test_collapses(columns, missing):
    """A recessive trait with one exception, so that the odds ratio is large but finite."""
    genotypes, _, covariates = draw(True, columns, samples=900)
    outcome = 1.0 * (genotypes[:, 0] == 2)
    exception = np.flatnonzero(genotypes[:, 0] == 1)[0], outcome.argmax()
    outcome[[*exception]] = 1, 0
    genotypes[-int(900 * missing) or 900 :, 0] = np.nan
    fits = associate(
        genotypes, outcome, covariates=covariates - np.nan_to_num(genotypes[:, :1])
    ).fits
    called = ~np.isnan(genotypes[:, 0])
    design = np.column_stack([genotypes[:, 0], np.ones(900), covariates - genotypes[:, :1]])[called]
    (full, beta), (null, _) = (
        plain_deviance(each, outcome[called]) for each in (design, design[:, 1:])
    )
    assert fits.by_ratio[:, 0].tolist() == [True, *[False] * 7]
    assert not fits.separated.any()
    assert_allclose(fits.beta[0], beta, rtol=1e-3)
    assert_allclose(fits.p[0], stats.chi2.sf(null - full, 1), rtol=1e-4)


def test_no_statistic_is_far_below_the_likelihood_ratio():
    rng = np.random.default_rng(0)
    outcome = 1.0 * (rng.random(500) < 0.2)
    frequencies = rng.uniform(0.02, 0.3, 60) + outcome[:, None] * rng.uniform(0, 0.6, 60)
    genotypes = 1.0 * rng.binomial(2, frequencies)
    fits, ones = associate(genotypes, outcome).fits, np.ones((500, 1))
    full = [plain_deviance(np.column_stack([each, ones]), outcome)[0] for each in genotypes.T]
    ratios = plain_deviance(ones, outcome)[0] - np.array(full)
    assert 10 < fits.by_ratio.sum() < 50
    given = np.square(fits.beta / fits.se)[:, 0]
    assert (ratios < np.maximum(given + 4.61, 1.25 * given))[~fits.separated[:, 0]].all()
