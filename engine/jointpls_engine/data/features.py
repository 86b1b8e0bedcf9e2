"""Where a view's features come from: shared raw values, or a small matrix for each member."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointpls_engine.data.blocks import Block, Fills
from jointpls_engine.linalg.algebra import Array, Indices, Members

# Gathering the rows that are in use beats a full pass while they are fewer than this share.
GATHER_SHARE = 0.2


@dataclass(frozen=True)
class Study:
    """One study's part of a block, with what each member of the batch learnt from it."""

    block: Block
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
        return type(self)(self.block.only(rows), self.samples, means, factors, fills)


@dataclass(frozen=True)
class Scaled:
    """Shared raw values, scaled within each study."""

    studies: Sequence[Study]

    @property
    def width(self) -> int:
        return self.studies[0].factors.shape[1]

    def combine(self, weights: Array) -> Array:
        used = np.flatnonzero((weights != 0).any(axis=(0, 1)))
        rows = used if used.size < GATHER_SHARE * self.width else slice(None)
        weights = weights[..., rows]
        parts = [
            study.block.combine(weights * study.factors[:, None, rows], rows, study.fills)
            for study in self.studies
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def correlate(self, vectors: Array) -> Array:
        def within(study: Study) -> Array:
            products = study.block.correlate(vectors[..., study.samples], study.fills)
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
            values, own = study.block.filled(rows, study.fills, member), result[:, study.samples]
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

    def combine(self, weights: Array) -> Array:
        return weights @ self.values

    def correlate(self, vectors: Array) -> Array:
        return vectors @ self.values.mT

    def part(self, member: int, rows: slice) -> Array:
        return self.values[member, rows]

    def take(self, members: Members) -> Self:
        return replace(self, values=self.values[members])
