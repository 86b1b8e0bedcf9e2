"""One prediction from whichever blocks a sample has.

Each block predicts the outcome on its own. How far each is believed is learnt on held-out samples
(stacking; Wolpert 1992), since on its own samples a wide block of noise would look best. Classes
are then told apart by a linear discriminant: regression alone hides a class between two others.
"""

from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, Mask, reciprocal

# Blocks are taken to overlap this much less than they seem to, which evens out their weights.
EVENING = 0.1
# The discriminant's covariance moves this far towards a sphere.
SHRINKAGE = 0.1
# With more, the discriminant's covariance cannot be learnt, and the largest prediction decides.
MOST_CLASSES = 50
ROUNDS = 200


class Rule(NamedTuple):
    """Prediction = `(baseline + weights @ parts) @ matrix + offsets`; for classes, its log odds."""

    weights: Array  # (J,)
    matrix: Array  # (q, q)
    offsets: Array  # (q,)


class Blend(NamedTuple):
    """Moments of the blocks' held-out predictions, each over the samples that have its blocks."""

    products: Array  # (J, J): of their standardised predictions
    agreement: Array  # (J,): of those with the standardised outcome
    # For a discriminant, else empty. The baseline of studies and covariates comes first.
    class_means: Array  # (1 + J, q, q)
    covariances: Array  # (1 + J, 1 + J, q, q), within the classes
    priors: Array  # (q,)

    @classmethod
    def of(cls, parts: Array, present: Array, outcome: Array) -> Self:
        """From standardised `parts` (J, q, n) and `outcome` (q, n), where `present` (J, n)."""
        flat = parts.reshape(len(parts), -1)
        products = flat @ flat.T * reciprocal(present @ present.T)
        agreement = flat @ outcome.ravel() * reciprocal(present.sum(axis=1))
        return cls(products, agreement, *np.empty((3, 0)))

    def discriminating(
        self, baseline: Array, parts: Array, present: Array, classes: Indices
    ) -> Self:
        """With a discriminant, from `baseline` (q, n) and `parts` (J, q, n) as class shares."""
        if len(baseline) > MOST_CLASSES:
            return self
        values, has = (
            np.vstack([baseline[None], parts]),
            np.vstack([np.ones(classes.size), present]),
        )
        belongs = 1.0 * (classes == np.arange(len(baseline))[:, None])
        counts = has @ belongs.T
        means = belongs @ values.mT * reciprocal(counts)[..., None]
        flat = ((values - means[:, classes].mT) * has[:, None]).reshape(-1, classes.size)
        products = (flat @ flat.T).reshape(*values.shape[:2], *values.shape[:2]).swapaxes(1, 2)
        covariances = products * reciprocal(has @ has.T)[..., None, None]
        return self._replace(
            class_means=means, covariances=covariances, priors=belongs.mean(axis=1)
        )

    def weights(self, has: Mask) -> Array:
        """(J,) for a sample that `has` these blocks: least squares without negative weights."""
        if self.priors.size:  # A block that never saw a class would put it among the others.
            saw_all = np.all(self.class_means[1:, self.priors > 0].any(axis=2), axis=1)
            has = has & saw_all if (has & saw_all).any() else has
        squares = np.diag(self.products)
        products = (1 - EVENING) * self.products + EVENING * np.diag(squares)
        weights = np.zeros(has.size)
        for _ in range(ROUNDS):
            before = weights.copy()
            for block in np.flatnonzero(has & (squares > 0)):
                step = (self.agreement[block] - products[block] @ weights) / squares[block]
                # Pairs rest on different samples, so the products need not bound the weights.
                weights[block] = min(max(weights[block] + step, 0), 2)
            if np.abs(weights - before).max() < 1e-9:
                break
        return weights

    def rule(self, has: Mask, width: int) -> Rule:
        """For a sample that `has` these blocks (J,), and an outcome of `width` columns."""
        weights = self.weights(has)
        if not self.priors.size:
            return Rule(weights, np.eye(width), np.zeros(width))
        every = np.append(1, weights)
        means = np.tensordot(every, self.class_means, 1)
        values, vectors = np.linalg.eigh(np.einsum("j,l,jlab->ab", every, every, self.covariances))
        values = values.clip(0)
        values = (1 - SHRINKAGE) * values + SHRINKAGE * values.sum() / (width - 1) + 1e-9
        centre = self.priors @ means
        matrix = vectors / values @ vectors.T @ (means - centre).T
        offsets = np.log(self.priors.clip(1e-9)) - np.vecdot((means + centre) / 2, matrix.T)
        return Rule(weights, matrix, offsets)

    def predict(self, baseline: Array, parts: Array, present: Mask) -> Array:
        """(n, q), from `baseline` (n, q) and the `parts` (J, n, q) that are `present` (J, n).

        With a discriminant these are the classes' probabilities.
        """
        result = np.empty(baseline.shape)
        patterns, kinds = np.unique(present, axis=1, return_inverse=True)
        for kind, has in enumerate(patterns.T):
            rule, rows = self.rule(has, baseline.shape[1]), kinds.ravel() == kind
            blended = baseline[rows] + np.tensordot(rule.weights, parts[:, rows], 1)
            result[rows] = blended @ rule.matrix + rule.offsets
        if not self.priors.size:
            return result
        odds = np.exp(result - result.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
