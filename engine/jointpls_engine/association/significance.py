"""p-values that never underflow to 0, and what is made of many of them."""

import numpy as np

from jointpls_engine.linalg.algebra import Array

# A smaller p-value is reported as this one.
SMALLEST_P = 1e-300


def p_from_log(log_p: Array) -> Array:
    return np.exp(log_p.clip(-700, 0)).clip(SMALLEST_P)


def normal_p(z: Array) -> Array:
    """Two-sided."""
    from scipy.special import ndtr

    return (2 * ndtr(-np.abs(z))).clip(SMALLEST_P)


def normal_z(p: Array) -> Array:
    """The inverse of `normal_p`, not negative."""
    from scipy.special import ndtri

    return np.abs(ndtri(p / 2))


def benjamini_hochberg(p: Array) -> Array:
    """The q-values of `p` (n,)."""
    order, q = np.argsort(p)[::-1], np.empty_like(p)
    q[order] = np.minimum.accumulate(p[order] * (p.size / np.arange(p.size, 0, -1)))
    return q


def q_values(p: Array) -> Array:
    """Benjamini and Hochberg's, over the tests that were made: NaN stays NaN."""
    q, made = np.full(p.shape, np.nan), ~np.isnan(p)
    q[made] = benjamini_hochberg(p[made])
    return q


def inflation(p: Array) -> float | None:
    """Genomic control's lambda: the median chi-square over that expected under the null."""
    if not (made := p[~np.isnan(p)]).size:
        return None
    observed, expected = normal_z(np.array([np.median(made), 0.5]))
    return float((observed / expected) ** 2)
