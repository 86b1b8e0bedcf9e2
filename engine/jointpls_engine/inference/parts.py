"""For three blocks or more: the test of each component, and of each block's part in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import View
from jointpls_engine.inference.components import TestedComponents, held_out_p, next_dimension
from jointpls_engine.inference.dimensions import Principal, Remainder
from jointpls_engine.inference.scores import spikes
from jointpls_engine.inference.signals import FEWEST_SHARED, follows_p
from jointpls_engine.inference.strata import NullModel
from jointpls_engine.linalg.algebra import Array, Mask, orthonormal_basis, project_out
from jointpls_engine.methods.multiblock import consensus
from jointpls_engine.selection.resampling import SamplingDesign


class TestedParts(NamedTuple):
    components: (
        TestedComponents  # its scores are those that each block's own genes are tested against
    )
    p_values: Array  # (J, K): that a measured block takes no part


def among_blocks(
    views: Sequence[View], sampling: SamplingDesign, held_out: Array, dimensions: Array
) -> TestedParts:
    """Without an outcome: from `held_out` scores (J, K, N), and the shared signals' p-values.

    A block takes part if its score follows the others' on held-out samples. A component passes if
    two do, and the blocks share one more signal than have passed.
    """
    count, samples = held_out.shape[1:]
    p_values, parts = np.ones(count), np.ones((len(views), count))
    targets, resting = np.zeros_like(held_out), np.zeros((count, samples), bool)
    earlier = np.empty((len(views), 0, samples))
    for index in range(count):
        scores = np.array(
            [_left(*own) for own in zip(views, held_out[:, index], earlier, strict=True)]
        )
        members = scores.any(axis=1)
        for _ in range(2):  # The second time, without the noise of those that take no part.
            for block in np.flatnonzero(scores.any(axis=1)).tolist():
                others = scores[members & (np.arange(len(views)) != block), None, None]
                target = consensus(others, np.ones((1, samples)))[0, 0] * views[block].weights[0]
                parts[block, index], targets[block, index], found = _follows(
                    views[block], sampling, scores[block], target, earlier
                )
                resting[index] |= found
            passing = parts[:, index] <= SIGNIFICANCE
            if passing.sum() < 2 or np.array_equal(passing, members):
                break
            members = passing
        p_values[index] = max(np.sort(parts[:, index])[1], next_dimension(dimensions, p_values))
        if p_values[index] <= SIGNIFICANCE:
            resting[index] = False
            taken = scores * (parts[:, index, None] <= SIGNIFICANCE)
            earlier = np.concatenate([earlier, taken[:, None]], axis=1)
    tested = TestedComponents(p_values, list(targets), resting, np.zeros(count, bool))
    return TestedParts(tested, np.maximum(parts, p_values))


def outcome_parts(
    views: Sequence[View],
    sampling: SamplingDesign,
    tested: TestedComponents,
    principal: Sequence[Principal],
    genes: Sequence[Groups | None],
) -> TestedParts:
    """Whether each block follows the outcome's score, in the components as `tested`."""
    scores, parts = tested.scores[-1], np.ones((len(views), len(tested.p_values)))
    for block, view in enumerate(views):
        left = Remainder(view, [view], genes[block], principal[block], are_classes=False)
        for index in np.flatnonzero(tested.p_values <= SIGNIFICANCE):
            # A score of exactly 0 would pass for an unknown one.
            known = np.where(scores[index] == 0, 1e-300, scores[index])
            parts[block, index] = follows_p(left, known[None], sampling)
            left = left.without(scores[index, None])
    components = tested._replace(scores=[scores] * len(views))
    return TestedParts(components, np.maximum(parts, tested.p_values))


def known_null(view: View, sampling: SamplingDesign, scores: Array, known: Mask) -> NullModel:
    """The null model for `scores` (k, N), on those of the `view`'s samples that are `known`."""
    return NullModel.of(replace(view, weights=view.weights * known), sampling, scores)


def _left(view: View, score: Array, earlier: Array) -> Array:
    """A block's held-out `score` (N,), less its covariates and its `earlier` ones (k, N)."""
    basis = orthonormal_basis(np.hstack([view.basis, earlier[None]]), view.weights)
    return project_out(score[None, None], basis, view.weights)[0, 0] * view.weights[0]


def _follows(
    view: View, sampling: SamplingDesign, score: Array, target: Array, earlier: Array
) -> tuple[float, Array, Mask]:
    """The p-value; the target with its spikes clipped; and the spikes without which it fails."""
    if (known := target != 0).sum() < FEWEST_SHARED:
        return 1.0, target, np.zeros(known.size, bool)
    pair = np.array([score, target]) * known
    null = known_null(view, sampling, target[None], known)
    if earlier.size:
        null = null.given(consensus(earlier[:, None], np.ones((1, known.size)))[0])
    spiked, clipped = spikes(pair, known)
    found = spiked[0] | spiked[1]
    p = with_spikes = held_out_p(null, pair)
    if found.any():
        p = held_out_p(
            null.given(1.0 * (np.flatnonzero(found)[:, None] == np.arange(known.size))), pair
        )
    return p, clipped[1], found & (with_spikes <= SIGNIFICANCE < p)
