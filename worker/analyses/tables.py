"""A fitted block as the tables that users download."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from engine.algebra import Array, Indices
from engine.description import Side
from worker.analyses.design import Design
from worker.analyses.features import Features, NamedGroups
from worker.analyses.problem import NamedBlock


def component_names(count: int) -> list[str]:
    return [f"comp{number}" for number in range(1, count + 1)]


def block_tables(
    block: NamedBlock, side: Side, design: Design, *, per_study: bool
) -> Iterator[tuple[str, pa.Table]]:
    """Each table with its name after the `x_` or `y_`. Samples are in x's order."""
    ids = block.features.ids
    studies = pa.array(design.studies.names) if per_study and design.studies else None
    order = np.argsort(design.samples.places["x"])
    samples = {"sample": design.samples.ids.take(order)}

    if studies is None:
        yield "loadings.csv", _by_component({"feature": ids}, side.loadings[:, 0])
    else:
        feature, study = _each_study(np.arange(len(ids)), len(studies))
        labels = {"feature": ids.take(feature), "study": studies.take(study)}
        yield "loadings.csv", _by_component(labels, side.loadings[:, study, feature])
    yield "scores.csv", _by_component(samples, side.scores[:, order])
    yield "vip.csv", _by_component({"feature": ids}, side.vip)
    yield "selected.csv", _selected(block.features, side, studies)
    if block.features.groups:
        yield "groups.csv", _groups(block.features.groups, side)
    if len(side.orthogonal_scores):
        yield "orthogonal_loadings.csv", _by_component({"feature": ids}, side.orthogonal_loadings)
        yield "orthogonal_scores.csv", _by_component(samples, side.orthogonal_scores[:, order])


def _by_component(labels: dict[str, pa.Array], values: Array) -> pa.Table:
    # Adding zero turns -0.0 into 0.0.
    return pa.table(labels | dict(zip(component_names(len(values)), values + 0.0, strict=True)))


def _selected(features: Features, side: Side, studies: pa.Array | None) -> pa.Table:
    """Largest loading first: a row per feature, for each selected group and study that it is in."""
    parts = []
    for index, name in enumerate(component_names(len(side.loadings))):
        loadings, kept = side.loadings[index], np.flatnonzero(side.kept[index])
        owners, members = features.groups.groups.expand(kept) if features.groups else (kept, kept)
        sizes = np.abs(loadings[:, members]).max(axis=0)
        order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
        rows, study = _each_study(order, len(loadings))
        feature = members[rows]
        columns = {
            "component": _labelled(name, rows.size),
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


def _groups(named: NamedGroups, side: Side) -> pa.Table:
    """Most important first."""
    parts = []
    for index, name in enumerate(component_names(len(side.loadings))):
        order = np.argsort(-side.importance[index])
        columns = {
            "component": _labelled(name, order.size),
            "group": named.names.take(order),
            "size": named.groups.sizes[order],
            "importance": side.importance[index, order],
            "selected": side.kept[index, order],
        }
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def _each_study(items: Indices, studies: int) -> tuple[Indices, Indices]:
    return np.repeat(items, studies), np.tile(np.arange(studies), items.size)


def _labelled(label: str, count: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int8), [label])
