"""What goes wrong at the bench or in a spreadsheet, and would pass for a finding or hide one."""

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, Mask, reciprocal
from jointpls_engine.linalg.passes import chunks, each, each_part
from jointpls_engine.quality.diagnostics import MAD_TO_SD
from jointpls_engine.selection.resampling import SamplingDesign

# What people and programs write for a missing value.
MISSING_CODES = (-9, -99, -666, -777, -888, -999, -9999, -99999, -999.9, 99, 999, 9999, 99999)
# A code, or any lone value, is wild this many times the others' range beyond them.
CODE_GAP, LONE_GAP = 5, 10
FEWEST_OTHERS = 9

# Fewer features say too little of a whole sample.
FEWEST_FEATURES = 20
# A failed specimen's median lies this far out, in robust standard deviations of all medians and
# in standard deviations of a feature; and it is on that side in this share of its features.
FAILED_Z, FAILED_SHIFT, FAILED_FEATURES = 5, 0.5, 0.75
MOST_FAILED, MOST_STRAYS = 0.2, 0.1
# A stray's squared distance is so many times the median sample's, and that of all but the few.
STRAY_SQUARES, STRAY_GAP = 4, 3

MOST_COPIES = 8
# Copies' squared distances are below this share of that to the nearest other sample; and on the
# other side, on average, below this share of any two samples'.
COPY_DISTANCE, COPY_AGREEMENT = 0.45, 0.6
TELLING_FEATURES = 60
# Beyond this many samples, each is compared with so many on either side in its overall sum.
NEIGHBOURS = 2500


def wild_cells(cells: Array) -> tuple[Indices, Indices]:
    """The features and samples of the cells in `cells` (p, N) that cannot be measurements."""

    def work(rows: slice) -> Indices:
        part = np.asarray(cells[rows])
        low, high = np.fmin.reduce(part, axis=1), np.fmax.reduce(part, axis=1)
        # Beside a lone wild value, any two others lie at the same end of the range.
        places = (part[:, :3] - low[:, None]) * reciprocal(high - low)[:, None]
        middling = np.abs(places - 0.5) < 0.5 - 1 / (LONE_GAP + 1)
        suspects = (
            ~middling.any(axis=1) | np.isin(low, MISSING_CODES) | np.isin(high, MISSING_CODES)
        )
        suspects = np.flatnonzero(suspects & (high > low))
        features, samples = np.nonzero(_wild(part[suspects]))
        return np.array([rows.start + suspects[features], samples])

    with np.errstate(over="ignore", invalid="ignore"):
        features, samples = np.hstack(each_part(work, *cells.shape))
    return features, samples


