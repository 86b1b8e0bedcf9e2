"""Folds, bootstrap resamples and permutations. Each depends on the seed and its number alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, Mask, Members, reciprocal

_FOLDS, _BOOTSTRAP, _PERMUTATION = range(3)


class Folds(NamedTuple):
    weights: Array  # (B, N): 1 for the samples learnt from
    tests: Array  # (B, N): 1 for those held out

    def take(self, members: Members) -> Self:
        return type(self)(self.weights[members], self.tests[members])

    def held_out_means(self, values: Array) -> Array:
        """(B, k, N) -> (B, k)."""
        shares = self.tests * reciprocal(self.tests.sum(axis=1, keepdims=True))
        return np.vecdot(values, shares[:, None])


@dataclass(frozen=True)
class SamplingDesign:
    """Which samples belong together. Each field numbers the N samples from 0, without holes.

    Draws follow the numbers in `subjects` and `ranks`, not the rows, so numbering them by their
    ids makes every result independent of the order of the rows.
    """

    studies: Indices
    classes: Indices
    subjects: Indices
    ranks: Indices  # all different
    patterns: Indices | None = None  # samples with the same number have the same blocks

    @classmethod
    def of(
        cls,
        samples: int,
        *,
        studies: Indices | None = None,
        classes: Indices | None = None,
        subjects: Indices | None = None,
        ranks: Indices | None = None,
    ) -> Self:
        ranks = np.arange(samples) if ranks is None else ranks
        studies, classes = (
            np.zeros_like(ranks) if each is None else each for each in (studies, classes)
        )
        return cls(studies, classes, ranks if subjects is None else subjects, ranks)

    @property
    def subject_count(self) -> int:
        return int(self.subjects.max()) + 1

    def among(self, chosen: Mask) -> Self:
        """For some of the samples. Studies and classes keep their numbers."""
        subjects, ranks = (
            np.unique(own[chosen], return_inverse=True)[1] for own in (self.subjects, self.ranks)
        )
        return type(self)(self.studies[chosen], self.classes[chosen], subjects, ranks)

    def folds(self, seed: int, count: int, repeats: int = 1, *, among: Mask | None = None) -> Folds:
        """Folds of whole subjects, of the samples `among`, even in studies, classes and blocks."""
        among = np.ones(self.subjects.size, dtype=bool) if among is None else among
        present = np.bincount(self.subjects[among], minlength=self.subject_count) > 0
        tests = []
        for repeat in range(repeats):
            rng = np.random.default_rng([seed, _FOLDS, repeat])
            draws = rng.random(self.subject_count)
            if self.patterns is not None:  # Those alike follow each other, and so are dealt apart.
                places = rng.permutation(self.patterns.max() + 1)[self.patterns]
                np.maximum.at(draws, self.subjects, places + draws[self.subjects])
            order = np.lexsort((draws, self._strata))
            dealt = np.full(self.subject_count, -1)
            dealt[order[present[order]]] = np.arange(present.sum()) % count
            tests.append(dealt[self.subjects] == np.arange(count)[:, None])
        held_out = np.vstack(tests)
        return Folds((among & ~held_out).astype(float), held_out.astype(float))

    def bootstraps(self, seed: int, numbers: Sequence[int]) -> Array:
        """Sample weights (B, N): whole subjects, drawn with replacement within study and class."""
        order = np.argsort(self._strata, kind="stable")
        strata = self._strata[order]
        first, sizes = np.searchsorted(strata, strata), np.bincount(strata)[strata]
        weights = np.empty((len(numbers), self.subjects.size))
        for row, number in zip(weights, numbers, strict=True):
            draws = np.random.default_rng([seed, _BOOTSTRAP, number]).random(order.size)
            drawn = order[first + (draws * sizes).astype(np.intp)]
            row[:] = np.bincount(drawn, minlength=order.size)[self.subjects]
        return weights

    def permutations(self, seed: int, numbers: Sequence[int]) -> "Permutations":
        return Permutations(self, seed, numbers)

    def exchangeable(self) -> Indices:
        """A label (N,) that subjects share if they have as many samples in each study."""
        return self._kinds(self._counts(self.studies))[self.subjects]

    def class_counts(self, labels: Indices) -> Indices:
        """(labels, classes): how many samples with each of the `labels` (N,) are in each class."""
        counts = np.zeros((labels.max() + 1, self.classes.max() + 1), dtype=np.intp)
        np.add.at(counts, (labels, self.classes), 1)
        return counts

    def smallest_p(self, *, of_classes: bool) -> float:
        """What no permutation test can go below: one over the number of different arrangements."""

        def log_orders(counts: Indices) -> float:
            return sum(math.lgamma(count + 1) for count in counts.ravel().tolist())

        sizes, kinds = np.bincount(self.subjects), np.zeros(self.subject_count, np.intp)
        kinds[self.subjects] = self.exchangeable()
        logarithm = log_orders(np.bincount(kinds)) + log_orders(sizes)
        if of_classes:
            by_subject = self.class_counts(self.subjects)
            alike = np.bincount(self._kinds(np.column_stack([kinds, by_subject])))
            # Classes of the same sizes in every study can change names, and look no different.
            twins = np.bincount(self._kinds(self.class_counts(self.studies).T))
            logarithm -= log_orders(alike) + log_orders(by_subject) + log_orders(twins)
        return math.exp(-max(logarithm, 0))

    @cached_property
    def _strata(self) -> Indices:
        """Subjects are alike if they appear in the same studies and classes."""
        cells = np.unique(self.studies * self.classes.size + self.classes, return_inverse=True)[1]
        return self._kinds(self._counts(cells).clip(max=1))

    def _counts(self, labels: Indices) -> Indices:
        counts = np.zeros((self.subject_count, labels.max() + 1), dtype=np.intp)
        np.add.at(counts, (self.subjects, labels), 1)
        return counts

    @staticmethod
    def _kinds(rows: Indices) -> Indices:
        return np.unique(rows, axis=0, return_inverse=True)[1]


class Permutations(NamedTuple):
    """Some numbered permutations. Number 0 is the data as observed."""

    sampling: SamplingDesign
    seed: int
    numbers: Sequence[int]

    def generators(self) -> Iterator[np.random.Generator | None]:
        for number in self.numbers:
            yield np.random.default_rng([self.seed, _PERMUTATION, number]) if number else None
