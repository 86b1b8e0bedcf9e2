"""Principal component scores of one block."""

import numpy as np

from jointpls_engine.constants import MAX_GRAM_SAMPLES
from jointpls_engine.data.pairs import Pair
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import NEGLIGIBLE, Array, orthonormal_basis, reciprocal

POWER_STEPS = SPARSE_STEPS = 6
# A sparse score keeps this many times the root of the number of features.
KEPT_BY_ROOT = 3


def principal_scores(view: View, count: int) -> Array:
    """The leading scores (B, count, N), orthonormal under the weights; 0 past the block's rank.

    For a block that is large both ways they are approximate.
    """
    found = min(count, view.width)
    if min(view.samples, view.width) <= MAX_GRAM_SAMPLES:
        small = view.condensed()
        scores = small.scores(Pair.explicit(small, small).leading_y(found))
    else:
        scores = np.random.default_rng(0).standard_normal((1, found, view.samples))
        for _ in range(POWER_STEPS):
            scores = orthonormal_basis(view.scores(view.covariances(scores)), view.weights)
    scores = np.pad(scores, [(0, 0), (0, count - scores.shape[1]), (0, 0)])
    return orthonormal_basis(scores, view.weights)


def sparse_principal_scores(view: View, scores: Array) -> Array:
    """The principal `scores` (B, k, N) of a scaled block, each from the features that load most.

    A weak factor of few features is all but lost in a dense score. Soft-thresholded power steps
    recover it. Each score is of what the earlier ones leave, so the result is orthonormal too.
    """
    keep = min(int(KEPT_BY_ROOT * np.sqrt(view.width)), view.width - 1)
    for _ in range(SPARSE_STEPS):
        covariances = view.covariances(scores)
        left = view.squares[:, None] - np.cumsum(covariances**2, axis=1) + covariances**2
        scales = reciprocal(np.sqrt(np.where(left > NEGLIGIBLE * view.squares[:, None], left, 0)))
        correlations = covariances * scales
        cuts = np.partition(np.abs(correlations), -keep - 1)[..., -keep - 1, None]
        loadings = (correlations - correlations.clip(-cuts, cuts)) * scales
        scores = orthonormal_basis(view.scores(loadings), view.weights)
    return scores