def _wild(cells: Array) -> Mask:
    is_code = np.isin(cells, MISSING_CODES)
    others = np.sort(np.where(is_code, np.nan, cells), axis=1)
    last = np.count_nonzero(~np.isnan(others), axis=1, keepdims=True) - 1

    def ranked(places: Indices) -> Array:
        return np.take_along_axis(others, places.clip(0), axis=1)

    def beyond(low: Array, high: Array, gap: float) -> Mask:
        return (high > low) & (np.fmax(low - cells, cells - high) > gap * (high - low))

    lowest, highest = others[:, :1], ranked(last)
    wild = is_code & (beyond(lowest, highest, CODE_GAP) | ((cells <= -99) & (lowest >= 0)))
    # A feature that is mostly one value, such as a rare count, has no range to permutation_test by.
    quartiles = ranked(last // 4), ranked(3 * last // 4)
    is_spread = (last >= FEWEST_OTHERS) & (
        quartiles[1] - quartiles[0] > 1e-9 * np.abs(quartiles[1])
    )
    lone = beyond(ranked(last * 0 + 1), highest, LONE_GAP) | beyond(
        lowest, ranked(last - 1), LONE_GAP
    )
    return wild | (lone & is_spread & np.isfinite(cells))


def failed_specimens(features: Array) -> Array:
    """(N,): -1 or 1 for the few samples that are low, or high, in nearly all `features` (m, N).

    The features are standardised.
    """
    if len(features) < FEWEST_FEATURES:
        return np.zeros(features.shape[1])
    centred = features - np.median(features, axis=1, keepdims=True)
    medians = np.median(centred, axis=0)
    medians -= np.median(medians)
    limit = max(FAILED_Z * MAD_TO_SD * float(np.median(np.abs(medians))), FAILED_SHIFT)
    agreeing = np.mean(centred * medians > 0, axis=0)
    failed = (np.abs(medians) > limit) & (
        agreeing >= max(FAILED_FEATURES, 0.5 + 2 / len(features) ** 0.5)
    )
    return np.sign(medians) * failed * (failed.mean() <= MOST_FAILED)


def strays(features: Array) -> Mask:
    """(N,): the few samples that lie far from all others in standardised `features` (m, N)."""
    squares = np.square(features - np.median(features, axis=1, keepdims=True)).sum(axis=0)
    middle, edge = np.quantile(squares, [0.5, 1 - MOST_STRAYS])
    return squares > max(STRAY_SQUARES * middle, STRAY_GAP * edge)


def copies(features: Array, other_side: Array, sampling: SamplingDesign) -> tuple[Indices, Indices]:
    """Pairs of samples that are nearly the same in `features` (m, N), and alike on the other side.

    Both are centred, with NaN where missing. Copies on one side alone, as of a common haplotype,
    mislead no test.
    """
    samples, other_side = features.shape[1], np.nan_to_num(other_side)
    order = np.argsort(np.nansum(features, axis=0))
    values = np.ascontiguousarray(features.T[order], dtype=np.float32)
    seen, values = np.isfinite(values).astype(np.float32), np.nan_to_num(values)
    squares, most = np.vecdot(values, values), min(MOST_COPIES, samples // 2)
    # In fewer features, samples lie close by chance or by their treatment.
    share = COPY_DISTANCE * min(len(features) / TELLING_FEATURES, 1) ** 2
    rounding = 1e-5 * squares.mean()

    def work(rows: slice) -> Indices:
        near = slice(max(rows.start - NEIGHBOURS, 0), rows.stop + NEIGHBOURS)
        products = 2 * values[rows] @ values[near].T
        distances = squares[rows, None] + squares[near] - products
        if not seen.all():
            # Over the features that both have, if those are enough to tell by.
            shared = seen[rows] @ seen[near].T
            own = values[rows] ** 2 @ seen[near].T + seen[rows] @ (values[near] ** 2).T - products
            own *= seen.sum() / samples / shared.clip(1)
            distances = np.where(shared >= min(TELLING_FEATURES, len(features) / 3), own, distances)
        np.maximum(distances, rounding, out=distances)
        nearest = np.sort(np.partition(distances, most)[:, : most + 1])
        is_apart = nearest[:, 1:-1] < share * nearest[:, 2:]
        reach = np.where(is_apart, nearest[:, 1:-1], 0).max(axis=1, keepdims=True, initial=0)
        ours, theirs = np.nonzero(distances <= reach)
        return np.array([order[rows.start + ours], order[near.start + theirs]])

    ours, theirs = np.hstack(each(work, chunks(samples, 1, 500)))
    # Each must be the other's copy.
    mutual = np.isin(ours * samples + theirs, theirs * samples + ours) & (ours < theirs)
    # A whole class, in its study, is close-knit without being copies.
    class_sizes = sampling.class_counts(sampling.studies)[sampling.studies, sampling.classes]
    mutual &= (np.bincount(ours, minlength=samples) < class_sizes)[ours]
    ours, theirs = ours[mutual], theirs[mutual]
    apart = np.sum(np.square(other_side[:, ours] - other_side[:, theirs]))
    agree = apart < COPY_AGREEMENT * 2 * ours.size * np.sum(other_side**2) / samples
    return (ours, theirs) if agree else (ours[:0], theirs[:0])


def joined(labels: Indices, pairs: tuple[Indices, Indices]) -> Indices:
    """`labels` (N,), numbered from 0 again once each pair of samples shares one."""
    ours, theirs = pairs
    while not np.array_equal(labels[ours], labels[theirs]):
        lowest = np.arange(labels.max() + 1)
        for own, other in ((ours, theirs), (theirs, ours)):
            np.minimum.at(lowest, labels[own], labels[other])
        labels = lowest[labels]
    return np.unique(labels, return_inverse=True)[1]
