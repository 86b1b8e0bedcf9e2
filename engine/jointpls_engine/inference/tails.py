"""How far out a correlation, or a sum of squared ones, lies; and rules that join p-values.

Samples are not exchangeable if a small class is the more variable, or if subjects respond each in
their own way. A sandwich estimate allows for both, but costs much power where it is not needed. So
it is used only where the features together show the need, and as far as they differ in it.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from jointpls_engine.association.significance import SMALLEST_P
from jointpls_engine.data.groups import Groups
from jointpls_engine.inference.strata import ABSENT, Stratum
from jointpls_engine.linalg.algebra import Array, reciprocal

BISECTIONS = 32
# Neither correction matters within this many standard errors, nor does a slighter skew.
BULK, SLIGHT_SKEW = 1.7, 0.005
# One p-value next to 1 would outweigh a tiny one in the Cauchy rule.
LARGEST_JOINED = 0.99
# A departure counts from this many standard errors.
CLEAR = 2.5
# Features are correlated, so however many they count as no more than these: for a mean, a variance.
INDEPENDENT_FEATURES = 30, 200


class Cumulants(NamedTuple):
    """Fisher's unbiased skewness and excess kurtosis of some vectors."""

    skewness: Array
    kurtosis: Array

    @classmethod
    def of(cls, units: Array) -> Self:
        """From centred vectors (k, n) of length 1, or 0."""
        n = units.shape[1]
        if n < 4:
            return cls(*np.zeros((2, len(units))))
        squares = np.square(units)
        third, fourth = np.vecdot(squares, units), np.vecdot(squares, squares)
        excess = ((n + 1) * (n * fourth - 3) + 6) * (n - 1) / ((n - 2) * (n - 3))
        return cls(third * n * np.sqrt(n - 1) / (n - 2), excess * (fourth > 0))


def normalised(correlations: Array, free: int, scores: Cumulants, features: Cumulants) -> Array:
    """The correlations (k, m) that would be as rare between normal vectors, and never larger.

    Under permutation, a correlation's third and fourth cumulants are products of the two vectors'
    (Pitman 1937). Its skew is taken out as a gamma's, and any kurtosis left as Student's t's.
    """
    n, z = free + 1, correlations * np.sqrt(free)
    rows, columns = np.nonzero(np.abs(z) > BULK)
    size = np.abs(z := z[rows, columns])
    skew = np.sign(z) * scores.skewness[rows] * features.skewness[columns]
    skew *= (n - 2) / (n * np.sqrt(n - 1))
    excess = scores.kurtosis[rows] * features.kurtosis[columns]
    excess *= (n - 2) * (n - 3) / (n * (n + 1) * (n - 1))

    deviate, skewed = size.copy(), skew > SLIGHT_SKEW
    deviate[skewed] = _gamma_deviates(size[skewed], skew[skewed])
    nu = 4 + 6 / (excess - 1.5 * skew**2).clip(1e-8)
    deviate = np.minimum(np.sqrt((nu - 0.5) * np.log1p(deviate**2 / (nu - 2))), deviate)
    result = correlations.copy()
    result[rows, columns] *= deviate / size
    return result


def _gamma_deviates(sizes: Array, skews: Array) -> Array:
    """The normal deviates with the same two tails, by Barndorff-Nielsen's r*."""
    from scipy.special import log_ndtr, ndtri_exp

    rises = (sizes * skews / 2 * np.c_[[1, -1]]).clip(1e-12 - 1)
    roots = np.sqrt(2 * (rises - np.log1p(rises))) * 2 / skews
    tails = log_ndtr(-roots - np.log(np.abs(rises) * 2 / skews / roots) / roots)
    return np.minimum(-ndtri_exp(np.logaddexp(*tails) - np.log(2)), sizes)


def normal_deviates(correlations: Array, free: int) -> Array:
    """Of the t test of correlations in `free` dimensions, by Hill's (1970) expansion."""
    a = free - 1.5
    y, b = -a * np.log1p(-np.minimum(np.square(correlations), 1 - 1e-15)), 48 * a**2
    tail = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y**2 + 100 + b)
    return np.copysign(((tail + y + 3) / b + 1) * np.sqrt(y), correlations)


def sum_of_squares_p(sums: Array, eigenvalues: Array, groups: Groups, free: int) -> Array:
    """For each group, the chance that its squared correlations with a random score reach `sums`.

    `sums` are (k, G). The `eigenvalues` are those of each group's correlation matrix, by member.
    The chance is that of Σ (eigenvalue - sum) χ² > 0 over all `free` dimensions, by a saddlepoint.
    """
    from scipy.special import ndtr

    largest = np.maximum.reduceat(eigenvalues, groups.starts).clip(1e-6)
    sums = sums.clip(1e-12 * largest, (1 - 1e-12) * largest)
    weights = eigenvalues - np.repeat(sums, groups.sizes, axis=1)

    def total(terms: Array, of_the_rest: Array) -> Array:
        return groups.sums(terms) + (free - groups.sizes) * of_the_rest

    low, high = -1 / sums, 1 / (largest - sums)
    for _ in range(BISECTIONS):
        point = (low + high) / 2
        shrunk = 1 - np.repeat(point, groups.sizes, axis=1) * weights
        rising = total(weights / shrunk, -sums / (1 + point * sums)) > 0
        low, high = np.where(rising, low, point), np.where(rising, point, high)
    gain = total(np.log(shrunk), np.log1p(point * sums)).clip(0)
    curvature = total(np.square(weights / shrunk), np.square(sums / (1 + point * sums))).clip(0)
    w, v = np.sign(point) * np.sqrt(gain), point * np.sqrt(curvature / 2)
    # At the mean both vanish, and their ratio is rounding.
    clear = (np.abs(w) > 0.01) & (v * w > 0)
    deviate = w + np.log(np.where(clear, v * reciprocal(w), 1)) * reciprocal(w)
    return ndtr(-deviate).clip(SMALLEST_P)


