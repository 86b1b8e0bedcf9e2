"""A fitted block as the tables that users download."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from jointpls.assemble.design import Design
from jointpls.assemble.experiment import Experiment, NamedBlock
from jointpls.assemble.mapping.features import MappedFeatures, NamedGroups
from jointpls_engine.data.views import runs
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.model import Model, Side
from jointpls_engine.quality.diagnostics import observed_correlations
from jointpls_engine.selection.bootstrap import Stability, final_selection

EDGE_FEATURES = 50


def component_names(count: int) -> list[str]:
    return [f"comp{number}" for number in range(1, count + 1)]


def block_tables(
    block: NamedBlock, side: Side, rates: Stability | None, design: Design, *, per_study: bool
) -> Iterator[tuple[str, pa.Table]]:
    """Each table with its name after the `x_` or `y_`. Samples are in x's order."""
    ids = block.features.ids
    studies = pa.array(design.studies.names) if per_study and design.studies else None
    order = design.samples.order
    samples = {"sample": design.samples.ids.take(order)}

    if studies is None:
        yield "loadings.csv", by_component({"feature": ids}, side.loadings[:, 0])
    else:
        feature, study = each_study(np.arange(len(ids)), len(studies))
        labels = {"feature": ids.take(feature), "study": studies.take(study)}
        yield "loadings.csv", by_component(labels, side.loadings[:, study, feature])
    yield "scores.csv", by_component(samples, side.scores[:, order])
    yield "vip.csv", by_component({"feature": ids}, side.vip)
    yield "selected.csv", _selected(block.features, side, studies)
    if block.features.groups:
        group_rates = rates.group_rates if rates else None
        yield "groups.csv", _groups(block.features.groups, side.importance, side.kept, group_rates)
    if block.features.outer:
        yield "outer_groups.csv", _outer_groups(block.features.outer, side, rates)
    if rates:
        yield "stability.csv", _stability(ids, side, rates, studies)
    if len(side.orthogonal_scores):
        yield "orthogonal_loadings.csv", by_component({"feature": ids}, side.orthogonal_loadings)
        yield "orthogonal_scores.csv", by_component(samples, side.orthogonal_scores[:, order])


def by_component(labels: dict[str, pa.Array], values: Array) -> pa.Table:
    # Adding zero turns -0.0 into 0.0.
    return pa.table(labels | dict(zip(component_names(len(values)), values + 0.0, strict=True)))


def _selected(features: MappedFeatures, side: Side, studies: pa.Array | None) -> pa.Table:
    """Largest loading first: a row per feature, for each selected group and study that it is in."""
    parts = []
    for index, name in enumerate(component_names(len(side.loadings))):
        loadings, kept = side.loadings[index], np.flatnonzero(side.kept[index])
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
            "vip": side.vip[index, feature],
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


def _outer_groups(levels: Sequence[NamedGroups], side: Side, rates: Stability | None) -> pa.Table:
    parts = []
    for index, run in enumerate(runs([len(level.names) for level in levels])):
        own_rates = rates.outer_rates[:, run] if rates else None
        table = _groups(
            levels[index], side.outer_importance[:, run], side.outer_kept[:, run], own_rates
        )
        parts.append(table.add_column(1, "level", pa.repeat(index + 2, len(table))))
    return pa.concat_tables(parts)


def _stability(ids: pa.Array, side: Side, rates: Stability, studies: pa.Array | None) -> pa.Table:
    feature, study = each_study(np.arange(len(ids)), side.loadings.shape[1])
    stable = final_selection(np.abs(side.loadings).max(axis=1) > 0, rates.feature_rates)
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
        for index, name in enumerate(component_names(len(side.loadings)))
    ]
    return pa.concat_tables(parts)


def edges_table(experiment: Experiment, model: Model) -> pa.Table:
    """The correlations between the features of X and of Y that each component loads most."""
    parts, studies = [], experiment.design.studies
    for index, name in enumerate(component_names(len(model.correlations))):
        x_rows, y_rows = (
            strongest(side.loadings[index], EDGE_FEATURES) for side in (model.x, model.y)
        )
        for study, pair in enumerate(model.pairs):
            values, counts = observed_correlations(pair.x.only(x_rows), pair.y.only(y_rows))
            columns = {
                "component": labelled(name, values.size),
                "x_feature": experiment.x.features.ids.take(np.repeat(x_rows, y_rows.size)),
                "y_feature": experiment.y.features.ids.take(np.tile(y_rows, x_rows.size)),
                "correlation": pa.array(values.ravel(), from_pandas=True),
            }
            if studies and len(model.pairs) > 1:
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
