"""What is reported of one fit: loadings, scores, variance shares and VIP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.pairs import Pair
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, Mask, orthonormal_basis, reciprocal, unit
from jointpls_engine.methods.components import Component
from jointpls_engine.methods.o2pls import Orthogonal
from jointpls_engine.methods.shrinkage import Direction
from jointpls_engine.methods.signs import largest_sign


class Shares(NamedTuple):
    """Shares of a standardised block's sum of squares."""

    joint: float  # |T|² / |X|², as in OmicsPLS
    orthogonal: float
    explained: float  # by regression on its own joint scores
    predicted: float  # by regression on the other block's


@dataclass(frozen=True)
class Side:
    """One block of a model with K components. S is 1 unless each study has its own loadings."""

    loadings: Array  # (K, S, p): W or C
    scores: Array  # (K, N)
    associations: Array  # (K, S, p): unshrunk covariance with the other block's standardised score
    importance: Array  # (K, G), or (K, p) without groups
    kept: Mask  # like importance
    outer_importance: Array  # (K, H): of the groups of groups, innermost level first
    outer_kept: Mask
    vip: Array  # (K, p), over the components up to each
    orthogonal_loadings: Array  # (count, p)
    orthogonal_scores: Array  # (count, N)
    varies: Mask  # (p,): false for a constant feature, whose loadings are zero
    shares: Shares


@dataclass(frozen=True)
class Model:
    x: Side
    y: Side
    correlations: Array  # (K,): of t and u
    iterations: Indices  # (K,)
    converged: Mask  # (K,)
    pairs: Sequence[Pair]  # what it was fitted on
    orthogonal: Orthogonal


class _Regressions(NamedTuple):
    """One block's regressions on the scores, summed over studies."""

    shares: Shares
    orthogonal_loadings: Array
    redundancy: Array  # (K, S): squared correlations of its features with each foreign score


def describe(
    pairs: Sequence[Pair],
    components: Sequence[Component],
    orthogonal: Orthogonal,
    *,
    y_follows_x: bool,
) -> Model:
    """Describe a batch of one. `pairs` are the standardised blocks before any deflation."""
    x_orthogonal, y_orthogonal, _ = orthogonal
    t = [np.hstack(study) for study in zip(*(each.x_scores for each in components), strict=True)]
    u = [np.hstack(study) for study in zip(*(each.y_scores for each in components), strict=True)]
    x_views, y_views = [pair.x for pair in pairs], [pair.y for pair in pairs]
    x_fit = _regress(pairs, t, u, x_orthogonal)
    y_fit = _regress([pair.swapped() for pair in pairs], u, t, y_orthogonal)
    if y_follows_x:
        # Deflated on T, Y's own scores overlap, and |U|² could exceed |Y|².
        y_fit = y_fit._replace(shares=y_fit.shares._replace(joint=y_fit.shares.predicted))
    x_scores, y_scores = np.concatenate(t, axis=2)[0], np.concatenate(u, axis=2)[0]

    def side(
        views: Sequence[View],
        directions: Sequence[Direction],
        scores: tuple[Array, Array],
        fits: tuple[_Regressions, _Regressions],
        orthogonal: Array,
    ) -> Side:
        (own_scores, other_scores), (own_fit, other_fit) = scores, fits
        joined = Direction(*(np.hstack(arrays)[0] for arrays in zip(*directions, strict=True)))
        loadings, covariances = joined[:2]
        spreads = np.sqrt(np.vecdot(other_scores, other_scores) * (other_scores.shape[1] - 1))
        signs = largest_sign(own_fit.orthogonal_loadings)[:, None]
        return Side(
            loadings=loadings,
            scores=own_scores,
            associations=covariances * reciprocal(spreads)[:, None, None],
            importance=joined.levels,
            kept=joined.kept,
            outer_importance=joined.outer_levels,
            outer_kept=joined.outer_kept,
            vip=_vip(loadings, other_fit.redundancy),
            orthogonal_loadings=own_fit.orthogonal_loadings * signs,
            orthogonal_scores=orthogonal[0] * signs,
            varies=np.any([view.squares[0] > 0 for view in views], axis=0),
            shares=own_fit.shares,
        )

    x_directions, y_directions = [each.x for each in components], [each.y for each in components]
    return Model(
        x=side(x_views, x_directions, (x_scores, y_scores), (x_fit, y_fit), x_orthogonal),
        y=side(y_views, y_directions, (y_scores, x_scores), (y_fit, x_fit), y_orthogonal),
        correlations=np.clip(np.vecdot(unit(x_scores), unit(y_scores)), -1, 1),
        iterations=np.hstack([each.iterations for each in components])[0],
        converged=np.hstack([each.converged for each in components])[0],
        pairs=pairs,
        orthogonal=orthogonal,
    )


def _regress(
    pairs: Sequence[Pair], own: Sequence[Array], other: Sequence[Array], orthogonal: Array
) -> _Regressions:
    """Regress X on its own, the other block's and its orthogonal scores, in one pass."""
    sums, redundancy, loadings = np.zeros(4), [], np.empty((0, pairs[0].x.width))
    for pair, own_scores, other_scores in zip(pairs, own, other, strict=True):
        view, count = pair.x, own_scores.shape[1]
        sets = [own_scores, other_scores] + ([orthogonal] if orthogonal.size else [])
        bases = [orthonormal_basis(scores, view.weights) for scores in sets]
        products = pair.x_covariances(np.hstack(bases))[0]
        explained, predicted, removed = np.split(np.vecdot(products, products), [count, 2 * count])
        sums += np.sum(own_scores**2), removed.sum(), explained.sum(), predicted.sum()
        with_other = (unit(other_scores) @ bases[1].mT)[0] @ products[count : 2 * count]
        redundancy.append(np.square(with_other) @ reciprocal(view.squares[0]))
        if orthogonal.size:
            loadings = np.linalg.pinv((bases[2] @ orthogonal.mT)[0]) @ products[2 * count :]
    total = sum(pair.x.squares.sum() for pair in pairs)
    return _Regressions(Shares(*(sums / total).tolist()), loadings, np.stack(redundancy, axis=1))


def _vip(loadings: Array, redundancy: Array) -> Array:
    """Variable importance in projection (Tenenhaus 1998). Its mean square is 1."""
    credit = np.einsum("ks,ksp,ksp->kp", redundancy, loadings, loadings)
    for index in range(1, len(credit)):
        credit[index] += credit[index - 1]
    return np.sqrt(credit * (loadings.shape[2] * reciprocal(credit.sum(axis=1, keepdims=True))))
