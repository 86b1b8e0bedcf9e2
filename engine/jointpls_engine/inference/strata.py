"""The coordinates in which a score's values are exchangeable under the null.

Independent samples are one stratum. Repeated or related ones are two, as in a split-plot analysis:
the subjects' means, and the differences within subjects. Studies and covariates are projected out
of each.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, reciprocal, unit
from jointpls_engine.selection.resampling import SamplingDesign

# What a stratum holds of a vector is rounding error below this share of its length.
ABSENT = 1e-7
# A correlation needs this many dimensions, one of them for the slope.
FEWEST_FREE = 2


@dataclass(frozen=True)
class Stratum:
    samples: Indices | slice  # one subject after another
    sizes: Indices | None  # of the subjects; None if each has one sample
    weights: Array | None  # of the subjects' sums; None for the differences within them
    nuisance: Array  # (r, n), orthonormal
    free: int  # the dimensions that it leaves

    def coordinates(self, vectors: Array) -> Array:
        """(k, N) -> (k, n), a new array without the nuisance."""
        values = vectors[:, self.samples]
        if self.sizes is not None:
            sums = np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes, axis=1)
            if self.weights is None:
                values = values - np.repeat(sums / self.sizes, self.sizes, axis=1)
            else:
                values = sums * self.weights
        return values - (values @ self.nuisance.T) @ self.nuisance

    @property
    def is_within_subjects(self) -> bool:
        return self.sizes is not None and self.weights is None

    def by_subject(self, coordinates: Array) -> Array:
        """(k, n) -> (k, subjects): summed, where a subject has several."""
        if self.sizes is None or not self.is_within_subjects:
            return coordinates
        return np.add.reduceat(coordinates, np.cumsum(self.sizes) - self.sizes, axis=1)

    def given(self, vectors: Array) -> Self:
        """With `vectors` (k, N) as nuisance too."""
        _, values, directions = np.linalg.svd(self.coordinates(unit(vectors)), full_matrices=False)
        new = directions[values > ABSENT]
        return replace(self, nuisance=np.vstack([self.nuisance, new]), free=self.free - len(new))


Strata = Sequence[Stratum]


@dataclass(frozen=True)
class NullModel:
    """Which rearrangements of a score change nothing if a block is unrelated to it."""

    pooled: Strata
    by_study: Sequence[Strata] = ()  # where effects may differ between studies
    studies_are_independent: bool = True  # no subject is in two of them

    @classmethod
    def of(
        cls, view: View, sampling: SamplingDesign, scores: Array, *, per_study: bool = False
    ) -> Self:
        """For the samples that a batch of one weighs, and the nuisance that it has removed.

        `scores` (k, N) tell how alike a subject's samples are.
        """
        used = view.weights[0] > 0

        def strata(samples: Indices) -> Strata:
            return _given(_split(sampling, samples, scores), view.basis[0])

        pooled = strata(np.flatnonzero(used))
        if not per_study:
            return cls(pooled)
        studies = (used & (sampling.studies == study) for study in np.unique(sampling.studies))
        visits = np.unique([sampling.subjects, sampling.studies], axis=1).shape[1]
        by_study = [strata(np.flatnonzero(own)) for own in studies]
        return cls(pooled, by_study, visits == sampling.subject_count)

    @classmethod
    def independent(cls, view: View) -> Self:
        """With each sample a subject of its own: its one stratum is the sample space."""
        return cls.of(view, SamplingDesign.of(view.samples), view.weights)

    @property
    def free(self) -> int:
        return sum(stratum.free for stratum in self.pooled)

    def given(self, vectors: Array) -> Self:
        """With `vectors` (k, N) as nuisance too."""
        by_study = [_given(own, vectors) for own in self.by_study]
        return replace(self, pooled=_given(self.pooled, vectors), by_study=by_study)


def _given(strata: Iterable[Stratum], vectors: Array) -> Strata:
    found = (stratum.given(vectors) for stratum in strata)
    return [each for each in found if each.free >= FEWEST_FREE]


def _split(sampling: SamplingDesign, samples: Indices, scores: Array) -> Iterator[Stratum]:
    sizes = np.unique(sampling.subjects[samples], return_counts=True)[1]
    if sizes.size == samples.size:
        every = slice(None) if samples.size == sampling.subjects.size else samples
        yield Stratum(every, None, None, np.empty((0, samples.size)), samples.size)
        return
    samples = samples[np.argsort(sampling.subjects[samples], kind="stable")]
    # A mean of more samples varies less. Weighing it up by as much makes the means alike again.
    weights = _mean_variances(unit(scores[:, samples]), sizes) ** -0.5
    weights *= np.sqrt(samples.size / (weights @ weights))
    yield Stratum(samples, sizes, weights / sizes, np.empty((0, sizes.size)), sizes.size)
    repeated = samples[np.repeat(sizes > 1, sizes)]
    free = samples.size - sizes.size
    yield Stratum(repeated, sizes[sizes > 1], None, np.empty((0, repeated.size)), free)


def _mean_variances(scores: Array, sizes: Indices) -> Array:
    """Of each subject's mean score, up to a factor, by the method of moments."""
    means = np.add.reduceat(scores, np.cumsum(sizes) - sizes, axis=1) / sizes
    deviations = scores - np.repeat(means, sizes, axis=1)
    within = np.sum(deviations**2) / (scores.shape[1] - sizes.size)
    between = max(np.sum(means**2) / sizes.size - within * np.mean(1 / sizes), 0)
    share = between * reciprocal(np.array(between + within))
    return share + (1 - share) / sizes
