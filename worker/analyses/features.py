"""A block's features: which are used, their groups, and the genes they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from app.specs.notices import InputError
from app.store.datafiles import load_groups
from engine.algebra import Indices
from engine.groups import Groups
from worker.analyses.ids import ABSENT, match_ids, report_rewritten
from worker.analyses.inputs import BlockName, Input
from worker.analyses.ledger import Ledger, counted, some


@dataclass(frozen=True)
class NamedGroups:
    names: pa.Array
    groups: Groups

    def ungrouped(self, width: int) -> Indices:
        return np.flatnonzero(np.bincount(self.groups.members, minlength=width) == 0)

    def with_singletons(self, features: Indices, names: pa.Array) -> Self:
        owners, members = self.groups.expand(np.arange(len(self.groups)))
        owners = np.concatenate([owners, len(self.groups) + np.arange(features.size)])
        groups = Groups.from_pairs(np.concatenate([members, features]), owners)
        return type(self)(pa.concat_arrays([self.names, names]), groups)

    def renumbered(self, used: Indices) -> Self:
        """The same groups, once all features but the sorted `used` are gone."""
        members = np.searchsorted(used, self.groups.members)
        return type(self)(self.names, Groups(members, self.groups.starts, self.groups.sizes))


@dataclass(frozen=True)
class Features:
    ids: pa.Array
    columns: Indices  # their places in the stored matrix
    groups: NamedGroups | None = None
    genes: NamedGroups | None = None  # None: the features are the genes
    genes_are_groups: bool = False  # the genes are the first groups; groups of one may follow


def map_features(
    name: BlockName,
    ids: pa.Array,
    inputs: Mapping[str, Input],
    ledger: Ledger,
    *,
    keep_ungrouped: bool,
) -> Features:
    """Match the block's group map and gene map to its feature ids."""
    group_map, gene_map = inputs.get(f"{name}_groups"), inputs.get(f"{name}_genes")
    matrix, columns = inputs[name].filename, np.arange(len(ids))
    groups = genes = None
    if group_map:
        groups = genes = _matched(group_map, ids, matrix, ledger)
        ungrouped = groups.ungrouped(len(ids))
        if ungrouped.size and keep_ungrouped:
            groups = groups.with_singletons(ungrouped, ids.take(ungrouped))
        elif ungrouped.size:
            ledger.leave_out(
                "x_feature" if name == "x" else "y_feature",
                ids.take(ungrouped),
                f"of {matrix} in no group of {group_map.filename}",
                'With ungrouped: "keep", each is a group of its own.',
            )
            columns = np.delete(columns, ungrouped)
            ids, groups = ids.take(columns), groups.renumbered(columns)
            genes = groups
    if gene_map and gene_map != group_map:
        return Features(ids, columns, groups, _matched(gene_map, ids, matrix, ledger))
    return Features(ids, columns, groups, genes, genes_are_groups=groups is not None)


def _matched(source: Input, ids: pa.Array, matrix: str, ledger: Ledger) -> NamedGroups:
    """The groups of a map that have a member among `ids`."""
    table = load_groups(source.folder)
    features, groups = table["feature"].chunk(0), table["group"].chunk(0)
    match = match_ids(features.dictionary, ids)
    if not match.found:
        raise InputError(
            "no_mapped_features",
            f"{source.filename} names no feature of {matrix}. The map has "
            f"{some(features.dictionary)}, and the matrix {some(ids)}. Put the matrix's feature "
            "ids in the map's first column, or name their column with id_column.",
        )
    report_rewritten(ledger, match, features.dictionary, ids, (source.filename, matrix))
    if (strangers := np.flatnonzero(match.places == ABSENT)).size:
        ledger.warn(
            "map_features_unused",
            f"Ignored {counted(strangers.size, 'feature')} of {source.filename} not among those "
            f"used from {matrix}: {some(features.dictionary.take(strangers))}.",
        )
    members = match.places[features.indices.to_numpy()]
    members, owners = members[members != ABSENT], groups.indices.to_numpy()[members != ABSENT]
    present = np.bincount(owners, minlength=len(groups.dictionary)) > 0
    numbers = np.cumsum(present) - 1
    return NamedGroups(
        groups.dictionary.filter(present), Groups.from_pairs(members, numbers[owners])
    )
