"""The genes behind each component, in the forms that enrichment tools read."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from engine.algebra import Array, Mask
from engine.description import Side
from worker.analyses.features import Features, by_gene
from worker.analyses.ledger import Ledger, counted, some
from worker.analyses.problem import NamedBlock
from worker.analyses.tables import component_names


class GeneScores(NamedTuple):
    selected: Mask
    directions: Array  # 1 up, -1 down, 0 where studies disagree or the gene is not selected
    scores: Array  # dense and signed


def gene_list_tables(
    blocks: Sequence[tuple[NamedBlock, Side]], ledger: Ledger
) -> Iterator[tuple[str, pa.Table]]:
    """Each file with its name inside `gene_lists/`. Lists run from the strongest gene down."""
    sets = []
    for block, side in blocks:
        features = block.features
        names = features.genes.names if features.genes else features.ids
        eligible = by_gene(features, side.varies.astype(float)) > 0
        background = names.filter(eligible)
        yield f"{block.name}_background.txt", pa.table({"gene": background})
        for index, component in enumerate(component_names(len(side.loadings))):
            stem, genes = f"{block.name}_{component}", score_genes(features, side, index)
            yield f"{stem}.rnk", pa.table({"gene": background, "score": genes.scores[eligible]})
            chosen = np.flatnonzero(genes.selected)
            chosen = chosen[np.argsort(-np.abs(genes.scores[chosen]))]
            for suffix, members in (
                ("", chosen),
                ("_up", chosen[genes.directions[chosen] > 0]),
                ("_down", chosen[genes.directions[chosen] < 0]),
            ):
                listed = names.take(members)
                yield f"{stem}{suffix}.txt", pa.table({"gene": listed})
                if members.size:
                    sets.append((stem + suffix, listed))
        _report_geneless(block, side, ledger)
    yield "selected.gmt", _gene_sets(sets)


def score_genes(features: Features, side: Side, component: int) -> GeneScores:
    """A gene's score is the root mean square of its features' unshrunk associations.

    Its sign is that of their summed loadings or, if it is not selected, summed associations.
    """
    loadings, associations = side.loadings[component], side.associations[component]
    selected = by_gene(features, 1.0 * loadings.any(axis=0)) > 0
    if features.genes_are_groups:
        # A gene that only shares a feature with a selected gene is not itself selected.
        selected &= side.kept[component, : selected.size]
    effects = by_gene(features, loadings) * selected
    directions = np.sign(effects.max(axis=0).clip(0)) + np.sign(effects.min(axis=0).clip(None, 0))
    leaning = np.where(selected, effects.sum(axis=0), by_gene(features, associations.sum(axis=0)))
    sizes = features.genes.groups.sizes if features.genes else 1
    strengths = np.sqrt(by_gene(features, np.square(associations).sum(axis=0)) / sizes)
    return GeneScores(selected, directions, np.copysign(strengths, leaning) + 0.0)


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


def _report_geneless(block: NamedBlock, side: Side, ledger: Ledger) -> None:
    if block.features.genes is None:
        return
    geneless = block.features.genes.ungrouped(len(block.features.ids))
    selected = geneless[side.loadings[..., geneless].any(axis=(0, 1))]
    if selected.size:
        ledger.warn(
            "features_without_gene",
            f"The gene lists lack {counted(selected.size, 'selected feature')} of {block.title} "
            f"with no gene in the map: {some(block.features.ids.take(selected))}. "
            f"See {block.name}_selected.csv.",
        )
