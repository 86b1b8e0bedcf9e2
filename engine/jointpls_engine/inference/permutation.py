"""A permutation test of whether X and Y are related at all.

It uses nothing that was tuned, so tuning on the same data cannot bias it. A fixed ladder of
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
from jointpls_engine.methods.fitting import Data, Settings
from jointpls_engine.selection.resampling import Permutations

# How many principal scores of the other block a rung uses.
RANKS = (1, 3, 10)


class Verdict(NamedTuple):
    statistics: Array  # the observed one first
    p_value: float


@on_all_cores()
def find_probes(data: Data, settings: Settings) -> Array:
    """The principal scores (2, rank, N) of X and of Y, each learnt from that block alone."""
    parts = []
    for views in data.views(np.ones((1, data.samples)), settings):
        # Scores that filled the sample space would explain everything under any permutation.
        count = min(RANKS[-1], max(1, views[0].free_samples // 3))
        scores = np.vstack([principal_scores(view, count) for view in views])
        parts.append(np.pad(scores, [(0, 0), (0, RANKS[-1] - count), (0, 0)]))
    return np.concatenate(parts, axis=2)


@on_all_cores()
def ladders(data: Data, settings: Settings, probes: Array, draws: Permutations) -> Array:
    """The ladder (B, rungs) for each of the permutations."""
    x_views, y_views = zip(*data.views(np.ones((1, data.samples)), settings), strict=True)
    x_probes, y_probes = (scores[: max(1, scores.any(axis=1).sum())] for scores in probes)
    x_groups, y_groups = (penalty.groups for penalty in settings.penalties[0])
    studies = runs([view.samples for view in x_views])
    shuffler = Shuffler(draws.layout, data.covariates)

    def batch(members: slice) -> Array:
        own = draws._replace(numbers=draws.numbers[members])
        shuffled = shuffler.shuffled(x_probes, y_probes, own)
        t, u = ([scores[..., run] for run in studies] for scores in shuffled)
        cosines = [x_probes[:, run] @ own.mT for run, own in zip(studies, u, strict=True)]
        canonical = [
            sum(np.linalg.svdvals(each[:, :rank, :rank])[:, 0] ** 2 for each in cosines)
            for rank in RANKS
        ]
        rungs = [*canonical, *_top_sums(x_views, u, x_groups), *_top_sums(y_views, t, y_groups)]
        return np.column_stack(rungs)

    cells = len(y_probes) * x_views[0].width + len(x_probes) * y_views[0].width + 20 * data.samples
    cells += len(RANKS) * sum(each.members.size for each in (x_groups, y_groups) if each)
    # The products have temporaries of nearly their own size.
    room = batch_room(data.samples * (x_views[0].width + y_views[0].width)) * 3 // 5
    return np.vstack(each(batch, chunks(len(draws.numbers), cells, room)))


def judge(ladders: Array) -> Verdict:
    """From the ladders of all orders, the observed first. It treats every order alike."""
    means, spreads = ladders.mean(axis=0), ladders.std(axis=0)
    spreads *= spreads > 1e-9 * np.abs(means)
    statistics = ((ladders - means) * reciprocal(spreads)).max(axis=1)
    return Verdict(statistics, float(np.mean(statistics >= statistics[0] - 1e-7)))


def _top_sums(views: Sequence[View], scores: Sequence[Array], groups: Groups | None) -> list[Array]:
    batch, count = scores[0].shape[:2]
    ranks = sorted({min(rank, count) for rank in RANKS})
    explained = np.zeros((batch, len(ranks), views[0].width))
    for view, own in zip(views, scores, strict=True):
        products = view.covariances(own.reshape(1, batch * count, -1)).reshape(batch, count, -1)
        explained += (np.arange(count) < np.c_[ranks]) @ np.square(products, out=products)
    levels = [explained]
    if groups is not None:
        excess = groups.sums(groups.gather(explained)) - groups.sizes * explained.mean(
            axis=2, keepdims=True
        )
        levels.append(excess / np.sqrt(groups.sizes))
    rungs = list(explained.sum(axis=2).T)
    for top in levels:
        for size in 10 ** np.arange(int(np.log10(max(top.shape[2] / 2, 1))), -1, -1):
            top = np.partition(top, -size)[..., -size:]
            rungs += list(top.sum(axis=2).T)
    return rungs
