"""How far out a correlation, or a sum of squared ones, lies; and rules that join p-values.

scipy.special is imported where it is used, so that workers start sooner.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from jointpls_engine.association.significance import SMALLEST_P
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array, reciprocal

BISECTIONS = 32
# Neither correction matters within this many standard errors, nor does a slighter skew.
BULK, SLIGHT_SKEW = 1.7, 0.005
# One p-value next to 1 would outweigh a tiny one in the Cauchy rule.
LARGEST_JOINED = 0.99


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
