"""How sparse each block of a component is to be, and the one operator that makes it so.

It is the proximal map of `L (alpha sum_i |z_i| + (1 - alpha) sum_g sqrt(p_g) |z_g|)` (Broc et al.
2021, eq. 5; Gu et al. 2021, eq. 8 at alpha = 0), with L set so that `keep` groups survive.
Groups of groups, such as pathways of genes, add a term like the second for each level. For nested
groups that map is one scaling per level, from the innermost outwards.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array, Indices, Mask, lengths, reciprocal

Keep = int | Indices | None  # None keeps all; an array stands for that many candidates
# Importances this close are tied. BLAS rounds equal columns differently by their position, and
# column order must not decide between them.
TIE = 1e-9


@dataclass(frozen=True)
class OuterLevel:
    """Groups whose members are the groups of the level inside it."""

    groups: Groups
    keep: Keep = None

    @property
    def counts(self) -> Indices:
        return _counts(self.keep, len(self.groups))


@dataclass(frozen=True)
class Penalty:
    """Keep `keep` groups (features, without groups), or all; `alpha` thins the kept groups.

    Of those, only the ones inside a kept group of every `outer` level stay.
    """

    keep: Keep = None
    groups: Groups | None = None
    alpha: float = 0.0
    outer: Sequence[OuterLevel] = ()

    def available(self, width: int) -> int:
        return width if self.groups is None else len(self.groups)

    def extra_memberships(self, width: int) -> int:
        """Beyond one for each feature. Where groups overlap, these decide the memory needed."""
        inner = 0 if self.groups is None else max(self.groups.members.size - width, 0)
        return inner + sum(level.groups.members.size for level in self.outer)

    def counts(self, width: int) -> Indices:
        return _counts(self.keep, self.available(width))

    def shrinks(self, width: int) -> bool:
        return bool(self.counts(width).min() < self.available(width)) or any(
            level.counts.min() < len(level.groups) for level in self.outer
        )

    def keeping(self, keep: Keep, outer: Sequence[Keep] = ()) -> Self:
        levels = [replace(level, keep=own) for level, own in zip(self.outer, outer, strict=True)]
        return replace(self, keep=keep, outer=levels)

    def only(self, candidates: Indices | slice) -> Self:
        """Where `keep` lists candidates, every outer level does too."""
        if not isinstance(self.keep, np.ndarray):
            return self
        outer = [np.asarray(level.keep)[candidates] for level in self.outer]
        return self.keeping(self.keep[candidates], outer)


def _counts(keep: Keep, available: int) -> Indices:
    return np.atleast_1d(available if keep is None else keep)


class Direction(NamedTuple):
    """One block's half of a component."""

    loadings: Array  # (B, C, S, p), of length 1 in each study
    covariances: Array  # (B, C, S, p): what they were shrunk from
    importance: Array  # (B, C, G): the penalty at which each group would vanish
    cuts: Array  # (B, C, 1): the penalty. With outer levels (B, C, G): infinite where they drop it
    outer_importance: Array  # (B, C, H): likewise for the outer levels' groups, innermost first
    outer_cuts: Array  # (B, C, H)

    @property
    def kept(self) -> Mask:
        return self.importance > self.cuts

    @property
    def outer_kept(self) -> Mask:
        return self.outer_importance > self.outer_cuts


def shrink(z: Array, penalty: Penalty) -> Direction:
    """Shrink covariances (B, C, S, p). Candidates that start from the same ones may share them.

    A feature is kept or dropped in all S studies at once. Groups tied with the first one dropped
    are dropped with it, unless that would leave none. A feature in several groups takes the
    mildest of their shrinkages.
    """
    groups, alpha = penalty.groups, penalty.alpha
    sizes, importance = sizes_and_importance(z, penalty)
    cuts = _cuts(importance, penalty.counts(z.shape[3]))
    outer_importance = outer_cuts = cuts[..., :0]
    if groups is not None and (cuts.any() or penalty.outer):
        survivors = _Survivors.of(sizes, importance > cuts, cuts, groups, alpha)
        if penalty.outer:
            shares, outer_importance, outer_cuts = _outer(survivors.norms(), groups, penalty.outer)
            survivors, cuts = survivors.scaled(shares), np.where(shares > 0, cuts, np.inf)
        loadings = z * survivors.feature_factors(z.shape[3])[:, :, None]
    elif z.shape[2] == 1:
        loadings = z.clip(-cuts[..., None], cuts[..., None])
        np.subtract(z, loadings, out=loadings)
    else:
        loadings = z * (np.maximum(sizes - cuts, 0) * reciprocal(sizes))[:, :, None]
    loadings *= reciprocal(lengths(loadings))[..., None]
    return Direction(loadings, z, importance, cuts, outer_importance, outer_cuts)


def sizes_and_importance(
    z: Array, penalty: Penalty, tolerance: float = 1e-8
) -> tuple[Array, Array]:
    """Each feature's length over the studies, and each group's importance."""
    sizes = np.abs(z[:, :, 0]) if z.shape[2] == 1 else np.sqrt(np.einsum("bcsp,bcsp->bcp", z, z))
    groups, alpha = penalty.groups, penalty.alpha
    return sizes, sizes if groups is None else group_importance(sizes, groups, alpha, tolerance)


