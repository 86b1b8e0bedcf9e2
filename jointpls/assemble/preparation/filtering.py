"""The preparation steps that choose features. Each returns those that stay."""

import numpy as np

from jointpls.assemble.preparation.preparing import Preparing
from jointpls.notices import InputError
from jointpls.request.steps import Filter, Prune
from jointpls_engine.linalg.algebra import Array, Mask
from jointpls_engine.transforms import filters


def filtered(step: Filter, block: Preparing) -> Mask:
    missing, means, variances = filters.moments(block.cells)
    kept = np.ones(means.size, dtype=bool)

    def require(passes: Mask, criterion: str, failing: str) -> None:
        if not (kept & passes).any():
            raise InputError(
                "nothing_left",
                f"No feature of {block.filename} is left after {block.title}: all that remain are "
                f"{failing}. Relax {criterion}, and mind that it sees the values as the steps "
                "before it left them.",
            )
        block.leave_out(kept & ~passes, failing)
        kept[~passes] = False

    if (share := step.max_missing) is not None:
        require(missing <= share, "max_missing", f"missing in over {100 * share:g}% of samples")
    if (mean := step.min_mean) is not None:
        require(_reaches(means, mean), "min_mean", f"below a mean of {mean:g}")
    if (maf := step.min_maf) is not None:
        block.refuse_cells(
            lambda part: (part < 0) | (part > 2),
            "needs genotypes from 0 to 2 for min_maf",
            "Empty the cells of missing calls; for other data, leave min_maf out.",
        )
        frequencies = np.minimum(means, 2 - means) / 2
        require(_reaches(frequencies, maf), "min_maf", f"below a minor allele frequency of {maf:g}")
    if top := step.top_variance:
        count = int(top) if top > 1 else max(round(top * int(kept.sum())), 1)
        passes = filters.largest(np.where(kept, variances, -1), count)
        require(passes, "top_variance", f"outside the {count:,} most variable")
    return kept


def _reaches(values: Array, limit: float) -> Mask:
    """A value that is exactly at the limit must not fail by rounding."""
    return values >= limit - 1e-12 * abs(limit)


def pruned(step: Prune, block: Preparing) -> Mask:
    if block.groups is None:
        kept, other = filters.prune_neighbours(block.cells, step.r2), "a neighbour"
    else:
        places = np.full(len(block.given_ids), -1)
        places[block.columns] = np.arange(block.columns.size)
        groups = np.split(places[block.groups.members], block.groups.starts[1:])
        groups = [members[members >= 0] for members in groups]
        kept, other = filters.prune_groups(block.cells, groups, step.r2), "another of their group"
    block.leave_out(~kept, f"with a squared correlation of {step.r2:g} or more with {other}")
    return kept
