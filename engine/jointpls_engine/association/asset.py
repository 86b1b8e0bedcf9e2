"""Each feature over all studies: the fixed effect, and ASSET's search for the best subset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointpls_engine.association.local_maxima import LocalMaxima
from jointpls_engine.association.nulls import NullFit
from jointpls_engine.association.regression import FeatureFits
from jointpls_engine.association.significance import normal_p, normal_z, p_from_log
from jointpls_engine.constants import MAX_STUDIES
from jointpls_engine.errors import TooManyStudiesError
from jointpls_engine.linalg.algebra import Array, Mask, reciprocal

# With fewer degrees of freedom, Student's t is too far from normal to be taken for it.
NEARLY_NORMAL = 100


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
