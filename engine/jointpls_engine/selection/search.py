"""What is to be tuned, and what tuning found."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.penalties import Keep, Penalty
from jointpls_engine.methods.starts import Starts

Rule = Literal["one_se", "best", "stability"]
Target = Literal["block", "numbers", "classes"]
Candidates = Sequence[int] | None  # None: a grid that suits the data, extended as needed
Count = TypeVar("Count")

MOST_COMPONENTS = 6


class TunedValues(NamedTuple):
    # For each block, (K, 1 + outer levels): its groups or features, then each level's groups.
    keeps: Sequence[Indices]
    orthogonal: Sequence[int]
    alpha: float
    starts: Starts | None = None
    link: float = 1.0

    @property
    def components(self) -> int:
        return len(self.keeps[0])


class CountTrial(NamedTuple):
    """One candidate for the numbers of components. `mean` is NaN if it cannot be fitted."""

    components: int
    orthogonal: Sequence[int]  # for each block
    mean: float
    se: float
    chosen: bool


class SparsityTrial(NamedTuple):
    """One candidate for the sparsity of a component."""

    component: int  # from 1
    keeps: Sequence[Sequence[int]]  # for each block, a row of `TunedValues.keeps`
    alpha: float
    mean: float
    se: float
    chosen: bool
    correlation: float  # of the held-out scores


class Tuning(NamedTuple):
    choice: TunedValues
    components: Sequence[CountTrial] = ()
    sparsity: Sequence[SparsityTrial] = ()


class BlockSearch(NamedTuple):
    """One block's candidates."""

    keep: Sequence[Candidates] = (None,)  # for each component; the last serves all later ones
    orthogonal: Candidates = (0,)
    keep_outer: Sequence[Sequence[Candidates]] = ()  # like `keep`, for each outer level


@dataclass(frozen=True)
class Search:
    """A setting with one candidate is fixed."""

    template: Hyperparameters  # its one row of penalties gives the groups
    target: Target = "block"
    components: Candidates = None
    blocks: Sequence[BlockSearch] = (BlockSearch(), BlockSearch())
    alphas: Sequence[float] = (0.0,)
    links: Sequence[float] = (1.0,)  # the weakest first
    rule: Rule = "one_se"
    folds: int = 5
    repeats: int = 1
    sparse_starts: bool = False  # else the papers' start

    def given(self, starts: Starts) -> Self:
        """Once the dimensions that the blocks share have been found."""
        return replace(self, template=replace(self.template, starts=starts))

    @property
    def nested(self) -> Self:
        """Inside a fold: with one fewer, so that the inner folds are as large as the outer ones."""
        return replace(self, folds=max(self.folds - 1, min(self.folds, 3)))

    @property
    def fewest_components(self) -> int:
        """One for each shared dimension: a dense score cannot see all that a sparse one can."""
        return max(self.template.starts.dimensions, 1) if self.template.starts else 1

    @property
    def count_is_tested(self) -> bool:
        """Whether those are all. More than an outcome has dimensions may predict it better."""
        return self.template.starts is not None and self.target == "block"

    @property
    def axes(self) -> list[Sequence[Candidates]]:
        """What `keep` is searched along: each block's own count, then the outer levels'."""
        outer = (axis for own in self.blocks for axis in own.keep_outer)
        return [*(own.keep for own in self.blocks), *outer]

    def keeps(self, component: int) -> list[Candidates]:
        return [axis[min(component, len(axis) - 1)] for axis in self.axes]

    def by_block(self, values: Sequence[Count]) -> list[list[Count]]:
        """From a value for each of the `axes` to each block's, innermost first."""
        outer, blocks = iter(values[len(self.blocks) :]), enumerate(self.blocks)
        return [[values[n], *islice(outer, len(own.keep_outer))] for n, own in blocks]

    def penalties(self, keeps: Iterable[Sequence[Keep]], alpha: float) -> list[Penalty]:
        """With a count, or an array of candidates, for each level of each block."""
        return [
            replace(penalty, alpha=alpha).keeping(keep, outer)
            for penalty, (keep, *outer) in zip(self.template.penalties[0], keeps, strict=True)
        ]

    @property
    def counts_are_fixed(self) -> bool:
        return is_fixed(self.components) and all(is_fixed(own.orthogonal) for own in self.blocks)

    @property
    def sparsity_is_fixed(self) -> bool:
        return all(map(is_fixed, (*chain(*self.axes), self.alphas)))

    @property
    def is_fixed(self) -> bool:
        """Whether the model takes nothing from the data but its fit."""
        is_given = self.counts_are_fixed and self.sparsity_is_fixed and is_fixed(self.links)
        return is_given and not self.sparse_starts

    def first_choice(self, components: int | None = None) -> TunedValues:
        """Each setting's first candidate, which is the whole answer when all are fixed."""

        def first(candidates: Candidates, default: int) -> int:
            return candidates[0] if candidates else default

        count = components or first(self.components, 1)
        rows = [self.by_block([first(own, 1) for own in self.keeps(n)]) for n in range(count)]
        keeps = [np.array(block) for block in zip(*rows, strict=True)]
        orthogonal = [first(own.orthogonal, 0) for own in self.blocks]
        return TunedValues(keeps, orthogonal, self.alphas[0], self.template.starts, self.links[0])

    def params(self, choice: TunedValues) -> Hyperparameters:
        """What to fit, once `choice` has been made."""
        rows = zip(*(own.tolist() for own in choice.keeps), strict=True)
        return replace(
            self.template,
            penalties=[self.penalties(keeps, choice.alpha) for keeps in rows],
            orthogonal=choice.orthogonal,
            starts=choice.starts,
            link=choice.link,
        )


