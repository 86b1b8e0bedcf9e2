"""The regression of the outcome on each feature, within each study.

A sample with a missing call is left out of that feature's fit, and of no other. Every test starts
from the null fit of each study's outcome on its covariates alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointpls_engine.association.newton import (
    COLLINEAR,
    Basis,
    Logistic,
    chances,
    fit_logistic,
    newton_step,
    predictor,
)
from jointpls_engine.association.significance import SMALLEST_P, normal_p
from jointpls_engine.data.views import runs
from jointpls_engine.errors import LARGEST_VALUE, OutcomeExplainedError, ValuesTooLargeError
from jointpls_engine.linalg.algebra import (
    NEGLIGIBLE,
    Array,
    Indices,
    Mask,
    orthonormal_basis,
    reciprocal,
)
from jointpls_engine.linalg.passes import CACHED_CELLS, chunks, each, on_all_cores

# Gives the values (len(features), N) of some features. They are not written to.
Reader = Callable[[Indices], Array]

# A sample whose class the covariates give with this certainty says nothing about any feature.
CERTAIN = 1e-10
READ_CELLS = 1 << 21
CALLS = np.arange(3.0)
# Wald's test has collapsed where the likelihood ratio's chi-square is larger by both of these. The
# first is a factor of about ten in p. The second spares strong signals whose effect is modest.
COLLAPSE, COLLAPSE_FACTOR = 2 * np.log(10), 1.25


@dataclass(frozen=True)
class NullFit:
    samples: slice | Indices  # among all N: the study's, less those whose class is certain
    binary: bool
    outcome: Array  # (n,)
    basis: Basis
    coefficients: Array  # (k,)
    residuals: Array  # (n,)
    variances: Array  # (n,)

    @property
    def effective_size(self) -> float:
        """Cases x controls / n. A measured trait counts as half cases and half controls."""
        share = self.outcome.mean() if self.binary else 0.5
        return float(self.outcome.size * share * (1 - share))


def fit_nulls(
    outcome: Array, study_sizes: Sequence[int], covariates: Array | None
) -> list[NullFit]:
    """Logistic for an `outcome` of 0 and 1, else linear. Dependent `covariates` are dropped."""
    outcome = np.asarray(outcome, dtype=float)
    covariates = np.empty((outcome.size, 0)) if covariates is None else covariates
    fit = _logistic_null if np.isin(outcome, (0, 1)).all() else _linear_null
    nulls = []
    for study, run in enumerate(runs(study_sizes)):
        null = fit(run, outcome, covariates)
        # One degree of freedom is the feature's, and one must be left.
        if null is None or null.outcome.size < len(null.basis.rows) + 2:
            raise OutcomeExplainedError(study)
        nulls.append(null)
    return nulls


def _basis(covariates: Array) -> Basis:
    vectors = np.vstack([np.ones(len(covariates)), covariates.T])
    rows = orthonormal_basis(vectors[None], np.ones((1, len(covariates))))[0]
    return Basis(rows[rows.any(axis=1)])


def _linear_null(samples: slice, outcome: Array, covariates: Array) -> NullFit | None:
    values, basis = outcome[samples], _basis(covariates[samples])
    centred = values - values.mean()
    coefficients = basis.rows @ centred
    residuals = centred - coefficients @ basis.rows
    if residuals @ residuals <= NEGLIGIBLE**2 * (values @ values):
        return None
    variances = np.full(values.size, residuals @ residuals / (values.size - len(basis.rows)))
    return NullFit(samples, False, values, basis, coefficients, residuals, variances)


def _logistic_null(samples: slice | Indices, outcome: Array, covariates: Array) -> NullFit | None:
    cases = outcome[samples]
    if not 0 < cases.sum() < cases.size:
        return None
    basis = _basis(covariates[samples])
    start = basis.rows.sum(axis=1) * np.log(cases.mean() / (1 - cases.mean()))
    coefficients = fit_logistic(basis, np.zeros((1, cases.size)), cases, None, start)[0][0]
    means = chances(coefficients @ basis.rows)
    if (certain := np.abs(cases - means) < CERTAIN).any():
        # Such as a batch with cases only, whose coefficient is infinite.
        return _logistic_null(np.arange(outcome.size)[samples][~certain], outcome, covariates)
    return NullFit(samples, True, cases, basis, coefficients, cases - means, means * (1 - means))


class FeatureFits(NamedTuple):
    """All (p, K). Where a feature is constant in a study, its beta, se and p there are NaN."""

    beta: Array
    se: Array
    p: Array
    n: Indices
    separated: Mask  # the likelihood has no maximum, so the figures are `_penalised`
    by_ratio: Mask  # p is the likelihood ratio's, and se is that at which beta / se gives it


@on_all_cores()
def fit_features(read: Reader, features: Indices, nulls: Sequence[NullFit]) -> FeatureFits:
    """Regress each study's outcome on each of `features` (p,), given its null fit."""

    def work(part: slice) -> Array:
        values = read(features[part])
        return np.stack([_fit_study(values[:, null.samples], null) for null in nulls], axis=2)

    samples = sum(null.outcome.size for null in nulls)
    beta, se, p, n, *flags = np.hstack(each(work, chunks(features.size, samples, READ_CELLS)))
    return FeatureFits(beta, se, p, n.astype(np.intp), *(flag > 0 for flag in flags))


