"""Over-representation of selected genes in gene sets, allowing for the genes' sizes.

The chance that a gene is selected is taken for a step function of its number of features, of any
shape. Given how many genes were selected on each step, that function drops out, and a set's
overlap is a sum of independent hypergeometric counts, whose tail is computed exactly.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array, Indices, Mask

STRATUM_RATIO = 1.25
MIN_STRATUM = 10


def size_strata(sizes: Indices) -> Indices:
    """Each gene's stratum: sizes within STRATUM_RATIO, widened to hold MIN_STRATUM genes."""
    bands = (np.log(sizes) / np.log(STRATUM_RATIO)).astype(np.intp)
    counts = np.bincount(bands)
    strata, stratum, held, left = np.empty_like(counts), 0, 0, sizes.size
    # From the largest down, where genes are scarce.
    for band in reversed(range(counts.size)):
        if held >= MIN_STRATUM and left >= MIN_STRATUM:
            stratum, held = stratum + 1, 0
        strata[band] = stratum
        held, left = held + counts[band], left - counts[band]
    return strata[bands]


def over_representation(sets: Groups, selected: Mask, strata: Indices) -> Array:
    """Each set's chance of so large an overlap, were each stratum's selection drawn at random."""
    totals = np.bincount(strata)
    drawn = np.bincount(strata[selected], minlength=totals.size)
    owners = np.repeat(np.arange(len(sets)), sets.sizes)
    overlaps = np.bincount(owners[selected[sets.members]], minlength=len(sets))
    places = strata[sets.members] * len(sets) + owners
    held = np.bincount(places, minlength=totals.size * len(sets)).reshape(totals.size, -1)
    logs = np.log(np.arange(totals.max() + 1).clip(1))
    log_factorials = np.cumsum(logs, dtype=np.longdouble).astype(np.float64)

    p = np.ones(len(sets))
    # Sets of like overlap go together, so that the few large ones do not pad the many small.
    magnitudes = np.frexp(overlaps)[1]
    for magnitude in np.unique(magnitudes[overlaps > 0]):
        batch = np.flatnonzero(magnitudes == magnitude)
        tails = np.zeros((batch.size, overlaps[batch].max()))
        for stratum in np.flatnonzero(drawn):
            counts, which = np.unique(held[stratum, batch], return_inverse=True)
            chances = _hypergeometric(counts, drawn[stratum], totals[stratum], log_factorials)
            tails = _add_count(tails, chances[which])
        p[batch] = tails[np.arange(batch.size), overlaps[batch] - 1]
    return p.clip(np.finfo(float).tiny, 1)


def benjamini_hochberg(p: Array) -> Array:
    order, q = np.argsort(p)[::-1], np.empty_like(p)
    q[order] = np.minimum.accumulate(p[order] * (p.size / np.arange(p.size, 0, -1)))
    return q


def _add_count(tails: Array, chances: Array) -> Array:
    """P(sum > t) for t = 0, 1, …, once a count with these `chances` of 0, 1, … joins the sum.

    Only positive terms are added, so the smallest tails keep their precision.
    """
    padded = np.hstack([np.ones((len(tails), chances.shape[1] - 1)), tails])
    windows = sliding_window_view(padded, tails.shape[1], axis=1)
    return np.einsum("sh,sht->st", chances[:, ::-1], windows)


def _hypergeometric(marked: Indices, drawn: int, total: int, log_factorials: Array) -> Array:
    """For each number `marked` among `total`, the chances that 0, 1, … of the `drawn` are."""
    hits, marked = np.arange(min(marked.max(), drawn) + 1), marked[:, None]
    table = np.broadcast_arrays(hits, marked - hits, drawn - hits, total - marked - drawn + hits)
    cells = np.array(table)
    logs = np.where((cells >= 0).all(axis=0), -log_factorials[cells.clip(0, total)].sum(0), -np.inf)
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)