def group_importance(sizes: Array, groups: Groups, alpha: float, tolerance: float) -> Array:
    """Solve `|(sizes_g - alpha L)+| = (1 - alpha) sqrt(p_g) L` for each group's L: (…, G).

    At alpha = 0 this is Gu's group importance. Otherwise the difference of the two sides is convex
    and falling, so Newton's method climbs from 0 to the root without overshooting.
    """
    by_member, slope = groups.gather(sizes), (1 - alpha) * np.sqrt(groups.sizes)
    if alpha == 0:
        return np.sqrt(groups.sums(np.square(by_member, out=by_member))) / slope
    importance, thinned = np.zeros((*sizes.shape[:-1], len(groups))), by_member.copy()
    for _ in range(100):
        totals = groups.sums(thinned)
        norms = np.sqrt(groups.sums(np.square(thinned, out=thinned)))
        steps = (norms - slope * importance) / (slope + alpha * totals * reciprocal(norms))
        importance += steps
        if np.all(steps <= tolerance * importance):  # the next step would be its square
            break
        thinned = np.repeat(alpha * importance, groups.sizes, axis=-1)
        np.maximum(np.subtract(by_member, thinned, out=thinned), 0, out=thinned)
    return importance


def _cuts(importance: Array, counts: Indices) -> Array:
    """For each candidate, the largest importance that is dropped: (B, C, 1)."""
    batch, sets, available = importance.shape
    cuts = np.zeros((batch, max(sets, counts.size), 1))
    for keep in set(counts[counts < available].tolist()):
        same = slice(None) if counts.size == 1 else np.flatnonzero(counts == keep)
        own = importance if sets == 1 else importance[:, same]
        top = np.partition(own, -keep - 1)[..., -keep - 1 :]
        largest = top.max(axis=-1, keepdims=True)
        cut = np.where(top <= top[..., :1] * (1 + TIE), top, 0).max(axis=-1, keepdims=True)
        if (emptied := cut == largest).any():
            below = np.where(own * (1 + TIE) ** 2 < largest, own, 0).max(axis=-1, keepdims=True)
            cut[emptied] = below[emptied]
        # Importances that are rounding error must not survive a cut of 0.
        cuts[:, same] = np.maximum(cut, 1e-13 * largest)
    return cuts


class _Survivors(NamedTuple):
    """The kept groups of every member and candidate, and their features. No others are visited."""

    shape: tuple[int, ...]  # (B, C, G)
    places: Indices  # of the groups, in that shape
    lengths: Array  # theirs, after thinning
    scaling: Array  # what each is then multiplied by
    owners: Indices  # for each of their features: its group's place in these lists
    features: Indices
    thinning: Array

    @classmethod
    def of(cls, sizes: Array, kept: Mask, cuts: Array, groups: Groups, alpha: float) -> Self:
        width, shared = sizes.shape[2], kept.shape[1] // sizes.shape[1]
        places = np.flatnonzero(kept)
        problem, group = np.divmod(places, len(groups))
        owners, features = groups.expand(group)
        cut = cuts.ravel()[problem]
        before = np.take(sizes, (problem // shared * width)[owners] + features)
        thinned = np.maximum(before - (alpha * cut)[owners], 0)
        norms = np.sqrt(np.bincount(owners, thinned**2))
        scaling = 1 - (1 - alpha) * cut * np.sqrt(groups.sizes[group]) / norms
        thinning = thinned * reciprocal(before)
        return cls(kept.shape, places, norms, scaling, owners, features, thinning)

    def norms(self) -> Array:
        """Every group's length after shrinkage, (B, C, G)."""
        norms = np.zeros(self.shape)
        norms.ravel()[self.places] = self.lengths * self.scaling
        return norms

    def scaled(self, shares: Array) -> Self:
        return self._replace(scaling=self.scaling * shares.ravel()[self.places])

    def feature_factors(self, width: int) -> Array:
        """What each feature is multiplied by, (B, C, p)."""
        factors = np.zeros((*self.shape[:2], width))
        places = (self.places // self.shape[2] * width)[self.owners] + self.features
        np.maximum.at(factors.ravel(), places, self.thinning * self.scaling[self.owners])
        return factors


def _outer(norms: Array, inner: Groups, outer: Sequence[OuterLevel]) -> tuple[Array, Array, Array]:
    """The share (B, C, G) of each inner group that is left, and the outer levels and cuts."""
    steps = list(_outwards(norms, inner.sizes.astype(float), outer))
    shares, cuts = np.ones(1), []
    for level, (importance, cut, members) in zip(reversed(outer), reversed(steps), strict=True):
        cuts.append(np.broadcast_to(np.where(shares > 0, cut, np.inf), importance.shape))
        own = shares * np.maximum(importance - cut, 0) * reciprocal(importance)
        problem, group = np.divmod(np.flatnonzero(own), len(level.groups))
        owners, member = level.groups.expand(group)
        shares = np.zeros((*own.shape[:2], members))
        np.maximum.at(shares.ravel(), (problem * members)[owners] + member, own[own > 0][owners])
    return shares, np.dstack([importance for importance, *_ in steps]), np.dstack(cuts[::-1])


def _outwards(
    norms: Array, features: Array, outer: Sequence[OuterLevel]
) -> Iterator[tuple[Array, Array, int]]:
    """Each level's importance, cut and number of members, given those members' `norms`."""
    for level in outer:
        groups, members = level.groups, norms.shape[2]
        features = groups.sums(groups.gather(features))
        importance = np.sqrt(groups.sums(groups.gather(np.square(norms))) / features)
        cut = _cuts(importance, level.counts)
        norms = np.maximum(importance - cut, 0) * np.sqrt(features)
        yield importance, cut, members
