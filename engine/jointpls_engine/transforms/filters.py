"""Choosing among the features of `cells` (p, N), in which NaN is a missing cell."""

from typing import NamedTuple

import numpy as np

from jointpls_engine.linalg.algebra import NEGLIGIBLE, Array, Indices, Mask, reciprocal, unit
from jointpls_engine.linalg.passes import PART_CELLS, chunks, each, each_part

NEIGHBOURS = 50
FEATURES_AT_ONCE = 64
RUNS_AT_ONCE = 8
# Bounds the memory that a very large group takes.
MAX_COMPARED = 1024


class Moments(NamedTuple):
    missing: Array  # as a share of the samples
    means: Array  # NaN without a value
    variances: Array  # 0 with fewer than two values


def moments(cells: Array) -> Moments:
    """Of each feature: (p,)."""

    def work(rows: slice) -> Array:
        deviations, _, counts, means = _centred(cells[rows])
        variances = np.vecdot(deviations, deviations) / np.maximum(counts - 1, 1)
        missing = (cells.shape[1] - counts) / cells.shape[1]
        return np.array([missing, np.where(counts > 0, means, np.nan), variances])

    return Moments(*np.concatenate(each_part(work, *cells.shape), axis=1))


def largest(values: Array, count: int) -> Mask:
    """The `count` largest, and any that tie with the last, so that order never decides."""
    count = min(count, values.size)
    return values >= np.partition(values, -count)[-count] * (1 - NEGLIGIBLE)


def extremes(cells: Array) -> tuple[Array, Array]:
    """Each feature's least and greatest value; NaN without one."""

    def work(rows: slice) -> Array:
        return np.array([extreme.reduce(cells[rows], axis=1) for extreme in (np.fmin, np.fmax)])

    low, high = np.concatenate(each_part(work, *cells.shape), axis=1)
    return low, high


def compact(cells: Array, kept: Indices) -> Array:
    """The sorted `kept` features, moved to the front of `cells` in place of a copy."""
    if kept.size < len(cells):
        for rows in chunks(kept.size, cells.shape[1], PART_CELLS):
            cells[rows] = cells[kept[rows]]
    return cells[: kept.size]


def prune_neighbours(cells: Array, r2: float) -> Mask:
    """Keep each feature unless it repeats a kept one among the NEIGHBOURS before it."""
    return _prune(cells, np.arange(len(cells)), r2, NEIGHBOURS)


def prune_groups(cells: Array, groups: list[Indices], r2: float) -> Mask:
    """Keep each feature unless, in every group of its own, it repeats an earlier kept one."""
    kept = np.ones(len(cells), dtype=bool)
    for members in groups:
        kept[members] = False
    chosen = each(lambda members: members[_prune(cells, members, r2, members.size)], groups)
    for members in chosen:
        kept[members] = True
    return kept


def _prune(cells: Array, features: Indices, r2: float, reach: int) -> Mask:
    kept = np.ones(features.size, dtype=bool)
    if features.size < 2:
        return kept

    def repeats(ours: Indices, theirs: Indices) -> Mask:
        distances = ours[:, None] - theirs
        alike = _squared_correlations(cells[features[ours]], cells[features[theirs]])
        return (alike >= r2 - NEGLIGIBLE) & (distances > 0) & (distances <= reach)

    def compare(run: slice) -> tuple[Indices, Indices, Mask]:
        ours, first = np.arange(run.start, run.stop), max(run.start - reach, 0)
        rivals = first + np.flatnonzero(kept[first : run.stop])
        parts = chunks(rivals.size, 1, MAX_COMPARED)
        return ours, rivals, np.hstack([repeats(ours, rivals[part]) for part in parts])

    runs = chunks(features.size, 1, FEATURES_AT_ONCE)
    for together in chunks(len(runs), 1, RUNS_AT_ONCE):
        for ours, rivals, repeated in each(compare, runs[together]):
            # In order, because a feature that has gone can displace no other.
            for row in np.flatnonzero(repeated.any(axis=1)):
                kept[ours[row]] = not kept[rivals[repeated[row]]].any()
    return kept


def _squared_correlations(ours: Array, theirs: Array) -> Array:
    """Over the samples that each pair shares; 0 if those are fewer than half."""
    (a, in_a, *_), (b, in_b, *_) = _centred(ours), _centred(theirs)
    if in_a.all() and in_b.all():
        return np.square(unit(a) @ unit(b).T)
    has_a, has_b = in_a.astype(np.float64), in_b.astype(np.float64)
    shared, sum_a, sum_b = has_a @ has_b.T, a @ has_b.T, has_a @ b.T
    squares_a, squares_b = shared * (a**2 @ has_b.T), shared * (has_a @ b.T**2)
    spreads = (squares_a - sum_a**2) * (squares_b - sum_b**2)
    spreads[(spreads <= NEGLIGIBLE * squares_a * squares_b) | (2 * shared < a.shape[1])] = 0
    return np.square(shared * (a @ b.T) - sum_a * sum_b) * reciprocal(spreads)


def _centred(part: Array) -> tuple[Array, Mask, Indices, Array]:
    """Deviations (0 where missing), which cells are measured and how many, and the means."""
    measured = ~np.isnan(part)
    missing = np.flatnonzero(~measured)
    # From a measured value first, so that a constant feature comes out as exactly zero.
    origins = part[np.arange(len(part)), measured.argmax(axis=1)]
    deviations = part - origins[:, None]
    np.put(deviations, missing, 0)
    counts = part.shape[1] - np.bincount(missing // part.shape[1], minlength=len(part))
    shifts = deviations.sum(axis=1) / np.maximum(counts, 1)
    deviations -= shifts[:, None]
    np.put(deviations, missing, 0)
    return deviations, measured, counts, origins + shifts
