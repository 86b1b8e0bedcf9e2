"""A block's features: which are used, their groups, and the genes they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from jointpls.assemble.ids import ABSENT
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array, Indices


@dataclass(frozen=True)
class NamedGroups:
    names: pa.Array
    groups: Groups

    @classmethod
    def of(cls, names: pa.Array, members: Indices, owners: Indices) -> Self:
        """From pairs, less the members that are ABSENT and the groups that this leaves empty."""
        members, owners = members[members != ABSENT], owners[members != ABSENT]
        present = np.bincount(owners, minlength=len(names)) > 0
        return cls(
            names.filter(present), Groups.from_pairs(members, np.cumsum(present)[owners] - 1)
        )

    def pairs(self) -> tuple[Indices, Indices]:
        """Members, and their groups."""
        return self.groups.expand(np.arange(len(self.groups)))[::-1]

    def ungrouped(self, width: int) -> Indices:
        return np.flatnonzero(np.bincount(self.groups.members, minlength=width) == 0)

    def with_singletons(self, features: Indices, names: pa.Array) -> Self:
        members, owners = self.pairs()
        owners = np.concatenate([owners, len(self.groups) + np.arange(features.size)])
        return self.of(
            pa.concat_arrays([self.names, names]), np.hstack([members, features]), owners
        )

    def only(self, chosen: Indices) -> Self:
        owners, members = self.groups.expand(chosen)
        return self.of(self.names.take(chosen), members, owners)

    def within(self, used: Indices, width: int) -> Self:
        """The same groups, once all of the `width` features but those `used` are gone."""
        if used.size == width:
            return self
        places = np.full(width, ABSENT)
        places[used] = np.arange(used.size)
        members, owners = self.pairs()
        return self.of(self.names, places[members], owners)


@dataclass(frozen=True)
class MappedFeatures:
    ids: pa.Array
    columns: Indices  # their places among those that the preparation steps leave
    groups: NamedGroups | None = None
    genes: NamedGroups | None = None  # None: the features are the genes
    genes_are_groups: bool = False  # the genes are the first groups; groups of one may follow
    outer: Sequence[NamedGroups] = ()  # each groups the level before it


def by_gene(features: MappedFeatures, values: Array) -> Array:
    """Sums over each gene's features."""
    if features.genes is None:
        return values
    return features.genes.groups.sums(features.genes.groups.gather(values))
