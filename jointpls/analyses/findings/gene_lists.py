"""The genes behind each component, in the forms that enrichment tools read."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from jointpls.analyses.findings.genes import BlockGenes
from jointpls.assemble.experiment import NamedBlock
from jointpls.assemble.ledger import Ledger, some
from jointpls.notices import counted
from jointpls.tables.blocks import component_names, labelled
from jointpls_engine.methods.model import BlockFit


def gene_tables(blocks: Sequence[BlockGenes]) -> Iterator[tuple[str, pa.Table]]:
    """Each file with its path. Lists run from the strongest gene down."""
    sets = []
    for genes in blocks:
        block = genes.block.name
        yield f"gene_lists/{block}_background.txt", pa.table({"gene": genes.names})
        if genes.tests:
            yield f"{block}_genes.csv", _tests_table(genes)
        for index, component in enumerate(component_names(len(genes.listed))):
            stem, listed = f"{block}_{component}", genes.in_order(index, genes.listed[index])
            ranked = {"gene": genes.names, "score": genes.scores[index] + 0.0}
            yield f"gene_lists/{stem}.rnk", pa.table(ranked)
            lists = {
                stem: listed,
                f"{stem}_up": listed[genes.directions[index, listed] > 0],
                f"{stem}_down": listed[genes.directions[index, listed] < 0],
            }
            for name, chosen in lists.items():
                members = genes.names.take(chosen)
                yield f"gene_lists/{name}.txt", pa.table({"gene": members})
                if len(members):
                    sets.append((name, members))
            if genes.signature is not None:
                members = genes.names.take(genes.in_order(index, genes.signature[index]))
                yield f"gene_lists/{stem}_signature.txt", pa.table({"gene": members})
    yield "gene_lists/selected.gmt", _gene_sets(sets)


def _tests_table(genes: BlockGenes) -> pa.Table:
    """Smallest p first."""
    assert genes.tests
    assert genes.q is not None
    parts, count = [], len(genes.names)
    for index, component in enumerate(component_names(len(genes.listed))):
        effects, p = genes.tests.effects[index], genes.tests.p[index]
        order = np.lexsort((-np.abs(effects), p))
        rates = pa.nulls(count, pa.float64()) if genes.rates is None else genes.rates[index, order]
        columns = {
            "component": labelled(component, count),
            "gene": genes.names.take(order),
            "features": genes.sizes[order],
            "effect": effects[order] + 0.0,
            "p": p[order],
            "q": genes.q[index, order],
            "selected": genes.selected[index, order],
            "rate": rates,
        }
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def _gene_sets(sets: Sequence[tuple[str, pa.Array]]) -> pa.Table:
    genes = pa.chunked_array([members for _, members in sets], pa.string()).combine_chunks()
    offsets = np.cumsum([0, *(len(members) for _, members in sets)], dtype=np.int32)
    return pa.table(
        {
            "name": pa.array([name for name, _ in sets], pa.string()),
            "description": pa.repeat("jointpls", len(sets)),
            "genes": pa.ListArray.from_arrays(offsets, genes),
        }
    )


def note_geneless(block: NamedBlock, fit: BlockFit, ledger: Ledger) -> None:
    if block.features.genes is None:
        return
    geneless = block.features.genes.ungrouped(len(block.features.ids))
    selected = geneless[fit.loadings[..., geneless].any(axis=(0, 1))]
    if selected.size:
        ledger.warn(
            "features_without_gene",
            f"The gene lists lack {counted(selected.size, 'selected feature')} of {block.title} "
            f"with no gene in the map: {some(block.features.ids.take(selected))}. "
            f"See {block.name}_selected.csv.",
        )
