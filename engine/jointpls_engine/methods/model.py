"""What is reported of one fit: loadings, scores, variance shares and VIP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.pairs import Pair, block_views
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import (
    Array,
    Indices,
    Mask,
    orthonormal_basis,
    project_out,
    reciprocal,
    unit,
)
from jointpls_engine.methods.components import JointComponent
from jointpls_engine.methods.method import Orthogonal
from jointpls_engine.methods.multiblock import of_the_others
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
    scores: Array  # (K, N), with 0 where a sample lacks the block
    other_side: Array  # (K, N): the scores that these follow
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
    explained: Array  # (K,): what each component adds to `shares.explained`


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
    explained: Array  # (K,)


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
        joined = _joined(components, block)
        spreads = np.sqrt(np.vecdot(other, other) * (other.shape[1] - 1))
        if block and not is_symmetric:
            # Deflated on T, Y's own scores overlap, and |U|² could exceed |Y|².
            own = own._replace(shares=own.shares._replace(joint=own.shares.predicted))
        associations = joined.covariances * reciprocal(spreads)[:, None, None]
        credit = fits[1 - block].redundancy
        return _part(
            joined, (scores[block], other), associations, own, credit, orthogonal[block], views
        )

    return Model(
        blocks=[part(block, views) for block, views in enumerate(block_views(pairs))],
        objective=np.vecdot(t, u) / (t.shape[1] - 1),
        correlations=np.clip(np.vecdot(unit(t), unit(u)), -1, 1),
        iterations=np.hstack([each.iterations for each in components])[0],
        converged=np.hstack([each.converged for each in components])[0],
    )


def describe_blocks(
    views: Sequence[View],
    components: Sequence[JointComponent],
    orthogonal: Sequence[Orthogonal],
    link: float | None,
) -> Model:
    """`describe` for three blocks or more. With a `link`, the last is an outcome.

    A block's other side is then the outcome's scores, and else the consensus of the other blocks'.
    """
    scores = np.concatenate([[own for (own,) in each.scores] for each in components], axis=2)
    others = of_the_others(scores, np.ones((1, scores.shape[3])))
    links = 1 - np.eye(len(views))
    if link is not None:
        others[:-1] = scores[-1] * (scores[:-1] != 0)
        links[:-1, :-1] *= link
    blocks, correlations = [], []
    for block, (view, own, other) in enumerate(zip(views, scores, others, strict=True)):
        other = project_out(other, view.basis, view.weights) * (other != 0)
        fit = _regress([Pair(view, view)], [own], [other], orthogonal[block].scores)
        if link is not None and block == len(views) - 1:
            fit = fit._replace(shares=fit.shares._replace(joint=fit.shares.predicted))
        correlations.append(np.vecdot(unit(own * (other != 0)), unit(other))[0])
        associations = view.covariances(unit(other))[0, :, None] / np.sqrt(view.weights.sum() - 1)
        credit = np.square(correlations[-1])[:, None]
        joined = _joined(components, block)
        blocks.append(
            _part(joined, (own[0], other[0]), associations, fit, credit, orthogonal[block], [view])
        )
    measured = np.array(correlations[: None if link is None else -1])
    return Model(
        blocks,
        objective=np.einsum("jl,jkn,lkn->k", links, scores[:, 0], scores[:, 0])
        / (2 * (scores.shape[3] - 1)),
        correlations=np.clip(
            measured.sum(axis=0) / np.count_nonzero(measured, axis=0).clip(1), -1, 1
        ),
        iterations=np.hstack([each.iterations for each in components])[0],
        converged=np.hstack([each.converged for each in components])[0],
    )


def _joined(components: Sequence[JointComponent], block: int) -> Direction:
    directions = (each.directions[block] for each in components)
    return Direction._make(np.hstack(arrays)[0] for arrays in zip(*directions, strict=True))


def _part(
    joined: Direction,
    scores: tuple[Array, Array],
    associations: Array,
    fit: _Regressions,
    credit: Array,
    orthogonal: Orthogonal,
    views: Sequence[View],
) -> BlockFit:
    """`credit` (K, S) is what each component counts for in the VIP."""
    signs = largest_sign(fit.orthogonal_loadings)[:, None]
    return BlockFit(
        loadings=joined.loadings,
        scores=scores[0],
        other_side=scores[1],
        associations=associations,
        importance=joined.importance,
        kept=joined.kept,
        outer_importance=joined.outer_importance,
        outer_kept=joined.outer_kept,
        vip=_vip(joined.loadings, credit),
        orthogonal_loadings=fit.orthogonal_loadings * signs,
        orthogonal_scores=orthogonal.scores[0] * signs,
        orthogonal_duals=orthogonal.duals[0],
        varies=np.any([view.squares[0] > 0 for view in views], axis=0),
        shares=fit.shares,
        explained=fit.explained,
    )


def _regress(
    pairs: Sequence[Pair], own: Sequence[Array], other: Sequence[Array], orthogonal: Array
) -> _Regressions:
    """Regress X on its own, the other block's and its orthogonal scores, in one pass."""
    sums, redundancy, loadings = np.zeros(4), [], np.empty((0, pairs[0].x.width))
    gains = np.zeros(own[0].shape[1])
    for pair, own_scores, other_scores in zip(pairs, own, other, strict=True):
        view, count = pair.x, own_scores.shape[1]
        sets = [own_scores, other_scores] + ([orthogonal] if orthogonal.size else [])
        bases = [orthonormal_basis(scores, view.weights) for scores in sets]
        products = pair.x_covariances(np.hstack(bases))[0]
        explained, predicted, removed = np.split(np.vecdot(products, products), [count, 2 * count])
        sums += np.sum(own_scores**2), removed.sum(), explained.sum(), predicted.sum()
        gains += explained
        with_other = (unit(other_scores) @ bases[1].mT)[0] @ products[count : 2 * count]
        redundancy.append(np.square(with_other) @ reciprocal(view.squares[0]))
        if orthogonal.size:
            loadings = np.linalg.pinv((bases[2] @ orthogonal.mT)[0]) @ products[2 * count :]
    total = sum(pair.x.squares.sum() for pair in pairs)
    shares = Shares(*(sums / total).tolist())
    return _Regressions(shares, loadings, np.stack(redundancy, axis=1), gains / total)


def _vip(loadings: Array, redundancy: Array) -> Array:
    """Variable importance in projection (Tenenhaus 1998). Its mean square is 1."""
    credit = np.einsum("ks,ksp,ksp->kp", redundancy, loadings, loadings)
    for index in range(1, len(credit)):
        credit[index] += credit[index - 1]
    return np.sqrt(credit * (loadings.shape[2] * reciprocal(credit.sum(axis=1, keepdims=True))))
