"""How well scores learnt on some samples predict a block in the others."""

from collections.abc import Sequence

import numpy as np

from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, orthonormal_basis, reciprocal
from jointpls_engine.selection.resampling import Folds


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


def slopes(view: View, scores: Array) -> Array:
    """Of a block's features on each of `scores` (B, C, N) alone: (B, C, p)."""
    squares = np.vecdot(scores * view.weights[:, None], scores)
    return view.covariances(scores) * reciprocal(squares)[..., None]


def units(views: Sequence[View], samples: Indices) -> tuple[Array, Array]:
    """The means and spreads (B, q, n) that turn standardised values of `samples` (B, n) back."""
    studies = [study for view in views for study in view.studies]
    own = np.repeat(np.arange(len(studies)), [study.block.samples for study in studies])[samples]
    means = np.stack([study.means + study.block.offsets for study in studies], axis=2)
    spreads = np.stack([reciprocal(study.factors) for study in studies], axis=2)
    return at_samples(means, own), at_samples(spreads, own)


def at_samples(values: Array, samples: Indices) -> Array:
    """(B, k, N) -> (B, k, n), for each member's own `samples` (B, n)."""
    return np.take_along_axis(values, samples[:, None], axis=2)