def _fit_study(values: Array, null: NullFit) -> Array:
    """The fields of FeatureFits, (6, p)."""
    fits, left = np.empty((len(FeatureFits._fields), len(values))), np.arange(len(values))
    if null.binary and len(null.basis.rows) == 1:
        tables, called = _count_tables(values, null.outcome > 0)
        if called.any():
            fits[:, called], left = _from_tables(tables[called], null), left[~called]
    for part in chunks(left.size, values.shape[1], CACHED_CELLS):
        features, observed = _centred(values[left[part]])
        if null.binary:
            fit = _logistic(null.basis, features, null.outcome, observed, null.coefficients)
        else:
            fit = _linear(null, features, observed)
        fits[:, left[part]] = fit
    return fits


def _centred(values: Array) -> tuple[Array, Array | None]:
    """In place, with 0 where missing; and, if any value is missing, 1 where observed."""
    missing, observed = np.isnan(values), None
    if missing.any():
        values[missing], observed = 0, (~missing).astype(float)
    if max(values.max(), -values.min()) > LARGEST_VALUE:
        raise ValuesTooLargeError
    if observed is None:
        values -= values.mean(axis=1, keepdims=True)
    else:
        values -= (values.sum(axis=1) * reciprocal(observed.sum(axis=1)))[:, None]
        values *= observed
    return values, observed


def _count_tables(values: Array, cases: Mask) -> tuple[Array, Mask]:
    """Samples and cases with each call, (p, 2, 3); and the features that have no other value."""
    among = np.packbits([np.ones_like(cases), cases], axis=1)
    counts = np.empty((len(values), 2, 4))
    for part in chunks(*values.shape):
        kinds = [*(values[part] == call for call in CALLS), np.isnan(values[part])]
        for kind, marked in enumerate(kinds):
            bits = np.packbits(marked, axis=1)[:, None] & among
            counts[part, :, kind] = np.bitwise_count(bits).sum(axis=2, dtype=np.uint32)
    return counts[..., :3], counts[:, 0].sum(axis=1) == cases.size


def _from_tables(tables: Array, null: NullFit) -> Array:
    """Without covariates, the samples with one call are alike, and three columns serve for all."""
    trials, cases = tables[:, 0], tables[:, 1]
    means = trials @ CALLS * reciprocal(trials.sum(axis=1))
    features = (CALLS - means[:, None]) * (trials > 0)
    basis = Basis(null.basis.rows[:, :3])
    return _logistic(basis, features, cases * reciprocal(trials), trials, null.coefficients)


def _linear(null: NullFit, features: Array, observed: Array | None) -> Array:
    from scipy.special import stdtr

    basis, weights = null.basis, np.ones(features.shape[1]) if observed is None else observed
    step = newton_step(basis, features, weights, null.residuals * weights)
    sizes, total = weights.sum(axis=-1), weights @ np.square(null.residuals)
    ranks = np.count_nonzero(np.linalg.eigvalsh(basis.gram(weights)) > COLLINEAR, axis=-1)
    freedom = sizes - ranks - 1
    # With missing calls, the outcome may be constant among the samples that are left.
    explained = np.square(step.effects) * step.information
    varies = total - step.decrement + explained > COLLINEAR * total
    fitted = (step.information > 0) & (freedom > 0) & varies
    left = np.maximum(total - step.decrement, np.finfo(float).eps * total)
    se = np.sqrt(left / np.where(fitted, freedom * step.information, np.nan))
    p = (2 * stdtr(freedom, -np.abs(step.effects) / se)).clip(SMALLEST_P)
    return np.array(np.broadcast_arrays(np.where(fitted, step.effects, np.nan), se, p, sizes, 0, 0))