def cauchy(p_values: ArrayLike, weights: ArrayLike | None = None) -> Array:
    """Join p-values of any dependence along their first axis (Liu and Xie 2020)."""
    terms = 1 / np.tan(np.pi * np.clip(p_values, SMALLEST_P, LARGEST_JOINED))
    return (
        np.arctan2(
            1, np.average(terms, axis=0, weights=np.array(weights) if weights is not None else None)
        )
        / np.pi
    )


def simes(p_values: Array, groups: Groups) -> Array:
    """For each group, the least q-value among its members' `p_values` (k, members): (k, G)."""
    owners = np.repeat(np.arange(len(groups)), groups.sizes)
    factors = groups.sizes[owners] / (np.arange(owners.size) - groups.starts[owners] + 1)
    # Complex numbers sort by their real part first, and much faster than lexsort does.
    ordered = np.sort(owners + 1j * p_values, axis=1).imag
    return np.minimum.reduceat(ordered * factors, groups.starts, axis=1)


def across_studies(pooled: Array, by_study: Sequence[Array], *, independent: bool) -> Array:
    """The p-values for an effect that is the same in all studies, or differs in any way."""
    from scipy.special import gammaincc

    if len(by_study) < 2:
        return pooled
    if independent:
        differing = gammaincc(len(by_study), -np.log(by_study).sum(axis=0))  # Fisher's rule
    else:
        differing = cauchy(by_study)
    return cauchy([pooled, differing])


class Ratios(NamedTuple):
    """Of the sandwich variance to the usual one, for k scores and m features."""

    values: Array  # (k, m)
    variances: Array  # (k, m): theirs, were the samples exchangeable; 0 where there is no ratio

    @classmethod
    def of(cls, stratum: Stratum, scores: Array, features: Array, kurtosis: Array) -> Self:
        """From vectors (k, n) and (m, n) of length 1 in the stratum, and the features' kurtosis."""
        correlations, shares = scores @ features.T, stratum.by_subject(scores**2)
        # Bell and McCaffrey's weights, which make up for what has been fitted.
        fitted = np.array(
            [np.sum(stratum.by_subject(own * stratum.nuisance) ** 2, 0) for own in scores]
        )
        left = shares - shares**2 - fitted
        weights = shares * reciprocal(left * (left > ABSENT * shares))
        if stratum.is_within_subjects:
            sums = (stratum.by_subject(own * features) for own in scores)
            parts = [
                ((s**2) @ w, s @ (w * h)) for s, w, h in zip(sums, weights, shares, strict=True)
            ]
            squares, products = map(np.array, zip(*parts, strict=True))
        else:
            squares = (weights * shares) @ np.square(features).T
            products = (weights * shares * scores) @ features.T
        fourths = np.vecdot(weights, shares**2)[:, None]
        sandwiches = squares - 2 * correlations * products + correlations**2 * fourths
        unexplained = 1 - correlations**2
        excess = (np.sum(shares**2, axis=1, keepdims=True) - 1 / (stratum.free + 1)).clip(0)
        exists = (unexplained > ABSENT) & (squares > 0)
        values = sandwiches * (stratum.free - 1) * reciprocal(unexplained * exists)
        return cls(values, excess * (2 + kurtosis.clip(0)) * exists)

    def common(self) -> Array:
        """(k, 1): each score's mean ratio if that is clearly over 1, and else 1."""
        means = self._mean(self.values)
        errors = np.sqrt(self._mean(self.variances) / self._count(INDEPENDENT_FEATURES[0]))
        return np.where(means > 1 + CLEAR * errors, means, 1)

    def tempered(self, correlations: Array, free: int) -> Array:
        """Correlations (k, m) that would be as rare among exchangeable samples; never larger."""
        common, means = self.common(), self._mean(self.values)
        chance = self.variances * np.maximum(means, 1) ** 2
        observed, expected = self._mean((self.values - means) ** 2), self._mean(chance)
        differ = observed > expected * (
            1 + CLEAR * np.sqrt(4 / self._count(INDEPENDENT_FEATURES[1]))
        )
        spread = (observed - expected) * differ
        if not spread.any() and (common == 1).all():
            return correlations
        # Empirical Bayes: each feature's own ratio counts by how far the true ones differ.
        trust = spread * reciprocal(spread + chance) * (chance > 0)
        ratios = np.maximum(common + trust * (self.values - common), 1)
        # Degrees of freedom are lost to the feature's ratio, to the common one, and (Satterthwaite)
        # to the usual variance's unequal parts.
        doubt = spread * (1 - trust) + (common > 1) * expected / self._count(correlations.size)
        unequal = 2 * (ratios - 1) ** 2 * reciprocal(free**2 * self._mean(self.variances))
        lost = doubt / (2 * np.maximum(means, 1) ** 2) + unequal
        degrees = np.maximum(1 / (1 / (free - 1) + lost), 1)
        t_squares = (free - 1) * correlations**2 / (1 - correlations**2).clip(1e-15) / ratios
        logs = np.log1p(t_squares / degrees) * (degrees - 0.5) / (free - 1.5)
        sizes = np.minimum(np.sqrt(-np.expm1(-logs)), np.abs(correlations))
        return np.copysign(sizes, correlations)

    def _count(self, most: int) -> Array:
        return np.count_nonzero(self.variances, axis=1, keepdims=True).clip(1, most)

    def _mean(self, values: Array) -> Array:
        known = self.variances > 0
        return np.sum(values * known, 1, keepdims=True) / known.sum(1, keepdims=True).clip(1)
