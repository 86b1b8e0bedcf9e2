"""One model fitted again to folds or resamples, with the components matched to the full fit's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from jointpls_engine.data.pairs import held_cells
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.linalg.passes import batch_room, chunks, each
from jointpls_engine.methods.components import ROUGH, JointComponent
from jointpls_engine.methods.fitting import Data, fit_members
from jointpls_engine.methods.method import Hyperparameters, Orthogonal
from jointpls_engine.methods.penalties import Penalty

WORTH_A_PASS = 10

Digest = TypeVar("Digest")


class Refits(NamedTuple):
    members: slice
    views: Sequence[Sequence[View]]  # by block, then by study with loadings of its own
    orthogonal: Sequence[Orthogonal]
    components: Sequence[JointComponent]
    places: tuple[Indices, Indices]  # index (B, K, …) into the order of the full fit
    signs: Array  # (B, K, S), in that order


def refit(
    data: Data,
    params: Hyperparameters,
    weights: Array,
    loadings: Sequence[Array],
    digest: Callable[[Refits], Digest],
) -> list[Digest]:
    """`digest` each batch of fits under `weights` (B, N).

    `loadings` (K, S, width) are the full fit's, for each block.
    """

    def batch(members: slice) -> Digest:
        views, (orthogonal, found) = fit_members(data, weights[members], params, ROUGH)
        components = list(found)
        order, signs = _match(components, loadings)
        places = np.arange(len(order))[:, None], order
        return digest(Refits(members, views, orthogonal, components, places, signs))

    return each(batch, _batches(data, params, len(weights)))


def _batches(data: Data, params: Hyperparameters, count: int) -> list[slice]:
    """Runs of `count` fits that can share their passes within a bounded memory."""
    widths, width = data.widths, sum(data.widths)
    studies = len(data.study_sizes) if params.per_study else 1
    components = len(params.penalties)
    cells = 4 * components * (studies * width + data.samples)
    cells += (
        4 * width * (1 if params.starts else len(widths))
        if data.is_multiblock
        else held_cells(data.samples, *widths)
    )
    cells += 8 * components * sum(map(Penalty.extra_memberships, params.penalties[0], widths))
    cells += 6 * len(data.study_sizes) * (data.covariates.shape[1] + 1) * data.samples
    # Two batches at least, for a second thread, unless the passes that they share would be thin.
    room = batch_room(data.samples * width)
    return chunks(count, cells, min(room, cells * max(-(-count // 2), WORTH_A_PASS)))


def _match(
    components: Sequence[JointComponent], loadings: Sequence[Array]
) -> tuple[Indices, Array]:
    """For each component of the full fit, its place (B, K) in the resample, and signs (B, K, S).

    The most similar pair is matched first.
    """
    # (B, resampled, full, S): the cosines of the blocks' loadings, added.
    cosines = sum(
        np.stack([np.vecdot(own.directions[block].loadings, full) for own in components], axis=1)
        for block, full in enumerate(loadings)
    )
    assert isinstance(cosines, np.ndarray)
    similarity = np.abs(cosines).sum(axis=3)
    batch, count = similarity.shape[:2]
    members, order = np.arange(batch), np.empty((batch, count), dtype=np.intp)
    for _ in range(count):
        resampled, full = np.divmod(similarity.reshape(batch, -1).argmax(axis=1), count)
        order[members, full] = resampled
        similarity[members, resampled] = similarity[members, :, full] = -1
    return order, np.where(cosines[members[:, None], order, np.arange(count)] < 0, -1.0, 1.0)
