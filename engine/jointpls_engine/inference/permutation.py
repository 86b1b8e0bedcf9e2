"""A permutation test of whether any two linked blocks, X and Y, are related at all.

It uses nothing that was tuned, so tuning on the same data cannot bias it. A fixed set of
statistics covers signals from one feature to all of them: how much of each block's features
the other's principal scores explain, summed over the top 1, 10, 100, … features or groups, and the
canonical correlation of the two sets of scores. The largest standardised one is the statistic.

Without covariates Y's samples are permuted: within a study, subjects of equal size change places,
and so do a subject's samples. Residuals on covariates cannot be permuted so: each shuffle would
look weaker than the data, and with repeated subjects no correction after the shuffle repairs that.
So coordinates are permuted instead, in orthonormal bases of what the covariates leave (Huh and
Jhun 2001): one for the means of the subjects of each size, and one for the differences within
subjects.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.data.principal import principal_scores
from jointpls_engine.data.views import View, runs
from jointpls_engine.linalg.algebra import (
    Array,
    Indices,
    orthonormal_basis,
    project_out,
    reciprocal,
    unit,
)
from jointpls_engine.linalg.passes import batch_room, chunks, each, on_all_cores
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.selection.resampling import Permutations, SamplingDesign

# How many principal scores of the other block a statistic uses.
RANKS = (1, 3, 10)
FEWEST_SHUFFLED = 3


class _Exchangeable(NamedTuple):
    """Coordinates that are alike under the null."""

    places: Indices  # (studies, n): a subject moves in all its studies at once
    reflections: Array  # (r, n): these turn what must stay fixed into the first r coordinates
    signed: bool  # differences may also change sign

    def reflected(self, coordinates: Array, order: int) -> Array:
        for normal in self.reflections[::order]:
            coordinates = coordinates - 2 * (coordinates @ normal)[..., None] * normal
        return coordinates


class Shuffler:
    def __init__(self, sampling: SamplingDesign, covariates: Array) -> None:
        self._sampling, self._kinds = sampling, sampling.exchangeable()
        self._cells: list[list[Indices]] = []  # by kind and study: samples (subjects, size)
        self._strata: list[_Exchangeable] = []
        if covariates.size:
            self._cells = list(self._find_cells())
            self._strata = list(self._find_strata(covariates))

    def shuffled(self, x: Array, y: Array, draws: Permutations) -> tuple[Array, Array]:
        """Vectors (k, N) of X and of Y as (B, k, N). X's undergo the inverse of what Y's do."""
        if not self._strata:
            orders = np.array([self._order(rng) for rng in draws.generators()])
            return x[:, np.argsort(orders)].swapaxes(0, 1), y[:, orders].swapaxes(0, 1)
        generators = list(draws.generators())
        x, y = (np.tile(self._contrasts(each), (len(generators), 1, 1)) for each in (x, y))
        for stratum in self._strata:
            fixed, size = stratum.reflections.shape
            orders, signs = np.tile(np.arange(size), (len(x), 1)), np.ones((len(x), size))
            for order, sign, rng in zip(orders, signs, generators, strict=True):
                if rng:
                    rng.shuffle(order[fixed:])
                    sign[fixed:] = rng.choice([-1, 1], size - fixed) if stratum.signed else 1
            orders, signs = orders[:, None, None], signs[:, None, None]
            ours, theirs = (stratum.reflected(each[..., stratum.places], 1) for each in (x, y))
            ours = np.take_along_axis(ours * signs, np.argsort(orders), axis=3)
            theirs = np.take_along_axis(theirs, orders, axis=3) * signs
            x[..., stratum.places] = stratum.reflected(ours, -1)
            y[..., stratum.places] = stratum.reflected(theirs, -1)
        return self._contrasts(x), self._contrasts(y)

    def _order(self, rng: np.random.Generator | None) -> Indices:
        sampling = self._sampling
        order = np.arange(sampling.ranks.size)
        if rng:
            between, within = rng.random((2, order.size))
            keys = within[sampling.ranks], sampling.studies, between[sampling.subjects], self._kinds
            places = np.lexsort((sampling.ranks, sampling.studies, sampling.subjects, self._kinds))
            order[places] = np.lexsort(keys)
        return order

    def _find_cells(self) -> Iterator[list[Indices]]:
        sampling = self._sampling
        order = np.lexsort((sampling.ranks, sampling.subjects))
        for kind in range(self._kinds.max() + 1):
            own = order[self._kinds[order] == kind]
            subjects, studies = np.unique(sampling.subjects[own]).size, sampling.studies[own]
            yield [own[studies == study].reshape(subjects, -1) for study in np.unique(studies)]

    def _contrasts(self, vectors: Array) -> Array:
        """Each subject's values as their mean, in first place, and differences. Self-inverse."""
        vectors = vectors.copy()
        for cell in (cell for kind in self._cells for cell in kind if cell.shape[1] > 1):
            normal = _reflections(np.full((1, cell.shape[1]), cell.shape[1] ** -0.5))[0]
            vectors[..., cell] -= 2 * (vectors[..., cell] @ normal)[..., None] * normal
        return vectors

    def _find_strata(self, covariates: Array) -> Iterator[_Exchangeable]:
        centred = unit(covariates.T - covariates.mean(axis=0)[:, None])
        design = self._contrasts(np.vstack([unit(np.ones(len(covariates))), centred]))

        def stratum(places: Indices, *, signed: bool) -> _Exchangeable:
            fixed = design[:, places].reshape(-1, places.shape[1])
            fixed = fixed[np.abs(fixed).max(axis=1) > 1e-12]
            basis = orthonormal_basis(fixed[None], np.ones((1, places.shape[1])))[0]
            return _Exchangeable(places, _reflections(basis[basis.any(axis=1)]), signed)

        for kind in self._cells:
            yield stratum(np.array([cell[:, 0] for cell in kind]), signed=False)
        differences = np.concatenate([cell[:, 1:].ravel() for kind in self._cells for cell in kind])
        studies = self._sampling.studies[differences]
        for study in np.unique(studies):
            yield stratum(differences[studies == study][None], signed=True)


