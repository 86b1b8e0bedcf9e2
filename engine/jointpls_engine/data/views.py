"""A block as the fit loops see it: standardised and deflated, without ever being copied.

Centring, covariates, the orthogonal filter and deflation are all projections in sample space, so
they are applied to N-vectors. Scaling is a vector on the feature side.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from jointpls_engine.data.blocks import Fills, RawBlock
from jointpls_engine.linalg.algebra import (
    Array,
    Indices,
    Members,
    extend_basis,
    orthonormal_basis,
    project_out,
    reciprocal,
)
from jointpls_engine.linalg.passes import CACHED_CELLS, chunks, each

# A residual sum of squares below this share of the raw one is rounding: the feature is constant.
CONSTANT = 1e-12
# Sums over features are split at least this many ways, so that threads can share them.
GRAM_LANES = 4
# Up to this many, one product for the whole batch beats a step for each member.
FEW_COLUMNS = 64
# Gathering the rows that are in use beats a full pass while they are fewer than this share.
GATHER_SHARE = 0.2


@dataclass(frozen=True)
class ScaledStudy:
    """One study's part of a block, with what each member of the batch learnt from it."""

    raw: RawBlock
    samples: slice
    means: Array  # (B, p)
    factors: Array  # (B, p): 1 / sd, or 1 unscaled; 0 for a constant feature
    fills: Fills | None

    def take(self, members: Members) -> Self:
        fills = self.fills and Fills(self.fills.loadings[members], self.fills.scores[members])
        return replace(self, means=self.means[members], factors=self.factors[members], fills=fills)

    def only(self, rows: Indices) -> Self:
        fills = self.fills and self.fills._replace(loadings=self.fills.loadings[..., rows])
        means, factors = self.means[:, rows], self.factors[:, rows]
        return type(self)(self.raw.only(rows), self.samples, means, factors, fills)


