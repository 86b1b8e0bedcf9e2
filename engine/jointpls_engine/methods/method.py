"""What a method is, and what it is given to fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.data.pairs import Pair
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.methods.components import EXACT, Deflation, JointComponent, Precision
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.starts import Starts


@dataclass(frozen=True)
class Hyperparameters:
    method: "JointMethod"
    penalties: Sequence[Sequence[Penalty]]  # (K, J): for each joint component, one for each block
    orthogonal: Sequence[int] = (0, 0)  # how many components each block has to itself
    scale: bool = True
    per_study: bool = False  # joint-sgPLS: each study has its own loadings
    low_rank: bool = False  # fill missing cells from a few components, not by the mean
    starts: Starts | None = None  # None: each component starts from the dense one, as in the papers
    link: float = 1.0  # of two measured blocks among three or more, where one and an outcome have 1

    @property
    def groups(self) -> list[Groups | None]:
        return [penalty.groups for penalty in self.penalties[0]]


class Orthogonal(NamedTuple):
    """What varies in one block alone. Rows past its rank are zero."""

    scores: Array  # (B, count, N)
    duals: Array  # likewise, for X alone: X' times these gives the loadings behind them

    @classmethod
    def none(cls, batch: int, samples: int) -> Self:
        return cls(*[np.empty((batch, 0, samples))] * 2)


class BatchFit(NamedTuple):
    """What a member's data cannot support is zero in that member."""

    orthogonal: Sequence[Orthogonal]  # for each block
    components: Iterator[JointComponent]  # worked out as they are asked for; of arbitrary sign


class JointMethod(Protocol):
    """It fits a batch of `pairs`: one, or one for each study that has loadings of its own.

    With `overwrite`, their cross-products are deflated in place, so they serve only once.
    """

    @property
    def is_symmetric(self) -> bool:
        """Whether each block is deflated on its own scores, rather than predicted by the first."""

    @property
    def has_filter(self) -> bool:
        """Whether orthogonal parts go first. They depend on K, so all counts are tuned at once."""

    def start(
        self, pairs: Sequence[Pair], params: Hyperparameters, *, overwrite: bool = False
    ) -> Deflation:
        """All that comes before the first joint component. Tuning tries every `keep` from it."""

    def fit(
        self,
        pairs: Sequence[Pair],
        params: Hyperparameters,
        precision: Precision = EXACT,
        *,
        overwrite: bool = False,
    ) -> BatchFit:
        """Every component of every member."""
