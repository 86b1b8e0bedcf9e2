"""Groups of features, in any order, overlapping or not."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices


@dataclass(frozen=True)
class Groups:
    """Group g holds the features `members[starts[g] : starts[g] + sizes[g]]`. None is empty."""

    members: Indices
    starts: Indices
    sizes: Indices

    @classmethod
    def from_pairs(cls, features: Indices, groups: Indices) -> Self:
        """From distinct (feature, group) pairs, with the groups numbered 0, 1, … without holes."""
        sizes = np.bincount(groups)
        if not sizes.all():
            raise ValueError("A group has no member.")
        # One sort of packed keys is several times faster than a stable argsort.
        members = np.sort(groups.astype(np.int64) << 32 | features) & 0xFFFFFFFF
        return cls(members, np.cumsum(sizes) - sizes, sizes)

    @classmethod
    def from_labels(cls, labels: Indices) -> Self:
        """From each feature's one group."""
        return cls.from_pairs(np.arange(labels.size), labels)

    def __len__(self) -> int:
        return self.sizes.size

    def gather(self, values: Array) -> Array:
        """Values by feature (…, p) as values by member."""
        return np.take(values, self.members, axis=-1)

    def sums(self, by_member: Array) -> Array:
        return np.add.reduceat(by_member, self.starts, axis=-1)

    def expand(self, chosen: Indices) -> tuple[Indices, Indices]:
        """For each member of the `chosen` groups: its group's place there, and its feature."""
        sizes = self.sizes[chosen]
        owners = np.repeat(np.arange(chosen.size), sizes)
        offsets = self.starts[chosen] - (np.cumsum(sizes) - sizes)
        return owners, self.members[np.arange(owners.size) + offsets[owners]]

    def only(self, chosen: Indices) -> Self:
        """The `chosen` groups, in that order."""
        sizes = self.sizes[chosen]
        return type(self)(self.expand(chosen)[1], np.cumsum(sizes) - sizes, sizes)