@dataclass(frozen=True)
class Scaled:
    """Shared raw values, scaled within each study."""

    studies: Sequence[ScaledStudy]

    @property
    def width(self) -> int:
        return self.studies[0].factors.shape[1]

    def combine(self, loadings: Array) -> Array:
        used = (loadings != 0).any(axis=(0, 1)).nonzero()[0]
        rows = used if used.size < GATHER_SHARE * self.width else slice(None)
        loadings = loadings[..., rows]
        parts = [
            study.raw.combine(loadings * study.factors[:, None, rows], rows, study.fills)
            for study in self.studies
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def correlate(self, vectors: Array) -> Array:
        def within(study: ScaledStudy) -> Array:
            products = study.raw.correlate(vectors[..., study.samples], study.fills)
            products *= study.factors[:, None]
            return products

        total = within(self.studies[0])
        for study in self.studies[1:]:
            total += within(study)
        return total

    def part(self, member: int, rows: slice) -> Array:
        """Some features of one member, centred and scaled."""
        result = np.empty((rows.stop - rows.start, self.studies[-1].samples.stop))
        for study in self.studies:
            values, own = study.raw.filled(rows, study.fills, member), result[:, study.samples]
            np.subtract(values, study.means[member, rows, None], out=own)
            own *= study.factors[member, rows, None]
        return result

    def take(self, members: Members) -> Self:
        return replace(self, studies=[study.take(members) for study in self.studies])


@dataclass(frozen=True)
class Explicit:
    """A small matrix (B, p, N) of its own for each member."""

    values: Array

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def combine(self, loadings: Array) -> Array:
        return loadings @ self.values

    def correlate(self, vectors: Array) -> Array:
        return vectors @ self.values.mT

    def part(self, member: int, rows: slice) -> Array:
        return self.values[member, rows]

    def take(self, members: Members) -> Self:
        return replace(self, values=self.values[members])


@dataclass(frozen=True)
class View:
    """A batch of N x p matrices X, each standardised under its own sample weights."""

    features: Scaled | Explicit
    weights: Array  # (B, N): how often each sample counts; 0 holds it out
    basis: Array  # (B, r, N): what has been removed, orthonormal under the weights
    squares: Array  # (B, p): each standardised feature's sum of squares, before any deflation

    @property
    def width(self) -> int:
        return self.features.width

    @property
    def samples(self) -> int:
        return self.weights.shape[1]

    @property
    def free_samples(self) -> int:
        """The dimensions that the first member's samples have left."""
        return int(np.count_nonzero(self.weights[0]) - self.basis[0].any(axis=1).sum())

    @property
    def studies(self) -> Sequence[ScaledStudy]:
        """What was learnt of the raw features. A condensed view has none."""
        assert isinstance(self.features, Scaled)
        return self.features.studies

    def scores(self, loadings: Array) -> Array:
        """X w: (B, k, p) -> (B, k, N). Held-out samples get their projected scores."""
        return project_out(self.features.combine(loadings), self.basis, self.weights)

    def covariances(self, scores: Array) -> Array:
        """X't over the weighted samples: (B, k, N) -> (B, k, p)."""
        residuals = project_out(scores, self.basis, self.weights)
        return self.features.correlate(residuals * self.weights[:, None])

    def columns(self) -> Array:
        """X itself, (B, p, N). For narrow blocks."""
        if self.width <= FEW_COLUMNS:
            return self.scores(np.tile(np.eye(self.width), (len(self.weights), 1, 1)))
        parts = [self.features.part(n, slice(0, self.width)) for n in range(len(self.weights))]
        return project_out(np.array(parts), self.basis, self.weights)

    def sample_squares(self) -> Array:
        """Each sample's sum of squares, (B, N)."""

        def squares(part: Array, member: int) -> Array:
            basis, weights = self.basis[member, None], self.weights[member, None]
            return np.square(project_out(part[None], basis, weights)[0]).sum(axis=0)

        return self._summed(squares)

    def only(self, rows: Indices) -> Self:
        """Some of the features."""
        features = Scaled([study.only(rows) for study in self.studies])
        return replace(self, features=features, squares=self.squares[:, rows])

    def with_features(self, features: Explicit) -> Self:
        """Rotated features have no sums of squares of their own, so only the total is kept."""
        return replace(self, features=features, squares=self.squares.sum(axis=1, keepdims=True))

    def deflated(self, scores: Array) -> Self:
        """The residual of X after regression on `scores` (B, k, N)."""
        return replace(self, basis=extend_basis(self.basis, scores, self.weights))

    def condensed(self) -> Self:
        """X rotated into at most N features. Dense methods give the same scores on it."""
        if self.width <= self.samples or isinstance(self.features, Explicit):
            return self
        grams = self._summed(lambda part, _: part.T @ part)
        # Centring leaves them singular. A ridge at the level of rounding lets Cholesky through.
        ridges = 1e-14 * np.linalg.trace(grams) + np.finfo(np.float64).tiny
        roots = np.linalg.cholesky(grams + ridges[:, None, None] * np.eye(self.samples))
        return self.with_features(Explicit(roots.mT))

    def take(self, members: Members) -> Self:
        """A smaller batch."""
        rest = self.weights[members], self.basis[members], self.squares[members]
        return type(self)(self.features.take(members), *rest)

    def _summed(self, term: Callable[[Array, int], Array]) -> Array:
        """For each member, the sum of `term(part, member)` over the parts of its features."""
        # Taller than wide, or summing their Gram matrices would cost as much as making them.
        cells = max(CACHED_CELLS, min(2 * self.samples**2, 1 << 22))
        parts = chunks(self.width, self.samples, cells)
        lanes = min(len(parts), -(-GRAM_LANES // len(self.weights)))

        def total(place: int) -> Array:
            member, lane = divmod(place, lanes)
            terms = (term(self.features.part(member, rows), member) for rows in parts[lane::lanes])
            return reduce(operator.iadd, terms)

        totals = np.array(each(total, range(len(self.weights) * lanes)))
        return totals.reshape(-1, lanes, *totals.shape[1:]).sum(axis=1)


def standardise(
    blocks: Sequence[RawBlock],
    covariates: Array,
    weights: Array,
    *,
    scale: bool,
    fill: Callable[[RawBlock, Array], Fills | None] = RawBlock.mean_fills,
) -> View:
    """Join one block per study, sample-wise, as a view under `weights` (B, N).

    Within each study, missing cells are filled, the mean and `covariates` (N, c) are regressed
    out, and with `scale` the residuals are divided by their standard deviation.
    """
    studies, bases, total_squares = [], [], np.zeros((len(weights), len(blocks[0].values)))
    for block, samples in zip(blocks, runs([block.samples for block in blocks]), strict=True):
        own_weights = weights[:, samples]
        counts = own_weights.sum(axis=1, keepdims=True)
        design = np.vstack([np.ones(block.samples), covariates[samples].T])
        basis = orthonormal_basis(design[None].repeat(len(weights), 0), own_weights)

        fills = fill(block, own_weights)
        sums, raw_squares = block.moments(own_weights, fills)
        means = sums * reciprocal(counts)
        squares = raw_squares - sums * means
        for start in range(1, len(design), 16):  # in runs, to bound the (B, c, p) products
            effects = block.correlate(basis[:, start : start + 16] * own_weights[:, None], fills)
            squares -= np.einsum("bcp,bcp->bp", effects, effects)
        varies = squares > CONSTANT * raw_squares
        squares *= varies
        factors = np.sqrt(np.abs((counts - 1) * reciprocal(squares))) if scale else np.sign(squares)

        total_squares += squares * factors**2
        studies.append(ScaledStudy(block, samples, means, factors, fills))
        bases.append(np.zeros((*basis.shape[:2], weights.shape[1])))
        bases[-1][..., samples] = basis
    return View(Scaled(studies), weights, np.concatenate(bases, axis=1), total_squares)


def runs(sizes: Sequence[int]) -> list[slice]:
    """Consecutive slices of the given sizes."""
    return [slice(start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]
