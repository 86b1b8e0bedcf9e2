"""Where a sparse component starts.

The papers start from the leading pair of X'Y, which a strong factor of one block can own although
it is unrelated to the other. A sparse start comes from scores that are known to be related.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.data.pairs import Pair, block_views
from jointpls_engine.data.views import View, runs
from jointpls_engine.linalg.algebra import Array, Indices, project_out, reciprocal, unit

# Loadings predict best with a milder cut than a list of findings needs.
FALSE_SHARE = 0.2
# Loadings that add less than this share to the others' span add nothing.
DISTINCT = 1e-6


class Starts(NamedTuple):
    """Related scores (k, N) for each block. The first k components start from them."""

    scores: Sequence[Array]

    @property
    def dimensions(self) -> int:
        return len(self.scores[0])

    def leading(self, pairs: Sequence[Pair], groups: Sequence[Groups | None]) -> list[Array]:
        """Loadings (B, 1, S, width) for each block, given a pair for each study that has its own.

        They are the leading pair of what is left of X'Y, among those that follow these scores.
        """
        parts, spans, scores = runs([pair.x.samples for pair in pairs]), [], []
        for views, targets, own in zip(block_views(pairs), self.scores[::-1], groups, strict=True):
            sparse, dense = supported_loadings(views, [targets[None, :, run] for run in parts], own)
            loadings = np.where(sparse.any(axis=(1, 2, 3), keepdims=True), sparse, unit(dense))
            flat = loadings.reshape(*loadings.shape[:2], -1)
            values, vectors = np.linalg.eigh(flat @ flat.mT)
            whitening = vectors.mT * reciprocal(np.sqrt(values * (values > DISTINCT)))[..., None]
            spans.append((whitening, flat, loadings.shape[3]))
            by_study = [view.scores(loadings[:, :, study]) for study, view in enumerate(views)]
            scores.append(whitening @ np.dstack(by_study))
        left, _, right = np.linalg.svd(
            scores[0] * np.hstack([pair.x.weights for pair in pairs])[:, None] @ scores[1].mT
        )
        return [
            unit((mixture[:, :1] @ whitening @ flat).reshape(len(flat), 1, -1, width))
            for mixture, (whitening, flat, width) in zip((left.mT, right), spans, strict=True)
        ]


def supported_loadings(
    views: Sequence[View], scores: Sequence[Array], groups: Groups | None
) -> tuple[Array, Array]:
    """Loadings (B, k, S, p) for the features that follow `scores`, and their unshrunk covariances.

    There is a view and its `scores` (B, k, n) for each study with loadings of its own. Nothing is
    tuned: Benjamini and Hochberg's cut is taken off by the non-negative garrote, for features and
    for `groups`. The loadings have length 1 in each study, or are zero if nothing passes.
    """
    covariances = np.stack([view.covariances(t) for view, t in zip(views, scores, strict=True)], 2)
    statistics = chi_squares(views, scores, covariances)
    factors = _garrote(chi_square_deviates(statistics, np.array(len(views))))
    if groups is not None:
        sums = groups.sums(groups.gather(statistics))
        by_group = _garrote(chi_square_deviates(sums, groups.sizes * len(views)))
        problem, group = np.divmod(np.flatnonzero(by_group), len(groups))
        owners, members = groups.expand(group)
        places = problem[owners] * factors.shape[2] + members
        np.maximum.at(factors.ravel(), places, by_group[by_group > 0][owners])
    return unit(covariances * factors[:, :, None]), covariances


def supported_score(views: Sequence[View], score: Array, groups: Groups | None) -> Array:
    """A batch of one's score (N,) from the features that follow `score`; zero if none does."""
    parts = [score[None, None, run] for run in runs([view.samples for view in views])]
    loadings, _ = supported_loadings(views, parts, groups)
    scores = [view.scores(loadings[:, :, n])[0] * view.weights for n, view in enumerate(views)]
    return np.hstack(scores)[0]


def sparse_or_dense(sparse: Array, dense: Array) -> Array:
    """Loadings (B, k, S, p) of length 1: the `sparse` ones, wherever there are any."""
    return np.where(sparse.any(axis=(2, 3), keepdims=True), sparse, unit(dense))


def chi_squares(views: Sequence[View], scores: Sequence[Array], covariances: Array) -> Array:
    """(B, k, p): the number of samples times each squared correlation, summed over the studies."""
    total = np.zeros(covariances[:, :, 0].shape)
    for study, (view, own) in enumerate(zip(views, scores, strict=True)):
        residuals = project_out(own, view.basis, view.weights)
        shares = view.weights * reciprocal(view.weights.sum(axis=1, keepdims=True))
        variances = np.vecdot(residuals**2, shares[:, None])
        scales = reciprocal(view.squares)[:, None] * reciprocal(variances)[..., None]
        total += np.square(covariances[:, :, study]) * scales
    return total


def chi_square_deviates(statistics: Array, degrees: Indices) -> Array:
    """Wilson and Hilferty's: the cube root of a chi-square is nearly normal."""
    variances = 2 / (9 * degrees)
    return (np.cbrt(statistics / degrees) - 1 + variances) / np.sqrt(variances)


def _garrote(deviates: Array) -> Array:
    bars = _bars(deviates.shape[2])
    passing = np.sort(deviates) > bars
    cuts = np.where(passing.any(axis=2), bars[passing.argmax(axis=2)], np.inf)[..., None]
    return (1 - np.square(cuts / deviates.clip(bars[0]))).clip(0)


@lru_cache(maxsize=8)
def _bars(count: int) -> Array:
    """What each of `count` sorted deviates must reach."""
    from scipy.special import ndtri

    return -ndtri(FALSE_SHARE * np.arange(count, 0, -1) / count)
