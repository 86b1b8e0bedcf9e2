"""What is to be tuned, and what tuning found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, NamedTuple, Self

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.fitting import Settings
from jointpls_engine.methods.penalties import Keep, Penalty
from jointpls_engine.methods.starts import Starts

Rule = Literal["one_se", "best", "stability"]
Target = Literal["block", "numbers", "classes"]
Candidates = Sequence[int] | None  # None: a grid that suits the data, extended as needed

MOST_COMPONENTS = 6


class Choice(NamedTuple):
    x_orthogonal: int
    y_orthogonal: int
    alpha: float
    keeps: Indices  # (K, axes): groups or features of X and of Y, then of their outer levels
    starts: Starts | None = None


@dataclass(frozen=True)
class Search:
    """A setting with one candidate is fixed."""

    template: Settings  # its one pair of penalties gives the groups
    target: Target = "block"
    components: Candidates = None
    x_orthogonal: Candidates = (0,)
    y_orthogonal: Candidates = (0,)
    # For each component; the last entry serves all later ones.
    keep_x: Sequence[Candidates] = (None,)
    keep_y: Sequence[Candidates] = (None,)
    keep_outer: Sequence[Sequence[Candidates]] = ()  # the same for X's outer levels, then Y's
    alphas: Sequence[float] = (0.0,)
    rule: Rule = "one_se"
    folds: int = 5
    repeats: int = 1
    sparse_starts: bool = False  # else the papers' start

    def given(self, starts: Starts) -> Self:
        """Once the dimensions that the blocks share have been found."""
        return replace(self, template=replace(self.template, starts=starts))

    @property
    def fewest_components(self) -> int:
        """One for each shared dimension: a dense score cannot see all that a sparse one can."""
        return max(len(self.template.starts.x_scores), 1) if self.template.starts else 1

    @property
    def count_is_tested(self) -> bool:
        """Whether those are all. More than an outcome has dimensions may predict it better."""
        return self.template.starts is not None and self.target == "block"

    @property
    def axes(self) -> list[Sequence[Candidates]]:
        return [self.keep_x, self.keep_y, *self.keep_outer]

    def keeps(self, component: int) -> list[Candidates]:
        return [axis[min(component, len(axis) - 1)] for axis in self.axes]

    def penalties(self, keeps: Sequence[Keep], alpha: float) -> tuple[Penalty, Penalty]:
        """With a count, or an array of candidates, for each of the `axes`."""
        x, y = (replace(each, alpha=alpha) for each in self.template.penalties[0])
        x_outer, y_outer = keeps[2 : 2 + len(x.outer)], keeps[2 + len(x.outer) :]
        return x.keeping(keeps[0], x_outer), y.keeping(keeps[1], y_outer)

    @property
    def counts_are_fixed(self) -> bool:
        return all(map(is_fixed, (self.components, self.x_orthogonal, self.y_orthogonal)))

    @property
    def sparsity_is_fixed(self) -> bool:
        return all(map(is_fixed, (*chain(*self.axes), self.alphas)))

    @property
    def is_fixed(self) -> bool:
        """Whether the model takes nothing from the data but its fit."""
        return self.counts_are_fixed and self.sparsity_is_fixed and not self.sparse_starts

    def first_choice(self, components: int | None = None) -> Choice:
        """Each setting's first candidate, which is the whole answer when all are fixed."""

        def first(candidates: Candidates, default: int) -> int:
            return candidates[0] if candidates else default

        count = components or first(self.components, 1)
        keeps = [[first(each, 1) for each in self.keeps(index)] for index in range(count)]
        orthogonal = first(self.x_orthogonal, 0), first(self.y_orthogonal, 0)
        return Choice(*orthogonal, self.alphas[0], np.array(keeps), self.template.starts)

    def settings(self, choice: Choice) -> Settings:
        return replace(
            self.template,
            penalties=[self.penalties(keeps, choice.alpha) for keeps in choice.keeps.tolist()],
            x_orthogonal=choice.x_orthogonal,
            y_orthogonal=choice.y_orthogonal,
            starts=choice.starts,
        )


class Trials(NamedTuple):
    """Candidates, one a row, and their losses in each fold. NaN marks one that cannot be fitted."""

    candidates: Array  # (n, settings)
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

    def table(self, chosen: int, *, gains: bool) -> Array:
        """Each candidate with its mean, standard error and whether it was chosen."""
        is_chosen = np.arange(len(self.losses)) == chosen
        means = -self.means if gains else self.means
        return np.column_stack([self.candidates, means, self.errors, is_chosen])

    def _standard_errors(self, losses: Array) -> Array:
        # Repeats reuse the same samples, so they do not add to the count.
        return losses.std(axis=1, ddof=1) / np.sqrt(self.folds)


class Tuning(NamedTuple):
    choice: Choice
    components: Array  # rows of COMPONENT_COLUMNS
    sparsity: Array  # rows of SPARSITY_COLUMNS, with the outer levels' counts after keep_y


COMPONENT_COLUMNS = (
    "components",
    "x_orthogonal",
    "y_orthogonal",
    "mean",
    "se",
    "chosen",
)
SPARSITY_COLUMNS = ("component", "keep_x", "keep_y", "alpha", "mean", "se", "chosen", "correlation")


def is_fixed(candidates: Sequence[float] | None) -> bool:
    return candidates is not None and len(candidates) == 1
