"""Tests between two small sets of scores, and what keeps a few samples from deciding them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from jointpls_engine.association.significance import SMALLEST_P
from jointpls_engine.data.views import View
from jointpls_engine.inference.strata import ABSENT, NullModel, Strata, Stratum
from jointpls_engine.inference.tails import Cumulants, Ratios, across_studies
from jointpls_engine.linalg.algebra import Array, Mask, reciprocal, unit
from jointpls_engine.selection.resampling import SamplingDesign

# A spike is one of so few values that lie so many standard deviations of the others from them.
MOST_SPIKES, MOST_SPIKES_SHARE, SPIKE_DISTANCE = 5, 0.05, 4


def spikes(scores: Array, used: Mask) -> tuple[Mask, Array]:
    """The spikes of centred `scores` (k, N) among the samples `used`; and the scores clipped."""
    values = scores[:, used]
    count = min(MOST_SPIKES, max(1, int(MOST_SPIKES_SHARE * values.shape[1])))
    centres = np.median(values, axis=1, keepdims=True)
    edges = np.sort(np.abs(values - centres))[:, -count - 1, None]
    spreads = np.std((values - centres).clip(-edges, edges), axis=1, keepdims=True)
    # Where all the others are equal, the few are a class, and nothing else could be tested.
    is_class = edges <= ABSENT * np.abs(values - centres).max(axis=1, keepdims=True)
    limits = np.where(is_class, np.inf, np.maximum(edges, SPIKE_DISTANCE * spreads))
    found = (np.abs(scores - centres) > limits) & used
    return found, np.where(found, scores.clip(centres - limits, centres + limits), scores)


def without_spikes(scores: Array, used: Mask) -> Array:
    """`scores` (k, N) with the mean of the others in place of each spike."""
    found, _ = spikes(scores, used)
    others = np.mean(scores, axis=1, where=used & ~found, keepdims=True)
    return np.where(found, others, scores)


def overlap_p(null: NullModel, first: Array, second: Array) -> float:
    """The chance that the spans of (j, N) and (k, N) lie so close, by Pillai's trace.

    For one score against several, on independent samples, this is the F test.
    """

    def tested(strata: Strata) -> Array:
        a, b = span(strata, first), span(strata, second)
        return np.array(span_overlap_p(strata, a, b, _inflation(strata, a, b)))

    pooled, *by_study = map(tested, (null.pooled, *null.by_study))
    return float(across_studies(pooled, by_study, independent=null.studies_are_independent))


def span(strata: Strata, scores: Array) -> Array:
    """An orthonormal basis of `scores` (k, N), in the strata's coordinates one after another."""
    parts = [stratum.coordinates(unit(scores)) for stratum in strata]
    _, values, directions = np.linalg.svd(np.hstack([scores[:, :0], *parts]), full_matrices=False)
    return directions[values > ABSENT]


def span_overlap_p(strata: Strata, a: Array, b: Array, inflation: float = 1) -> float:
    """For two `span`s: a beta with the trace's moments under rotations in each stratum."""
    from scipy.special import betaincc

    if not (most := min(len(a), len(b))):
        return 1.0
    grams = [
        (stratum.free, ours @ ours.T, theirs @ theirs.T)
        for stratum, ours, theirs in _by_stratum(strata, a, b)
    ]
    mean = variance = 0.0
    for free, *own in grams:
        mean += np.prod([np.trace(gram) for gram in own]) / free
        spreads = [np.sum(gram**2) - np.trace(gram) ** 2 / free for gram in own]
        variance += 2 * np.prod(spreads) / ((free - 1) * (free + 2))
    for (free, ours, theirs), (other_free, other_ours, other_theirs) in combinations(grams, 2):
        products = np.vdot(ours, other_ours) * np.vdot(theirs, other_theirs)
        variance += 4 * products / (free * other_free)
    if variance <= ABSENT * mean**2 or mean >= most:
        return 1.0
    size, share = (
        mean * (most - mean) / variance - 1,
        min(np.sum((a @ b.T) ** 2) / inflation / most, 1),
    )
    return max(float(betaincc(size * mean / most, size * (1 - mean / most), share)), SMALLEST_P)


def _inflation(strata: Strata, a: Array, b: Array) -> float:
    """The trace's mean, over its mean among exchangeable samples; 1 unless clearly more."""
    totals = np.zeros(2)
    for stratum, ours, theirs in _by_stratum(strata, a, b) if len(a) and len(b) else ():
        ratios = Ratios.of(stratum, unit(theirs), unit(ours), Cumulants.of(unit(ours)).kurtosis)
        common = Ratios(*(own.reshape(1, -1) for own in ratios)).common().item()
        totals += np.sum(ours**2) * np.sum(theirs**2) / stratum.free * np.array([common, 1])
    return float(totals[0] / totals[1]) if totals[1] else 1.0


def _by_stratum(strata: Strata, a: Array, b: Array) -> Iterator[tuple[Stratum, Array, Array]]:
    ends = np.cumsum([stratum.nuisance.shape[1] for stratum in strata])[:-1]
    return zip(strata, np.hsplit(a, ends), np.hsplit(b, ends), strict=True)


class Annotation(NamedTuple):
    """Within studies and after covariates, so a column that is in the model explains nothing."""

    r2: Array  # (2, K): of X's scores, and of Y's
    p: Array  # (2, K)
    explained: Array  # (2, K): r2, less what as many random directions would explain
    carried: Array  # (K,): likewise, the share of the two scores' covariance


def annotate(
    view: View, sampling: SamplingDesign, scores: Array, column: Array, known: Mask
) -> Annotation:
    """How far each component follows one column of the sample sheet.

    `column` (j, N) is a measurement or the indicators of classes, for the samples `known`.
    `scores` are (2, K, N), and `view` is a batch of one with the model's studies and covariates.
    """
    flat, view = scores.reshape(-1, view.samples), replace(view, weights=known[None].astype(float))
    column = (column - column[:, known].mean(axis=1, keepdims=True)) * known
    strata = NullModel.of(view, sampling, flat).pooled
    spanned = span(strata, column)
    p = [span_overlap_p(strata, span(strata, score[None]), spanned) for score in flat]

    r2, carried, chance = np.zeros(scores.shape[:2]), np.zeros(scores.shape[1]), 0.0
    for samples in NullModel.independent(view).pooled:
        t, u = residuals = unit(samples.coordinates(flat)).reshape(*r2.shape, -1)
        along = residuals @ span([samples], column).T
        r2, chance = np.vecdot(along, along).clip(0, 1), along.shape[2] / samples.free
        carried = np.vecdot(*along) * reciprocal(np.vecdot(t, u))
    explained, carried = ((own - chance) / max(1 - chance, 1e-9) for own in (r2, carried))
    return Annotation(r2, np.reshape(p, r2.shape), explained, carried)
