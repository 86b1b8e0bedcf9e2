"""A permutation test of whether X and Y are related at all.

It uses nothing that was tuned, so tuning on the same data cannot bias it. A fixed set of
statistics covers signals from one feature to all of them: how much of each block's features
the other's principal scores explain, summed over the top 1, 10, 100, … features or groups, and the
canonical correlation of the two sets of scores. The largest standardised one is the statistic.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.data.principal import principal_scores
from jointpls_engine.data.views import View, runs
from jointpls_engine.inference.shuffles import Shuffler
from jointpls_engine.linalg.algebra import Array, reciprocal
from jointpls_engine.linalg.passes import batch_room, chunks, each, on_all_cores
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.selection.resampling import Permutations

# How many principal scores of the other block a statistic uses.
RANKS = (1, 3, 10)


class PermutationTest(NamedTuple):
    statistics: Array  # the observed one first
    p_value: float


@on_all_cores()
def permutation_scores(data: Data, params: Hyperparameters) -> list[Array]:
    """Each block's principal scores (rank, N), learnt from that block alone."""

    def scores(view: View) -> Array:
        # Scores that filled the sample space would explain everything under any permutation.
        count = min(RANKS[-1], max(1, view.free_samples // 3))
        return np.pad(principal_scores(view, count)[0], [(0, RANKS[-1] - count), (0, 0)])

    blocks = data.views(np.ones((1, data.samples)), params)
    return [np.hstack([scores(view) for view in views]) for views in blocks]


@on_all_cores()
def permutation_statistics(
    data: Data, params: Hyperparameters, scores: Sequence[Array], draws: Permutations
) -> Array:
    """The test statistics (B, m) under each of `draws`, given the `permutation_scores`."""
    x_views, y_views = data.views(np.ones((1, data.samples)), params)
    x_scores, y_scores = (own[: max(1, own.any(axis=1).sum())] for own in scores)
    x_groups, y_groups = params.groups
    studies = runs([view.samples for view in x_views])
    shuffler = Shuffler(draws.sampling, data.covariates)

    def batch(members: slice) -> Array:
        own = draws._replace(numbers=draws.numbers[members])
        shuffled = shuffler.shuffled(x_scores, y_scores, own)
        t, u = ([scores[..., run] for run in studies] for scores in shuffled)
        cosines = [x_scores[:, run] @ own.mT for run, own in zip(studies, u, strict=True)]
        canonical = [
            sum(np.linalg.svdvals(each[:, :rank, :rank])[:, 0] ** 2 for each in cosines)
            for rank in RANKS
        ]
        statistics = [
            *canonical,
            *_top_sums(x_views, u, x_groups),
            *_top_sums(y_views, t, y_groups),
        ]
        return np.column_stack(statistics)

    cells = len(y_scores) * x_views[0].width + len(x_scores) * y_views[0].width + 20 * data.samples
    cells += len(RANKS) * sum(each.members.size for each in (x_groups, y_groups) if each)
    # The products have temporaries of nearly their own size.
    room = batch_room(data.samples * (x_views[0].width + y_views[0].width)) * 3 // 5
    return np.vstack(each(batch, chunks(len(draws.numbers), cells, room)))


def permutation_test(statistics: Array) -> PermutationTest:
    """From the `statistics` (B, m) of all orders, the observed first. It treats all alike."""
    means, spreads = statistics.mean(axis=0), statistics.std(axis=0)
    spreads *= spreads > 1e-9 * np.abs(means)
    largest = ((statistics - means) * reciprocal(spreads)).max(axis=1)
    return PermutationTest(largest, float(np.mean(largest >= largest[0] - 1e-7)))


def _top_sums(views: Sequence[View], scores: Sequence[Array], groups: Groups | None) -> list[Array]:
    batch, count = scores[0].shape[:2]
    ranks = sorted({min(rank, count) for rank in RANKS})
    explained = np.zeros((batch, len(ranks), views[0].width))
    for view, own in zip(views, scores, strict=True):
        products = view.covariances(own.reshape(1, batch * count, -1)).reshape(batch, count, -1)
        explained += (np.arange(count) < np.c_[ranks]) @ np.square(products, out=products)
    units = [explained]
    if groups is not None:
        excess = groups.sums(groups.gather(explained)) - groups.sizes * explained.mean(
            axis=2, keepdims=True
        )
        units.append(excess / np.sqrt(groups.sizes))
    statistics = list(explained.sum(axis=2).T)
    for top in units:
        for size in 10 ** np.arange(int(np.log10(max(top.shape[2] / 2, 1))), -1, -1):
            top = np.partition(top, -size)[..., -size:]
            statistics += list(top.sum(axis=2).T)
    return statistics
