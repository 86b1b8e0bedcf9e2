"""Each component's gene list, tested against the user's gene sets."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.store.datafiles import load_groups
from engine.algebra import Array, Indices, Mask
from engine.description import Side
from engine.enrichment import benjamini_hochberg, over_representation, size_strata
from worker.analyses.features import NamedGroups, by_gene
from worker.analyses.gene_lists import score_genes
from worker.analyses.ids import match_ids, report_rewritten
from worker.analyses.inputs import Input
from worker.analyses.ledger import Ledger, counted, some
from worker.analyses.problem import NamedBlock
from worker.analyses.tables import component_names

SCHEMA = pa.schema(
    dict.fromkeys(["block", "component", "set"], pa.string())
    | dict.fromkeys(["overlap", "size"], pa.int64())
    | {"p": pa.float64(), "q": pa.float64(), "genes": pa.string()}
)
# Of the background or of the gene sets' genes, whichever are fewer.
FEWEST_SHARED = 0.05


def enrichment_table(
    blocks: Sequence[tuple[NamedBlock, Side]], gene_sets: Input, ledger: Ledger
) -> pa.Table:
    """A row for each list and each set with a gene in its background, smallest p first."""
    tables = [table for pair in blocks for table in _block_tables(*pair, gene_sets, ledger)]
    return pa.concat_tables([SCHEMA.empty_table(), *tables])


def _block_tables(
    block: NamedBlock, side: Side, gene_sets: Input, ledger: Ledger
) -> Iterator[pa.Table]:
    features = block.features
    sizes = by_gene(features, side.varies.astype(float)).astype(np.intp)
    eligible = sizes > 0
    background = (features.genes.names if features.genes else features.ids).filter(eligible)
    lists, whole = {}, []
    for index, component in enumerate(component_names(len(side.loadings))):
        genes = score_genes(features, side, index)
        if genes.selected[eligible].all():
            whole.append(component)
        else:
            lists[component] = genes.selected[eligible], np.abs(genes.scores[eligible])
    if whole:
        ledger.warn(
            "enrichment_skipped",
            f"No gene sets were tested for {', '.join(whole)} of {block.title}: every gene is "
            f"selected. Lower keep_{block.name}, or use the .rnk file in a ranked test.",
        )
    if lists and (sets := _sets_within(background, gene_sets, block, ledger)):
        strata = size_strata(sizes[eligible])
        for component, (selected, strengths) in lists.items():
            labels = [pa.repeat(label, len(sets.names)) for label in (block.name, component)]
            columns = _test_list(sets, background, selected, strengths, strata)
            table = pa.table([*labels, *columns], schema=SCHEMA)
            yield table.sort_by([("p", "ascending"), ("set", "ascending")])


def _test_list(
    sets: NamedGroups, background: pa.Array, selected: Mask, strengths: Array, strata: Indices
) -> list[pa.Array | Array | Indices]:
    """The columns from `set` on. A set's genes run from the strongest down."""
    p = over_representation(sets.groups, selected, strata)
    owners, members = sets.groups.expand(np.arange(p.size))
    owners, members = owners[selected[members]], members[selected[members]]
    overlaps = np.bincount(owners, minlength=p.size)
    hits = background.take(members[np.lexsort((-strengths[members], owners))])
    offsets = np.concatenate([[0], np.cumsum(overlaps)], dtype=np.int32)
    genes = pc.binary_join(pa.ListArray.from_arrays(offsets, hits), ";")
    return [sets.names, overlaps, sets.groups.sizes, p, benjamini_hochberg(p), genes]


def _sets_within(
    background: pa.Array, source: Input, block: NamedBlock, ledger: Ledger
) -> NamedGroups | None:
    """The sets, cut down to the background."""
    table = load_groups(source.folder)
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