def _logistic(
    basis: Basis, features: Array, shares: Array, trials: Array | None, start: Array
) -> Array:
    fit = fit_logistic(basis, features, shares, trials, start)
    counts = np.ones(features.shape[1]) if trials is None else trials
    sizes, cases = counts.sum(axis=-1), np.vecdot(counts, shares)
    fitted = (fit.information != 0) & (cases > 0) & (cases < sizes)
    beta, se = np.where(fitted, [fit.effects, np.sqrt(reciprocal(fit.information))], np.nan)
    data = np.broadcast_arrays(features, shares, counts)
    by_ratio = _may_collapse(beta, se, features)
    if by_ratio.any():
        values, shares, counts = (each[by_ratio] for each in data)
        full = _deviance(basis, values, shares, counts, Logistic(*(each[by_ratio] for each in fit)))
        gain = _null_deviance(basis, shares, counts, start) - full
        wald = np.square(beta / se)[by_ratio]
        collapsed = gain > np.maximum(wald + COLLAPSE, COLLAPSE_FACTOR * wald)
        by_ratio[by_ratio] = collapsed
        se[by_ratio] = np.abs(beta[by_ratio]) / np.sqrt(gain[collapsed])
    if (separated := fitted & np.isnan(se)).any():
        values, shares, counts = (each[separated] for each in data)
        beta[separated], se[separated] = _penalised(basis, values, shares, counts, start)
    flags = separated, by_ratio | separated
    return np.array(np.broadcast_arrays(beta, se, normal_p(beta / se), sizes, *flags))


def _may_collapse(beta: Array, se: Array, features: Array) -> Mask:
    """Whether the likelihood ratio could exceed Wald's statistic by `COLLAPSE` (Hauck and Donner).

    Between the estimate and no effect, a weight grows by at most the exponential of its sample's
    move, and the ratio by less. Most features of a scan are thus spared a second fit.
    """
    moves = np.minimum(np.abs(beta) * np.ptp(features, axis=1), 100)
    return np.square(beta / se) * np.expm1(moves) > COLLAPSE


def _deviance(basis: Basis, features: Array, shares: Array, trials: Array, fit: Logistic) -> Array:
    log_odds = predictor(basis, features, fit.coefficients, fit.effects)
    return 2 * np.vecdot(trials, np.logaddexp(0, log_odds) - shares * log_odds)


def _null_deviance(basis: Basis, shares: Array, trials: Array, start: Array) -> Array:
    """Without the feature, on the samples that have a call of it."""
    nothing = np.zeros(trials.shape)
    return _deviance(
        basis, nothing, shares, trials, fit_logistic(basis, nothing, shares, trials, start)
    )


def _penalised(basis: Basis, features: Array, shares: Array, trials: Array, start: Array) -> Array:
    """A finite effect, with the standard error at which its z is that of the likelihood ratio.

    The log-F(1, 1) prior (Greenland and Mansournia 2015) on the log odds ratio over the feature's
    range is one more sample: half a case, with no intercept. Wald's z would shrink as the effect
    grows, and hide the strongest signals.
    """
    basis, ends = Basis(np.pad(basis.rows, ((0, 0), (0, 1)))), np.ones((len(features), 1))
    shares, trials = np.hstack([shares, ends / 2]), np.hstack([trials, ends])
    spans = np.ptp(features, axis=1, keepdims=True)

    def fitted(values: Array) -> tuple[Array, Array, Array]:
        values = np.hstack([values, spans])
        fit = fit_logistic(basis, values, shares, trials, start)
        return fit.effects, fit.information, _deviance(basis, values, shares, trials, fit)

    beta, information, deviance = fitted(features)
    gain = fitted(np.zeros_like(features))[2] - deviance
    # Near no effect the two tests agree, and only Wald's is free of rounding.
    variance = np.where(gain > 1e-6, np.square(beta) * reciprocal(gain), reciprocal(information))
    return np.where(variance > 0, [beta, np.sqrt(variance)], np.nan)
