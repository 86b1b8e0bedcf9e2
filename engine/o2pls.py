"""The O2PLS family: o2pls, so2pls and go2pls (Gu et al. 2021), in OmicsPLS's variant."""

from collections.abc import Iterator, Sequence

import numpy as np

from engine.algebra import NEGLIGIBLE, Array, lengths, orthonormal_basis, project_out, unit
from engine.components import Component, Direction, Solution, alternate
from engine.pairs import Pair
from engine.shrinkage import Penalty
from engine.views import View


def orthogonal_scores(pair: Pair, joint: int, x_count: int, y_count: int) -> tuple[Array, Array]:
    """What varies in X and in Y but not in the other, as scores (B, count, N); 0 past its rank."""
    if not x_count and not y_count:
        none = np.empty((len(pair.x.weights), 0, pair.x.samples))
        return none, none
    small = pair.compact or pair
    w, c = small.leading(joint + max(x_count, y_count))
    return _specific_scores(small.x, w, x_count), _specific_scores(small.y, c, y_count)


def o2pls_components(
    filtered: Pair, penalties: Sequence[tuple[Penalty, Penalty]]
) -> Iterator[Component]:
    """One joint component per pair of X and Y penalties, from blocks without orthogonal parts.

    Where no penalty shrinks anything, the components are the singular pairs of X'Y.
    """
    w, c = filtered.leading(len(penalties))
    if not any(x.shrinks(w.shape[2]) or y.shrinks(c.shape[2]) for x, y in penalties):
        towards_x, towards_y = filtered.towards_x(c), filtered.towards_y(w)
        for index, (x_penalty, y_penalty) in enumerate(penalties):
            x = Direction.shrunk_from(towards_x[:, index, None], x_penalty)
            y = Direction.shrunk_from(towards_y[:, index, None], y_penalty)
            exact = Solution(x, y, np.ones(len(w), dtype=np.intp), np.ones(len(w), dtype=bool))
            yield Component.scored(exact, [filtered])
        return

    pair, earlier = Pair(filtered.x, filtered.y, filtered.cross), list[Component]()
    for index, (x_penalty, y_penalty) in enumerate(penalties):
        if earlier:
            pair = pair.deflated(earlier[-1].x_scores[0], earlier[-1].y_scores[0])
        # Y is updated first. The problem has local optima, and the order decides which is reached.
        swapped = alternate([pair.swapped()], w[:, index, None], y_penalty, x_penalty)
        x = _orthogonal_to(swapped.y, [component.x for component in earlier])
        y = _orthogonal_to(swapped.x, [component.y for component in earlier])
        earlier.append(Component.scored(swapped._replace(x=x, y=y), [pair]))
        yield earlier[-1]


def _specific_scores(view: View, joint_weights: Array, count: int) -> Array:
    """X times the leading left singular vectors of (X - T W')'T."""
    if not count:
        return np.empty((len(view.weights), 0, view.samples))
    covariances = view.covariances(view.scores(joint_weights))
    outside = covariances - (covariances @ joint_weights.mT) @ joint_weights
    vectors, values, _ = np.linalg.svd(outside.mT, full_matrices=False)
    real = values > 1e-12 * lengths(covariances).max(axis=1, keepdims=True)
    return view.scores((vectors.mT * real[..., None])[:, :count])


def _orthogonal_to(direction: Direction, earlier: Sequence[Direction]) -> Direction:
    """Remove the earlier weights' span on the selected features alone, so that zeros stay zero.

    Where that would leave nothing, the weights stay as they are.
    """
    if not earlier:
        return direction
    weights = direction.weights
    support = 1.0 * (weights[:, 0] != 0)
    span = np.concatenate([other.weights for other in earlier], axis=1) * support[:, None]
    residual = project_out(weights, orthonormal_basis(span, support), support)
    # A feature shared alone with an earlier component cancels, but for rounding.
    residual[np.abs(residual) <= 1e-13 * np.abs(weights)] = 0
    survives = lengths(residual)[..., None] > NEGLIGIBLE
    return direction._replace(weights=np.where(survives, unit(residual), weights))
