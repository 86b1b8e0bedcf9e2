"""Where features and groups lie, for a Manhattan plot."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from jointpls.assemble.ledger import Ledger
from jointpls.assemble.mapping.features import NamedGroups
from jointpls.assemble.mapping.positions import loci_from_ids, loci_from_regions
from jointpls.request.analyses import BlockRequest
from jointpls_engine.linalg.algebra import Indices

UNKNOWN = -1


class Places(NamedTuple):
    names: list[str]  # of the chromosomes
    chromosomes: Indices  # or UNKNOWN
    positions: Indices

    @classmethod
    def of_features(cls, ids: pa.Array, block: BlockRequest, ledger: Ledger) -> Self:
        """From the window's positions, else from the matrix's .bim, else from the ids."""
        source = block.positions or block.data
        if source.regions is not None:
            files = source.filename, block.data.filename
            loci = loci_from_regions(ids, source.regions, files, ledger)
        else:
            loci = loci_from_ids(ids)
        chromosomes, positions = np.full((2, len(ids)), UNKNOWN)
        owners, first = np.unique(loci.owners, return_index=True)
        chromosomes[owners] = loci.intervals.chromosomes[first]
        positions[owners] = loci.intervals.starts[first]
        return cls(loci.chromosomes, chromosomes, positions)

    def of_groups(self, groups: NamedGroups) -> Self:
        """Each group lies at the middle one of its members that have a place."""
        members, owners = groups.pairs()
        order = np.lexsort((self.positions[members], self.chromosomes[members], owners))
        unknown = groups.groups.sums(1.0 * (self.chromosomes[members] == UNKNOWN)).astype(np.intp)
        middles = members[order][groups.groups.starts + (unknown + groups.groups.sizes - 1) // 2]
        return type(self)(self.names, self.chromosomes[middles], self.positions[middles])

    def columns(self, rows: Indices) -> dict[str, pa.Array]:
        chromosomes = self.chromosomes[rows]
        unknown = chromosomes == UNKNOWN
        return {
            "chromosome": pa.array(self.names, pa.string()).take(
                pa.array(chromosomes, mask=unknown)
            ),
            "position": pa.array(self.positions[rows], mask=unknown),
        }
