"""Filling missing cells from a few components of the block itself.

The standardised observed cells are fitted by `loadings' scores` with a ridge on both, by
alternating least squares. That is the nuclear-norm penalty of soft-impute, at a fixed rank.
"""

from typing import NamedTuple

import numpy as np

from jointpls_engine.data.blocks import Fills, RawBlock
from jointpls_engine.data.principal import principal_scores
from jointpls_engine.data.views import CONSTANT, standardise
from jointpls_engine.linalg.algebra import Array, reciprocal
from jointpls_engine.linalg.passes import each, product

RANK = 5
ROUNDS = 8
_ROWS, _COLUMNS = (each.tolist() for each in np.tril_indices(RANK))


class LowRank(NamedTuple):
    """What a block's training samples teach about its missing cells."""

    means: Array  # (p,) of the observed cells
    spreads: Array  # (p,)
    loadings: Array  # (RANK, p), for standardised values
    ridge: float

    def fills(self, block: RawBlock) -> Fills:
        """For any samples, from their own observed cells alone."""
        scores = np.vstack([np.ones(block.samples), self.scores(block)[0]])
        return Fills(np.vstack([self.means, self.loadings * self.spreads])[None], scores[None])

    def scores(self, block: RawBlock) -> tuple[Array, Array]:
        """Each sample's scores (RANK, N), and how much of its sum of squares they explain."""
        scaled = self.loadings * reciprocal(self.spreads)
        sums = _observed(np.vstack([scaled * self.means, _pairs(self.loadings)]), block, axis=0)
        targets = product(scaled[None], block.values)[0] - sums[:RANK]
        scores = _solve(sums[RANK:], targets, self.ridge)
        return scores, np.sum(scores * (targets + self.ridge * scores), axis=0)


def low_rank_fills(block: RawBlock, weights: Array) -> Fills | None:
    """What each member imputes, learnt under its `weights` (B, N)."""
    if block.missing is None:
        return None
    fills = each(lambda own: learn_low_rank(block, own).fills(block), list(weights))
    return Fills(*map(np.concatenate, zip(*fills, strict=True)))


def learn_low_rank(block: RawBlock, weights: Array) -> LowRank:
    """From the samples with `weights` (N,)."""
    counts = _observed(weights[None], block, axis=1)[0]
    sums, raw = np.vstack(block.moments(weights[None], None))
    means = sums * reciprocal(counts)
    squares = raw - sums * means
    squares *= squares > CONSTANT * raw
    spreads = np.sqrt(squares * reciprocal(counts))

    samples, features, cells = weights.sum(), np.count_nonzero(spreads), counts[spreads > 0].sum()
    # Half the largest singular value that noise of unit variance would have in these cells.
    edge = (np.sqrt(samples) + np.sqrt(features)) * np.sqrt(cells / max(samples * features, 1)) / 2
    view = standardise([block], np.empty((block.samples, 0)), weights[None], scale=True)
    scores = principal_scores(view, RANK)[0] * max(samples * features, 1) ** 0.25
    noise = 1.0
    for _ in range(ROUNDS):
        ridge = max(edge * noise, 1e-6)
        sums = _observed(np.vstack([scores, _pairs(scores)]) * weights, block, axis=1)
        targets = product((scores * weights)[None], block.values.T)[0] - sums[:RANK] * means
        loadings = _solve(sums[RANK:], targets * reciprocal(spreads), ridge)
        model = LowRank(means, spreads, loadings, ridge)
        scores, explained = model.scores(block)
        free = max(cells - RANK * (samples + features), 1)
        noise = float(np.sqrt(np.clip((cells - weights @ explained) / free, 0.01, 1)))
    return model


def _observed(vectors: Array, block: RawBlock, *, axis: int) -> Array:
    """`vectors` summed over the observed cells, along the features (0) or the samples (1)."""
    totals = vectors.sum(axis=1, keepdims=True)
    if block.missing is None:
        return np.repeat(totals, block.values.shape[1 - axis], axis=1)
    return totals - product(vectors[None], block.missing.T if axis else block.missing)[0]


def _pairs(vectors: Array) -> Array:
    """The products that make the lower triangle of each column's outer product."""
    return vectors[_ROWS] * vectors[_COLUMNS]


def _solve(grams: Array, targets: Array, ridge: float) -> Array:
    """(grams + ridge) x = targets for every column at once, by Cholesky's method.

    LAPACK would spend far longer on calling each tiny system than on solving it.
    """
    lower, result = np.zeros((RANK, RANK, targets.shape[1])), targets.copy()
    for gram, row, column in zip(grams, _ROWS, _COLUMNS, strict=True):
        rest = gram - np.einsum("kn,kn->n", lower[row, :column], lower[column, :column])
        if row == column:
            lower[row, row] = np.sqrt(np.maximum(rest + ridge, ridge))
        else:
            lower[row, column] = rest / lower[column, column]
    for row in range(RANK):
        result[row] -= np.einsum("kn,kn->n", lower[row, :row], result[:row])
        result[row] /= lower[row, row]
    for row in reversed(range(RANK)):
        result[row] -= np.einsum("kn,kn->n", lower[row + 1 :, row], result[row + 1 :])
        result[row] /= lower[row, row]
    return result
