"""How well scores learnt on some samples predict a block in the others."""

from collections.abc import Sequence

import numpy as np

from engine.algebra import Array, orthonormal_basis, reciprocal
from engine.resampling import Folds
from engine.views import View


def explained_squares(block: View, filtered: View, scores: Array) -> Array:
    """What predicting `block` from `scores` (B, K, N) takes off each sample's sum of squares.

    The coefficients are learnt on `filtered`: the block without its orthogonal part.
    """
    basis = orthonormal_basis(scores, block.weights)
    coefficients = filtered.covariances(basis)
    overlap = coefficients @ coefficients.mT
    return np.sum(basis * (2 * block.scores(coefficients) - overlap @ basis), axis=1)


def relative_error(explained: Array, views: Sequence[View], folds: Folds) -> Array:
    """The held-out squared error (B,), as a share of the block's variance in training."""
    return 1 - folds.held_out_means(explained[:, None])[:, 0] * reciprocal(variance(views))


def variance(views: Sequence[View]) -> Array:
    """The sum (B,) of the features' variances, in a block that may be split by study."""
    samples = sum(view.weights.sum(axis=1) for view in views)
    return sum(view.squares.sum(axis=1) for view in views) * reciprocal(np.asarray(samples - 1))


def regress(columns: Array, scores: Array, weights: Array) -> Array:
    """`columns` (B, q, N) as predicted by each of `scores` (B, C, N) alone: (B, C, q, N)."""
    weighted = scores * weights[:, None]
    slopes = (weighted @ columns.mT) * reciprocal(np.vecdot(weighted, scores))[..., None]
    return slopes[..., None] * scores[:, :, None]


def units(views: Sequence[View]) -> tuple[Array, Array]:
    """The means and spreads (B, q, N) that turn a narrow block's standardised values back."""
    studies = [study for view in views for study in view.studies]
    sizes = [study.block.samples for study in studies]
    means = np.stack([study.means + study.block.offsets for study in studies], axis=2)
    spreads = np.stack([reciprocal(study.factors) for study in studies], axis=2)
    return np.repeat(means, sizes, axis=2), np.repeat(spreads, sizes, axis=2)
