"""The PLS family: pls, spls, gpls, sgpls and joint-sgPLS (Broc et al. 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.data.pairs import Pair
from jointpls_engine.linalg.algebra import Array, Members
from jointpls_engine.methods.components import Component, Precision
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.starts import Starts
from jointpls_engine.methods.working_set import solve


@dataclass(frozen=True)
class PlsPath:
    """X is deflated on its scores; Y on X's too or, if `canonical`, on its own."""

    pairs: Sequence[Pair]  # several give joint-sgPLS
    start: Array  # (B, 1, S, q): the next component's
    starts: Starts | None
    groups: Sequence[Groups | None]
    taken: int
    canonical: bool
    overwrite: bool

    @classmethod
    def of(
        cls,
        pairs: Sequence[Pair],
        starts: Starts | None,
        groups: Sequence[Groups | None],
        taken: int,
        *,
        canonical: bool,
        overwrite: bool,
    ) -> Self:
        if starts and taken < len(starts.x_scores):
            _, start = starts.leading(
                [pair.x for pair in pairs], [pair.y for pair in pairs], groups
            )
        else:
            start = np.stack([pair.leading_y(1) for pair in pairs], axis=2)
        return cls(pairs, start, starts, groups, taken, canonical, overwrite)

    def component(self, x_penalty: Penalty, y_penalty: Penalty, precision: Precision) -> Component:
        solution = solve(self.pairs, self.start, (x_penalty, y_penalty), precision)
        return Component.scored(solution, self.pairs)

    def after(self, component: Component) -> Self:
        scores = zip(self.pairs, component.x_scores, component.y_scores, strict=True)
        pairs = [
            pair.deflated(t, u if self.canonical else t, overwrite=self.overwrite)
            for pair, t, u in scores
        ]
        return self.of(
            pairs,
            self.starts,
            self.groups,
            self.taken + 1,
            canonical=self.canonical,
            overwrite=self.overwrite,
        )

    def take(self, members: Members) -> Self:
        pairs = [pair.take(members) for pair in self.pairs]
        return replace(self, pairs=pairs, start=self.start[members])
