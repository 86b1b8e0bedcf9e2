"""Whether a set's genes rank above or below all others, allowing for their correlation.

This is the competitive test of Wu and Smyth (2012): a rank sum whose variance is inflated by the
correlation among the set's residuals. Here what all genes share is first taken out of those, since
it moves the other genes' ranks as much.
"""

from typing import NamedTuple

import numpy as np

from jointpls_engine.association.significance import SMALLEST_P
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import View
from jointpls_engine.inference.genes import feature_values, in_strata
from jointpls_engine.inference.strata import NullModel
from jointpls_engine.linalg.algebra import Array, Indices, unit
from jointpls_engine.linalg.passes import chunks, on_all_cores

PART_CELLS = 1 << 22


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
