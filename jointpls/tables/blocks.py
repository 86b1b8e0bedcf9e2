"""A fitted block as the tables that users download."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jointpls.assemble.design import Design
from jointpls.assemble.experiment import NamedBlock
from jointpls.assemble.mapping.features import MappedFeatures, NamedGroups
from jointpls_engine.data.views import View, runs
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.model import BlockFit
from jointpls_engine.quality.diagnostics import observed_correlations
from jointpls_engine.selection.bootstrap import Stability, final_selection

EDGE_FEATURES = 50


class FittedBlock(NamedTuple):
    """A block, with all that a fit says of it."""

    block: NamedBlock
    fit: BlockFit
    views: Sequence[View]  # as it was fitted: whole, or by study where each has its own loadings
    rates: Stability | None


def component_names(count: int) -> list[str]:
    return [f"comp{number}" for number in range(1, count + 1)]


def block_tables(
    fitted: FittedBlock, design: Design, *, per_study: bool
) -> Iterator[tuple[str, pa.Table]]:
    """Each table with its name after the block's."""
    block, fit, _, rates = fitted
    ids = block.features.ids
    studies = pa.array(design.studies.names) if per_study and design.studies else None
    order = design.samples.order_in(block.name)
    samples = {"sample": design.samples.ids.take(order)}

    if studies is None:
        yield "loadings.csv", by_component({"feature": ids}, fit.loadings[:, 0])
    else:
        feature, study = each_study(np.arange(len(ids)), len(studies))
        labels = {"feature": ids.take(feature), "study": studies.take(study)}
        yield "loadings.csv", by_component(labels, fit.loadings[:, study, feature])
    yield "scores.csv", by_component(samples, fit.scores[:, order])
    yield "vip.csv", by_component({"feature": ids}, fit.vip)
    yield "selected.csv", _selected(block.features, fit, studies)
    if block.features.groups:
        group_rates = rates.group_rates if rates else None
        yield "groups.csv", _groups(block.features.groups, fit.importance, fit.kept, group_rates)
    if block.features.outer:
        yield "outer_groups.csv", _outer_groups(block.features.outer, fit, rates)
    if rates:
        yield "stability.csv", _stability(ids, fit, rates, studies)
    if len(fit.orthogonal_scores):
        yield "orthogonal_loadings.csv", by_component({"feature": ids}, fit.orthogonal_loadings)
        yield "orthogonal_scores.csv", by_component(samples, fit.orthogonal_scores[:, order])


def by_component(labels: dict[str, pa.Array], values: Array) -> pa.Table:
    # Adding zero turns -0.0 into 0.0.
    return pa.table(labels | dict(zip(component_names(len(values)), values + 0.0, strict=True)))


def _selected(features: MappedFeatures, fit: BlockFit, studies: pa.Array | None) -> pa.Table:
    """Largest loading first: a row per feature, for each selected group and study that it is in."""
    parts = []
    for index, name in enumerate(component_names(len(fit.loadings))):
        loadings, kept = fit.loadings[index], np.flatnonzero(fit.kept[index])
        owners, members = features.groups.groups.expand(kept) if features.groups else (kept, kept)
        sizes = np.abs(loadings[:, members]).max(axis=0)
        order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
        rows, study = each_study(order, len(loadings))
        feature = members[rows]
        columns = {
            "component": labelled(name, rows.size),
            "feature": features.ids.take(feature),
            "group": features.groups.names.take(kept[owners[rows]])
            if features.groups
            else pa.nulls(rows.size, pa.string()),
            "loading": loadings[study, feature] + 0.0,
            "vip": fit.vip[index, feature],
        }
        parts.append(
            pa.table(columns | ({} if studies is None else {"study": studies.take(study)}))
        )
    return pa.concat_tables(parts)


def _groups(named: NamedGroups, importance: Array, kept: Mask, rates: Array | None) -> pa.Table:
    """Most important first."""
    parts = []
    for index, name in enumerate(component_names(len(importance))):
        order = np.argsort(-importance[index])
        columns = {
            "component": labelled(name, order.size),
            "group": named.names.take(order),
            "size": named.groups.sizes[order],
            "importance": importance[index, order],
            "selected": kept[index, order],
        }
        if rates is not None:
            rate = rates[index, order]
            columns |= {"rate": rate, "stable": final_selection(kept[index, order], rate)}
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def _outer_groups(
    levels: Sequence[NamedGroups], fit: BlockFit, rates: Stability | None
) -> pa.Table:
    parts = []
    for index, run in enumerate(runs([len(level.names) for level in levels])):
        own_rates = rates.outer_rates[:, run] if rates else None
        table = _groups(
            levels[index], fit.outer_importance[:, run], fit.outer_kept[:, run], own_rates
        )
        parts.append(table.add_column(1, "level", pa.repeat(index + 2, len(table))))
    return pa.concat_tables(parts)


def _stability(
    ids: pa.Array, fit: BlockFit, rates: Stability, studies: pa.Array | None
) -> pa.Table:
    feature, study = each_study(np.arange(len(ids)), fit.loadings.shape[1])
    stable = final_selection(np.abs(fit.loadings).max(axis=1) > 0, rates.feature_rates)
    labels = ids if studies is None else ids.take(feature)
    parts = [
        pa.table(
            {
                "component": labelled(name, feature.size),
                "feature": labels,
                "rate": rates.feature_rates[index, feature],
                "stable": stable[index, feature],
                "low": rates.low[index, study, feature].astype(np.float32) + 0,
                "high": rates.high[index, study, feature].astype(np.float32) + 0,
            }
            | ({} if studies is None else {"study": studies.take(study)})
        )
        for index, name in enumerate(component_names(len(fit.loadings)))
    ]
    return pa.concat_tables(parts)


def edges_table(blocks: Sequence[FittedBlock], design: Design) -> pa.Table:
    """The correlations between the features of two blocks that each component loads most."""
    parts, studies, (first, second) = [], design.studies, blocks
    for index, name in enumerate(component_names(len(first.fit.loadings))):
        ours, theirs = (strongest(each.fit.loadings[index], EDGE_FEATURES) for each in blocks)
        for study, (view, other) in enumerate(zip(first.views, second.views, strict=True)):
            values, counts = observed_correlations(view.only(ours), other.only(theirs))
            columns = {"component": labelled(name, values.size)}
            for each, rows in (
                (first, np.repeat(ours, theirs.size)),
                (second, np.tile(theirs, ours.size)),
            ):
                columns[f"{each.block.name}_feature"] = each.block.features.ids.take(rows)
            columns["correlation"] = pa.array(values.ravel(), from_pandas=True)
            if studies and len(first.views) > 1:
                columns["study"] = pa.repeat(studies.names[study], values.size)
            parts.append(pa.table(columns | {"n": counts.ravel()}))
    return pa.concat_tables(parts)


def strongest(loadings: Array, count: int) -> Indices:
    """Up to `count` selected features of one component (S, p), the largest loading first."""
    sizes = np.abs(loadings).max(axis=0)
    selected = np.flatnonzero(sizes)
    return selected[np.argsort(-sizes[selected])[:count]]


def each_study(items: Indices, studies: int) -> tuple[Indices, Indices]:
    return np.repeat(items, studies), np.tile(np.arange(studies), items.size)


def labelled(label: str, count: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int8), [label])
