"""Each feature over all studies: the fixed effect, and ASSET's search for the best subset.

ASSET's p-value comes from discrete local maxima (Bhattacharjee et al. 2012).
Over a set T of studies, p(t) is the integral from t of the normal density times H_T(z): the sum,
over T's subsets, of the chance that a subset with statistic z beats each of its neighbours. So p
is the normal tail times a smooth function of t, which is tabulated once for every T.

A set of studies is a number, with bit j for study j.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from jointpls_engine.association.interpolation import chebyshev, gauss_legendre, interpolate
from jointpls_engine.association.regression import FeatureFits, NullFit
from jointpls_engine.association.significance import normal_p, normal_z, p_from_log
from jointpls_engine.constants import MAX_STUDIES
from jointpls_engine.errors import TooManyStudiesError
from jointpls_engine.linalg.algebra import Array, Indices, Mask, reciprocal
from jointpls_engine.linalg.passes import PART_CELLS, chunks

# With fewer degrees of freedom, Student's t is too far from normal to be taken for it.
NEARLY_NORMAL = 100
NODES = 48
# The nodes are spread over log(z + SHIFT), up to where every p-value has underflowed.
SHIFT, LARGEST_Z = 0.1, 45.0
SPAN = np.log1p(LARGEST_Z / SHIFT)


@dataclass(frozen=True)
class MetaAnalysis:
    """All (p,), and NaN for a feature that no study could test; the subsets are (p, K)."""

    beta: Array
    se: Array
    p_fixed: Array
    p_one_sided: Array
    p_two_sided: Array
    subset: Mask  # the one-sided search's: the stronger of the next two
    positive: Mask
    negative: Mask


def across_studies(fits: FeatureFits, nulls: Sequence[NullFit]) -> MetaAnalysis:
    """A linear fit's t has heavier tails than a z, so its se is widened until z gives its p.

    The two-sided test always is, to hold its level. The others follow ASSET in larger studies.
    """
    sizes = np.array([null.effective_size for null in nulls])
    if nulls[0].binary:
        return meta_analyse(fits.beta, fits.se, sizes)
    widened, informative = fits.se.copy(), fits.p < 1
    widened[informative] = np.abs(fits.beta[informative]) / normal_z(fits.p[informative])
    freedom = fits.n - [len(null.basis.rows) + 1 for null in nulls]
    se = np.where((freedom < NEARLY_NORMAL) | (len(nulls) == 1), widened, fits.se)
    return meta_analyse(fits.beta, se, sizes, two_sided_se=widened)


def meta_analyse(
    beta: Array, se: Array, effective_sizes: Array, *, two_sided_se: Array | None = None
) -> MetaAnalysis:
    """From estimates (p, K). A study with NaN is left out for that feature."""
    if effective_sizes.size > MAX_STUDIES:
        raise TooManyStudiesError
    present = ~np.isnan(beta + se)
    tested = np.where(present.any(axis=1), 1, np.nan)
    z, weights, effects = (np.where(present, each, 0) for each in (beta / se, se**-2.0, beta))
    variance = reciprocal(weights.sum(axis=1)) * tested
    pooled = np.vecdot(weights, effects) * variance

    rising, falling = present & (z >= 0), z < 0
    up, positive = _best_subset(z, rising, effective_sizes)
    down, negative = _best_subset(-z, falling, effective_sizes)
    one_sided = LocalMaxima(effective_sizes, signed=False).log_p(np.maximum(up, down), present)
    subset = np.where((up >= down)[:, None], positive, negative)
    if two_sided_se is not None:
        z = np.where(present, beta / two_sided_se, 0)
        up, down = (
            _best_subset(z, rising, effective_sizes)[0],
            _best_subset(-z, falling, effective_sizes)[0],
        )
    signed = LocalMaxima(effective_sizes, signed=True)
    both = signed.log_p(up, rising) + signed.log_p(down, falling)
    # Fisher's rule for two p-values, where there are two.
    two_sided = both + np.log1p(-both) * (rising.any(axis=1) & falling.any(axis=1))
    return MetaAnalysis(
        beta=pooled,
        se=np.sqrt(variance),
        p_fixed=normal_p(pooled / np.sqrt(variance)),
        p_one_sided=p_from_log(one_sided) * tested,
        p_two_sided=p_from_log(two_sided) * tested,
        subset=subset,
        positive=positive,
        negative=negative,
    )


def _best_subset(z: Array, eligible: Mask, sizes: Array) -> tuple[Array, Mask]:
    """The largest sum(√e z) / √sum(e) over subsets of the `eligible`, whose z are not negative.

    Its square is convex in the two sums, so the best subset holds the studies with the largest
    z / √e (Neill 2012), and K subsets need trying instead of 2^K.
    """
    order = np.argsort(np.where(eligible, -z / np.sqrt(sizes), np.inf), axis=1, kind="stable")
    terms = np.take_along_axis(z * np.sqrt(sizes) * eligible, order, axis=1)
    statistics = terms.cumsum(axis=1) / np.sqrt(sizes[order].cumsum(axis=1))
    chosen = np.argsort(order, axis=1) <= statistics.argmax(axis=1, keepdims=True)
    return statistics.max(axis=1), chosen & eligible


class LocalMaxima:
    def __init__(self, effective_sizes: Array, *, signed: bool) -> None:
        """`signed`: the search is among studies that were chosen for having one sign."""
        z = _from_unit(chebyshev(NODES)[0])
        count = effective_sizes.size
        parts = chunks(NODES, 2 ** (count + count // 2 + 1), PART_CELLS)
        sums = [_sum_over_subsets(z[part], effective_sizes, signed) for part in parts]
        self._coefficients = np.vstack(sums).T @ _tail_means()

    def log_p(self, statistics: Array, studies: Mask) -> Array:
        """For the largest statistic over the subsets of `studies` (p, K). 0 where there is none."""
        from scipy.special import log_ndtr

        sets: Indices = studies @ (1 << np.arange(studies.shape[1]))
        factors = np.empty(len(sets))
        for part in chunks(len(sets), NODES, PART_CELLS):
            points = _to_unit(statistics[part, None])
            factors[part] = interpolate(self._coefficients[sets[part]], points)[:, 0]
        logs = np.log(factors, out=np.full(len(sets), np.inf), where=sets > 0)
        return np.minimum(log_ndtr(-statistics) + logs, 0)


def _sum_over_subsets(z: Array, sizes: Array, signed: bool) -> Array:
    """H_T(z) for every T, (len(z), 2^K)."""
    from scipy.special import ndtr

    count = sizes.size
    members = (np.arange(1, 2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    own = (members @ sizes)[:, None]
    lone = members & (members.sum(axis=1, keepdims=True) == 1)
    # Each subset and its neighbour by each study. The empty set is no neighbour.
    smaller = np.where(members & ~lone, own - sizes, own)
    gap = (np.sqrt(smaller + sizes) - np.sqrt(smaller)) / np.sqrt(sizes)
    z = z[:, None, None]
    if signed:
        # A lone study's 2 allows for its sign. The R package leaves that out.
        beats = np.where(lone, 2, 2 * ndtr(z * gap) - ~members)
    else:
        beats = np.where(lone, 1, ndtr(z * gap) - ndtr(-z / gap))

    def products(studies: range) -> Array:
        """For each subset, and each choice among these studies: 0 unless it has the subset's."""
        result = np.empty((len(z), 2 ** len(studies), len(members)))
        result[:, 0] = 1
        for bit, study in enumerate(studies):
            without = result[:, : 2**bit]
            np.multiply(without, beats[:, None, :, study], out=result[:, 2**bit : 2 ** (bit + 1)])
            without *= ~members[:, study]
        return result

    # A product over T's studies splits into halves, so the sum over subsets is a matrix product.
    sums = products(range(count // 2, count)) @ products(range(count // 2)).mT
    return sums.reshape(len(z), -1) * (1 if signed else 2)


@cache
def _tail_means() -> Array:
    """Takes H at the nodes to the coefficients of the mean of H(Z) given Z > t."""
    (nodes, to_coefficients), (steps, weights) = chebyshev(NODES), gauss_legendre(48)
    t = _from_unit(nodes)[:, None]
    z = t + steps * (np.sqrt(t**2 + 64) - t)
    density = weights * np.exp((t**2 - z**2) / 2)
    density /= density.sum(axis=1, keepdims=True)
    means = np.einsum("tz,tzc->ct", density, chebvander(_to_unit(z), NODES - 1))
    return to_coefficients @ means @ to_coefficients


def _to_unit(z: Array) -> Array:
    return np.minimum(2 * np.log1p(z / SHIFT) / SPAN - 1, 1)


def _from_unit(points: Array) -> Array:
    return SHIFT * np.expm1((points + 1) / 2 * SPAN)
