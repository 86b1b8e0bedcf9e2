"""Normalisations of `cells` (p, N), in place and in parts. Missing cells (NaN) stay missing.

What depends on other samples, such as a reference, is an argument, so new samples can reuse it.
"""

from collections.abc import Callable

import numpy as np

from jointpls_engine.linalg.algebra import Array, Mask
from jointpls_engine.linalg.passes import chunks, each, each_part

PRIOR_COUNT = 2
RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05
LOGIT_MARGINS = 1e-6, 1e-3
# As many as share a cache line, since a sample's cells lie far apart.
SAMPLES_AT_ONCE = 8
TURNED_CELLS = 1 << 13


def find_cells(cells: Array, test: Callable[[Array], Mask]) -> tuple[int, int, int]:
    """How many cells pass `test`, and the feature and sample of the first."""

    def work(rows: slice) -> tuple[int, int]:
        found = test(cells[rows])
        return int(np.count_nonzero(found)), rows.start * cells.shape[1] + int(found.argmax())

    parts = each_part(work, *cells.shape)
    first = next((place for count, place in parts if count), 0)
    feature, sample = divmod(first, cells.shape[1])
    return sum(count for count, _ in parts), feature, sample


def sample_totals(cells: Array) -> Array:
    """(N,), over the measured cells."""
    return _sum_over_features(cells, lambda part: np.nansum(part, axis=0))


def tmm_reference(counts: Array, sizes: Array) -> int:
    """The library whose upper quartile, as a share of its size, is the most typical."""
    seen = _by_feature(counts, lambda part: np.nansum(part, axis=1)) > 0

    def quartile(library: Array) -> float:
        measured = library[seen & ~np.isnan(library)]
        place = 0.75 * (measured.size - 1)
        return float(np.quantile(_around(measured, place), place % 1))

    quartiles = _by_sample(counts, quartile) / sizes
    if np.median(quartiles) == 0:
        return int(_sum_over_features(counts, lambda part: np.nansum(part**0.5, axis=0)).argmax())
    return int(np.abs(quartiles - quartiles.mean()).argmin())


def tmm_factors(counts: Array, reference: Array) -> Array:
    """Each library's trimmed mean of M-values against `reference` (Robinson and Oshlack 2010).

    The factors are not yet divided by their geometric mean.
    """
    reference_shares, in_reference = reference / np.nansum(reference), reference > 0

    def factor(library: Array) -> float:
        shared = np.flatnonzero((library > 0) & in_reference)
        if not shared.size:
            return 1.0
        our_share, their_share = library[shared] / np.nansum(library), reference_shares[shared]
        # A difference of logarithms would round otherwise, and rank tied ratios unlike edgeR.
        ratios = np.log2(our_share / their_share)
        abundances = (np.log2(our_share) + np.log2(their_share)) / 2
        is_kept = _untrimmed(ratios, RATIO_TRIM) & _untrimmed(abundances, ABUNDANCE_TRIM)
        if not is_kept.any() or np.abs(ratios).max() < 1e-6:
            return 1.0
        kept = np.flatnonzero(is_kept)
        ours, theirs = library[shared[kept]], reference[shared[kept]]
        variances = (1 - our_share[kept]) / ours + (1 - their_share[kept]) / theirs
        return 2 ** np.average(ratios[kept], weights=1 / variances)

    return _by_sample(counts, factor)


def per_million(counts: Array, sizes: Array, priors: Array, lengths: Array | None) -> None:
    """Counts per million, and per kilobase given `lengths`, after adding each library's prior."""
    scales = 1e6 / (sizes + 2 * priors)

    def work(rows: slice) -> None:
        part = counts[rows]
        part += priors
        part *= scales
        if lengths is not None:
            part /= lengths[rows, None] / 1000

    each_part(work, *counts.shape)


