"""A block's group map and gene map, matched to its features."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.mapping.features import MappedFeatures, NamedGroups
from jointpls.assemble.mapping.regions import genes_by_position
from jointpls.data.dataset import Dataset
from jointpls.notices import InputError, counted
from jointpls.request.analyses import BlockRequest
from jointpls.request.steps import Window
from jointpls_engine.linalg.algebra import Indices

INNER_ADVICE = (
    "Put the matrix's feature ids in the map's first column, or name their column with id_column."
)
OUTER_ADVICE = "List the levels innermost first, and use the same kind of gene id in both maps."


@dataclass(frozen=True)
class Maps:
    block: BlockRequest
    ledger: Ledger

    def groups(self, ids: pa.Array) -> NamedGroups | None:
        sources = [self._group_map, self.block.genes]
        if self.block.window and not any(each and each.spec.kind == "regions" for each in sources):
            raise InputError(
                "window_without_regions",
                f"{self.block.spelled['window']} needs regions, but the map was not uploaded with "
                "kind=regions. Upload a BED or GTF file so, or leave out the window.",
            )
        return self._matched(sources[0], ids) if sources[0] else None

    def features(
        self, ids: pa.Array, prepared: Indices, groups: NamedGroups | None
    ) -> MappedFeatures:
        """The features to fit, of those that the steps left. `groups` are over all `ids`."""
        spelled, group_map, gene_map = self.block.spelled, self._group_map, self.block.genes
        groups = genes = groups and groups.within(prepared, len(ids))
        ids, columns = _taken(ids, prepared), np.arange(prepared.size)
        outer: list[NamedGroups] = []
        if groups and group_map:
            if (ungrouped := groups.ungrouped(len(ids))).size == len(ids):
                raise InputError(
                    "no_mapped_features",
                    f"The filters leave no feature that is in a group of {group_map.filename}. "
                    "Make them milder.",
                )
            if self.block.keeps_ungrouped:
                groups, *outer = self._levels(_with_singletons(groups, ids))
            else:
                self._leave_out(ids.take(ungrouped), f"in no group of {group_map.filename}")
                groups, *outer = _connected(self._levels(groups))
                columns = np.flatnonzero(np.bincount(groups.groups.members))
                if outer:
                    stranded = np.setdiff1d(groups.ungrouped(len(ids)), ungrouped)
                    files = " and ".join(each.filename for each in self.block.groups[1:])
                    self._leave_out(ids.take(stranded), f"whose groups are in none of {files}")
                groups = genes = groups.within(columns, len(ids))
                ids = _taken(ids, columns)
        if gene_map and gene_map.holds_gene_sets:
            self.ledger.warn(
                "sets_as_genes",
                f"{gene_map.filename} seems to hold gene sets. As it is {spelled['genes']}, the "
                f"gene lists name its sets. To select sets, give it as {spelled['groups']} alone.",
            )
        if gene_map and gene_map != group_map:
            return MappedFeatures(ids, columns, groups, self._matched(gene_map, ids), outer=outer)
        if group_map and not gene_map and group_map.holds_gene_sets:
            if group_map.spec.kind == "groups":
                self.ledger.warn(
                    "groups_are_sets",
                    f"The groups of {group_map.filename} were taken for gene sets, so the gene "
                    "lists name their members. If they are genes, give it as "
                    f"{spelled['genes']} too.",
                )
            return MappedFeatures(ids, columns, groups, outer=outer)
        return MappedFeatures(ids, columns, groups, genes, groups is not None, outer)

    @property
    def _matrix(self) -> str:
        return self.block.data.filename

    @property
    def _group_map(self) -> Dataset | None:
        return next(iter(self.block.groups), None)

    def _levels(self, innermost: NamedGroups) -> list[NamedGroups]:
        """Each outer map, matched to the names of the groups inside it."""
        levels, inner = [innermost], self.block.groups[0]
        for source in self.block.groups[1:]:
            names = levels[-1].names
            level = self._listed(source, names, "member", inner.filename, OUTER_ADVICE)
            levels.append(_with_singletons(level, names) if self.block.keeps_ungrouped else level)
            inner = source
        return levels

    def _leave_out(self, ids: pa.Array, why: str) -> None:
        if len(ids):
            self.ledger.leave_out(
                self.block.name,
                ids,
                f"of {self._matrix} {why}",
                'With ungrouped: "keep", each is a group of its own.',
            )

    def _matched(self, source: Dataset, ids: pa.Array) -> NamedGroups:
        """The groups of a map that have a member among `ids`."""
        if source.spec.kind == "regions":
            window, matrix = self.block.window, self.block.data
            positions = self.block.positions or (None if matrix.regions is None else matrix)
            return genes_by_position(
                ids, source, window or Window(), positions, self._matrix, self.ledger
            )
        return self._listed(source, ids, "feature", self._matrix, INNER_ADVICE)

    def _listed(
        self, source: Dataset, ids: pa.Array, noun: str, origin: str, advice: str
    ) -> NamedGroups:
        table = source.pairs
        features, groups = table["feature"].chunk(0), table["group"].chunk(0)
        match = match_ids(features.dictionary, ids)
        if not match.found:
            raise InputError(
                "no_mapped_features",
                f"{source.filename} names no {noun} of {origin}. The map has "
                f"{some(features.dictionary)}, and {origin} has {some(ids)}. {advice}",
            )
        report_rewritten(self.ledger, match, features.dictionary, ids, (source.filename, origin))
        if (strangers := np.flatnonzero(match.places == ABSENT)).size:
            self.ledger.warn(
                "map_features_unused",
                f"Ignored {counted(strangers.size, noun)} of {source.filename} not among "
                f"those used from {origin}: {some(features.dictionary.take(strangers))}.",
            )
        members = match.places[features.indices.to_numpy()]
        return NamedGroups.of(groups.dictionary, members, groups.indices.to_numpy())


def _with_singletons(groups: NamedGroups, ids: pa.Array) -> NamedGroups:
    loose = groups.ungrouped(len(ids))
    return groups.with_singletons(loose, ids.take(loose)) if loose.size else groups


def _connected(levels: list[NamedGroups]) -> list[NamedGroups]:
    """Without the groups that no group of the outermost level reaches."""
    for inner in reversed(range(len(levels) - 1)):
        used = np.unique(levels[inner + 1].groups.members)
        levels[inner + 1] = levels[inner + 1].within(used, len(levels[inner].names))
        levels[inner] = levels[inner].only(used)
    return levels


def _taken(ids: pa.Array, places: Indices) -> pa.Array:
    return ids if places.size == len(ids) else ids.take(places)
