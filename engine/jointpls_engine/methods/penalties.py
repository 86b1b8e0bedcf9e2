"""How sparse one block's half of a component is to be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Indices

Keep = int | Indices | None  # None keeps all; an array stands for that many candidates


@dataclass(frozen=True)
class OuterLevel:
    """Groups whose members are the groups of the level inside it."""

    groups: Groups
    keep: Keep = None

    @property
    def counts(self) -> Indices:
        return _counts(self.keep, len(self.groups))


@dataclass(frozen=True)
class Penalty:
    """Keep `keep` groups (features, without groups), or all; `alpha` thins the kept groups.

    Of those, only the ones inside a kept group of every `outer` level stay.
    """

    keep: Keep = None
    groups: Groups | None = None
    alpha: float = 0.0
    outer: Sequence[OuterLevel] = ()

    def available(self, width: int) -> int:
        return width if self.groups is None else len(self.groups)

    def extra_memberships(self, width: int) -> int:
        """Beyond one for each feature. Where groups overlap, these decide the memory needed."""
        inner = 0 if self.groups is None else max(self.groups.members.size - width, 0)
        return inner + sum(level.groups.members.size for level in self.outer)

    def counts(self, width: int) -> Indices:
        return _counts(self.keep, self.available(width))

    def shrinks(self, width: int) -> bool:
        return bool(self.counts(width).min() < self.available(width)) or any(
            level.counts.min() < len(level.groups) for level in self.outer
        )

    def keeping(self, keep: Keep, outer: Sequence[Keep] = ()) -> Self:
        levels = [replace(level, keep=own) for level, own in zip(self.outer, outer, strict=True)]
        return replace(self, keep=keep, outer=levels)

    def only(self, candidates: Indices | slice) -> Self:
        """Where `keep` lists candidates, every outer level does too."""
        if not isinstance(self.keep, np.ndarray):
            return self
        outer = [np.asarray(level.keep)[candidates] for level in self.outer]
        return self.keeping(self.keep[candidates], outer)


def _counts(keep: Keep, available: int) -> Indices:
    return np.atleast_1d(available if keep is None else keep)
