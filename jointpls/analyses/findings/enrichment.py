"""Each component's genes, tested against the user's gene sets: as a list, and by their ranks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.analyses.findings.components import ComponentTests
from jointpls.analyses.findings.genes import BlockGenes
from jointpls.assemble.experiment import NamedBlock
from jointpls.assemble.ids import match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.mapping.features import NamedGroups
from jointpls.data.dataset import Dataset
from jointpls.notices import counted
from jointpls.request.analyses import FitRequest
from jointpls.tables.blocks import component_names
from jointpls_engine.association.significance import benjamini_hochberg
from jointpls_engine.data.groups import Groups
from jointpls_engine.inference.enrichment import (
    over_representation,
    rank_sets,
    size_strata,
)

_LABELS = dict.fromkeys(["block", "component", "set"], pa.string())
_TEST = dict.fromkeys(["p", "q"], pa.float64())
LISTS_SCHEMA = pa.schema(
    _LABELS | dict.fromkeys(["overlap", "size"], pa.int64()) | _TEST | {"genes": pa.string()}
)
RANKS_SCHEMA = pa.schema(_LABELS | {"size": pa.int64(), "direction": pa.string()} | _TEST)
# Of the background or of the gene sets' genes, whichever are fewer.
FEWEST_SHARED = 0.05
# The test of the first component has spent the error rate. If it fails, sets get this much more.
SECOND_CHANCE = 0.2


def enrichment_tables(
    request: FitRequest,
    blocks: Sequence[BlockGenes],
    components: ComponentTests,
    gene_sets: Dataset,
    ledger: Ledger,
) -> dict[str, pa.Table]:
    """Both tables. In each list, the smallest p comes first."""
    lists, ranks = [LISTS_SCHEMA.empty_table()], [RANKS_SCHEMA.empty_table()]
    for genes in blocks:
        sets = _sets_within(genes.names, gene_sets, genes.block, ledger)
        if not sets or not (sets := _of_size(sets, request.set_sizes, genes, ledger)):
            continue
        names = component_names(len(genes.listed))
        passes = components.takes_part(genes.block.name)
        has_scores = components.comparisons[genes.block.name].scores[0].any()
        for index, (name, listed) in enumerate(zip(names, genes.listed, strict=True)):
            labels = genes.block.name, name
            if listed.any() and not listed.all():
                lists.append(_table(labels, _test_list(sets, genes, index), LISTS_SCHEMA))
            if passes[index] or (not index and not components.passes[0] and has_scores):
                share = 1 if passes[index] else SECOND_CHANCE / len(blocks)
                columns = _test_ranks(sets, genes, components, index, share)
                ranks.append(_table(labels, columns, RANKS_SCHEMA))
        if whole := [name for name, own in zip(names, genes.listed, strict=True) if own.all()]:
            ledger.warn(
                "enrichment_skipped",
                f"The list of {', '.join(whole)} of {genes.block.title} holds every gene, so no "
                "set can stand out in it. See set_ranks.csv.",
            )
    return {"enrichment.csv": pa.concat_tables(lists), "set_ranks.csv": pa.concat_tables(ranks)}


def _table(labels: Sequence[str], columns: list[Any], schema: pa.Schema) -> pa.Table:
    table = pa.table([*(pa.repeat(label, len(columns[0])) for label in labels), *columns], schema)
    return table.sort_by([("p", "ascending"), ("set", "ascending")])


def _test_list(sets: NamedGroups, genes: BlockGenes, component: int) -> list[Any]:
    """The columns from `set` on. A set's genes run from the strongest down."""
    assert genes.tests
    listed, count = genes.listed[component], len(sets.names)
    # Genes with the same lead feature enter a list together, so they are one draw.
    draws = np.unique(genes.tests.leads[component] * 2 + listed, return_inverse=True)[1]
    drawn, sizes = np.bincount(draws, listed) > 0, np.zeros(draws.max() + 1, np.intp)
    np.maximum.at(sizes, draws, genes.sizes)
    members, owners = sets.pairs()
    by_draw = Groups.from_pairs(*np.divmod(np.unique(draws[members] * count + owners), count))
    p = over_representation(by_draw, drawn, size_strata(sizes))
    overlaps = np.add.reduceat(drawn[by_draw.members], by_draw.starts, dtype=np.intp)

    owners, members = owners[listed[members]], members[listed[members]]
    ranks = np.argsort(genes.in_order(component))
    hits = genes.names.take(members[np.lexsort((ranks[members], owners))])
    offsets = np.searchsorted(owners, np.arange(count + 1)).astype(np.int32)
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, hits), ";")
    return [sets.names, overlaps, sets.groups.sizes, p, benjamini_hochberg(p), joined]


def _test_ranks(
    sets: NamedGroups, genes: BlockGenes, components: ComponentTests, component: int, share: float
) -> list[Any]:
    """The columns from `set` on, with q-values for a `share` of the error rate."""
    assert genes.tests
    comparison = components.comparisons[genes.block.name]
    directions, p = rank_sets(
        *(comparison.view, comparison.nulls[component], comparison.scores[component]),
        *(genes.tests.deviates[component], genes.tests.leads[component], sets.groups),
    )
    words = pa.array(np.where(directions > 0, "up", "down"))
    return [sets.names, sets.groups.sizes, words, p, (benjamini_hochberg(p) / share).clip(max=1)]


def _of_size(
    sets: NamedGroups, limits: Sequence[int], genes: BlockGenes, ledger: Ledger
) -> NamedGroups | None:
    sizes, (least, most) = sets.groups.sizes, limits
    if (chosen := np.flatnonzero((sizes >= least) & (sizes <= most))).size:
        return sets.only(chosen)
    ledger.warn(
        "enrichment_skipped",
        f"No gene set has from {least:,} to {most:,} of the genes of {genes.block.title}; they "
        f"have from {sizes.min():,} to {sizes.max():,}. Widen set_sizes.",
    )
    return None


def _sets_within(
    background: pa.Array, source: Dataset, block: NamedBlock, ledger: Ledger
) -> NamedGroups | None:
    """The sets, cut down to the background."""
    table = source.pairs
    genes, sets = table["feature"].chunk(0), table["group"].chunk(0)
    match = match_ids(genes.dictionary, background)
    report_rewritten(ledger, match, genes.dictionary, background, (source.filename, block.title))
    if match.found < FEWEST_SHARED * min(len(background), len(genes.dictionary)):
        ledger.warn(
            "gene_sets_unmatched",
            f"{source.filename} has {match.found:,} of the {counted(len(background), 'gene')} of "
            f"{block.title}, so enrichment can say little about them. The sets have "
            f"{some(genes.dictionary)}, and the lists {some(background)}. Use gene sets with the "
            f"same kind of id, or give {block.name}_genes, a map from the features to such ids.",
        )
    if not match.found:
        return None
    members = match.places[genes.indices.to_numpy()]
    return NamedGroups.of(sets.dictionary, members, sets.indices.to_numpy())
