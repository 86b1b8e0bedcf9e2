"""How much more a correlation varies than it would if the samples were exchangeable.

They are not if a small class is the more variable, or if subjects respond each in their own way.
A sandwich estimate allows for both, but costs much power where it is not needed. So it is used only
where the features together show the need, and as far as they differ in it.
"""

from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.inference.strata import ABSENT, Stratum
from jointpls_engine.linalg.algebra import Array, reciprocal

# A departure counts from this many standard errors.
CLEAR = 2.5
# Features are correlated, so however many they count as no more than these: for a mean, a variance.
INDEPENDENT_FEATURES = 30, 200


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