class Trials(NamedTuple):
    """Candidates, one a row, and their losses in each fold. NaN marks one that cannot be fitted."""

    candidates: Array | Indices  # (n, settings)
    losses: Array  # (n, B)
    folds: int  # in one repeat
    least_error: float = 0.0  # as a share of the mean

    @property
    def means(self) -> Array:
        return self.losses.mean(axis=1)

    @property
    def errors(self) -> Array:
        return np.maximum(self._standard_errors(self.losses), self.least_error * np.abs(self.means))

    def choose(
        self, complexity: Array, *, errors: float = 0, paired_errors: float = 0, share: float = 0
    ) -> int:
        """The least complex candidate that is as good as the best, give or take some slack.

        That is the best's standard `errors`, or a `share` of its loss, or the standard errors of
        each candidate's difference from it.
        """
        means = np.nan_to_num(self.means, nan=np.inf)
        best = int(np.argmin(means))
        if means[best] == np.inf:
            return int(np.argmin(complexity))
        # Covariances come in the data's units, so rounding is judged by the losses' own size.
        slack = 1e-9 * np.abs(self.losses[best]).max() + errors * self.errors[best]
        paired = np.nan_to_num(self._standard_errors(self.losses - self.losses[best]))
        good: Mask = means <= means[best] + slack + np.maximum(
            paired_errors * paired, share * means[best]
        )
        return int(np.lexsort((means, complexity, ~good))[0])

    def only(self, admitted: Mask) -> Self:
        return self._replace(losses=np.where(admitted[:, None], self.losses, np.nan))

    def with_enough(self, joint: Indices, fewest: int) -> Self:
        """Without those of under `fewest` joint components, unless no more could be fitted."""
        return self.only(joint >= min(fewest, joint.max(where=np.isfinite(self.means), initial=0)))

    def rows(self, chosen: int, *, gains: bool) -> Iterator[tuple[Any, ...]]:
        """Each candidate with its mean, standard error and whether it was chosen."""
        is_chosen = np.arange(len(self.losses)) == chosen
        columns = self.candidates, -self.means if gains else self.means, self.errors, is_chosen
        return zip(*(column.tolist() for column in columns), strict=True)

    def count_table(self, chosen: int, *, gains: bool) -> list[CountTrial]:
        """For candidates that are a number of joint components, then each block's orthogonal."""
        rows = self.rows(chosen, gains=gains)
        return [CountTrial(joint, orthogonal, *rest) for (joint, *orthogonal), *rest in rows]

    def _standard_errors(self, losses: Array) -> Array:
        # Repeats reuse the same samples, so they do not add to the count.
        return losses.std(axis=1, ddof=1) / np.sqrt(self.folds)


def is_fixed(candidates: Sequence[float] | None) -> bool:
    return candidates is not None and len(candidates) == 1
