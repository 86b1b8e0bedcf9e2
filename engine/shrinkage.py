"""The one shrinkage operator behind every sparse method.

It is the proximal map of `L (alpha sum_i |z_i| + (1 - alpha) sum_g sqrt(p_g) |z_g|)` (Broc et al.
2021, eq. 5; Gu et al. 2021, eq. 8 at alpha = 0), with L set so that `keep` groups survive.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.algebra import Array, Mask, reciprocal, unit
from engine.groups import Groups

# Levels this close are tied. BLAS rounds equal columns differently by their position, and column
# order must not decide between them.
TIE = 1e-9


@dataclass(frozen=True)
class Penalty:
    """Keep `keep` groups (features, without groups), or all; `alpha` thins the kept groups."""

    keep: int | None = None
    groups: Groups | None = None
    alpha: float = 0.0

    def shrinks(self, width: int) -> bool:
        candidates = width if self.groups is None else len(self.groups)
        return self.keep is not None and self.keep < candidates


class Shrunk(NamedTuple):
    weights: Array  # (B, S, p), of length 1 in each study
    levels: Array  # (B, G): the penalty at which each group would vanish
    kept: Mask  # (B, G)


def shrink(z: Array, penalty: Penalty) -> Shrunk:
    """Shrink covariances (B, S, p). A feature is kept or dropped in all S studies at once.

    Groups tied with the first one dropped are dropped with it, unless that would leave none.
    A feature in several groups takes the mildest of their shrinkages.
    """
    sizes = np.abs(z[:, 0]) if z.shape[1] == 1 else np.sqrt(np.einsum("bsp,bsp->bp", z, z))
    groups, alpha = penalty.groups, penalty.alpha
    levels = sizes if groups is None else exit_levels(sizes, groups, alpha)
    if penalty.keep is None or not penalty.shrinks(z.shape[2]):
        return Shrunk(unit(z), levels, levels > 0)

    cuts = _cuts(levels, penalty.keep)
    kept = levels > cuts[:, None] * (1 + TIE)
    member, index = np.divmod(np.flatnonzero(kept), kept.shape[1])
    factors = np.zeros(sizes.shape)
    if groups is None:
        factors[member, index] = 1 - cuts[member] / sizes[member, index]
    else:
        owner, feature = groups.expand(index)
        cut, place = cuts[member], member[owner] * sizes.shape[1] + feature
        before = np.take(sizes, place)
        thinned = np.maximum(before - alpha * cut[owner], 0)
        norms = np.sqrt(np.bincount(owner, thinned**2))
        group_factors = 1 - (1 - alpha) * cut * np.sqrt(groups.sizes[index]) / norms
        np.maximum.at(factors.ravel(), place, thinned * reciprocal(before) * group_factors[owner])
    return Shrunk(unit(z * factors[:, None]), levels, kept)


def exit_levels(sizes: Array, groups: Groups, alpha: float) -> Array:
    """Solve `|(sizes_g - alpha L)+| = (1 - alpha) sqrt(p_g) L` for each group's L: (B, G).

    At alpha = 0 this is Gu's group importance. Otherwise the difference of the two sides is convex
    and falling, so Newton's method climbs from 0 to the root without overshooting.
    """
    by_member, slope = groups.gather(sizes), (1 - alpha) * np.sqrt(groups.sizes)
    if alpha == 0:
        return np.sqrt(groups.sums(np.square(by_member, out=by_member))) / slope
    levels, thinned = np.zeros((len(sizes), len(groups))), by_member
    for _ in range(100):
        norms = np.sqrt(groups.sums(np.square(thinned)))
        steps = (norms - slope * levels) / (
            slope + alpha * groups.sums(thinned) * reciprocal(norms)
        )
        levels += steps
        if np.all(steps <= 1e-8 * levels):  # the next step would be its square
            break
        thinned = np.maximum(by_member - np.repeat(alpha * levels, groups.sizes, axis=1), 0)
    return levels


def _cuts(levels: Array, keep: int) -> Array:
    """The (keep + 1)-th largest level or, where that ties with the largest, the next one below."""
    place = levels.shape[1] - keep - 1
    top = np.partition(levels, place, axis=1)[:, place:]
    cuts, largest = top[:, 0], top.max(axis=1)
    for member in np.flatnonzero(largest <= cuts * (1 + TIE)):
        below = levels[member] * (1 + TIE) ** 2 < largest[member]
        cuts[member] = levels[member].max(where=below, initial=0)
    # Levels that are rounding error must not survive a cut of 0.
    return np.maximum(cuts, 1e-13 * largest)
