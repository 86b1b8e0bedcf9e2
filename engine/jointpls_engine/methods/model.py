"""What is reported of one fit: loadings, scores, variance shares and VIP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.pairs import Pair, block_views
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, Mask, orthonormal_basis, reciprocal, unit
from jointpls_engine.methods.components import JointComponent
from jointpls_engine.methods.method import Orthogonal
from jointpls_engine.methods.penalties import Direction
from jointpls_engine.methods.signs import largest_sign


class Shares(NamedTuple):
    """Shares of a standardised block's sum of squares."""

    joint: float  # |T|² / |X|², as in OmicsPLS
    orthogonal: float
    explained: float  # by regression on its own joint scores
    predicted: float  # by regression on the other block's


@dataclass(frozen=True)
class BlockFit:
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
    orthogonal_duals: Array  # (count, N), or empty: see `Orthogonal`
    varies: Mask  # (p,): false for a constant feature, whose loadings are zero
    shares: Shares


@dataclass(frozen=True)
class Model:
    blocks: Sequence[BlockFit]
    objective: Array  # (K,): the covariance of t and u, by which starts can be ranked
    correlations: Array  # (K,): of t and u
    iterations: Indices  # (K,)
    converged: Mask  # (K,)


class _Regressions(NamedTuple):
    """One block's regressions on the scores, summed over studies."""

    shares: Shares
    orthogonal_loadings: Array
    redundancy: Array  # (K, S): squared correlations of its features with each foreign score


def describe(
    pairs: Sequence[Pair],
    components: Sequence[JointComponent],
    orthogonal: Sequence[Orthogonal],
    *,
    is_symmetric: bool,
) -> Model:
    """Describe a batch of one. `pairs` are the standardised blocks before any deflation."""
    by_study = [
        [np.hstack(study) for study in zip(*block, strict=True)]
        for block in zip(*(each.scores for each in components), strict=True)
    ]
    sides = pairs, [pair.swapped() for pair in pairs]
    fits = list(map(_regress, sides, by_study, by_study[::-1], (own.scores for own in orthogonal)))
    t, u = scores = [np.concatenate(own, axis=2)[0] for own in by_study]

    def part(block: int, views: Sequence[View]) -> BlockFit:
        own, other = fits[block], scores[1 - block]
        directions = (each.directions[block] for each in components)
        joined = Direction._make(np.hstack(arrays)[0] for arrays in zip(*directions, strict=True))
        spreads = np.sqrt(np.vecdot(other, other) * (other.shape[1] - 1))
        signs, shares = largest_sign(own.orthogonal_loadings)[:, None], own.shares
        if block and not is_symmetric:
            # Deflated on T, Y's own scores overlap, and |U|² could exceed |Y|².
            shares = shares._replace(joint=shares.predicted)
        return BlockFit(
            loadings=joined.loadings,
            scores=scores[block],
            associations=joined.covariances * reciprocal(spreads)[:, None, None],
            importance=joined.importance,
            kept=joined.kept,
            outer_importance=joined.outer_importance,
            outer_kept=joined.outer_kept,
            vip=_vip(joined.loadings, fits[1 - block].redundancy),
            orthogonal_loadings=own.orthogonal_loadings * signs,
            orthogonal_scores=orthogonal[block].scores[0] * signs,
            orthogonal_duals=orthogonal[block].duals[0],
            varies=np.any([view.squares[0] > 0 for view in views], axis=0),
            shares=shares,
        )

    return Model(
        blocks=[part(block, views) for block, views in enumerate(block_views(pairs))],
        objective=np.vecdot(t, u) / (t.shape[1] - 1),
        correlations=np.clip(np.vecdot(unit(t), unit(u)), -1, 1),
        iterations=np.hstack([each.iterations for each in components])[0],
        converged=np.hstack([each.converged for each in components])[0],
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
