"""One study's fit as the matrices of a linear model, in a single further pass over each block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.linalg.passes import CACHED_CELLS, on_all_cores
from jointpls_engine.methods.fitting import Data, decompose
from jointpls_engine.methods.method import Hyperparameters, Orthogonal
from jointpls_engine.methods.o2pls import find_orthogonal
from jointpls_engine.methods.penalties import Direction
from jointpls_engine.methods.signs import largest_sign


class LinearBlock(NamedTuple):
    means: Array  # (p,), in the original units
    factors: Array  # (p,): what standardises the centred values
    loadings: Array  # (K, p): W or C
    kept: Mask  # (K, G), or (K, p) without groups
    rotations: Array  # (K, p): from standardised values to scores
    patterns: Array  # (K, p): the block's regression on the scores that it is deflated on
    orthogonal_loadings: Array  # (count, p)


class LinearModel(NamedTuple):
    """Y's scores are `Y rotations' - T overlap`, and its prediction is `T slopes`."""

    blocks: Sequence[LinearBlock]
    slopes: Array  # (K, q), for standardised Y
    overlap: Array  # (K, K): zero unless Y is deflated on T
    iterations: Indices  # (K,)
    converged: Mask  # (K,)


def fit_linear(blocks: Sequence[Array], params: Hyperparameters) -> LinearModel:
    """Fit two `blocks` (N, width), with NaN where missing. Raises as `fit` does."""
    if sum(block.size for block in blocks) <= CACHED_CELLS:
        # Starting threads, and planning to save a pass, would take longer than the passes.
        checked = [[RawBlock.of(block)] for block in blocks]
        return _fit_linear(Data(checked, covariates=np.empty((len(blocks[0]), 0))), params)
    with on_all_cores():
        return _fit_linear(Data.of(blocks), params)


def _fit_linear(data: Data, params: Hyperparameters) -> LinearModel:
    (pair,), components, (x_own, y_own) = decompose(data, params)
    t, u = (np.concatenate([each.scores[n][0][0] for each in components]) for n in range(2))
    to_x, to_y = zip(*(each.directions for each in components), strict=True)

    x = _linear_block(pair.x, to_x, t, x_own)
    filtered = pair.y.deflated(y_own.scores) if y_own.scores.size else pair.y
    slopes = filtered.covariances(_solver(t)[None])[0]
    if params.method.is_symmetric:
        if y_own.scores.size:
            # Only the first block's orthogonal part comes with its duals.
            swapped = find_orthogonal(pair.swapped(), len(t), params.orthogonal[::-1])
            y_own = y_own._replace(duals=swapped[0].duals)
        y, overlap = _linear_block(pair.y, to_y, u, y_own), np.zeros((len(t), len(t)))
    else:
        c, kept = _stacked(to_y)
        y = LinearBlock(*_standardisation(pair.y), c, kept, c.copy(), slopes, c[:0])
        overlap = np.triu(slopes @ c.T, 1)
    iterations = np.array([each.iterations.item() for each in components])
    converged = np.array([each.converged.item() for each in components])
    return LinearModel((x, y), slopes, overlap, iterations, converged)


def _linear_block(
    view: View, directions: Sequence[Direction], scores: Array, own: Orthogonal
) -> LinearBlock:
    """For a block that is deflated on its own scores. Its rotations are W (P'W)⁻¹."""
    (loadings, kept), joint = _stacked(directions), len(scores)
    every = np.concatenate([scores, own.scores[0]])
    products = view.covariances(np.concatenate([_solver(every), own.duals[0]])[None])[0]
    patterns, filters = products[: len(every)], products[len(every) :]
    spanning = np.concatenate([loadings, filters]) if filters.size else loadings
    rotations = np.linalg.inv(spanning @ patterns.T)[:joint] @ spanning
    if (orthogonal := patterns[joint:]).size:
        orthogonal = orthogonal * largest_sign(orthogonal)[:, None]
    means, factors = _standardisation(view)
    return LinearBlock(means, factors, loadings, kept, rotations, patterns[:joint], orthogonal)


def _stacked(directions: Sequence[Direction]) -> tuple[Array, Mask]:
    loadings = np.concatenate([each.loadings[0, 0] for each in directions])
    return loadings, np.concatenate([each.kept[0] for each in directions])


def _standardisation(view: View) -> tuple[Array, Array]:
    (study,) = view.studies
    return study.means[0] + study.raw.offsets, study.factors[0]


def _solver(scores: Array) -> Array:
    """What gives the coefficients of a regression on linearly independent `scores` (k, N)."""
    return np.linalg.inv(scores @ scores.T) @ scores