def feature_medians(cells: Array) -> Array:
    """(p,), over the measured cells."""

    def medians(part: Array) -> Array:
        # Several times faster than nanmedian. NaN sorts last.
        ordered, rows = np.sort(part), np.arange(len(part))
        measured = np.count_nonzero(~np.isnan(part), axis=1)
        return (ordered[rows, (measured - 1) // 2] + ordered[rows, measured // 2]) / 2

    return _by_feature(cells, medians)


def median_quotients(cells: Array, reference: Array) -> Array:
    """Each sample's median ratio to `reference` where both are positive; NaN if nowhere."""
    in_reference = reference > 0

    def quotient(sample: Array) -> float:
        shared = (sample > 0) & in_reference
        ratios = sample[shared] / reference[shared]
        return float(_around(ratios, (ratios.size - 1) / 2).mean()) if ratios.size else np.nan

    return _by_sample(cells, quotient)


def divide_samples(cells: Array, divisors: Array) -> None:
    """By `divisors` (N,)."""
    _update(cells, lambda part: np.divide(part, divisors, out=part))


def log2(cells: Array, offset: float = 0) -> None:
    """Of each cell plus `offset`."""
    _update(cells, lambda part: np.log2(np.add(part, offset, out=part), out=part))


def centred_log_ratio(cells: Array, offset: float) -> None:
    """The log of each cell plus `offset`, less its sample's mean of those."""
    _update(cells, lambda part: np.log(np.add(part, offset, out=part), out=part))
    measured = _sum_over_features(cells, lambda part: np.sum(~np.isnan(part), axis=0))
    means = sample_totals(cells) / np.maximum(measured, 1)
    _update(cells, lambda part: np.subtract(part, means, out=part))


def logit_margin(cells: Array) -> float:
    """How far to move 0 and 1 inwards: as far as the nearest other value, within LOGIT_MARGINS."""

    def nearest(rows: slice) -> float:
        distances = np.minimum(cells[rows], 1 - cells[rows])
        return distances.min(where=distances > 0, initial=LOGIT_MARGINS[1])

    return max(min(each_part(nearest, *cells.shape)), LOGIT_MARGINS[0])


def logit2(cells: Array, margin: float) -> None:
    """Proportions as M-values, with 0 and 1 moved in by `margin`."""

    def transform(part: Array) -> None:
        part[part == 0], part[part == 1] = margin, 1 - margin
        np.log2(np.divide(part, 1 - part, out=part), out=part)

    _update(cells, transform)


def _untrimmed(values: Array, trim: float) -> Mask:
    """Whose rank, ties averaged, is in neither tail. Only ties at a cut need theirs worked out."""
    cut = int(values.size * trim)
    low, high = np.sort(values)[[cut, -cut - 1]]
    kept = (values >= low) & (values <= high)
    for edge in (low, high):
        tied = values == edge
        rank = np.count_nonzero(values < edge) + (np.count_nonzero(tied) + 1) / 2
        if not cut + 1 <= rank <= values.size - cut:
            kept &= ~tied
    return kept


def _around(values: Array, place: float) -> Array:
    """The two values that would lie on either side of `place` if sorted. It reorders `values`."""
    # Only a partition at one place is vectorised; NumPy's median and quantile ask for several.
    below = int(place)
    values.partition(below)
    return np.array([values[below], values[below + (place > below) :].min()])


def _update(cells: Array, change: Callable[[Array], object]) -> None:
    each_part(lambda rows: change(cells[rows]), *cells.shape)


def _by_feature(cells: Array, measure: Callable[[Array], Array]) -> Array:
    return np.concatenate(each_part(lambda rows: measure(cells[rows]), *cells.shape))


def _sum_over_features(cells: Array, measure: Callable[[Array], Array]) -> Array:
    return np.sum(each_part(lambda rows: measure(cells[rows]), *cells.shape), axis=0)


def _by_sample(cells: Array, measure: Callable[[Array], float]) -> Array:
    def work(samples: slice) -> list[float]:
        turned = np.empty((samples.stop - samples.start, len(cells)))
        for rows in chunks(len(cells), SAMPLES_AT_ONCE, TURNED_CELLS):
            turned[:, rows] = cells[rows, samples].T
        return [measure(sample) for sample in turned]

    return np.concatenate(each(work, chunks(cells.shape[1], 1, SAMPLES_AT_ONCE)))
