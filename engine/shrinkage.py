"""The one shrinkage operator behind every sparse method.

It is the proximal map of `L (alpha sum_i |z_i| + (1 - alpha) sum_g sqrt(p_g) |z_g|)` (Broc et al.
2021, eq. 5; Gu et al. 2021, eq. 8 at alpha = 0), with L set so that `keep` groups survive.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from engine.algebra import Array, Indices, Mask, lengths, reciprocal
from engine.groups import Groups

# Levels this close are tied. BLAS rounds equal columns differently by their position, and column
# order must not decide between them.
TIE = 1e-9


@dataclass(frozen=True)
class Penalty:
    """Keep `keep` groups (features, without groups), or all; `alpha` thins the kept groups.

    An array of counts stands for that many candidates.
    """

    keep: int | Indices | None = None
    groups: Groups | None = None
    alpha: float = 0.0

    def available(self, width: int) -> int:
        return width if self.groups is None else len(self.groups)

    def counts(self, width: int) -> Indices:
        return np.atleast_1d(self.available(width) if self.keep is None else self.keep)

    def shrinks(self, width: int) -> bool:
        return bool(self.counts(width).min() < self.available(width))

    def only(self, candidates: Indices | slice) -> Self:
        if not isinstance(self.keep, np.ndarray):
            return self
        return replace(self, keep=self.keep[candidates])


class Direction(NamedTuple):
    """One block's half of a component."""

    weights: Array  # (B, C, S, p), of length 1 in each study: the loadings of the papers
    covariances: Array  # (B, C, S, p): what they were shrunk from
    levels: Array  # (B, C, G): the penalty at which each group would vanish
    cuts: Array  # (B, C, 1): the penalty

    @property
    def kept(self) -> Mask:
        return self.levels > self.cuts


def shrink(z: Array, penalty: Penalty) -> Direction:
    """Shrink covariances (B, C, S, p). Candidates that start from the same ones may share them.

    A feature is kept or dropped in all S studies at once. Groups tied with the first one dropped
    are dropped with it, unless that would leave none. A feature in several groups takes the
    mildest of their shrinkages.
    """
    sizes = np.abs(z[:, :, 0]) if z.shape[2] == 1 else np.sqrt(np.einsum("bcsp,bcsp->bcp", z, z))
    groups, alpha = penalty.groups, penalty.alpha
    levels = sizes if groups is None else exit_levels(sizes, groups, alpha)
    cuts = _cuts(levels, penalty.counts(z.shape[3]))
    if groups is not None and cuts.any():
        weights = z * _group_factors(sizes, levels > cuts, cuts, groups, alpha)[:, :, None]
    elif z.shape[2] == 1:
        weights = np.clip(z, -cuts[..., None], cuts[..., None])
        np.subtract(z, weights, out=weights)
    else:
        weights = z * (np.maximum(sizes - cuts, 0) * reciprocal(sizes))[:, :, None]
    weights *= reciprocal(lengths(weights))[..., None]
    return Direction(weights, z, levels, cuts)


def exit_levels(sizes: Array, groups: Groups, alpha: float) -> Array:
    """Solve `|(sizes_g - alpha L)+| = (1 - alpha) sqrt(p_g) L` for each group's L: (…, G).

    At alpha = 0 this is Gu's group importance. Otherwise the difference of the two sides is convex
    and falling, so Newton's method climbs from 0 to the root without overshooting.
    """
    by_member, slope = groups.gather(sizes), (1 - alpha) * np.sqrt(groups.sizes)
    if alpha == 0:
        return np.sqrt(groups.sums(np.square(by_member, out=by_member))) / slope
    levels, thinned = np.zeros((*sizes.shape[:-1], len(groups))), by_member
    for _ in range(100):
        norms = np.sqrt(groups.sums(np.square(thinned)))
        steps = (norms - slope * levels) / (
            slope + alpha * groups.sums(thinned) * reciprocal(norms)
        )
        levels += steps
        if np.all(steps <= 1e-8 * levels):  # the next step would be its square
            break
        thinned = np.maximum(by_member - np.repeat(alpha * levels, groups.sizes, axis=-1), 0)
    return levels


def _cuts(levels: Array, counts: Indices) -> Array:
    """For each candidate, the largest level that is dropped: (B, C, 1)."""
    batch, sets, available = levels.shape
    cuts = np.zeros((batch, max(sets, counts.size), 1))
    for keep in set(counts[counts < available].tolist()):
        same = slice(None) if counts.size == 1 else np.flatnonzero(counts == keep)
        own = levels if sets == 1 else levels[:, same]
        top = np.partition(own, -keep - 1)[..., -keep - 1 :]
        largest = top.max(axis=-1, keepdims=True)
        cut = np.where(top <= top[..., :1] * (1 + TIE), top, 0).max(axis=-1, keepdims=True)
        if (emptied := cut == largest).any():
            below = np.where(own * (1 + TIE) ** 2 < largest, own, 0).max(axis=-1, keepdims=True)
            cut[emptied] = below[emptied]
        # Levels that are rounding error must not survive a cut of 0.
        cuts[:, same] = np.maximum(cut, 1e-13 * largest)
    return cuts


def _group_factors(sizes: Array, kept: Mask, cuts: Array, groups: Groups, alpha: float) -> Array:
    """What each feature is multiplied by, (B, C, p). Only the kept groups are visited."""
    width, shared = sizes.shape[2], kept.shape[1] // sizes.shape[1]
    problem, group = np.divmod(np.flatnonzero(kept), len(groups))
    owner, feature = groups.expand(group)
    cut = cuts.ravel()[problem]
    before = np.take(sizes, (problem // shared * width)[owner] + feature)
    thinned = np.maximum(before - (alpha * cut)[owner], 0)
    norms = np.sqrt(np.bincount(owner, thinned**2))
    scaling = 1 - (1 - alpha) * cut * np.sqrt(groups.sizes[group]) / norms
    factors = np.zeros((*kept.shape[:2], width))
    places = (problem * width)[owner] + feature
    np.maximum.at(factors.ravel(), places, thinned * reciprocal(before) * scaling[owner])
    return factors