def _reflections(basis: Array) -> Array:
    """Householder normals that turn orthonormal rows into the first coordinates.

    They barely mix the other coordinates, so skewed data stay skewed in the shuffles.
    """
    basis, normals = basis.copy(), np.zeros_like(basis)
    for index, normal in enumerate(normals):
        normal[index:] = basis[index, index:]
        normal[index] += np.copysign(1, normal[index])
        normal[:] = unit(normal)
        basis -= 2 * np.outer(basis @ normal, normal)
    return normals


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
    parts = (_of_pair(data, params, scores, draws, pair) for pair in data.linked)
    return np.hstack([np.zeros((len(draws.numbers), 0)), *parts])


def _of_pair(
    data: Data,
    params: Hyperparameters,
    scores: Sequence[Array],
    draws: Permutations,
    pair: tuple[int, int],
) -> Array:
    """Only the samples that have both blocks change places."""
    weights = data.presence[pair[0], None] * data.presence[pair[1]]
    has = weights[0] > 0
    if has.sum() < FEWEST_SHUFFLED:
        return np.zeros((len(draws.numbers), 1))
    studies = range(len(data.study_sizes)) if params.per_study else [None]
    x_views, y_views = ([data.view(n, weights, params, study) for study in studies] for n in pair)
    x_scores, y_scores = (scores[n][: max(1, scores[n].any(axis=1).sum())] for n in pair)
    if not has.all():
        draws = draws._replace(sampling=draws.sampling.among(has))
        x_scores, y_scores = (_among(own, x_views[0]) for own in (x_scores, y_scores))
    x_groups, y_groups = (params.groups[n] for n in pair)
    parts = runs([view.samples for view in x_views])
    shuffler = Shuffler(draws.sampling, data.covariates[has])

    def batch(members: slice) -> Array:
        own = draws._replace(numbers=draws.numbers[members])
        shuffled = [np.zeros((len(own.numbers), *each.shape)) for each in (x_scores, y_scores)]
        moved = shuffler.shuffled(x_scores[:, has], y_scores[:, has], own)
        shuffled[0][..., has], shuffled[1][..., has] = moved
        t, u = ([scores[..., run] for run in parts] for scores in shuffled)
        cosines = [x_scores[:, run] @ own.mT for run, own in zip(parts, u, strict=True)]
        canonical = [
            sum(np.linalg.svdvals(each[:, :rank, :rank])[:, 0] ** 2 for each in cosines)
            for rank in RANKS
        ]
        sums = _top_sums(x_views, u, x_groups) + _top_sums(y_views, t, y_groups)
        return np.column_stack(canonical + sums)

    cells = len(y_scores) * x_views[0].width + len(x_scores) * y_views[0].width + 20 * data.samples
    cells += len(RANKS) * sum(each.members.size for each in (x_groups, y_groups) if each)
    # The products have temporaries of nearly their own size.
    room = batch_room(data.samples * (x_views[0].width + y_views[0].width)) * 3 // 5
    return np.vstack(each(batch, chunks(len(draws.numbers), cells, room)))


def _among(scores: Array, view: View) -> Array:
    """`scores` (k, N) made orthonormal again on the samples of `view`, and zero elsewhere."""
    left = project_out(scores[None, : max(1, view.free_samples // 3)], view.basis, view.weights)
    return orthonormal_basis(left, view.weights)[0] * view.weights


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
