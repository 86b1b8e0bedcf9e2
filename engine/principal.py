"""Principal component scores of one block."""

import numpy as np

from engine.algebra import Array, orthonormal_basis
from engine.pairs import MAX_GRAM_SAMPLES, Pair
from engine.views import View

POWER_STEPS = 6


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
