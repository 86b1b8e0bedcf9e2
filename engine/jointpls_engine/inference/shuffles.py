"""The rearrangements of Y's samples that change nothing if X and Y are unrelated.

Without covariates these are permutations: within a study, subjects of equal size change places,
and so do a subject's samples. Residuals on covariates cannot be permuted so: each shuffle would
look weaker than the data, and with repeated subjects no correction after the shuffle repairs that.
So coordinates are permuted instead, in orthonormal bases of what the covariates leave (Huh and
Jhun 2001): one for the means of the subjects of each size, and one for the differences within
subjects.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, orthonormal_basis, unit
from jointpls_engine.selection.resampling import Permutations, SamplingDesign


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
