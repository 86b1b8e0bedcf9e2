"""The PLS family: pls, spls, gpls, sgpls and joint-sgPLS (Broc et al. 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from jointpls_engine.data.pairs import Pair
from jointpls_engine.linalg.algebra import Array, Members
from jointpls_engine.methods.components import EXACT, JointComponent, Precision, extract
from jointpls_engine.methods.method import BatchFit, Hyperparameters, Orthogonal
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.working_set import solve


@dataclass(frozen=True)
class PlsMethod:
    """X is deflated on its scores; Y on X's too in regression mode, and else on its own."""

    mode: Literal["regression", "canonical"] = "regression"
    has_filter = False

    @property
    def is_symmetric(self) -> bool:
        return self.mode == "canonical"

    def start(
        self, pairs: Sequence[Pair], params: Hyperparameters, *, overwrite: bool = False
    ) -> "PlsDeflation":
        return PlsDeflation(pairs, _start(pairs, params, 0), params, 0, overwrite)

    def fit(
        self,
        pairs: Sequence[Pair],
        params: Hyperparameters,
        precision: Precision = EXACT,
        *,
        overwrite: bool = False,
    ) -> BatchFit:
        none = Orthogonal.none(len(pairs[0].x.weights), sum(pair.x.samples for pair in pairs))
        deflation = self.start(pairs, params, overwrite=overwrite)
        return BatchFit((none, none), extract(deflation, params.penalties, precision))


@dataclass(frozen=True)
class PlsDeflation:
    pairs: Sequence[Pair]  # several give joint-sgPLS
    start: Array  # (B, 1, S, q): the next component's
    params: Hyperparameters
    taken: int
    overwrite: bool

    def component(self, penalties: Sequence[Penalty], precision: Precision) -> JointComponent:
        solution = solve(self.pairs, self.start, penalties, precision)
        return JointComponent.scored(solution, self.pairs)

    def after(self, component: JointComponent) -> Self:
        pairs = [
            pair.deflated(t, u if self.params.method.is_symmetric else t, overwrite=self.overwrite)
            for pair, t, u in zip(self.pairs, *component.scores, strict=True)
        ]
        taken = self.taken + 1
        return replace(self, pairs=pairs, start=_start(pairs, self.params, taken), taken=taken)

    def take(self, members: Members) -> Self:
        pairs = [pair.take(members) for pair in self.pairs]
        return replace(self, pairs=pairs, start=self.start[members])


def _start(pairs: Sequence[Pair], params: Hyperparameters, taken: int) -> Array:
    if params.starts and taken < params.starts.dimensions:
        return params.starts.leading(pairs, params.groups)[1]
    return np.stack([pair.leading_y(1) for pair in pairs], axis=2)
