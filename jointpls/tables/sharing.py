"""What only a fit of three blocks or more has: who shares what, and the links between features."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.design import Design
from jointpls.assemble.pairing import Samples
from jointpls.tables.blocks import FittedBlock, by_component, component_names, labelled, strongest
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.multiblock import consensus
from jointpls_engine.quality.diagnostics import observed_correlations

# The features of a component that have edges, over all blocks and at least in each.
EDGE_FEATURES, FEWEST_EDGE_FEATURES = 120, 10
# A network shows each component's strongest edges.
NETWORK_EDGES, WEAKEST_EDGE = 150, 0.3
SIGNATURE_FEATURES = 100


def sharing_tables(blocks: Sequence[FittedBlock], design: Design) -> Iterator[tuple[str, pa.Table]]:
    measured = [each for each in blocks if not each.block.is_outcome]
    scores = np.array([each.fit.scores for each in measured])
    shared = consensus(scores[:, None], np.ones((1, scores.shape[2])))[0]
    yield "scores.csv", consensus_table(design.samples, shared)
    edges = _edges(blocks)
    yield "edges.csv", pa.concat_tables(edges)
    yield "network.csv", pa.concat_tables(map(_network, edges))
    yield "signature.csv", _signature(measured, design.samples)


def consensus_table(samples: Samples, scores: Array) -> pa.Table:
    """From `scores` (K, N) that are 0 where a sample has no block that takes part."""
    order = samples.order
    known = np.where(scores == 0, np.nan, scores)
    return by_component({"sample": samples.ids.take(order)}, known[:, order])


def components_table(
    blocks: Sequence[FittedBlock],
    p_values: Mapping[str, Array],
    takes_part: Mapping[str, Mask],
    listed: Mapping[str, Indices],
) -> pa.Table:
    """Each mapping has an array (K,) for each measured block; `p_values` only if there were tests."""
    measured = [each for each in blocks if not each.block.is_outcome]
    rows = [
        (
            component,
            name,
            each.fit.explained[index],
            p,
            takes_part[name][index],
            listed[name][index],
        )
        for index, component in enumerate(component_names(len(blocks[0].fit.scores)))
        for each in measured
        for name in [each.block.name]
        for p in [p_values[name][index] if p_values else np.nan]
    ]
    names = ["component", "block", "explained", "p", "takes_part", "listed"]
    return pa.table(list(map(pa.array, zip(*rows, strict=True))), names=names)


def _edges(blocks: Sequence[FittedBlock]) -> list[pa.Table]:
    """For each component: the correlations between the features that its blocks load most."""
    count, tables = max(EDGE_FEATURES // len(blocks), FEWEST_EDGE_FEATURES), []
    for index, name in enumerate(component_names(len(blocks[0].fit.loadings))):
        leading = ((each, strongest(each.fit.loadings[index], count)) for each in blocks)
        ends = [(each.block, own, each.views[0].only(own)) for each, own in leading if own.size]
        parts = []
        for (source, ours, view), (target, theirs, other) in combinations(ends, 2):
            values, counts = observed_correlations(view, other)
            columns = {
                "component": labelled(name, values.size),
                "source_block": pa.repeat(source.name, values.size),
                "source": source.features.ids.take(np.repeat(ours, theirs.size)),
                "target_block": pa.repeat(target.name, values.size),
                "target": target.features.ids.take(np.tile(theirs, ours.size)),
                "correlation": pa.array(values.ravel(), from_pandas=True),
                "n": counts.ravel(),
            }
            parts.append(pa.table(columns))
        tables.append(pa.concat_tables(parts).combine_chunks())
    return tables


def _network(edges: pa.Table) -> pa.Table:
    """Cytoscape takes the first two columns for the nodes, whose names must differ between blocks."""
    sizes = np.nan_to_num(np.abs(edges["correlation"].to_numpy()))
    order = np.argsort(-sizes, kind="stable")[:NETWORK_EDGES]
    edges = edges.take(order[sizes[order] >= WEAKEST_EDGE])
    ends = ("source", "target")
    nodes = {
        end: pc.binary_join_element_wise(edges[f"{end}_block"], edges[end], ":") for end in ends
    }
    columns = nodes | {name: edges[name] for name in ("correlation", "component")}
    for end in ends:
        columns |= {f"{end}_block": edges[f"{end}_block"], f"{end}_feature": edges[end]}
    return pa.table(columns)


def _signature(blocks: Sequence[FittedBlock], samples: Samples) -> pa.Table:
    """The leading features in standard deviations, after studies and covariates."""
    loaded = sum(int(each.fit.loadings.any(axis=(1, 2)).sum()) for each in blocks)
    count, order = max(SIGNATURE_FEATURES // loaded, 1), samples.order
    columns = {"sample": samples.ids.take(order)}
    for block, fit, (whole,), _ in blocks:
        leading = np.concatenate([strongest(own, count) for own in fit.loadings])
        if not (features := np.array(list(dict.fromkeys(leading.tolist())), np.intp)).size:
            continue
        view = whole.only(features)
        values = view.columns()[0] / np.sqrt(view.squares.T / (view.weights.sum() - 1))
        values[:, view.weights[0] == 0] = np.nan
        for study in view.studies:
            if study.raw.missing is not None:
                values[:, study.samples][study.raw.missing] = np.nan
        names = (f"{block.name}:{each}" for each in block.features.ids.take(features).to_pylist())
        columns |= dict(zip(names, values[:, order], strict=True))
    return pa.table(columns)
