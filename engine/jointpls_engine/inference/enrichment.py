"""Gene sets: over-representation allowing for genes' sizes, and ranks allowing for correlation.

The chance that a gene is selected is taken for a step function of its number of features, of any
shape. Given how many genes were selected on each step, that function drops out, and a set's
overlap is a sum of independent hypergeometric counts, whose tail is computed exactly.

Ranks get the competitive test of Wu and Smyth (2012): a rank sum whose variance is inflated by the
correlation among the set's residuals. Here what all genes share is first taken out of those, since
it moves the other genes' ranks as much.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jointpls_engine.association.significance import SMALLEST_P
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import View
from jointpls_engine.inference.genes import feature_values, in_strata
from jointpls_engine.inference.strata import NullModel
from jointpls_engine.linalg.algebra import Array, Indices, Mask, unit
from jointpls_engine.linalg.passes import chunks, on_all_cores

STRATUM_RATIO = 1.25
MIN_STRATUM = 10
PART_CELLS = 1 << 22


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


class SetRanks(NamedTuple):
    directions: Array  # (sets,): 1 above the others, -1 below
    p: Array  # two-sided


@on_all_cores()
def rank_sets(
    view: View, null: NullModel, score: Array, statistics: Array, leads: Indices, sets: Groups
) -> SetRanks:
    """From each gene's signed `statistics` (G,) against `score` (N,), and its lead feature."""
    from scipy.sparse import csr_array
    from scipy.special import stdtr

    genes, sizes = statistics.size, sets.sizes
    if not (null.pooled and score.any()) or genes < 3:
        return SetRanks(*np.ones((2, len(sets))))
    # The variance of a sum over a random set, in units of one gene's. A set of all has no excess.
    draws = sizes * (genes - sizes).clip(1) / (genes - 1)
    scores, shares = in_strata(null.pooled, score[None])
    weights = unit(shares[:, 0])
    owners = np.repeat(np.arange(len(sets)), sizes)

    sums = total = np.zeros(1)
    for run in chunks(genes, view.samples, PART_CELLS):
        parts, _ = in_strata(null.pooled, feature_values(view, leads[run]))
        by_stratum = zip(weights, parts, scores, strict=True)
        residuals = unit(np.hstack([w * unit(x - x @ u.T @ u) for w, x, u in by_stratum]))
        inside = (sets.members >= run.start) & (sets.members < run.stop)
        places = owners[inside], sets.members[inside] - run.start
        members = csr_array((np.ones(inside.sum()), places), (len(sets), len(residuals)))
        sums, total = sums + members @ residuals, total + residuals.sum(axis=0)
    sums -= sizes[:, None] * total / genes
    independent = draws * max(1 - total @ total / genes**2, 1e-9)
    inflation = np.maximum(np.vecdot(sums, sums) / independent, 1)

    ordered = np.sort(statistics)
    ranks = np.mean([np.searchsorted(ordered, statistics, end) for end in ("left", "right")], 0)
    excess = sets.sums(sets.gather(ranks - ranks.mean()))
    variances = draws * max(ranks.var(), 1e-9) * inflation
    # Satterthwaite's, for a variance that is estimated in each stratum.
    free = 1 / np.sum(weights**4 / [stratum.free - 1 for stratum in null.pooled])
    p = 2 * stdtr(max(min(free, genes - 2), 1), -np.abs(excess) / np.sqrt(variances))
    return SetRanks(np.where(excess < 0, -1.0, 1.0), p.clip(SMALLEST_P))
